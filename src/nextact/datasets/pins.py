"""Where a dataset's annotations are published, and how their content is recognised.

A module's TOML file has a table for each dataset, with the fields of `Release`:

    [NAME]
    credit = "Authors and year"
    licence = "CC BY 4.0"

    [[NAME.origins]]
    repository = "owner/repository"
    commit = "its 40 digits"
    files = [["path in the repository", "path in the dataset's folder", "checksum"]]
"""

import hashlib
from pathlib import Path
from typing import NamedTuple

import msgspec


class PinnedFile(NamedTuple):
    """A file to download, or a folder if `source` ends in a slash.

    Attributes:
        source: Its path in the repository.
        target: Its path in the dataset's folder.
        checksum: What the function `checksum` gives for it.
    """

    source: str
    target: str
    checksum: str


class Origin(msgspec.Struct):
    """The files that come from one commit of a GitHub repository."""

    repository: str
    commit: str
    files: list[PinnedFile]


class Release(msgspec.Struct):
    """A dataset's open annotations: whose they are, on what terms, and where they come from."""

    credit: str
    licence: str
    origins: list[Origin]


def checksum(path: Path) -> str:
    """A file's git blob id, so that a pin can be checked against its repository's listing.

    A folder has the SHA-256 of one line "<blob id> <path>" for each file in it that is not
    hidden, sorted by path.
    """
    if path.is_dir():
        found = {p.relative_to(path).as_posix(): p for p in path.rglob("[!.]*") if p.is_file()}
        listing = "".join(f"{checksum(found[name])} {name}\n" for name in sorted(found))
        return hashlib.sha256(listing.encode()).hexdigest()
    content = path.read_bytes()
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest()
