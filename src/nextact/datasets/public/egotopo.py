"""Ego-Topo's splits of EK55 and EGTEA, which keep each video on one side."""

from collections.abc import Callable, Iterable, Mapping
from typing import ClassVar

from nextact.datasets.benchmark import Benchmark
from nextact.datasets.clips import Clip, ClipSource, Video, by_video
from nextact.datasets.parsing import parse_lines
from nextact.tasks import Occurs, Protocol, Subset
from nextact.timeline import Episode

EGO_TOPO = "ego-topo"
FUTURE_VERBS = Benchmark(
    "long-term",
    "mAP of the verbs still to come, on Ego-Topo's split",
    published=True,
    variant=EGO_TOPO,
)


class EgoTopoSource(ClipSource):
    """A dataset that has the variant "ego-topo", whose files count frames at `fps`."""

    fps: ClassVar[float]

    def ego_topo_videos(self, action_of: Callable[[int, int], str]) -> Mapping[str, Video]:
        """Read `video start end verb noun` rows. A video of no listed length ends with them."""

        def row(line: str) -> tuple[str, Clip]:
            video, start, end, verb, noun = line.split()
            action = action_of(int(verb), int(noun))
            return video.rpartition("/")[2], Clip(
                action, int(start) / self.fps, int(end) / self.fps
            )

        def length(line: str) -> tuple[str, float]:
            video, frames = line.split()
            return video.rpartition("/")[2], int(frames) / self.fps

        videos = {}
        for side in ("train", "val"):
            rows = parse_lines(self.path(f"{EGO_TOPO}/split/{side}_S1.csv"), row)
            listed = self.folder / EGO_TOPO / "split" / f"{side}_S1_nframes.csv"
            lengths = dict(parse_lines(listed, length)) if listed.exists() else {}
            for name, clips in by_video(rows).items():
                videos[name] = Video(clips, lengths.get(name), subset=side)
        return videos

    def future_verbs(self, verbs: list[str]) -> Protocol:
        """Ego-Topo's protocol, which also scores the many-shot `verbs` and the rest apart."""
        path = self.path(f"{EGO_TOPO}/annotations/*_many_shot_verbs.csv")
        cells = parse_lines(path, lambda line: line.partition(",")[0])
        frequent = {verbs[int(cell)] for cell in cells if cell.isdecimal()}
        rare = set(verbs) - frequent
        subsets = Subset("frequent", {"verb": frequent}), Subset("rare", {"verb": rare})
        return Occurs(part="verb", fps=self.fps, at_least=3, finished_only=True, subsets=subsets)

    def query_mismatch(self, tested: Iterable[Episode]) -> str | None:
        if self.variant == EGO_TOPO and any(self.videos[e.id].duration is None for e in tested):
            return "The videos' lengths are not listed, so they are cut at other moments."
        return None
