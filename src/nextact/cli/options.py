"""The options that several commands share."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, Parameter

from nextact import readers, video
from nextact.cli.output import note
from nextact.errors import InputError
from nextact.readers.settings import DateOrder, Decimal, ReadSettings, Unit

# They load NumPy, which --help does without.
if TYPE_CHECKING:
    from nextact.timeline import Dataset, Schema

SetOption = Annotated[tuple[str, ...], Parameter(name="--set")]


@Parameter(name="*", show_default=False, group=Group.create_ordered("Reading labels"))
@dataclass(frozen=True)
class ReadOptions:
    """How to read labels.

    Args:
        columns: The header, or number from 1, of any role, as in action=Task,start=Began.
        fps: The frame rate, where times count frames.
        unit: What plain numbers count, where their header does not say.
        decimal: The decimal mark, for numbers such as 1,234.
        date_order: The order of day and month, for dates such as 01/02/2024.
        until_next: Whether an action with no end lasts until the next starts, or is an instant.
        tier: Read only this tier. Repeat it for several.
        subject: Read only this person. Repeat it for several.
        sheet: Read only this sheet of a workbook.
        encoding: For text that is neither Unicode nor Western European, as in cp1250.
        day_starts: Cut a dated log into days that start at this hour, as in 4 or 04:30.
        context: The columns to forecast from. Each value is known from its row's start.
        attributes: A second table with a row for each episode, joined by its id. --context and
            --columns may name its columns.
        skip_bad_rows: Leave out the rows that cannot be read, and list them.
        timezone: Where the log was kept, as in Europe/Berlin, for dates that do not say.
    """

    columns: tuple[str, ...] = ()
    fps: float | None = None
    unit: Unit | None = None
    decimal: Decimal | None = None
    date_order: DateOrder | None = None
    until_next: Annotated[bool | None, Parameter(negative="--instants")] = None
    tier: tuple[str, ...] = ()
    subject: tuple[str, ...] = ()
    sheet: str | None = None
    encoding: str | None = None
    day_starts: str | None = None
    context: Annotated[tuple[str, ...], Parameter(consume_multiple=True)] = ()
    attributes: Path | None = None
    skip_bad_rows: bool = False
    timezone: str | None = None

    def settings(self) -> ReadSettings:
        """These options as the readers take them."""
        pairs = [pair for text in self.columns for pair in re.split(r",(?=\s*\w+=)", text)]
        columns = dict(_pair(pair, "--columns", "action=Task") for pair in pairs)
        return ReadSettings(**{**vars(self), "columns": columns})

    def read(self, source: Path | Sequence[Path], fitted_context: Iterable[str] = ()) -> Dataset:
        """Read labels, and say how their oddities were handled.

        `fitted_context` names the columns that a saved model knows, which are read if present.
        """
        from nextact.readers.pipeline import read_episodes

        settings = replace(self.settings(), optional_context=tuple(fitted_context))
        data = read_episodes(source, settings).dataset()
        _print_notes(data.notes)
        return data


@Parameter(name="*", show_default=False, group=Group.create_ordered("Features and video"))
@dataclass(frozen=True)
class InputOptions:
    """What a model sees besides labels.

    Args:
        features: A folder with a feature file or sensor table for each episode, or an LMDB store.
            Repeat it for several streams; NAME=FOLDER names one.
        rate: Rows a second: once for all, or once for each --features and then for --videos.
        lookahead: How many rows ahead the features see: once for all, or once for each.
        layout: Which axis of the arrays is time, where their shapes leave it open.
        trim: Drop features that go on long after the labels end.
        videos: A folder with a video for each episode. Give one for each camera; NAME=FOLDER
            names it.
        region: Where a subject is in the picture, as NAME=LEFT,TOP,RIGHT,BOTTOM, in pixels or from
            0 to 1. Repeat it for several; NAME@CAMERA is for one camera.
        tracks: A file or folder of MOT, CVAT or AVA boxes whose ids are the subjects, with or
            without --videos. CAMERA=PATH is for one camera.
        sound: A folder with a sound file or a video for each episode. It may be that of --videos.
            No sound is read without it, unless the model was fitted on sound.
        video_start: For labels with dates, when the videos began: a date and time, ID=DATE for
            each, or first-label. CAMERA=SECONDS is for a camera that began late.
        encoder: The Hugging Face model, by name or folder, that turns video into features.
    """

    features: tuple[str, ...] = ()
    rate: tuple[float, ...] = ()
    lookahead: tuple[int, ...] = ()
    layout: tuple[Literal["time-first", "time-last"], ...] = ()
    trim: bool = False
    videos: Annotated[tuple[str, ...], Parameter(consume_multiple=True)] = ()
    region: tuple[str, ...] = ()
    tracks: tuple[str, ...] = ()
    sound: Path | None = None
    video_start: tuple[str, ...] = ()
    encoder: str | None = None

    @property
    def given(self) -> bool:
        """Whether there are features, videos, tracks or sound to attach."""
        return bool(self.features or self.videos or self.region or self.tracks or self.sound)

    def attach(
        self, data: Dataset, schema: Schema | None = None, *, fps: float | None = None
    ) -> Dataset:
        """Add the streams. A saved model's `schema` supplies their names, rates and encoder."""
        told = len(data.notes)
        is_seen, start = bool(self.videos or self.tracks), parse_video_start(self.video_start)
        if self.region and not self.videos:
            raise InputError("--region is a part of a picture. Give --videos too.")
        if schema is None and not (self.features or is_seen) and (self.rate or self.encoder):
            raise InputError("--rate and --encoder describe --features or --videos. Give one.")
        for position, (name, folder) in enumerate(named_paths(self.features)):
            if name is None and schema is None and len(self.features) > 1:
                name = folder.resolve().stem
            options = self._options(position)
            data = readers.features.attach_features(
                data, folder, name=name, trim=self.trim, fps=fps, schema=schema, **options
            )
        rate = self.rate[-1] if len(self.rate) > len(self.features) else None
        tracks = named_paths(self.tracks)
        if tracks and not self.videos:
            data = video.attach_tracks(
                data, tracks, rate=rate, fps=fps, video_start=start, schema=schema
            )
        if self.videos:
            data = video.attach_videos(
                data,
                named_paths(self.videos),
                regions=parse_regions(self.region),
                tracks=tracks,
                encoder=self.encoder,
                rate=rate,
                fps=fps,
                schema=schema,
                video_start=start,
                sound=self.sound,
            )
        elif self.sound:
            data = video.attach_sound(data, self.sound, video_start=start, schema=schema)
        _print_notes(data.notes[told:])
        return data

    def episodes(
        self, path: Path | None, schema: Schema, until: float | None, *, fps: float | None = None
    ) -> Dataset:
        """The unlabelled episodes of a video, sound or feature file, and of the other inputs."""
        from nextact.timeline import Dataset

        if path and not (video.is_video(path) or video.is_sound(path)):
            options = {} if self.features else self._options(0)
            episode = readers.features.feature_episode(path, schema, fps=fps, **options)
            return self.attach(Dataset([episode]), schema, fps=fps)
        data = video.video_episodes(
            [*([path] if path else []), *named_paths(self.videos)],
            schema,
            until,
            regions=parse_regions(self.region),
            tracks=named_paths(self.tracks),
            video_start=parse_video_start(self.video_start),
            encoder=self.encoder,
            fps=fps,
            sound=self.sound,
        )
        further = replace(self, videos=(), region=(), tracks=(), sound=None)
        return further.attach(data, schema, fps=fps)

    def _options(self, position: int) -> dict[str, Any]:
        count = max(len(self.features), 1)
        has_own = (self.videos or self.tracks) and len(self.rate) == count + 1
        rates = self.rate[:-1] if has_own else self.rate
        options: dict[str, Any] = {}
        given = {"rate": rates, "lookahead": self.lookahead, "layout": self.layout}
        for name, values in given.items():
            if len(values) not in (0, 1, count):
                raise InputError(f"Give --{name} once, or once for each of the {count} --features.")
            options[name] = values[position % len(values)] if values else None
        return options


