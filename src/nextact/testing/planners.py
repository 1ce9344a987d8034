"""The checks that every planner passes."""

from collections.abc import Collection
from typing import Any, NamedTuple

from nextact.errors import InputError
from nextact.models import Model, Plan, PlanEnd, Planner, create
from nextact.models.factory import ModelLike
from nextact.tasks import Task
from nextact.testing.checks import Answers, CheckResults, Checks, ModelUnderTest, chosen, require
from nextact.timeline import Dataset

STEPS, CANDIDATES = 4, 3


def check_planner(
    model: ModelLike,
    *,
    data: Dataset | None = None,
    inputs: Collection[str] | None = None,
    skip: Collection[str] = (),
    tolerance: float = 1e-4,
    **settings: Any,
) -> list[str]:
    """Fit a planner for each input that it declares, and hold it to the contract.

    The checks are "valid", "order", "batch", "seed", "saving", "unseen-ends" and "uncertain-ends".

    Args:
        model: A name, a class, an instance or a function, as for `nextact.fit`.
        data: What to fit and ask on. By default, ten simulated episodes.
        inputs: Only these of its inputs.
        skip: Checks to leave out, such as "saving".
        tolerance: How far a batched answer may be from a single one.
        settings: For the model's constructor.

    Returns:
        The checks that passed, each with its input.

    Raises:
        ContractError: Some checks failed. It names them all.
        InputError: The model does not plan, or the data is too small.

    Examples:
        >>> def hold(first, last, steps):
        ...     return [first] * (steps - 1) + [last]
        >>> check_planner(hold, skip=["uncertain-ends"])[:3]
        ['valid (labels)', 'order (labels)', 'batch (labels)']
    """
    made = create(model, **settings)
    if not isinstance(made, Planner):
        raise InputError(f"{made.name} does not plan. Use check_forecaster.")
    results = CheckResults(made.name, PlannerChecks.names, skip)
    for input in chosen("input", inputs, made.inputs):
        tested = ModelUnderTest(model, settings, data, input)
        with results.recording("valid", input):
            checks = PlannerChecks(tested, Task("planning", steps=STEPS), tolerance)
            results.passed.append(f"valid ({input})")
            results.run(checks, input)
    return results.finish()


class PlanQuery(NamedTuple):
    """The two ends of a plan, and its goal if that is told."""

    first: PlanEnd
    last: PlanEnd
    goal: str | None = None


class PlannerChecks(Checks[PlanQuery]):
    """Plans between labels, distributions and observations."""

    names = (*Checks.names, "unseen-ends", "uncertain-ends")

    def choose_queries(self) -> list[PlanQuery]:
        # An episode that it was fitted on, so that every end and goal is one that it knows.
        episode = max(self.tested.train.values(), key=lambda episode: len(episode.segments or ()))
        ends: list[PlanEnd] = [
            action if self.tested.input == "labels" else episode.around(start)
            for action, start, _ in list(episode.segments or ())[:STEPS]
        ]
        return [PlanQuery(ends[0], ends[-1]), PlanQuery(ends[1], ends[-1], episode.goal)]

    def ask(self, model: Model, query: PlanQuery, *, backwards: bool = False) -> Answers:
        first, last, goal = query
        return self._answers(query, model.plan(first, last, STEPS, goal=goal, k=CANDIDATES))

    def ask_in_batch(self) -> list[Answers]:
        last = self.queries[0].last
        batch = [PlanQuery(last, last), *self.queries]
        ends, goals = [query[:2] for query in batch], [query.goal for query in batch]
        _, *found = self.model.plan_many(ends, STEPS, goals=goals, k=CANDIDATES)
        return [self._answers(*pair) for pair in zip(self.queries, found, strict=True)]

    def check_unseen_ends(self) -> None:
        """Ends in an order that training never showed still give valid plans."""
        first, last, _ = self.queries[0]
        self.ask(self.model, PlanQuery(last, first))

    def check_uncertain_ends(self) -> None:
        """So do ends that are distributions over labels."""
        first, last, _ = self.queries[0]
        if isinstance(first, str) and isinstance(last, str):
            self.ask(self.model, PlanQuery({first: 0.8, last: 0.2}, {first: 0.1, last: 0.9}))

    def _answers(self, query: PlanQuery, plans: list[Plan]) -> Answers:
        require(0 < len(plans) <= CANDIDATES, f"There are not from 1 to {CANDIDATES} plans.")
        require(len({tuple(plan.actions) for plan in plans}) == len(plans), "A plan is repeated.")
        values = [plan.probability for plan in plans]
        require(min(values) >= 0 and sum(values) <= 1 + 1e-6, f"{values} are not probabilities.")
        require(values == sorted(values, reverse=True), "The likeliest plan is not first.")
        for actions, _ in plans:
            require(len(actions) == STEPS, f"{actions} is not {STEPS} steps long.")
            known = all(action in self.model.schema.actions for action in actions)
            require(known, f"{actions} holds something that is not an action of the data.")
            for end, action in ((query.first, actions[0]), (query.last, actions[-1])):
                require(not isinstance(end, str) or end == action, f"{actions} drops its {end!r}.")
        return {"plan()": [repr(tuple(plan.actions)) for plan in plans] + values}
