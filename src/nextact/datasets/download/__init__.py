"""Getting openly published annotations from pinned commits, into the layout that `load` reads."""

import shutil
import tarfile
import tempfile
import zlib
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, urlsplit

from nextact.datasets.catalogue import source
from nextact.datasets.download.pins import Item, Origin, Release, checksum, releases
from nextact.datasets.download.transfer import DownloadError, transfer
from nextact.errors import InputError
from nextact.utils.files import PathLike

__all__ = ["DownloadError", "download", "release_of", "releases"]

HOST = "https://github.com"
# Unchecked bytes wait here, out of every reader's sight.
UNFINISHED = ".unfinished"


def release_of(name: str, folder: PathLike | None = None) -> Release:
    """A dataset's credit, licence and origins. Raises, saying what to do, if it is not open."""
    reader = source(name, folder)
    if name not in releases():
        remedy = reader.gated or "Get its labels from its authors, and put them there"
        raise InputError(f"nextact cannot download {name}. It looks in {reader.folder}. {remedy}.")
    return releases()[name]


def download(name: str, folder: PathLike | None = None, *, mirror: str | None = None) -> Path:
    """Get what a dataset's folder lacks, check all of it, and return the folder.

    Nothing that is already there is overwritten. `mirror` stands in for GitHub, and serves the
    same paths.
    """
    release, place = release_of(name, folder), source(name, folder).folder
    host = (mirror or HOST).rstrip("/")
    if urlsplit(host).scheme not in ("http", "https"):
        raise InputError(f"The mirror {host!r} is not a web address. Start it with https://.")
    present = [i for origin in release.origins for i in origin.items if (place / i.target).exists()]
    unfinished = place / UNFINISHED
    try:
        for origin in release.origins:
            if wanted := [item for item in origin.items if item not in present]:
                unfinished.mkdir(parents=True, exist_ok=True)
                _get(f"{host}/{origin.repository}", origin._replace(items=wanted), place)
    finally:
        with suppress(OSError):
            unfinished.rmdir()
    if changed := [i.target for i in present if checksum(place / i.target) != i.checksum]:
        raise DownloadError(
            f"In {place}, these differ from the published copy and were left alone: "
            f"{', '.join(changed)}. To get that copy, move them away and download again."
        )
    return place


def _get(address: str, origin: Origin, place: Path) -> None:
    for item in origin.items:
        if not item.is_folder:
            url = f"{address}/raw/{origin.commit}/{quote(item.source)}"
            file = place / UNFINISHED / item.checksum
            transfer(url, file)
            try:
                _install(file, item, place, url)
            finally:
                file.unlink(missing_ok=True)
    # A folder can hold thousands of files, so it comes in one request, from the commit's archive.
    if folders := [item for item in origin.items if item.is_folder]:
        url = f"{address}/archive/{origin.commit}.tar.gz"
        archive = place / UNFINISHED / origin.commit
        transfer(url, archive)
        with tempfile.TemporaryDirectory(dir=archive.parent) as scratch:
            try:
                _unpack(archive, folders, Path(scratch))
            except (tarfile.TarError, zlib.error, EOFError) as error:
                raise _wrong_content(url) from error
            finally:
                archive.unlink()
            for item in folders:
                _install(Path(scratch) / item.source, item, place, url)


def _unpack(archive: Path, folders: list[Item], scratch: Path) -> None:
    prefixes = tuple(item.source for item in folders)
    with tarfile.open(archive, "r|gz") as members:
        for member in members:
            name = member.name.partition("/")[2]
            # Leaving out hidden names leaves out "..", too.
            wanted = name.startswith(prefixes) and "/." not in name and "\\" not in name
            if wanted and member.isfile() and (content := members.extractfile(member)):
                (scratch / name).parent.mkdir(parents=True, exist_ok=True)
                with (scratch / name).open("wb") as out:
                    shutil.copyfileobj(content, out)


def _install(arrived: Path, item: Item, place: Path, url: str) -> None:
    if not arrived.exists() or checksum(arrived) != item.checksum:
        raise _wrong_content(url)
    target = place / item.target
    target.parent.mkdir(parents=True, exist_ok=True)
    arrived.replace(target)


def _wrong_content(url: str) -> DownloadError:
    return DownloadError(
        f"What {url} gave is not the published content, and was thrown away. Run it again."
    )
