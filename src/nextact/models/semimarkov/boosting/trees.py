"""Gradient boosting, for as long as validation improves.

Each round grows one small tree by Newton's method. A node's values are shrunk toward its parent's,
and a split is judged by its evidence under the same Gaussian prior.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import combinations
from typing import NamedTuple, Protocol

import numpy as np

from nextact.models.semimarkov.boosting.rules import Condition, Rule, as_table, holds
from nextact.models.semimarkov.covariates import Covariates
from nextact.utils.arrays import Bools, Floats, Ints

# Newton's method overshoots on an outcome that it had thought rare.
LONGEST_STEP = 2.0
DEPTH = 4
MOST_ROUNDS = 200
# A round sees this share of the rows, up to a number.
ROW_SHARE, MOST_ROWS_A_ROUND = 0.7, 4000
THRESHOLDS, MOST_CATEGORIES, ROOTS = 15, 100, 12
LEAST_PROGRESS = 3e-4
_ROWS_A_CHUNK = 8192


class Pass(NamedTuple):
    """The settings of one run of boosting.

    Attributes:
        precision: Of the prior on what a node adds, in log-odds or standard deviations.
        occam: How far a split pays for the values that it adds. At 1, it must beat having none.
        least_gain: What a split must gain beyond that, since it is the best of many.
        rate: The share of its step that a split takes.
        splits: The share of the splits that a round may choose from.
        patience: It stops once this many rounds have brought nothing.
    """

    precision: float
    occam: float
    least_gain: float
    rate: float
    splits: float
    patience: int


# What is sure is learned first and in full, before noise could stop the boosting short of it.
PASSES = Pass(1.0, 1.0, 15.0, 0.5, 1.0, 3), Pass(6.0, 0.5, 0.0, 0.2, 0.35, 8)


class Loss(Protocol):
    """Judges `scores`, which are (rows, outputs) and are added to a model's own."""

    outputs: int

    def value(self, scores: Floats, rows: Ints) -> Floats:
        """The negative log-likelihood of each of `rows`."""

    def slopes(self, scores: Floats, rows: Ints) -> Floats:
        """(rows, 2 * outputs): the way down, and then the curvature."""


class LogLoss:
    """Of `truth` under `probabilities`, which are (rows, outcomes)."""

    def __init__(self, probabilities: Floats, truth: Ints) -> None:
        self._base, self._truth = np.maximum(probabilities, 1e-9, dtype=np.float32), truth
        self.outputs = probabilities.shape[1]

    def tilted(self, scores: Floats, rows: Ints) -> Floats:
        """The probabilities of `rows`, with the `scores` added to their logarithms."""
        tilted: Floats = self._base[rows] * np.exp(scores)
        return tilted / (tilted @ np.ones((self.outputs, 1), np.float32))

    def value(self, scores: Floats, rows: Ints) -> Floats:
        return -np.log(self.tilted(scores, rows)[np.arange(len(rows)), self._truth[rows]])

    def slopes(self, scores: Floats, rows: Ints) -> Floats:
        tilted = self.tilted(scores, rows)
        slopes = np.hstack([-tilted, tilted * (1 - tilted)])
        slopes[np.arange(len(rows)), self._truth[rows]] += 1
        return slopes


class HuberLoss:
    """Of `residuals`, whose standard deviations are `spread`. Outliers count only linearly."""

    outputs = 1
    _LINEAR_FROM = 1.5

    def __init__(self, residuals: Floats, spread: Floats) -> None:
        self._residuals, self._spread = residuals, spread

    def value(self, scores: Floats, rows: Ints) -> Floats:
        error = np.abs(self._residuals[rows] - scores[:, 0]) / self._spread[rows]
        near = np.minimum(error, self._LINEAR_FROM)
        return np.asarray(near * (error - near / 2))

    def slopes(self, scores: Floats, rows: Ints) -> Floats:
        spread = self._spread[rows]
        error = (self._residuals[rows] - scores[:, 0]) / spread
        slope = error.clip(-self._LINEAR_FROM, self._LINEAR_FROM) / spread
        return np.column_stack([slope, spread**-2]).astype(np.float32)


class Boosted(NamedTuple):
    """The `rules`, and each row's scores: as `fitted`, and from trees that it was `held_out` of.

    `trials` are all rows' scores from the trees that lack each fold.
    """

    rules: dict[Rule, Floats]
    fitted: Floats
    held_out: Floats
    trials: Sequence[Floats]

    @classmethod
    def empty(cls, loss: Loss, fold: Ints) -> "Boosted":
        """Before any tree."""
        scores = np.zeros((len(fold), loss.outputs), np.float32)
        return cls({}, scores, scores, [scores] * len(np.unique(fold)))


