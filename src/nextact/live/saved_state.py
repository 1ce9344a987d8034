"""A follower as plain values, from which it is rebuilt: after a restart, or for another model.

The model's own state is never saved. The cycle's history is replayed, which any model can take.
"""

import time
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np

from nextact.errors import InputError
from nextact.live.alerts import Alert
from nextact.live.alerts.watch import Watch
from nextact.live.follower import Follower
from nextact.live.observed import CycleHistory
from nextact.live.session import Session
from nextact.live.steps import StepDetector
from nextact.readers.cycles import Cycle
from nextact.readers.recorded_format import unpacked
from nextact.timeline import Schema, Segment, Vocabulary

# The attributes that are saved as they are.
_OF_SESSION = ("now", "_last_input", "_has_input", "_jumped", "_unfamiliar_since", "_cycle_wanted")
_UNDOABLE = ("cycle_goal", "_last_action_begun", "_has_carried", "_next_goal", "_next_context")
_OF_LOCAL_TIME = ("_utc_offset", "_naive", "_timed", "_origin")


class AlertMemory(msgspec.Struct):
    """What a session's alerts have learned from their readings.

    Attributes:
        triggers: For each alert, whether it reads rows, its name, and its plain attributes.
        problems: When each was last seen.
    """

    triggers: list[tuple[bool, str, dict[str, Any]]]
    problems: dict[str, float]


class Undoable(msgspec.Struct):
    """What goes back to how it was if a time proves wrong, beside the history.

    Attributes:
        values: Of the session's plain attributes.
        recognises: Whether its steps are recognised from rows, and not reported.
        memory: That of its alerts. None if they have been replaced since.
    """

    values: dict[str, Any]
    recognises: bool
    memory: AlertMemory | None


class SavedState(msgspec.Struct):
    """All of a follower but its cycle's history.

    Attributes:
        time: That of its latest event, on its own clock.
        arrival: The Unix time at which that came.
        alerts: The arguments of those that its events have set, if they have.
        present: How things stand, and `before_doubt` how they stood before a time in doubt.
    """

    time: float
    arrival: float
    units: dict[str, tuple[int, str]]
    subject: str | None
    session: dict[str, Any]
    local_time: dict[str, Any]
    cycle: dict[str, Any]
    alerts: list[dict[str, Any]] | None
    present: Undoable
    before_doubt: Undoable | None


def saved_state(follower: Follower) -> SavedState:
    """The state of a `follower`, which shares nothing with it."""
    session = follower.session
    return SavedState(
        time=follower.time,
        arrival=time.time() - (time.monotonic() - follower.arrival),
        units=dict(follower.units),
        subject=session.subject,
        session={name: getattr(session, name) for name in _OF_SESSION},
        local_time={name: getattr(session.local_time, name) for name in _OF_LOCAL_TIME},
        cycle=_cycle_values(session.cycle),
        alerts=list(map(vars, session.alerts)) if session.has_own_alerts else None,
        present=_undoable(vars(session)),
        before_doubt=_undoable(session._before_doubt) if session._before_doubt else None,
    )


def check_can_restore(
    settings: Session, fitted: Schema, state: SavedState, history: CycleHistory
) -> None:
    """Refuse `settings` whose model cannot go on with what a model `fitted` otherwise has taken."""
    schema = settings.schema
    for item in {item.name: item for item in history.items if item.row}.values():
        assert item.row
        settings.stream_of(unpacked(item.row)[0], 0.0, item.name)
        made_by, expected = (of.streams.get(item.name) for of in (fitted, schema))
        if made_by and expected and made_by.description != expected.description:
            raise InputError(f"Its stream {item.name!r} is of {expected.description}.")
    for item in {item.name: item for item in history.items if item.kind == "context"}.values():
        schema.check_context(item.name, item.value)
    if not state.present.recognises:
        settings.check_reads_actions()
    begun = {item.name for item in history.items if item.kind == "begin"}
    known = sorted(name for name in begun if name in fitted.actions) or fitted.actions.names
    if (schema.actions.encode(known) < 0).all():
        raise InputError(f"It knows none of the actions, such as {known[0]!r}.")
    present = state.present.values
    for goal in filter(None, (present["cycle_goal"], present.get("_next_goal"))):
        if schema.goals:
            schema.goals.known(goal, "goal")
    for column, value in present.get("_next_context", {}).items():
        schema.check_context(column, value)
    for alert in state.alerts or ():
        Alert(**alert).spelt_as(schema.actions)


