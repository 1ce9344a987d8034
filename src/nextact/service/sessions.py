"""Events in and ticks out for sessions by name, whatever carries them."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Any, TypeVar

from nextact.errors import InputError, NextactError
from nextact.live.follower import Follower
from nextact.live.problems import STALE
from nextact.models import Model, load
from nextact.service.answers import Answer, RefusedError
from nextact.service.health import MODEL, RECORDING, Health, ServiceProblems
from nextact.service.incoming import (
    Arrival,
    Sent,
    check_name,
    check_spelling,
    due_time,
    fields_of,
    identity_of,
    take_picture,
)
from nextact.service.journal import JournalEntry
from nextact.service.metrics import ServiceMetrics
from nextact.service.open_session import OpenSession, SessionTimeline
from nextact.service.served_model import ModelWatch, ServedModel
from nextact.service.service_limits import EVENT_BYTES, FRAME_BYTES, ServiceLimits
from nextact.service.store import SessionStore
from nextact.service.subscriptions import SessionTick, Subscription, Subscriptions
from nextact.service.turns import Turns
from nextact.utils.files import PathLike
from nextact.utils.threads import one_thread

# A silent session ticks this often, and is looked at ten times as often.
HEARTBEAT_SECONDS = 1.0
# The model's file is looked at this often.
UPKEEP_SECONDS = 1.0
# A session that has been silent for so long gives up its place among the cameras.
CAMERA_SECONDS = 60.0
LEAST_IDLE_SECONDS = 3600.0

T = TypeVar("T")

logger = logging.getLogger("nextact.service")


class Service:
    """Sessions by name, each opened by its first event. `service_app` puts it on the network.

    Use it within `running`, and from that event loop alone. It answers as `nextact live` does.

    A restart and a swap of the model both replay each session's cycle: its last 1,000 actions, and
    its last 1,000 rows or 2 MB of them. If the cycle is no longer, a restart gives the same next
    tick, except that the next step recognised from rows has no `surprise` and a camera's motion
    starts afresh. The time that the service was down counts as silence.

    The old model goes on if the new file is damaged, or its model lacks a stream, column, goal or
    alert that an open session uses, or knows none of its actions. `health` then says why. A model
    that does not fit takes over once those sessions have moved on.

    Frames are encoded one at a time, beside the other sessions' events. Those that come no faster
    than rows each make a row at once, but show little of the motion. If the model has regions, the
    session's subject picks one.

    Args:
        model: A fitted model, or its file or folder. Replacing that swaps the model.
        record: A folder for a log that `nextact.read` reads. Every answer is given only once its
            event is in there, and a later service takes the sessions up again.
        limits: How much it takes on.
        transports: Each is called with the service, and awaited for as long as that runs.
        encoder: Where the model's encoder is, if it has moved.
        device: Where the encoder runs: "cpu", "cuda" or "mps". The default is a GPU, if any.
        settings: The keywords of `Session`, such as `alerts` and `last_action`.

    Attributes:
        metrics: What it counts.
        served: The model in use, with its `settings`.

    Raises:
        InputError: The model cannot run live with these settings, or the folder is in use.

    Examples:
        >>> import nextact
        >>> service = Service(nextact.fit(nextact.datasets.simulate(20), "markov"))
        >>> async def main():
        ...     async with service.running():
        ...         return await service.send("bench-1", {"id": 7, "action": "fit motor"})
        >>> tick = asyncio.run(main()).json()
        >>> tick["id"], tick["next"][0]["action"]
        (7, 'wire switch')
    """

    def __init__(
        self,
        model: Model | PathLike,
        *,
        record: PathLike | None = None,
        limits: ServiceLimits | None = None,
        transports: Sequence[Callable[["Service"], Awaitable[object]]] = (),
        encoder: PathLike | None = None,
        device: str | None = None,
        **settings: Any,
    ) -> None:
        self.limits, self._transports = limits or ServiceLimits(), transports
        self._ready = partial(ServedModel, settings=settings, encoder=encoder, device=device)
        self._watch = None if isinstance(model, Model) else ModelWatch(Path(model))
        self.served = self._ready(model if isinstance(model, Model) else load(model))
        self.metrics = ServiceMetrics()
        self._problems = ServiceProblems(self.metrics)
        self._store = SessionStore(self.limits, record, self._problems)
        self._turns = Turns(self.limits.wait)
        self._subscriptions = Subscriptions(self.limits.listeners)
        self._is_running = self._has_run = False
        self.metrics.sessions.set_function(self._store.open.__len__)
        self.metrics.waiting.set_function(lambda: self._turns.events)
        self.metrics.listeners.set_function(lambda: self._subscriptions.count)
        for session in list(self._store.open.values()):
            try:
                session.check_can_go_on(self.served.settings, self.served.model.schema)
            except InputError as error:
                self._give_up(session, error)

    @property
    def most_bytes(self) -> int:
        """The size of the largest event that it takes."""
        return FRAME_BYTES if self.served.extractors else EVENT_BYTES

    @asynccontextmanager
    async def running(self, app: object = None) -> AsyncIterator[None]:
        """Within this, time passes and transports run. It can be the lifespan of an `app`.

        Meanwhile NumPy multiplies on one thread: on a busy machine, several are ten times as slow.
        """
        if self._has_run:
            raise InputError("A service runs only once. Make another.")
        self._is_running = self._has_run = True
        loops = (self._keep_ticking, self._keep_model, self._store.keep_synced)
        jobs: list[Any] = [*(partial(each, self) for each in self._transports), *loops]
        tasks = [asyncio.create_task(self._reporting_failure(job)) for job in jobs]
        try:
            with one_thread():
                yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            self._is_running = False
            self._store.close()

    async def send(
        self,
        name: str,
        event: Sent,
        *,
        fields: Mapping[str, Any] | None = None,
        via: Subscription | None = None,
        is_late: bool = False,
        is_backlog: bool = False,
    ) -> Answer:
        """Take one event, and answer with its tick or a refusal. Any task may call this.

        Args:
            name: The session's.
            event: Its fields, or JSON, an action's name, or a JPEG or PNG. In fields and JSON, a
                picture is under "frame".
            fields: More of them, such as the "id" and "time" of a picture.
            via: The sender's own subscription, which then does not get this tick as well.
            is_late: It may have waited long on its way. So it needs a time of its own, and its
                tick is stale. Where a session keeps real time, an event's date shows this too.
            is_backlog: It was kept while the service was away, so the rate does not limit it.
        """
        arrival, given = Arrival(monotonic(), via, is_late, is_backlog), dict(fields or {})
        try:
            self._check_can_reach(name)
            given |= fields_of(event, self.served.parser, self.most_bytes)
            picture = take_picture(given)
            size = len(picture or b"") if isinstance(event, Mapping) else len(event)
            self._turns.admit(name, size)
            async with self._turns.session(name, size):
                with self._store.opening(name) as session:
                    answer = Answer(await self._answer(session, given, picture, arrival))
            self.metrics.seconds.observe(monotonic() - arrival.time)
        except NextactError as error:
            answer = Answer.refusing(error, given)
        except Exception:
            logger.exception("An event of the session %r failed, and has changed nothing.", name)
            failure = RefusedError("The server failed. Its log says how.", 500)
            answer = Answer.refusing(failure, given)
        self.metrics.events.labels(answer.status).inc()
        return answer

    async def tick(self, name: str, since: float | None = None) -> Answer:
        """The latest tick of the session `name`, which is a second old at most.

        An alert is `fired` in it if that happened after the tick with the time `since`. Without
        that, it is also if it fired between events and no client has been told.
        """
        try:
            async with self._reaching(name) as session:
                if monotonic() - session.ticked >= HEARTBEAT_SECONDS:
                    await self._heartbeat(session)
                body = session.with_missed_alerts(session.latest, since)
                if since is None and session.tell():
                    self._store.rewrite(session)
                return Answer(body)
        except NextactError as error:
            return Answer.refusing(error)

    async def end(self, name: str) -> Answer:
        """End the session `name` as a reset would end its cycle, and give its latest tick."""
        try:
            async with self._reaching(name) as session:
                follower = await self._follower_of(session)
                async with self._turns.processor():
                    with session.undoing_on_error():
                        follower.session.new_cycle(now := follower.now(monotonic()))
                        entry, _ = session.entry(follower.tick(now), is_told=True)
                        # Nothing of the cycle that would have followed.
                        ended = [line for line in entry.lines if line.episode != entry.log.episode]
                        self._store.remove(session, ended)
                return Answer(session.with_missed_alerts(session.latest))
        except NextactError as error:
            return Answer.refusing(error)

    @property
    def sessions(self) -> Mapping[str, OpenSession]:
        """Those that are open, by name. They are only to be read."""
        return self._store.open

    def timeline(self, name: str) -> SessionTimeline:
        """The latest actions and alerts of the session `name`, or a `RefusedError` with 404."""
        return self._store.get(name).timeline()

    async def look(self, name: str, question: Callable[[OpenSession, Follower], T]) -> T:
        """The answer to a `question` that changes nothing, of the session `name` between events.

        It is asked on a thread, so that other sessions go on. It may be met with a `RefusedError`.
        """
        async with self._reaching(name) as session:
            return await asyncio.to_thread(question, session, await self._follower_of(session))

    @contextmanager
    def subscribe(self, name: str | None = None) -> Iterator[Subscription]:
        """Gives an asynchronous iterator of the ticks of the session `name`, or else of all.

        Each has the `session`'s name and the tick's `body` as JSON. The session need not be open.
        It ends if its reader falls too far behind. A subscription to all makes no session tick
        between events, but for those whose latest came `via` it.
        """
        if name is not None:
            self._check_can_reach(name)
        with self._subscriptions.subscribe(name) as subscription:
            yield subscription

    def report(self, part: str, problem: str | None, *, level: int = logging.WARNING) -> None:
        """Show a `problem` with a `part`, or its end: in `health`, metrics and a log's `level`."""
        self._problems.report(part, problem, level)

    def health(self) -> Health:
        """How it is doing."""
        problems = dict(self._problems.present)
        is_ready = self._is_running and RECORDING not in problems
        return Health(
            status="unavailable" if not is_ready else "degraded" if problems else "ok",
            model=self.served.model.name,
            model_since=self.served.since,
            sessions=len(self._store.open),
            problems=problems,
        )

    def _check_can_reach(self, name: str) -> None:
        if not self._is_running:
            raise RefusedError("The service is not running. Use it within running().", 503)
        check_name(name)

    @asynccontextmanager
    async def _reaching(self, name: str) -> AsyncIterator[OpenSession]:
        self._check_can_reach(name)
        self._turns.admit(name)
        async with self._turns.session(name):
            yield self._store.get(name)

    async def _answer(
        self, session: OpenSession, fields: dict[str, Any], picture: bytes | None, arrival: Arrival
    ) -> bytes:
        if not arrival.is_backlog:
            session.allowance.spend()
        identity = identity_of(fields, picture)
        if identity and (earlier := session.earlier_answer(*identity)):
            self.metrics.retries.inc()
            return earlier
        follower, served = await self._follower_of(session), self.served
        message = served.parser.message(fields)
        check_spelling(message, fields)
        came, delay = arrival.time, session.delay.after(message, follower, arrival.time)
        is_late = arrival.is_late or delay.is_late(arrival.time)
        if is_late:  # Or else the session's clock would lag by as long as it has waited.
            came = due_time(message, picture, follower, came)
        if picture is None:
            times = follower.take(message, came)
        else:
            check_room = self._store.check_room_for_camera
            times = await session.cameras.take(picture, message, came, follower, served, check_room)
        async with self._turns.processor():
            with session.undoing_on_error():
                list(times)
                if message.event.subject:
                    follower.session.set_subject(message.event.subject)
                tick = follower.tick(follower.time, message.event)
                if is_late and not tick["stale"]:
                    tick["stale"], tick["confident"] = True, False
                    tick["problems"].append(STALE)
                entry, rows = session.entry(tick, is_told=True)
                body = session.with_missed_alerts(entry.tick, via=arrival.via)
                entry.untold = 0
                if identity:
                    entry.answers = [(*identity, None if body is entry.tick else body)]
                self._store.write(session, entry, rows, served.model.schema)
        session.sender, session.delay = arrival.via, delay
        self._publish(session, entry, arrival.via)
        served.parser.warn_of_unknown_keys(message)
        return body

    async def _heartbeat(self, session: OpenSession) -> None:
        follower = await self._follower_of(session)
        async with self._turns.processor():
            with session.undoing_on_error():
                tick = follower.tick(follower.now(monotonic()))
                entry, rows = session.entry(tick, is_told=session.sender_listens)
                if entry.observed or entry.lines or entry.fired:
                    self._store.write(session, entry, rows, follower.session.schema)
        self._publish(session, entry)
        self.metrics.heartbeats.inc()

    def _has_listener(self, session: OpenSession) -> bool:
        """Whether anyone listens to this `session` in particular, or has sent its latest event."""
        return session.name in self._subscriptions or session.sender_listens

    def _publish(
        self, session: OpenSession, entry: JournalEntry, via: Subscription | None = None
    ) -> None:
        session.absorb(entry)
        self.metrics.alerts.inc(len(entry.fired))
        self._subscriptions.publish(SessionTick(session.name, entry.tick), but=via)

    async def _follower_of(self, session: OpenSession) -> Follower:
        """Its follower, which is rebuilt if it has none for the model that is serving."""
        while not (session.follower and session.follower.session.model is self.served.model):
            rebuild = partial(session.rebuilt, self.served.settings)
            try:
                # Replaying rows takes a while.
                has_rows = any(item.row for item in session.history.items)
                follower = await asyncio.to_thread(rebuild) if has_rows else rebuild()
            except InputError as error:
                self._give_up(session, error)
                raise RefusedError(
                    f"The session has been ended. {error}", 503, retry_after=1
                ) from None
            session.drop_follower()
            session.follower = follower
        return session.follower

    def _give_up(self, session: OpenSession, error: InputError) -> None:
        logger.warning("The model is another. %s The session ends, and its log is whole.", error)
        self._store.remove(session)

    async def _reporting_failure(self, job: Callable[[], Awaitable[object]]) -> None:
        try:
            await job()
        except Exception as error:
            logger.exception("A part of the service has stopped.")
            self.report("service", f"A part has stopped with a {type(error).__name__}. Restart.")

    async def _keep_ticking(self) -> None:
        while True:
            await asyncio.sleep(HEARTBEAT_SECONDS / 10)
            for name, session in list(self._store.open.items()):
                is_due = monotonic() - session.ticked >= HEARTBEAT_SECONDS
                if (
                    is_due
                    and self._store.open.get(name) is session
                    and not self._turns.is_busy(name)
                ):
                    try:
                        await self._let_time_pass(session)
                    except RefusedError:
                        pass  # It cannot record, and has said so.
                    except Exception:
                        logger.exception("The session %r cannot tick.", name)

    async def _let_time_pass(self, session: OpenSession) -> None:
        """End a `session` that is idle, or else tick it if anything could come of that."""
        if session.silence > CAMERA_SECONDS:
            session.cameras.close()
        idle = self.limits.idle or max(LEAST_IDLE_SECONDS, self.served.longest_pause)
        if session.silence > idle:
            self._store.remove(session)
            self.metrics.expired.inc()
        elif self._has_listener(session) or session.may_alert(self.served.settings):
            session.ticked = monotonic()  # Even if it fails.
            async with self._turns.session(session.name):
                await self._heartbeat(session)

    async def _keep_model(self) -> None:
        """Swap in a file that has changed, once it can serve every session."""
        waiting: ServedModel | None = None
        while self._watch:
            await asyncio.sleep(UPKEEP_SECONDS)
            try:
                if self._watch.has_changed():
                    waiting = None
                    model = await asyncio.to_thread(load, self._watch.path)
                    waiting = await asyncio.to_thread(self._ready, model)
                if waiting:
                    for session in list(self._store.open.values()):
                        session.check_can_go_on(waiting.settings, self.served.model.schema)
                        await asyncio.sleep(0)
                    self.served, waiting = waiting, None
                    self.metrics.swaps.inc()
                    self.report(MODEL, None)
                    logger.info("The new %s is serving.", self._watch.path)
            except Exception as error:  # Whatever is wrong with the file, the old model serves.
                self.report(MODEL, f"The old model serves, not the new file. {error}")