class Splits:
    """Every way to divide the rows by one column.

    Attributes:
        conditions: One side of each split. The other is where the column is known and it fails.
        known: For each condition, the place in `met` of its column being known.
        families: The conditions that give each value of one column a branch of its own.
    """

    def __init__(
        self, covariates: Covariates, columns: Sequence[str], categorical: Collection[str]
    ) -> None:
        table = as_table(covariates, columns)
        self.conditions: list[Condition] = []
        self.families: dict[str, Ints] = {}
        for name, values in zip(columns, table, strict=True):
            distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
            # A few whole numbers may well be codes, as of machines or wards.
            codes = 2 < len(distinct) <= THRESHOLDS and not (distinct % 1).any()
            if (name in categorical or codes) and len(distinct) > 1:
                common = np.argsort(-counts, kind="stable")[:MOST_CATEGORIES]
                self.families[name] = len(self.conditions) + np.arange(len(common))
                self.conditions += [Condition(name, v, v + 0.5) for v in distinct[common].tolist()]
            if name not in categorical:
                self.conditions += [Condition(name, *r) for r in _ranges(name, distinct, counts)]
        column = np.array([columns.index(c.column) for c in self.conditions], dtype=int)
        bounds = np.array([c[1:] for c in self.conditions], np.float32).reshape(-1, 3).T
        self.known, self._width = len(column) + column, len(column) + len(columns)
        # A long log has hundreds of conditions for each row, so they are kept as bits.
        self._bits = np.empty((math.ceil(self._width / 8), table.shape[1]), np.uint8)
        for first in range(0, table.shape[1], _ROWS_A_CHUNK):
            rows = slice(first, first + _ROWS_A_CHUNK)
            met = holds(table[column, rows], *bounds[..., None])
            self._bits[:, rows] = np.packbits(np.vstack([met, ~np.isnan(table[:, rows])]), axis=0)

    def met(self, rows: Ints) -> Bools:
        """(rows, conditions + columns): which hold, and then which columns are known."""
        bits = np.ascontiguousarray(self._bits.take(rows, axis=1).T)
        return np.unpackbits(bits, axis=1, count=self._width).view(bool)

    def meets(self, number: int, rows: Ints) -> Bools:
        """One column of `met`."""
        byte, bit = divmod(int(number), 8)
        return np.asarray(self._bits[byte].take(rows) & (128 >> bit), dtype=bool)


def _ranges(name: str, distinct: Floats, counts: Ints) -> list[tuple[float, float]]:
    """Below each of some thresholds; or, as the day is a circle, between any two of them."""
    thresholds = _thresholds(distinct, counts)
    if name != "hour" or not thresholds:
        return [(-math.inf, threshold) for threshold in thresholds]
    # Hours that training lacks, such as the night's, go with the nearest that it has.
    gaps = np.diff(distinct, append=distinct[0] + 24)
    quietest = float(distinct[gaps.argmax()] + gaps.max() / 2) % 24
    return list(combinations(sorted({*thresholds, quietest}), 2))


def _thresholds(distinct: Floats, counts: Ints) -> list[float]:
    """Between values, at quantiles that lie closer together toward the ends."""
    # Times are differences of floats, so values that are all but equal are not told apart.
    apart = np.flatnonzero(np.diff(distinct) > 1e-5 * np.abs(distinct[1:]) + 1e-9 * distinct[-1:])
    if len(apart) > THRESHOLDS:
        below = counts.cumsum()[apart] / counts.sum()
        levels = (1 - np.cos(np.linspace(0, np.pi, THRESHOLDS + 2)[1:-1])) / 2
        apart = apart[np.unique(below.searchsorted(levels).clip(max=len(apart) - 1))]
    return list(((distinct[apart] + distinct[apart + 1]) / 2).tolist())


def boost(loss: Loss, splits: Splits, before: Boosted, fold: Ints) -> Boosted:
    """Add trees to those from `before`, as many as help most on each row's held-out `fold`."""
    for settings in PASSES:
        before = _boost(loss, splits, before, fold, settings)
    return before


