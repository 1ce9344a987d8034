"""What looks wrong in labels beside their videos."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from nextact.errors import InputError
from nextact.readers.checks import PAST_END_SECONDS, Check, Finding, findings_of
from nextact.readers.episodes import EpisodeRows
from nextact.readers.log import grouped
from nextact.readers.matching import match_files
from nextact.utils.files import PathLike
from nextact.utils.progress import progress
from nextact.video.alignment import on_video_clock
from nextact.video.discovery import find_videos
from nextact.video.extraction import video_length


def video_findings(episodes: EpisodeRows, folder: PathLike, fps: float | None) -> list[Finding]:
    """Labels and videos that do not pair up, and labels that outlast their video.

    Args:
        episodes: Those of an `Inspection`.
        folder: Where the videos are.
        fps: The frame rate of videos that are saved as folders of frames.
    """
    paths = [path for same_name in find_videos(folder).values() for path in same_name]
    videos = match_files(episodes.ids, paths)
    unused = sorted(set(paths).difference(videos.values()))
    findings = findings_of(_checks(episodes, videos, fps), episodes.log)
    return findings + [Finding("no labels", f"{path} has no labels.", []) for path in unused]


def _checks(rows: EpisodeRows, videos: Mapping[str, Path], fps: float | None) -> Iterator[Check]:
    last = np.fmax(rows.log.start, rows.ends)
    dated = {} if np.isnan(rows.log.origin).all() else rows.dataset()
    for number, own in progress(grouped(rows.number).items(), "Measuring videos"):
        if not (video := videos.get(rows.ids[number])):
            yield "no video", f"{rows.ids[number]!r} has no video.", own
            continue
        try:
            length = video_length(video, fps)
            if rows.ids[number] in dated:
                on_video_clock(dated[rows.ids[number]], video, fps=fps)
        except InputError as error:
            yield "bad video", str(error), own
        else:
            late = own[last[own] > length + PAST_END_SECONDS]
            yield "past the end", f"{video} ends at {length:.2f} s, before its labels do.", late
