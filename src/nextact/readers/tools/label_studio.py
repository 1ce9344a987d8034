"""Label Studio's timelines of video, and its regions of audio."""

import math
import re
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Any

from nextact.errors import InputError
from nextact.readers.log import Entry, Log
from nextact.readers.matching import media_stem
from nextact.readers.settings import ReadSettings, check_rate
from nextact.readers.text_files import expecting, finite, parse_xml

_UPLOAD_PREFIX = re.compile(r"(?<=/upload/)(\d+/)[0-9a-f]{8}-")

Record = Mapping[str, Any]


def is_export(document: Any) -> bool:
    first = document[0] if isinstance(document, list) and document else document
    return isinstance(first, dict) and (
        {"annotation", "task"} <= first.keys()
        or {"annotations", "data"} <= first.keys()
        or {"annotation_id", "annotator"} <= first.keys()
    )


def read_export(document: Any, source: str, settings: ReadSettings) -> Log:
    """A full or minimal export, or a webhook's payload. Rows count the regions."""
    entries: list[Entry] = []
    with expecting("a Label Studio export", source):
        tasks = document if isinstance(document, list) else [document]
        fps = settings.fps or _configured_fps(tasks[0], source)
        versions: dict[tuple[Any, str], list[Record]] = {}
        for task in tasks:
            data, annotations = _contents(task)
            key = task.get("id"), _recording(data, source)
            versions.setdefault(key, []).extend(
                a for a in annotations if not a.get("was_cancelled")
            )
        if len({name for _, name in versions}) < len(versions):
            versions = {(key, f"{name}-{key}"): of for (key, name), of in versions.items()}
        for (_, recording), annotations in versions.items():
            if annotations:
                chosen = max(reversed(annotations), key=_precedence)
                regions = list(_regions(chosen["result"], fps, source, settings))
                for action, start, end, tier in regions or [("", math.nan, math.nan, "")]:
                    entries.append(
                        Entry(len(entries) + 1, recording, action, start, end, tier=tier)
                    )
    if not any(entry.action for entry in entries):
        raise InputError(f"{source} has no timeline labels. Label with TimelineLabels, and export.")
    counts = [len(annotations) for annotations in versions.values()]
    notes = [f"{source}: {counts.count(0)} tasks without an annotation are left out."] * (
        0 in counts
    )
    if max(counts) > 1:
        notes.append(f"{source}: of a task's annotations, the ground truth or newest is read.")
    return Log.of_entries(source, entries, notes)


def _contents(task: Record) -> tuple[Record, list[Record]]:
    if "annotation" in task and "task" in task:
        return task["task"]["data"], [task["annotation"]]
    if "annotations" in task:
        return task["data"], task["annotations"]
    # The minimal export keeps each control's values under its name.
    result = [
        {"from_name": name, "value": value}
        for name, values in task.items()
        if isinstance(values, list)
        for value in values
        if isinstance(value, dict)
    ]
    return task, [{"result": result, "updated_at": task.get("updated_at")}] * bool(result)


def _precedence(annotation: Record) -> tuple[bool, str]:
    return bool(annotation.get("ground_truth")), annotation.get("updated_at") or ""


def _recording(data: Record, source: str) -> str:
    locations = (data.get(key) for key in ("video", "video_url", "audio", "url"))
    by_suffix = (v for v in data.values() if isinstance(v, str) and re.search(r"\.mp4|\.webm", v))
    location = next(filter(None, locations), None) or next(by_suffix, None)
    if location is None:
        return PurePath(source).stem
    from urllib.parse import unquote

    location = _UPLOAD_PREFIX.sub(r"\1", unquote(location))
    return media_stem(location.partition("?d=")[2] or location.partition("?")[0])


def _configured_fps(task: Record, source: str) -> float | None:
    if not (isinstance(project := task.get("project"), dict) and "label_config" in project):
        return None
    for video in parse_xml(project["label_config"].strip(), source).iter("Video"):
        rate = {key.lower(): value for key, value in video.items()}.get("framerate", "24")
        fps = float(_contents(task)[0][rate[1:]] if rate.startswith("$") else rate)
        check_rate(fps, f"{source}: the frame rate")
        return fps
    return None


def _regions(
    results: list[Record], fps: float | None, source: str, settings: ReadSettings
) -> Iterator[tuple[str, float, float, str]]:
    for result in results:
        value, tier = result.get("value", {}), result.get("from_name", "")
        for action in value.get("timelinelabels", ()):
            rate = fps or settings.needed_fps(source, "counts frames, at its project's frameRate")
            for frames in value["ranges"]:
                # Frames count from 1, and the last is included.
                first, last = finite(frames["start"]), frames.get("end")
                end = math.inf if last is None else finite(last) / rate
                yield action, (first - 1) / rate, end, tier
        if "start" in value and "text" not in value:
            for action in value.get("labels", ()):
                yield action, float(value["start"]), finite(value["end"]), tier
