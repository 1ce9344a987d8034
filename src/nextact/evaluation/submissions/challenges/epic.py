"""The action anticipation challenges of EPIC-KITCHENS 55 and 100."""

from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import msgspec
import numpy as np
from msgspec.structs import astuple

from nextact import metrics
from nextact.datasets.public.epic import EK100
from nextact.errors import InputError, by_interface
from nextact.evaluation.submissions.challenge import (
    ONE_A_LINE,
    VALIDATION,
    Challenge,
    ChallengeQuery,
    Entries,
    Predictions,
    array_of,
    decode,
)
from nextact.forecasts.decoding import favour_rare
from nextact.tasks import Anchored, Classes, Query
from nextact.utils.arrays import Bools, Floats, Ints

GAP = 1.0
ACTIONS = 100
PARTS = ("verb", "noun", "action")
# JSON has no minus infinity, so this stands for the logarithm of zero.
LOWEST = -1e30

Level = Annotated[int, msgspec.Meta(ge=0, le=5)]


class _File55(msgspec.Struct):
    version: Literal["0.1"]
    challenge: Literal["action_anticipation"]
    results: Entries


class _File100(msgspec.Struct):
    version: Literal["0.2"]
    challenge: Literal["action_anticipation"]
    sls_pt: Level
    sls_tl: Level
    sls_td: Level
    results: Entries


class EpicChallenge(Challenge):
    """Scores for every verb and noun, and for 100 actions, 1 s before each action starts."""

    protocol = Anchored((GAP,))
    file: ClassVar[type[_File55 | _File100]]
    version: ClassVar[str]
    # Whether rare classes count as much as common ones, so that a ranking should favour them.
    by_mean_recall: ClassVar[bool] = False

    def queries(self, split: str) -> list[ChallengeQuery]:
        videos = self.videos(split).items()
        return [ChallengeQuery(c.id, name, (), [c]) for name, video in videos for c in video.clips]

    def model_query(self, query: ChallengeQuery) -> Query:
        now = Anchored().cut(np.array([query.asked[0].start]), GAP)
        return Query(query.id, query.video, float(now[0]), None, {"offset": GAP})

    def row(self, prediction: Floats, classes: Classes) -> Predictions:
        pairs = self.pairs_of(classes.actions.names)
        counts = classes.counts if self.by_mean_recall else None

        def logits(ids: Ints, size: int) -> Floats:
            probabilities = np.bincount(ids, prediction, size).astype(float)
            if counts is not None:
                probabilities = favour_rare(probabilities, np.bincount(ids, counts, size))
            with np.errstate(divide="ignore"):
                return np.asarray(np.log(probabilities))

        row = dict(zip(PARTS, map(logits, pairs.T, self._sizes), strict=False))
        actions = logits(np.arange(len(pairs)), len(pairs))
        best = np.argsort(-actions, kind="stable")[:ACTIONS]
        return {**row, "action": actions[best], "pairs": pairs[best]}

    def header(self, split: str, sls: Sequence[int] | None) -> dict[str, object]:
        return {"version": self.version, "challenge": "action_anticipation"}

    def document(self, rows: Predictions, header: Mapping[str, object]) -> object:
        tables = {
            part: _finite(array_of(rows, part, (size,), "fiu"), part).tolist()
            for part, size in zip(PARTS, self._sizes, strict=False)
        }
        verb, noun, entry = _structs(*self._sizes)
        actions = self._actions(rows) if "action" in rows else [None] * len(rows["ids"])
        results = {
            name: entry(verb(*verbs), noun(*nouns), action)
            for name, verbs, nouns, action in zip(
                rows["ids"].tolist(), *tables.values(), actions, strict=True
            )
        }
        return {**header, "results": results}

    def entries(self, content: bytes, path: Path) -> Entries:
        fields = ", ".join(self.file.__struct_fields__)
        rule = f"A file of {self.source.name} has version {self.version} and the keys {fields}."
        return decode(content, self.file, path, f"{rule} {ONE_A_LINE}").results

    def read(self, rows: Mapping[str, msgspec.Raw], path: Path) -> Predictions:
        verbs, nouns = self._sizes
        rule = f"Score each verb from 0 to {verbs - 1} and each noun from 0 to {nouns - 1}."
        kind = _structs(verbs, nouns)[2]
        table = {
            part: np.empty((len(rows), size))
            for part, size in (("verb", verbs), ("noun", nouns), ("action", ACTIONS))
        }
        pairs, counts = np.empty((len(rows), ACTIONS), np.intp), set()
        number = cache(self._pair_number)
        for row, (name, content) in enumerate(rows.items()):
            entry = decode(content, kind, f"{path}, id {name}", rule)
            table["verb"][row], table["noun"][row] = astuple(entry.verb), astuple(entry.noun)
            counts.add(count := None if entry.action is None else len(entry.action))
            if count not in (None, ACTIONS) or len(counts) > 1:
                raise InputError(
                    f"{path}, id {name}: {count or 'no'} actions are scored. Score exactly "
                    f"{ACTIONS} for every id, or leave them out for all."
                )
            if count:
                table["action"][row] = list(entry.action.values())
                pairs[row] = list(map(number, entry.action))
                if pairs[row].min() < 0:
                    raise InputError(
                        f"{path}, id {name}: {list(entry.action)[pairs[row].argmin()]!r} is no "
                        f'action. Give "verb,noun", below {verbs} and {nouns}.'
                    )
        return {**table, "pairs": pairs} if ACTIONS in counts else {p: table[p] for p in PARTS[:2]}

    def _labels(self, queries: list[ChallengeQuery]) -> dict[str, Ints]:
        verbs, nouns = self.pairs_of(tuple(q.asked[0].action for q in queries)).T
        return {"verb": verbs, "noun": nouns, "action": verbs * self._sizes[1] + nouns}

    def _hits(self, labels: Mapping[str, Ints], rows: Predictions, part: str, k: int) -> Floats:
        if part != "action":
            return metrics.top_k_hits(labels[part], rows[part], k)
        if part in rows:
            return metrics.top_k_hits(rows["pairs"] == labels[part][:, None], rows[part], k)
        return metrics.pair_top_k_hits(
            labels["verb"], labels["noun"], rows["verb"], rows["noun"], k
        )

    def _actions(self, rows: Predictions) -> list[dict[str, float]]:
        """Each row's best pairs. If there are too few, others fill up at the lowest score."""
        scores = _finite(array_of(rows, "action", (None,), "fiu"), "action")
        if "pairs" in rows and rows["pairs"].ndim == 2:
            rows = {
                **rows,
                "pairs": np.broadcast_to(rows["pairs"], (len(scores), *rows["pairs"].shape)),
            }
        pairs = array_of(rows, "pairs", (scores.shape[1], 2), "iu")
        actions = []
        for row, named in zip(scores, pairs, strict=True):
            best = np.argsort(-row, kind="stable")[:ACTIONS]
            keys = (f"{verb},{noun}" for verb, noun in named[best].tolist())
            scored = dict(zip(keys, row[best].tolist(), strict=True))
            if len(scored) < len(best):
                raise InputError("The predictions' 'pairs' lists a pair twice. List each once.")
            others = ("{},{}".format(*pair) for pair in np.ndindex(self._sizes))
            while len(scored) < ACTIONS:
                scored.setdefault(next(others), LOWEST)
            actions.append(scored)
        return actions

    def _pair_number(self, key: str) -> int:
        verb, _, noun = (text.strip() for text in key.partition(","))
        verbs, nouns = self._sizes
        known = verb.isdecimal() and noun.isdecimal() and int(verb) < verbs and int(noun) < nouns
        return int(verb) * nouns + int(noun) if known else -1

    @cached_property
    def _sizes(self) -> tuple[int, int]:
        return len(self.source.verbs), len(self.source.nouns)


