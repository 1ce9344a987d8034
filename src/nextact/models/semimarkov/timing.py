"""How long an action lasts, and when the next one starts."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nextact.models.semimarkov.events import Events
from nextact.models.semimarkov.log_time import TINY, Law, LogTime, Pace
from nextact.models.semimarkov.regression import Context, Factor, Regression
from nextact.timeline import Schema
from nextact.utils.arrays import Bools, Floats
from nextact.utils.storable import storable

# The next action starts with this one, during it, as it ends, or after a pause.
TIE, OVERLAP, TOUCH, GAP = range(4)
MOST_REPEATS = 2
# Any wait keeps this much likelihood, so that one never seen in training leaves the order alone.
SURPRISE = 1e-3
# Silence suggests that the episode is over only as far as this log has pauses at all: in full once
# this share of its actions is followed by one.
PAUSES_ARE_COMMON = 0.3


class Paces(NamedTuple):
    duration: Pace
    gap: Pace
    overlap: Pace


class Clocks(NamedTuple):
    """For each of many cells: an action's duration, and its link to the action that follows."""

    duration: Law
    gap: Law
    overlap: Law  # The odds of the share of the duration that passes before the next start.
    links: Floats  # (4, cells)
    instant: Floats  # The chance of a point event.
    after_end: Floats  # The likelihood of silence if the episode has ended.

    def draw(self, shares: Floats) -> tuple[Floats, Floats]:
        """Each cell's duration, and the time from its start to the next. `shares` is (4, cells)."""
        duration = self.duration.outlasted_by(shares[0]) * (shares[3] > self.instant)
        link = (self.links.cumsum(axis=0)[:-1] < shares[1]).sum(axis=0)
        advance = duration * (link != TIE)
        if (paused := link == GAP).any():
            advance += paused * self.gap.outlasted_by(shares[2])
        if (overlaps := link == OVERLAP).any():
            advance /= 1 + overlaps / self.overlap.outlasted_by(shares[2])
        return duration, advance

    def given_wait(
        self, start: Floats, end: Floats, shares: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Each action's end, the next start, and the likelihood of the wait so far. Now is zero."""
        running = np.isnan(end)
        if running.all():
            return self.while_running(-start, shares)
        idle = (end, *self.while_idle(np.where(running, 0, -end), shares))
        if not running.any():
            return idle
        end, wait, likelihood = np.where(running, self.while_running(-start, shares), idle)
        return end, wait, likelihood

    def while_running(self, elapsed: Floats, shares: Floats) -> tuple[Floats, Floats, Floats]:
        """Given no end or new start yet: the time to each, and how likely that wait was."""
        left, survival = self.duration.left_after(elapsed, shares[0])
        odds_so_far = elapsed / left
        overlap = self.links[OVERLAP]
        if overlap.any():
            more_odds, odds_survival = self.overlap.left_after(odds_so_far, shares[2])
            overlap = overlap * odds_survival
        possible = overlap + self.links[TOUCH] + self.links[GAP] + TINY
        pick = shares[1] * possible
        wait = left + (pick > overlap + self.links[TOUCH]) * self.gap.outlasted_by(shares[2])
        if (overlaps := pick < overlap).any():
            wait = np.where(overlaps, left * more_odds / (1 + odds_so_far + more_odds), wait)
        return left, wait, survival * possible + SURPRISE

    def while_idle(self, idle: Floats, shares: Floats) -> tuple[Floats, Floats]:
        """Given no new start since the end: the time to the next, and how likely that wait was."""
        wait, survival = self.gap.left_after(idle, shares[2])
        waiting = self.links[GAP] * survival
        # At the very moment of an end, what follows at once may not have been logged yet.
        at_once = np.where(idle > 0, self.after_end * (1 - waiting), self.links[TOUCH])
        wait[shares[1] * (waiting + at_once) > waiting + TINY] *= 1e-9
        return wait, waiting + at_once + SURPRISE


@storable("Timing")
@dataclass(frozen=True, eq=False)
class Timing:
    """A context has the columns `action`, `previous`, `following`, `repeat` and `goal`."""

    boundary: int
    steps_per_ending: float
    longest_episode: int
    duration: LogTime
    gap: LogTime
    overlap: LogTime
    links: Regression
    instant: Regression

    def clocks(self, context: Context, paces: Paces, luck: Floats | None = None) -> Clocks:
        """`luck` is (2, cells): standard normal draws of the pace of actions and of gaps."""
        links = np.maximum(self.links(context).T, 0)
        lucks = (None, None) if luck is None else luck
        return Clocks(
            self.duration.law(context, paces.duration, lucks[0]),
            self.gap.law(context, paces.gap, lucks[1]),
            self.overlap.law(context, paces.overlap, None),
            links / links.sum(axis=0),
            self.instant(context)[:, 0],
            (context["following"] == self.boundary)
            * min(self.links.mean[GAP] / PAUSES_ARE_COMMON, 1),
        )

    @property
    def usual_paces(self) -> Paces:
        """Before anything has been seen."""
        return Paces(*(time.usual_pace for time in (self.duration, self.gap, self.overlap)))

    def paces(self, context: Context, starts: Floats, ends: Floats) -> Paces:
        """From an episode's segments so far. An end of NaN is skipped."""
        advance = np.append(starts[1:], np.nan) - starts
        duration = ends - starts
        return Paces(
            self.duration.pace(context, duration),
            self.gap.pace(context, advance - duration),
            self.overlap.pace(
                context, advance / np.where(duration > advance, duration - advance, np.nan)
            ),
        )

    @classmethod
    def fit(cls, events: Events, schema: Schema) -> Timing:
        boundary, size = events.boundary, events.boundary + 2
        context = {
            "action": events.action,
            "previous": np.where(events.position > 0, np.roll(events.action, 1), boundary),
            "following": events.guessed_following(),
            "repeat": np.minimum(events.repeats(), MOST_REPEATS),
            "goal": events.goal,
            "episode": events.episode,
            "fold": events.fold,
        }
        sizes = dict.fromkeys(("action", "previous", "following"), size)
        sizes |= {"repeat": MOST_REPEATS + 1, "goal": schema.goal_kinds + 1}

        def factors(*groupings: str) -> list[Factor]:
            """A single action's parts come before it, so that rare actions borrow from them."""
            listed = []
            for columns in (tuple(grouping.split()) for grouping in groupings):
                if columns in (("action",), ("following",)):
                    for part in schema.actions.parts:
                        through = np.append(schema.actions.part(part)[1], [size - 2, size - 1])
                        listed.append(Factor(columns, (size,), through))
                listed.append(Factor(columns, tuple(sizes[column] for column in columns)))
            return listed

        def rows(where: Bools) -> Context:
            return {name: column[where] for name, column in context.items()}

        duration, advance = events.end - events.start, events.next_start - events.start
        gap = advance - duration
        usual = schema.usual_seconds
        rounding = usual * 1e-6
        link = np.select(
            [gap > rounding, gap >= -rounding, advance > rounding], [GAP, TOUCH, OVERLAP], TIE
        )
        # Two instants at one time are a tie, though the second also starts as the first ends.
        link[(advance <= rounding) & (events.position > 0) & (events.following < boundary)] = TIE
        linked = events.following <= boundary
        timed = duration > rounding
        paused, overlaps = linked & (link == GAP), linked & (link == OVERLAP)
        finished = (events.position > 0) & ~events.censored
        endings = int((events.following == boundary).sum())
        between = factors("following", "action", "action following", "goal")
        return cls(
            boundary,
            len(duration) / endings if endings else math.inf,
            int(events.position.max()),
            LogTime.fit(
                duration[timed],
                rows(timed),
                factors(
                    "action", "action repeat", "action goal", "action following", "action previous"
                ),
                subject="action",
                size=size,
                usual=usual,
                censored=events.censored[timed],
            ),
            LogTime.fit(
                gap[paused], rows(paused), between, subject="following", size=size, usual=usual / 50
            ),
            LogTime.fit(
                advance[overlaps] / -gap[overlaps],
                rows(overlaps),
                between,
                subject="action",
                size=size,
                usual=1.0,
            ),
            _chances(np.eye(4)[link[linked]], rows(linked), between),
            _chances(~timed[finished, None], rows(finished), factors("action")),
        )


def _chances(outcomes: Floats | Bools, context: Context, factors: list[Factor]) -> Regression:
    if not len(outcomes):
        return Regression(np.zeros(outcomes.shape[1]))
    if (outcomes == outcomes[0]).all():
        return Regression(outcomes[0].astype(float))
    return Regression.fit(outcomes.astype(float), context, factors, context["fold"])[0]
