"""`nextact list`"""

from collections.abc import Sequence
from typing import Literal

from nextact.cli.output import note, print_json
from nextact.evaluation import survey
from nextact.evaluation.survey import Corpus, Method, Runnable, matching
from nextact.tasks import TASKS
from nextact.utils.text import table_text


def run(
    what: Literal["models", "datasets", "benchmarks"],
    *,
    task: str | None = None,
    view: str | None = None,
    input: str | None = None,
    runnable: bool = False,
    json: bool = False,
) -> None:
    """List the field's models, datasets or benchmarks, and show which nextact can run.

    Args:
        what: models, datasets or benchmarks.
        task: Only those of this task, such as short-term or planning.
        view: Only those of this view: ego (worn camera) or exo.
        input: Only those with this input: labels, features, or a modality such as rgb or gaze.
        runnable: Leave out what nextact cannot run.
        json: Print one JSON object, with further fields.
    """
    wanted = {"task": task, "view": view, "input": input}
    if what == "models":
        methods = [] if runnable else matching(survey.methods(), **wanted)
        _models(matching(survey.runnable_models(), **wanted), methods, json)
        return
    corpora = [c for c in matching(survey.corpora(), **wanted) if c.readers or not runnable]
    if what == "datasets":
        _datasets(corpora, json)
    else:
        _benchmarks(corpora, task, json)


def _models(models: list[Runnable], methods: list[Method], json: bool) -> None:
    if json:
        print_json(
            {"models": [m._asdict() for m in models], "methods": [m._asdict() for m in methods]}
        )
        return
    _table(
        ["--model", "extra", "inputs", "tasks", "what it is"],
        [[m.name, m.extra or "", ", ".join(m.inputs), _tasks(m.tasks), m.summary] for m in models],
    )
    if methods:
        print()
        _table(
            ["published method", "venue", "task", "view", "inputs", "--model"],
            [
                [
                    m.name,
                    f"{m.venue} {m.year}",
                    _tasks(m.tasks),
                    m.view,
                    ", ".join(m.inputs),
                    ", ".join(m.models),
                ]
                for m in methods
            ],
        )


def _datasets(corpora: list[Corpus], json: bool) -> None:
    if json:
        print_json({"datasets": [corpus._asdict() for corpus in corpora]})
        return
    _table(
        ["dataset", "name in nextact", "year", "view", "hours", "videos", "classes", "inputs"],
        [
            [
                c.title,
                ", ".join(c.readers),
                c.year,
                c.view,
                c.hours,
                c.videos,
                c.classes,
                ", ".join(c.inputs),
            ]
            for c in corpora
        ],
    )
    note("Sizes are the survey's, for whole datasets. --json adds tasks and corrections.")


def _benchmarks(corpora: list[Corpus], task: str | None, json: bool) -> None:
    from nextact.evaluation.benchmarks import listing

    names = {name for corpus in corpora for name in corpus.readers}
    found = [b for b in listing() if b.dataset in names and task in (None, b.task)]
    if json:
        fields = ("dataset", "task", "main", "published", "description")
        print_json({"benchmarks": [{name: getattr(b, name) for name in fields} for b in found]})
        return
    _table(
        ["dataset", "task", "setting", "question"],
        [
            [
                b.dataset,
                b.task + " (default)" * b.main,
                "published" if b.published else "ours",
                b.description,
            ]
            for b in found
        ],
    )


def _tasks(tasks: Sequence[str]) -> str:
    lacking = [task for task in TASKS if task not in tasks]
    return (
        ", ".join(tasks)
        if len(lacking) > 2
        else "all" + " but " * bool(lacking) + ", ".join(lacking)
    )


def _table(header: list[str], rows: list[list[object]]) -> None:
    if rows:
        print(table_text(header, rows))
    else:
        note(f"No {header[0].lstrip('-')} matches.")