def _boost(loss: Loss, splits: Splits, before: Boosted, fold: Ints, settings: Pass) -> Boosted:
    held = [np.flatnonzero(fold == number) for number in np.unique(fold)]
    if len(held) < 2 or not splits.conditions:
        return before
    everything, scores = np.arange(len(fold)), before.held_out.copy()
    booster = partial(_Booster, loss, splits, settings)
    trials = [
        booster(start, np.delete(everything, rows))
        for start, rows in zip(before.trials, held, strict=True)
    ]
    best, lowest, rounds = before.held_out, loss.value(scores, everything).mean(), 0
    for done in range(1, MOST_ROUNDS + 1):
        for trial, rows in zip(trials, held, strict=True):
            scores[rows] = trial.add_tree()[rows]
        if (value := loss.value(scores, everything).mean()) < lowest - LEAST_PROGRESS:
            best, lowest, rounds = scores.copy(), value, done
            kept = [trial.scores.copy() for trial in trials]
        elif done - rounds >= settings.patience:
            break
    if not rounds:
        return before
    final = booster(before.fitted, everything)
    for _ in range(rounds):
        final.add_tree()
    if not final.rules:
        return before
    for rule, values in before.rules.items():
        final.rules[rule] += values
    return Boosted(dict(final.rules), final.scores, best, kept)


class _Booster:
    """Grows trees on the `training` rows, and keeps the scores of all rows."""

    def __init__(
        self, loss: Loss, splits: Splits, settings: Pass, scores: Floats, training: Ints
    ) -> None:
        self.loss, self.splits, self.training = loss, splits, training
        self.scores, self.random = scores.copy(), np.random.default_rng(0)
        self.rules: dict[Rule, Floats] = defaultdict(lambda: np.zeros(loss.outputs, np.float32))
        self.settings, self._rounds = settings, 0

    def add_tree(self) -> Floats:
        """Grow one more, and give the scores."""
        size = min(math.ceil(ROW_SHARE * len(self.training)), MOST_ROWS_A_ROUND)
        sample = self.random.choice(self.training, size, replace=False)
        self._slopes = self.loss.slopes(self.scores[sample], sample)
        self._met = self.splits.met(sample)
        self._allowed = self.random.random(len(self.splits.conditions)) < self.settings.splits
        for rule, rows, seen in self._roots():
            self._grow(rule, rows, seen)
        return self.scores

    def _roots(self) -> Iterator[tuple[Rule, Ints, Ints]]:
        """Every other tree starts from the action: greedy splits miss what works only with it."""
        self._rounds += 1
        actions, everything = self.splits.families.get("action"), np.arange(len(self.scores))
        if self._rounds % 2 or actions is None:
            yield (), everything, np.arange(len(self._met))
            return
        counts = self._met[:, actions].sum(axis=0)
        for root in actions[np.argsort(-counts * self.random.random(len(counts)))[:ROOTS]]:
            rows = np.flatnonzero(self.splits.meets(root, everything))
            yield (self.splits.conditions[root],), rows, np.flatnonzero(self._met[:, root])

    def _grow(self, rule: Rule, rows: Ints, seen: Ints) -> None:
        """Split the node of these `rows`, of which this round has `seen` some."""
        if len(rule) >= DEPTH or len(seen) < 8:
            return
        splits, outputs, slopes = self.splits, self.loss.outputs, self._slopes[seen]
        count, total = len(splits.conditions), slopes.sum(axis=0)
        sums = slopes.T @ self._met[seen].astype(np.float32)
        # (2 * outputs, 2 * conditions): where each condition holds, and then where it fails.
        sums = np.hstack([sums[:, :count], sums[:, splits.known] - sums[:, :count]])
        own = total[:outputs] / (total[outputs:] + (self.settings.precision if rule else 1e-3))
        slope, precision = (
            sums[:outputs] - own[:, None] * sums[outputs:],
            sums[outputs:] + self.settings.precision,
        )
        values = (slope / precision).clip(-LONGEST_STEP, LONGEST_STEP)
        evidence = (
            (2 * slope - precision * values) * values
            - self.settings.occam * np.log(precision / self.settings.precision)
        ).sum(axis=0)
        gains = (evidence[:count] + evidence[count:]) * self._allowed
        best = int(gains.argmax())
        gain, branches = gains[best], [best, best + count]
        for family in splits.families.values():
            if self._allowed[family[0]] and evidence[family].sum() > gain:
                gain, branches = evidence[family].sum(), family.tolist()
        if gain <= self.settings.least_gain:
            return
        for branch in branches:
            fails, number = divmod(branch, count)
            inside = [splits.meets(number, rows), self._met[seen, number]]
            if fails:
                known = splits.known[number]
                inside = [splits.meets(known, rows) ^ inside[0], self._met[seen, known] ^ inside[1]]
            if inside[1].any():
                child = (*rule, splits.conditions[number]._replace(inside=not fails))
                step = self.settings.rate * values[:, branch]
                self.rules[tuple(sorted(child))] += step
                self.scores[rows[inside[0]]] += step
                if len(branches) == 2:
                    self._grow(child, rows[inside[0]], seen[inside[1]])
