"""The default model from video alone, where `nextact evaluate` needs more than its flags.

    NEXTACT_DATA=folder OMP_NUM_THREADS=1 python benchmarks/recognition.py subjects|falls|steadiness

`subjects` holds out each of gmdcsa24's four people in turn. `falls` replays the default alert on
fir-room's held-out videos, and counts the falls whose first alert came within a window.
`steadiness` shows how far answers move with the seed and with rounding, on the first fold of
fir-room and of 50salads-cnn.
"""

import os
import sys
from pathlib import Path

import numpy as np

import nextact
from nextact.video import attach_videos

# In seconds from the labelled start.
WINDOWS = (-3, 2), (-3, 3), (-np.inf, np.inf)
QUESTIONS = {
    "Now": lambda forecast: forecast.at(0),
    "In 1 s": lambda forecast: forecast.at(1),
    "In 5 s": lambda forecast: forecast.at(5),
    "Next action": lambda forecast: forecast.next_action().action,
    "In 20 s": lambda forecast: forecast.at(20),
}
BFLOAT16_BITS = 8


def videos(name):
    folder = Path(os.environ["NEXTACT_DATA"]) / name
    return attach_videos(nextact.read(folder / "segments.csv"), folder / "video")


def subjects():
    data = videos("gmdcsa24")
    data = data.with_episodes(episode.replace(group=episode.id[:2]) for episode in data.values())
    print(nextact.evaluate(data, task="short-term", sample=0))


def falls():
    result = nextact.evaluate(videos("fir-room"), alert="falling")
    delays = np.concatenate([fold.delays for fold in result.rows[0].folds])
    print(result, "\n\n| First alert, s from the start | Falls |\n|---|--:|")
    print(f"| Before it | {np.sum(np.isfinite(delays) & (delays < 0))} of {len(delays)} |")
    for first, last in WINDOWS:
        within = np.isfinite(delays) & (first <= delays) & (delays <= last)
        print(f"| {first:g} to {last:g} | {within.sum()} of {len(delays)} |")


def rounded(stream):
    fractions, powers = np.frexp(stream.values.astype(float))
    fractions = np.round(fractions * 2**BFLOAT16_BITS) / 2**BFLOAT16_BITS
    return stream.replace(values=np.ldexp(fractions, powers).astype(stream.values.dtype))


def answers(model, test, step, change=lambda stream: stream):
    pasts = []
    for episode in test.values():
        streams = {name: change(stream) for name, stream in episode.streams.items()}
        seen = episode.replace(segments=None, streams=streams)
        pasts += map(seen.until, np.arange(1, episode.duration, step))
    forecasts = model.forecast_many(pasts)
    return np.array([[ask(f).array for ask in QUESTIONS.values()] for f in forecasts])


def steadiness():
    room, salads = videos("fir-room"), nextact.datasets.splits("50salads-cnn", features=True)[0]
    held = room.folds(5)[0]
    folds = {
        "fir-room": (room.subset(n for n in room if n not in held), room.subset(held), 2.1),
        "50salads-cnn": (salads.train, salads.test, 11.1),
    }
    print("Largest change in a probability (95th percentile).\n")
    print(f"| | | {' | '.join(QUESTIONS)} |\n|---|---{'|--:' * len(QUESTIONS)}|")
    for name, (train, *asked) in folds.items():
        model, other = (nextact.fit(train, seed=seed) for seed in range(2))
        exact = answers(model, *asked)
        moved = {"Seed": answers(other, *asked), "Rounding": answers(model, *asked, rounded)}
        for cause, found in moved.items():
            changes = np.abs(found - exact).max(axis=2).T
            cells = (f"{each.max():.3f} ({np.quantile(each, 0.95):.3f})" for each in changes)
            print(f"| `{name}`, {len(exact)} cuts | {cause} | {' | '.join(cells)} |")


if __name__ == "__main__":
    {"subjects": subjects, "falls": falls, "steadiness": steadiness}[sys.argv[1]]()
