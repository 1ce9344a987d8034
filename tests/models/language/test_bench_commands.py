"""The language models through `nextact bench`, as the manual types it."""

import json

import pytest

from nextact import datasets


@pytest.fixture
def few_videos(real_data, monkeypatch):
    """Each dataset's first videos on either side, so that fitting takes no time."""
    splits = datasets.Source.split_of

    def first_few(self, name, train, test):
        return splits(self, name, list(train)[:6], list(test)[:3])

    monkeypatch.setattr(datasets.Source, "split_of", first_few)


def test_recipe_beside_retrieval_on_youcook2(cli, tiny, few_videos):
    settings = (f"encoder={tiny('bert')}", "epochs=1", "width=16", "samples=2")
    ran = cli(
        "bench", "youcook2", "--model", "recipe", "--model", "retrieval", "--sample", 3, "--json",
        *(f"--set={setting}" for setting in settings),
    )  # fmt: skip
    result = json.loads(ran.out)
    assert [row["model"] for row in result["rows"]] == ["recipe", "retrieval"]
    assert (result["form"], result["measure"], result["queries"]) == ("sentences", "meteor", 3)


def test_antgpt_on_ek100(cli, tiny, few_videos):
    settings = (f"base={tiny('llama')}", "samples=2", "shots=1", "precision=fp32")
    ran = cli(
        "bench", "ek100", "--task", "long-term", "--model", "antgpt", "--sample", 2, "--json",
        *(f"--set={setting}" for setting in settings),
    )  # fmt: skip
    result = json.loads(ran.out)
    assert (result["model"], result["measure"], result["queries"]) == ("antgpt", "action_ed", 2)
    assert result["scores"]["verb_ed"] <= result["headline"]
