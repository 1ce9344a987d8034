"""VIRAT Ground 2.0: fixed cameras over car parks, with twelve kinds of event."""

from collections.abc import Mapping
from pathlib import Path

from nextact.datasets.base import Split
from nextact.datasets.benchmark import NO_PROCEDURE, Benchmark
from nextact.datasets.clips import Clip, ClipSource, Video, frame_edges
from nextact.datasets.parsing import parse_lines

POSITION = 180
EVENTS = dict(enumerate((
    "load a vehicle", "unload a vehicle", "open a trunk", "close a trunk", "get into a vehicle",
    "get out of a vehicle", "gesture", "dig", "carry", "run", "enter a facility", "exit a facility",
), 1))  # fmt: skip
SUFFIX = ".viratdata.events.txt"


class VIRAT(ClipSource):
    """Fixed cameras over car parks. An episode is a video, in five folds of our own, by scene.

    The labels count frames, so reading them needs the videos and the extra `video`. This reader
    follows the authors' format, and has not been run on the real files.

    - Files: `annotations/` and `videos_original/`.
    """

    name = "virat"
    survey_row = "VIRAT"
    benchmarks = (Benchmark("next-action", "the next event and when it starts, in new scenes"),)
    meaningless = NO_PROCEDURE
    gated = "Accept the terms at viratdata.org, and put annotations/ and videos_original/ there"

    def read_videos(self) -> Mapping[str, Video]:
        files = sorted(f for f in self.path("annotations").glob(f"*{SUFFIX}") if f.is_file())
        return {file.name.removesuffix(SUFFIX): self._video(file) for file in files}

    def actions(self) -> list[str]:
        return list(EVENTS.values())

    def splits(self) -> list[Split]:
        return self.own_folds()

    def _video(self, file: Path) -> Video:
        name = file.name.removesuffix(SUFFIX)
        edges = frame_edges(self.path(f"videos_original/{name}.*"))

        def row(line: str) -> Clip:
            event, kind, _, first, last, *_ = line.split()
            start, end = (edges[min(n, len(edges) - 1)] for n in (int(first), int(last) + 1))
            return Clip(EVENTS[int(kind)], start, end, f"{name}#{event}")

        # An event has a row for each of its frames. VIRAT_S_050201 is of the scene 0502.
        return Video(
            list(dict.fromkeys(parse_lines(file, row, may_be_empty=True))),
            edges[-1],
            group=name[8:12],
        )
