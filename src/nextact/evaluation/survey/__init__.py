"""The field's methods and datasets, and which of them nextact can run. No model is imported.

`methods.csv` and `datasets.csv` follow Tables II to IV of "Human Action Anticipation: A Survey".
"""

import csv
from collections.abc import Iterable, Iterator
from importlib.resources import files
from typing import Any, NamedTuple, TypeVar

from nextact.errors import unknown
from nextact.models import MODELS
from nextact.tasks import TASKS

VIEWS = ("ego", "exo")
# What a recording can hold besides labels. Any of them reaches a nextact model as "features".
MODALITIES = (
    "rgb", "flow", "depth", "objects", "people", "poses", "hands", "gaze", "audio", "text", "map",
    "sensors",
)  # fmt: skip
INPUTS = ("labels", "features", *MODALITIES)

_LISTS = ("tasks", "inputs", "datasets", "auxiliary", "readers")

Names = tuple[str, ...]


class Runnable(NamedTuple):
    """A model that nextact runs. `extra` is what must be installed for it."""

    name: str
    tasks: Names
    inputs: Names
    summary: str
    extra: str | None
    view: str = "both"


class Method(NamedTuple):
    """A published method. `models` names what implements it here."""

    name: str
    venue: str
    year: int
    tasks: Names
    view: str
    inputs: Names
    category: str
    datasets: Names
    context: str
    anticipation: str
    auxiliary: Names
    models: Names


class Corpus(NamedTuple):
    """A dataset, with its sizes as the survey gives them. `readers` names it for nextact.

    `tasks` are those that can be benchmarked on it, or else those that papers used it for.
    """

    title: str
    year: int
    view: str
    hours: str
    segments: str
    videos: str
    classes: str
    inputs: Names
    readers: Names
    note: str
    tasks: Names


Entry = TypeVar("Entry", bound=Runnable | Method | Corpus)


def runnable_models() -> list[Runnable]:
    return [Runnable(name, m.tasks, m.inputs, m.summary, m.extra) for name, m in MODELS.items()]


def methods() -> list[Method]:
    def models(row: dict[str, Any]) -> Names:
        return tuple(
            name for name, m in MODELS.items() if m.paper == f"{row['name']} {row['year']}"
        )

    return [Method(**row, models=models(row)) for row in _rows("methods")]


def corpora() -> list[Corpus]:
    from nextact.evaluation.benchmarks import listing

    benchmarks, papers = listing(), methods()

    def tasks(row: dict[str, Any]) -> Names:
        found = {b.task for b in benchmarks if b.dataset in row["readers"]} or {
            task for paper in papers if row["title"] in paper.datasets for task in paper.tasks
        }
        return tuple(task for task in TASKS if task in found)

    return [Corpus(**row, tasks=tasks(row)) for row in _rows("datasets")]


def matching(
    entries: Iterable[Entry],
    *,
    task: str | None = None,
    view: str | None = None,
    input: str | None = None,
) -> list[Entry]:
    """The entries that have this task, this view and this input."""
    for kind, name, known in (
        ("task", task, TASKS),
        ("view", view, VIEWS),
        ("input", input, INPUTS),
    ):
        if name is not None and name not in known:
            raise unknown(kind, name, known)
    return [
        entry
        for entry in entries
        if task in (None, *entry.tasks)
        and (view is None or entry.view in (view, "both"))
        and input in (None, *_implied(entry.inputs))
    ]


def _implied(inputs: Names) -> Names:
    if "features" in inputs:
        return (*inputs, *MODALITIES)
    return (*inputs, "features") if set(inputs) & set(MODALITIES) else inputs


def _rows(name: str) -> Iterator[dict[str, Any]]:
    lines = (files(__name__) / f"{name}.csv").read_text(encoding="utf-8").splitlines()
    for cells in csv.DictReader(lines):
        yield {column: _value(column, cell) for column, cell in cells.items()}


def _value(column: str, cell: str) -> Any:
    if column in _LISTS:
        return tuple(cell.split(";")) if cell else ()
    return int(cell) if column == "year" else cell
