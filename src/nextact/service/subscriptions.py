"""Ticks for those who listen. Nobody ever waits for a listener."""

import asyncio
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic
from typing import NamedTuple, Self

from nextact.service.answers import RefusedError

# A listener may fall behind by so many ticks: of one session, and of all.
BEHIND_ONE, BEHIND_ALL = 256, 10_000


class SessionTick(NamedTuple):
    """A tick of the `session` of this name, with its `body` as JSON."""

    session: str
    body: bytes


class Subscription:
    """An asynchronous iterator of ticks, which ends if its reader falls `most` ticks behind.

    Attributes:
        overflowed: Whether that has happened. Ticks are never left out in silence.
        is_open: Whether it still gets ticks.
        opened: When it began to, by `time.monotonic()`.
    """

    def __init__(self, most: int) -> None:
        self._most, self.overflowed, self.is_open = most, False, True
        self.opened = monotonic()
        self._ticks: deque[SessionTick] = deque()
        self._filled, self._emptied = asyncio.Event(), asyncio.Event()

    def put(self, tick: SessionTick) -> None:
        """Add a `tick` for the reader."""
        self.overflowed |= len(self._ticks) >= self._most
        if self.overflowed:
            self.is_open = False
            self._ticks.clear()
            self._emptied.set()
        else:
            self._ticks.append(tick)
        self._filled.set()

    async def emptied(self) -> None:
        """Wait until the reader has taken everything."""
        while self._ticks:
            self._emptied.clear()
            await self._emptied.wait()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> SessionTick:
        while not self._ticks:
            if self.overflowed:
                raise StopAsyncIteration
            self._filled.clear()
            await self._filled.wait()
        if len(self._ticks) == 1:
            self._emptied.set()
        return self._ticks.popleft()


class Subscriptions:
    """All who listen, who may be `most` at once."""

    def __init__(self, most: int) -> None:
        self._most, self.count = most, 0
        self._by_session: dict[str | None, set[Subscription]] = {}

    def __contains__(self, name: str) -> bool:
        """Whether anyone listens to that session alone."""
        return name in self._by_session

    @contextmanager
    def subscribe(self, name: str | None) -> Iterator[Subscription]:
        """Listen to the session `name`, or for None to all."""
        if self.count >= self._most:
            message = f"{self._most:,} clients are listening, which is the limit. Try later."
            raise RefusedError(message, 503, retry_after=5)
        subscription = Subscription(BEHIND_ALL if name is None else BEHIND_ONE)
        (own := self._by_session.setdefault(name, set())).add(subscription)
        self.count += 1
        try:
            yield subscription
        finally:
            self.count, subscription.is_open = self.count - 1, False
            own.remove(subscription)
            if not own:
                del self._by_session[name]

    def publish(self, tick: SessionTick, but: Subscription | None = None) -> None:
        """Give a `tick` to all who listen for it, `but` one."""
        for name in (tick.session, None):
            for subscription in self._by_session.get(name, ()):
                if subscription is not but:
                    subscription.put(tick)
