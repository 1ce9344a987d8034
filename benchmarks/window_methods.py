"""The window methods beside `persistence`, and in the settings of their authors' code.

    python benchmarks/window_methods.py features [KEY=VALUE ...] [--data ...] [--models ...]
    python benchmarks/window_methods.py rulstm [KEY=VALUE ...] [--seeds N]
    python benchmarks/window_methods.py testra

`features` scores what is under way ahead, on the first fold of four datasets whose features were
not trained on their labels. `rulstm` scores the label changes of 50salads-cnn's first fold.
`testra` times one streaming step on random 3072-d rows. Times are CPU time on one thread.
"""

import argparse
import os
import time
from pathlib import Path

import numpy as np
import torch

import nextact
from nextact import datasets, metrics
from nextact.cli.options import parse_settings
from nextact.tasks import PerFrame, Task
from nextact.timeline import Dataset, Episode, Segment, Stream

# Row c is the first of an action. Its rows are stamped at their ends, so a cut 0.5 s before the
# action sees up to row c - 3, and the other cuts are whole rows from that one.
RATE, SCORED = 3, 0.5
OFFSETS = tuple((row + 0.5) / RATE for row in range(8))
# Dividing by each action's count to this power makes `background` the answer about as often as it
# is the truth. It was chosen on training videos.
BALANCE = 0.35

BASELINES = ["persistence", "semimarkov"]
METHODS = [
    "vondrick",
    "hyperbolic",
    "avt",
    "dcr",
    "lstr",
    "red",
    "rulstm",
    "testra",
    "afft",
    "tempagg",
]
FEATURE_DATA = ["fir-room", "acticipate", "brain4cars", "jaad"]


def first_fold(name):
    """The training and the test episodes, and what is asked of those."""
    if name == "fir-room":
        folder = Path(os.environ["NEXTACT_DATA"]) / name
        data = nextact.video.attach_videos(nextact.read(folder / "segments.csv"), folder / "video")
        held = data.folds(5)[0]
        return data.subset(i for i in data if i not in held), data.subset(held), (1.0, 5.0), 1.0
    if name == "acticipate":
        fold = datasets.splits(name, variant="trials", features=True)[0]
        return fold.train, fold.test, (0.5, 1.0), 0.25
    # A clip's one action comes after its rows, so there would be no label to recognise and hold.
    # Here the whole clip bears it. JAAD is asked after the last box, Brain4Cars after each row.
    fold = datasets.splits(name, features=True)[0]
    step, end = (0.54, 1.6) if name == "jaad" else (0.8, 6.7)
    train, test = (
        data.with_episodes(
            e.replace(segments=[(e.goal, 0, end)], duration=end) for e in data.values()
        )
        for data in (fold.train, fold.test)
    )
    return train, test, (1.0,), step


def accuracies(model, pasts, truths, offsets):
    names = [*model.schema.actions, None]
    right = np.full((len(pasts), len(offsets)), np.nan)
    for row, forecast in enumerate(model.forecast_many(pasts)):
        for column, answer in enumerate(forecast.at_each(offsets)):
            if (truth := truths[row][column]) is not None:
                said = names[np.append(answer.array, answer.idle).argmax()]
                right[row, column] = said in (truth or [None])
    return 100 * np.nanmean(right, axis=0)


def from_features(name, models, settings):
    train, test, offsets, step = first_fold(name)
    protocol = PerFrame(offsets, step, name="short-term")
    queries = protocol.queries(test)
    pasts = [test[query.episode].replace(segments=None).until(query.now) for query in queries]
    asked = pasts, [query.truth.ahead for query in queries], offsets
    print(f"{name}: accuracy at {offsets} s on {len(pasts)} cuts; without the skip path; fit s")
    rows = []
    for each in models:
        own = {} if each in BASELINES else {"device": "cpu", **settings}
        began = time.process_time()
        model = nextact.fit(train, each, task=protocol.task(), **own)
        seconds, scores = time.process_time() - began, [accuracies(model, *asked)]
        if own:
            model.network.skip = None
            rows.append(scores := [*scores, accuracies(model, *asked)])
        print(f"  {each}", *np.round(scores, 1), f"{seconds:.1f}", flush=True)
    if rows:
        print("  median method", *np.median(rows, axis=0).round(1))


