"""nextact predict"""

import math
from collections.abc import Iterable
from pathlib import Path

from nextact import limits, models, readers, video
from nextact.cli.options import InputOptions, ReadOptions, is_video_or_features
from nextact.cli.output import OutputPath, note, print_json, print_text
from nextact.errors import InputError, UnanswerableError
from nextact.forecasts.display import forecast_text
from nextact.forecasts.forecast import check_count
from nextact.models.registry import reads_words
from nextact.tasks.inputs import with_only
from nextact.timeline import Episode, Schema, Segment
from nextact.timeline.coverage import check_covered


def run(
    model: Path,
    data: Path | None = None,
    /,
    *,
    history: str | None = None,
    episode: str | None = None,
    at: float | None = None,
    horizon: float | None = None,
    goal: str | None = None,
    ends_at: float | None = None,
    top: int = 3,
    explain: bool = False,
    output: OutputPath | None = None,
    json: bool = False,
    reading: ReadOptions = ReadOptions(),
    inputs: InputOptions = InputOptions(),
) -> None:
    """Say what comes next, when, and how the episode ends.

    Args:
        model: A file from `nextact fit`.
        data: Labels, a video or a feature file. Nothing in it after --at is used.
        history: The past, typed in place of a file, as in "wash 0-40, cut 40-".
        episode: Forecast only this episode of the labels.
        at: The present, in seconds on the episode's clock. By default, the last time on record.
        horizon: How many seconds of future to lay out. By default, the next few actions.
        goal: What the episode is for, if known.
        ends_at: When the episode will end, if known.
        top: How many candidates to list.
        explain: Also show what in the past speaks for or against the likeliest next action.
        output: Also write the future's segments to this .csv, .tsv, .vtt or .eaf file.
        json: Print one JSON object for each episode.
    """
    if (data is None) == (history is None):
        raise InputError('Give the past as a file or as --history "wash 0-40, cut 40-", not both.')
    check_count(top, "--top", limits.SAMPLES)
    for flag, seconds in (("--at", at), ("--horizon", horizon)):
        if seconds is not None and not 0 <= seconds < math.inf:
            raise InputError(f"{flag} is {seconds:g}. Give a finite time from zero on.")
    if output:
        from nextact.readers.writers import check_output

        check_output(output)
        if data and data.is_dir() and not video.is_video(data) and data.samefile(output.parent):
            note(
                f"warning: whatever reads {data} next will take {output.name} for labels. Move it."
            )
    forecaster = models.load(model)
    if not isinstance(forecaster, models.Forecaster):
        raise UnanswerableError(f"{forecaster.name} only plans. Use nextact plan.")
    if data is None:
        typed = readers.parse_history(
            history or "", forecaster.schema.actions, allow_new=reads_words(forecaster.name)
        )
        episodes: Iterable[Episode] = [Episode("history", typed)]
    else:
        episodes = _episodes(data, episode, at, forecaster.schema, reading, inputs)

    futures, printed = {}, []
    for recording in episodes:
        past = recording.until(recording.duration if at is None else at)
        if recording.segments is None:
            check_covered(recording, past.now)
        (forecast,) = forecaster.forecast_many([past], goals=[goal], ends_at=[ends_at])
        summary = forecast.full_summary(top, horizon)
        reasons = None
        if explain:
            reasons = forecaster.explain(past, goal=goal, ends_at=ends_at, forecast=forecast)
        if output and summary["segments"] is None:
            raise UnanswerableError(f"{forecaster.name} forecasts no segments to write. Drop -o.")
        futures[recording.id] = [Segment(**segment) for segment in summary["segments"] or ()]
        printed.append((recording.id, summary, reasons))
    # The file comes first, since a closed pipe ends the command.
    if output:
        from nextact.readers.writers import write_segments

        write_segments(output, futures, media=data if data and video.is_video(data) else None)
    for position, (name, summary, reasons) in enumerate(printed):
        if json:
            record = {"episode": name, **summary}
            print_json(record if reasons is None else record | {"reasons": reasons.to_dict()})
        else:
            print_text("\n" * bool(position) + forecast_text(name, summary))
            if reasons is not None:
                print_text(f"\n{reasons}")


def _episodes(
    path: Path,
    chosen: str | None,
    until: float | None,
    schema: Schema,
    reading: ReadOptions,
    inputs: InputOptions,
) -> Iterable[Episode]:
    if is_video_or_features(path, schema):
        return [inputs.episode(path, schema, until, fps=reading.fps)]
    data = reading.read(path)
    if not inputs.given:
        return data.values() if chosen is None else [data[chosen]]
    data = inputs.attach(data if chosen is None else data.subset([chosen]), schema, fps=reading.fps)
    # Given features or videos, the forecast comes from those alone.
    return with_only(data, "features").values()
