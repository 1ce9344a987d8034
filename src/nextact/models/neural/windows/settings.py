"""The settings `use` and `objectives`, checked against what the data has."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from nextact.errors import InputError, unknown
from nextact.models.neural.inputs import LABELS
from nextact.timeline import Schema

# Several names: "goal,smooth:0.2", or ["goal", "smooth:0.2"], or {"goal": None, "smooth": 0.2}.
WeightedNames = str | Sequence[str] | Mapping[str, float | None]


def choose_modalities(use: str | Sequence[str] | None, schema: Schema) -> tuple[str, ...]:
    """Those that the setting `use` names; else every stream, or the labels if there is none."""
    if not use:
        return tuple(schema.streams) or (LABELS,)
    if not isinstance(use, str | list | tuple):
        raise InputError(f"use is {use!r}. Give the names of streams, or labels, between commas.")
    names = [name.strip() for name in use.split(",")] if isinstance(use, str) else use
    known = dict.fromkeys([*schema.streams, LABELS])
    for name in names:
        if name not in known:
            raise unknown("input", name, known)
    return tuple(dict.fromkeys(names))


def choose_weights(
    own: Mapping[str, float], given: WeightedNames, kinds: Mapping[str, Any], schema: Schema
) -> dict[str, float]:
    """A method's `own` objectives that the data allows, and those `given`, in `kinds`' order."""
    chosen = {name: weight for name, weight in own.items() if not kinds[name].lacks(schema)}
    for name, weight in _parse_weights(given).items():
        if name not in kinds:
            raise unknown("objective", name, kinds)
        chosen[name] = own.get(name, kinds[name].default_weight) if weight is None else weight
        if chosen[name] > (most := kinds[name].max_weight):
            raise InputError(f"The objective {name} is {weight:g}. Give at most {most:g}.")
        if chosen[name] and (lacking := kinds[name].lacks(schema)):
            raise InputError(f"The objective {name} needs {lacking}. Add that, or leave it out.")
    return {name: chosen[name] for name in kinds if chosen.get(name)}


def _parse_weights(given: WeightedNames) -> dict[str, float | None]:
    """Each name with its number, or None if it has none."""
    with suppress(AttributeError, TypeError, ValueError):
        if not isinstance(given, Mapping):
            items = given.split(",") if isinstance(given, str) else given
            given = {n: w or None for n, _, w in (i.partition(":") for i in items if i)}  # type: ignore[misc]
        named = {name.strip(): w if w is None else float(w) for name, w in given.items()}
        if all(weight is None or 0 <= weight < math.inf for weight in named.values()):
            return named
    raise InputError(
        f"objectives is {given!r}. Give names between commas, each with a weight from 0 on after "
        "a colon if it takes one, as in goal,smooth:0.2."
    )
