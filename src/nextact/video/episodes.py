"""Videos as the streams of episodes."""

import math
from itertools import chain
from pathlib import Path

from nextact.errors import InputError, by_interface
from nextact.readers.matching import match_files
from nextact.timeline import Dataset, EncoderSpec, Episode, Schema
from nextact.timeline.coverage import UnlabelledEpisode
from nextact.utils.files import PathLike
from nextact.utils.progress import progress
from nextact.video.alignment import (
    TOLERANCE_SECONDS,
    VideoStart,
    check_labels_within,
    on_video_clock,
)
from nextact.video.discovery import find_videos, video_id
from nextact.video.encoder_spec import encoder_spec, weights_folder
from nextact.video.extraction import Extractor
from nextact.video.sound.episodes import (
    attach_sound,
    by_sound_alone,
    sound_for,
    with_sound,
    with_sound_until,
)
from nextact.video.sound.rows import is_sound_only, sound_stream

STREAM_NAME = "video"


def attach_videos(
    data: Dataset,
    folder: PathLike,
    *,
    encoder: PathLike | None = None,
    rate: float | None = None,
    fps: float | None = None,
    video_start: VideoStart | None = None,
    sound: PathLike | None = None,
    schema: Schema | None = None,
    device: str | None = None,
) -> Dataset:
    """Give each episode the stream "video", and make it last at least as long as its video.

    Each video is encoded once, and later calls find its rows in the cache. Encoding needs the extra
    `video`, and downloads the encoder on first use.

    Args:
        data: The episodes, as from `nextact.read`.
        folder: Has a video or a folder of frames for each episode, with its id as the stem. Those
            below it are searched too.
        encoder: A Hugging Face image or clip model: a name, name@revision, or a folder. The default
            is facebook/dinov2-small. With `schema`, it says where the same weights have moved to.
        rate: Rows a second, by default 4.
        fps: Pictures a second, in folders of frames.
        video_start: For labels with dates, when the videos began, in place of what their files
            say: a date and time, "first-label", or a mapping of ids to either. An episode's zero
            moves to the start of its video.
        sound: A folder for `attach_sound`, which may be `folder` again. Without it no sound is
            read, unless `schema` has some: then the videos' own tracks are.
        schema: A saved model's, which supplies the stream's name, encoder and rate.
        device: "cpu", "cuda" or "mps". The default is a GPU if there is one.

    Returns:
        A new dataset.

    Raises:
        InputError: A video is missing or unreadable, or its labels do not lie within it.

    Examples:
        >>> model = nextact.fit(attach_videos(nextact.read("steps.csv"), "clips"))  # doctest: +SKIP
    """
    videos = _match(data, Path(folder))

    def heard(seen: Dataset) -> Dataset:
        if sound:
            return attach_sound(seen, sound, video_start=video_start, schema=schema)
        takes_sound = schema and sound_stream(schema)
        return with_sound(seen, videos, schema, video_start) if takes_sound else seen

    if schema and is_sound_only(schema):
        return heard(data)
    aligned = [on_video_clock(e, videos[e.id], video_start, fps) for e in data.values()]
    if schema is None:
        name, extractor = STREAM_NAME, Extractor(encoder_spec(encoder, rate), device=device)
    else:
        name, extractor = video_stream(schema, encoder=encoder, rate=rate, device=device)
    episodes, fit_as_seconds = [], []
    for episode in progress(aligned, "Videos"):
        video = videos[episode.id]
        stream, length, _ = extractor.features(video, fps=fps)
        labelled = episode.segments.last_time if episode.segments else 0.0
        # A frame rate also makes whole numbers in the labels count frames.
        fit_as_seconds.append(video.is_dir() and _spans_as_seconds(labelled, fps or 0, length))
        check_labels_within(episode, video, length)
        streams = {**episode.streams, name: stream}
        episodes.append(episode.replace(streams=streams, duration=max(episode.duration, length)))
    if episodes and all(fit_as_seconds):
        remedy = by_interface(python="read(unit='s')", command="--unit s")
        raise InputError(
            f"Read as frames, the labels cover only the first moments of the videos in {folder}; "
            f"read as seconds, they span them. Give {remedy}."
        )
    return heard(data.with_episodes(episodes))


def video_episode(
    path: PathLike,
    schema: Schema,
    until: float | None = None,
    *,
    encoder: PathLike | None = None,
    fps: float | None = None,
    sound: PathLike | None = None,
    device: str | None = None,
) -> Episode:
    """An unlabelled episode from one video or sound file, encoded as a model's were.

    Args:
        path: A video file, a folder of frames or, if the model takes sound, a sound file.
        schema: The model's, which supplies the stream's name, encoder and rate.
        until: Seconds after which nothing is encoded. A later call carries on from there.
        encoder: Where the model's encoder is, if it has moved.
        fps: Pictures a second, in a folder of frames.
        sound: A sound file, or a folder that has it, in place of the video's own track.
        device: "cpu", "cuda" or "mps". The default is a GPU if there is one.

    Returns:
        An episode named after the video. `episode.until(seconds)` is a past to forecast from,
        and is an error where there is no picture.

    Raises:
        InputError: The video is unreadable, the model was not fitted on video, or `encoder` has
            other weights.

    Examples:
        >>> episode = video_episode("new.mp4", model.schema, until=30)  # doctest: +SKIP
        >>> model.forecast(episode.until(30)).next_action()  # doctest: +SKIP
    """
    path, until = Path(path), math.inf if until is None else until
    if not until >= 0:
        raise InputError(f"Cannot cut at {until} s. Give a time from zero on.")
    streams, length = {}, 0.0
    if not by_sound_alone(path, schema):
        name, extractor = video_stream(schema, encoder=encoder, device=device)
        stream, length, _ = extractor.features(path, fps=fps, until=until)
        streams[name] = stream.until(until)
    episode: Episode = UnlabelledEpisode(
        video_id(path), None, min(length, until), streams=streams, complete=False
    )
    if sound or sound_stream(schema):
        episode = with_sound_until(episode, sound_for(path, sound), schema, until)
    return episode


def video_stream(
    schema: Schema,
    *,
    encoder: PathLike | None = None,
    rate: float | None = None,
    device: str | None = None,
) -> tuple[str, Extractor]:
    """The name of the stream that a model takes from video, and what makes its rows.

    Args:
        schema: The model's.
        encoder: Where the model's encoder is, if it has moved. Other weights are refused.
        rate: The rows a second that the user asked for, if any. Another rate is refused.
        device: "cpu", "cuda" or "mps". The default is a GPU if there is one.
    """
    for name, stream in schema.streams.items():
        spec, kind = stream.description.encoder, stream.description.kind
        if kind == "video" and isinstance(spec, EncoderSpec) and not stream.description.lookahead:
            if rate not in (None, spec.rate):
                asked = by_interface(python="rate=", command=f"--rate {rate:g}")
                raise InputError(f"The model was fitted on {spec}. Leave out {asked}.")
            weights = None if encoder is None else weights_folder(spec, encoder)
            return name, Extractor(spec, weights=weights, device=device)
    remedy = by_interface(python="on data from attach_videos()", command="with --videos")
    raise InputError(f"This model was not fitted on video. Fit one {remedy}.")


def _spans_as_seconds(labelled: float, fps: float, length: float) -> bool:
    """Whether labels that were read as frames would span their video as seconds, and only so."""
    return labelled < length / 4 and length / 2 < labelled * fps < length + TOLERANCE_SECONDS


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
