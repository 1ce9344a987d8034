"""What the checks of forecasters and of planners share."""

import tempfile
import warnings
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from nextact.errors import InputError, NextactWarning, unknown
from nextact.models import Model, fit, load
from nextact.models.adapter import Adapted, seeded
from nextact.models.factory import ModelLike
from nextact.tasks import Task
from nextact.tasks.inputs import with_only
from nextact.testing.episodes import simulated_pairs
from nextact.timeline import Dataset

# Each answer as plain numbers and names, by the question that was asked.
Answers = dict[str, list[Any]]
Query = TypeVar("Query")


class ContractError(AssertionError):
    """A model breaks the contract. The message says how, with a line for each check.

    Attributes:
        failures: The names of the checks that failed, such as "future".
    """

    def __init__(self, message: str, failures: Collection[str] = ()) -> None:
        super().__init__(message)
        self.failures = tuple(failures)


class ModelUnderTest:
    """One way to fit a model, on one `input`, with two episodes that it is not fitted on."""

    def __init__(
        self, model: ModelLike, settings: Mapping[str, Any], data: Dataset | None, input: str
    ) -> None:
        self.own_data = data is not None
        if data is None:
            data = simulated_pairs(features=input == "features")
        elif input == "labels":
            data = with_only(data, input)
        elif not data.schema.streams:
            raise InputError("The data has no features. Attach some, or give inputs=['labels'].")
        held = [episode for episode in data.values() if len(episode.segments or ()) >= 4][:2]
        if len(held) < 2 or len(data) < 4:
            raise InputError("The checks need 4 episodes, two of them with 4 actions or more.")
        self.model, self.settings, self.input = model, seeded(model, 0, settings), input
        self.train = data.with_episodes(episode for episode in data.values() if episode not in held)
        self.episode, self.other = held

    def fit(self, task: Task | None) -> Model:
        """A new fit, with the same seed each time."""
        return fit(self.train, self.model, task=task, **self.settings)


class Checks(ABC, Generic[Query]):
    """A fitted model, a few queries and its answers, with the checks that suit any kind of model.

    The check named "empty-past" is the method `check_empty_past`, which raises if it fails.

    Attributes:
        names: The checks of this kind of model, in the order that they run.
        rounding: How far an answer may move when it is asked for again.
    """

    names: ClassVar[tuple[str, ...]] = ("order", "batch", "seed", "saving")
    rounding: ClassVar[float] = 0

    def __init__(self, tested: ModelUnderTest, task: Task | None, tolerance: float) -> None:
        self.tested, self.task, self.tolerance = tested, task, tolerance
        self.model = tested.fit(task)
        self.queries = self.choose_queries()
        self.expected = [self.ask(self.model, query) for query in self.queries]

    @abstractmethod
    def choose_queries(self) -> list[Query]:
        """What the fitted model is to be asked."""

    @abstractmethod
    def ask(self, model: Model, query: Query, *, backwards: bool = False) -> Answers:
        """Every answer to one query, asked for `backwards` or not. Raises if one is not valid."""

    @abstractmethod
    def ask_in_batch(self) -> list[Answers]:
        """The answers to `queries` from one call, which holds some other query too."""

    @staticmethod
    def require_same(expected: Answers, found: Answers, tolerance: float, when: str) -> None:
        """Fail if an answer differs. `when` ends the sentence "The answer changes ..."."""
        for question in {**expected, **found}:
            ours, theirs = expected.get(question, []), found.get(question, [])
            require(len(ours) == len(theirs), f"{question} changes {when}.")
            for one, other in zip(ours, theirs, strict=True):
                numbers = not (isinstance(one, str) or isinstance(other, str))
                same = one == other or (numbers and np.isclose(one, other, tolerance, tolerance))
                require(same, f"{question} changes {when}: {one!r} becomes {other!r}.")

    def require_expected(self, found: Sequence[Answers], tolerance: float, when: str) -> None:
        """`require_same` for each of `queries`."""
        for expected, answers in zip(self.expected, found, strict=True):
            self.require_same(expected, answers, tolerance, when)

    def check_order(self) -> None:
        """Asking again, or in another order, changes nothing."""
        found = [self.ask(self.model, query, backwards=True) for query in self.queries[::-1]]
        when = "when it is asked again, in another order"
        self.require_expected(found[::-1], self.rounding, when)

    def check_batch(self) -> None:
        """Other queries in the same call change nothing."""
        self.require_expected(self.ask_in_batch(), self.tolerance, "among other queries")

    def check_seed(self) -> None:
        """A second fit gives exactly the same answers."""
        again = self.tested.fit(self.task)
        found = [self.ask(again, query) for query in self.queries]
        self.require_expected(found, 0, "when the model is fitted again with the same seed")

    def check_saving(self) -> None:
        """So does the model from a file. A function has nothing of its own to save."""
        model = self.model
        if not (isinstance(model, Adapted) and model.is_function):
            with tempfile.TemporaryDirectory() as folder:
                model.save(path := Path(folder) / "model.nextact")
                model = load(path, type(model.own if isinstance(model, Adapted) else model))
        found = [self.ask(model, query) for query in self.queries]
        self.require_expected(found, 0, "when the model is saved and loaded")


class CheckResults:
    """Runs every check that is not skipped, and then raises all failures at once.

    A `label` says which task and input a check ran on.
    """

    def __init__(self, name: str, checks: Collection[str], skip: Collection[str]) -> None:
        self.name, self.skip = name, chosen("check", skip, checks)
        self.passed: list[str] = []
        self.failed: dict[str, tuple[str, Exception]] = {}

    def run(self, checks: Checks[Any], label: str) -> None:
        """Run the checks of one fitted model."""
        for check in checks.names:
            if check not in self.skip:
                with self.recording(check, label):
                    getattr(checks, f"check_{check.replace('-', '_')}")()
                    self.passed.append(f"{check} ({label})")

    @contextmanager
    def recording(self, check: str, label: str) -> Iterator[None]:
        """Whatever is raised within this counts as a failure of `check`."""
        try:
            with warnings.catch_warnings(action="ignore", category=NextactWarning):
                yield
        except Exception as error:
            self.failed.setdefault(check, (label, error))

    def finish(self) -> list[str]:
        """The checks that passed. Raises if any failed."""
        if not self.failed:
            return self.passed
        lines = [f"{self.name} breaks the model contract."]
        for check, (label, error) in self.failed.items():
            kind = "" if isinstance(error, ContractError) else f"{type(error).__name__}: "
            lines.append(f"- {check} ({label}): {kind}{error}")
        _, first = next(iter(self.failed.values()))
        raise ContractError("\n".join(lines), self.failed) from first


def chosen(kind: str, names: Collection[str] | None, known: Collection[str]) -> list[str]:
    """The names that were asked for, or all the known ones."""
    listed = list(known if names is None else [names] if isinstance(names, str) else names)
    if strange := [name for name in listed if name not in known]:
        raise unknown(kind, strange[0], known)
    return listed


def require(condition: object, fault: str) -> None:
    """Fail with the message `fault` unless `condition` holds."""
    if not condition:
        raise ContractError(fault)
