"""What `evaluate`, `bench` and `score` return."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from nextact.errors import InputError, unknown
from nextact.evaluation.alert_tables import alert_table, is_alert, thresholds_record
from nextact.evaluation.effects import ScoreEffect, context_table, curve_table
from nextact.evaluation.formats import ScoreTable, as_csv, as_html, as_markdown, as_text
from nextact.evaluation.latex import as_latex
from nextact.evaluation.measures import measure
from nextact.evaluation.prediction_files import write_predictions
from nextact.evaluation.rows import Row
from nextact.evaluation.summary import summary, verdict
from nextact.evaluation.tables import (
    Comparison,
    Reference,
    comparisons_of,
    incomparable_table,
    protocol_table,
)
from nextact.evaluation.wording import inputs_sentence
from nextact.tasks.inputs import context_text
from nextact.utils.files import PathLike, check_writable, is_special_file, replacing
from nextact.version import __version__

FORMATS = {".txt": "text", ".json": "json", ".csv": "csv", ".md": "markdown", ".tex": "latex"}
LAYOUTS = {"text": as_text, "markdown": as_markdown, "latex": as_latex}
CSV_HEADER = (
    "task,form,model,inputs,measure,value,unit,low,high,queries,source,apart,version,seed,data,"
    "context,seeds,spread"
)


@dataclass(eq=False)
class Result:
    """The scores of models on protocols. A notebook shows them as tables.

    Attributes:
        title: The data, and how it was divided.
        rows: One `Row` for each protocol, model and kind of input.
        seed: What dealt the folds and drew the samples.
        fingerprint: A hash of the folds, their labels and a few rows of each stream.
        notes: What was left out, and what else a reader should know.
        references: Published results for the first protocol.
        version: The release of nextact that made it.
        context_effects: What each source of context adds to the first model's main scores.
        learning_curve: What all of the training data adds to them, over shares of it.
        brief: It prints as a summary of one screen, as `evaluate`'s does, and not as tables.

    Examples:
        >>> import nextact
        >>> result = nextact.evaluate(nextact.datasets.simulate(10), "markov", task="planning")
        >>> [row.model for row in result.rows]
        ['markov', 'persistence', 'prior']
        >>> result.headline == result.row("planning", "markov").scores["success"]
        True
        >>> result.export("scores.csv")
    """

    title: str
    rows: list[Row]
    seed: int
    fingerprint: str
    notes: list[str] = field(default_factory=list)
    references: list[Reference] = field(default_factory=list)
    version: str = __version__
    context_effects: list[ScoreEffect] = field(default_factory=list)
    learning_curve: list[ScoreEffect] = field(default_factory=list)
    brief: bool = False

    @property
    def verdict(self) -> str:
        """Whether the first model beats the baselines, by how much and how surely, in words."""
        return " ".join(verdict(self.by_protocol()))

    @property
    def headline(self) -> float:
        """The first row's main score."""
        return self.rows[0].headline

    @property
    def scores(self) -> dict[str, float]:
        """All of the first row's scores, by name. Fractions are in percent."""
        return self.rows[0].scores

    def row(
        self,
        task: str | None = None,
        model: str | None = None,
        inputs: str | None = None,
        form: str | None = None,
    ) -> Row:
        """The first row that matches every argument that is given.

        Args:
            task: A task's name, such as "short-term".
            model: A model's name.
            inputs: "labels", "inferred", "features" or "labels+features".
            form: A protocol's form, such as "occurs", where a task has several.

        Raises:
            InputError: No row matches. The message lists the choices.
        """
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
        """A table's first model against the others with its inputs, and the best baseline.

        Args:
            rows: One of the lists of `by_protocol`.
        """
        return comparisons_of(rows)

    def why_incomparable(self, reference: Reference) -> str | None:
        """Why a published result cannot be compared with the first row, if it cannot.

        Args:
            reference: One of `references`.
        """
        inputs = self.rows[0].inputs_text
        if reference.apart or reference.inputs == inputs:
            return reference.apart
        return f"from {reference.inputs}, not from {inputs}"

    def to_dict(self) -> dict[str, Any]:
        """Everything as JSON values. The first row's fields also stand at the top."""
        rows = [_row_record(row) for row in self.rows]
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
            "published": [asdict(reference) for reference in self._published()],
            "notes": self.notes,
            "verdict": self.verdict,
            "context_effects": [effect.to_dict() for effect in self.context_effects],
            "learning_curve": [effect.to_dict() for effect in self.learning_curve],
        }

    def render(self, form: str = "text") -> str:
        """The result as a string.

        Args:
            form: "text" (every table), "summary" (one screen), "json", "csv" (one score a line),
                "markdown" or "latex".
        """
        if form == "json":
            return json.dumps(self.to_dict(), allow_nan=False)
        if form == "csv":
            return as_csv([CSV_HEADER.split(","), *self._lines()])
        if form == "summary":
            return self._summary()
        if form not in LAYOUTS:
            raise unknown("format", form, ["summary", *FORMATS.values()])
        return LAYOUTS[form](self.title, self._tables(brief=form == "text"), self._footnotes())

    def export(self, path: PathLike) -> None:
        """Write the result to a file. An earlier file stays whole until this is.

        Args:
            path: Its ending chooses the format: .txt, .json, .csv, .md or .tex.
        """
        content = self.render(format_of(path))
        with replacing(path) as scratch:
            scratch.write_text(content + "\n", encoding="utf-8")

    def write_predictions(self, folder: PathLike) -> list[Path]:
        """Write the answers behind the first table, for `nextact score`. It needs `keep=True`.

        Args:
            folder: Gets a JSON Lines file for each model and seed. It is made if need be. A file
                of another setup is never replaced: the new one gets a number.

        Returns:
            The files.
        """
        rows = [row for row in self.by_protocol()[0] if not row.baseline]
        return write_predictions(folder, rows, self.fingerprint)

    def plot(self) -> Any:
        """A Plotly figure of each task's headline, model by model."""
        from nextact.plotting.figures import result_figure

        return result_figure(self)

    def _published(self) -> list[Reference]:
        return [replace(each, apart=self.why_incomparable(each)) for each in self.references]

    def _tables(self, *, brief: bool = False) -> list[ScoreTable]:
        """A table for each protocol, then one of the published results that cannot be compared."""
        groups, tables, told = self.by_protocol(), [], set[str]()
        if alerts := list(filter(is_alert, groups)):
            tables.append(alert_table(alerts, brief=False))
        for rows in groups:
            first = rows[0]
            forms = {row.protocol.form for row in self.rows if row.task == first.task}
            name = f"{first.task} ({first.protocol.form})" if len(forms) > 1 else first.task
            comparable = [r for r in self._published() if not r.apart and rows is groups[0]]
            table = protocol_table(name, rows, comparable, self.comparisons(rows))
            table.notes.extend(
                note for note in (*first.notes, first.sample_note) if note and note not in told
            )
            told.update(first.notes)
            tables.append(table)
        if incomparable := [reference for reference in self._published() if reference.apart]:
            tables.append(incomparable_table(groups[0], incomparable, brief=brief))
        return tables + self._effect_tables()

    def _effect_tables(self) -> list[ScoreTable]:
        folds = max(len(row.folds) for row in self.rows)
        tables = [context_table(self.context_effects, folds)] if self.context_effects else []
        return tables + ([curve_table(self.learning_curve)] if self.learning_curve else [])

    def _summary(self) -> str:
        sampled = any(row.sample_note for row in self.rows)
        asked = self.title and f"{self.title}{'; a sample of the moments' * sampled}."
        inputs = inputs_sentence(self.rows[0], self.rows)
        facts = [*filter(None, [asked]), f"{self._uncertainty()} {inputs}"]
        return summary(self.by_protocol(), self._effect_tables(), facts, self.notes)

    def _footnotes(self) -> list[str]:
        context = dict.fromkeys(source for row in self.rows for source in row.context)
        streams = dict.fromkeys(", ".join(row.streams) for row in self.rows if row.streams)
        return [
            *self.notes,
            *[f"Features are the streams: {'; or '.join(streams)}."] * bool(streams),
            *[f"Context is {context_text(list(context))}."] * bool(context),
            f"Scores are means over folds, in % unless a unit is given. {self._uncertainty()}",
            f"nextact {self.version}, seed {self.seed}, data {self.fingerprint}",
        ]

    def _uncertainty(self) -> str:
        counts = " or ".join(map(str, sorted({len(row.by_seed) for row in self.rows} - {0})))
        seeds = f" and seeds. ± is the standard deviation over {counts} seeds" * bool(counts)
        return f"Intervals resample {self._bootstrap_unit()}{seeds}."

    def _bootstrap_unit(self) -> str:
        folds = [part.fold for row in self.rows for part in row.folds]
        if any(fold.resample_groups for fold in folds):
            return "groups of episodes"
        if all(fold.start is not None for fold in folds):
            return "stretches of time"
        shared = any(len(fold.test.recordings()) < len(fold.test) for fold in set(folds))
        return "recordings" if shared else "episodes"

    def _lines(self) -> Iterator[tuple[object, ...]]:
        """One score a line, with every score that was computed. A headline has its interval."""
        provenance = self.version, self.seed, self.fingerprint
        for row in self.rows:
            about = row.task, row.protocol.form, row.model, row.inputs
            rest = row.queries, "", "", *provenance, "; ".join(row.context), len(row.by_seed) or 1
            spread = row.spread
            for name, value in row.scores.items():
                bounds = (row.interval() if name == row.measure else None) or ("", "")
                yield *about, name, value, measure(name).unit, *bounds, *rest, spread.get(name, "")
        first = self.rows[0]
        for reference in self._published():
            about = first.task, first.protocol.form, reference.method, reference.inputs
            origin = reference.source or "published", reference.apart, *provenance, "", "", ""
            for name, value in reference.scores.items():
                yield *about, name, value, measure(name).unit, "", "", "", *origin

    def _repr_html_(self) -> str:
        return as_html(self.title, self._tables(), self._footnotes())

    def __repr__(self) -> str:
        return self.render("summary" if self.brief else "text")


