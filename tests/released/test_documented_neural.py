"""Neural and language models as the manual of 0.1.0 uses them. Frozen: fix the code instead."""

import json
import pkgutil
from typing import ClassVar

import numpy as np
import pytest
import torch
from torch import nn

import nextact
from nextact import Task
from nextact.forecasts import ScoredForecast
from nextact.models import Forecaster
from nextact.models.language.names import embed_names
from nextact.models.neural import blocks, methods, training
from nextact.models.neural.base import Neural
from nextact.models.neural.blocks import mlp
from nextact.models.neural.training import Arrays
from nextact.models.neural.training.trainer import Trainer
from nextact.models.neural.windows import (
    Anticipation,
    Architecture,
    Fusion,
    Objective,
    WindowForecaster,
)

BRIEF = {"epochs": 1, "epoch_size": 4, "batch_size": 4}
TINY = BRIEF | {"width": 16, "dropout": 0.1}
LAYERS = {"layers": 1, "heads": 2}
MEMORY = LAYERS | {"long": 4, "stride": 2, "queries": 2, "summary": 2}
DECODER = LAYERS | {"rows": 8, "decoder_layers": 1, "queries": 4, "fusion": "gate", "blending": 0.1}
SHORT = Task("short-term", offsets=(1, 5))
SEGMENTS = Task("segments", horizon=60)


@pytest.fixture(scope="module")
def data():
    return nextact.datasets.simulate(episodes=6, features=True)


@pytest.fixture(scope="module")
def past(data):
    return data["unit-003"].until(42.0)


def total(answer):
    return sum(answer.values()) + answer.idle


class LastState(Architecture):
    def __init__(self, layout):
        super().__init__(layout)
        self.gru = nn.GRU(layout.width, layout.width, batch_first=True)
        self.heads = layout.classifier(heads=len(layout.slots))

    def forward(self, tokens, present):
        states, _ = self.gru(tokens)
        logits = self.heads(states[:, -1]).unflatten(1, (-1, self.layout.classes))
        codes = states[:, -1:].expand(-1, logits.shape[1], -1)
        return Anticipation(logits, codes, states)


class MyGRU(WindowForecaster):
    def architecture(self, layout):
        return LastState(layout)


class Bigram(Neural, Forecaster):
    tasks = ("next-action",)
    width: int = 32

    def build(self):
        size = len(self.schema.actions)
        return torch.nn.Sequential(torch.nn.Embedding(size + 1, self.width), mlp(self.width, size))

    def numbered(self, segments):
        return np.r_[0, self.schema.encode(segments.actions) + 1]

    def examples(self, data):
        lists = [self.numbered(episode.segments) for episode in data.values() if episode.segments]
        last, following = np.concatenate([[n[:-1], n[1:] - 1] for n in lists], axis=1)
        return Arrays(last=last, following=following)

    def losses(self, network, batch):
        logits = network(batch["last"])
        return {"action": torch.nn.functional.cross_entropy(logits, batch["following"])}

    def forecast(self, past, *, goal=None, ends_at=None):
        self.check(past, goal, ends_at)
        batch = self.tensors({"last": self.numbered(past.segments)[-1:]})
        with self.inferring() as network:
            chances = network(batch["last"]).softmax(1)[0].tolist()
        return ScoredForecast(self.schema, past.now, next_action=chances)


WINDOWS = {
    "hyperbolic": {"fusion": "concat", "objectives": {"goal": 0, "features": 1}},
    "vondrick": {"guesses": 2, "pretraining": 1, "objectives": "smooth,mixup,blend:0.6"},
    "avt": LAYERS | {"fusion": "gate", "use": "sensors,labels", "steps": 4, "step": 1},
    "afft": LAYERS | {"fuser_layers": 1, "objectives": "smooth:0,smooth-names"},
    "dcr": LAYERS | {"span": 2, "pretraining": 1},
    "lstr": MEMORY | {"fusion": "attention", "objectives": "goal,smooth-order:0.2"},
    "testra": MEMORY | {"decay": 0.9, "objectives": "swap-clips,recognition"},
    "red": {"reward": 1, "pretraining": 1},
    "rulstm": {"pretraining": 1, "fusion": "late-attention"},
    "tempagg": {"channels": 8, "fusion": "late"},
    "time-conditioned": {"rows": 8},
}
TIMELINES = {
    "segment-rnn": {"layers": 1, "segments": 4},
    "uaaa": {"layers": 1, "segments": 4, "samples": 2},
    "segment-cnn": {"rows": 16, "maps": 2},
    "futr": DECODER | {"blur": 0.1, "timeline_weight": 1},
    "anticipatr": DECODER | {"blur": 0.1, "timeline_weight": 1, "pretraining": 1},
    "diffant": DECODER | {"samples": 2, "denoising": 2, "deterministic": True},
}
PLANNERS = {
    "ddn": {"beam": 2, "pull": 1, "state_weight": 1},
    "p3iv": LAYERS | {"memories": 2, "samples": 2, "transition_weight": 1},
    "pdpp": {"growth": 1, "samples": 2, "denoising": 2, "end_weight": 2},
}


