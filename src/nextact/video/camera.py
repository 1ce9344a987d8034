"""One camera: where its people are, and the streams that it gives each of them."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from nextact.errors import InputError
from nextact.readers.features.feature_file import VideoFeatures
from nextact.readers.matching import SUBJECT_MARK
from nextact.readers.tracks.files import TrackFiles
from nextact.readers.tracks.placing import BOXES, KEYPOINTS, Track, placed
from nextact.readers.tracks.track import Tracks
from nextact.timeline import Schema, Stream
from nextact.timeline.description import Box
from nextact.utils.files import PathLike
from nextact.video.alignment import delayed
from nextact.video.discovery import video_id
from nextact.video.extraction import Extractor
from nextact.video.regions import ANYONE, Place, Region, as_shares, in_pixels

# The name of a camera that was given none.
DEFAULT_CAMERA = "video"


def track_stream_name(camera: str, kind: str) -> str:
    """What the boxes or keypoints that a `camera` sees are called."""
    return kind if camera == DEFAULT_CAMERA else f"{camera}-{kind}"


@dataclass(eq=False)
class Camera:
    """One view of some recordings. `cameras_of` makes them.

    Attributes:
        name: That of its stream of pictures.
        source: Its videos or live source, or None if only its tracks are given.
        extractor: What makes its rows, if it has a source.
        rate: Rows a second.
        regions: Where each subject is, in pixels or shares of the picture.
        tracks: Or else the files that say so.
        lines: Or else a running tracker's lines.
        fps: The frame rate of folders of frames, and of tracks with no video.
        schema: A saved model's.
    """

    name: str
    source: PathLike | None
    extractor: Extractor | None
    rate: float
    regions: Mapping[str, Box]
    tracks: TrackFiles | None
    lines: Iterator[str] | None
    fps: float | None
    schema: Schema | None
    _keypoints: list[str] = field(default_factory=list)
    _size: tuple[int, int] | None = None

    def tracks_of(self, recordings: Iterable[str], *, alone: bool) -> dict[str, Tracks]:
        """As `TrackFiles.of` for `recordings` and `alone`. They settle the stream's keypoints."""
        found = self.tracks.of(recordings, alone=alone) if self.tracks else {}
        names = {n for each in found.values() for p in each.people.values() for n in p.points}
        self._keypoints = sorted(names)
        spec = self.schema and self.schema.streams.get(track_stream_name(self.name, KEYPOINTS))
        if spec and names:
            self._keypoints = [name for name, _ in spec.description.parts]
            if names.isdisjoint(self._keypoints):
                raise InputError(
                    f"The model was fitted on keypoints such as {self._keypoints[0]!r}, but these "
                    f"tracks have others, such as {min(names)!r}. Name them alike."
                )
        return found

    def places(
        self, video: Path | None, tracks: Tracks | None, subjects: Collection[str | None] = ()
    ) -> dict[str, Place]:
        """Where each person is in one recording. Where they can, they go by `subjects`."""
        if self.lines or (self.tracks and tracks is None):
            return {}
        if not self.tracks and not any(map(in_pixels, self.regions.values())):
            return self.fixed_places()
        size = times = None
        if video is not None:
            from nextact.video.decoding import frame_times, picture_size

            size = picture_size(video, self.fps)
            times = frame_times(video, self.fps) if tracks else None
        if tracks is None:
            return self.fixed_places(size)
        found = placed(tracks, subjects, fps=self.fps, frame_times=times, size=size)
        spec = self.schema and self.schema.streams.get(track_stream_name(self.name, BOXES))
        for track in found.values():
            if spec and spec.description.columns != track.columns:
                unknown, known = "these", "the model's"
                unknown, known = (unknown, known) if track.in_pixels else (known, unknown)
                raise InputError(
                    f"{tracks.path}: {unknown} boxes are in pixels of a picture of unknown size, "
                    f"and {known} in shares of it. Give the videos both times or neither time, "
                    "and tracks of the same format."
                )
        return dict(found)

    def fixed_places(self, size: tuple[int, int] | None = None) -> dict[str, Place]:
        """The regions in a picture of this `size`, which pixels need, or else the whole frame."""
        if size and any(map(in_pixels, self.regions.values())):
            if (self._size or size) != size:
                raise InputError(
                    "Regions are given in pixels, but the videos differ in size. Give them as "
                    "shares of the picture, from 0 to 1."
                )
            self._size = size
        return {name: Region(box) for name, box in self.shares.items()} or {ANYONE: None}

    @property
    def shares(self) -> dict[str, Box]:
        """The regions in shares of the picture, once `fixed_places` has been told its size."""
        size = self._size or (1, 1)
        return {name: as_shares(name, box, size) for name, box in self.regions.items()}

    def pictures(
        self, video: Path, places: Mapping[str, Place], until: float, delay: float = 0.0
    ) -> tuple[dict[str, Stream], float]:
        """The rows of each of these `places`, and when the `video` ends.

        Both are on a clock that started `delay` seconds before the video, and stop at `until`.
        """
        assert self.extractor
        found = self.extractor.features_of(
            video, places, regions=self.shares, fps=self.fps, until=max(until - delay, 0.0)
        )
        streams = {subject: delayed(each.stream, delay) for subject, each in found.items()}
        end = max(features.duration for features in found.values()) + delay
        return {subject: s.until(until) for subject, s in streams.items()}, min(end, until)

    def extract(self, video: Path, *, alone: bool) -> dict[str, VideoFeatures]:
        """The features of everyone in a `video`, which may be `alone`, by their episodes' ids."""
        assert self.extractor
        name = video_id(video)
        if not (places := self.places(video, self.tracks_of([name], alone=alone).get(name))):
            raise InputError(f"The tracks show no one in {video}. Name each file after its video.")
        found = self.extractor.features_of(video, places, regions=self.shares, fps=self.fps)
        return {name + f"{SUBJECT_MARK}{s}" * (len(found) > 1): own for s, own in found.items()}

    def track_streams(self, track: Track, until: float, since: float = 0.0) -> dict[str, Stream]:
        """A person's boxes and any keypoints, from `since` up to `until`, by the streams' names."""
        streams = {BOXES: track.box_stream(self.rate, until, since)}
        if track.points:
            streams[KEYPOINTS] = track.keypoint_stream(self._keypoints, self.rate, until, since)
        named = {track_stream_name(self.name, kind): rows for kind, rows in streams.items()}
        return {n: rows for n, rows in named.items() if not self.schema or n in self.schema.streams}
