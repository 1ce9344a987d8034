"""The subject and the columns that a user gives a fitted model, spelled as the model has them."""

import math
import warnings
from collections.abc import Collection, Iterable, Mapping

from nextact.errors import NextactWarning, unknown
from nextact.readers.context import NO_NUMBER
from nextact.readers.tables.cells import cell_text, clean_name, header_key
from nextact.timeline import Schema, Vocabulary
from nextact.timeline.context import ContextValue
from nextact.timeline.schema import MOST_CATEGORIES


def given_context(schema: Schema, values: Mapping[str, object]) -> dict[str, ContextValue]:
    """The `values` by column, but for those that are missing. An unknown column is refused."""
    names = {header_key(name): name for name in schema.context}
    context: dict[str, ContextValue] = {}
    for key, value in values.items():
        name = key if key in schema.context else names.get(header_key(key), key)
        text, categories = clean_name(cell_text(value)), schema.context.get(name, ())
        if not text or (categories is None and text.lower() in NO_NUMBER):
            schema.check_context(name, None)
            continue
        schema.check_context(name, text)
        context[name] = float(text) if categories is None else Vocabulary(categories).spelling(text)
    return context


def given_subject(schema: Schema, name: str) -> str:
    """A subject's `name`. One who was not in training keeps theirs."""
    return Vocabulary(schema.subjects).spelling(clean_name(name))


def unfamiliar(
    schema: Schema, subject: str | None, context: Mapping[str, ContextValue]
) -> dict[str, str]:
    """A message for each column of `context`, and "" for the `subject`, that training lacked."""
    found = {}
    if subject is not None and len(schema.subjects) > 1 and _lacks(schema.subjects, subject):
        found[""] = f"{unknown('subject', subject, schema.subjects)} The forecast is for anyone."
    for name, value in context.items():
        low, high = schema.ranges.get(name, (-math.inf, math.inf))
        if isinstance(value, str) and _lacks(categories := schema.context[name] or (), value):
            error = unknown(f"value of {name!r},", value, categories)
            found[name] = f"{error} The forecast does without it."
        elif isinstance(value, float) and not low <= value <= high:
            found[name] = f"{name!r} is {value:g}, but was from {low:g} to {high:g} in training."
    return found


def warn_of(messages: Iterable[str]) -> None:
    """Give each of the `messages` as a warning."""
    for message in messages:
        warnings.warn(message, NextactWarning, stacklevel=3)


def _lacks(names: Collection[str], name: str) -> bool:
    """A full list may have left the name out."""
    return name not in names and len(names) < MOST_CATEGORIES
