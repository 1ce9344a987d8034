"""Getting openly published annotations from pinned commits, into the layout that `load` reads."""

import shutil
import tarfile
import tempfile
import zlib
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, urlsplit

from nextact.datasets.download.transfer import DownloadError, transfer
from nextact.datasets.pins import PinnedFile, Release, checksum
from nextact.datasets.registry import source
from nextact.errors import InputError
from nextact.utils.files import PathLike

__all__ = ["DownloadError", "download", "release_of"]

HOST = "https://github.com"
# Unchecked bytes wait here, out of every reader's sight.
UNFINISHED = ".unfinished"


def release_of(name: str, folder: PathLike | None = None) -> Release:
    """A dataset's credit, licence and origins. The arguments and errors are as for `download`."""
    reader = source(name, folder)
    if (release := reader.pinned_release()) is None:
        remedy = reader.gated or "Get its labels from its authors, and put them there"
        raise InputError(f"nextact cannot download {name}. It looks in {reader.folder}. {remedy}.")
    return release


def download(name: str, folder: PathLike | None = None, *, mirror: str | None = None) -> Path:
    """Get the openly published annotations that a dataset's folder lacks, and check all of them.

    It gets no video and no features, and overwrites nothing. Call it again to resume.

    Args:
        name: A name from `nextact list datasets --runnable`.
        folder: Where the files go, if not in `default_folder(name)`, where `load` looks.
        mirror: The address of a server that stands in for GitHub, and serves the same paths.

    Returns:
        The dataset's folder.

    Raises:
        InputError: The annotations are not open. The message says what to request.
        DownloadError: A transfer failed, or a file differs from the published one.
    """
    release, place = release_of(name, folder), source(name, folder).folder
    host = (mirror or HOST).rstrip("/")
    if urlsplit(host).scheme not in ("http", "https"):
        raise InputError(f"The mirror {host!r} is not a web address. Start it with https://.")
    present = [p for origin in release.origins for p in origin.files if (place / p.target).exists()]
    unfinished = place / UNFINISHED
    try:
        for origin in release.origins:
            if wanted := [pin for pin in origin.files if pin not in present]:
                unfinished.mkdir(parents=True, exist_ok=True)
                _get(f"{host}/{origin.repository}", origin.commit, wanted, place)
    finally:
        with suppress(OSError):
            unfinished.rmdir()
    if changed := [p.target for p in present if checksum(place / p.target) != p.checksum]:
        raise DownloadError(
            f"In {place}, these differ from the published copy and were left alone: "
            f"{', '.join(changed)}. To get that copy, move them away and download again."
        )
    return place


def _get(address: str, commit: str, files: list[PinnedFile], place: Path) -> None:
    folders = [pin for pin in files if pin.source.endswith("/")]
    for pin in files:
        if pin not in folders:
            url = f"{address}/raw/{commit}/{quote(pin.source)}"
            file = place / UNFINISHED / pin.checksum
            transfer(url, file)
            try:
                _install(file, pin, place, url)
            finally:
                file.unlink(missing_ok=True)
    # A folder can hold thousands of files, so it comes in one request, from the commit's archive.
    if folders:
        url = f"{address}/archive/{commit}.tar.gz"
        archive = place / UNFINISHED / commit
        transfer(url, archive)
        with tempfile.TemporaryDirectory(dir=archive.parent) as scratch:
            try:
                _unpack(archive, folders, Path(scratch))
            except (tarfile.TarError, zlib.error, EOFError) as error:
                raise _wrong_content(url) from error
            finally:
                archive.unlink()
            for pin in folders:
                _install(Path(scratch) / pin.source, pin, place, url)


def _unpack(archive: Path, folders: list[PinnedFile], scratch: Path) -> None:
    prefixes = tuple(pin.source for pin in folders)
    with tarfile.open(archive, "r|gz") as members:
        for member in members:
            name = member.name.partition("/")[2]
            # Leaving out hidden names leaves out "..", too.
            wanted = name.startswith(prefixes) and "/." not in name and "\\" not in name
            if wanted and member.isfile() and (content := members.extractfile(member)):
                (scratch / name).parent.mkdir(parents=True, exist_ok=True)
                with (scratch / name).open("wb") as out:
                    shutil.copyfileobj(content, out)


def _install(arrived: Path, pin: PinnedFile, place: Path, url: str) -> None:
    if not arrived.exists() or checksum(arrived) != pin.checksum:
        raise _wrong_content(url)
    target = place / pin.target
    target.parent.mkdir(parents=True, exist_ok=True)
    arrived.replace(target)


def _wrong_content(url: str) -> DownloadError:
    return DownloadError(
        f"What {url} gave is not the published content, and was thrown away. Run it again."
    )
