"""What was read from a source of labels, and what looks wrong in it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nextact.readers import checks
from nextact.readers.checks import Finding
from nextact.readers.episodes import Episodes
from nextact.readers.log import grouped
from nextact.readers.pipeline import Source, read_episodes
from nextact.readers.settings import ReadSettings
from nextact.timeline import Dataset
from nextact.utils.arrays import Floats, Ints
from nextact.utils.files import PathLike
from nextact.utils.text import printable, span, table_text

_SHOWN_ACTIONS, _SHOWN_FINDINGS = 40, 10


class Spread(NamedTuple):
    """How many lengths of time there are, and their least, median and greatest in seconds."""

    number: int
    least: float | None = None
    median: float | None = None
    most: float | None = None

    @classmethod
    def of(cls, seconds: Floats) -> "Spread":
        if not len(seconds):
            return cls(0)
        return cls(len(seconds), *np.round(np.percentile(seconds, (0, 50, 100)), 6).tolist())

    def cells(self) -> list[object]:
        return [f"{self.number:,}", *("" if time is None else span(time) for time in self[1:])]


@dataclass(frozen=True, repr=False)
class Inspection:
    """Prints as a report. `spreads` covers episodes, segments, gaps and overlaps."""

    data: Dataset
    spreads: dict[str, Spread]
    actions: dict[str, Spread]
    findings: list[Finding]

    def to_dict(self) -> dict[str, Any]:
        return {
            **{name: spread._asdict() for name, spread in self.spreads.items()},
            "actions": {name: spread._asdict() for name, spread in self.actions.items()},
            **{f"{role}s": self._distinct(role) for role in ("goal", "group")},
            "notes": list(self.data.notes),
            "findings": [
                {
                    "kind": finding.kind,
                    "message": finding.message,
                    "rows": [{"file": file, "row": row} for file, row in finding.rows],
                }
                for finding in self.findings
            ],
        }

    def __repr__(self) -> str:
        counts = {
            "episode": len(self.data),
            "action": len(self.actions),
            **{role: len(self._distinct(role)) for role in ("goal", "group")},
        }
        blocks = [
            ", ".join(f"{n:,} {kind}{'s' * (n != 1)}" for kind, n in counts.items() if n),
            _spread_table("", self.spreads, len(self.spreads)),
            _spread_table("action", self.actions, _SHOWN_ACTIONS),
            "\n".join(f"note: {printable(note)}" for note in self.data.notes),
            "\n".join(self._finding_lines()) or "Nothing looks wrong.",
        ]
        return "\n\n".join(filter(None, blocks))

    def _distinct(self, role: str) -> list[str]:
        return sorted({getattr(episode, role) for episode in self.data.values()} - {None})

    def _finding_lines(self) -> Iterator[str]:
        for kind in dict.fromkeys(finding.kind for finding in self.findings):
            alike = [finding for finding in self.findings if finding.kind == kind]
            yield from (printable(finding) for finding in alike[:_SHOWN_FINDINGS])
            if len(alike) > _SHOWN_FINDINGS:
                yield f"{kind}: {len(alike) - _SHOWN_FINDINGS:,} more, which --json lists."


def inspect(source: Source, *, videos: PathLike | None = None, **options: Any) -> Inspection:
    """Read as `nextact.read` does with these `options`, and check the labels against `videos`."""
    settings = ReadSettings(**options)
    episodes = read_episodes(source, settings)
    data, log = episodes.dataset(), episodes.log
    order = episodes.in_order()
    actions = {name: order[rows] for name, rows in grouped(log.action[order]).items()}
    actions = dict(sorted(actions.items(), key=lambda item: (-len(item[1]), item[0])))
    ended = np.where(np.isinf(episodes.log.end), np.nan, episodes.log.end)
    seconds = ended - episodes.log.start
    gaps = _gaps_before(episodes, order)

    def durations(rows: Ints) -> Spread:
        """A running segment is counted, but has no duration yet."""
        return Spread.of(seconds[rows][~np.isnan(seconds[rows])])._replace(number=len(rows))

    spreads = {
        "episodes": Spread.of(np.array([episode.duration for episode in data.values()])),
        "segments": durations(order),
        "gaps": Spread.of(gaps[gaps > 0]),
        "overlaps": Spread.of(np.fmin(-gaps, seconds[order])[gaps < 0]),
    }
    found = [
        *checks.spellings(log, actions),
        *checks.rare_actions(log, actions),
        *checks.duplicates(episodes, order),
        *checks.overlaps(log, order, gaps),
        *checks.outliers(log, order, gaps, seconds, actions),
        *checks.past_stated_end(episodes),
    ]
    if videos is not None:
        found += checks.against_videos(episodes, Path(videos), settings.fps)
    return Inspection(data, spreads, {name: durations(of) for name, of in actions.items()}, found)


def _gaps_before(episodes: Episodes, order: Ints) -> Floats:
    """From the latest end so far to each start: negative for an overlap, NaN for a first."""
    gaps, reach, current = [], 0.0, -1
    columns = (episodes.number, episodes.log.start, episodes.log.end)
    for episode, start, end in zip(*(column[order].tolist() for column in columns), strict=True):
        gaps.append(start - reach if episode == current else np.nan)
        reach, current = max(reach, end) if episode == current else end, episode
    # A running action overlaps all that follows it, by an amount that is not known yet.
    return np.round(np.where(np.isinf(gaps), np.nan, gaps), 6)


def _spread_table(title: str, spreads: dict[str, Spread], most: int) -> str:
    rows = [[name[:60], *spread.cells()] for name, spread in list(spreads.items())[:most]]
    table = table_text([title, "count", "shortest", "median", "longest"], rows, numeric_from=1)
    return table + f"\nand {len(spreads) - most:,} more, which --json lists" * (len(spreads) > most)
