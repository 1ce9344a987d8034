"""When each action ends, in logs that say so in part, in other rows or not at all."""

from collections import defaultdict, deque
from collections.abc import Mapping
from dataclasses import replace
from enum import IntEnum

import numpy as np

from nextact.errors import InputError
from nextact.readers.columns.times import Times
from nextact.readers.log import Log, numbered
from nextact.readers.settings import ReadSettings
from nextact.utils.arrays import Array, Bools, Floats, Ints


class Endless(IntEnum):
    """Why a row has no end."""

    BLANK = 1  # Others in its table have one.
    START = 2  # Its table lists only starts.
    MOMENT = 3  # Its table lists only times.


def with_stated_ends(
    log: Log, times: Mapping[str, Times], settings: ReadSettings, *, of_starts: bool
) -> Log:
    """Give a log the ends that its table's `times` state, and mark the rows that have none."""
    episode = numbered(log.recording, log.subject)
    end = _stated_ends(log, episode, times, settings)
    endless = np.isnan(end) & (log.action != "")
    if times.keys() & {"end", "duration"}:
        kind = Endless.START if np.isnan(end).all() else Endless.BLANK
    else:
        kind = Endless.START if of_starts else Endless.MOMENT
        if times["start"].kind == "frames" and settings.fps:
            steps = np.round((next_starts(log.start, episode) - log.start) * settings.fps)
            if (steps == 1).sum() > np.isfinite(steps).sum() / 2:
                return _runs_of_frames(log, episode, settings.fps)
    return replace(log, end=np.where(endless, log.start, end), endless=endless * kind)


def with_implied_ends(log: Log, until_next: bool | None) -> Log:
    """Settle the rows that have no end. All files count together, as if they were one."""
    if not log.endless.any():
        return log
    action, blank = numbered(log.action), log.endless == Endless.BLANK
    following = next_starts(log.start, numbered(log.recording, log.subject, log.tier))
    last = np.isnan(following)

    def of_same_action(rows: Bools) -> Ints:
        return np.bincount(action[rows], minlength=action.max() + 1)[action]

    # An action that never has a length, though others do, is a kind of event.
    event = blank & (of_same_action(blank & ~last) > 0) & (of_same_action(log.end > log.start) == 0)
    if until_next is None:
        lasting = (log.endless == Endless.START) | (blank & ~event)
    else:
        lasting = (log.endless > 0) & (until_next | (blank & last & ~event))
    # Where no end is ever listed, an action that mostly comes last shows that an episode is over.
    closing = of_same_action(last) >= np.maximum(of_same_action(~last), 2)
    final = np.where(np.isnan(log.length), np.where(closing, log.start, np.inf), log.length)
    final = np.where(blank, np.inf, np.fmax(final, log.start))
    end = np.where(lasting, np.where(last, final, following), log.end)
    if until_next is None:
        remark = "with no end, read as lasting until the next starts. If not, give --instants"
        log.remark(lasting & ~last, remark)
        remark = "with no end, read as instants. If each lasts until the next, give --until-next"
        log.remark((log.endless > 0) & ~lasting, remark)
    return replace(log, end=end)


def _stated_ends(
    log: Log, episode: Ints, times: Mapping[str, Times], settings: ReadSettings
) -> Floats:
    end = np.full(len(log), np.nan)
    if "end" in times:
        end, kind = times["end"]
        if (kind == "date") != (times["start"].kind == "date") and np.isfinite(end).any():
            place = log.place(np.isfinite(end).argmax())
            raise InputError(f"{place} has a date in only one of its times. Give it in both.")
        if kind == "frames" and (fps := settings.fps):
            # Actions that run 0-9, 10-19, and never 0-10, 10-20.
            gaps = np.round((next_starts(log.start, episode) - end) * fps)
            if (gaps == 1).sum() > np.isfinite(gaps).sum() / 2 and not (gaps == 0).any():
                log.notes.append(f"{log.source[0]}: an end is read as its action's last frame.")
                end = (np.round(end * fps) + 1) / fps
    if "duration" in times:
        end = np.where(np.isnan(end), np.round(log.start + times["duration"].seconds, 9), end)
    return end


def _runs_of_frames(log: Log, episode: Ints, fps: float) -> Log:
    """Merge a row for each frame into a row for each run of one action."""
    frame, kind = np.round(log.start * fps), numbered(episode, log.action)
    order = np.lexsort((frame, kind))
    opens = np.r_[True, (np.diff(kind[order]) != 0) | ~(np.diff(frame[order]) <= 1)]
    end = np.full(len(log), np.nan)
    end[order[opens]] = (frame[order][np.r_[opens[1:], True]] + 1) / fps
    return replace(log, end=end).where(np.sort(order[opens]))


def with_paired_ends(log: Log, phases: Array) -> Log:
    """Join each row whose phase is "start" with its "stop". Other rows are instants."""
    kinds = numbered(log.recording, log.subject, log.tier, log.action).tolist()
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
    log.remark(np.isinf(end), "with no stop, read as still running")
    log.remark(kept & (phases == "stop"), "with no start, read as instants")
    return replace(log, end=end).where(kept)


def next_starts(start: Floats, episode: Ints) -> Floats:
    """For each row, the earliest later start in its episode; NaN if there is none."""
    order = np.lexsort((start, episode))
    starts, episodes = np.append(start[order], np.nan), np.append(episode[order], -1)
    changes = np.flatnonzero((starts[1:] != starts[:-1]) | (episodes[1:] != episodes[:-1])) + 1
    later = changes[changes.searchsorted(np.arange(len(order)), side="right")]
    following = np.empty(len(order))
    following[order] = np.where(episodes[later] == episodes[:-1], starts[later], np.nan)
    return following
