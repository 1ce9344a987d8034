"""Ego4D's long-term anticipation challenge."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from nextact import metrics
from nextact.datasets.clips import VERB_AND_NOUN
from nextact.datasets.public.ego4d import CANDIDATES, SEEN, STEPS
from nextact.evaluation.submissions.challenge import (
    Challenge,
    ChallengeQuery,
    Entries,
    Predictions,
    array_of,
    decode,
)
from nextact.tasks import Classes, Query, Sequences
from nextact.timeline import Segments


class Ego4DChallenge(Challenge):
    """Five lists of the next 20 verbs and nouns, after each run of eight actions."""

    protocol = Sequences(STEPS, CANDIDATES, history=SEEN)
    measure = "edit distance at 20 actions and its area, times 100; lower is better"
    headline = "action_ed"

    def queries(self, split: str) -> list[ChallengeQuery]:
        return [
            ChallengeQuery(
                clips[cut - 1].id, name, clips[cut - SEEN : cut], clips[cut : cut + STEPS]
            )
            for name, (clips, *_) in self.videos(split).items()
            for cut in range(SEEN, len(clips) - STEPS + 1)
        ]

    def expected(
        self, queries: list[ChallengeQuery], given: Collection[str]
    ) -> list[ChallengeQuery]:
        """The official loader once left out each clip's last window. A file may leave out all."""
        last = set({query.video: query.id for query in queries}.values())
        older = [query for query in queries if query.id not in last]
        return older if older and last.isdisjoint(given) else queries

    def model_query(self, query: ChallengeQuery) -> Query:
        seen = Segments((c.action, c.start, max(c.start, c.end)) for c in query.seen).ties_by_name()
        last = query.seen[-1]
        return Query(query.id, query.video, max(last.start, last.end), None, labels=seen)

    def row(self, prediction: list[list[str]], classes: Classes) -> Predictions:
        """The format has no short list, so one is filled with its last action, or else class 0."""
        lists = ((prediction or [[]]) * CANDIDATES)[:CANDIDATES]
        known = (classes.actions.encode(names).tolist() or [0] for names in lists)
        numbers = [(listed + listed[-1:] * STEPS)[:STEPS] for listed in known]
        pairs = self.pairs_of(classes.actions.names)[numbers]
        return {"verb": pairs[..., 0], "noun": pairs[..., 1]}

    def document(self, rows: Predictions, header: Mapping[str, object]) -> object:
        verbs, nouns = (
            array_of(rows, part, (CANDIDATES, STEPS), "iu").tolist() for part in VERB_AND_NOUN
        )
        return {
            name: {"verb": verb, "noun": noun}
            for name, verb, noun in zip(rows["ids"].tolist(), verbs, nouns, strict=True)
        }

    def entries(self, content: bytes, path: Path) -> Entries:
        return decode(content, Entries, path, "Map each id to its verbs and nouns.")

    def read(self, rows: Mapping[str, msgspec.Raw], path: Path) -> Predictions:
        fields = [("verb", _lists(self.source.verbs)), ("noun", _lists(self.source.nouns))]
        kind = msgspec.defstruct("Entry", fields)
        rule = f"Give {CANDIDATES} lists of {STEPS} ids from the taxonomy, for verb and for noun."
        table = {part: np.empty((len(rows), CANDIDATES, STEPS), np.int32) for part in VERB_AND_NOUN}
        for row, (name, content) in enumerate(rows.items()):
            entry = decode(content, kind, f"{path}, id {name}", rule)
            table["verb"][row], table["noun"][row] = msgspec.structs.astuple(entry)
        return table

    def score(self, queries: list[ChallengeQuery], rows: Predictions) -> dict[str, float]:
        actions = tuple(clip.action for query in queries for clip in query.asked)
        verbs, nouns = self.pairs_of(actions).T.reshape(2, len(queries), STEPS)
        size = len(self.source.nouns)
        distances = {
            "verb": metrics.edit_distances(verbs, rows["verb"]),
            "noun": metrics.edit_distances(nouns, rows["noun"]),
            "action": metrics.edit_distances(
                verbs * size + nouns, rows["verb"] * size + rows["noun"]
            ),
        }
        return {f"{part}_ed": float(d[:, -1].mean()) for part, d in distances.items()} | {
            f"{part}_aued": metrics.area_under_edit_distance(d) for part, d in distances.items()
        }


def _lists(classes: list[str]) -> Any:
    number = Annotated[int, msgspec.Meta(ge=0, lt=len(classes))]
    steps = Annotated[list[number], msgspec.Meta(min_length=STEPS, max_length=STEPS)]
    return Annotated[list[steps], msgspec.Meta(min_length=CANDIDATES, max_length=CANDIDATES)]
