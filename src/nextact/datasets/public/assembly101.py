"""Assembly101: people take toy vehicles apart and put them together, with no instructions."""

import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from nextact.datasets.base import Split
from nextact.datasets.benchmark import Benchmark, BenchmarkOptions, PublishedRow
from nextact.datasets.clips import Clip, ClipSource, Video, by_video, clip_of
from nextact.datasets.parsing import matched, parse_lines, parse_table, published_layout
from nextact.datasets.public.epic import anticipation, each_part
from nextact.tasks import Protocol

POSITION = 26
FRAME_RATE = 30
_VERB_AND_NOUN = re.compile(
    r"(pick up|put down|tilt \w+|position screw on|remove screw from|attempt to \w+|\S+) "
    r"(.+?)(?: with .+| to other hand)?"
)
_SEQUENCE = re.compile(r".*action_both_(\d+)-.*")
_GET_COARSE = "Get the folder coarse-annotations from where github.com/assembly-101 links to"


class Assembly101(ClipSource):
    """People build toy vehicles. An episode is a sequence, and its group is the person.

    The variant "fine" has the actions of the anticipation benchmark. Each of its 13,349 validation
    actions is asked about once, for all its cameras. The variant "coarse" has the coarse actions.
    The variant "mistakes" has five folds of our own, and actions such as "attach wheel: mistake".

    The reader has been run on VLMAH's copy and on the mistakes, but not on `CSVs/` or the coarse
    labels.

    - Files: `CSVs/train.csv` and `CSVs/validation_challenge.csv`, or VLMAH's copy in `vlmah/`;
      `mistake-detection/annots/`; and `coarse-annotations/`, from the authors' Google Drive.
    """

    name = "assembly101"
    survey_row = "Assembly101"
    benchmarks = (
        Benchmark(
            "short-term",
            "top-5 recall 1 s before each action",
            published=True,
            queries=13_349,
            variant="fine",
        ),
    )
    meaningless = ("goal",), "many of its held-out toys are in no training video"
    variants = ("fine", "coarse", "mistakes")
    published_results = (
        PublishedRow(
            "short-term",
            "TempAgg",
            dict(zip(each_part("{}_recall5"), (8.53, 59.11, 26.27), strict=True)),
            "README of assembly-101/assembly101-action-anticipation",
            split="fine",
            note="Validation, with the scores of all views averaged",
        ),
    )

    def read_videos(self) -> Mapping[str, Video]:
        read = {"fine": self._fine, "coarse": self._coarse, "mistakes": self._mistakes}
        videos = {}
        for side in ("train",) if self.variant == "mistakes" else ("train", "val"):
            for name, clips in read[str(self.variant)](side).items():
                with published_layout(self.folder):
                    (person,) = matched(_SEQUENCE, name)
                videos[name] = Video(clips, group=person, subset=side)
        return videos

    def parts(self) -> dict[str, dict[str, str]]:
        parts: dict[str, dict[str, str]] = {}
        for action in {clip.action for video in self.videos.values() for clip in video.clips}:
            for part, value in (self._stated_parts.get(action) or _parts_in(action)).items():
                parts.setdefault(part, {})[action] = value
        return parts

    def notes(self) -> list[str]:
        if self.variant != "fine" or self._stated_parts:
            return []
        return [
            "VLMAH's copy states no verbs and nouns, so they are taken from the actions' names."
        ]

    def splits(self) -> list[Split]:
        return self.own_folds() if self.variant == "mistakes" else super().splits()

    def protocols(self, options: BenchmarkOptions) -> list[Protocol]:
        return [anticipation(options, self.clips(), 1.0, "recall5")]

    @cached_property
    def _stated_parts(self) -> dict[str, dict[str, str]]:
        """The verb and noun of each action, as the authors' files are read."""
        return {}

    def _fine(self, side: str) -> dict[str, list[Clip]]:
        def row(cells: dict[str, str]) -> tuple[str, Clip]:
            # The authors' loader goes by position too.
            _, video, start, end, _, _, _, action, verb, noun, *_ = cells.values()
            self._stated_parts[action] = {"verb": verb, "noun": noun}
            return video.partition("/")[0], _clip(action, start, end)

        name = {"train": "train", "val": "validation_challenge"}[side]
        path = self.path(f"CSVs/{name}.csv", f"vlmah/assembly101_anticipation_{name}_sorted.csv")
        if path.parent.name == "vlmah":
            return by_video(parse_lines(path, _vlmah_row))
        # Each row is there once for every camera.
        return by_video(dict.fromkeys(parse_table(path, row)))

    def _coarse(self, side: str) -> dict[str, list[Clip]]:
        def row(line: str) -> Clip:
            start, end, action = line.split(maxsplit=2)
            return _clip(action, start, end)

        def listed(file: str) -> Path:
            return self.path(f"coarse-annotations/{file}", remedy=_GET_COARSE)

        def first_word(line: str) -> str:
            return line.split()[0]

        return {
            file.removesuffix(".txt"): parse_lines(listed(f"coarse_labels/{file}"), row)
            for half in ("assembly", "disassembly")
            for file in parse_lines(
                listed(f"coarse_splits/{side}_coarse_{half}.txt"), first_word, may_be_empty=True
            )
        }

    def _mistakes(self, side: str) -> dict[str, list[Clip]]:
        def row(line: str) -> Clip:
            start, end, verb, this, _, outcome, *_ = line.split(",")
            return _clip(f"{verb} {this}: {outcome}", start, end)

        files = sorted(self.path("mistake-detection/annots").glob("*.csv"))
        return {file.stem: parse_lines(file, row) for file in files}


def _clip(action: str, start: str, end: str) -> Clip:
    return clip_of(action, int(start) / FRAME_RATE, int(end) / FRAME_RATE)


def _parts_in(action: str) -> dict[str, str]:
    step, _, outcome = action.partition(": ")
    verb, noun = matched(_VERB_AND_NOUN, step)
    return {"verb": verb, "noun": noun} | ({"outcome": outcome} if outcome else {})


def _vlmah_row(line: str) -> tuple[str, Clip]:
    sequence, _, action, start, end = line.split(",")
    return sequence, _clip(action.replace("_", " "), start, end)