def named_sources(texts: Iterable[str]) -> list[tuple[str | None, str]]:
    """Each `[NAME=]SOURCE`. A file that has an equals sign in its own name has no other."""
    return [
        (pair[1], pair[2])
        if (pair := re.fullmatch(r"([\w-]+)=(.+)", text)) and not os.path.exists(text)  # noqa: PTH110
        else (None, text)
        for text in texts
    ]


def named_paths(texts: Iterable[str]) -> list[tuple[str | None, Path]]:
    """Each `[NAME=]PATH`."""
    return [(n, Path(text).expanduser() if n else Path(text)) for n, text in named_sources(texts)]


def parse_regions(texts: Sequence[str]) -> dict[str, list[str]]:
    """Each `NAME=X0,Y0,X1,Y1`."""
    regions = parse_named(texts, "--region", "ann=0,0,0.5,1")
    if len(regions) < len(texts):
        raise InputError("Two regions have the same name. Give each subject one.")
    return {name: numbers.split(",") for name, numbers in regions.items()}


def parse_video_start(texts: Sequence[str]) -> str | dict[str, str] | None:
    """One start for all videos, or `NAME=START` for each episode or camera."""
    if len(texts) == 1 and "=" not in texts[0]:
        return texts[0]
    if not all("=" in text for text in texts):
        raise InputError("Give --video-start one date for all videos, or ID=DATE for each.")
    return dict(text.rsplit("=", 1) for text in texts) or None


def is_video_or_features(path: Path, schema: Schema | None = None) -> bool:
    """Whether this is a video, sound or features, and not labels.

    A table counts if it has the columns of a sensor stream that `schema` knows.
    """
    is_recording = video.is_video(path) or video.is_sound(path)
    return is_recording or readers.features.holds_features(path, schema)


def parse_settings(pairs: Iterable[str]) -> dict[str, Any]:
    """`["width=64", "fusion=late"]` as keyword arguments. What is no Python literal is text."""
    settings = {}
    for text in pairs:
        key, value = _pair(text, "--set", "samples=500")
        settings[key] = _literal(value)
    return settings


def parse_named(pairs: Iterable[str], option: str, example: str) -> dict[str, str]:
    """Each `NAME=VALUE` given for an `option`, as it was typed. An error shows the `example`."""
    return {text.partition("=")[0].strip(): _pair(text, option, example)[1] for text in pairs}


def _pair(text: str, option: str, example: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (equals and key.strip()):
        raise InputError(f"{option} takes name=value, as in {option} {example}, not {text!r}.")
    return key.strip().replace("-", "_"), value.strip()


def _literal(text: str) -> Any:
    words = {"true": True, "false": False, "none": None, "null": None}
    try:
        return words[text.lower()] if text.lower() in words else ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return text


def _print_notes(notes: Sequence[str], most: int = 10) -> None:
    for text in notes[:most]:
        note(f"note: {text}")
    if len(notes) > most:
        note(f"note: and {len(notes) - most} more, which nextact inspect lists.")
