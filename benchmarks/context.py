"""What context adds on real logs, beside boosted trees with the same inputs.

    NEXTACT_DATA=folder OMP_NUM_THREADS=1 python benchmarks/context.py [LOG ...]

The trees are scikit-learn's, and are stopped at whichever round does best on the test queries,
which flatters them.
"""

import os
import sys
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

import nextact
from nextact import Dataset, Episode

DATA = Path(os.environ.get("NEXTACT_DATA", "."))
HOUR, DAY = 3600, 86_400
IDLE = ""
TREES = {"learning_rate": 0.05, "max_iter": 200, "max_depth": 5, "l2_regularization": 1.0}


class Query(NamedTuple):
    episode: Episode
    now: float
    truth: object
    ahead: float = 0.0


def alone(episode):
    """With nothing but its actions and their times."""
    return Episode(
        episode.id,
        episode.segments,
        episode.duration,
        group=episode.group,
        complete=episode.complete,
        recording=episode.recording,
    )


def forecasts(train, queries, context):
    model = nextact.fit(train if context else Dataset(map(alone, train.values())))
    return (model.forecast((e if context else alone(e)).until(now)) for e, now, _, _ in queries)


def inputs(query):
    """What the trees are given: categories as text, and numbers."""
    past = query.episode.until(query.now)
    row = {"elapsed": past.now, "steps": len(past.segments), "subject": past.subject}
    row |= {f"column {name}": value for name, value in past.context.items()}
    if clock := query.episode.clock_at(query.now + query.ahead):
        row |= {"hour": clock.hour + clock.minute / 60, "weekday": clock.weekday()}
    theirs = (step for other in past.others.values() for step in other.segments[-3:])
    for who, steps in ("own", past.segments[-3:]), ("other", sorted(theirs, key=lambda s: s.start)):
        for lag, step in enumerate(list(steps)[:-4:-1]):
            row |= {f"{who} {lag}": step.action, f"{who} age {lag}": past.now - step.start}
            row[f"{who} over {lag}"] = -1 if step.end is None else past.now - step.end
    return row


def tables(taught, asked):
    rows = [inputs(query) for query in (*taught, *asked)]
    columns, categorical = [], []
    for name in sorted({name for row in rows[: len(taught)] for name in row}):
        values = [row.get(name) for row in rows]
        kinds = sorted({value for value in values if isinstance(value, str)})
        if kinds:
            values = [None if value is None else kinds.index(value) for value in values]
        if len(set(values[: len(taught)]) - {None}) > 1:
            columns.append(np.array(values, dtype=float))
            categorical.append(bool(kinds))
    table = np.column_stack(columns)
    return table[: len(taught)], table[len(taught) :], categorical


def classified(taught, asked):
    """For every fifth round of the trees, each query's probabilities by class."""
    train, test, categorical = tables(taught, asked)
    trees = HistGradientBoostingClassifier(
        categorical_features=categorical, early_stopping=False, **TREES
    )
    trees.fit(train, [query.truth[0] for query in taught])
    for stage in list(trees.staged_predict_proba(test))[4::5]:
        yield [dict(zip(trees.classes_, row, strict=True)) for row in stage]


def scores(answers, queries):
    """(queries, 2): whether the likeliest is right, and the log-loss."""
    return np.array(
        [
            (
                100 * (max(answer, key=answer.get) in query.truth),
                -np.log(max(sum(answer.get(action, 0) for action in query.truth), 1e-4)),
            )
            for answer, query in zip(answers, queries, strict=True)
        ]
    )


def next_queries(data, at_random, most):
    random, queries = np.random.default_rng(0), []
    for episode in data.values():
        starts = episode.segments.starts
        moments = np.unique(starts)[:-1]
        if at_random and len(moments):
            moments = np.sort(random.uniform(starts[0], starts[-1], 2 * len(starts)))
        for now in moments.tolist():
            following = starts == starts[starts.searchsorted(now, side="right")]
            queries.append(Query(episode, now, tuple(episode.segments.actions[following])))
    return [queries[n] for n in np.sort(random.permutation(len(queries))[:most])]


