import json
import math
import pickle
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

import nextact
from nextact import InputError, Past, Segment
from nextact.datasets import simulate
from nextact.models.serialization import FORMAT_VERSION, ModelFile
from nextact.utils.storable import STORABLE, SavedFormat, storable

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "station.nextact"
    nextact.fit(simulate(5), "markov", seed=3).save(path)
    return path


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner)
        | st.dictionaries(st.sampled_from(["array", "dict", 1, 2.5]), inner)
    ),
    max_leaves=8,
)


@given(values)
def test_any_state_comes_back_as_it_was(tmp_path_factory, state):
    path = tmp_path_factory.getbasetemp() / "state.nextact"
    ModelFile(path, "any").write({}, state)
    assert repr(ModelFile.read(path).contents()[1]) == repr(state)


def test_arrays_come_back_as_they_were(tmp_path):
    arrays = [
        np.arange(6).reshape(2, 3).T,
        np.empty((0, 4)),
        np.array(True),
        np.float16([math.inf]),
    ]
    ModelFile(tmp_path / "m", "any").write({}, arrays)
    for before, after in zip(arrays, ModelFile.read(tmp_path / "m").contents()[1], strict=True):
        np.testing.assert_array_equal(before, after, strict=True)


def test_the_file_keeps_the_seed_and_vocabulary_and_repeats_exactly(saved, tmp_path):
    model = nextact.load(saved)
    assert (model.seed, model.schema.actions) == (3, simulate(5).vocabulary)
    model.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == saved.read_bytes()


@given(st.data())
def test_damage_anywhere_is_noticed_or_harmless(saved, data):
    content = bytearray(saved.read_bytes())
    position = data.draw(st.integers(0, len(content) - 1))
    content[position] ^= data.draw(st.integers(1, 255))
    broken = saved.with_name("broken.nextact")
    broken.write_bytes(content[:position] if data.draw(st.booleans()) else content)
    try:
        nextact.load(broken).save(broken)
    except InputError as error:
        outcome = "broken.nextact" in str(error)
    else:
        outcome = broken.read_bytes() == saved.read_bytes()
    assert outcome


def test_a_newer_file_asks_for_an_upgrade(tmp_path):
    header = {"nextact": json.dumps({"format": FORMAT_VERSION + 1})}
    safetensors.numpy.save_file({}, tmp_path / "new.nextact", header)
    with pytest.raises(InputError, match=r"new\.nextact has format 3.*Upgrade"):
        nextact.load(tmp_path / "new.nextact")


class Counting(nextact.Forecaster):
    def __init__(self, floor=0.0):
        self.floor = floor

    def fit(self, data):
        self.tally = data.schema.counts
        return self

    def forecast(self, past):
        return nextact.ScoredForecast(self.schema, past.now, next_action=self.tally + self.floor)


def _rename_tally(settings, state):
    state["counts"] = state.pop("tally")


def _halve_floor(settings, state):
    settings["floor"] /= 2


def test_a_models_state_is_migrated_once_and_a_later_version_is_refused(tmp_path, monkeypatch):
    nextact.fit(simulate(3), Counting, floor=4.0).save(tmp_path / "1")
    for number, migrations in ((2, [_rename_tally]), (3, [_rename_tally, _halve_floor])):
        monkeypatch.setattr(Counting, "saved_format", SavedFormat("c", migrations), raising=False)
        nextact.load(tmp_path / "1", Counting).save(tmp_path / str(number))
    for name in "123":
        model = nextact.load(tmp_path / name, Counting)
        assert (model.floor, model.counts.tolist()) == (2, simulate(3).schema.counts.tolist())
    monkeypatch.undo()
    with pytest.raises(InputError, match=r"version 3 of 'c'.*Upgrade"):
        nextact.load(tmp_path / "3", Counting)


def test_a_renamed_class_opens_by_its_tag_and_its_fields_are_migrated(tmp_path):
    @storable("a test's pair")
    @dataclass
    class Before:
        left: int

    ModelFile(tmp_path / "m", "any").write({}, {"pair": Before(3)})
    del STORABLE[Before]

    @storable("a test's pair", lambda fields: fields.update(first=fields.pop("left")))
    @dataclass
    class After:
        first: int

    assert ModelFile.read(tmp_path / "m").contents()[1] == {"pair": After(3)}
    del STORABLE[After]


def test_a_file_cannot_choose_code_to_run(tmp_path):
    path = tmp_path / "m.nextact"
    path.write_bytes(pickle.dumps(Path("x")))
    with pytest.raises(InputError, match="not a nextact model"):
        nextact.load(path)
    ModelFile(path, "os:getcwd").write({}, {})
    with pytest.raises(InputError, match="does not list"):
        nextact.load(path)


def test_a_full_disk_leaves_the_earlier_file_whole(saved, tmp_path):
    resource = pytest.importorskip("resource")
    model, path = nextact.load(saved), tmp_path / "m.nextact"
    path.write_bytes(b"earlier")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, before[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            model.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == {path.name: b"earlier"}


def test_the_first_releases_file_still_loads():
    """Fitted on `simulate(40, features=True)` by version 0.1.0. Never write this file again."""
    model = nextact.load(FIXTURES / "simulated-0.1.0.nextact")
    past = Past(12, [Segment("take metal base", 0, 5), Segment("fit motor", 5)])
    upcoming = model.forecast(past).next_action()
    assert upcoming.action["wire switch"] > 0.95
    assert upcoming.starts_in.median == pytest.approx(14, abs=2)
    assert model.plan("fit motor", "fit blades", 3)[0].actions[1] == "wire switch"
    episode = simulate(1, seed=5, features=True)["unit-001"]
    assert model.forecast(episode.replace(segments=None).until(60)).goal()[episode.goal] > 0.9
