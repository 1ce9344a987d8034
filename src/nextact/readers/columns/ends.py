"""When each action ends, as far as its own table says: in a column, or in a later row."""

from collections import defaultdict, deque
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from nextact.errors import InputError
from nextact.readers.columns.times import Times
from nextact.readers.log import Log, MissingEnd, factorise, next_starts
from nextact.utils.arrays import Array, Ints


def with_stated_ends(
    log: Log, times: Mapping[str, Times], fps: float | None, *, of_starts: bool
) -> Log:
    """Give a log the ends that its table's `times` state, and mark the rows that have none.

    `of_starts` says that the column of starts is headed as such, and not merely as times.
    """
    end = np.full(len(log), np.nan)
    if "end" in times:
        end, kind = times["end"].seconds, times["end"].kind
        if (kind == "date") != (times["start"].kind == "date") and np.isfinite(end).any():
            place = log.places(np.flatnonzero(np.isfinite(end))[:1])
            raise InputError(f"{place} has a date in only one of its times. Give it in both.")
        if kind == "frames" and fps:
            # Actions that run 0-9, 10-19, and never 0-10, 10-20.
            gaps = np.round((next_starts(log.start, log.episodes()) - end) * fps)
            if _mostly_one(gaps) and not (gaps == 0).any():
                log = log.with_note(f"{log.source[0]}: an end is read as its action's last frame.")
                end = (np.round(end * fps) + 1) / fps
    if "duration" in times:
        end = np.where(np.isnan(end), np.round(log.start + times["duration"].seconds, 9), end)
    if times.keys() & {"end", "duration"}:
        reason = MissingEnd.START if np.isnan(end).all() else MissingEnd.BLANK
    else:
        reason = MissingEnd.START if of_starts else MissingEnd.MOMENT
        if times["start"].kind == "frames" and fps:
            episode = log.episodes()
            if _mostly_one(np.round((next_starts(log.start, episode) - log.start) * fps)):
                return _runs_of_frames(log, episode, fps)
    missing = np.isnan(end) & (log.action != "")
    return replace(log, end=np.where(missing, log.start, end), missing_end=missing * reason)


def _mostly_one(frames: Array) -> bool:
    return bool((frames == 1).sum() > np.isfinite(frames).sum() / 2)


def _runs_of_frames(log: Log, episode: Ints, fps: float) -> Log:
    """Merge a row for each frame into a row for each run of one action."""
    frame, kind = np.round(log.start * fps), factorise(episode, log.action)
    order = np.lexsort((frame, kind))
    opens = np.r_[True, (np.diff(kind[order]) != 0) | ~(np.diff(frame[order]) <= 1)]
    end = np.full(len(log), np.nan)
    end[order[opens]] = (frame[order][np.r_[opens[1:], True]] + 1) / fps
    return replace(log, end=end).where(np.sort(order[opens]))


def with_paired_ends(log: Log, phases: Array) -> Log:
    """Join each row whose phase is "start" with its "stop". Other rows are instants."""
    kinds = factorise(log.recording, log.subject, log.tier, log.action).tolist()
    end = np.where(phases == "start", np.inf, log.start)
    kept = np.ones(len(log), dtype=bool)
    waiting: defaultdict[int, deque[int]] = defaultdict(deque)
    # At a tie a stop closes what was open before, or else the start that shares its moment.
    for position in np.lexsort((phases == "stop", log.start)).tolist():
        if phases[position] == "start":
            waiting[kinds[position]].append(position)
        elif phases[position] == "stop" and waiting[kinds[position]]:
            end[waiting[kinds[position]].popleft()] = log.start[position]
            kept[position] = False
    log = log.with_note_on(np.isinf(end), "with no stop, read as still running")
    log = log.with_note_on(kept & (phases == "stop"), "with no start, read as instants")
    return replace(log, end=end).where(kept)
