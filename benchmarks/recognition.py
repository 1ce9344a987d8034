"""The default model from video alone, where `nextact evaluate` needs more than its flags.

    NEXTACT_DATA=folder OMP_NUM_THREADS=1 python benchmarks/recognition.py subjects|falls|steadiness

`subjects` holds out each of gmdcsa24's four people in turn. `falls` replays the default alert on
fir-room's held-out videos, and counts the falls whose first alert came within a window.
`steadiness` shows how far answers move on fir-room's first fold, with the seed and with rounding.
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


def steadiness():
    data = videos("fir-room")
    held = data.folds(5)[0]
    train = data.subset(name for name in data if name not in held)
    model, other = (nextact.fit(train, seed=seed) for seed in range(2))

    def answers(model, bits=None):
        pasts = []
        for name in held:
            stream = data[name].streams["video"]
            fractions, powers = np.frexp(stream.values.astype(float))
            if bits:
                fractions = np.round(fractions * 2**bits) / 2**bits
            rows = stream.replace(values=np.ldexp(fractions, powers).astype(np.float16))
            episode = data[name].replace(segments=None, streams={"video": rows})
            pasts += map(episode.until, np.arange(1, episode.duration, 2.1))
        forecasts = model.forecast_many(pasts)
        return np.array([[ask(f).array for ask in QUESTIONS.values()] for f in forecasts])

    exact = answers(model)
    print(f"Largest change in a probability (95th percentile), at {len(exact)} cuts.\n")
    print(f"| | {' | '.join(QUESTIONS)} |\n|---{'|--:' * len(QUESTIONS)}|")
    for cause, moved in {"Seed": answers(other), "Rounding": answers(model, BFLOAT16_BITS)}.items():
        changes = np.abs(moved - exact).max(axis=2).T
        cells = (f"{each.max():.3f} ({np.quantile(each, 0.95):.3f})" for each in changes)
        print(f"| {cause} | {' | '.join(cells)} |")


if __name__ == "__main__":
    {"subjects": subjects, "falls": falls, "steadiness": steadiness}[sys.argv[1]]()
