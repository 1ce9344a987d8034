"""What `evaluate`, `bench` and `score` return."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from nextact.errors import InputError, unknown
from nextact.evaluation.measures import measure
from nextact.evaluation.rows import Row
from nextact.tasks import Protocol
from nextact.utils.files import PathLike, check_writable, replacing
from nextact.version import __version__

FORMATS = {".txt": "text", ".json": "json", ".csv": "csv", ".md": "markdown", ".tex": "latex"}


@dataclass(frozen=True)
class Reference:
    """A published result for a result's first protocol, under the same names of scores.

    `apart` says why it cannot be compared. One from other inputs stands apart in any case.
    """

    method: str
    scores: Mapping[str, float]
    inputs: str = "features"
    apart: str | None = None
    source: str = ""


class Comparison(NamedTuple):
    """A row's headline minus another's on the same queries, with its paired 95% interval."""

    row: Row
    other: Row
    lead: float
    interval: tuple[float, float] | None


@dataclass(eq=False)
class Result:
    """Scores of models on protocols. `headline` and `scores` are those of the first row."""

    title: str
    rows: list[Row]
    seed: int
    fingerprint: str
    notes: list[str] = field(default_factory=list)
    references: list[Reference] = field(default_factory=list)
    version: str = __version__
    _remarks: list[tuple[Protocol, str]] = field(default_factory=list)

    @property
    def headline(self) -> float:
        return self.rows[0].headline

    @property
    def scores(self) -> dict[str, float]:
        return self.rows[0].scores

    def row(
        self,
        task: str | None = None,
        model: str | None = None,
        inputs: str | None = None,
        form: str | None = None,
    ) -> Row:
        """The first row that has each of these that is given."""
        rows = self.rows
        for kind, wanted in (("task", task), ("model", model), ("inputs", inputs), ("form", form)):
            if wanted is not None:
                have = [getattr(row.protocol if kind == "form" else row, kind) for row in rows]
                if wanted not in have:
                    raise unknown(kind, wanted, dict.fromkeys(have))
                rows = [row for row, value in zip(rows, have, strict=True) if value == wanted]
        return rows[0]

    def by_protocol(self) -> list[list[Row]]:
        """The rows of each table."""
        groups: dict[int, list[Row]] = {}
        for row in self.rows:
            groups.setdefault(id(row.protocol), []).append(row)
        return list(groups.values())

    def comparisons(self, rows: list[Row]) -> list[Comparison]:
        """A table's first model against the others with its inputs, and the best baseline."""
        first = rows[0]
        name, sign = first.measure, -1 if measure(first.measure).lower_is_better else 1
        rivals = [row for row in rows[1:] if row.inputs == first.inputs and name in row.scores]
        baselines = sorted((r for r in rivals if r.baseline), key=lambda r: -sign * r.scores[name])
        others = [row for row in rivals if not row.baseline] + baselines[:1]
        if first.baseline:
            return []
        return [Comparison(first, other, *first.lead_over(other)) for other in others]

    def remark(self, protocol: Protocol, note: str | None) -> None:
        """Add a note under one protocol's table."""
        if note:
            self._remarks.append((protocol, note))

    def remarks(self, protocol: Protocol) -> list[str]:
        return [note for about, note in self._remarks if about is protocol]

    def why_apart(self, reference: Reference) -> str | None:
        """Why a published result cannot be compared with the first row, if it cannot."""
        if reference.apart or reference.inputs == self.rows[0].inputs:
            return reference.apart
        return f"from {reference.inputs}, not from {self.rows[0].inputs}"

    def to_dict(self) -> dict[str, Any]:
        """Everything as JSON values. The first row's fields also stand at the top."""
        rows = [_row_record(row, self.remarks(row.protocol)) for row in self.rows]
        return {
            "title": self.title,
            "version": self.version,
            "seed": self.seed,
            "fingerprint": self.fingerprint,
            **{key: value for key, value in rows[0].items() if key != "notes"},
            "rows": rows,
            "comparisons": [
                {
                    "task": row.task,
                    "form": row.protocol.form,
                    "measure": row.measure,
                    "inputs": row.inputs,
                    "model": row.model,
                    "other": other.model,
                    "lead": lead,
                    "interval": interval,
                }
                for group in self.by_protocol()
                for row, other, lead, interval in self.comparisons(group)
            ],
            "published": [asdict(r) | {"apart": self.why_apart(r)} for r in self.references],
            "notes": self.notes,
        }

    def render(self, form: str = "text") -> str:
        """As "text", "json", "csv", "markdown" or "latex"."""
        from nextact.evaluation.exports import WRITERS

        if form == "json":
            return json.dumps(self.to_dict(), allow_nan=False)
        if form not in FORMATS.values():
            raise unknown("format", form, FORMATS.values())
        return WRITERS[form](self)

    def text(self) -> str:
        return self.render("text")

    def export(self, path: PathLike) -> None:
        """Write a .txt, .json, .csv, .md or .tex file."""
        content = self.render(format_of(path))
        with replacing(path) as scratch:
            scratch.write_text(content + "\n", encoding="utf-8")

    def plot(self) -> Any:
        """A figure of each task's headline, model by model."""
        from nextact.plotting.figures import result_figure

        return result_figure(self)

    def _repr_html_(self) -> str:
        from nextact.evaluation.exports import WRITERS

        return WRITERS["html"](self)

    def __repr__(self) -> str:
        return self.text()


def format_of(path: PathLike, sources: Iterable[PathLike] = ()) -> str:
    """The format that a path asks for. Call it before long work, to refuse a bad path at once."""
    suffix = check_writable(path, sources).suffix.lower()
    if suffix not in FORMATS:
        raise InputError(f"Cannot write results as {Path(path).name}. Use {', '.join(FORMATS)}.")
    return FORMATS[suffix]


def _plain(setting: object) -> object:
    """A setting as a JSON value, or else in words."""
    if isinstance(setting, float) and math.isfinite(setting):
        return setting
    return setting if isinstance(setting, str | int | None) else repr(setting)


def _row_record(row: Row, remarks: list[str]) -> dict[str, Any]:
    return {
        "task": row.task,
        "form": row.protocol.form,
        "question": row.protocol.describe(),
        "model": row.model,
        "settings": {name: _plain(value) for name, value in row.settings.items()},
        "inputs": row.inputs,
        "baseline": row.baseline,
        "measure": row.measure,
        "headline": row.headline,
        "interval": row.interval(),
        "scores": row.scores,
        "queries": row.queries,
        "fit_seconds": row.fit_seconds,
        "folds": [
            {"name": f.fold.name, "queries": len(f.queries), "headline": f.scores.get(row.measure)}
            for f in row.folds
        ],
        "notes": [*row.notes, *remarks],
    }
