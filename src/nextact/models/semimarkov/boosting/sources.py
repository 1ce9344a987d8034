"""Trying one kind of context after another, and keeping each only if validation supports it."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from nextact.models.semimarkov.boosting.rules import Rules
from nextact.models.semimarkov.boosting.trees import Boosted, Loss, Splits, boost
from nextact.models.semimarkov.covariates import Covariates
from nextact.models.semimarkov.events import VALIDATION_FOLDS
from nextact.utils.arrays import Floats, Ints

# A source is kept if held-out loss falls by this many standard errors, and by this much a row.
STANDARD_ERRORS, LEAST_GAIN = 2.0, 0.003


class ColumnGroup(NamedTuple):
    """The covariates of one kind of context.

    Attributes:
        categories: Those that number categories.
        numbers: Those that have an order.
        derived: Further ones of either kind, which are often unknown though the source is not.
        within_subjects: Validate on other stretches of the same subjects, not on other folds.
    """

    categories: tuple[str, ...] = ()
    numbers: tuple[str, ...] = ()
    derived: frozenset[str] = frozenset()
    within_subjects: bool = False

    @property
    def columns(self) -> tuple[str, ...]:
        """All of its covariates."""
        return *self.categories, *self.numbers


class KeptGroup(NamedTuple):
    """All the `rules` once a source is kept, their `held_out` scores, and what it `needs`."""

    rules: Rules
    held_out: Floats
    needs: tuple[str, ...]


def boost_sources(
    loss: Loss,
    covariates: Covariates,
    given: ColumnGroup,
    sources: Sequence[ColumnGroup],
    judge: Callable[[Floats], Floats] | None = None,
) -> Iterator[KeptGroup]:
    """A stage for each of `sources` that helps. Its rules may also read what is `given` before it.

    Those that are known most often come first, so that the least is lost without a later one.

    Args:
        loss: What the rules learn.
        covariates: Of its rows, with their `fold` and `block`.
        given: What any rule may read.
        sources: What to try.
        judge: Gives each row's loss from held-out scores. With it, rules start from nothing and
            first learn from what is given alone. Without it they correct another model.
    """
    fold, everything = _folds(covariates), np.arange(len(covariates["action"]))
    boosted, read = Boosted.empty(loss, fold), given

    def splits() -> Splits:
        return Splits(covariates, read.columns, read.categories)

    if judge and sources:
        boosted = boost(loss, splits(), boosted, fold)
    judge = judge or partial(loss.value, rows=everything)
    for source in sources:
        read, start, within = joined([read, source]), boosted, fold
        if source.within_subjects:
            within = _stretches(covariates["subject"])
            trials = [boosted.held_out] * len(np.unique(within))
            start = boosted._replace(trials=trials)
        better = boost(loss, splits(), start, within)
        if better is not start and is_clear(
            judge(boosted.held_out) - judge(better.held_out), covariates["block"]
        ):
            boosted, rules = better, Rules.of(better.rules)
            if source.within_subjects:
                boosted = boosted._replace(trials=[better.held_out] * len(np.unique(fold)))
            needs = [n for n in source.columns if n in rules.columns and n not in source.derived]
            yield KeptGroup(rules, boosted.held_out, tuple(needs))


def is_clear(gains: Floats, block: Ints) -> bool:
    """Whether rows gain beyond chance. Those of one `block` count as one piece of evidence."""
    sums = np.bincount(np.unique(block, return_inverse=True)[1], gains)
    error = sums.std() * math.sqrt(len(sums))
    return bool(sums.sum() > max(STANDARD_ERRORS * error, LEAST_GAIN * len(gains)))


def joined(sources: Sequence[ColumnGroup]) -> ColumnGroup:
    """Several as one."""
    categories = tuple(name for source in sources for name in source.categories)
    return ColumnGroup(categories, tuple(name for source in sources for name in source.numbers))


def _folds(covariates: Covariates) -> Ints:
    """The rows' own folds, unless they are from too few of them."""
    if len(np.unique(covariates["fold"])) >= 3:
        return covariates["fold"]
    return np.unique(covariates["block"], return_inverse=True)[1] % VALIDATION_FOLDS


def _stretches(subject: Floats) -> Ints:
    """Folds that each hold one stretch of every subject's rows."""
    _, number, counts = np.unique(subject, return_inverse=True, return_counts=True)
    rank = number.argsort(kind="stable").argsort() - (counts.cumsum() - counts)[number]
    return np.asarray(rank * VALIDATION_FOLDS // counts[number])
