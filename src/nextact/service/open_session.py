"""One session of a service: all that it has acknowledged, and a follower that is made of that."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from itertools import groupby
from time import monotonic, time
from typing import Any, TypedDict

import msgspec

from nextact.errors import InputError, NextactError
from nextact.live.follower import Follower
from nextact.live.observed import CycleHistory, Observed
from nextact.live.recording import EpisodeLog
from nextact.live.saved_state import SavedState, check_can_restore, restored, saved_state
from nextact.live.session import Session
from nextact.live.tick import Tick
from nextact.readers.recorded_format import LogLine, LogRow, standing, steps_of
from nextact.service.answers import RefusedError, as_json
from nextact.service.cameras import SessionCameras
from nextact.service.incoming import Delay
from nextact.service.journal import JournalEntry
from nextact.service.service_limits import ServiceLimits
from nextact.service.subscriptions import Subscription
from nextact.service.turns import Allowance
from nextact.timeline import Schema

# So many of the latest lines of its log make a session's timeline.
TIMELINE_LINES = 200
# So many fired alerts are kept for clients that ask only now and then.
MOST_FIRED = 100


class TimelineStep(TypedDict):
    """An action in a `cycle`, in seconds from that cycle's start. One that runs has no `end`.

    It is `labelled_by` "user" if it was reported, and "model" if it was recognised.
    """

    cycle: int
    action: str
    start: float
    end: float | None
    labelled_by: str


class SessionTimeline(TypedDict):
    """What a session has done lately.

    Attributes:
        tick: Its latest.
        now: The seconds from the start of the cycle under way to that tick.
        steps: Its latest actions, oldest first, of this cycle and those before.
        fired: Its latest alerts, oldest first: each one's record, with the `time` of its tick
            and its `age` in seconds, which is None if it fired before a restart.
    """

    tick: Tick
    now: float
    steps: list[TimelineStep]
    fired: list[dict[str, Any]]


class OpenSession:
    """A session of this `name`, within `limits`.

    Only `absorb` changes what it has acknowledged. So whatever goes wrong in between is undone by
    dropping the `follower`, and a restart or another model needs nothing more than a new one.

    Attributes:
        state: That of its latest tick. None until it has had one.
        follower: It takes events. None until it has been rebuilt.
        cameras: They make rows of its frames.
        latest: Its latest tick, as JSON.
        ticked: When that was made, by `time.monotonic()`.
        sender: The subscription of whoever sent its latest event, if they have one.
        delay: How long its latest events were on their way.
    """

    def __init__(self, name: str, limits: ServiceLimits) -> None:
        self.name, self._most_ids = name, limits.ids
        self.allowance = Allowance(limits.rate)
        self.state: SavedState | None = None
        self.history = CycleHistory()
        self.follower: Follower | None = None
        self.cameras = SessionCameras()
        self.latest, self.ticked = b"", monotonic()
        self.sender: Subscription | None = None
        self.delay = Delay()
        self._log = EpisodeLog.of(name)
        self._lines: deque[LogLine] = deque(maxlen=TIMELINE_LINES)
        self._answers: dict[bytes, tuple[bytes, bytes]] = {}
        self._fired: deque[tuple[float, bytes]] = deque(maxlen=MOST_FIRED)
        self._fired_at: deque[float | None] = deque(maxlen=MOST_FIRED)
        self._untold = 0
        self._observed: Sequence[Observed] = ()

    @property
    def silence(self) -> float:
        """The seconds since its latest event."""
        if self.follower:
            return monotonic() - self.follower.arrival
        return time() - self.state.arrival if self.state else 0.0

    @property
    def sender_listens(self) -> bool:
        """Whether its own client gets ticks between events, whoever else does."""
        return self.sender is not None and self.sender.is_open

    def may_alert(self, settings: Session) -> bool:
        """Whether time alone could fire an alert of its own, of the `settings`, or for silence."""
        assert self.state
        alerts = settings.alerts if self.state.alerts is None else self.state.alerts
        return bool(alerts or settings.stale_after or self.state.cycle["latest_rows"])

    def check_can_go_on(self, settings: Session, fitted: Schema) -> None:
        """Refuse `settings` whose model cannot take over from one that was `fitted` otherwise."""
        assert self.state
        try:
            check_can_restore(settings, fitted, self.state, self.history)
        except NextactError as error:
            raise InputError(f"It cannot serve the session {self.name!r}. {error}") from None

    def rebuilt(self, settings: Session) -> Follower:
        """A follower with these `settings` that has taken all that was acknowledged."""
        if self.state is None:
            follower = Follower(settings.another(settings.subject or self.name))
        else:
            follower = restored(settings, self.state, self.history)
        follower.session.listener = self._listen
        return follower

    def drop_follower(self) -> None:
        """Forget whatever has not been acknowledged."""
        self.follower = None
        self.cameras.close()

    @contextmanager
    def undoing_on_error(self) -> Iterator[None]:
        """If anything goes wrong within this, whatever has not been acknowledged is forgotten."""
        try:
            yield
        except BaseException:
            self.drop_follower()
            raise

    def earlier_answer(self, key: bytes, digest: bytes) -> bytes | None:
        """The answer that the id `key` has had, if any. Its event must have had this `digest`."""
        earlier, answer = self._answers.get(key, (digest, None))
        if earlier != digest:
            raise RefusedError(
                f'The "id" {key.decode()} was that of another event. Give each its own.', 409, "id"
            )
        return answer

    def entry(self, tick: Tick, *, is_told: bool) -> tuple[JournalEntry, list[LogRow]]:
        """What the follower's latest `tick` adds, with its rows. It `is_told` to its client."""
        assert self.follower
        log, observed = copy(self._log), list(self._observed)
        lines, rows = log.take(self.follower.session, observed, tick)
        fired = [(tick["time"], as_json(alert)) for alert in tick["alerts"] if alert["fired"]]
        untold = self._untold + len(fired) * (not is_told)
        state = saved_state(self.follower)
        return JournalEntry(
            self.name, state, log, as_json(tick), observed, lines, [], fired, untold
        ), rows

    def absorb(self, entry: JournalEntry) -> None:
        """Take an `entry` as acknowledged."""
        self.state, self._log, self._untold = entry.state, entry.log, entry.untold
        # With no follower, the entry comes from the journal, and may be as old as its event.
        self.latest, self.ticked = entry.tick, monotonic() - (0 if self.follower else self.silence)
        self.history.extend(entry.observed)
        self._lines.extend(entry.lines)
        self._fired.extend(entry.fired)
        self._fired_at.extend([self.ticked if self.follower else None] * len(entry.fired))
        for key, digest, answer in entry.answers:
            self._answers[key] = digest, answer or entry.tick
        while len(self._answers) > self._most_ids:
            del self._answers[next(iter(self._answers))]

    def whole(self) -> JournalEntry | None:
        """One entry that stands for all that it has absorbed."""
        if self.state is None:
            return None
        answers: Any = [(key, *own) for key, own in self._answers.items()]
        lists = self.history.items, list(self._lines), answers, list(self._fired)
        return JournalEntry(self.name, self.state, self._log, self.latest, *lists, self._untold)

    def with_missed_alerts(
        self, tick: bytes, since: float | None = None, via: Subscription | None = None
    ) -> bytes:
        """A `tick` that also shows what fired after the time `since`, or else has not been told.

        If it goes `via` a subscription, that has had all that fired since it was opened.
        """
        if since is not None:
            missed = [record for time, record in self._fired if time > since]
        else:
            fired = [*zip(self._fired, self._fired_at, strict=True)] if self._untold else []
            missed = [
                record
                for (_, record), at in fired[-self._untold :]
                if via is None or at is None or at < via.opened
            ]
        if not missed and since is None:
            return tick
        fields = msgspec.json.decode(tick)
        records = {record["name"]: record for record in map(msgspec.json.decode, missed)}
        quiet = {} if since is None else {"fired": False, "reason": None}
        own = [records.pop(alert["name"], alert | quiet) for alert in fields["alerts"]]
        return as_json(fields | {"alerts": [*own, *records.values()]})

    def tell(self) -> bool:
        """Count every alert so far as told. Whether any was not."""
        untold, self._untold = self._untold, 0
        return bool(untold)

    def timeline(self) -> SessionTimeline:
        """What it has done lately."""
        assert self.state
        steps: list[TimelineStep] = []
        for episode, group in groupby(self._lines, lambda line: line.episode):
            lines, cycle = list(group), int(episode.rpartition("-")[2])
            steps += (
                TimelineStep(
                    cycle=cycle, action=action, start=start, end=end, labelled_by=line.labelled_by
                )
                for _, action, start, end, line in steps_of(standing(lines, lines))
            )
        tick = msgspec.json.decode(self.latest)
        now = round(tick["time"] - self.state.cycle["zero"], 6)
        return SessionTimeline(tick=tick, now=now, steps=steps, fired=self.fired())

    def fired(self, within: float | None = None) -> list[dict[str, Any]]:
        """The alerts of its `timeline`, or only those `within` the last so many seconds."""
        ages = (at and monotonic() - at for at in self._fired_at)
        return [
            msgspec.json.decode(record) | {"time": time, "age": age}
            for (time, record), age in zip(self._fired, ages, strict=True)
            if within is None or (age is not None and age <= within)
        ]

    def _listen(self, _: Session, observed: Sequence[Observed], __: Tick) -> None:
        self._observed = observed
