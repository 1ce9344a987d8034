"""Small copies of video for the page, which any browser plays and which name no file."""

import base64
import io
from collections.abc import Iterator
from contextlib import closing
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any

from nextact.errors import needs_extra
from nextact.readers.matching import match_files
from nextact.timeline import Dataset
from nextact.utils.arrays import Array
from nextact.video.alignment import VideoStart, on_cameras_clock
from nextact.video.camera_setup import Sources, by_camera
from nextact.video.decoding import read_frames
from nextact.video.discovery import find_videos
from nextact.video.regions import cropped

with needs_extra("video", "Showing video in a report"):
    import av

RATE = 6
# A longer clip becomes a time-lapse.
MOST_FRAMES = 900
LONGEST_SIDE = 384
ENCODING = {"crf": "32", "preset": "veryfast", "g": str(2 * RATE)}


class Clips:
    """The videos in `folders`, matched to the episodes of `data`.

    An episode is shown by the camera that began first, and by its own region of that.
    """

    def __init__(
        self, data: Dataset, folders: Sources, fps: float | None, start: VideoStart | None
    ) -> None:
        self.videos = {
            camera: match_files(data, chain.from_iterable(find_videos(folder).values()))
            for camera, folder in by_camera(folders, None, "videos").items()
        }
        self.data, self.fps, self.start = data, fps, start

    def of(self, episode: str, start: float, end: float) -> dict[str, Any] | None:
        """Silent H.264 in base64. One second of it covers `speed` seconds of the episode."""
        if not (videos := {c: own[episode] for c, own in self.videos.items() if episode in own}):
            return None
        shown, delays = self.data[episode], dict.fromkeys(videos, 0.0)
        if len(videos) > 1 or self.start is not None:
            _, delays = on_cameras_clock(shown, videos, self.start, self.fps)
        camera = min(delays, key=delays.__getitem__)
        speed, delay = max((end - start) * RATE / MOST_FRAMES, 1.0), delays[camera]
        pictures = self._pictures(videos[camera], start - delay, end - delay, speed / RATE)
        rows = shown.streams.get(camera)
        if rows and (box := dict(rows.description.regions).get(shown.subject or "")):
            pictures = (cropped(picture, box) for picture in pictures)
        movie = _encoded(pictures)
        return {"speed": speed, "mp4": base64.b64encode(movie).decode()} if movie else None

    def _pictures(self, video: Path, start: float, end: float, step: float) -> Iterator[Array]:
        count = 0
        with closing(read_frames(video, self.fps)) as frames:
            for frame in frames:
                while start + count * step < min(frame.end, end):
                    yield frame.picture()
                    count += 1
                if frame.end >= end:
                    return


def _encoded(pictures: Iterator[Array]) -> bytes:
    """Empty if there is no picture."""
    movie = io.BytesIO()
    with av.open(movie, "w", format="mp4") as container:
        stream = container.add_stream("libx264", RATE, options=ENCODING)
        for number, picture in enumerate(pictures):
            if not number:
                scale = min(LONGEST_SIDE / max(picture.shape[:2]), 1)
                # H.264 needs even sides.
                stream.height, stream.width = (
                    max(round(n * scale / 2), 1) * 2 for n in picture.shape[:2]
                )
            frame = av.VideoFrame.from_ndarray(picture.copy(), format="rgb24")
            frame = frame.reformat(stream.width, stream.height, "yuv420p", interpolation="AREA")
            frame.pts, frame.time_base = number, Fraction(1, RATE)
            container.mux(stream.encode(frame))
        if stream.codec_context.is_open:
            container.mux(stream.encode())
    return movie.getvalue()
