"""The checks that every forecaster passes."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nextact.errors import InputError, UnanswerableError
from nextact.forecasts import Forecast
from nextact.models import Forecaster, Tracker, create
from nextact.models.adapter import Adapted, accepted
from nextact.tasks import Task
from nextact.testing.questions import FORMS, HORIZON, QUESTIONS, ask
from nextact.testing.trial import Answers, Report, Trial, chosen, reloaded, require, require_same
from nextact.timeline import Dataset, Episode, Past, Segment

# Rounding can differ with where an array lies in memory; nothing else may.
ROUNDING = 1e-6


def check_forecaster(
    model: Any,
    *,
    data: Dataset | None = None,
    tasks: Collection[str] | None = None,
    inputs: Collection[str] | None = None,
    skip: Collection[str] = (),
    tolerance: float = 1e-4,
    **settings: Any,
) -> list[str]:
    """Fit a model for each task and input that it declares, and hold it to the contract.

    Returns the checks that passed, or raises `ContractError` with all that did not.

    Args:
        model: A name, a class, an instance or a function, as for `nextact.fit`.
        data: What to fit and ask on. By default, ten simulated episodes.
        tasks: Only these of its tasks.
        inputs: Only these of its inputs.
        skip: Checks to leave out, such as "saving".
        tolerance: How far a batched or live answer may be from a single one.
        settings: For the model's constructor.
    """
    made = create(model, **settings)
    if not isinstance(made, Forecaster):
        raise InputError(f"{made.name} does not forecast. Use check_planner.")
    report = Report(made.name, CHECKS, skip)
    names = chosen("task", tasks, [name for name in made.tasks if name in FORMS])
    if not names:
        raise InputError(f"{made.name} declares no forecasting task. Set its tasks.")
    # An object that declares no tasks is held only to those that it answers.
    strict = tasks is not None or not isinstance(made, Adapted) or hasattr(made.own, "tasks")
    for input in chosen("input", inputs, made.inputs):
        trial = Trial.on(data, input, model, settings, tolerance)
        _check_tasks(trial, names, report, one_fit=made.fits_all_tasks, strict=strict)
    return report.finish()


class Query(NamedTuple):
    episode: Episode
    now: float
    known: dict[str, Any]


class Case:
    """A fitted model, a few queries in order of time, and its plain answers to them."""

    def __init__(self, trial: Trial, task: Task | None) -> None:
        self.trial, self.task = trial, task
        self.model: Forecaster = trial.fit(task)
        episode = trial.episode
        starts = np.array([segment.start for segment in episode.segments or ()])
        # Soon after the first start, exactly on a start, and just before the last.
        cuts = [0.7 * starts[0] + 0.3 * starts[1], starts[len(starts) // 2 - 1], starts[-1] - 1e-3]
        self.queries = [self.query(episode, float(now)) for now in sorted(np.maximum(cuts, 0))]
        goal = episode.goal if episode.goal in self.model.schema.goals else None
        last = self.queries[-1]
        last.known.update(accepted(self.model.forecast, goal=goal, ends_at=_end(episode)))
        self.expected: list[Answers] = []

    def query(self, episode: Episode, now: float) -> Query:
        return Query(episode, now, {"ends_at": _end(episode)} if self.model.needs_length else {})

    def past(self, query: Query) -> Past:
        unlabelled = self.trial.input == "features"
        return (query.episode.replace(segments=None) if unlabelled else query.episode).until(
            query.now
        )

    def forecast(self, query: Query, model: Forecaster | None = None) -> Forecast:
        return (model or self.model).forecast(self.past(query), **query.known)

    def require_expected(self, forecasts: list[Forecast], tolerance: float, when: str) -> None:
        for expected, forecast in zip(self.expected, forecasts, strict=True):
            require_same(expected, ask(forecast), tolerance, when)


def _check_tasks(
    trial: Trial, names: list[str], report: Report, *, one_fit: bool, strict: bool
) -> None:
    cases: dict[Task | None, Case] = {}

    def fitted(task: Task | None, label: str) -> Case:
        if task not in cases:
            case = Case(trial, task)
            case.expected = [ask(case.forecast(query)) for query in case.queries]
            cases[task] = case
            for check, test in CHECKS.items() if all(case.expected) else ():
                report.run(check, label, partial(test, case))
        return cases[task]

    def answers(name: str, label: str) -> bool:
        for task, questions in FORMS[name].items():
            try:
                case = fitted(None, trial.input) if one_fit else fitted(task, label)
            except UnanswerableError:
                continue
            if all(found.keys() & questions for found in case.expected):
                return True
        return False

    unanswered = []
    for name in names:
        label = f"{name}, {trial.input}"
        with report.watching("valid", label):
            if answers(name, label):
                report.passed += [f"valid ({label})", f"tasks ({label})"]
            else:
                unanswered.append(name)
    with report.watching("tasks", trial.input):
        require(
            not unanswered if strict else unanswered != names,
            f"It does not answer {', '.join(unanswered)}. Declare only the tasks that it answers.",
        )


def _future(case: Case) -> None:
    """The rest of the episode lies behind a past's views. Rewriting it must change nothing."""
    when = "when the future is rewritten"
    rewritten = [query._replace(episode=_rewritten(case, query)) for query in case.queries]
    case.require_expected([case.forecast(query) for query in rewritten], ROUNDING, when)
    if case.trial.input == "features" and "labels" in case.model.inputs:
        both = (case.queries[1], rewritten[1])
        real, other = (ask(case.model.forecast(q.episode.until(q.now), **q.known)) for q in both)
        require_same(real, other, ROUNDING, when)


