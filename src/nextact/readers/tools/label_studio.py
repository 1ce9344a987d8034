"""Label Studio's timelines of video, and its regions of audio."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote

from nextact.errors import InputError
from nextact.readers.matching import media_stem
from nextact.readers.settings import check_rate
from nextact.readers.tables.table import Entry, Table, entries_table
from nextact.readers.text_files import InputFile, expecting, finite, parse_xml

_UPLOAD_PREFIX = re.compile(r"(?<=/upload/)(\d+/)[0-9a-f]{8}-")
_COUNTS_FRAMES = "counts frames, at its project's frameRate"
# The keys of a task in a webhook's payload, a full export and a minimal one.
_LAYOUTS = ({"annotation", "task"}, {"annotations", "data"}, {"annotation_id", "annotator"})

Record = Mapping[str, Any]


def read_export(file: InputFile) -> list[Table]:
    """A full or minimal export, or a webhook's payload. Rows count the regions."""
    source, tasks = file.source, file.json if isinstance(file.json, list) else [file.json]
    if not (tasks and isinstance(tasks[0], dict) and any(k <= tasks[0].keys() for k in _LAYOUTS)):
        return []
    entries: list[Entry] = []
    with expecting("a Label Studio export", source):
        fps = file.settings.fps or _configured_fps(tasks[0], source)
        recordings = _annotations_by_recording(tasks, file.path.stem)
        for recording, annotations in recordings:
            if annotations:
                chosen = max(reversed(annotations), key=_precedence)
                regions = list(_regions(chosen["result"], fps, file))
                for action, start, end, tier in regions or [("", math.nan, math.nan, "")]:
                    entries.append(Entry(len(entries) + 1, recording, action, start, end, "", tier))
    if not any(entry.action for entry in entries):
        raise InputError(f"{source} has no timeline labels. Label with TimelineLabels, and export.")
    counts, notes = [len(annotations) for _, annotations in recordings], []
    if 0 in counts:
        notes.append(f"{source}: {counts.count(0)} tasks without an annotation are left out.")
    if max(counts) > 1:
        notes.append(f"{source}: of a task's annotations, the ground truth or newest is read.")
    return [entries_table(source, entries, *notes)]


def _annotations_by_recording(tasks: list[Record], stem: str) -> list[tuple[str, list[Record]]]:
    """A recording is named by its media, or else `stem`, and by its task too if names recur."""
    found: dict[tuple[Any, str], list[Record]] = {}
    for task in tasks:
        data, annotations = _contents(task)
        kept = found.setdefault((task.get("id"), _recording(data, stem)), [])
        kept += (annotation for annotation in annotations if not annotation.get("was_cancelled"))
    recur = len({name for _, name in found}) < len(found)
    return [(f"{name}-{key}" if recur else name, kept) for (key, name), kept in found.items()]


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


def _recording(data: Record, stem: str) -> str:
    locations = (data.get(key) for key in ("video", "video_url", "audio", "url"))
    by_suffix = (v for v in data.values() if isinstance(v, str) and re.search(r"\.mp4|\.webm", v))
    location = next(filter(None, locations), None) or next(by_suffix, None)
    if location is None:
        return stem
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
    results: list[Record], fps: float | None, file: InputFile
) -> Iterator[tuple[str, float, float, str]]:
    for result in results:
        value, tier = result.get("value", {}), result.get("from_name", "")
        for action in value.get("timelinelabels", ()):
            rate = fps or file.settings.needed_fps(file.source, _COUNTS_FRAMES)
            for frames in value["ranges"]:
                # Frames count from 1, and the last is included.
                first, last = finite(frames["start"]), frames.get("end")
                end = math.inf if last is None else finite(last) / rate
                yield action, (first - 1) / rate, end, tier
        if "start" in value and "text" not in value:
            for action in value.get("labels", ()):
                yield action, float(value["start"]), finite(value["end"]), tier
