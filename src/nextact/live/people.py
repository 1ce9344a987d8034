"""A session for each person whom some cameras show, fed with that person's rows."""

import math
from collections.abc import Callable, Iterator, Sequence

from numpy.typing import ArrayLike

from nextact.errors import unknown
from nextact.live.problems import BLACK, BLIND, NO_PICTURE, NOT_IN_VIEW, stale_seconds
from nextact.live.session import Session
from nextact.live.subjects import MOST_SUBJECTS
from nextact.live.tick import Tick
from nextact.readers.tracks.placing import LOST_SECONDS, Track
from nextact.video.camera_setup import picture_streams
from nextact.video.footage import Footage
from nextact.video.regions import ANYONE
from nextact.video.rows import Shot
from nextact.video.unlabelled import people_in


class People:
    """Shares out what the cameras of `footage` give, and ticks for everyone who is followed.

    Whole frames go to `session` itself. If that has a subject, no one else is followed.
    """

    def __init__(self, session: Session, footage: Sequence[Footage]) -> None:
        self.schema, self._template, self._footage = session.schema, session, footage
        names = people_in(footage)
        self._is_whole = all(ANYONE in each.places for each in footage)
        self._sessions: dict[str, Session] = {}  # The longest unseen comes first.
        if session.subject is not None and not self._is_whole:
            self._sessions[session.subject] = session
            if session.subject not in names and not any(each.camera.lines for each in footage):
                raise unknown("subject", session.subject, names)
        self._cameras = picture_streams(self.schema)
        self._shown = dict.fromkeys(self._cameras, -math.inf)
        self._faults: dict[str, Sequence[str]] = {}
        self._patience = stale_seconds(self.schema)
        self._tracked_until = -math.inf

    def take(self, camera: str, shot: Shot, faults: Sequence[str]) -> None:
        """Take a `camera`'s shot, and what is wrong with its picture."""
        self._see_tracks(shot.time)
        self._shown[camera], self._faults[camera] = shot.time, faults
        # A black picture would only mislead, where another shows something.
        if BLACK in faults and not all(map(self._is_blind, self._recent(shot.time))):
            return
        followed = self._followed(shot.time)
        for name, (source, maker) in shot.people.items():
            if sessions := [s for n, s in followed.items() if name in (n, ANYONE)]:
                (row,) = maker.rows([source])
                for session in sessions:
                    session.see(row, source.time, stream=camera, seen=source.seen)

    def see(self, row: ArrayLike, time: float, *, stream: str | None = None) -> None:
        """Take a row that is everyone's, as one of sound is. Its `time` is the first camera's."""
        if (time := time + self._footage[0].delay) >= 0:
            for session in self._followed(time).values():
                session.see(row, time, stream=stream)

    def ticks(
        self, time: float, clock: Callable[[], float] | None = None, *, dated: bool = False
    ) -> Iterator[Tick]:
        """A tick for each person, or a heartbeat if there is none. `dated` is for a live source."""
        self._see_tracks(time)
        followed, problems = self._followed(time), self._camera_problems(time)
        self._template.hand_on_new_cycle(self._sessions.values())
        for name, session in followed.items() or [(ANYONE, self._template)]:
            in_view = bool(followed) and self._unseen_for(name, time) == 0
            session.source_problems = problems + [NOT_IN_VIEW] * (not in_view)
            if dated and clock:
                session.local_time.set_by_wall_clock(clock())
            yield session.tick(time, clock) | {"heartbeat": not followed}

    def _followed(self, time: float) -> dict[str, Session]:
        """The sessions of those who are in view, or were lately."""
        if self._is_whole:
            return {ANYONE: self._template}
        names = dict.fromkeys(name for each in self._footage for name in list(each.places))
        followed = {}
        for name in filter(None, names):
            wanted = self._template.subject in (None, name)
            if wanted and self._unseen_for(name, time) < LOST_SECONDS:
                session = self._sessions.pop(name, None) or self._template.another(name)
                followed[name] = self._sessions[name] = session
        for name in list(self._sessions)[: -max(MOST_SUBJECTS, len(followed))]:
            del self._sessions[name]
        return followed

    def _unseen_for(self, name: str, time: float) -> float:
        places = [(each.places.get(name, False), each.delay) for each in self._footage]
        return min(
            (
                place.unseen_for(time - delay) if isinstance(place, Track) else 0.0
                for place, delay in places
                if place is not False
            ),
            default=0.0 if self._is_whole else math.inf,
        )

    def _see_tracks(self, until: float) -> None:
        """Give everyone the boxes and keypoints of the ticks up to `until`."""
        if until <= self._tracked_until:
            return
        since, self._tracked_until = max(self._tracked_until + 1e-4, 0.0), until
        for name, session in self._followed(until).items():
            for camera, _, delay, places, _ in self._footage:
                if isinstance(track := places.get(name), Track):
                    track = track.later(delay) if delay else track
                    for stream, rows in camera.track_streams(track, until, since).items():
                        assert rows.mask is not None
                        for time, row, mask in zip(rows.times, rows.values, rows.mask, strict=True):
                            session.see(row, float(time), stream=stream, mask=mask)

    def _recent(self, time: float) -> list[str]:
        return [name for name in self._cameras if time - self._shown[name] <= self._patience]

    def _is_blind(self, camera: str) -> bool:
        return any(fault in BLIND for fault in self._faults[camera])

    def _camera_problems(self, time: float) -> list[str]:
        """A fault names its camera where there are several, and stands bare if all have it."""
        recent = self._recent(time)
        faults = {c: self._faults[c] if c in recent else [NO_PICTURE] for c in self._cameras}
        if len(self.schema.streams) == 1:  # Stale input says that there is no picture.
            return [fault for c in self._cameras for fault in self._faults.get(c, ())]
        if len(self._cameras) == 1 and recent:
            return list(faults[recent[0]])
        is_blind = recent and all(map(self._is_blind, recent))
        shared = [fault for fault in faults[recent[0]] if fault in BLIND] if is_blind else []
        return shared + [f"{fault}: {camera}" for camera, own in faults.items() for fault in own]
