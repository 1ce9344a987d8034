"""Making a benchmark ready to run: its folds, inputs, protocols and published results."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from nextact import datasets
from nextact.datasets import Source, Split
from nextact.datasets.base import with_streams
from nextact.datasets.framewise import Framewise
from nextact.datasets.jaad import JAAD
from nextact.errors import InputError, unknown
from nextact.evaluation.benchmarks.crossing import CONSTANT_ANSWERS
from nextact.evaluation.benchmarks.references import missed_count, references
from nextact.evaluation.benchmarks.settings import Choices, Length
from nextact.evaluation.benchmarks.table import Benchmark, find
from nextact.evaluation.cross_validation import settings_for
from nextact.evaluation.folds import Fold, held_out_folds
from nextact.evaluation.query_files import write_queries
from nextact.evaluation.result import Reference, Result
from nextact.evaluation.runner import INPUTS, Entrant, run
from nextact.tasks import Protocol, Query
from nextact.timeline import Dataset, Episode
from nextact.utils.files import PathLike

# A folder of the published features, or a function that gives episodes streams of your own.
Features = PathLike | Callable[[Dataset], Dataset]

_RECOGNISED = (("breakfast", "segments"), ("50salads", "segments"), ("crosstask", "planning"))


@dataclass(frozen=True)
class Setup:
    """All that a benchmark fixes. Any model, or a file of predictions, can be scored on it."""

    benchmark: Benchmark
    title: str
    protocols: Sequence[Protocol]
    folds: Sequence[Fold]
    inputs: str
    references: Sequence[Reference]
    notes: Sequence[str]

    def run(
        self,
        models: Sequence[Any],
        settings: Mapping[str, Any],
        *,
        sample: int | None = None,
        seed: int = 0,
        keep: bool = False,
    ) -> Result:
        """Fit and score each model, or the default one if there is none."""
        models = models or [self.benchmark.model]
        entrants = [
            Entrant(model, self.inputs, own)
            for model, own in zip(models, settings_for(models, settings), strict=True)
        ]
        entrants += CONSTANT_ANSWERS * (self.benchmark.dataset == JAAD.name)
        cap = self.cap(sample)
        result = run(
            self.protocols, self.folds, entrants, title=self.title, seed=seed, cap=cap, keep=keep
        )
        return self.among_published(result)

    def write_queries(self, path: PathLike, *, sample: int | None = None, seed: int = 0) -> int:
        """Write the first protocol's queries, for `nextact score`. Returns how many there are."""
        return write_queries(
            path, self.protocols[0], self.folds,
            title=self.title, inputs=self.inputs, cap=self.cap(sample), seed=seed,
        )  # fmt: skip

    def cap(self, sample: int | None) -> int | None:
        """How many cuts to ask about: `sample`, where 0 is all, or else the benchmark's default."""
        return self.benchmark.sample if sample is None else sample

    def among_published(self, result: Result) -> Result:
        """Add the notes, and the published results if the result's first table is theirs."""
        result.notes[:0] = self.notes
        if result.rows[0].protocol is self.protocols[0]:
            sampled = result.remarks(self.protocols[0])
            apart = "Scored on every query, not on a sample" if sampled else None
            result.references = [replace(r, apart=r.apart or apart) for r in self.references]
        from_video = any(reference.inputs == "features" for reference in self.references)
        if from_video and result.rows[0].inputs == "labels":
            result.notes.append(
                "These scores are from true labels, so they are no lead over a video model."
            )
        return result


def prepare(
    dataset: str,
    task: str | None = None,
    *,
    inputs: str | None = None,
    folder: PathLike | None = None,
    variant: str | None = None,
    features: Features | None = None,
    streams: Sequence[str] = (),
    folds: Sequence[int] = (),
    validate: int = 0,
    steps: int | None = None,
    futures: int = 0,
    length: Length = "both",
    give_goal: bool = False,
    read_features: bool = True,
) -> Setup:
    """Read a dataset and set up one of its tasks. The options are those of `bench`.

    Writing queries and scoring a file run no model, so they need not `read_features`.
    """
    benchmark = find(dataset, task)
    inputs = _inputs(benchmark, inputs, bool(features or streams), validate)
    choices = Choices(benchmark.task, "features" in inputs, steps, futures, length, give_goal)
    choices.check()
    source = datasets.source(dataset, folder, variant=_variant(benchmark, variant, inputs))
    published = source.splits()
    splits = [_fold(published, number) for number in dict.fromkeys(folds)] or published
    if callable(features) and read_features:
        splits = with_streams(splits, features)
    elif not callable(features) and "features" in inputs and read_features:
        splits = source.with_features(splits, Path(features) if features else None, streams)
    notes = list(splits[0].test.notes)

    made = [fold for split in splits for fold in _folds(source, split, inputs, validate)]
    protocols = benchmark.protocols(source, choices, splits[0].train)
    tested = {name: episode for fold in made for name, episode in fold.test.items()}
    if reason := protocols[0].unsuited(splits[0].test.with_episodes(tested.values())):
        raise InputError(f"{benchmark.task} cannot be scored on {dataset}: {reason}.")
    names = [split.name for split in splits]
    title = f"{dataset}{f' ({source.variant})' * bool(source.variant)}: {', '.join(names)}"

    if validate:
        title += f", on {validate} validation folds of the training data"
        return Setup(benchmark, title, protocols, made, inputs, [], notes)
    if not benchmark.published:
        notes.append(f"No setting of this task is published for {dataset}; this is nextact's.")
    departure = None
    if len(splits) < len(published):
        departure = f"The mean of all {len(published)} folds"
    elif give_goal or length == "hidden":
        departure = "Not told the goal" if give_goal else "Told the video's length"
    elif missed := missed_count(benchmark, source, protocols[0], made):
        departure = "Scored on other queries"
        notes.append(missed)
    rows = references(benchmark, source, protocols[0], names, departure)
    return Setup(benchmark, title, protocols, made, inputs, rows, notes)


