"""The learned procedure: what a model expects after each action of held-out episodes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from nextact.evaluation.rows import Row
from nextact.tasks.targets import labels_of
from nextact.timeline import Episode

GOALS = 12
# The diagram holds the commonest actions and the likeliest links; its table holds more.
ACTIONS, LISTED_ACTIONS = 24, 200
LINKS_FROM_AN_ACTION = 3
# A follower is common if it was expected, or came, at least this often.
COMMON = 0.05
# Probabilities below this are not summed, which saves most of the work in a large vocabulary.
NEGLIGIBLE = 0.002


class NextStep(NamedTuple):
    """A held-out query: the latest action, the probabilities of the next, and what did come."""

    episode: Episode
    latest: str
    probabilities: dict[str, float]
    came: tuple[str, ...]


def procedures(row: Row) -> list[dict[str, Any]]:
    """A graph for each of the commonest goals, and one for all episodes."""
    steps = list(_steps(row))
    goals = Counter(step.episode.goal for step in steps if step.episode.goal is not None)
    graphs = [
        _graph(goal, [step for step in steps if step.episode.goal == goal])
        for goal, _ in goals.most_common(GOALS if len(goals) > 1 else 0)
    ]
    # The graph of everything comes first if it leaves no action out.
    whole = len({step.latest for step in steps}) <= ACTIONS
    graphs.insert(0 if whole else len(graphs), _graph("All episodes", steps))
    return [graph for graph in graphs if graph["links"]]


def _steps(row: Row) -> Iterator[NextStep]:
    for fold in row.folds:
        names = fold.classes.actions.names
        for query, guess in zip(fold.queries, fold.predictions or (), strict=True):
            episode = fold.fold.test[query.episode]
            if past := labels_of(episode).until(query.now):
                likely = np.flatnonzero(guess.action >= NEGLIGIBLE)
                probabilities = {names[n]: float(guess.action[n]) for n in likely}
                yield NextStep(episode, past[-1].action, probabilities, query.truth.actions)


def _graph(name: str, steps: Sequence[NextStep]) -> dict[str, Any]:
    """`links` are for the table. Those that are `drawn` join two of the diagram's `actions`."""
    episodes = dict.fromkeys(step.episode for step in steps)
    seen = Counter(action for episode in episodes for action in labels_of(episode).actions.tolist())
    listed = [action for action, _ in seen.most_common(LISTED_ACTIONS)]
    commonest, places = set(listed[:ACTIONS]), _usual_places(episodes)
    after = defaultdict(list)
    for step in steps:
        after[step.latest].append(step)
    in_order = sorted(listed, key=lambda action: (places[action], action))
    links = [link for action in in_order for link in _links(action, after[action], commonest)]
    drawn = [link for link in links if link["drawn"]]
    linked = {link[end] for link in drawn for end in ("from", "to")}
    return {
        "name": name,
        "actions": _mostly_forward([action for action in in_order if action in linked], drawn),
        "links": links,
        "leftOut": [action for action in listed if action not in linked],
        "unlisted": len(seen) - len(listed),
    }


def _links(action: str, after: Sequence[NextStep], drawable: set[str]) -> list[dict[str, Any]]:
    """Every common follower of an action, the likeliest first."""
    came = Counter(to for step in after for to in set(step.came))
    means = dict.fromkeys(came, 0.0)
    for step in after:
        for to, probability in step.probabilities.items():
            means[to] = means.get(to, 0.0) + probability / len(after)
    common = [to for to in means if max(means[to], came[to] / len(after)) >= COMMON]
    return [
        {
            "from": action,
            "to": to,
            "probability": 100 * means[to],
            "came": came[to],
            "of": len(after),
            "drawn": rank < LINKS_FROM_AN_ACTION
            and means[to] >= COMMON
            and {action, to} <= drawable,
        }
        for rank, to in enumerate(sorted(common, key=lambda to: (-means[to], to)))
    ]


def _mostly_forward(actions: list[str], links: Sequence[dict[str, Any]]) -> list[str]:
    """Swap neighbours until the heavier direction between each pair is forward."""
    flow = Counter({(k["from"], k["to"]): k["probability"] * k["of"] for k in links})
    order = list(actions)
    while backward := [n for n, (a, b) in enumerate(pairwise(order)) if flow[b, a] > flow[a, b]]:
        first = backward[0]
        order[first], order[first + 1] = order[first + 1], order[first]
    return order


def _usual_places(episodes: Iterable[Episode]) -> dict[str, float]:
    """For each action, the median share of its episode that has passed when it first starts."""
    shares = defaultdict(list)
    for episode in episodes:
        segments = labels_of(episode)
        actions, firsts = np.unique(segments.actions, return_index=True)
        for action, start in zip(actions, segments.starts[firsts], strict=True):
            shares[action].append(start / (episode.duration or 1))
    return {action: float(np.median(values)) for action, values in shares.items()}
