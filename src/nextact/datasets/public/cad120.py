"""CAD-120: four people do ten household activities, each a run of sub-activities."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from nextact.datasets.base import Split
from nextact.datasets.benchmark import Benchmark, BenchmarkOptions, DatasetSummary, PublishedRow
from nextact.datasets.clips import Clip, ClipSource, Video, by_video, clip_of_frames
from nextact.datasets.parsing import parse_json, parse_lines
from nextact.tasks import PerFrame, Protocol
from nextact.timeline import Episode, Stream, StreamDescription
from nextact.timeline.entities import ENTITIES, EntityLayout
from nextact.utils.arrays import Floats

POSITION = 140
FRAME_RATE, PICTURE = 30, (640, 480)
# The streams take every third frame.
STRIDE = 3
SUB_ACTIVITIES = (
    "reaching", "moving", "pouring", "eating", "drinking", "opening", "placing", "closing", "null",
    "cleaning",
)  # fmt: skip
AFFORDANCES = (
    "movable", "stationary", "reachable", "pourable", "pourto", "containable", "drinkable",
    "openable", "placeable", "closeable", "cleanable", "cleaner",
)  # fmt: skip
BODY = "head_1", "hand_1", "hand_2"
LAYOUT = EntityLayout(12, (
    "head", "hand", "apple", "book", "bottle", "bowl", "box", "cloth", "cup", "medicine-box",
    "microwave", "plate", "remote",
))  # fmt: skip
# In a skeleton's row, after the frame: 11 joints of 14 values, of which the position is the 11th
# to 13th, and 4 joints of 4 values that begin with it.
JOINT_COLUMNS = np.r_[11:155:14, 155:171:4][:, None] + np.arange(3)


def _atcrf(paper: str, *top3: float) -> PublishedRow:
    scores = dict(zip(("top3@1", "top3@3", "top3@10"), top3, strict=True))
    apart = (
        "Its three answers are whole futures, and the moments that it was asked at are not known"
    )
    source = f"Koppula and Saxena, {paper}, abstract"
    return PublishedRow("short-term", f"ATCRF ({paper})", scores, source, apart=apart)


class CAD120(ClipSource):
    """Household activities. An episode is a video, and each of four folds holds out one person.

    Every 0.5 s, it asks which sub-activity is under way 1, 3 and 10 s ahead. The headline is top-3
    accuracy at 1 s. It ranks only the sub-activities, and is scored only where one is under way.
    Three of ten classes is a wide net, so compare any score with `prior`.

    ATCRF's three answers are whole futures, and the moments at which it was asked are not known, so
    its results are not strictly comparable. The reader has been run on labels rebuilt in the
    authors' layout and on EVAR's boxes, but not on the authors' `labeling.txt` or skeletons.

    - Files: `Subject*_annotations/`, and for boxes EVAR's `annotations/all/`.
    - Streams: `entities`, with the head, hands and objects, at 10 rows a second. On request there
      are `skeleton`, and `affordances`, which are true labels of the sub-activity under way.
    """

    name = "cad120"
    survey_row = DatasetSummary(
        "CAD-120",
        2013,
        "exo",
        "",
        "1191",
        "124",
        "10",
        ("rgb", "depth", "labels", "poses", "objects"),
    )
    benchmarks = (
        Benchmark(
            "short-term", "top-3 accuracy 1, 3 and 10 s ahead, on new people", published=True
        ),
    )
    published_results = (
        _atcrf("TPAMI 2016", 84.1, 74.4, 62.2),
        _atcrf("RSS 2013", 75.4, 69.2, 58.1),
    )
    annotation_streams = (ENTITIES,)
    further_streams = ("skeleton", "affordances")
    label_streams = ("affordances",)
    gated = (
        "Get the four Subject*_annotations.tar.gz from pr.cs.cornell.edu/humanactivities, and for "
        "boxes annotations.zip from github.com/visiontao/evar, and unpack them there"
    )

    def read_videos(self) -> Mapping[str, Video]:
        videos = {}
        for name, (file, rows) in self._labelled.items():
            person = file.parent.parent.name.removesuffix("_annotations")
            videos[name] = Video([clip for clip, _ in rows], None, file.parent.name, person)
        return videos

    def actions(self) -> tuple[str, ...]:
        return SUB_ACTIVITIES

    def splits(self) -> list[Split]:
        people = by_video((str(video.group), name) for name, video in self.videos.items())
        return [self.holding_out(person, names) for person, names in sorted(people.items())]

    def protocols(self, options: BenchmarkOptions) -> list[Protocol]:
        return [PerFrame((1.0, 3.0, 10.0), step=0.5, headline="top3", name="short-term")]

    def annotation_stream(self, episode: Episode, name: str) -> Stream:
        labels, rows = self._labelled[episode.id]
        if name == ENTITIES:
            file = f"*/all/{episode.group}/{episode.goal}/{episode.id}.json"
            stream = parse_json(self.path(file), _entities)
        elif name == "skeleton":
            file = str(labels.with_name(f"{episode.id}.txt").relative_to(self.folder))
            stream = _skeleton(self.path(file))
        else:
            shown = [[affordance in each for affordance in AFFORDANCES] for _, each in rows]
            description = StreamDescription("affordances", columns=AFFORDANCES)
            values = np.array([[False] * len(AFFORDANCES), *shown], np.float32)
            times = _times(round(episode.duration * FRAME_RATE))
            begun = np.searchsorted([clip.start for clip, _ in rows], times, side="right")
            stream = Stream(times, values[begun], description)
        return stream.until(episode.duration)

    @cached_property
    def _labelled(self) -> dict[str, tuple[Path, list[tuple[Clip, list[str]]]]]:
        """Each video's file, and its sub-activities with the affordance of each object."""

        def row(line: str) -> tuple[str, tuple[Clip, list[str]]]:
            video, first, last, action, *affordances = line.split(",")
            return video, (clip_of_frames(action, first, last, FRAME_RATE), affordances)

        pattern = "Subject*_annotations/*/labeling.txt"
        files = sorted(self.path(pattern, f"*/{pattern}").parents[2].glob(pattern))
        return {v: (f, rows) for f in files for v, rows in by_video(parse_lines(f, row)).items()}


