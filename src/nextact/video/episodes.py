"""Videos as the streams of episodes."""

import math
from itertools import chain
from pathlib import Path

from nextact.errors import InputError
from nextact.readers.matching import match_files
from nextact.timeline import Dataset, Episode, Schema
from nextact.utils.files import PathLike
from nextact.utils.progress import progress
from nextact.video.discovery import find_videos, video_id
from nextact.video.encoder_spec import EncoderSpec
from nextact.video.extraction import Extractor

STREAM = "video"
# Labels may outlast their video by the larger of these, as rounded ends do.
SLACK_SECONDS, SLACK_SHARE = 2.0, 0.05


def attach_videos(
    data: Dataset,
    folder: PathLike,
    *,
    encoder: PathLike | None = None,
    rate: float | None = None,
    fps: float | None = None,
    schema: Schema | None = None,
    device: str | None = None,
) -> Dataset:
    """Give each episode the stream "video", from the video that has its id as a stem.

    `encoder` is a Hugging Face name or folder, and `rate` is in rows a second. `fps` is for folders
    of frames. A saved model's `schema` supplies the stream's name, encoder and rate.
    """
    videos = _match(data, Path(folder))
    if schema is None:
        name, extractor = STREAM, Extractor(EncoderSpec.of(encoder, rate), device=device)
    else:
        name, extractor = video_stream(schema, encoder=encoder, rate=rate, device=device)
    episodes, fit_as_seconds = [], []
    for episode in progress(data.values(), "Videos"):
        video = videos[episode.id]
        stream, length, _ = extractor.features(video, fps=fps)
        labelled = episode.segments.last_time if episode.segments else 0.0
        # --fps also makes whole numbers in the labels count frames.
        fit_as_seconds.append(bool(video.is_dir() and fps and _span(labelled, fps, length)))
        if labelled > length + max(SLACK_SECONDS, SLACK_SHARE * length):
            raise InputError(
                f"The labels of {episode.id!r} run to {labelled:.1f} s, but {video} lasts "
                f"{length:.1f} s. Check that they belong together; if the labels count frames, "
                "give --fps."
            )
        streams = {**episode.streams, name: stream}
        episodes.append(episode.replace(streams=streams, duration=max(episode.duration, length)))
    if episodes and all(fit_as_seconds):
        raise InputError(
            f"Read as frames, the labels cover only the first moments of the videos in {folder}; "
            "read as seconds, they span them. Give --unit s."
        )
    return data.with_episodes(episodes)


def video_episode(
    path: PathLike,
    schema: Schema,
    until: float | None = None,
    *,
    encoder: PathLike | None = None,
    fps: float | None = None,
    device: str | None = None,
) -> Episode:
    """One unlabelled video, encoded as a saved model's were. Nothing after `until` is encoded."""
    name, extractor = video_stream(schema, encoder=encoder, device=device)
    until = math.inf if until is None else until
    if not until >= 0:
        raise InputError(f"Cannot cut at {until} s. Give a time from zero on.")
    stream, length, _ = extractor.features(path, fps=fps, until=until)
    streams = {name: stream.until(until)}
    return Episode(video_id(Path(path)), None, min(length, until), streams=streams, complete=False)


def video_stream(
    schema: Schema,
    *,
    encoder: PathLike | None = None,
    rate: float | None = None,
    device: str | None = None,
) -> tuple[str, Extractor]:
    """The name of the stream that a model takes from video, and what makes its rows.

    `encoder` says where the same weights are now, if they have moved. Others are refused.
    """
    for name, spec in schema.streams.items():
        if EncoderSpec.parse(spec.encoder):
            recipe = EncoderSpec.of(spec.encoder, rate)
            weights = None if encoder in (None, spec.encoder) else recipe.folder(encoder)
            return name, Extractor(recipe, weights=weights, device=device)
    raise InputError("This model was not fitted on video. Fit one with --videos.")


def _span(labelled: float, fps: float, length: float) -> bool:
    """Whether labels that were read as frames would span their video as seconds, and only so."""
    return labelled < length / 4 and length / 2 < labelled * fps < length + SLACK_SECONDS


def _match(data: Dataset, folder: Path) -> dict[str, Path]:
    found = find_videos(folder)
    videos = match_files(data, chain.from_iterable(found.values()))
    if missing := [episode_id for episode_id in data if episode_id not in videos]:
        more = f" and {len(missing) - 3} more" if len(missing) > 3 else ""
        raise InputError(
            f"{folder} has no video for {', '.join(map(repr, missing[:3]))}{more}. Name each video "
            f"after its episode; the folder has {', '.join(map(repr, list(found)[:3]))}."
        )
    return videos