def format_of(path: PathLike) -> str:
    """The format that a path asks for. Call it before long work, to refuse a bad path at once."""
    suffix = check_writable(path).suffix.lower()
    if suffix not in FORMATS and is_special_file(path):
        return "text"
    if suffix not in FORMATS:
        raise InputError(f"Cannot write results as {Path(path).name}. Use {', '.join(FORMATS)}.")
    return FORMATS[suffix]


def _row_record(row: Row) -> dict[str, Any]:
    return {
        "task": row.task,
        "form": row.protocol.form,
        "question": row.protocol.describe(),
        "model": row.model,
        "settings": row.plain_settings,
        "inputs": row.inputs,
        "context": list(row.context),
        "streams": list(row.streams),
        "baseline": row.baseline,
        "measure": row.measure,
        "headline": row.headline,
        "interval": row.interval(),
        "scores": row.scores,
        "spread": row.spread,
        "by_seed": [each.scores for each in row.by_seed],
        "queries": row.queries,
        "fit_seconds": row.fit_seconds,
        "folds": [
            {"name": f.fold.name, "queries": len(f.queries), "headline": f.scores.get(row.measure)}
            for f in row.folds
        ],
        "notes": [note for note in (*row.notes, row.sample_note) if note],
    } | ({"thresholds": thresholds_record(row)} if is_alert([row]) else {})
