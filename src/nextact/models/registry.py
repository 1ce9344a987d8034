"""Every model that nextact has, by name. Reading it imports none of them.

A row is all that a new method needs beside its own file: it gives the class its `tasks` and
`inputs`, shows it in `nextact list models`, and enrols it in the contract tests.
"""

from typing import NamedTuple

from nextact.tasks import TASKS


class ListedModel(NamedTuple):
    """One row of the registry.

    Attributes:
        location: Its class, as `module:Class` below `nextact.models`.
        tasks: What it can learn. The first is what it learns if no task is named.
        inputs: What it can forecast from: "labels", "features" or both.
        extra: The extra of nextact that it needs, if any.
        summary: What it is, in a few words.
        survey_row: The method that it implements, as "NAME YEAR" from a row of
            `evaluation/survey_methods.csv`; None if the survey does not list it.
    """

    location: str
    tasks: tuple[str, ...]
    inputs: tuple[str, ...]
    extra: str | None
    summary: str
    survey_row: str | None = None


DEFAULT_MODEL = "semimarkov"

LABELS, FEATURES, EITHER = ("labels",), ("features",), ("labels", "features")
OFFSETS = ("short-term", "fixed-interval")

MODELS = {
    "semimarkov": ListedModel(
        "semimarkov.model:SemiMarkov", TASKS, EITHER, None,
        "The default: order, durations, pace and goal, sampled"),
    "prior": ListedModel(
        "baselines.prior:Prior", TASKS, EITHER, None,
        "Baseline: training frequencies, whatever the past"),
    "persistence": ListedModel(
        "baselines.persistence:Persistence", TASKS, EITHER, None,
        "Baseline: the last action goes on"),
    "markov": ListedModel(
        "baselines.markov:Markov", TASKS, LABELS, None,
        "Baseline: transitions from the last action"),
    "mahmud": ListedModel(
        "neural.methods.mahmud:Mahmud", ("next-action",), EITHER, "torch",
        "One fused code for the next label and its time", "Mahmud et al. 2017"),
    "hyperbolic": ListedModel(
        "neural.methods.hyperbolic:Hyperbolic", ("goal", "short-term", "fixed-interval"),
        EITHER, "torch", "Future embeddings in hyperbolic space", "Suris et al. 2021"),
    "vondrick": ListedModel(
        "neural.methods.vondrick:Vondrick", OFFSETS, EITHER, "torch",
        "Regresses several future features, then classifies", "Vondrick et al. 2016"),
    "avt": ListedModel(
        "neural.methods.avt:AVT", OFFSETS, EITHER, "torch",
        "Causal transformer that predicts each next feature", "AVT 2021"),
    "dcr": ListedModel(
        "neural.methods.dcr:DCR", OFFSETS, EITHER, "torch",
        "Rebuilds hidden frames under a curriculum", "DCR 2022"),
    "lstr": ListedModel(
        "neural.methods.lstr:LSTR", OFFSETS, EITHER, "torch",
        "Compressed long memory and a short one", "LSTR 2021"),
    "time-conditioned": ListedModel(
        "neural.methods.time_conditioned:TimeConditioned", (*OFFSETS, "segments"),
        LABELS, "torch", "Takes the horizon as an input", "Ke et al. 2019"),
    "red": ListedModel(
        "neural.methods.red:RED", ("fixed-interval", "short-term"), EITHER, "torch",
        "Encoder-decoder rewarded for being right early", "RED 2017"),
    "rulstm": ListedModel(
        "neural.methods.rulstm:RULSTM", ("fixed-interval", "short-term"), EITHER, "torch",
        "Rolling and unrolling LSTMs", "RU-LSTM 2019"),
    "testra": ListedModel(
        "neural.methods.testra:TeSTra", ("fixed-interval", "short-term"), EITHER, "torch",
        "LSTR with streaming, decaying attention", "TeSTra 2022"),
    "afft": ListedModel(
        "neural.methods.afft:AFFT", ("fixed-interval", "short-term"), EITHER, "torch",
        "Attention fuses modalities before anticipating", "AFFT 2023"),
    "tempagg": ListedModel(
        "neural.methods.tempagg:TempAgg", ("long-term", "short-term", "fixed-interval"),
        EITHER, "torch", "Recent snippets coupled with spanning ones", "TempAgg 2020"),
    "multihead": ListedModel(
        "neural.methods.multihead:MultiHead", ("long-term",), EITHER, "torch",
        "The Ego4D baseline: one head a future step"),
    "segment-rnn": ListedModel(
        "neural.methods.segment_rnn:SegmentRNN", ("segments",), LABELS, "torch",
        "Predicts one segment at a time", "Abu Farha et al. 2018"),
    "segment-cnn": ListedModel(
        "neural.methods.segment_cnn:SegmentCNN", ("segments",), LABELS, "torch",
        "Predicts the future as one matrix", "Abu Farha et al. 2018"),
    "uaaa": ListedModel(
        "neural.methods.uaaa:UAAA", ("segments", "next-action", "long-term"), LABELS, "torch",
        "Samples each label, then its length", "UAAA 2019"),
    "futr": ListedModel(
        "neural.methods.futr:FUTR", ("segments",), FEATURES, "torch",
        "Decodes all future segments at once", "FUTR 2022"),
    "anticipatr": ListedModel(
        "neural.methods.anticipatr:Anticipatr", ("segments",), FEATURES, "torch",
        "Predicts a set of timed segments", "ANTICIPATR 2022"),
    "diffant": ListedModel(
        "neural.methods.diffant:DiffAnt", ("segments",), FEATURES, "torch",
        "Diffusion over action embeddings", "DiffAnt 2023"),
    "ddn": ListedModel(
        "neural.methods.ddn:DDN", ("planning",), EITHER, "torch",
        "Searches through two learned dynamics", "DDN 2020"),
    "p3iv": ListedModel(
        "neural.methods.p3iv:P3IV", ("planning",), EITHER, "torch",
        "Plans under text supervision", "P3IV 2022"),
    "pdpp": ListedModel(
        "neural.methods.pdpp:PDPP", ("planning",), EITHER, "torch",
        "Projected diffusion over plans", "PDPP 2023"),
    "antgpt": ListedModel(
        "language.antgpt:AntGPT", ("next-action", "goal", "long-term"), LABELS, "language",
        "A language model continues the actions", "AntGPT 2024"),
    "recipe": ListedModel(
        "language.recipe:Recipe", ("next-action",), LABELS, "language",
        "Writes the next step as a sentence", "Sener et al. 2019"),
    "retrieval": ListedModel(
        "language.retrieval:Retrieval", ("next-action", "long-term"), LABELS, None,
        "Baseline: what followed the most similar pasts"),
}  # fmt: skip


def listed_name(cls: type) -> str | None:
    """The name of a class in the registry. A subclass of a listed model has none."""
    location = f"{cls.__module__.removeprefix('nextact.models.')}:{cls.__name__}"
    return next((name for name, row in MODELS.items() if row.location == location), None)


def is_listed(model: object) -> bool:
    """Whether a model's very class is in the registry, and so passes the contract tests."""
    return listed_name(type(model)) is not None


def reads_words(name: str) -> bool:
    """Whether the model of this `name` reads the words of labels, and so can use a new action."""
    return name in MODELS and MODELS[name].location.startswith("language.")