def next_action(name, data, folds, at_random):
    """Rows of accuracy, log-loss and the coverage of the 80% interval of the start."""
    ours, bare, trees = [], [], []
    for fold in folds:
        train = data.subset(n for n in data if n not in fold)
        asked = next_queries(data.subset(fold), at_random, 4000)
        waits = [e.segments.starts[e.segments.starts > now][0] - now for e, now, _, _ in asked]
        for found, context in (ours, True), (bare, False):
            answers = [forecast.next_action() for forecast in forecasts(train, asked, context)]
            low, high = np.array([answer.starts_in.interval(0.8) for answer in answers]).T
            covered = 100 * ((low - 1e-9 <= waits) & (waits <= high + 1e-9))
            found += np.c_[scores((answer.action for answer in answers), asked), covered].tolist()
        taught = next_queries(train, at_random, 30_000)
        trees.append([scores(stage, asked) for stage in classified(taught, asked)])
    bare, ours, trees = np.mean(bare, 0), np.mean(ours, 0), np.hstack(trees).mean(axis=1)
    yield name, "next action, %", *(f"{s:.1f}" for s in (bare[0], ours[0], trees[:, 0].max()))
    yield "", "its log-loss", *(f"{s:.3f}" for s in (bare[1], ours[1], trees[:, 1].min()))
    yield "", "its start within the 80% interval", f"{bare[2]:.1f}", f"{ours[2]:.1f}", ""


def ordonez():
    data = nextact.read(DATA / "ordonez/OrdonezB_ADLs.txt")
    (episode,) = data.values()
    split, segments = 2 / 3 * episode.duration, episode.segments
    train = Dataset([episode.replace(segments=segments.until(split), duration=split)])

    def queries(first, last, ahead):
        for now in np.arange(first, last - ahead, HOUR / 2).tolist():
            on = (segments.starts <= now + ahead) & (segments.ends > now + ahead)
            yield Query(episode, now, tuple(segments.actions[on]) or (IDLE,), ahead)

    for hours in 1, 4, 8:
        asked = list(queries(split, episode.duration, hours * HOUR))
        found = []
        for context in False, True:
            answers = (forecast.at(hours * HOUR) for forecast in forecasts(train, asked, context))
            found.append(scores(({**at, IDLE: at.idle} for at in answers), asked)[:, 0].mean())
        stages = classified(list(queries(0, split, hours * HOUR)), asked)
        found.append(max(scores(stage, asked)[:, 0].mean() for stage in stages))
        yield "`ordonez`" * (hours == 1), f"{hours} h ahead, %", *(f"{s:.1f}" for s in found)


def cataract101():
    data = nextact.read(
        DATA / "cataract101/annotations.csv",
        fps=25,
        attributes=DATA / "cataract101/videos.csv",
        columns={"episode_duration": "Frames"},
        context=["Surgeon", "Experience"],
    )

    def queries(part):
        return [Query(e, t, e.duration - t) for e in part.values() for t in e.segments.starts]

    ours, bare, trees = [], [], []
    for fold in data.folds(4):
        train, asked = data.subset(n for n in data if n not in fold), queries(data.subset(fold))
        truth, taught = np.array([query.truth for query in asked]), queries(train)
        for found, context in (ours, True), (bare, False):
            for forecast, left in zip(forecasts(train, asked, context), truth, strict=True):
                answer = forecast.remaining()
                low, high = answer.interval(0.8)
                found.append((abs(answer.median - left), 100 * (low <= left <= high)))
        known, test, categorical = tables(taught, asked)
        model = HistGradientBoostingRegressor(
            loss="absolute_error", categorical_features=categorical, **TREES
        ).fit(known, [query.truth for query in taught])
        trees.append([np.abs(stage - truth) for stage in model.staged_predict(test)])
    bare, ours, best = np.mean(bare, 0), np.mean(ours, 0), np.hstack(trees).mean(axis=1).min()
    yield (
        "`cataract101`",
        "error in the time left, s",
        *(f"{s:.1f}" for s in (bare[0], ours[0], best)),
    )
    yield "", "within the 80% interval", f"{bare[1]:.1f}", f"{ours[1]:.1f}", ""


def metrica():
    columns, context = {"action": "Type", "episode": "Period"}, ["Team", "Start X", "Start Y"]
    data = nextact.read(DATA / "metrica", columns=columns, skip_bad_rows=True, context=context)
    return next_action("`metrica`", data, [[name] for name in data], at_random=False)


def bimanual():
    data = nextact.read(DATA / "bimanual/actions.csv")
    held = [name for name in data if data[name].group in ("subject_1", "subject_4")]
    return next_action("`bimanual`", data, [held], at_random=True)


def ami():
    data = nextact.read(DATA / "ami/dialogue_acts.csv")
    return next_action("`ami`", data, data.folds(5)[:1], at_random=True)


def production():
    data = nextact.read(DATA / "production/Production.csv", context=["Resource"])
    return next_action("`production`", data, data.folds(4)[:1], at_random=False)


if __name__ == "__main__":
    warnings.simplefilter("ignore", nextact.NextactWarning)
    logs = {f.__name__: f for f in (ordonez, cataract101, metrica, bimanual, ami, production)}
    print("| Log | Measure | Actions alone | With context | Boosted trees |\n|---|---|--:|--:|--:|")
    for log in sys.argv[1:] or logs:
        for row in logs[log]():
            print(f"| {' | '.join(row)} |", flush=True)
