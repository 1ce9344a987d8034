"""From a dataset to its page."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from nextact import models
from nextact.errors import InputError
from nextact.evaluation.cross_validation import evaluate
from nextact.evaluation.result import Result
from nextact.models.factory import model_class
from nextact.report.page import page_html
from nextact.report.study import Study, page_protocols
from nextact.report.verdict import Verdict, verdict_of
from nextact.report.viewer import EPISODES, check_episodes, replays
from nextact.tasks import Protocol
from nextact.timeline import Dataset
from nextact.utils.files import PathLike, check_writable, replacing


class Report(NamedTuple):
    """What the page says, every score, and how many clips of video it holds."""

    verdict: Verdict
    result: Result
    clips: int


def write_report(
    data: Dataset,
    path: PathLike,
    model: Any = models.DEFAULT_MODEL,
    *,
    title: str = "",
    episodes: int | Sequence[str] = EPISODES,
    videos: PathLike | None = None,
    fps: float | None = None,
    task: str | Protocol | Sequence[str | Protocol] = (),
    **options: Any,
) -> Report:
    """Cross-validate, and write one self-contained page.

    Args:
        model: As for `evaluate`. The page follows the first of a list, and scores them all.
        title: What to call the data.
        episodes: How many to draw by seed for the viewer, or their ids.
        videos: A folder with those episodes' videos, of which the page then holds small copies.
        fps: The frame rate, if the videos are folders of pictures.
        task: Tasks to score besides those that the page always shows.
        options: Go to `evaluate`: `folds`, `seed`, `sample`, `alert`, `lead` and models' settings.
    """
    check_page(path)
    if not isinstance(data, Dataset):
        raise InputError(
            f"A report is made of a Dataset, not {type(data).__name__}. Use nextact.read first."
        )
    check_episodes(data, episodes)
    clips = None
    if videos is not None:
        from nextact.report.clips import Clips

        clips = Clips(data, videos, fps)

    asked = page_protocols(data)
    learned = _tasks_learned(model)
    tasks: Sequence[str | Protocol] = [p for p in asked if p.task().name in learned] or learned
    others = [task] if isinstance(task, str | Protocol) else task
    result = evaluate(data, model, task=[*tasks, *others], keep=True, **options)

    study = Study(data, result, asked)
    verdict, shown = verdict_of(study), replays(study, episodes, clips)
    html = page_html(study, verdict, shown, title)
    with replacing(path) as scratch:
        scratch.write_bytes(html.encode(errors="replace"))
    return Report(verdict, result, sum(bool(replay.facts["clip"]) for replay in shown))


def check_page(path: PathLike, sources: Sequence[PathLike] = ()) -> Path:
    """Refuse a path that is not for a page, before any long work."""
    path = check_writable(path, sources)
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"A report is a web page, so it cannot be {path.name}. End it in .html.")
    return path


def _tasks_learned(model: Any) -> tuple[str, ...]:
    first = model[:1] if isinstance(model, list | tuple) else [model]
    if not first:
        raise InputError("The list of models is empty. Give at least one.")
    chosen = model_class(first[0]) if isinstance(first[0], str) else first[0]
    return tuple(getattr(chosen, "tasks", models.Forecaster.tasks))
