"""THUMOS14, MultiTHUMOS and TVSeries: untrimmed videos in which actions may overlap."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from nextact.datasets.base import PublishedStore, Split
from nextact.datasets.benchmark import NO_PROCEDURE, Benchmark, BenchmarkOptions
from nextact.datasets.clips import QUARTER_SECONDS, Clip, ClipSource, Video, by_video, clip_of
from nextact.datasets.parsing import parse_json, parse_lines
from nextact.tasks import PerFrame, Protocol

POSITION = 60
AMBIGUOUS = "Ambiguous"
FRAME_RATE = 24
STEP_RATE = 4
PER_FRAME = Benchmark("fixed-interval", "per-frame mAP 0.25 to 2 s ahead")


class Untrimmed(ClipSource):
    """What the three share: LSTR's features, and the per-frame protocol scored by `headline`."""

    meaningless = NO_PROCEDURE
    held_out = "test"
    stores: ClassVar = {
        "rgb": PublishedStore("rgb_kinetics_resnet50", STEP_RATE),
        "flow": PublishedStore("flow_kinetics_bninception", STEP_RATE),
    }
    headline = "map"

    def protocols(self, options: BenchmarkOptions) -> list[Protocol]:
        step, unscored = 1 / STEP_RATE, (AMBIGUOUS,)
        return [PerFrame(QUARTER_SECONDS, step, step / 2, unscored, unscored, self.headline)]


class THUMOS14(Untrimmed):
    """Sports videos. Models learn the validation videos, since the training clips are trimmed.

    Every 0.25 s of the test videos, it asks what is under way at the centre of each of the next 8
    steps. The headline is mAP, as in the survey's Table VI. Ambiguous steps are not scored. A step
    is scored only by forecasts made within its video, so a video's first steps are not scored at
    the longer offsets.

    - Files: `annotations_val/`, `annotations_test/`, `detclasslist.txt` and
      `meta/TH14_video_info.json`.
    - Streams: `rgb` in `rgb_kinetics_resnet50/`, and `flow` in `flow_kinetics_bninception/`, at 4
      rows a second.
    """

    name = "thumos14"
    survey_row = "THUMOS"
    benchmarks = (PER_FRAME._replace(published=True, queries=183_416),)

    def read_videos(self) -> Mapping[str, Video]:
        rows = [
            row
            for side in ("val", "test")
            for action in self.actions()
            for row in _class_file(self.path(f"annotations_{side}/{action}_{side}.txt"), action)
        ]
        lengths = parse_json(
            self.path("meta/TH14_video_info.json"),
            lambda videos: {name: float(video["duration"]) for name, video in videos.items()},
        )
        return _thumos_videos(rows, lengths)

    def actions(self) -> list[str]:
        return [*parse_lines(self.path("detclasslist.txt"), lambda c: c.split()[1]), AMBIGUOUS]

    def splits(self) -> list[Split]:
        tested = [name for name in self.in_subset("test") if name not in self._only_ambiguous]
        return [self.split_of("test", self.in_subset("validation"), tested)]

    def notes(self) -> list[str]:
        count = len(self._only_ambiguous)
        return [f"Test videos not scored, as all their labels are {AMBIGUOUS}: {count}."][:count]

    @cached_property
    def _only_ambiguous(self) -> set[str]:
        return {
            name
            for name in self.in_subset("test")
            if all(clip.action == AMBIGUOUS for clip in self.videos[name].clips)
        }


class TVSeries(Untrimmed):
    """Episodes of television. Models learn the authors' training and validation episodes.

    The protocol and streams are as for `thumos14`, but the headline is calibrated AP, as in the
    survey's Table VII. An episode's group is its series. This reader follows the authors' format,
    and has not been run on the real files.

    - Files: `GT-train.txt`, `GT-val.txt` and `GT-test.txt`, on request, and
      `tvseries_length_24fps.json` if you have it.
    """

    name = "tvseries"
    survey_row = "TV Series"
    benchmarks = (
        Benchmark("fixed-interval", "per-frame calibrated AP 0.25 to 2 s ahead", published=True),
    )
    headline = "cap"
    gated = (
        "Request the labels from the authors of TVSeries (De Geest et al., 2016), who ask for a "
        "signed agreement, and put GT-train.txt, GT-val.txt and GT-test.txt there"
    )

    def read_videos(self) -> Mapping[str, Video]:
        def row(line: str) -> tuple[str, Clip]:
            episode, action, start, end, *_ = line.split("\t")
            return episode, clip_of(action, start, end)

        sides = {
            side: by_video(parse_lines(self.path(f"GT-{side}.txt"), row))
            for side in ("train", "val", "test")
        }
        lengths: dict[str, float] = {}
        if (path := self.folder / "tvseries_length_24fps.json").exists():
            lengths = parse_json(path, lambda frames: {n: frames[n] / FRAME_RATE for n in frames})
        return {  # Breaking_Bad_ep1
            name: Video(clips, lengths.get(name), group=name.rpartition("_")[0], subset=side)
            for side, episodes in sides.items()
            for name, clips in episodes.items()
        }


class MultiTHUMOS(Untrimmed):
    """The videos of `thumos14`, with many more classes, and the same split, protocol and streams.

    - Files: `multithumos.json` and `multithumos_tridet.json`, or the authors' `annotations/`. The
      reader has been run only on the first two.
    """

    name = "multithumos"
    survey_row = "MultiTHUMOS"
    benchmarks = (PER_FRAME,)

    def read_videos(self) -> Mapping[str, Video]:
        path = self.path("annotations", "multithumos.json")
        if path.is_dir():
            files = sorted(path.glob("*.txt"))
            return _thumos_videos([row for f in files for row in _class_file(f, f.stem)], {})
        names = parse_json(self.path("multithumos_tridet.json"), _tridet_names)

        def videos(records: dict[str, Any]) -> dict[str, Video]:
            rows = [
                (name, clip_of(names[number - 1], start, end))
                for name, video in records.items()
                for number, start, end in video["actions"]
            ]
            return _thumos_videos(rows, {n: float(v["duration"]) for n, v in records.items()})

        return parse_json(path, videos)


def _class_file(path: Path, action: str) -> list[tuple[str, Clip]]:
    def row(line: str) -> tuple[str, Clip]:
        video, start, end = line.split()
        return video, clip_of(action, start, end)

    return parse_lines(path, row, may_be_empty=True)


def _thumos_videos(rows: list[tuple[str, Clip]], lengths: Mapping[str, float]) -> dict[str, Video]:
    return {
        name: Video(clips, lengths.get(name), subset="test" if "_test_" in name else "validation")
        for name, clips in sorted(by_video(rows).items())
    }


def _tridet_names(file: Any) -> dict[int, str]:
    videos = file["database"].values()
    return {row["label_id"]: row["label"] for video in videos for row in video["annotations"]}
