"""The learned procedure: what a model expects after each action of held-out episodes."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from nextact.evaluation.rows import Row
from nextact.tasks.targets import labels_of
from nextact.timeline import Episode

ACTIONS = 16
GOALS = 12
LINKS_FROM_AN_ACTION = 3
LEAST_PROBABILITY = 0.05
# Probabilities below this are not summed, which saves most of the work in a large vocabulary.
NEGLIGIBLE = 0.002


class NextStep(NamedTuple):
    """A held-out query: the latest action, the probabilities of the next, and what did come."""

    episode: Episode
    latest: str
    probabilities: dict[str, float]
    came: tuple[str, ...]


def procedures(row: Row) -> list[dict[str, Any]]:
    """A graph for each of the commonest goals, and one for all episodes."""
    steps = list(_steps(row))
    goals = Counter(step.episode.goal for step in steps if step.episode.goal is not None)
    graphs = [
        _graph(goal, [step for step in steps if step.episode.goal == goal])
        for goal, _ in goals.most_common(GOALS if len(goals) > 1 else 0)
    ]
    # The graph of everything comes first if it leaves no action out.
    whole = len({step.latest for step in steps}) <= ACTIONS
    graphs.insert(0 if whole else len(graphs), _graph("All episodes", steps))
    return [graph for graph in graphs if graph["links"]]


def _steps(row: Row) -> Iterator[NextStep]:
    for fold in row.folds:
        names = fold.classes.actions.names
        for query, guess in zip(fold.queries, fold.predictions or (), strict=True):
            episode = fold.fold.test[query.episode]
            if past := labels_of(episode).until(query.now):
                likely = np.flatnonzero(guess.action >= NEGLIGIBLE)
                probabilities = {names[n]: float(guess.action[n]) for n in likely}
                yield NextStep(episode, past[-1].action, probabilities, query.truth.actions)


def _graph(name: str, steps: Sequence[NextStep]) -> dict[str, Any]:
    seen = Counter(action for step in steps for action in (step.latest, *step.came))
    places = _usual_places({step.episode for step in steps})
    actions = sorted((a for a, _ in seen.most_common(ACTIONS)), key=lambda a: (places[a], a))
    links = [link for action in actions for link in _links(action, actions, steps)]
    linked = {link[end] for link in links for end in ("from", "to")}
    actions = _mostly_forward([action for action in actions if action in linked], links)
    return {
        "name": name,
        "actions": actions,
        "links": [
            link | {end: actions.index(link[end]) for end in ("from", "to")} for link in links
        ],
        "leftOut": len(seen) - len(actions),
    }


def _links(action: str, targets: Sequence[str], steps: Sequence[NextStep]) -> list[dict[str, Any]]:
    if not (after := [step for step in steps if step.latest == action]):
        return []
    means = {to: sum(s.probabilities.get(to, 0.0) for s in after) / len(after) for to in targets}
    return [
        {
            "from": action,
            "to": to,
            "probability": 100 * means[to],
            "came": sum(to in step.came for step in after),
            "of": len(after),
        }
        for to in sorted(targets, key=lambda to: -means[to])[:LINKS_FROM_AN_ACTION]
        if means[to] >= LEAST_PROBABILITY
    ]


def _mostly_forward(actions: list[str], links: Sequence[dict[str, Any]]) -> list[str]:
    """Swap neighbours until the heavier direction between each pair is forward."""
    flow = Counter({(k["from"], k["to"]): k["probability"] * k["of"] for k in links})
    order = list(actions)
    while backward := [n for n, (a, b) in enumerate(pairwise(order)) if flow[b, a] > flow[a, b]]:
        first = backward[0]
        order[first], order[first + 1] = order[first + 1], order[first]
    return order


def _usual_places(episodes: set[Episode]) -> dict[str, float]:
    """For each action, the median share of its episode that has passed when it first starts."""
    shares = defaultdict(list)
    for episode in episodes:
        segments = labels_of(episode)
        actions, firsts = np.unique(segments.actions, return_index=True)
        for action, start in zip(actions, segments.starts[firsts], strict=True):
            shares[action].append(start / (episode.duration or 1))
    return {action: float(np.median(values)) for action, values in shares.items()}
