"""Turning arguments into arrays, and refusing those that would give a meaningless score."""

from collections.abc import Sized

import numpy as np
from numpy.typing import ArrayLike

from nextact.errors import InputError
from nextact.utils.arrays import Array, Floats, Ints

# Stands where there is no label or no prediction. It matches nothing, not even itself.
MISSING = -1


def as_array(values: ArrayLike, name: str, dimensions: int | None = None) -> Array:
    """`values` as an array with so many `dimensions`. An error calls them `name`."""
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"The rows of {name} differ in length. Pad them with -1.") from error
    if dimensions is not None and array.ndim != dimensions:
        raise InputError(f"{name} has shape {array.shape}. Give an array of {dimensions} axes.")
    return array


def as_numbers(values: ArrayLike, name: str, dimensions: int | None = None) -> Floats:
    """`as_array`, of floats that are not NaN."""
    array = as_array(values, name, dimensions)
    if array.dtype.kind not in "biuf" or np.isnan(array).any():
        raise InputError(f"{name} holds something that is not a number. Give numbers, without NaN.")
    return array if array.dtype.kind == "f" else array.astype(float)


def as_probabilities(values: ArrayLike, name: str, dimensions: int | None = None) -> Floats:
    """`as_numbers`, from 0 to 1."""
    array = as_numbers(values, name, dimensions)
    if ((array < 0) | (array > 1 + 1e-6)).any():
        raise InputError(f"{name} must lie from 0 to 1. Apply a softmax to logits.")
    return array


def as_classes(values: ArrayLike, name: str, dimensions: int | None = None) -> Ints:
    """`as_array`, of class numbers."""
    array = as_array(values, name, dimensions)
    if array.size and array.dtype.kind not in "iu":
        raise InputError(f"{name} holds {array.dtype} values. Give class numbers, as integers.")
    return array.astype(np.intp, copy=False)


def check_same_rows(**arrays: Sized) -> None:
    """Refuse arrays that differ in length, calling each by its keyword."""
    lengths = {name: len(array) for name, array in arrays.items()}
    if len(set(lengths.values())) > 1:
        counts = ", ".join(f"{name} has {length:,}" for name, length in lengths.items())
        raise InputError(f"The numbers of rows differ: {counts}. Give one of each a query.")


def resized(predicted: Ints, steps: int) -> Ints:
    """Cut the last axis to `steps`, or pad it so that it is wrong where it stops."""
    if predicted.shape[-1] >= steps:
        return predicted[..., :steps]
    padded = np.full((*predicted.shape[:-1], steps), MISSING)
    padded[..., : predicted.shape[-1]] = predicted
    return padded


def mean(values: Array | np.bool_) -> float:
    """NaN if there is nothing to average."""
    return float(np.mean(values)) if values.size else float("nan")