def restored(settings: Session, state: SavedState, history: CycleHistory) -> Follower:
    """A follower with the model and `settings` of a session, at a `state` after a `history`."""
    session = settings.another(state.subject)
    if state.alerts is not None:
        session.set_alerts([Alert(**alert) for alert in state.alerts])
    vars(session).update({name: state.session[name] for name in _OF_SESSION})
    vars(session.local_time).update({name: state.local_time[name] for name in _OF_LOCAL_TIME})
    actions = session.schema.actions
    session.cycle = _cycle_of(state.cycle, actions)
    for item in history.items:
        if item.kind == "doubt":
            before = _attributes(state.before_doubt or state.present, session._watch)
            session._before_doubt = session._state(with_rows=True) | before
            if "_watch" not in before:
                del session._before_doubt["_watch"]
        elif item.row:
            row, mask = unpacked(item.row)
            session._observe_row(item.name, row, item.time, mask)
        elif item.kind == "context":
            session.tracker.observe_context({item.name: item.value}, item.time)
        elif item.kind == "begin":
            session.tracker.observe(Segment(actions.spelling(item.name), item.time))
        else:
            start = float(item.value or 0)
            session.tracker.observe(Segment(actions.spelling(item.name), start, item.time))
    vars(session).update(_attributes(state.present, session._watch))
    arrival = time.monotonic() - max(time.time() - state.arrival, 0.0)
    return Follower(session, state.time, arrival, has_input=True, units=dict(state.units))


def _undoable(attributes: Mapping[str, Any]) -> Undoable:
    memory = _memory_of(attributes["_watch"]) if "_watch" in attributes else None
    values = {name: attributes[name] for name in _UNDOABLE}
    return Undoable(values, attributes["_detector"] is not None, memory)


def _attributes(saved: Undoable, watch: Watch) -> dict[str, Any]:
    values = {name: own for name, own in saved.values.items() if name in _UNDOABLE}
    values["_detector"] = StepDetector() if saved.recognises else None
    return values | ({"_watch": _recalled(watch, saved.memory)} if saved.memory else {})


def _memory_of(watch: Watch) -> AlertMemory:
    """A trigger's thresholds and lapse are left out, since they follow from the model."""
    triggers = [
        (from_rows, str(trigger.alert), _plain(vars(trigger)))
        for from_rows, own in watch._triggers.items()
        for trigger in own
    ]
    return AlertMemory(triggers, dict(watch._last_seen))


def _plain(attributes: Mapping[str, Any]) -> dict[str, Any]:
    kinds = float, int, np.generic, type(None)
    return {n: own for n, own in attributes.items() if isinstance(own, kinds) and n != "_lapse"}


def _recalled(watch: Watch, memory: AlertMemory) -> Watch:
    watch, left = watch.copy(with_memory=False), list(memory.triggers)
    watch._last_seen = dict(memory.problems)
    for from_rows in {from_rows for from_rows, _, _ in left}:
        watch._triggers[from_rows] = [each.trigger() for each in watch._settle(from_rows)]
        for trigger in watch._triggers[from_rows]:
            if own := next((m for m in left if m[:2] == (from_rows, str(trigger.alert))), None):
                left.remove(own)
                vars(trigger).update({n: v for n, v in own[2].items() if n in vars(trigger)})
    return watch


def _cycle_values(cycle: Cycle) -> dict[str, Any]:
    return vars(cycle) | {
        "running": dict(cycle.running),
        "latest_rows": dict(cycle.latest_rows),
        "_before": cycle._before and _cycle_values(cycle._before),
    }


def _cycle_of(values: Mapping[str, Any], actions: Vocabulary) -> Cycle:
    """With its names as `actions` spells them, which may be another model's."""
    cycle = Cycle(**values)._copy()
    cycle.running = {actions.spelling(name): start for name, start in cycle.running.items()}
    if finished := values["latest_finished"]:
        cycle.latest_finished = Segment(actions.spelling(finished[0]), *finished[1:])
    cycle._before = values["_before"] and _cycle_of(values["_before"], actions)
    return cycle
