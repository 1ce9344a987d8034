"""The people of recordings that have no labels, each as an episode."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from nextact.errors import InputError
from nextact.readers.matching import SUBJECT_MARK
from nextact.timeline import Episode
from nextact.timeline.coverage import UnlabelledEpisode, check_own_picture
from nextact.video.alignment import VideoStart, check_start_names, delay_of
from nextact.video.camera import Camera
from nextact.video.discovery import find_videos, is_video, video_id
from nextact.video.footage import Footage, with_footage
from nextact.video.regions import ANYONE


def recordings_of(cameras: Sequence[Camera]) -> dict[str, dict[str, Path]]:
    """Each recording's videos, by camera.

    Videos that are given one by one are one recording, whatever their names, and any folder adds
    its video of the first one's name. With no video at all, the tracks name the recordings.
    """
    sources = {camera.name: Path(camera.source) for camera in cameras if camera.source is not None}
    single = {name: path for name, path in sources.items() if is_video(path) or not path.is_dir()}
    recordings = {video_id(next(iter(single.values()))): single} if single else {}
    for camera in [name for name in sources if name not in single]:
        for name, (video, *others) in find_videos(sources[camera]).items():
            if not single or name in recordings:
                if others:
                    raise InputError(f"{video} and {others[0]} have the same name. Move one away.")
                recordings[name] = recordings.get(name, {}) | {camera: video}
    named = (name for camera in cameras if camera.tracks for name in camera.tracks.names)
    return recordings or {name: {} for name in named}


def footage_of(
    cameras: Sequence[Camera],
    recordings: Mapping[str, Mapping[str, Path]],
    start: VideoStart | None,
) -> Iterator[tuple[str, list[Footage]]]:
    """Each recording with its footage, in which every place is a person's."""
    subjects = cameras[0].schema.subjects if cameras[0].schema else ()
    check_start_names(start, recordings, [camera.name for camera in cameras])
    for recording, videos in recordings.items():
        footage = []
        for camera in cameras:
            if (video := videos.get(camera.name)) or camera.source is None:
                name = video_id(video) if video else recording
                tracks = camera.tracks_of([name], alone=len(recordings) == 1).get(name)
                places = camera.places(video, tracks, subjects)
                delay = delay_of(start, [recording], camera.name)
                footage.append(Footage(camera, video, delay, places, {}))
        if not any(each.places or each.camera.lines for each in footage):
            raise InputError(
                f"The tracks show no one in {recording!r}. Name each file after its video."
            )
        yield recording, footage


def people_in(footage: Sequence[Footage]) -> list[str]:
    """The subjects of one recording's `footage`; none, if it is all of whole frames."""
    people = list(dict.fromkeys(n for each in footage for n in each.places if n != ANYONE))
    for each in footage:
        if ANYONE in each.places:
            check_own_picture(people, each.video)
    return people


def unlabelled_episodes(recording: str, footage: Sequence[Footage], until: float) -> list[Episode]:
    """An episode for each person in one `recording`, as far as `until`."""
    people = people_in(footage)
    ids = {f"{recording}{SUBJECT_MARK}{name}": name for name in people}
    subjects = ids if len(people) > 1 else {recording: next(iter(people), None)}
    episodes = {
        key: UnlabelledEpisode(
            key, None, 0.0, complete=False, subject=name, recording=name and recording
        )
        for key, name in subjects.items()
    }
    owned = []
    for each in footage:
        names = {key: ANYONE if ANYONE in each.places else name for key, name in subjects.items()}
        if owners := {key: n for key, n in names.items() if n is not None and n in each.places}:
            owned.append(each._replace(owners=owners))
    return with_footage(episodes, owned, until)[0]
