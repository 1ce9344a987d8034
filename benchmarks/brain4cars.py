"""The default model on Brain4Cars, by its authors' protocol, as a Markdown table.

    NEXTACT_DATA=folder OMP_NUM_THREADS=1 python benchmarks/brain4cars.py

The inputs are the authors' 13 features at each of a clip's 7 steps. The protocol goes through the
steps, and the first likeliest answer other than "straight" above a threshold is final. Precision
and recall are averaged over the four manoeuvres, and then over five folds. Each fold's threshold is
the best in a cross-validation within its training clips.
"""

import os
from pathlib import Path

import numpy as np
from scipy.io import loadmat

import nextact
from nextact import Dataset, Episode, Stream

# By the names of their files.
MANOEUVRES = {
    "end_action": "straight",
    "lchange": "left lane change",
    "rchange": "right lane change",
    "lturn": "left turn",
    "rturn": "right turn",
}
NAMES = list(MANOEUVRES.values())
STEPS, STEP_SECONDS = 7, 0.8
THRESHOLDS = np.arange(0.3, 0.96, 0.025)


def read():
    """Every clip has the same times, and its manoeuvre begins after the last row."""
    folder, episodes = Path(os.environ["NEXTACT_DATA"]) / "brain4cars/train/features", []
    start = (STEPS + 0.5) * STEP_SECONDS
    for file, name in MANOEUVRES.items():
        for number, clip in enumerate(loadmat(folder / f"{file}_f_13_ww_20_df_20.mat")["data"][0]):
            streams = {"features": Stream.at_rate(clip.T, 1 / STEP_SECONDS)}
            segments = [(name, start, start + STEP_SECONDS)]
            episodes.append(Episode(f"{file}-{number}", segments, goal=name, streams=streams))
    return Dataset(episodes)


def folds(data, count):
    for held in data.folds(count):
        yield data.subset(set(data) - set(held)), data.subset(held)


def answers(train, test):
    """(clips, steps, manoeuvres): the probabilities after each row; and each clip's manoeuvre."""
    model = nextact.fit(train)
    pasts = [
        clip.replace(segments=None).until(time)
        for clip in test.values()
        for time in clip.streams["features"].times
    ]
    goals = (forecast.goal() for forecast in model.forecast_many(pasts))
    table = np.array([[goal[name] for name in NAMES] for goal in goals])
    return table.reshape(len(test), STEPS, -1), np.array(
        [NAMES.index(c.goal) for c in test.values()]
    )


def scores(table, truth, threshold):
    """Precision, recall, and the mean seconds from a right answer to the clip's last row."""
    likeliest = table.argmax(axis=2)
    fires = (likeliest > 0) & (table.max(axis=2) > threshold)
    step = fires.argmax(axis=1)
    said = np.where(fires.any(axis=1), likeliest[np.arange(len(step)), step], 0)
    right = (said == truth) & (truth > 0)
    hits, told, true = (
        np.bincount(x, minlength=len(NAMES))[1:] for x in (said[right], said, truth)
    )
    ahead = (STEPS - 1 - step[right]).sum() * STEP_SECONDS / max(right.sum(), 1)
    return 100 * np.mean(hits / told.clip(1)), 100 * np.mean(hits / true.clip(1)), ahead


def f1(precision, recall, *_):
    return 2 * precision * recall / max(precision + recall, 1e-9)


def best_threshold(train):
    held = [answers(*fold) for fold in folds(train, 4)]
    table, truth = map(np.concatenate, zip(*held, strict=True))
    return max(THRESHOLDS, key=lambda threshold: f1(*scores(table, truth, threshold)))


if __name__ == "__main__":
    found = [
        scores(*answers(train, test), best_threshold(train)) for train, test in folds(read(), 5)
    ]
    precision, recall, ahead = np.mean(found, axis=0)
    print("| Precision | Recall | F1 | F1 of each fold | Seconds ahead |\n|---|---|---|---|---|")
    each = ", ".join(f"{f1(*fold):.1f}" for fold in found)
    print(
        f"| {precision:.1f} | {recall:.1f} | {f1(precision, recall):.1f} | {each} | {ahead:.1f} |"
    )