@pytest.mark.parametrize("name", WINDOWS)
def test_short_term_methods(data, past, name):
    model = nextact.fit(data, name, task=SHORT, **TINY, **WINDOWS[name])
    assert model.task == SHORT
    assert total(model.forecast(past).at(5)) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("name", TIMELINES)
def test_timeline_methods(data, past, name):
    model = nextact.fit(data, name, task=SEGMENTS, **TINY, **TIMELINES[name])
    assert total(model.forecast(past).at(5)) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("name", PLANNERS)
def test_planners(data, name):
    model = nextact.fit(data, name, **TINY, **PLANNERS[name])
    assert len(model.plan("fit motor", "test unit", steps=3)[0].actions) == 3


def test_tasks_to_fit_to(data, past):
    def forecast(task, name="tempagg", ends_at=None, **settings):
        model = nextact.fit(data, name, task=task, **TINY, **settings)
        return model.forecast(past, ends_at=ends_at)

    anchored = forecast(Task("fixed-interval", offsets=(1, 2), anchored=True))
    assert total(anchored.starting_at(2)) == pytest.approx(1, abs=1e-4)
    timed = forecast(Task("next-action"), "mahmud", layers=1, objectives="timing")
    assert timed.next_action().starts_in.median > 0
    assert len(forecast(Task("long-term", steps=3), "multihead", **LAYERS).sequences(3)[0]) == 3
    assert 0 < forecast(Task("long-term", horizon=60)).occurs(60)["test unit"] < 1
    assert 0 < forecast(Task("long-term", observed=(0.5,))).occurs()["test unit"] < 1
    assert set(forecast(Task("goal"), "hyperbolic").goal()) == {"lamp", "fan"}
    shared = forecast(Task("segments", predicted=0.5), "segment-cnn", ends_at=120)
    assert total(shared.at(50)) == pytest.approx(1, abs=1e-4)


def test_objectives_on_parts(data, past):
    verbs = {action: action.split()[0] for action in data.vocabulary}
    parted = nextact.Dataset(data.values(), parts={"verb": verbs})
    model = nextact.fit(parted, MyGRU, objectives="parts,smooth-parts", **TINY)
    assert set(model.forecast(past).at(1).by("verb")) == set(verbs.values())


def test_each_method_has_a_module():
    assert len(list(pkgutil.iter_modules(methods.__path__))) >= 22


def test_settings_of_the_trainer(data, past, tmp_path):
    model = nextact.fit(
        data, Bigram, width=8, epochs=2, epoch_size=None, batch_size=32, learning_rate=0.01,
        warmup=0.1, optimiser="sgd", weight_decay=0, clip=0, average=0.5, validation=0.3,
        patience=5, precision="fp32", seed=1, device="cpu", checkpoints=tmp_path / "runs",
        log=tmp_path / "log.jsonl",
    )  # fmt: skip
    assert "width=8" in str(model)
    logged = map(json.loads, (tmp_path / "log.jsonl").read_text().splitlines())
    assert [line["losses"] for line in logged] == [epoch["losses"] for epoch in model.history]
    assert len(model.history) == 2
    assert list((tmp_path / "runs").iterdir())
    model.save(tmp_path / "bigram.nextact")
    loaded = nextact.load(tmp_path / "bigram.nextact", Bigram).to("cpu")
    assert dict(loaded.forecast(past).next_action().action) == pytest.approx(
        dict(model.forecast(past).next_action().action)
    )
    usual, paper = (nextact.fit(data, "futr", preset=p, **TINY) for p in (None, "paper"))
    assert str(usual).replace("preset=None", "preset='paper'") != str(paper)


