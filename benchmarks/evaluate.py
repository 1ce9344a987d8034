"""Time `evaluate`, and what a protocol itself costs a query.

OMP_NUM_THREADS=1 python benchmarks/evaluate.py
"""

import time

import numpy as np

import nextact
from nextact.evaluation import Fold
from nextact.evaluation.folds import choose_queries
from nextact.evaluation.rows import score_fold
from nextact.forecasts import Forecast, Probabilities
from nextact.tasks import Classes, PerFrame
from nextact.timeline import Segments


def random_episode(name, actions, classes=20):
    rng = np.random.default_rng(actions)
    starts = rng.exponential(10, actions).cumsum()
    names = rng.integers(classes, size=actions).astype(str).astype(object)
    return nextact.Episode(name, Segments.from_columns(names, starts, starts + 5))


def per_frame(actions):
    """Cutting, asking and scoring, with a forecast that costs nothing."""
    data, protocol = nextact.Dataset([random_episode("episode", actions)]), PerFrame()
    fold, classes = Fold(data, data), Classes(data, data)
    answer = Probabilities(data.vocabulary, data.schema.counts / actions)

    class Constant(Forecast):
        def at_each(self, offsets):
            return [answer] * len(offsets)

    def predict(query):
        past = protocol.past(data["episode"], query)
        return protocol.ask(Constant(data.schema, past.now), query, classes)

    began = time.process_time()
    (queries,), _ = choose_queries(protocol, [fold], None, 0)
    score_fold(protocol, fold, queries, map(predict, queries), classes).scores.get("map")
    return len(queries), time.process_time() - began


def timed(data, **options):
    began = time.process_time()
    nextact.evaluate(data, **options).render()
    return time.process_time() - began


if __name__ == "__main__":
    for actions in (250, 2500):
        queries, seconds = per_frame(actions)
        print(f"per-frame protocol, {queries:,} queries: {1e6 * seconds / queries:.0f} us each")
    for episodes in (5, 30):
        print(f"evaluate, {episodes} episodes: {timed(nextact.datasets.simulate(episodes)):.1f} s")
    log = nextact.Dataset([random_episode("log", 1_000_000)])
    seconds = timed(log, model="persistence", baselines=())
    print(f"evaluate, persistence alone, one log of 1,000,000 actions: {seconds:.1f} s")
