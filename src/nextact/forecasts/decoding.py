"""From probabilities to one answer, chosen for the way that it will be judged."""

import heapq

import numpy as np

from nextact.timeline import Schema, Segment, Vocabulary
from nextact.utils.arrays import Floats, Ints

# Dividing by a class's whole frequency would maximise mean recall if probabilities were exact.
# Those of rare classes are the least sure, so the division is softened.
RECALL_BALANCE = 0.7
TIME_BALANCE = 0.85


def favour_rare(probabilities: Floats, counts: Floats | Ints) -> Floats:
    """Scores that rank classes for mean recall, from their counts in the training data."""
    return probabilities / np.maximum(counts, 1) ** RECALL_BALANCE


def time_shares(schema: Schema, start: float, stop: float, ends_at: float | None) -> Floats:
    """Each action's share of the labelled training time, in this part of an episode if known."""
    overall = schema.seconds.sum(axis=0) + 1e-9
    overall /= overall.sum()
    # A class that occurs at all fills some time, however rare it is on average.
    floor = 0.15 / len(overall)
    if not ends_at:
        return np.asarray(overall + floor)
    edges = np.clip(np.linspace(0, 1, len(schema.seconds) + 1), start / ends_at, stop / ends_at)
    local = np.diff(edges) @ schema.seconds
    shares: Floats = 0.9 * local / max(local.sum(), 1e-9) + 0.1 * overall + floor
    return shares


def decode_segments(
    actions: Vocabulary,
    edges: Floats,
    probabilities: Floats,
    idle: Floats,
    over: Floats,
    shares: Floats | None,
) -> list[Segment]:
    """Keep each cell's best action, unless nothing is likelier, and merge runs of cells.

    `probabilities` is (cells, actions). With `shares`, each action's is divided by its share.
    """
    cells = np.arange(len(probabilities))
    if shares is None:
        best = probabilities.argmax(axis=1)
        wins = probabilities[cells, best] > idle + over
    else:
        scores = probabilities / shares**TIME_BALANCE
        best = scores.argmax(axis=1)
        wins = (scores[cells, best] > idle) & (over < 0.9)
    # Where two actions are both more likely than not, they overlap.
    chosen = (probabilities > 0.5) & (probabilities.sum(axis=1, keepdims=True) > 1 + 1e-6)
    chosen[cells, best] |= wins
    present = np.flatnonzero(chosen.any(axis=0))
    rows, changes = np.diff(chosen[:, present].T, prepend=False, append=False).nonzero()
    runs = zip(present[rows[::2]], edges[changes[::2]], edges[changes[1::2]], strict=True)
    segments = [Segment(actions.names[a], float(s), float(e)) for a, s, e in runs if e > s]
    return sorted(segments, key=lambda segment: (segment.start, segment.action))


def representative_sequences(
    actions: Vocabulary, samples: Ints, weights: Floats, k: int
) -> list[list[str]]:
    """Up to `k` lists that leave the least expected edit distance to the nearest of them.

    `samples` is (samples, steps) of numbers of `actions`, padded with -1.
    """
    from rapidfuzz.distance import Levenshtein
    from rapidfuzz.process import cdist

    # One character an action makes lists cheap to hash and compare. Surrogates are skipped.
    first_code = 0x10000
    codes = np.where(samples >= 0, samples + first_code, 0).astype("<u4", order="C")
    mass: dict[str, float] = {}
    texts = codes.view(f"<U{samples.shape[1]}").ravel().tolist()
    for text, weight in zip(texts, weights.tolist(), strict=True):
        mass[text] = mass.get(text, 0.0) + weight
    futures = heapq.nlargest(max(128, k), mass, key=mass.__getitem__)
    # When futures differ widely, each step's commonest action is nearer to them than any one is.
    commonest = [np.bincount(step + 1, weights).argmax() - 1 for step in samples.T]
    consensus = "".join(chr(number + first_code) for number in commonest if number >= 0)
    candidates = list(dict.fromkeys([*futures[: max(32, k)], consensus]))
    distances = cdist(candidates, futures, scorer=Levenshtein.distance).astype(float)
    future_mass = np.array([mass[text] for text in futures])
    nearest = np.full(len(futures), np.inf)
    chosen: list[int] = []
    while len(chosen) < min(k, len(candidates)) and nearest.any():
        expected = np.minimum(distances, nearest) @ future_mass
        expected[chosen] = np.inf
        chosen.append(int(expected.argmin()))
        nearest = np.minimum(nearest, distances[chosen[-1]])
    return [
        [actions.names[ord(letter) - first_code] for letter in candidates[row]] for row in chosen
    ]
