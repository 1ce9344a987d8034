"""The text that `antgpt` reads and writes.

    Done: fill kettle, take cup,          Actions: fill kettle, take cup, pour water, done.
    Goal: tea,
    Next: pour water, done.

The left form is for data with goals. Text is put together from tokens, so an action is spelled
alike wherever it stands.
"""

from collections.abc import Iterable, Sequence
from itertools import chain

from nextact.models.language.constrained_decoding import Tokens, TokenTrie
from nextact.models.language.lm import LanguageModel
from nextact.models.language.neighbours import NeighbourIndex, Transcripts
from nextact.models.language.text import as_words
from nextact.timeline import Schema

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

# A token that the model chooses: the index of the token before it, the tokens that are allowed
# there, and the index among them of the right one.
Target = tuple[int, Sequence[int], int]


class PromptBuilder:
    """Writes pasts and training episodes in the tokens of `lm`.

    Attributes:
        actions: One option for each action, and a last one for the episode's end.
        goals: One option for each goal.
        instruction: What every prompt starts with.
    """

    def __init__(self, lm: LanguageModel, schema: Schema, transcripts: Transcripts) -> None:
        self.lm = lm
        self._index = NeighbourIndex(schema, transcripts, BEFORE)
        self._comma, self._stop = lm.encode("a,")[-1], lm.encode("a.")[-1]
        ending = (*self.spell("done")[:-1], self._stop)
        self.actions = TokenTrie([*map(self.spell, schema.actions), ending])
        self.goals = TokenTrie([*map(self.spell, schema.goals)])
        self.instruction = lm.bos + lm.encode(INSTRUCTION)
        # The headings of an entry's three lines. Without goals it has one line.
        self._done: Tokens = lm.encode("\n\n") + lm.encode("Actions:")
        self._goal: Tokens = ()
        self._next: Tokens = ()
        if schema.goals:
            self._done, self._goal, self._next = map(lm.encode, ("\n\nDone:", "\nGoal:", "\nNext:"))

    def spell(self, name: str) -> Tokens:
        """A name and its comma, which is in no name, so that no spelling is a prefix of another."""
        tokens = self.lm.encode(f" {as_words(name)}")
        return (*(t for t in tokens if t not in (self._comma, self._stop)), self._comma)

    def few_shot(self, history: Sequence[str], goal: str | None, shots: int) -> Tokens:
        """The instruction, and as many examples as fit half the context, the most similar last."""
        examples: Tokens = ()
        for position in self._index.nearest(history, shots, goal)[0] if shots else ():
            example, _ = self.entry(self._index.transcripts, position, BEFORE)
            if len(example + examples) <= self.lm.most_tokens // 2:
                examples = example + examples
        return self.instruction + examples

    def query(self, history: Iterable[str], guess: str = "") -> Tokens:
        """The start of an entry, up to the goal or, in data without goals, the next action."""
        heading = self._done
        if guess:
            heading = self.lm.encode(f"\n\nGoal: {guess}\n") + self.lm.encode("Actions:")
        return heading + tuple(chain.from_iterable(map(self.spell, history))) + self._goal

    def goal(self, goal: int) -> Tokens:
        """What stands between `query` and the next action. A goal of -1 is not known."""
        return (self.goals.spellings[goal] if goal >= 0 else ()) + self._next

    def entry(self, text: Transcripts, position: int, memory: int) -> tuple[Tokens, list[Target]]:
        """A whole entry, cut at a position in training, and the choices that are made in it."""
        goal = text.goal(position)
        tokens: Tokens = ()
        targets: list[Target] = []
        # `END` is -1, and so picks the last option.
        for heading, trie, options in (
            (self._done, self.actions, text.before(position, memory)),
            (self._goal, self.goals, [goal] if goal >= 0 else []),
            (self._next, self.actions, text.after(position, AFTER)),
        ):
            tokens += heading
            for option in options:
                for (path, allowed), taken in trie.branches(option):
                    targets.append((len(tokens) + len(path) - 1, allowed, taken))
                tokens += trie.spellings[option]
        return tokens, targets

    def guess_goal(self, history: Iterable[str]) -> str:
        """The goal in the model's own words."""
        lm, done = self.lm, ",".join(f" {as_words(name)}" for name in history)
        query = lm.encode(f"\n\nActions:{done},\nGoal:")
        return lm.complete(lm.bos + lm.encode(GOAL_EXAMPLES), query, GOAL_TOKENS)
