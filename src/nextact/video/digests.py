"""Naming files by what they hold, so that a copy is recognised and an edit is noticed."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from nextact.utils.files import cache_folder, replacing

# A larger file is read once; its digest is then kept until the file is touched.
REMEMBER_BYTES = 32 * 2**20


def digest(files: Iterable[Path], *details: object) -> str:
    """One SHA-256 of these files' contents, in order, and of any details."""
    return text_digest(*map(_file_digest, files), *details)


def text_digest(*parts: object) -> str:
    return hashlib.sha256("\n".join(map(str, parts)).encode(errors="surrogatepass")).hexdigest()


def _file_digest(path: Path) -> str:
    stat = path.stat()
    if stat.st_size < REMEMBER_BYTES:
        return _read_digest(path)
    state = text_digest(path.resolve(), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    memo = cache_folder() / "digests" / state
    if not memo.exists():
        memo.parent.mkdir(parents=True, exist_ok=True)
        with replacing(memo) as scratch:
            scratch.write_text(_read_digest(path))
    return memo.read_text()


def _read_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
