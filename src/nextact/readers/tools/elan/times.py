"""The formats that ELAN exports times in, and which columns of a headerless export hold them."""

import re
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

from nextact.readers.tools.exports import seconds

CLOCK, SECONDS, MILLISECONDS, TIMECODE = "hh:mm:ss.ms", "ss.msec", "msec", "hh:mm:ss:ff"
# In the order in which ELAN writes them.
FORMATS = {
    CLOCK: re.compile(r"\d{1,9}(?::\d\d){1,2}(?:[.,]\d+)?"),
    SECONDS: re.compile(r"\d{1,12}(?:[.,]\d+){0,2}"),
    MILLISECONDS: re.compile(r"\d{1,15}"),
    TIMECODE: re.compile(r"\d{1,9}(?::\d\d){3}"),
}
NTSC = 29.97

Cells = Sequence[str]


def time_of(cell: str, time_format: str, fps: float) -> float:
    """Seconds. Only a timecode needs `fps`. Raises ValueError for a cell in another format."""
    if not FORMATS[time_format].fullmatch(cell):
        raise ValueError(f"{cell[:60]!r} is not a time in the format {time_format}")
    if time_format != TIMECODE:
        return int(cell) / 1000 if time_format == MILLISECONDS else seconds(cell)
    clock, _, frame = cell.rpartition(":")
    whole = round(seconds(clock))
    if abs(fps - NTSC) > 0.005:
        return whole + int(frame) / fps
    # NTSC numbers 30 frames a second, and skips two numbers in nine minutes of every ten.
    minutes = whole // 60
    return (whole * 30 + int(frame) - 2 * (minutes - minutes // 10)) / NTSC


class TimeLayout(NamedTuple):
    """Rows of `names` cells, then two or three `times`, each in all of `formats`, then the text.

    The names are the tier and the participant, and the times the begin, end and duration.
    """

    names: int
    formats: tuple[str, ...]
    times: int

    @property
    def width(self) -> int:
        """How many cells hold times. Any more than two bear one another out."""
        return len(self.formats) * self.times

    def fits(self, cells: Cells) -> bool:
        """Whether a row has these times, and they agree."""
        written = zip(cells[self.names :][: self.width], self.formats * self.times, strict=True)
        try:
            times = [time_of(cell, time_format, fps=60) for cell, time_format in written]
        except ValueError:
            return False
        count = len(self.formats)
        begin, end, *duration = first = times[::count]
        errors = [abs(time - first[i // count]) for i, time in enumerate(times)]
        errors += [abs(end - begin - each) for each in duration]
        unnamed = any(re.fullmatch(r"\d+[.,:][\d.,:]+", cell) for cell in cells[1 : self.names])
        return not unnamed and max(errors) < (1.5 if TIMECODE in self.formats else 0.0015)


_LAYOUTS = [
    TimeLayout(names, formats, times)
    for count in range(1, len(FORMATS) + 1)
    # Seconds have decimals, so whole numbers are tried as milliseconds first.
    for formats in reversed(list(combinations(FORMATS, count)))
    for times in (3, 2)
    for names in (2, 1, 0)
]


def layout_of(rows: Sequence[Cells]) -> TimeLayout | None:
    """Of the layouts that most rows fit, the one with the most times."""
    longest = max(map(len, rows))
    possible = (layout for layout in _LAYOUTS if layout.names + layout.width < longest)
    counts = {layout: sum(map(layout.fits, rows)) for layout in possible}
    fitting = (layout for layout, count in counts.items() if count > len(rows) / 2)
    return max(fitting, key=lambda layout: (layout.width, counts[layout]), default=None)
