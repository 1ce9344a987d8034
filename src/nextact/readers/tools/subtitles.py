"""WebVTT and SRT. A cue's text is its action, and a WebVTT voice its subject."""

import html
import math
import re
from collections.abc import Iterator
from itertools import pairwise

from nextact.errors import InputError
from nextact.readers.tables.cells import clock_seconds
from nextact.readers.tables.table import Entry, Table, entries_table
from nextact.readers.text_files import InputFile

SUFFIXES = (".vtt", ".srt")
RUNNING = "running"  # Ends the identifier of a cue whose action has not ended.

_TIME = r"\d+:\d[\d:.,]*"
_TIMING = re.compile(rf"\s*({_TIME})\s*-->\s*({_TIME})(?:\s.*)?")
_VOICE = re.compile(r"<v(?:\.[^\s<>]*)? ([^<>]*)>")
_TAG = re.compile(r"</?(?:[cibuv]|lang|ruby|rt|font)(?:[. ][^<>]*)?>|<[\d:.]+>|\{\\[^{}]*\}", re.I)


def read_cues(file: InputFile) -> list[Table]:
    """Subtitles, known by their suffix or by WebVTT's first line."""
    if not ((webvtt := file.text.startswith("WEBVTT")) or file.suffix in SUFFIXES):
        return []
    source, recording, entries = file.source, file.path.stem, []
    for row, identifier, timing, lines in _cues(file.text, source, webvtt):
        try:
            if not (times := _TIMING.fullmatch(timing)):
                raise ValueError(timing)
            start, end = clock_seconds(times[1]), clock_seconds(times[2])
        except ValueError:
            raise InputError(
                f"{source}, row {row}: write the times as in 00:01:02.500 --> 00:01:04.000."
            ) from None
        payload = " ".join(lines)
        voice = _VOICE.search(payload)
        action = html.unescape(_TAG.sub("", payload)) if webvtt else _TAG.sub("", payload)
        end = math.inf if re.fullmatch(rf"\d+ {RUNNING}", identifier) else end
        subject = html.unescape(voice[1]) if voice else ""
        entries.append(Entry(row, recording, action, start, end, subject))
    return [entries_table(source, entries or [Entry(1, recording)])]


def _cues(text: str, source: str, webvtt: bool) -> Iterator[tuple[int, str, str, list[str]]]:
    """Each cue's row, identifier, line of times and lines of text."""
    lines = [line.strip() for line in re.split(r"\r\n?|\n", text)]
    blanks = [-1, *(i for i, line in enumerate(lines) if not line), len(lines)]
    for after, until in pairwise(blanks):
        block = lines[after + 1 : until]
        timings = [i for i, line in enumerate(block) if "-->" in line]
        if not block or (not timings and block[0].startswith(("NOTE", "STYLE", "REGION"))):
            continue
        if (not timings and after >= 0) or not (timings or webvtt):
            raise InputError(f"{source}, row {after + 2} belongs to no cue. Give it times.")
        # A missing blank line leaves several cues in one block.
        for at, following in pairwise([*timings, len(block)]):
            numbered = at + 1 < following < len(block) and block[following - 1].isdigit()
            identifier = block[at - 1] if at == 1 else ""
            yield after + 2 + at, identifier, block[at], block[at + 1 : following - numbered]
