"""The columns to forecast from: from their text in a log to each episode's context."""

import numpy as np

from nextact.readers.log import Log
from nextact.timeline.context import Context, ContextSeries, ContextValue
from nextact.utils.arrays import Array, Bools, Ints


def episode_contexts(log: Log, episode: Ints, count: int) -> list[Context]:
    """The context of each of `count` episodes, given the number of each row's `episode`."""
    contexts: list[dict[str, ContextValue | ContextSeries | None]] = [{} for _ in range(count)]
    for name, values in log.attributes.items():
        known = is_known(values)
        for number, value in dict(zip(episode[known].tolist(), values[known], strict=True)).items():
            contexts[number][name] = value
    for name, values in log.context.items():
        rows = np.flatnonzero(is_known(values) & (log.action != ""))
        rows = rows[np.lexsort((log.start[rows], episode[rows]))]
        edges = episode[rows].searchsorted(np.arange(count + 1))
        for context, of in zip(contexts, np.split(rows, edges[1:-1]), strict=True):
            if len(of):
                context[name] = ContextSeries(log.start[of], values[of])
    return list(contexts)


def is_known(values: Array) -> Bools:
    """Which values of a column of context are not missing."""
    return np.fromiter((value is not None for value in values.tolist()), bool, len(values))
