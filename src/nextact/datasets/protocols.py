"""Protocols that ask about a dataset's rows as published, where its episodes would differ."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from nextact.datasets.clips import Clip
from nextact.tasks import Anchored, Anchors, Planning
from nextact.tasks.planning import End
from nextact.timeline import Episode, Segment

# The offsets at which the field scores the task fixed-interval.
QUARTER_SECONDS = (0.25, 0.5, 0.75, 1.0, 1.25, 1.5, 1.75, 2.0)


@dataclass(frozen=True)
class ListedActions(Anchored):
    """Asks about the published rows, under their own ids, where an episode has them listed.

    `table` names the scores that papers show for one offset.
    """

    clips: Mapping[str, Sequence[Clip]] = field(default_factory=dict, repr=False)
    table: tuple[str, ...] = ()

    def columns(self) -> list[str]:
        return list(self.table) if self.table and len(self.offsets) == 1 else super().columns()

    def anchors(self, episode: Episode) -> Anchors:
        if episode.id not in self.clips:
            return super().anchors(episode)
        # The files are not in order of time, and a model answers quickest if it is asked in order.
        clips = sorted(self.clips[episode.id], key=lambda clip: clip.start)
        starts = np.array([clip.start for clip in clips])
        ids = [clip.id for clip in clips]
        return Anchors([clip.action for clip in clips], starts, ids if all(ids) else None)


@dataclass(frozen=True)
class ListedPlans(Planning):
    """Slides over the steps in the order of their file, as all the published code does.

    `pad` fills a video that is too short with its first step, as some of that code does.
    """

    clips: Mapping[str, Sequence[Clip]] = field(default_factory=dict, repr=False)
    pad: bool = False

    def sequence(self, episode: Episode) -> Sequence[Segment]:
        steps = [Segment(*clip[:3]) for clip in self.clips[episode.id]]
        return steps[:1] * (self.steps - len(steps)) * self.pad + steps

    def observe(self, episode: Episode, start: float, end: float) -> tuple[End, End]:
        return super().observe(episode, round(start), round(end))

    def columns(self) -> list[str]:
        return [*super().columns(), "bitwise_iou"]
