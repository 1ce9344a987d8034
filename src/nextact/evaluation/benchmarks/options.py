"""Checking a benchmark's options, and choosing the inputs, variant and splits that they mean."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import get_args

from nextact import limits
from nextact.datasets import DATASETS, Source, Split
from nextact.datasets.benchmark import Benchmark, BenchmarkOptions, Length
from nextact.errors import InputError, option, option_name, unknown
from nextact.evaluation.folds import only_numbered
from nextact.forecasts.forecast import check_count
from nextact.tasks.inputs import INPUTS


def resolve_options(
    options: BenchmarkOptions, source: type[Source], benchmark: Benchmark, features: bool
) -> BenchmarkOptions:
    """`options` with their task, inputs and variant filled in. `features` says if any are named.

    Raises:
        InputError: Options contradict each other, or the benchmark would ignore one.
    """
    inputs = options.inputs or ("features" if features or source.features_only else "labels")
    if inputs not in INPUTS:
        raise unknown("kind of input", inputs, INPUTS)
    if features and "features" not in inputs:
        raise InputError(f"Features are named, but the inputs are {inputs}. Give one or the other.")
    if source.features_only and inputs != "features":
        raise InputError(f"{source.features_only}. Give {option('inputs', 'features')}.")
    variant = benchmark.variant
    if inputs == "inferred":
        _check_recognised(options, benchmark)
        variant = benchmark.recognised_variant or variant
    _check_for_task(options, benchmark.task)
    if variant and options.variant not in (None, variant):
        remedy = f"Leave out {option('variant')}"
        raise InputError(f"This benchmark uses the variant {variant}. {remedy}.")
    return replace(options, task=benchmark.task, inputs=inputs, variant=options.variant or variant)


def chosen_splits(splits: list[Split], folds: int | Sequence[int]) -> list[Split]:
    """The splits with the numbers in `folds`. Their count, or no numbers, means all of them."""
    if isinstance(folds, Iterable):
        return only_numbered(splits, folds)
    if folds != len(splits):
        raise InputError(
            f"The dataset fixes its number of folds at {len(splits)}. Give folds=[n] to run "
            "only fold n, or validate= to cross-validate within the training data."
        )
    return splits


def _check_recognised(options: BenchmarkOptions, benchmark: Benchmark) -> None:
    if not benchmark.recognised:
        known = ", ".join(
            f"{name} ({other.task})"
            for name, source in DATASETS.items()
            for other in source.benchmarks
            if other.recognised
        )
        raise InputError(f"Recognised labels are published only for {known}. Choose other inputs.")
    if options.validate:
        raise InputError("Recognised labels exist only for test videos. Validate on other inputs.")


def _check_for_task(options: BenchmarkOptions, task: str) -> None:
    if options.length not in get_args(Length):
        raise unknown("choice of length", options.length, get_args(Length))
    if options.futures:
        check_count(options.futures, option_name("futures"), limits.SAMPLES)
    for name, given, tasks in (
        ("steps", options.steps is not None, ("planning", "long-term")),
        ("futures", options.futures, ("segments", "planning")),
        ("length", options.length != "both", ("segments",)),
        ("give_goal", options.give_goal, ("planning",)),
    ):
        if given and task not in tasks:
            raise InputError(
                f"{option_name(name)} is for {' and '.join(tasks)}. Leave it out here."
            )