def label_changes(settings, seeds):
    fold = datasets.splits("50salads-cnn", features=True)[0]
    changes = [(episode, s) for episode in fold.test.values() for s in episode.segments[1:]]
    pasts = [e.until(max(s.start - SCORED, 0)).replace(segments=None) for e, s in changes]
    truth = fold.train.vocabulary.encode(segment.action for _, segment in changes)
    background = fold.train.vocabulary.number("background")
    actions = truth != background
    task = Task("fixed-interval", offsets=OFFSETS, anchored=True)
    print(f"top-1 and top-5 of {len(truth)}, and of {actions.sum()} not background; the two top-1")
    print("when balanced; the share answered background, plain and balanced; top-1 when asked")
    print("for a real action; log-loss; fit s; forecast ms")
    rows = []
    for seed in range(seeds):
        began = time.process_time()
        model = nextact.fit(
            fold.train, "rulstm", task=task, step=1 / RATE, seed=seed, device="cpu", **settings
        )
        fitted = time.process_time()
        scores = np.array([model.forecast(past).starting_at(SCORED).array for past in pasts])
        times = fitted - began, 1000 * (time.process_time() - fitted) / len(pasts)
        hits = [100 * metrics.top_k_hits(truth, scores, k) for k in (1, 5)]
        said = [s.argmax(axis=1) for s in (scores, scores / model.schema.counts**BALANCE)]
        balanced = 100 * (said[1] == truth)
        columns = [*hits, *(h[actions] for h in hits), balanced, balanced[actions]]
        columns += [100 * (each == background) for each in said]
        real = np.where(np.arange(scores.shape[1]) == background, 0, scores).argmax(axis=1)
        columns += [100 * (real == truth)[actions], -np.log(scores[np.arange(len(truth)), truth])]
        rows.append([*map(np.mean, columns), *times])
        print(f"seed {seed}", np.round(rows[-1], 2), flush=True)
    print("mean", np.mean(rows, axis=0).round(2))


def streaming_step():
    stream = Stream.at_rate(np.random.default_rng(0).normal(size=(2600, 3072)).astype("f4"), 4.0)
    segments = [Segment(f"action {n}", 30.0 * n, 30.0 * n + 20) for n in range(21)]
    data = Dataset([Episode("random", segments, streams={"video": stream})])
    # Our layers have wider MLPs than the authors', so 864 gives their 59M weights, not 1024.
    thumos = {"width": 864, "heads": 16, "layers": 2, "steps": 32, "queries": 16, "summary": 32}
    for name, sizes in (("default", {}), ("THUMOS", thumos | {"decay": 0.97})):
        untrained = {"epochs": 1, "epoch_size": 1, "average": 0, "device": "cpu"}
        model = nextact.fit(data, "testra", **untrained, **sizes)
        tracker, seconds = model.track(), []
        for row, now in enumerate(stream.times):
            began = time.process_time()
            tracker.observe(stream.values[row], now)
            if 39 <= row < 80 or row >= len(stream) - 41:
                tracker.forecast().every(0.25, 8)
                seconds.append(time.process_time() - began)
        # The first of each run is left out: it catches up on the steps that were not asked about.
        early, late = 1000 * np.reshape(seconds, (2, -1))[:, 1:].mean(axis=1)
        weights = sum(weight.numel() for weight in model.network.parameters()) / 1e6
        print(f"{name}: {weights:.1f}M weights; {early:.1f} ms after 10 s, {late:.1f} after 640 s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("method", choices=["features", "rulstm", "testra"])
    parser.add_argument("settings", nargs="*")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--data", nargs="+", choices=FEATURE_DATA, default=FEATURE_DATA)
    parser.add_argument("--models", nargs="+", default=BASELINES + METHODS)
    options = parser.parse_args()
    torch.set_num_threads(1)
    if options.method == "features":
        for name in options.data:
            from_features(name, options.models, parse_settings(options.settings))
    elif options.method == "rulstm":
        label_changes(parse_settings(options.settings), options.seeds)
    else:
        streaming_step()
