"""How well reasons and surprise find what the simulator planted.

python benchmarks/reasons.py
"""

import time
from collections import Counter

import numpy as np
from sklearn.metrics import roc_auc_score

import nextact
from nextact import Dataset, Episode, Model, Segment
from nextact.datasets import simulate
from nextact.datasets.simulator import COVER_FOR, OPTIONAL
from nextact.explain import surprise_of, surprises
from nextact.explain.cuts import just_before


def deciding_step(model: Model, episodes: list[Episode]) -> None:
    """The first step decides the cover, but says nothing of the product."""
    ranks: dict[str, Counter[int]] = {q: Counter() for q in ("occurs", "next_action", "goal")}
    began = time.process_time()
    for episode in episodes:
        cover = next(s for s in episode.segments or () if s.action in COVER_FOR.values())
        past = episode.until(cover.start - 0.5)
        for question, counts in ranks.items():
            answer = episode.goal if question == "goal" else cover.action
            parts = model.explain(past, question=question, answer=answer).contributions
            counts[[part.action in COVER_FOR for part in parts].index(True) + 1] += 1
    for question, counts in ranks.items():
        print(f"{question}: the base is first in {counts[1]} episodes and second in {counts[2]}")
    seconds = (time.process_time() - began) / len(episodes) / len(ranks)
    print(f"One explanation takes {1e3 * seconds:.0f} ms.")


def skipped_step(model: Model, episodes: list[Episode]) -> None:
    """Each episode loses one step that is not optional, and the next takes its place in time."""
    random = np.random.default_rng(0)
    ordinary, early, named = [], [], 0
    for episode in episodes:
        ordinary += surprises(model, episode)
        steps = list(episode.segments or ())
        skip = random.choice([n for n, s in enumerate(steps[:-1]) if s.action not in OPTIONAL])
        moved = Segment(steps[skip + 1].action, steps[skip].start)
        forecast = model.forecast(just_before(episode, moved.start))
        early.append(surprise_of(forecast, moved.action))
        named += steps[skip].action in early[-1].skipped
    is_skip = [False] * len(ordinary) + [True] * len(early)
    print(f"AUC of surprise: {roc_auc_score(is_skip, [s.bits for s in ordinary + early]):.4f}")
    for kind, found in (("ordinary steps", ordinary), ("steps after a skip", early)):
        print(f"Flagged: {sum(s.flagged for s in found)} of {len(found):,} {kind}")
    print(f"The skipped step is named in {named}.")


def with_warm_up(data: Dataset) -> Dataset:
    """One to three steps that mean nothing come first, so the deciding one is not the oldest."""
    random = np.random.default_rng(0)

    def longer(episode: Episode) -> Episode:
        chores = random.permutation(["sweep", "read order", "put on gloves"]).tolist()
        count = random.integers(1, 4)
        steps = [Segment(chore, 6 * n, 6 * n + 6) for n, chore in enumerate(chores[:count])]
        shift = 6 * count
        steps += [Segment(a, s + shift, e + shift) for a, s, e in episode.segments or ()]
        return episode.replace(segments=steps, duration=None)

    return data.with_episodes(map(longer, data.values()))


if __name__ == "__main__":
    seen, unseen = simulate(60, seed=0), simulate(200, seed=1)
    fitted = nextact.fit(seen)
    deciding_step(fitted, list(unseen.values()))
    skipped_step(fitted, list(unseen.values()))
    print("After a warm-up:")
    deciding_step(nextact.fit(with_warm_up(seen)), list(with_warm_up(unseen).values()))