def _times(frames: int) -> Floats:
    return np.arange(STRIDE, frames + 1, STRIDE) / FRAME_RATE


def _entities(file: Any) -> Stream:
    """A box is its left, top, width and height, and has no size where its object is out of view."""
    tracks = {each["obj_id"]: each["loc_list"] for each in file["locations"]}
    names = [*BODY, *(name for name in tracks if name not in BODY)]
    boxes = np.array([tracks[name][STRIDE - 1 :: STRIDE] for name in names], float).swapaxes(0, 1)
    corners = np.dstack([boxes[..., :2], boxes[..., :2] + boxes[..., 2:]]) / (PICTURE * 2)
    corners[(boxes[..., 2:] <= 0).any(axis=2)] = np.nan
    kinds = [name.rpartition("_")[0] for name in names]
    return LAYOUT.stream(_times(len(boxes) * STRIDE), corners, kinds, fixed=len(BODY))


def _skeleton(path: Path) -> Stream:
    """The 15 joints in metres from the camera."""

    def row(line: str) -> Floats | None:
        cells = line.rstrip(",").split(",")
        return None if line == "END" else np.array(cells, np.float32)[np.r_[0, JOINT_COLUMNS.flat]]

    rows = np.array([r for r in parse_lines(path, row) if r is not None and r[0] % STRIDE == 0])
    description = StreamDescription("keypoints", JOINT_COLUMNS.shape, ("x", "y", "z"))
    return Stream(rows[:, 0].astype(float) / FRAME_RATE, rows[:, 1:] / 1000, description)