def _order(case: Case) -> None:
    for query, expected in reversed(list(zip(case.queries, case.expected, strict=True))):
        found = ask(case.forecast(query), reversed(QUESTIONS))
        require_same(expected, found, ROUNDING, "when it is asked again, in another order")


def _batch(case: Case) -> None:
    other = case.query(case.trial.other, case.trial.other.duration / 2)
    early, middle, late = case.queries
    batch = [middle, late, other, early]
    second, third, _, first = case.model.forecast_many(
        [case.past(query) for query in batch],
        goals=[query.known.get("goal") for query in batch],
        ends_at=[query.known.get("ends_at") for query in batch],
    )
    case.require_expected([first, second, third], case.trial.tolerance, "among other queries")


def _live(case: Case) -> None:
    tracker = case.model.track()
    _feed(tracker, case, case.query(case.trial.other, case.trial.other.duration / 4))
    for query, expected in zip(case.queries, case.expected, strict=True):
        tracker.reset()
        _feed(tracker, case, query)
        found = ask(tracker.forecast(query.now, **query.known))
        require_same(expected, found, case.trial.tolerance, "when a tracker is reset and fed")


def _tracker(case: Case) -> None:
    """Asking must not disturb a tracker, nor may later events reach an earlier forecast."""
    asked, quiet, last = case.model.track(), case.model.track(), case.queries[-1]
    held, since = [], -np.inf
    for query in case.queries:
        _feed(asked, case, query, since)
        now, later = (asked.forecast(query.now, **query.known) for _ in range(2))
        held.append((ask(now), later))
        since = query.now
    _feed(quiet, case, last)
    undisturbed = ask(quiet.forecast(last.now, **last.known))
    require_same(undisturbed, held[-1][0], case.trial.tolerance, "if the tracker was asked before")
    for answers, later in held:
        require_same(answers, ask(later), ROUNDING, "after the tracker has moved on")


def _seed(case: Case) -> None:
    again = case.trial.fit(case.task)
    forecasts = [case.forecast(query, again) for query in case.queries]
    case.require_expected(forecasts, 0, "when the model is fitted again with the same seed")


def _saving(case: Case) -> None:
    loaded = reloaded(case.model)
    forecasts = [case.forecast(query, loaded) for query in case.queries]
    case.require_expected(forecasts, 0, "when the model is saved and loaded")


def _empty_past(case: Case) -> None:
    episode = case.trial.episode
    streams = {name: stream[:0] for name, stream in episode.streams.items()}
    _require_answers(case, case.query(episode.replace(segments=[], streams=streams), 0.0))


def _unseen_action(case: Case) -> None:
    query = case.queries[1]
    *earlier, latest = list(case.trial.episode.until(query.now).segments or ())
    unseen = latest._replace(action="an action never seen in training")
    for segments in ([*earlier, unseen], [unseen]):
        _require_answers(case, query._replace(episode=query.episode.replace(segments=segments)))


def _require_answers(case: Case, query: Query) -> None:
    lost = case.expected[0].keys() - ask(case.forecast(query)).keys()
    require(not lost, f"It no longer answers {', '.join(sorted(lost))}.")


def _rewritten(case: Case, query: Query) -> Episode:
    """Another episode with the same past: other ends, actions, times, rows, goal and length."""
    episode, now = query.episode, query.now
    actions = case.model.schema.actions

    def moved(time: float) -> float:
        return time if time <= now else now + 1.7 * (time - now)

    segments = []
    for action, start, end in episode.segments or ():
        if start > now:
            action = actions.names[(actions.index.get(action, 0) + 1) % len(actions)]
        segments.append(Segment(action, moved(start), None if end is None else moved(end)))
    length = 2 * episode.duration + HORIZON
    segments.append(Segment(actions.names[0], length - 1, length))
    streams = {}
    for name, stream in episode.streams.items():
        known = stream.until(now)
        later = 1 - stream.values[len(known) :: 2][::-1]
        times = np.r_[known.times, np.linspace(now, length, len(later) + 1)[1:]]
        mask = None if known.mask is None else np.r_[known.mask, np.ones(later.shape, bool)]
        streams[name] = stream.replace(times=times, values=np.r_[known.values, later], mask=mask)
    return episode.replace(id="rewritten", segments=segments, duration=length, streams=streams)


def _feed(tracker: Tracker, case: Case, query: Query, since: float = -np.inf) -> None:
    """Give a tracker what happened after `since`, up to the query's moment, in order of time."""
    past = case.past(query)
    events: list[tuple[float, Callable[[], None]]] = []
    for segment in past.segments or ():
        events.append((segment.start, partial(tracker.observe, segment._replace(end=None))))
        if segment.end is not None:
            events.append((segment.end, partial(tracker.observe, segment)))
    for name, stream in past.streams.items():
        for time, row in zip(stream.times.tolist(), stream.values, strict=True):
            events.append((time, partial(tracker.observe, row, time, stream=name)))
    for time, observe in sorted(events, key=lambda event: event[0]):
        if time > since:
            observe()


def _end(episode: Episode) -> float:
    """An end late enough for every question to lie within the episode."""
    return episode.duration + HORIZON


CHECKS = {
    "order": _order,
    "future": _future,
    "batch": _batch,
    "live": _live,
    "tracker": _tracker,
    "seed": _seed,
    "saving": _saving,
    "empty-past": _empty_past,
    "unseen-action": _unseen_action,
}
