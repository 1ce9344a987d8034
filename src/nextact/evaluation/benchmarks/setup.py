"""Making a benchmark ready to run, and running it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from nextact import datasets
from nextact.datasets import Source, Split
from nextact.datasets.base import with_streams
from nextact.datasets.benchmark import Benchmark, BenchmarkOptions, Inputs, Length
from nextact.datasets.registry import source_class
from nextact.errors import InputError, option
from nextact.evaluation.benchmarks.options import chosen_splits, resolve_options
from nextact.evaluation.benchmarks.references import ConstantGoal, query_mismatch, references
from nextact.evaluation.fits import Entrant
from nextact.evaluation.folds import Fold, Sample, sample_size
from nextact.evaluation.query_files import write_queries
from nextact.evaluation.result import Result
from nextact.evaluation.runner import listed_models, run, settings_for
from nextact.evaluation.splits import held_out_folds
from nextact.evaluation.tables import Reference
from nextact.models.factory import ModelLike
from nextact.tasks import FutureSegments, Planning, Protocol, Sequences, protocols_for
from nextact.tasks.inputs import context_sources, with_context
from nextact.timeline import Dataset
from nextact.utils.files import PathLike
from nextact.utils.parallel import check_jobs

# A folder of the published features, or a function that gives episodes streams of your own.
Features = PathLike | Callable[[Dataset], Dataset]

# How many cuts are asked about by default, where no published protocol asks about them all.
SAMPLE = 10_000


@dataclass(frozen=True)
class Setup:
    """All that a benchmark fixes, from `prepare`. Any number of models can be scored on it.

    Attributes:
        benchmark: What the dataset declares about this task.
        title: The dataset, its variant and the splits that are run.
        protocols: How the task is asked. Each gives one table.
        folds: What is trained on and what is scored.
        inputs: What a model sees: "labels", "inferred", "features" or "labels+features".
        references: The published results for the first protocol, best first.
        notes: What a reader of the scores should know about the data.
        label_streams: The dataset's streams that are made from the true labels.
    """

    benchmark: Benchmark
    title: str
    protocols: Sequence[Protocol]
    folds: Sequence[Fold]
    inputs: str
    references: Sequence[Reference]
    notes: Sequence[str]
    label_streams: Sequence[str] = ()

    def run(
        self,
        models: ModelLike | Sequence[ModelLike] | None = None,
        settings: Mapping[str, Any] | None = None,
        *,
        sample: Sample = "auto",
        seed: int = 0,
        seeds: int = 1,
        keep: bool = False,
        jobs: int | None = None,
    ) -> Result:
        """Fit and score models on every fold.

        Args:
            models: A model or a list of them, as for `bench`. None is the benchmark's default.
            settings: Go to the constructor of each model that takes them.
            sample: Ask at no more than so many cuts, as for `bench`.
            seed: Draws that sample, and seeds the models and the bootstrap.
            seeds: Fit each model with so many seeds, as for `bench`.
            keep: Hold on to the fitted models and their predictions, in `result.rows[i].folds`.
            jobs: How many fits run at once, as for `bench`.

        Returns:
            The scores, among the published results.
        """
        chosen = listed_models(models, self.benchmark.model)
        entrants = [
            Entrant(model, self.inputs, own)
            for model, own in zip(chosen, settings_for(chosen, settings or {}), strict=True)
        ]
        entrants += [
            Entrant(ConstantGoal, self.inputs, {"answer": goal}, f"always {goal}", baseline=True)
            for goal in self.benchmark.constant_goals
        ]
        size = self.sample_size(sample)
        result = run(
            self.protocols,
            self.folds,
            entrants,
            title=self.title,
            seed=seed,
            seeds=seeds,
            sample=size,
            keep=keep,
            jobs=jobs,
        )
        return self.among_published(result)

    def write_queries(self, path: PathLike, *, sample: Sample = "auto", seed: int = 0) -> int:
        """Write the first protocol's queries, to be answered elsewhere for `nextact score`.

        Args:
            path: The JSON Lines file to write.
            sample: Ask at no more than so many cuts, as for `bench`.
            seed: Draws that sample.

        Returns:
            The number of queries.
        """
        return write_queries(
            path, self.protocols[0], self.folds,
            title=self.title, inputs=self.inputs, sample=self.sample_size(sample), seed=seed,
        )  # fmt: skip

    def sample_size(self, sample: Sample) -> int | None:
        """The number of cuts that `sample` means on this benchmark, with 0 or None for all."""
        return sample_size(sample, None if self.benchmark.published else SAMPLE)

    def among_published(self, result: Result) -> Result:
        """Add the notes to `result`, and the published results if its first table is theirs."""
        result.notes[:0] = self.notes
        told = [name for name in self.label_streams if any(name in r.streams for r in result.rows)]
        result.notes += [f"The stream {name} is made from true labels." for name in told]
        if result.rows[0].protocol is self.protocols[0]:
            sampled = result.rows[0].sample_note
            apart = "Scored on every query, not on a sample" if sampled else None
            apart = "Not given true labels" if told else apart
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
    features: Features | None = None,
    streams: Sequence[str] = (),
    read_features: bool = True,
    **options: Any,
) -> Setup:
    """Read a public dataset once, and set up one of its benchmarks for any number of runs.

    Args:
        dataset: A name from `nextact list benchmarks`.
        task: Another task than the dataset's best-known one.
        features: A folder of the published features, or a function that adds your own.
        streams: Which of the published feature streams to use.
        read_features: False leaves the features unread, which is enough for writing queries.
        options: `inputs`, `data`, `variant`, `folds`, `validate`, `steps`, `futures`, `length`,
            `give_goal` and `give_context`, as for `bench`.

    Raises:
        InputError: A file is missing or damaged, or an option does not suit the benchmark.

    Examples:
        Choosing a setting without looking at the test videos:

        >>> setup = prepare("breakfast", validate=3, folds=[1])  # doctest: +SKIP
        >>> [setup.run("segment-rnn", {"width": w}).headline for w in (64, 128)]  # doctest: +SKIP
    """
    asked = BenchmarkOptions(task, **options)
    if isinstance(dataset, Dataset) or isinstance(asked.data, Dataset):
        raise InputError(
            "A benchmark reads a public dataset, by its name and folder. To score models on a "
            "Dataset of your own, use nextact.evaluate."
        )
    reader = source_class(dataset)
    benchmark = reader.benchmark(task)
    asked = resolve_options(asked, reader, benchmark, bool(features or streams))
    inputs = str(asked.inputs)
    source = datasets.source(dataset, asked.data, variant=asked.variant)
    published = source.splits()
    splits = chosen_splits(published, asked.folds)
    if callable(features) and read_features:
        splits = with_streams(splits, features)
    elif not callable(features) and "features" in inputs and read_features:
        splits = source.with_features(splits, Path(features) if features else None, streams)
    if not asked.give_context:
        splits = [
            Split(name, *(with_context(side, ()) for side in sides)) for name, *sides in splits
        ]
    elif not context_sources(splits[0].train):
        raise InputError(
            f"{dataset} has no dates, subjects or context. Leave out {option('give_context')}."
        )
    notes = list(splits[0].test.notes)

    folds = [fold for split in splits for fold in _folds(source, split, inputs, asked.validate)]
    protocols = source.protocols(asked) if benchmark in source.benchmarks else None
    protocols = protocols or _as_in_evaluate(benchmark.task, splits[0].train, asked)
    tested = [episode for fold in folds for episode in fold.test.values()]
    distinct = {episode.id: episode for episode in tested}
    if reason := protocols[0].why_unscorable(splits[0].test.with_episodes(distinct.values())):
        raise InputError(f"{benchmark.task} cannot be scored on {dataset}: {reason}.")
    names = [split.name for split in splits]
    title = f"{dataset}{f' ({source.variant})' * bool(source.variant)}: {', '.join(names)}"

    if asked.validate:
        title += f", on {asked.validate} validation folds of the training data"
        return Setup(benchmark, title, protocols, folds, inputs, [], notes, source.label_streams)
    if not benchmark.published:
        notes.append(f"No setting of this task is published for {dataset}; this is nextact's.")
    elif not source.published_rows():
        notes.append(f"The setting is published, but nextact lists no results for {dataset}.")
    departure = None
    if len(splits) < len(published):
        departure = f"The mean of all {len(published)} folds"
    elif asked.give_goal or asked.length == "hidden":
        departure = "Not told the goal" if asked.give_goal else "Told the video's length"
    elif mismatch := query_mismatch(benchmark, source, protocols[0], tested):
        departure = "Scored on other queries"
        notes.append(mismatch)
    rows = references(source, protocols[0], names, departure)
    if asked.give_context:
        rows = [
            replace(row, apart=". ".join(filter(None, [row.apart, "Not given context"])))
            for row in rows
        ]
    return Setup(benchmark, title, protocols, folds, inputs, rows, notes, source.label_streams)


def bench(
    dataset: str,
    model: ModelLike | Sequence[ModelLike] | None = None,
    *,
    task: str | None = None,
    inputs: Inputs | None = None,
    data: PathLike | None = None,
    variant: str | None = None,
    features: Features | None = None,
    streams: Sequence[str] = (),
    folds: int | Sequence[int] = (),
    validate: int = 0,
    steps: int | None = None,
    futures: int = 0,
    length: Length = "both",
    give_goal: bool = False,
    give_context: bool = False,
    sample: Sample = "auto",
    seed: int = 0,
    seeds: int = 1,
    keep: bool = False,
    jobs: int | None = None,
    **settings: Any,
) -> Result:
    """Fit and score a model on a public dataset by its protocol, among the published results.

    For your own data, use `evaluate`.

    Args:
        dataset: A name from `nextact list benchmarks`. `nextact download` gets its files.
        model: A name, `package.module:Class`, class, instance or function, or a list of them.
            None is the default model, or "retrieval" where the actions are sentences.
        task: Another task than the dataset's best-known one.
        inputs: "labels" (the true past), "inferred" (recognised labels), "features" or
            "labels+features". The default is features where some are named, and else labels.
        data: The dataset's folder, if not `datasets.default_folder(dataset)`.
        variant: Another of the dataset's published splits or class lists.
        features: The folder of the published features, if not within the dataset's; or a function
            that takes a `Dataset` and returns it with streams of your own.
        streams: Which of the published feature streams to use.
        folds: A list of the folds to run, numbered from 1; by default all. A number says how many
            folds there are, and so must be the dataset's own count.
        validate: Leave the test data alone, and cross-validate in so many folds of each fold's
            training data. Choose settings this way.
        steps: The length of a plan, or of a list of future actions.
        futures: Also score so many sampled timelines or plans for each query.
        length: Whether a model of segments is told the video's length: "given", as published,
            "hidden", or "both".
        give_goal: Tell a planner the true goal, which is an oracle.
        give_context: Give the models the clock, subject, context and other subjects, where the
            dataset has any. No published result had them, so all of those then stand apart.
        sample: Ask at no more than so many cuts; 0 or None for all. "auto" is all of them under a
            published protocol, and 10,000 otherwise.
        seed: Draws that sample, and seeds the models and the bootstrap.
        seeds: Fit each model with so many seeds, on the same folds and queries. Scores are then
            their means, and each row has a `spread`.
        keep: Hold on to the fitted models and their predictions, in `result.rows[i].folds`.
        jobs: How many fits run at once, each in a process; -1 for one on each core. The default
            is one, or what `joblib.parallel_config` says. The scores are the same.
        settings: Go to the constructor of each model that takes them.

    Returns:
        The scores. Print it for the tables; `headline` is the first model's main score.

    Raises:
        InputError: A file is missing or damaged, or an option does not suit the benchmark.

    Examples:
        >>> import nextact
        >>> result = nextact.bench("breakfast", ["semimarkov", "markov"])  # doctest: +SKIP
        >>> result.headline, result.rows[0].interval()  # doctest: +SKIP
    """
    arguments = locals()
    check_jobs(jobs)
    options = {field.name: arguments[field.name] for field in fields(BenchmarkOptions)}
    setup = prepare(dataset, features=features, streams=streams, **options)
    # Refuses a misspelt keyword as such, where `run` would take it for a model's setting.
    settings_for(listed_models(model, setup.benchmark.model), settings, bench)
    return setup.run(model, settings, sample=sample, seed=seed, seeds=seeds, keep=keep, jobs=jobs)


def _as_in_evaluate(task: str, data: Dataset, options: BenchmarkOptions) -> list[Protocol]:
    """The protocols that `evaluate` would choose for this data, with the options applied."""
    protocols: list[Protocol] = []
    features = "features" in str(options.inputs)
    for told in options.lengths_told:
        for protocol in protocols_for(task, data, features=features, length=told):
            if isinstance(protocol, Planning | Sequences):
                protocol = replace(protocol, steps=options.steps_or(protocol.steps))
            if isinstance(protocol, Planning | FutureSegments):
                protocol = replace(protocol, samples=options.futures)
            if isinstance(protocol, Planning):
                protocol = replace(protocol, give_goal=options.give_goal)
            protocols += [protocol] * (protocol not in protocols)
    return protocols


def _folds(source: Source, split: Split, inputs: str, validate: int) -> list[Fold]:
    def fold(train: Dataset, test: Dataset, name: str) -> Fold:
        if "features" in inputs and any(episode.streams for episode in train.values()):
            test = test.subset(episode for episode in test if test[episode].streams)
        recognised = source.recogniser(split) if inputs == "inferred" else None
        return Fold(train, test, name, recognised, resample_groups=source.resample_groups)

    if validate:
        inner, _ = held_out_folds(split.train, validate, seed=0)
        return [fold(each.train, each.test, f"{split.name}/{each.name}") for each in inner]
    return [fold(split.train, split.test, split.name)]
