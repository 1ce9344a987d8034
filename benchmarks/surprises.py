"""How well the ranking of surprises finds planted anomalies, shifted days and real mistakes.

NEXTACT_DATA=FOLDER python benchmarks/surprises.py [planted] [days] [ordinary] [mistakes]

Every score is of episodes that the model was not fitted on.
"""

import csv
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

import nextact
from nextact import Dataset, Episode, Model
from nextact.datasets import simulate
from nextact.datasets.simulator import OPTIONAL
from nextact.explain import Unusual, rank_surprises

DATA = Path(os.environ.get("NEXTACT_DATA", "data"))
FOLDS = 5
Timed = list[tuple[str, float, float]]


def auc(ordinary: Sequence[float], unusual: Sequence[float]) -> float:
    """The chance that an unusual one has the smaller tail."""
    truth = [False] * len(ordinary) + [True] * len(unusual)
    return float(roc_auc_score(truth, -np.log([*ordinary, *unusual])))


def held_out(data: Dataset, model: str = "semimarkov") -> Iterator[tuple[Model, Dataset]]:
    for ids in data.folds(FOLDS):
        yield nextact.fit(data.subset(sorted(data.keys() - ids)), model), data.subset(ids)


def print_flags(name: str, found: Sequence[Unusual]) -> None:
    tails = {"all": [each.tail for each in found]}
    for each in found:
        for kind, tail in each.tails.items():
            tails.setdefault(kind, []).append(tail)
    rates = (
        f"{kind} {np.mean(np.less(each, 0.05)):.1%} ({np.mean(np.less(each, 0.01)):.1%})"
        for kind, each in tails.items()
    )
    print(f"  {len(found):,} {name} under 5% (under 1%): {', '.join(rates)}")


def planted() -> None:
    """One anomaly in each simulated episode, at a random step that is not optional."""
    model, data = nextact.fit(simulate(60, seed=0)), simulate(100, seed=1)
    began = time.process_time()
    ordinary = rank_surprises(model, data)
    seconds = (time.process_time() - began) / len(ordinary.steps)
    print(f"Simulated, at {1e3 * seconds:.1f} ms a step")
    print_flags("episodes", ordinary.episodes)
    print_flags("steps", ordinary.steps)

    def moved(steps: Timed, by: float) -> Timed:
        return [(action, start + by, end + by) for action, start, end in steps]

    def stretched(factor: float) -> Callable[[Timed, int], Timed]:
        def change(steps: Timed, n: int) -> Timed:
            action, start, end = steps[n]
            more = (factor - 1) * (end - start)
            return [*steps[:n], (action, start, end + more), *moved(steps[n + 1 :], more)]

        return change

    changes: dict[str, Callable[[Timed, int], Timed]] = {
        "a step skipped": lambda s, n: s[:n] + moved(s[n + 1 :], s[n][1] - s[n + 1][1]),
        "ended early": lambda s, n: s[:n],
        "a step 3 times too long": stretched(3),
        "a step 10 times too long": stretched(10),
        "a step 5 times too short": stretched(0.2),
        "a pause of a minute": lambda s, n: s[:n] + moved(s[n:], 60),
    }
    for name, change in changes.items():
        random, changed = np.random.default_rng(0), []
        for episode in data.values():
            steps = [(a, start, end or start) for a, start, end in episode.segments or ()]
            n = random.choice([n for n in range(1, len(steps) - 1) if steps[n][0] not in OPTIONAL])
            changed.append(episode.replace(segments=change(steps, n), duration=None))
        tails = [each.tail for each in rank_surprises(model, Dataset(changed)).episodes]
        area = auc([each.tail for each in ordinary.episodes], tails)
        flagged = np.mean(np.less(tails, 0.05))
        print(f"  {name}: AUC {area:.3f}, {flagged:.0%} flagged, median {np.median(tails):.1g}")


def days() -> None:
    """Each real day beside the same day, some hours later."""
    data = nextact.read(DATA / "ordonez" / "OrdonezB_ADLs.txt", day_starts=4)
    found: dict[int, list[Unusual]] = {0: [], 3: [], 12: []}
    steps = list[Unusual]()
    for model, test in held_out(data):
        for hours, episodes in found.items():
            later = (e.replace(origin=(e.origin or 0) + 3600 * hours) for e in test.values())
            ranking = rank_surprises(model, Dataset(later))
            episodes += ranking.episodes
            steps += () if hours else ranking.steps
    print("ordonez B")
    print_flags("days", found[0])
    print_flags("steps", steps)
    for hours, episodes in found.items():
        tails = [each.tail for each in episodes]
        print(
            f"  {hours} h later: AUC {auc([each.tail for each in found[0]], tails):.3f}, "
            f"{np.mean(np.less(tails, 0.05)):.0%} flagged, median {np.median(tails):.1g}"
        )


def ordinary() -> None:
    """The share that is flagged in real logs with no known anomalies, on their first fold."""
    logs = {
        "cataract101": nextact.read(DATA / "cataract101" / "annotations.csv", fps=25),
        "production": nextact.read(DATA / "production" / "Production.csv"),
    }
    for name, data in logs.items():
        ranking = rank_surprises(*next(held_out(data)))
        print(name)
        print_flags("episodes", ranking.episodes)
        print_flags("steps", ranking.steps)


def mistakes() -> None:
    """Assembly101's steps that are marked as mistakes, against the correct ones.

    A model is given each step's verb, objects and times. It is fitted on whole recordings, with
    their mistakes, and is never told which those are.
    """
    episodes, marks = [], {}
    for path in sorted((DATA / "assembly101" / "mistake-detection" / "annots").glob("*.csv")):
        with path.open(newline="") as file:
            rows = sorted(filter(None, csv.reader(file)), key=lambda row: int(row[0]))
        steps = [(" ".join(row[2:5]), int(row[0]) / 30, int(row[1]) / 30) for row in rows]
        episodes.append(Episode(path.stem, steps))
        marks |= {(path.stem, n): row[5] for n, row in enumerate(rows)}
    print(f"assembly101: {len(episodes)} recordings")
    for name in ("semimarkov", "markov"):
        pairs = held_out(Dataset(episodes), name)
        steps = [step for pair in pairs for step in rank_surprises(*pair).steps if step.action]
        correct, wrong = (
            [step for step in steps if marks[step.episode, step.step or 0] == mark]
            for mark in ("correct", "mistake")
        )
        areas = {"all": auc([s.tail for s in correct], [s.tail for s in wrong])} | {
            kind: auc(*([s.tails.get(kind, 1.0) for s in each] for each in (correct, wrong)))
            for kind in ("order", "length", "pause")
        }
        listed = ", ".join(f"{kind} {area:.3f}" for kind, area in areas.items())
        print(f" {name}: AUC {listed}")
        print_flags("correct steps", correct)
        print_flags("mistakes", wrong)


if __name__ == "__main__":
    for run in (planted, days, ordinary, mistakes):
        if run.__name__ in (sys.argv[1:] or [run.__name__]):
            run()
