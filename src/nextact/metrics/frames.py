"""Scores of future timelines, given as one class number a frame.

Each video holds only its scored frames. A true label of -1 leaves a frame out. A prediction of -1
is wrong, and so is every frame after a prediction stops.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from nextact.errors import InputError
from nextact.metrics.checks import MISSING, as_classes, fitted_to, mean, same_rows
from nextact.utils.arrays import Array, Ints

Videos = Sequence[ArrayLike]


def frame_counts(truth: ArrayLike, predicted: ArrayLike, classes: int) -> Ints:
    """(2, classes): one video's right frames and all its frames, by true class."""
    true = as_classes(truth, "truth", 1)
    said = fitted_to(as_classes(predicted, "predicted", 1), len(true))
    if true.max(initial=MISSING) >= classes:
        raise InputError(f"The class {true.max()} is not among {classes}. Number classes from 0.")
    labelled = true != MISSING
    frames = true[labelled & (true == said)], true[labelled]
    return np.array([np.bincount(labels, minlength=classes) for labels in frames])


def moc_of_counts(counts: ArrayLike) -> float:
    """MoC from `frame_counts`, or from any stack of them, which is pooled."""
    stack = np.asarray(counts)
    right, total = stack.sum(axis=tuple(range(stack.ndim - 2)))
    return mean(right[total > 0] / total[total > 0])


def mean_over_classes(truth: Videos, predicted: Videos) -> float:
    """MoC: pool the frames of all videos, then average recall over the classes that occur."""
    return mean_moc_of_samples(truth, [[video] for video in predicted])


def mean_moc_of_samples(truth: Videos, samples: Sequence[Videos]) -> float:
    """MoC with every sample of every video pooled."""
    return _pooled([counts.mean(axis=0) for counts in _sample_counts(truth, samples)])


def best_moc_of_samples(truth: Videos, samples: Sequence[Videos]) -> float:
    """MoC of each video's best sample, the first if they tie. It is an oracle: labels choose."""
    return _pooled([max(counts, key=moc_of_counts) for counts in _sample_counts(truth, samples)])


def segment_f1(truth: ArrayLike, predicted: ArrayLike, overlap: float) -> float:
    """One video's F1@k, where `overlap` is k as a share.

    Each predicted segment claims the true one of its class that it overlaps most. A true segment
    is found if a claim on it has an IoU of at least `overlap`.
    """
    return segment_f1s(truth, predicted, [overlap])[0]


def segment_f1s(truth: ArrayLike, predicted: ArrayLike, overlaps: Sequence[float]) -> list[float]:
    """`segment_f1` at each of several overlaps, in one pass."""
    true = as_classes(truth, "truth", 1)
    said = fitted_to(as_classes(predicted, "predicted", 1), len(true))
    for overlap in overlaps:
        if not 0 < overlap <= 1:
            raise InputError(f"An overlap of {overlap} is not a share. For F1@25, give 0.25.")
    labels, starts, ends = _runs(true)
    claims, firsts, lasts = (column[:, None] for column in _runs(said))
    if not (len(labels) and len(claims)):
        return [0.0] * len(overlaps)
    shared = np.minimum(ends, lasts) - np.maximum(starts, firsts)
    iou = (labels == claims) * shared / (np.maximum(ends, lasts) - np.minimum(starts, firsts))
    claimed, best = iou.argmax(axis=1), iou.max(axis=1)
    found = (set(claimed[best >= overlap].tolist()) for overlap in overlaps)
    return [2 * len(segments) / (len(labels) + len(claims)) for segments in found]


def mean_segment_f1(truth: Videos, predicted: Videos, overlap: float) -> float:
    """`segment_f1`, averaged over videos."""
    same_rows(truth=truth, predicted=predicted)
    videos = zip(truth, predicted, strict=True)
    return mean(np.array([segment_f1(true, said, overlap) for true, said in videos]))


def _sample_counts(truth: Videos, samples: Sequence[Videos]) -> Iterator[Ints]:
    same_rows(truth=truth, predicted=samples)
    videos = [as_classes(video, "a video's truth", 1) for video in truth]
    classes = max((int(video.max(initial=0)) for video in videos), default=0) + 1
    for true, drawn in zip(videos, samples, strict=True):
        yield np.array([frame_counts(true, said, classes) for said in list(drawn) or [[]]])


def _pooled(counts: list[Array]) -> float:
    return moc_of_counts(counts) if counts else float("nan")


def _runs(frames: Ints) -> Ints:
    """(3, segments): the class, first frame and end of each run of one class."""
    padded = np.concatenate([[MISSING], frames, [MISSING]])
    edges = np.flatnonzero(padded[1:] != padded[:-1])
    runs = np.array([frames[edges[:-1]], edges[:-1], edges[1:]])
    return runs[:, runs[0] != MISSING]
