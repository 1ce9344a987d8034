"""The offsets and steps that a network is built for when its task leaves them open."""

from dataclasses import replace

from nextact.forecasts.forecast import check_count, check_seconds
from nextact.tasks import Task, protocols_for
from nextact.timeline import Dataset

# In seconds, where actions go at the pace of video.
DEFAULT_OFFSETS = {
    "short-term": (0.0, 1.0),
    "fixed-interval": tuple(0.25 * step for step in range(9)),
}
DEFAULT_STEPS = 20


def with_defaults(task: Task, data: Dataset) -> Task:
    """The task with every setting fixed."""
    if task.name in DEFAULT_OFFSETS:
        offsets = task.offsets
        if not offsets:
            # As in `evaluate`: at the data's own pace, and anchored if it holds only points.
            usual = protocols_for("short-term", data)[0].task()
            task = replace(task, anchored=task.anchored or usual.anchored)
            first = 1 if task.anchored else 0  # No start is anticipated 0 s ahead.
            offsets = tuple(usual.offsets[0] * o for o in DEFAULT_OFFSETS[task.name][first:])
        return replace(task, offsets=tuple(sorted(set(map(check_seconds, offsets)))))
    if task.name == "long-term" and not (task.horizon or task.observed):
        return replace(task, steps=check_count(task.steps or DEFAULT_STEPS, "steps"))
    return task
