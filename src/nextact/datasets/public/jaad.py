"""JAAD: short clips from a dashboard camera, of pedestrians at the kerb."""

from xml.etree.ElementTree import parse

import numpy as np

from nextact.datasets.benchmark import DatasetSummary
from nextact.datasets.parsing import parse_lines, published_layout
from nextact.datasets.public.pedestrian_crossing import (
    WHETHER_IT_CROSSES,
    CrossingSource,
    PedestrianTrack,
    StreetScene,
    boxes_of,
    outcomes_of,
    picture_size,
    track_id,
    track_until,
)
from nextact.timeline.entities import EntityLayout

POSITION = 100
VEHICLE_ACTIONS = ("stopped", "moving_slow", "moving_fast", "decelerating", "accelerating")


class JAAD(CrossingSource):
    """Will a pedestrian cross? An episode is 16 boxes that end 1 to 2 s before the event.

    Each pedestrian gives 11 such windows. A window's clock starts at zero and its only label comes
    after its last box, so neither the moment of the cut nor a past label tells the answer. The
    split is the authors' default. The variant "beh" has the pedestrians with behaviour tags, and
    "all" adds bystanders.

    The headline is accuracy, beside the two constant answers, and intervals resample videos. The
    benchmark's code takes AUC from rounded predictions, so its figure stands under balanced
    accuracy.

    - Files: `annotations/`, `annotations_attributes/`, `annotations_vehicle/` and `split_ids/`.
    - Streams, at 30 rows a second: `boxes` has the corners in pixels, `motion` those less the
      window's first, and `vehicle` one of the driver's five actions. On request, `entities` has the
      pedestrian and then the others in the picture.
    """

    name = "jaad"
    survey_row = DatasetSummary(
        "JAAD", 2017, "exo", videos="346", inputs=("rgb", "labels", "people")
    )
    benchmarks = (WHETHER_IT_CROSSES._replace(queries={"beh": 1881, "all": 6732}),)
    variants = ("beh", "all")
    features_only = "JAAD has no past labels to forecast from"
    stride = 3
    # Who has behaviour tags was chosen with hindsight, so no kind tells them from bystanders.
    layout = EntityLayout(8, ("subject", "pedestrian", "group"))

    def videos_of(self, side: str) -> list[str]:
        return parse_lines(self.path(f"split_ids/default/{side}.txt"), str, may_be_empty=True)

    def read_tracks(self, video: str) -> list[PedestrianTrack]:
        path = self.folder / "annotations_attributes" / f"{video}_attributes.xml"
        with published_layout(path):
            outcomes = outcomes_of(parse(path).getroot())
        path = self.folder / "annotations_vehicle" / f"{video}_vehicle.xml"
        with published_layout(path):
            one_hot = dict(zip(VEHICLE_ACTIONS, np.eye(len(VEHICLE_ACTIONS)).tolist(), strict=True))
            frames = (frame.attrib for frame in parse(path).iter("frame"))
            vehicle = {int(frame["id"]): one_hot[frame["action"]] for frame in frames}
        path = self.folder / "annotations" / f"{video}.xml"
        tracks = []
        with published_layout(path):
            for track in parse(path).iter("track"):
                person = track_id(track)
                if person.endswith("b") or (self.variant == "all" and not person.endswith("p")):
                    boxes, outcome = boxes_of(track.iter("box")), outcomes.get(person, (False, -1))
                    tracks.append(track_until(person, boxes, vehicle, *outcome))
        return tracks

    def read_scene(self, video: str) -> StreetScene:
        path = self.folder / "annotations" / f"{video}.xml"
        with published_layout(path):
            file = parse(path).getroot()
            boxes = {track_id(track): boxes_of(track.iter("box")) for track in file.iter("track")}
            tracks = {
                n: ("group" if n.endswith("p") else "pedestrian", b) for n, b in boxes.items()
            }
            return StreetScene(tracks, picture_size(file))
