"""What makes each planner that planner."""

import numpy as np
import pytest
import torch

import nextact
from nextact.errors import InputError
from nextact.models import MODELS
from nextact.models.factory import model_class
from nextact.models.neural.planning import NeuralPlanner
from nextact.tasks import Task
from nextact.timeline import Dataset, Episode, Stream

QUICK = {"width": 16, "dropout": 0.0, "average": 0.0, "batch_size": 16, "learning_rate": 0.01}
PLANNERS = [
    name
    for name, row in MODELS.items()
    if row.extra == "torch" and issubclass(model_class(name), NeuralPlanner)
]
ROUTES = {"tea": "abcx", "soup": "adey"}


def episode(goal, route, corrupt=False):
    """Each action lasts 10 s, and the features show it."""
    rows = np.repeat(np.array(list(route))[:, None] == np.array(list("abcdexy")), 10, axis=0) * 1.0
    if corrupt:
        rows[5:35] = 0
    segments = [(action, 10 * n, 10 * n + 8) for n, action in enumerate(route)]
    return Episode(goal, segments, goal=goal, streams={"s": Stream.at_rate(rows, 1)})


DATA = Dataset(episode(goal, route) for goal, route in ROUTES.items())
SEEN = [(e.around(0), e.around(38)) for e in DATA.values()]


def fit(name, steps, task=Task("planning", steps=4), **settings):  # noqa: B008
    return nextact.fit(DATA, name, task=task, epochs=1, epoch_size=16 * steps, **QUICK, **settings)


def best(model, *ends):
    return "".join(model.plan(*ends, 4)[0].actions)


def loss(model, data):
    batch = model.tensors(model.examples(data).batch(np.arange(2), np.random.default_rng(0)))
    torch.manual_seed(0)
    return sum(model.losses(model.network, batch).values()).item()


@pytest.fixture(scope="module")
def fitted():
    return {name: fit(name, 100) for name in PLANNERS}


@pytest.mark.slow
@pytest.mark.parametrize("name", PLANNERS)
def test_one_start_and_two_goals_give_two_plans_from_any_kind_of_end(name, fitted):
    model = fitted[name]
    for route, (first, last) in zip(ROUTES.values(), SEEN, strict=True):
        assert best(model, first, last) == best(model, "a", route[-1]) == route
        assert best(model, "a", last) == route
    likelier, other = model.plan("a", {"x": 0.3, "y": 0.7}, 4, k=2)
    assert ["".join(plan.actions) for plan in (likelier, other)] == ["adey", "abcx"]
    assert likelier.probability == pytest.approx(0.7, abs=0.1)


def test_without_a_task_it_learns_every_short_length():
    model = fit("ddn", 80, task=None)
    assert model.plan("b", "x", 3)[0].actions == ("b", "c", "x")
    assert best(model, "a", "y") == "adey"


def test_ddn_finds_the_goal_only_through_its_forward_model():
    model = fit("ddn", 60)
    assert [best(model, *ends) for ends in SEEN] == list(ROUTES.values())
    model.network.dynamics[0][-1].weight.data.zero_()
    assert best(model, *SEEN[0]) == best(model, *SEEN[1])


def test_p3iv_learns_from_text_in_place_of_the_frames_between(fitted, tmp_path):
    corrupted = Dataset(episode(goal, route, corrupt=True) for goal, route in ROUTES.items())
    assert loss(fitted["ddn"], corrupted) != loss(fitted["ddn"], DATA)
    np.save(tmp_path / "text.npy", np.eye(7))
    model = fit("p3iv", 40, embeddings=tmp_path / "text.npy")
    before = loss(model, DATA)
    assert loss(model, corrupted) == before
    model.network.text = model.network.text.roll(1, 0)
    assert loss(model, DATA) > before + 1


def test_p3iv_goes_by_the_numbers_in_a_file_and_not_by_its_name(tmp_path):
    path = tmp_path / "text.npy"
    for text in (np.eye(7), np.eye(7)[::-1]):
        np.save(path, text)
        model = fit("p3iv", 2, embeddings=path, checkpoints=tmp_path)
        assert model.history == fit("p3iv", 2, embeddings=text).history
    model.save(tmp_path / "model")
    path.unlink()
    assert b"text.npy" not in (tmp_path / "model").read_bytes()
    assert (nextact.load(tmp_path / "model").embeddings == text).all()


@pytest.mark.parametrize(
    ("embeddings", "message"),
    [
        (np.eye(3), "has 3 rows. Give one for each of the 7 actions"),
        (np.full((7, 2), np.nan), "rows of finite numbers"),
        ([[1], [2, 3]], "rows of finite numbers"),
        (__file__, "rows of finite numbers"),
        ("no-such.npy", "from no-such.npy: No such file"),
    ],
    ids=["few", "NaN", "ragged", "no array", "missing"],
)
def test_p3iv_names_what_is_wrong_with_its_embeddings(embeddings, message):
    with pytest.raises(InputError, match=message):
        fit("p3iv", 1, embeddings=embeddings)


def test_pdpp_projects_what_it_knows_at_every_call(fitted):
    model, calls = fitted["pdpp"], []
    hook = model.network.unet.register_forward_pre_hook(lambda _, given: calls.append(given[0]))
    model.plan(*SEEN[0], 4, goal="tea")
    hook.remove()
    assert len(calls) == model.denoising
    first, last = (torch.from_numpy(model.codec.observed(end)) for end in SEEN[0])
    for rows in calls:
        goal, _, seen = rows.split([2, 7, 14], dim=2)
        assert (goal == torch.tensor([0, 1])).all()
        assert (seen == torch.stack([first, 0 * first, 0 * last, last])).all()
    assert not calls[0].equal(calls[1])
