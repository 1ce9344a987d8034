"""The clock that live sources share."""

from time import monotonic


class Stopwatch:
    """Called, it gives the seconds since it was first called, which is at the first frame."""

    def __init__(self) -> None:
        self._zero: float | None = None

    def __call__(self) -> float:
        now = monotonic()
        if self._zero is None:
            self._zero = now
        return now - self._zero
