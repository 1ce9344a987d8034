"""What each camera has of one recording, who is where in it, and the streams that come of it."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from nextact.readers.tracks.placing import Track
from nextact.timeline import Episode, Stream
from nextact.utils.progress import progress
from nextact.video.camera import Camera
from nextact.video.regions import Place


class Footage(NamedTuple):
    """One camera's part in one recording.

    Attributes:
        camera: Whose it is.
        video: Its file or folder of frames, or None if there are only tracks.
        delay: The seconds from the episodes' zero to its own.
        places: Where each person is.
        owners: Which of those places each episode takes, by its id.
    """

    camera: Camera
    video: Path | None
    delay: float
    places: Mapping[str, Place]
    owners: Mapping[str, str]


def with_footage(
    episodes: Mapping[str, Episode], footage: Sequence[Footage], until: float = math.inf
) -> tuple[list[Episode], dict[str, float]]:
    """The `episodes` with their streams up to `until`, and when the last footage of each ends."""
    streams: dict[str, dict[str, Stream]] = defaultdict(dict)
    ends: dict[str, float] = defaultdict(float)
    for camera, video, delay, places, owners in progress(footage, "Videos"):
        used = {name: places[name] for name in owners.values()}
        tracks = {name: p.later(delay) for name, p in used.items() if isinstance(p, Track)}
        if video is not None:
            pictures, end = camera.pictures(video, used, until, delay)
        else:
            everyone = (place for place in places.values() if isinstance(place, Track))
            pictures, end = {}, min(max(t.times[-1] for t in everyone) + delay, until)
        for key, name in owners.items():
            ends[key] = max(ends[key], end)
            if pictures:
                streams[key][camera.name] = pictures[name]
            if name in tracks:
                last = end if pictures else max(end, episodes[key].duration)
                streams[key] |= camera.track_streams(tracks[name], last)
    return [
        episode.replace(
            streams={**episode.streams, **streams[key]},
            duration=max(episode.duration, ends[key]),
        )
        for key, episode in episodes.items()
    ], ends