def bench(
    dataset: str,
    model: Any = (),
    *,
    task: str | None = None,
    inputs: str | None = None,
    data: PathLike | None = None,
    variant: str | None = None,
    features: Features | None = None,
    streams: Sequence[str] = (),
    folds: Sequence[int] = (),
    validate: int = 0,
    steps: int | None = None,
    futures: int = 0,
    length: Length = "both",
    give_goal: bool = False,
    sample: int | None = None,
    seed: int = 0,
    keep: bool = False,
    **settings: Any,
) -> Result:
    """Fit and score a model on a public dataset, among the published results.

    Args:
        model: A name, `package.module:Class`, class, instance or function, or a list of them.
            The default is "semimarkov", or for YouCook2's sentences "retrieval".
        task: The default is the dataset's best-known task.
        inputs: "labels" (the true past), "inferred" (recognised labels), "features" or
            "labels+features". The default is features where some are named, and else labels.
        data: The dataset's folder, if not `datasets.default_folder(dataset)`.
        variant: Another of the dataset's published splits or class lists.
        features: The folder of the published features, if not within the dataset's; or a function
            that takes a `Dataset` and returns it with streams of your own.
        streams: Which of the published feature streams to use.
        folds: Run only these folds, numbered from 1.
        validate: Leave the test data alone, and cross-validate in so many folds of each fold's
            training data. Choose settings this way.
        steps: The length of a plan, or of a list of future actions.
        futures: Also score so many sampled timelines or plans for each query.
        length: Whether a model of segments is told the video's length: "given", as published,
            "hidden", or "both".
        give_goal: Tell a planner the true goal, which is an oracle.
        sample: Ask at no more than so many cuts, drawn by `seed`; 0 for all.
        keep: Hold on to the fitted models and their predictions, in `result.rows[i].folds`.
        settings: Go to the constructor of each model that takes them.
    """
    setup = prepare(
        dataset, task, inputs=inputs, folder=data, variant=variant, features=features,
        streams=streams, folds=folds, validate=validate, steps=steps, futures=futures,
        length=length, give_goal=give_goal,
    )  # fmt: skip
    models = model if isinstance(model, list | tuple) else [model]
    return setup.run(models, settings, sample=sample, seed=seed, keep=keep)


def _inputs(benchmark: Benchmark, inputs: str | None, named: bool, validate: int) -> str:
    only_features = benchmark.dataset == JAAD.name
    inputs = inputs or ("features" if named or only_features else "labels")
    if inputs not in INPUTS:
        raise unknown("kind of input", inputs, INPUTS)
    if named and "features" not in inputs:
        raise InputError(f"Features are named, but the inputs are {inputs}. Give one or the other.")
    if only_features and inputs != "features":
        raise InputError("JAAD has no past labels to forecast from. Give --inputs features.")
    if inputs == "inferred" and benchmark[:2] not in _RECOGNISED:
        known = ", ".join(f"{dataset} ({task})" for dataset, task in _RECOGNISED)
        raise InputError(f"Recognised labels are published only for {known}. Choose other inputs.")
    if inputs == "inferred" and validate:
        raise InputError("Recognised labels exist only for test videos. Validate on other inputs.")
    return inputs


def _variant(benchmark: Benchmark, variant: str | None, inputs: str) -> str | None:
    needed = "kepp" if benchmark.task == "planning" and inputs == "inferred" else benchmark.variant
    if needed and variant not in (None, needed):
        raise InputError(f"This benchmark uses the variant {needed}. Leave out --variant.")
    return variant or needed


def _fold(splits: Sequence[Split], number: int) -> Split:
    if not 1 <= number <= len(splits):
        raise InputError(f"There is no fold {number}. Give one from 1 to {len(splits)}.")
    return splits[number - 1]


def _folds(source: Source, split: Split, inputs: str, validate: int) -> list[Fold]:
    def fold(train: Dataset, test: Dataset, name: str) -> Fold:
        if "features" in inputs and any(episode.streams for episode in train.values()):
            test = test.subset(video for video in test if test[video].streams)
        # JAAD's windows of one video overlap, so an interval must draw them together.
        return Fold(train, test, name, resample_groups=isinstance(source, JAAD))

    if validate:
        inner, _ = held_out_folds(split.train, validate, seed=0)
        return [fold(each.train, each.test, f"{split.name}/{each.name}") for each in inner]
    if inputs == "inferred" and isinstance(source, Framewise):
        decoded = cache(partial(source.recognised, split))

        def recognised(query: Query) -> Episode:
            share = query.now / split.test[query.episode].duration
            return decoded(round(share, 1))[query.episode]

        return [Fold(split.train, split.test, split.name, recognised)]
    return [fold(split.train, split.test, split.name)]