class EK55Challenge(EpicChallenge):
    """Scored by accuracy, on seen (s1) and unseen (s2) kitchens."""

    measure = "top-1 and top-5 accuracy, in percent"
    headline = "action_top5"
    file = _File55
    version = "0.1"

    def score(self, queries: list[ChallengeQuery], rows: Predictions) -> dict[str, float]:
        labels = self._labels(queries)
        return {
            f"{part}_top{k}": float(self._hits(labels, rows, part, k).mean())
            for k in (1, 5)
            for part in PARTS
        }


class EK100Challenge(EpicChallenge):
    """Scored by mean recall, also on unseen participants and on tail classes."""

    measure = "mean top-5 recall, in percent"
    headline = "action_recall5"
    file = _File100
    version = "0.2"
    by_mean_recall = True

    source: EK100

    def score(self, queries: list[ChallengeQuery], rows: Predictions) -> dict[str, float]:
        labels = self._labels(queries)
        hits = {part: self._hits(labels, rows, part, 5) for part in PARTS}
        people = [query.video.partition("_")[0] for query in queries]
        unseen = np.isin(people, list(self.source.unseen_participants()))
        actions = [query.asked[0].action for query in queries]
        names = {part: [of[a] for a in actions] for part, of in self.source.parts().items()}
        names["action"] = actions
        tail = {part: np.isin(names[part], list(rare)) for part, rare in self.source.tail().items()}
        subsets: dict[str, Mapping[str, Bools]] = {
            "": dict.fromkeys(PARTS, np.ones(len(queries), bool)),
            "unseen_": dict.fromkeys(PARTS, unseen),
            "tail_": tail,
        }
        return {
            f"{prefix}{part}_recall5": metrics.class_mean(labels[part][kept], hits[part][kept])
            for prefix, subset in subsets.items()
            for part, kept in subset.items()
        }

    def header(self, split: str, sls: Sequence[int] | None) -> dict[str, object]:
        if sls is None and split == VALIDATION:
            sls = 0, 0, 0
        if sls is None or len(sls) != 3 or not all(level in range(6) for level in sls):
            example = by_interface(python="sls=(1, 4, 3)", command="--sls 1 4 3")
            raise InputError(
                "An entry declares its supervision: pretraining, labels and data, each from 0 to "
                f"5. Give the three levels, as in {example}."
            )
        levels = zip(("sls_pt", "sls_tl", "sls_td"), map(int, sls), strict=True)
        return {**super().header(split, sls), **dict(levels)}


@cache
def _structs(verbs: int, nouns: int) -> tuple[Any, Any, Any]:
    """A row's types. With one field a class, the decoder checks a row as it reads it."""

    def scores(size: int) -> Any:
        fields = [(f"_{number}", float) for number in range(size)]
        return msgspec.defstruct(
            "Scores", fields, rename=lambda f: f[1:], forbid_unknown_fields=True
        )

    verb, noun = scores(verbs), scores(nouns)
    fields: Any = [("verb", verb), ("noun", noun), ("action", dict[str, float] | None, None)]
    return verb, noun, msgspec.defstruct("Entry", fields, omit_defaults=True)


def _finite(scores: Floats, name: str) -> Floats:
    if not (scores < np.inf).all():
        raise InputError(f"The predictions' {name!r} holds NaN or infinity. Give finite scores.")
    return np.maximum(scores, LOWEST, dtype=float)
