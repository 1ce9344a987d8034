import tracemalloc

import numpy as np
import pytest

from nextact import Dataset, Episode, SampledForecast
from nextact.forecasts import Futures


def test_ten_thousand_running_segments_take_little_memory():
    schema = Dataset([Episode("e", [("a", 0, 1), ("b", 1, 2)])]).schema
    shape = 256, 10_000
    actions = np.broadcast_to(np.arange(shape[1]) % 2, shape)
    # In a quarter of the futures, each `b` ends before the moment that is asked about.
    ends = np.where((np.arange(shape[0]) % 4 == 0)[:, None] & (actions == 1), 2.0, 9.0)
    weights = np.full(shape[0], 1 / shape[0])
    futures = Futures(actions, np.broadcast_to(-1.0, shape), ends, weights, ends.max(axis=1))
    tracemalloc.start()
    answer = SampledForecast(schema, 0.0, futures).at(5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [*answer.array, answer.idle] == pytest.approx([1, 0.75, 0])
    assert peak < 40e6
