"""Videos and encoders are never written over, and the cache need not be writable."""

import shutil
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
REFUSAL = "would replace an input"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch, station, tiny):
    monkeypatch.chdir(tmp_path)
    Path("clips").mkdir()
    for take in (0, 1):
        shutil.copy(station.with_name(f"take{take}.mp4"), "clips")
    shutil.copytree(tiny, "encoder")
    shutil.copy(station, "model.mp4")
    Path("steps.csv").write_text("episode,start,end,action\ntake0,0,2,red\ntake1,0,2,red\n")


@pytest.mark.parametrize(
    ("command", "victim"),
    [
        ("fit steps.csv --videos clips --encoder encoder -o", "clips/take1.mp4"),
        ("fit steps.csv --videos clips --encoder encoder -o", "encoder/model.safetensors"),
        ("evaluate steps.csv --videos clips --encoder encoder -o", "encoder/config.json"),
        ("live model.mp4 clips/take0.mp4 --render", "clips/take0.mp4"),
        ("live model.mp4 clips/take0.mp4 --render", "model.mp4"),
    ],
)
def test_an_input_is_refused_before_any_encoding(cli, cache, command, victim):
    before = Path(victim).read_bytes()
    assert REFUSAL in cli(*command.split(), victim).err
    assert (Path(victim).read_bytes(), cache.exists()) == (before, False)


def test_extract_does_not_follow_a_link_onto_a_video(cli):
    before = Path("clips/take1.mp4").read_bytes()
    Path("clips/take0.safetensors").symlink_to("take1.mp4")
    assert REFUSAL in cli("extract", "clips", "--encoder", "encoder", "-o", "clips").err
    assert Path("clips/take1.mp4").read_bytes() == before


def test_predict_does_without_a_cache_and_extract_says_that_it_cannot(cli, monkeypatch):
    predict = "predict", "model.mp4", "clips/take0.mp4", "--at", 3, "--json"
    expected = cli(*predict)
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("steps.csv").absolute()))
    assert (cli(*predict), expected.status) == (expected, 0)
    assert "Cannot keep features" in cli("extract", "clips", "--encoder", "encoder").err
