"""nextact report"""

from pathlib import Path

from nextact.cli.options import InputOptions, ReadOptions, named_paths, parse_video_start
from nextact.cli.output import OutputPath, note, print_text
from nextact.cli.scoring import ScoringOptions


def run(
    data: list[Path],
    /,
    *,
    output: OutputPath,
    task: tuple[str, ...] = (),
    episodes: int = 8,
    episode: tuple[str, ...] = (),
    no_clips: bool = False,
    json: bool = False,
    scoring: ScoringOptions = ScoringOptions(),
    reading: ReadOptions = ReadOptions(),
    inputs: InputOptions = InputOptions(),
) -> None:
    """Write one HTML page of held-out forecasts and scores.

    Args:
        data: Files or folders of labels.
        output: The page to write, an .html file.
        task: Also score this task. Repeat it for several.
        episodes: How many episodes to draw for the viewer.
        episode: Show this episode instead. Repeat it for several.
        no_clips: Keep the pictures of --videos out of the page.
        json: Print the scores as JSON, as evaluate does, in place of the verdict.
    """
    from nextact.report.page import check_page, write_report

    check_page(output)
    arguments = scoring.arguments()
    report = write_report(
        inputs.attach(reading.read(data), fps=reading.fps),
        output,
        title=data[0].resolve().name + f" and {len(data) - 1} more" * (len(data) > 1),
        episodes=episode or episodes,
        videos=None if no_clips else named_paths(inputs.videos) or None,
        video_start=parse_video_start(inputs.video_start),
        fps=reading.fps,
        task=task,
        **arguments,
    )
    print_text(report.result.render("json") if json else report.verdict)
    note(f"Wrote {output}.")
    if report.clips:
        note(f"It holds small copies of {report.clips} of your videos. --no-clips leaves them out.")
