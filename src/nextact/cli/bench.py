"""`nextact bench`"""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from nextact.cli.options import InputOptions, parse_settings
from nextact.cli.output import note
from nextact.errors import InputError
from nextact.timeline import Dataset
from nextact.utils.files import check_writable


def run(
    dataset: str,
    /,
    *,
    task: str | None = None,
    model: tuple[str, ...] = (),
    settings: Annotated[tuple[str, ...], Parameter(name="--set")] = (),
    inputs: Literal["labels", "inferred", "features", "labels+features"] | None = None,
    stream: tuple[str, ...] = (),
    data: Path | None = None,
    variant: str | None = None,
    fold: tuple[int, ...] = (),
    validate: int = 0,
    steps: int | None = None,
    futures: int = 0,
    length: Literal["both", "given", "hidden"] = "both",
    give_goal: bool = False,
    sample: int | None = None,
    seed: int = 0,
    write_queries: Path | None = None,
    format: Literal["text", "json", "csv", "markdown", "latex"] = "text",
    json: bool = False,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    sensed: InputOptions = InputOptions(),
) -> None:
    """Run a published benchmark.

    Args:
        dataset: A name from nextact list benchmarks.
        task: Another task than the dataset's best-known one.
        model: A name, or package.module:Class. Give two for a paired interval. The default is
            semimarkov, or for youcook2 retrieval.
        settings: A setting of the models, as key=value. Repeat it for several.
        inputs: What a model sees. The default is features where some are named, else true labels.
        stream: A published feature stream, such as accelerometer. Repeat it for several.
        data: The dataset's folder. The default is $NEXTACT_DATA/DATASET, or else in your cache.
        variant: Another of the dataset's published splits or class lists.
        fold: Run only this fold, from 1. Repeat it for several.
        validate: Leave the test data alone, and cross-validate in so many folds of the rest.
        steps: The length of a plan, or of a list of future actions.
        futures: Also score so many sampled timelines or plans for each query.
        length: Whether a model of segments is told the video's length, as it is in papers.
        give_goal: Tell a planner the true goal, which is an oracle.
        sample: Ask at no more than so many moments; 0 for all.
        seed: Draws the sample of queries and seeds the models.
        write_queries: Run no model, and write the queries to this file, for nextact score.
        format: How to print the result.
        json: The same as --format json.
        output: Also write the result to a .txt, .json, .csv, .md or .tex file.
    """
    from nextact.evaluation.benchmarks import prepare
    from nextact.evaluation.result import format_of

    if output:
        format_of(output)
    if write_queries:
        check_writable(write_queries)
    parsed = parse_settings(settings)
    setup = prepare(
        dataset, task, inputs=inputs, folder=data, variant=variant,
        features=_features(dataset, sensed, stream), streams=stream, folds=fold, validate=validate,
        steps=steps, futures=futures, length=length, give_goal=give_goal,
        read_features=not write_queries,
    )  # fmt: skip
    if write_queries:
        count = setup.write_queries(write_queries, sample=sample, seed=seed)
        note(f"Wrote {count:,} queries to {write_queries}.")
        return
    result = setup.run(model, parsed, sample=sample, seed=seed)
    print(result.render("json" if json else format))
    if output:
        result.export(output)


def _features(
    dataset: str, sensed: InputOptions, streams: tuple[str, ...]
) -> Path | Callable[[Dataset], Dataset] | None:
    """One --features folder holds the published features, unless it or the options give times."""
    from nextact.datasets import source
    from nextact.readers.features.feature_file import SUFFIX
    from nextact.readers.formats import TABLE_SUFFIXES

    if sensed == InputOptions():
        return None
    if len(sensed.features) == 1 and sensed == InputOptions(sensed.features):
        folder = Path(sensed.features[0])
        timed = any(path.suffix in (SUFFIX, *TABLE_SUFFIXES) for path in folder.glob("*"))
        if source(dataset).stores and folder.is_dir() and not timed:
            return folder
    if streams:
        raise InputError("--stream chooses among the published features. Leave it out for yours.")
    return sensed.attach
