"""The people of one recording, as their file gives them."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from nextact.utils.arrays import Floats


@dataclass(frozen=True, eq=False)
class Sightings:
    """One person's boxes and keypoints, in order. NaN is what is out of view.

    Attributes:
        steps: (n,), frames from 0, or seconds.
        boxes: (n, 4), the left, top, right and bottom.
        points: The (n, 2) positions of each keypoint, by its name.
        label: What the tool calls the person's class.
        lasting: Whether each holds until the next, however long that is.
    """

    steps: Floats
    boxes: Floats
    points: Mapping[str, Floats]
    label: str = ""
    lasting: bool = False


@dataclass(frozen=True, eq=False)
class Tracks:
    """The people of one recording.

    Attributes:
        path: Their file.
        people: Each one's sightings, by the name or number that the file gives them.
        in_frames: Whether steps count frames, and not seconds.
        size: The picture's width and height in the file's coordinates, if it says.
        fps: The frame rate, if it says.
        linked: Whether the file has no ids, so that boxes were linked by their overlap.
    """

    path: Path
    people: Mapping[str, Sightings]
    in_frames: bool = True
    size: tuple[float, float] | None = None
    fps: float | None = None
    linked: bool = False

    def named(self, subjects: Collection[str | None]) -> dict[str, Sightings]:
        """The people, of whom each goes by a label that is theirs alone and one of `subjects`."""
        labels = Counter(person.label for person in self.people.values())
        free = {label for label, n in labels.items() if n == 1 and label not in self.people}
        return {
            person.label if person.label in free and person.label in subjects else name: person
            for name, person in self.people.items()
        }
