"""Scoring models on a user's own data, beside the baselines."""

import inspect
from collections.abc import Iterable, Sequence
from typing import Any

from nextact import models
from nextact.errors import InputError
from nextact.evaluation.alerts import Alerts
from nextact.evaluation.folds import held_out_folds
from nextact.evaluation.result import Result
from nextact.evaluation.runner import Entrant, run, settings_for
from nextact.tasks import TASKS, Protocol, protocols_for
from nextact.tasks.defaults import round_number
from nextact.timeline import Dataset

BASELINES = ("markov", "persistence", "prior")
SAMPLE = 1000
TICKS_IN_A_LEAD = 5
MOST_TICKS = 2_000_000


def evaluate(
    data: Dataset,
    model: Any = models.DEFAULT_MODEL,
    *,
    task: str | Protocol | Sequence[str | Protocol] | None = None,
    folds: int = 5,
    seed: int = 0,
    sample: int | None = SAMPLE,
    baselines: Sequence[str] = BASELINES,
    alert: str | None = None,
    lead: float | None = None,
    keep: bool = False,
    **settings: Any,
) -> Result:
    """Cross-validate by group, else by episode; one long recording is split by time.

    If the data has streams, forecasts are made from those alone, and from true labels in
    separate rows.

    Args:
        model: A name, `package.module:Class`, class, instance or function, or a list of them.
        task: The names of tasks, or protocols with your own settings. The default is all seven.
        sample: Ask each protocol at no more than this many cuts, drawn by `seed`; None for all.
        alert: Score an alert that this action starts within `lead` seconds. Other tasks are then
            scored only if `task` names them.
        keep: Hold on to the fitted models and their predictions, in `result.rows[i].folds`.
        settings: Go to the constructor of each model that takes them, but not the baselines.
    """
    if not isinstance(data, Dataset):
        raise InputError(
            f"evaluate takes a Dataset, not {type(data).__name__}. Use nextact.read first."
        )
    features = bool(data.schema.streams)
    labelled = data.subset(name for name, episode in data.items() if episode.segments is not None)
    splits, how = held_out_folds(labelled, folds, seed)
    chosen = list(model) if isinstance(model, list | tuple) else [model]
    if not chosen:
        raise InputError("The list of models is empty. Give at least one.")
    shares = settings_for(chosen, settings, inspect.getfullargspec(evaluate).kwonlyargs)
    made = [models.create(each, **own) for each, own in zip(chosen, shares, strict=True)]
    notes = _notes(data, labelled)

    protocols: list[Protocol] = [*_alerts(labelled, alert, lead)]
    if task is None:
        learned = [name for name in TASKS if any(name in each.tasks for each in made)]
        task = [] if protocols else learned
    length = any(getattr(each, "needs_length", False) or not each.fits_all_tasks for each in made)
    for protocol in _protocols(task, labelled, features, length):
        if reason := protocol.unsuited(labelled):
            notes.append(f"{protocol.task().name} ({protocol.form}) is not scored: {reason}.")
        else:
            protocols.append(protocol)
    if not protocols:
        raise InputError(" ".join(["Nothing can be scored on this data.", *notes]))

    entrants, names = [], [each.name for each in made]
    kinds = ["features", "labels"] if features else ["labels"]
    for inputs in sorted(kinds, key=lambda kind: kind not in made[0].inputs):
        # A model is left out of a kind of input that it does not take, if it takes the other.
        entrants += [
            Entrant(each, inputs, own)
            for each, own, one in zip(chosen, shares, made, strict=True)
            if inputs in one.inputs or not features
        ]
        entrants += [Entrant(b, inputs, baseline=True) for b in baselines if b not in names]
    title = f"{len(labelled):,} {'simulated ' * data.simulated}episode{'s' * (len(labelled) > 1)}"
    result = run(
        protocols, splits, entrants, title=f"{title}, {how}", seed=seed, cap=sample, keep=keep
    )
    result.notes[:0] = notes
    return result


def _protocols(
    tasks: str | Protocol | Sequence[str | Protocol], data: Dataset, features: bool, length: bool
) -> Iterable[Protocol]:
    """With `length`, segments is also asked as published, for the models that learn it so."""
    protocols: list[Protocol] = []
    for task in [tasks] if isinstance(tasks, str | Protocol) else tasks:
        forms = (
            [task] if isinstance(task, Protocol) else protocols_for(task, data, features=features)
        )
        if task == "segments" and length:
            forms += protocols_for("segments", data, length=True)
        protocols += forms
    return [form for place, form in enumerate(protocols) if form not in protocols[:place]]


def _alerts(data: Dataset, action: str | None, lead: float | None) -> Iterable[Alerts]:
    if action is None and lead is None:
        return []
    if action is None or lead is None or not 0 < lead < float("inf"):
        raise InputError("An alert needs an action and a lead above zero: --alert ACTION --lead 5.")
    data.vocabulary.number(action)
    step = round_number(lead / TICKS_IN_A_LEAD)
    if (ticks := sum(episode.duration for episode in data.values()) / step) > MOST_TICKS:
        raise InputError(
            f"A lead of {lead:g} s takes {ticks:,.0f} ticks to replay, over the limit of "
            f"{MOST_TICKS:,}. Give a longer lead or less data."
        )
    return [Alerts(action, lead, step)]


def _notes(data: Dataset, labelled: Dataset) -> list[str]:
    notes = []
    if unlabelled := len(data) - len(labelled):
        notes.append(f"Episodes with no labels are left out: {unlabelled:,}.")
    if data.schema.streams:
        notes.append("Rows from labels saw the true past, which a camera or sensor does not give.")
    return notes
