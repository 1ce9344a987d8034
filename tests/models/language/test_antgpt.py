import pytest

import nextact
from nextact.errors import InputError, UnanswerableError
from nextact.testing import check_forecaster

TEA = ["take cup", "add tea", "pour water", "stir"]
TOAST = ["take bread", "heat bread", "stir", "add jam"]
QUICK = {"samples": 2, "memory": 4, "precision": "fp32"}
BRIEFLY_TUNED = {"tune": True, "epochs": 1, "epoch_size": 2}


@pytest.fixture(scope="module")
def meals(episodes):
    return episodes(TEA, TOAST, goals=["tea", "toast"])


@pytest.fixture(scope="module")
def tuned(tiny, meals):
    learning = {"epochs": 1, "epoch_size": 400, "batch_size": 4, "learning_rate": 0.01}
    return nextact.fit(meals, "antgpt", base=tiny("llama"), tune=True, **learning, **QUICK)


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{"shots": 1}, BRIEFLY_TUNED | {"precision": "bf16"}])
def test_it_keeps_the_contract(tiny, settings):
    assert check_forecaster("antgpt", base=tiny("llama"), **QUICK | settings)


def test_tuning_teaches_the_goal_the_order_and_the_end(tuned, after):
    for actions, goal in ((TEA, "tea"), (TOAST, "toast")):
        forecast = tuned.forecast(after(actions[0]))
        assert forecast.goal()[goal] > 0.8
        assert forecast.next_action().action[actions[1]] > 0.8
        assert forecast.sequences(9)[0] == actions[1:]
        assert tuned.forecast(after(*actions)).next_action().action.over > 0.8


def test_the_goal_steers_the_actions(tuned, after):
    assert 0.2 < tuned.forecast(after()).goal()["tea"] < 0.8
    assert tuned.forecast(after(), goal="tea").sequences(4)[0] == TEA
    assert tuned.forecast(after(), goal="toast").sequences(4)[0] == TOAST


def test_the_file_holds_the_adapters_and_not_the_base(tuned, after, tmp_path):
    expected = tuned.forecast(after("take cup")).next_action().action
    tuned.save(tmp_path / "model")
    assert all("lora" in name for name in tuned.state()["weights"])
    assert nextact.load(tmp_path / "model").forecast(after("take cup")).next_action()[0] == expected


def test_the_most_similar_episode_is_the_example(tiny, meals, after):
    model = nextact.fit(meals, "antgpt", base=tiny("llama"), shots=1, **QUICK)
    prompt, _ = model.forecast(after("get bread", "heat some bread"))._text
    text = model.network.lm.tokenizer.decode(prompt)
    assert text.endswith("Done: take bread, heat bread,\nGoal: toast,\nNext: stir, add jam, done.")
    assert "cup" not in text


@pytest.mark.parametrize("kind", ["gpt2", "t5"])
@pytest.mark.parametrize("settings", [{}, BRIEFLY_TUNED])
def test_awkward_labels_come_back_as_they_were_given(tiny, episodes, after, kind, settings):
    names = ["a", "a, b", "A", "a b", "done", "done.", "", "<s>", "切る", "x\ny"]
    model = nextact.fit(episodes(names), "antgpt", base=tiny(kind), **QUICK | settings)
    forecast = model.forecast(after("a", "never seen"))
    probabilities = forecast.next_action().action
    assert set(probabilities) == set(names)
    assert probabilities.array.sum() == pytest.approx(1)
    assert {action for actions in forecast.sequences(3) for action in actions} <= set(names)
    with pytest.raises(UnanswerableError, match="goal_in_words"):
        forecast.goal()


def test_a_relative_folder_is_found_from_elsewhere(tiny, meals, after, tmp_path, monkeypatch):
    monkeypatch.chdir(tiny("llama").parent)
    nextact.fit(meals, "antgpt", base="llama", **QUICK).save(tmp_path / "model")
    monkeypatch.chdir(tmp_path)
    assert nextact.load("model").forecast(after("stir")).sequences(2)


@pytest.mark.parametrize("setting", [{"samples": 0}, {"memory": 0}, {"temperature": -1}])
def test_impossible_settings_are_refused(meals, setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        nextact.fit(meals, "antgpt", **setting)


@pytest.mark.network
def test_a_real_model_follows_its_examples_and_names_a_goal(meals, after):
    model = nextact.fit(meals, "antgpt", samples=2)
    forecast = model.forecast(after("take bread", "heat bread"))
    assert forecast.goal()["toast"] > 0.6
    assert forecast.next_action().action.top(1)[0][0] == "stir"
    guess = model.forecast(after("boil water", "grind beans", "pour coffee")).goal_in_words()
    assert "coffee" in guess
