"""`nextact bench`"""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from nextact.cli.options import InputOptions, SetOption, parse_settings
from nextact.cli.output import note
from nextact.cli.scoring import OutputOptions
from nextact.datasets.benchmark import BenchmarkOptions
from nextact.errors import InputError
from nextact.utils.files import check_writable
from nextact.utils.parallel import check_jobs

if TYPE_CHECKING:
    from nextact.evaluation.benchmarks.setup import Features


@Parameter(name="*")
@dataclass(frozen=True)
class BenchmarkFlags(BenchmarkOptions):
    """The options of a benchmark, as the commands `bench` and `score` spell them.

    Attributes:
        folds: Only this fold, from 1. Repeat it for several.
    """

    data: Path | None = None
    folds: Annotated[tuple[int, ...], Parameter(name="--fold")] = ()


def run(
    dataset: str,
    /,
    *,
    model: tuple[str, ...] = (),
    settings: SetOption = (),
    options: BenchmarkFlags = BenchmarkFlags(),
    stream: tuple[str, ...] = (),
    sample: int | Literal["auto"] = "auto",
    seed: int = 0,
    seeds: int = 1,
    jobs: int = 1,
    write_queries: Path | None = None,
    write_predictions: Path | None = None,
    output: OutputOptions = OutputOptions(),
    input_options: InputOptions = InputOptions(),
) -> None:
    """Run a published benchmark.

    Args:
        dataset: A name from nextact list benchmarks.
        model: A name, or package.module:Class. Give two for a paired interval. The default is
            semimarkov, or retrieval where the actions are sentences.
        settings: A setting of the models, as key=value. Repeat it for several.
        stream: A published feature stream, such as accelerometer. Repeat it for several.
        sample: Ask at no more than so many moments; 0 for all. auto is all under a published
            protocol, and else 10,000.
        seed: Draws the sample of queries and seeds the models.
        seeds: Fit each model with so many seeds, and give the mean and spread.
        jobs: How many fits run at once; -1 for one on each core. The scores are the same.
        write_queries: Run no model, and write the queries to this file, for nextact score.
        write_predictions: A folder for each model's answers, which nextact score reads.
    """
    from nextact.evaluation.benchmarks import prepare
    from nextact.evaluation.prediction_files import output_folder

    output.check()
    check_jobs(jobs)
    if write_queries and write_predictions:
        raise InputError("--write-queries runs no model. Leave out --write-predictions.")
    if write_predictions:
        output_folder(write_predictions)
    if write_queries:
        check_writable(write_queries)
    parsed = parse_settings(settings)
    features = _features(dataset, input_options, stream)
    setup = prepare(
        dataset, features=features, streams=stream, read_features=not write_queries, **vars(options)
    )
    if write_queries:
        count = setup.write_queries(write_queries, sample=sample, seed=seed)
        note(f"Wrote {count:,} queries to {write_queries}.")
        return
    keep = write_predictions is not None
    result = setup.run(
        model or None, parsed, sample=sample, seed=seed, seeds=seeds, keep=keep, jobs=jobs
    )
    try:
        if write_predictions:
            files = ", ".join(map(str, result.write_predictions(write_predictions)))
            note(f"Wrote {files}{', for the first table' * (len(result.by_protocol()) > 1)}.")
    finally:
        output.write(result)


def _features(
    dataset: str, input_options: InputOptions, streams: tuple[str, ...]
) -> "Features | None":
    """One --features folder holds the published features, unless it or the options give times."""
    from nextact.datasets import source
    from nextact.readers.features.feature_file import SUFFIX
    from nextact.readers.formats import TABLE_SUFFIXES

    if input_options == InputOptions():
        return None
    if len(input_options.features) == 1 and input_options == InputOptions(input_options.features):
        folder = Path(input_options.features[0])
        timed = any(path.suffix in (SUFFIX, *TABLE_SUFFIXES) for path in folder.glob("*"))
        if source(dataset).stores and folder.is_dir() and not timed:
            return folder
    if streams:
        raise InputError("--stream chooses among the published features. Leave it out for yours.")
    return input_options.attach
