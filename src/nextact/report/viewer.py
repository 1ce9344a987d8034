"""Which held-out episodes the page replays, and which stretch of each."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from pathlib import PureWindowsPath
from typing import TYPE_CHECKING, Any

import numpy as np

from nextact.errors import InputError, NextactWarning
from nextact.evaluation.folds import Fold
from nextact.limits import Limit
from nextact.models import Forecaster
from nextact.report.replay import Replay
from nextact.report.study import Study
from nextact.tasks.targets import labels_of
from nextact.timeline import Dataset, Episode
from nextact.utils.progress import progress

if TYPE_CHECKING:
    from nextact.report.clips import Clips

EPISODES = 8
MOST_EPISODES = Limit(100, "episodes in a report's viewer")
# A longer episode is shown only in part.
MOST_SEGMENTS, MOST_ACTIONS = 30, 14


def check_episodes(data: Dataset, episodes: int | Sequence[str]) -> None:
    count = episodes if isinstance(episodes, int) else len(episodes)
    if count < 0 or isinstance(episodes, str):
        raise InputError(f"episodes is {episodes!r}. Give a number from 0 on, or a list of ids.")
    MOST_EPISODES.check(count)
    for name in () if isinstance(episodes, int) else episodes:
        if not data[name].segments:
            raise InputError(f"Episode {name!r} has no labels to show. Choose another.")


def replays(study: Study, episodes: int | Sequence[str], clips: Clips | None) -> list[Replay]:
    """Each episode is forecast by the models of the fold that held it out."""
    random = np.random.default_rng(study.result.seed)
    fitted = _models_by_fold(study)
    held_out = [(fold, e) for fold in fitted for e in fold.test.values() if e.segments]
    if isinstance(episodes, int):
        chosen = [held_out[number] for number in random.permutation(len(held_out))[:episodes]]
    else:
        chosen = [pair for name in episodes for pair in held_out if pair[1].id == name]
    made = []
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Never seen in training", NextactWarning)
        for fold, episode in progress(chosen, "Replaying episodes"):
            start, end = _stretch(episode, fold.start or 0.0, random)
            if end > start:
                clip = clips.of(episode.id, start, end) if clips else None
                facts = _facts(episode, fold, start, end) | {"clip": clip}
                made.append(Replay(episode, start, end, fitted[fold], study.subject.inputs, facts))
    return made


def _models_by_fold(study: Study) -> dict[Fold, list[Forecaster]]:
    """A model that learns one task at a time has been fitted several times."""
    fitted: dict[Fold, list[Forecaster]] = {}
    for scores in (scores for row in study.rows for scores in row.folds):
        if isinstance(scores.model, Forecaster):
            models = fitted.setdefault(scores.fold, [])
            models += [scores.model] * (scores.model not in models)
    return {fold: [m for m in ms if not m.needs_length] or ms for fold, ms in fitted.items()}


def _stretch(episode: Episode, earliest: float, random: np.random.Generator) -> tuple[float, float]:
    """All of the episode from `earliest` on or, if that would not be legible, a seeded part."""
    segments = labels_of(episode)
    first = int(segments.starts.searchsorted(earliest))

    def last_to_fit(first: int) -> int:
        last = min(first + MOST_SEGMENTS, len(segments))
        while len(set(segments.actions[first:last])) > MOST_ACTIONS:
            last -= 1
        return last

    if last_to_fit(first) == len(segments):
        return earliest, episode.duration
    first = int(random.integers(first, len(segments) - MOST_ACTIONS))
    last = last_to_fit(first)
    end = episode.duration if last == len(segments) else segments.starts[last]
    return float(segments.starts[first]), float(end)


def _facts(episode: Episode, fold: Fold, start: float, end: float) -> dict[str, Any]:
    # Some tools name an episode by the full path of its video.
    location = PureWindowsPath(episode.id)
    return {
        "name": location.name if location.anchor else episode.id,
        "goal": episode.goal,
        "fold": fold.name,
        "whole": start == 0 and end == episode.duration,
    }