def test_hooks_of_a_window_method(data, past):
    used = set()

    class Learning(LastState):
        def learn(self, lesson):
            used.add("learn")
            return super().learn(lesson)

    class Mean(Fusion):
        def join(self, tokens, present):
            used.add("fusion")
            return [tokens.mean(dim=2)]

    class Small(Objective):
        def loss(self, predicted, lesson):
            used.add("objective")
            return predicted.square().mean()

    class Mine(WindowForecaster):
        fusions: ClassVar = {**WindowForecaster.fusions, "mean": Mean}
        objective_kinds: ClassVar = {**WindowForecaster.objective_kinds, "small": Small}

        def architecture(self, layout):
            return Learning(layout)

    nextact.fit(data, Mine, fusion="mean", objectives="small", **TINY)
    assert used == {"learn", "fusion", "objective"}
    model = nextact.fit(data, MyGRU, fusion="late", objectives="recognition", **TINY)
    assert total(model.forecast(past).at(1)) == pytest.approx(1, abs=1e-4)
    assert model.window > 0


def test_hooks_of_a_neural_method(data, tmp_path):
    class Zeros:
        def __len__(self):
            return 4

        def batch(self, rows, rng):
            return {"last": np.zeros(len(rows), int), "following": np.zeros(len(rows), int)}

    class Staged(Bigram):
        def prepare(self, data):
            self.episodes = len(data)

        def examples(self, data):
            return Zeros()

        def stages(self):
            return [training.Stage("first", self.losses), training.Stage("then", self.losses)]

    model = nextact.fit(data, Staged, **BRIEF)
    assert len(model.history) == 2
    model.save(tmp_path / "staged.nextact")
    assert nextact.load(tmp_path / "staged.nextact", Staged).episodes == 6
    network = model.build()
    frozen, *free = network.parameters()
    before = frozen.requires_grad_(False).clone(), free[-1].clone()
    Trainer("mine", model, network, Zeros()).fit(model.stages())
    assert torch.equal(frozen, before[0])
    assert not torch.equal(free[-1], before[1])


def test_blocks():
    tokens = blocks.Positions(8)(torch.zeros(1, 3, 8))
    encoder = blocks.Encoder(8, 1, 2, causal=True)
    assert torch.allclose(encoder(tokens)[:, :2], encoder(tokens[:, :2]), atol=1e-5)
    for block in (blocks.Decoder(8, 1, 2), blocks.Attention(8, 2)):
        assert block(tokens[:, :2], tokens).shape == (1, 2, 8)


def test_retrieval(data, past):
    forecast = nextact.fit(data, "retrieval", memory=8, neighbours=32).forecast(past)
    assert forecast.sentences(5)[0] == forecast.next_action().action.top(1)[0][0]
    assert forecast.sequences(2, k=1)[0][0] in data.vocabulary


@pytest.mark.network
def test_antgpt_with_a_downloaded_model(data, past):
    forecast = nextact.fit(
        data, "antgpt", base="HuggingFaceTB/SmolLM2-135M", tune=False, shots=0, guess_goal=True,
        memory=2, samples=1, temperature=0.3, rank=2, precision="auto", device="cpu", **BRIEF,
    ).forecast(past)  # fmt: skip
    assert set(forecast.goal()) == {"lamp", "fan"}
    assert forecast.goal_in_words().strip()
    assert 0 <= forecast.next_action().action.over < 1
    assert set(forecast.sequences(2, k=1)[0]) <= set(data.vocabulary)


@pytest.mark.network
def test_recipe_and_embeddings_with_a_downloaded_model(data, past):
    encoder = "sentence-transformers/all-MiniLM-L6-v2"
    forecast = nextact.fit(
        data, "recipe", encoder=encoder, memory=4, latent=2, divergence=0.7, samples=4,
        temperature=0.3, **TINY,
    ).forecast(past, goal="lamp")  # fmt: skip
    assert 1 <= len(forecast.sentences(5)) <= 5
    assert 1 <= len(forecast.continuations(4, k=2)) <= 2
    vectors = embed_names(data.vocabulary)
    assert vectors.shape == (len(data.vocabulary), 384)
    assert embed_names(list(data.vocabulary), encoder) == pytest.approx(vectors)
    model = nextact.fit(data, "p3iv", embeddings=vectors, **TINY)
    assert len(model.plan("fit motor", "test unit", steps=3)[0].actions) == 3
