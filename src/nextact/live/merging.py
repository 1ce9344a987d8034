"""Several cameras on one clock: when there is a tick, and which shots it has by then."""

import math
import threading
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack

from nextact.errors import InputError, NextactWarning
from nextact.live.reader_thread import ReaderThread
from nextact.video.rows import Shot
from nextact.video.sampling import first_tick

# Long enough for a source to finish the frame in hand, and short enough for Ctrl-C.
CLOSING_SECONDS = 1.0

# A shot, with what is wrong with the picture then.
CheckedShot = tuple[Shot, Sequence[str]]
# Is given each camera's name, shot and faults.
Take = Callable[[str, Shot, Sequence[str]], None]


def replayed(
    cameras: Mapping[str, Iterable[CheckedShot]], take: Take, rate: float
) -> Generator[tuple[float, int], None, None]:
    """Each tick's time and no dropped rows, once every shot up to it has been taken."""
    unread = {name: iter(shots) for name, shots in cameras.items()}
    waiting: dict[str, CheckedShot] = {}
    due = None
    while True:
        for name, shots in unread.items():
            if name not in waiting and (checked := next(shots, None)):
                waiting[name] = checked
        if not (times := {name: shot.time for name, (shot, _) in waiting.items()}):
            return
        tick = first_tick(min(times.values()), rate)
        for empty in range(tick if due is None else due, tick):
            yield empty / rate, 0
        for name in sorted(times, key=times.__getitem__):
            if first_tick(times[name], rate) == tick:
                take(name, *waiting.pop(name))
        yield tick / rate, 0
        due = tick + 1


def as_they_come(
    cameras: Mapping[str, Iterable[CheckedShot]],
    take: Take,
    rate: float,
    clock: Callable[[], float],
    stop: threading.Event,
) -> Generator[tuple[float, int], None, None]:
    """Each tick's time and the shots dropped so far. Only each camera's newest shot is taken.

    A tick waits for the cameras that kept up with the one before, for one interval at most.
    """
    arrived = threading.Event()
    with ExitStack() as stack:
        readers = {
            name: ReaderThread(_announced(shots, arrived), stop, drop=True)
            for name, shots in cameras.items()
        }
        for reader in (everyone := list(readers.values())):
            stack.callback(reader.close, CLOSING_SECONDS)
        latest: dict[str, int] = {}
        due = None
        while True:
            arrived.clear()
            for name, checked in _newest(readers):
                take(name, *checked)
                latest[name] = first_tick(checked[0].time, rate)
            if not readers:
                return
            if not latest:
                arrived.wait(1 / rate)
                continue
            newest, overdue = max(latest.values()), math.floor(clock() * rate) - 1
            due = newest if due is None else due
            awaited = any(due - 1 <= latest.get(name, -math.inf) < newest for name in readers)
            if (is_ready := newest >= due and not awaited) or overdue >= due:
                tick = newest if is_ready else max(overdue, newest)
                yield tick / rate, sum(reader.dropped for reader in everyone)
                due = tick + 1
            arrived.wait((due + 1) / rate - clock())


def _announced(shots: Iterable[CheckedShot], arrived: threading.Event) -> Iterator[CheckedShot]:
    for shot in shots:
        yield shot
        arrived.set()


def _newest(readers: dict[str, ReaderThread[CheckedShot]]) -> Iterator[tuple[str, CheckedShot]]:
    """What each camera holds. One that has ended leaves `readers`, and the last may raise."""
    for name, reader in list(readers.items()):
        try:
            if checked := reader.take(0):
                yield name, checked
        except EOFError:
            del readers[name]
        except InputError as error:
            del readers[name]
            if not readers:
                raise
            warnings.warn(f"Going on without {name!r}. {error}", NextactWarning, stacklevel=2)
