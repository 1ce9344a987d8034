"""What one stream's rows say about the near future, the goal, and the ends of a plan."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nextact.errors import InputError
from nextact.models.semimarkov.optimiser import log_frequencies
from nextact.models.semimarkov.recognition.averages import TIME_CONSTANTS, RowEncoder
from nextact.models.semimarkov.recognition.classifier import Classifier, LabelledRows
from nextact.models.semimarkov.recognition.ensemble import Ensemble, FoldedRows
from nextact.models.semimarkov.recognition.familiarity import Familiarity
from nextact.models.semimarkov.recognition.hindsight import Hindsight
from nextact.models.semimarkov.recognition.moments import Moments, latest_rows
from nextact.timeline import Dataset, Stream
from nextact.timeline.entities import ENTITIES, EntityLayout
from nextact.utils.arrays import Bools, Floats, Ints
from nextact.utils.progress import progress
from nextact.utils.reuse import reused
from nextact.utils.storable import storable

ROWS_AT_ONCE = 2048
# How many rows the encoder is fitted on.
SAMPLE = 4000
# The most numbers in the examples of the ends of plans, and in a stream's held-out answers.
MOST_VALUES, MOST_ANSWERS = 60_000_000, 4_000_000
# Training also sees each stream begin afresh, about once in so many usual actions.
RESTART_EVERY = 3


@storable("StreamRecogniser")
@dataclass(frozen=True, eq=False)
class Recogniser:
    """The classifiers of one stream.

    Attributes:
        encoder: Makes their inputs.
        action: Tells the action under way at each horizon, and then the next. Its last class is
            none.
        goal: Tells the goal, if there are goals.
        plan_ends: Tell the action that starts, and the one that ends, amid a few rows.
        familiarity: Tells how far a row is from those of training.
        hindsight: Tells the action under way from later rows too, for drafts.
    """

    encoder: RowEncoder
    action: Ensemble
    goal: Ensemble | None
    plan_ends: tuple[Classifier, ...]
    familiarity: Familiarity
    hindsight: Hindsight | None = None

    @property
    def window(self) -> float:
        """The seconds after which a row has faded from even the slowest average."""
        return 3 * float(TIME_CONSTANTS.max()) * self.encoder.smoothing

    def action_evidence(self, stream: Stream, now: float) -> Floats | None:
        """The evidence for each action from the `window` before `now`; None if it has no rows."""
        recent = stream[int(stream.times.searchsorted(now - self.window)) :]
        times, rows = observed_rows("a stream", recent)
        if not len(times):
            return None
        return self.action.evidence(self.encoder.follow(None, times, rows)[0][-1:], 1)[:, 0, 0]


class Validated(NamedTuple):
    """A `recogniser`, and its held-out evidence at the first moments; zero where not `present`."""

    recogniser: Recogniser
    present: Bools
    action: Floats
    goal: Floats | None


def observed_rows(name: str, stream: Stream) -> tuple[Floats, Floats]:
    """The times and rows in which anything was observed, with NaN for a value that was not."""
    times, rows = stream.times, stream.values.astype(np.float32)
    if not (finite := np.isfinite(rows).all(axis=1)).all():
        raise InputError(
            f"The row of {name} at {times[finite.argmin()]:g} s holds NaN or infinity. "
            "Leave it out, or give the stream a mask."
        )
    if stream.mask is None:
        return times, rows
    seen = stream.mask.any(axis=1)
    return times[seen], np.where(stream.mask, rows, np.nan)[seen]


def fit_recognisers(data: Dataset) -> dict[str, Recogniser]:
    """A recogniser of actions alone for each stream of `data`, by its name."""
    if not data.schema.streams:
        return {}
    moments = Moments(data)
    return {
        name: fit_recogniser(moments, name, actions_only=True).recogniser
        for name in data.schema.streams
    }


def fit_recogniser(moments: Moments, name: str, *, actions_only: bool = False) -> Validated:
    """Fit to the stream `name`. With `actions_only`, leave out the goal and the ends of plans."""
    schema, spec = moments.schema, moments.schema.streams[name]
    classes = len(schema.actions) + 1
    sample, sample_folds = _sample(moments, name)
    widths = [width for _, width in spec.description.parts] or [spec.width]
    smoothing = max(2 / spec.rate, 0.1 * schema.usual_seconds)
    if spec.description.kind == ENTITIES:
        layout = EntityLayout.of(spec.description)
        encoder = RowEncoder.of_entities(sample, layout, classes, smoothing)
    else:
        encoder = RowEncoder.fit(sample, widths, classes, smoothing)
    familiarity = Familiarity.fit(encoder.standardised(sample), sample_folds)

    inputs, restarted, present, ages = _inputs(moments, name, encoder)
    if not present.any():
        raise InputError(f"The stream {name!r} has too few rows to learn from. Leave it out.")
    judged, emphasis = judged_moments(moments), encoder.emphasis(inputs)
    # Trees find little in an encoder's output, where a small thing may show in one part alone.
    parts = encoder.columns if encoder.is_wide else []

    def fit(training: Floats, labels: Ints, classes: int, cases: int) -> tuple[Ensemble, Floats]:
        examples = FoldedRows(training, labels[present], moments.folds[present], emphasis, parts)
        count = present[:judged].sum()
        held = examples._replace(
            inputs=inputs[:count], labels=examples.labels[:count], folds=examples.folds[:count]
        )
        # How long a stream has run hints at the action, but a stream earns nothing by that.
        base = _by_age(held.labels, ages[:count], log_frequencies(examples.labels, classes))
        # `persistence`, and an evaluation's ablations of context, learn from the very same rows.
        read = training, examples.labels, examples.folds, emphasis, *parts, count, base, cases
        ensemble, found = reused(read, lambda: Ensemble.fit(examples, held, base, cases))
        evidence = np.zeros((*found.shape[:2], judged))
        evidence[..., present[:judged]] = found
        return ensemble, evidence

    action, action_evidence = fit(restarted, moments.labels, classes, moments.segments)
    goal, goal_evidence, ends = None, None, []
    if not actions_only:
        if schema.goals:
            labels = goal_labels(moments)[:, None]
            goal, goal_evidence = fit(inputs, labels, schema.goal_kinds, goal_cases(moments))
        ends = [Classifier.fit(end, classes - 1) for end in _plan_ends(moments, name)]
    hindsight = None if actions_only else Hindsight.fit(moments, inputs, present, emphasis)
    recogniser = Recogniser(encoder, action, goal, tuple(ends), familiarity, hindsight)
    return Validated(recogniser, present[:judged], action_evidence, goal_evidence)


def judged_moments(moments: Moments) -> int:
    """How many of the first moments get held-out answers."""
    classes = max(len(moments.schema.actions) + 1, moments.schema.goal_kinds)
    return min(len(moments.times), MOST_ANSWERS // (classes * moments.labels.shape[1]))


def goal_labels(moments: Moments) -> Ints:
    """The number of the goal at each moment."""
    goals = moments.schema.goals
    numbers = [len(goals) if e.goal is None else goals.index[e.goal] for e in moments.episodes]
    return np.array(numbers)[moments.episode]


def goal_cases(moments: Moments) -> int:
    """Windows cut from one recording share a group, and are no separate cases."""
    return len({(e.goal, e.group or e.id) for e in moments.episodes})


def _by_age(labels: Ints, ages: Floats, log_prior: Floats) -> Floats:
    """(classes, targets, rows): the log frequencies among the rows of a like age, in rows."""
    bucket = np.log2(1 + ages).astype(int).clip(max=8)
    counts = np.repeat(20 * np.exp(log_prior)[..., None], 9, axis=2)
    np.add.at(counts, (labels, np.arange(labels.shape[1]), bucket[:, None]), 1)
    return np.asarray(np.log(counts)[..., bucket])


def _sample(moments: Moments, name: str) -> tuple[Floats, Ints]:
    """Evenly spaced rows, and the fold of each."""
    streams = [(e, e.streams[name]) for e in moments.episodes if len(e.streams.get(name, ()))]
    stride, seen = math.ceil(sum(len(stream) for _, stream in streams) / SAMPLE), 0
    rows, folds = [], []
    for episode, stream in streams:
        times, some = observed_rows(f"{name!r} of {episode.id!r}", stream[-seen % stride :: stride])
        rows.append(some)
        folds.append(moments.folds_at(episode, times))
        seen += len(stream)
    if not sum(map(len, rows)):
        raise InputError(f"The mask of the stream {name!r} hides nearly all of it. Leave it out.")
    return np.vstack(rows), np.concatenate(folds)


def _inputs(
    moments: Moments, name: str, encoder: RowEncoder
) -> tuple[Floats, Floats, Bools, Floats]:
    """Where the stream is present: its inputs, those with some restarts, which moments, its age."""
    rate, random = moments.schema.streams[name].rate, np.random.default_rng(0)
    chance = min(1 / (RESTART_EVERY * moments.schema.usual_seconds * rate), 0.1)
    present, ages = np.zeros(len(moments.times), bool), np.zeros(len(moments.times))
    plain, restarted = [], []
    for episode, places in progress(list(moments.each()), f"Reading {name}"):
        if not len(stream := episode.streams.get(name, Stream([], []))):
            continue
        at, usual, afresh = moments.times[places], None, None
        ages[places] = (at - stream.times[0]) * rate
        for times, rows, until in _pieces(f"{name!r} of {episode.id!r}", stream):
            latest, fresh = latest_rows(times, at, rate)
            fresh &= at + 1e-3 / rate < until
            present[places] |= fresh
            inputs, usual = encoder.follow(usual, times, rows)
            plain.append(inputs[latest[fresh]])
            again, afresh = encoder.follow(afresh, times, rows, random.random(len(times)) < chance)
            restarted.append(again[latest[fresh]])
    inputs, mixed = np.vstack(plain), np.vstack(restarted)
    mixed[::2] = inputs[::2]
    return inputs, mixed, present, ages[present].clip(0)


def _pieces(name: str, stream: Stream) -> Iterator[tuple[Floats, Floats, float]]:
    """The observed rows, so many at a time, each lot with the time of the row after it."""
    for first in range(0, len(stream), ROWS_AT_ONCE):
        times, rows = observed_rows(name, stream[first : (stop := first + ROWS_AT_ONCE)])
        if len(times):
            yield times, rows, stream.times[stop] if stop < len(stream) else math.inf


def _plan_ends(moments: Moments, name: str) -> list[LabelledRows]:
    """Examples of the action that starts, and of the one that ends, amid a few rows."""
    stride = math.ceil(moments.segments * 3 * moments.schema.streams[name].width / MOST_VALUES)
    episodes = [e for e in moments.episodes if len(e.streams.get(name, ()))]
    steps = [(e, segment) for e in episodes for segment in e.segments or ()][::stride]
    labels = moments.schema.actions.encode(segment.action for _, segment in steps)
    held = np.concatenate([moments.folds_at(e, np.array([s.start])) == 0 for e, s in steps])
    starts = [e.around(segment.start) for e, segment in steps]
    ends = [e.around(e.duration if s.end is None else s.end) for e, s in steps]
    rows = ([o.rows[name].ravel() for o in seen] for seen in (starts, ends))
    return [LabelledRows(np.array(r, np.float32), labels, held, len(steps)) for r in rows]
