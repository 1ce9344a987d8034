"""`nextact inspect`."""

from pathlib import Path

from nextact.cli.options import ReadOptions
from nextact.cli.output import print_result
from nextact.readers import inspect


def run(
    data: list[Path],
    /,
    *,
    videos: Path | None = None,
    json: bool = False,
    reading: ReadOptions = ReadOptions(),
) -> None:
    """Show what was read, and what looks wrong.

    Args:
        data: Files of labels, or a folder of them.
        videos: A folder of videos to check the labels against.
        json: Print one JSON object, with every action and every row of each finding.
    """
    inspection = inspect(data, **vars(reading.settings()))
    if videos is not None:
        from nextact.video.label_checks import video_findings

        inspection.findings.extend(video_findings(inspection.episodes, videos, reading.fps))
    print_result(inspection, as_json=json)
