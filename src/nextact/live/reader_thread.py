"""Reading a source on a thread of its own, so that ticks go on while it is silent."""

import threading
from collections import deque
from collections.abc import Iterable
from contextvars import copy_context
from typing import Generic, TypeVar

Item = TypeVar("Item")


class ReaderThread(Generic[Item]):
    """Holds one item. With `drop`, a newer one replaces it; without, the source waits."""

    def __init__(self, items: Iterable[Item], stop: threading.Event, *, drop: bool) -> None:
        self.dropped = 0
        self._stop = stop
        self._held: deque[Item] = deque(maxlen=1)
        self._changed = threading.Condition()
        self._ended = False
        self._error: Exception | None = None
        # The caller's context says whether messages name flags or keywords.
        run = copy_context().run
        self._thread = threading.Thread(target=run, args=(self._read, items, drop), daemon=True)
        self._thread.start()

    def take(self, timeout: float | None) -> Item | None:
        """The item, or None if none comes in time. Raises EOFError after the last."""
        with self._changed:
            if not self._changed.wait_for(lambda: self._held or self._ended, timeout):
                return None
            if not self._held:
                raise self._error or EOFError
            self._changed.notify()
            return self._held.pop()

    def close(self, wait: float = 0.0) -> None:
        """Stop reading. A source that is blocked for longer than `wait` is left behind."""
        self._stop.set()
        with self._changed:
            self._changed.notify()
        self._thread.join(wait)

    def _read(self, items: Iterable[Item], drop: bool) -> None:
        try:
            for item in items:
                with self._changed:
                    self._changed.wait_for(lambda: drop or not self._held or self._stop.is_set())
                    if self._stop.is_set():
                        break
                    self.dropped += len(self._held)
                    self._held.append(item)
                    self._changed.notify()
        except Exception as error:
            self._error = error
        finally:
            with self._changed:
                self._ended = True
                self._changed.notify()
