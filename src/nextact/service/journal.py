"""What lets a restart take sessions up again: a small file for each, in a recording's folder."""

import hashlib
import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from nextact.errors import InputError
from nextact.live.observed import Observed
from nextact.live.recording import EpisodeLog
from nextact.live.saved_state import SavedState
from nextact.readers.recorded_format import LogLine
from nextact.utils.appending import appending, framed, whole_entries

FOLDER, SUFFIX = ".sessions", ".journal1"
# A file is written afresh once it has grown by its own size, and by at least so many bytes.
LEAST_GROWTH = 2**18

logger = logging.getLogger("nextact.service")


class JournalEntry(msgspec.Struct, array_like=True):
    """What a session became with one tick, or all that it is.

    Attributes:
        name: The session's.
        state: It replaces the one before, as do `log` and the latest `tick`.
        observed: It is added to the cycle's history, as `lines` are to the timeline.
        answers: For each id, a digest of its event and the answer as JSON, or None for the `tick`.
        fired: The time of each tick on which an alert fired, with its record as JSON.
        untold: How many of the last of those its own client has not been told of.
    """

    name: str
    state: SavedState
    log: EpisodeLog
    tick: bytes
    observed: list[Observed]
    lines: list[LogLine]
    answers: list[tuple[bytes, bytes, bytes | None]]
    fired: list[tuple[float, bytes]]
    untold: int


class SessionJournal:
    """The open sessions of the one server that records in a `folder`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder / FOLDER
        self._folder.mkdir(exist_ok=True)
        self._lock = FileLock(self._folder / "lock", thread_local=False)
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            raise InputError(
                f"Another server records in {folder}. Give each a folder of its own; "
                "nextact fit reads several."
            ) from None
        self._room: dict[str, int] = {}  # The bytes by which each file may still grow.

    def sessions(self) -> Iterator[list[JournalEntry]]:
        """The entries of each session, but for a last one that a kill left unfinished."""
        decode = msgspec.msgpack.Decoder(JournalEntry).decode
        for path in sorted(self._folder.glob(f"*{SUFFIX}")):
            with suppress(msgspec.DecodeError):
                if entries := list(map(decode, whole_entries(path.read_bytes()))):
                    yield entries
                    continue
            logger.warning("%s is damaged, so its session starts afresh. The log is whole.", path)
            path.unlink()

    def add(self, entry: JournalEntry, all_before: Callable[[], JournalEntry | None]) -> None:
        """Keep an `entry`, or raise an `OSError`. `all_before` sums up its session's others."""
        path, content = _path(self._folder, entry.name), framed(_encode(entry))
        # The first after a restart is never appended, since it could follow an unfinished one.
        if (room := self._room.get(entry.name, 0) - len(content)) > 0 and path.exists():
            with appending(path, content):
                self._room[entry.name] = room
            return
        self.rewrite(all_before(), entry)

    def rewrite(self, *entries: JournalEntry | None) -> None:
        """Make these `entries` all that is kept of their session, or raise an `OSError`."""
        own = [entry for entry in entries if entry]
        name, content = own[0].name, b"".join(framed(_encode(entry)) for entry in own)
        self._folder.mkdir(parents=True, exist_ok=True)
        scratch = self._folder / "partial"
        try:
            scratch.write_bytes(content)
            scratch.replace(_path(self._folder, name))
        except OSError:
            scratch.unlink(missing_ok=True)
            raise
        self._room[name] = max(len(content), LEAST_GROWTH)

    def remove(self, name: str) -> None:
        """Forget the session `name`."""
        _path(self._folder, name).unlink(missing_ok=True)
        self._room.pop(name, None)

    def close(self) -> None:
        """Let another server have the folder."""
        self._lock.release()


@lru_cache(maxsize=4096)
def _path(folder: Path, name: str) -> Path:
    return folder / f"{hashlib.sha256(name.encode()).hexdigest()[:32]}{SUFFIX}"


_encode = msgspec.msgpack.Encoder(enc_hook=lambda number: number.item()).encode
