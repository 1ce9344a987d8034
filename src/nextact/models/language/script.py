"""The text that `antgpt` reads and writes.

    Done: fill kettle, take cup,          Actions: fill kettle, take cup, pour water, done.
    Goal: tea,
    Next: pour water, done.

The left form is for data with goals. Text is put together from tokens, so an action is spelled
alike wherever it stands.
"""

from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np

from nextact.models.language.choices import Choices, Tokens
from nextact.models.language.neighbours import END, Transcripts
from nextact.models.language.reading import LanguageModel
from nextact.models.language.wording import spoken
from nextact.timeline import Schema
from nextact.utils.arrays import Array, Ints

INSTRUCTION = "What people did, step by step."
GOAL_EXAMPLES = """What people did, and what for.

Actions: open boot, take jack, lift car, loosen nuts, remove wheel,
Goal: change a tyre

Actions: take bread, open fridge, take butter, spread butter, slice cheese,
Goal: make a sandwich

Actions: take basket, sort clothes, open machine, add detergent,
Goal: do the laundry"""
GOAL_TOKENS = 8
# The actions before and after the cut of an example in a prompt.
BEFORE, AFTER = 8, 20


class Script:
    """`actions` has one option for each action, and a last one, `end`, for the episode's end."""

    def __init__(self, model: LanguageModel, schema: Schema) -> None:
        self.model, self.schema = model, schema
        self._comma, self._stop = model.tokens("a,")[-1], model.tokens("a.")[-1]
        self._said: dict[str, Tokens] = {}
        self.end = len(schema.actions)
        ending = (*self.spell("done")[:-1], self._stop)
        self.actions = Choices([*map(self.spell, schema.actions), ending])
        self.goals = Choices([*map(self.spell, schema.goals)])
        self.heading = model.opening + model.tokens(INSTRUCTION)

    def spell(self, name: str) -> Tokens:
        """A name and its comma, which is in no name, so that no spelling starts another."""
        tokens = self.model.tokens(f" {spoken(name)}")
        return (*(t for t in tokens if t not in (self._comma, self._stop)), self._comma)

    def past(self, history: Iterable[str], guess: str = "") -> Tokens:
        """The start of an entry, up to where the goal is named, or else the next action."""
        done = tuple(chain.from_iterable(map(self.spell, history)))
        if self.schema.goals:
            return self._say("\n\nDone:") + done + self._say("\nGoal:")
        header = self.model.tokens(f"\n\nGoal: {guess}\n") if guess else self._say("\n\n")
        return header + self._say("Actions:") + done

    def goal(self, goal: int) -> Tokens:
        """What stands between `past` and the next action. A goal of -1 is not known."""
        if not self.schema.goals:
            return ()
        return (self.goals.spellings[goal] if goal >= 0 else ()) + self._say("\nNext:")

    def example(self, transcripts: Transcripts, moment: int) -> Tokens:
        names = self.schema.actions.names
        before = (names[action] for action in transcripts.before(moment, BEFORE))
        after = (self.actions.spellings[action] for action in transcripts.after(moment, AFTER))
        return self.past(before) + self.goal(transcripts.goal(moment)) + tuple(chain(*after))

    def guess_goal(self, history: Iterable[str]) -> str:
        """The goal in the model's own words."""
        done = ",".join(f" {spoken(name)}" for name in history)
        prompt = self.model.opening + self._say(GOAL_EXAMPLES)
        lead = self.model.tokens(f"\n\nActions:{done},\nGoal:")
        return self.model.complete(prompt, lead, GOAL_TOKENS)

    def lesson(self, before: Sequence[int], goal: int, after: Sequence[int]) -> "Lesson":
        """An entry, with the choice that each of its actions and its goal stands for."""
        lesson = Lesson()
        lesson.tokens += self._say("\n\nDone:") if self.schema.goals else self.past(())
        for action in before:
            lesson.choose(self.actions, action)
        if self.schema.goals:
            lesson.tokens += self._say("\nGoal:")
            if goal >= 0:
                lesson.choose(self.goals, goal)
            lesson.tokens += self.goal(-1)
        for action in after:
            lesson.choose(self.actions, self.end if action == END else action)
        return lesson

    def _say(self, text: str) -> Tokens:
        if text not in self._said:
            self._said[text] = self.model.tokens(text)
        return self._said[text]


class Lesson:
    """Tokens, and for each fork among them its place, what was allowed, and which was taken."""

    def __init__(self) -> None:
        self.tokens: Tokens = ()
        self.forks: list[tuple[int, Sequence[int], int]] = []

    def choose(self, choices: Choices, option: int) -> None:
        for fork, taken in choices.forks(option):
            self.forks.append((len(self.tokens) + len(fork.path) - 1, fork.allowed, taken))
        self.tokens += choices.spellings[option]


class Lessons:
    """Examples for the trainer: an entry about each moment of the training episodes."""

    def __init__(self, script: Script, transcripts: Transcripts, memory: int) -> None:
        self.script, self.transcripts, self.memory = script, transcripts, memory
        self.moments = np.flatnonzero(transcripts.actions >= END)

    def __len__(self) -> int:
        return len(self.moments)

    def batch(self, rows: Ints, rng: np.random.Generator) -> dict[str, Array]:
        text = self.transcripts
        lessons = [
            self.script.lesson(text.before(m, self.memory), text.goal(m), text.after(m, AFTER))
            for m in self.moments[rows]
        ]
        forks = [(row, *fork) for row, lesson in enumerate(lessons) for fork in lesson.forks]
        entries, places, allowed, taken = zip(*forks, strict=True)
        return {
            "tokens": _padded([lesson.tokens for lesson in lessons]),
            "entries": np.array(entries),
            "places": np.array(places),
            "allowed": _padded(allowed),
            "taken": np.array(taken),
        }


def _padded(rows: Sequence[Sequence[int]]) -> Ints:
    padded = np.full((len(rows), max(map(len, rows))), -1)
    for row, values in zip(padded, rows, strict=True):
        row[: len(values)] = values
    return padded
