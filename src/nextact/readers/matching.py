"""What episodes are called, and pairing them with their videos or feature files."""

import re
from collections.abc import Container, Iterable, Iterator
from pathlib import Path

from nextact.errors import InputError
from nextact.readers.tables.cells import clean_name
from nextact.utils.media import SOUND_SUFFIXES, VIDEO_SUFFIXES

SUBJECT_MARK = "#"  # Between the recording and the subject in an id.
DAY_MARK = "/"  # Between a recording and the date of one of its days.
_DAY = re.compile(rf"{DAY_MARK}\d{{4}}-\d\d-\d\d(?={SUBJECT_MARK}|$)")
_MEDIA_SUFFIX = re.compile(
    f"(?:{'|'.join(map(re.escape, sorted(VIDEO_SUFFIXES | SOUND_SUFFIXES)))})$", re.IGNORECASE
)


def without_day(name: str) -> str:
    """`home/2024-03-01#ann` is a day of `home#ann`."""
    return _DAY.sub("", name)


def is_media_name(name: str) -> bool:
    """Whether this is the name of a video or sound file, with its suffix."""
    return bool(_MEDIA_SUFFIX.search(name))


def match_files(ids: Iterable[str], paths: Iterable[Path]) -> dict[str, Path]:
    """Each episode's file among `paths`; an episode without one is left out.

    Ids are only compared with the names of these files, so an id cannot lead anywhere else.
    """
    named: dict[str, list[Path]] = {}
    for path in paths:
        for name in {path.name, path.stem}:
            named.setdefault(clean_name(name), []).append(path)
    matched = {}
    for episode_id, name in match_names(ids, named).items():
        matched[episode_id], *others = named[name]
        if others:
            raise InputError(
                f"Both {matched[episode_id]} and {others[0]} fit the episode {episode_id!r}. "
                "Move one away."
            )
    return matched


def match_names(ids: Iterable[str], names: Container[str]) -> dict[str, str]:
    """Each episode's likeliest name among `names`; an episode without one is left out."""
    fitting = {e: [name for name in recording_names(e) if name in names] for e in ids}
    return {episode_id: found[0] for episode_id, found in fitting.items() if found}


def recording_names(episode_id: str) -> Iterator[str]:
    """What the recording of `clip.mp4#ann` may be called, the likeliest first."""
    for name in (episode_id, episode_id.rpartition(SUBJECT_MARK)[0]):
        if name:
            yield name
            if is_media_name(name):
                yield media_stem(name)


def media_stem(location: str) -> str:
    """The name of a video, without folders or suffix, from a path on any system or a URL."""
    return _MEDIA_SUFFIX.sub("", re.split(r"[/\\]", location)[-1])
