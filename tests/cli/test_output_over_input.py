"""No command writes over a file that it reads."""

import dataclasses
import importlib
import inspect
import os
import subprocess
import sys
import typing
from pathlib import Path

import numpy as np
import pytest

import nextact
from nextact.cli.app import COMMANDS
from nextact.cli.paths import OUTPUTS, guarding_paths
from nextact.utils.files import replacing
from nextact.utils.overwrite_guard import guarding

REFUSAL = "would replace an input"
STEPS = "start,end,action\n0,2,wash\n2,4,cut\n4,5,serve\n"


def content(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("labels", "rgb", "imu"):
        Path(folder).mkdir()
    for take in "abc":
        Path(f"labels/{take}.csv").write_text(STEPS)
        Path(f"imu/{take}.csv").write_text("time,x\n" + "".join(f"{t},{t}\n" for t in range(6)))
        np.save(f"rgb/{take}.npy", np.arange(15.0).reshape(5, 3))
    rows = "".join(f"{take},{t},{t}\n" for take in "abc" for t in range(6))
    Path("imu.csv").write_text(f"episode,time,x\n{rows}")
    nextact.fit(nextact.read("labels"), "markov").save("model.csv")


def parameters(function):
    """Each parameter's name and type, with those of groups of options."""
    hints = typing.get_type_hints(function)
    for name in inspect.signature(function).parameters:
        if dataclasses.is_dataclass(hints[name]):
            yield from parameters(hints[name])
        else:
            yield name, hints[name]


def holds_path(hint):
    return hint is Path or any(map(holds_path, typing.get_args(hint)))


@pytest.mark.parametrize("command", COMMANDS)
def test_every_path_that_a_command_takes_is_guarded(cli, command, monkeypatch):
    """Each path flag in turn names the file that each of the command's outputs names."""
    from nextact.cli.app import app

    module = importlib.import_module(f"nextact.cli.{command}")
    paths = [name for name, hint in parameters(module.run) if holds_path(hint)]
    arguments = [a for a in app[command].assemble_argument_collection() if not a.children]
    flags = {a.field_info.name: a for a in arguments if holds_path(a.hint)}
    assert set(flags) == set(paths)
    assert all(name in OUTPUTS for name, a in flags.items() if "-o" in a.names)
    Path("same").write_text("precious")
    for output in OUTPUTS & set(flags):
        for other in set(flags) - {output}:
            chosen, words = (flags[output], flags[other]), []
            for a in arguments:
                if a in chosen or a.required:
                    value = "same" if a in chosen else f"no-{a.field_info.name}"
                    words += [value] if a.field_info.is_positional_only else [a.name, value]
            ran = cli(command, *words)
            expected = "Two outputs" if other in OUTPUTS else REFUSAL
            assert (ran.status, expected in ran.err) == (2, True), (words, ran.err)


def test_an_output_that_nobody_listed_is_refused_and_not_written():
    with guarding_paths({"new_flag": Path("imu.csv")}), pytest.raises(ValueError, match=REFUSAL):
        replacing("imu.csv").__enter__()


def test_a_reader_that_declares_nothing_is_noticed_even_if_it_hides_the_error():
    def read():
        try:
            Path("imu.csv").read_text()
        except ValueError:
            raise nextact.InputError("It is damaged.") from None

    with pytest.raises(ValueError, match=REFUSAL), guarding(["imu.csv"]):
        read()
    assert Path("imu.csv").read_text()


@pytest.mark.parametrize("way", ["plainly", "respelt", "symlink", "hard link", "linked folder"])
@pytest.mark.parametrize(
    ("command", "victim"),
    [
        ("fit labels", "labels/b.csv"),
        ("fit labels --features imu.csv", "imu.csv"),
        ("fit labels --features arm=imu.csv", "imu.csv"),
        ("fit labels --features rgb --rate 1", "rgb/c.npy"),
        ("evaluate labels", "labels/c.csv"),
        ("evaluate labels --features imu", "imu/b.csv"),
        ("predict model.csv labels", "labels/a.csv"),
        ("predict model.csv labels", "model.csv"),
    ],
)
def test_an_input_is_not_replaced(cli, tmp_path, command, victim, way):
    output = Path(victim)
    if way == "respelt":
        output = tmp_path / "rgb" / ".." / victim
    elif way == "linked folder":
        Path("here").symlink_to(tmp_path / output.parent)
        output = Path("here", output.name)
    elif way != "plainly":
        (os.symlink if way == "symlink" else os.link)(victim, output := Path("other.csv"))
    before = content(tmp_path)
    ran = cli(*command.split(), "-o", output)
    assert (ran.status, REFUSAL in ran.err, ran.out) == (2, True, ""), ran.err
    assert content(tmp_path) == before


def test_the_file_behind_a_link_in_an_input_folder_is_not_replaced(cli):
    Path("labels/a.csv").rename("original.csv")
    Path("labels/a.csv").symlink_to("../original.csv")
    assert "replace an input, labels/a.csv" in cli("fit", "labels", "-o", "original.csv").err


def test_the_file_on_stdin_is_not_replaced():
    with Path("imu.csv").open() as stdin:
        command = [sys.executable, "-m", "nextact", "fit", "labels", "-o", "imu.csv"]
        ran = subprocess.run(command, stdin=stdin, capture_output=True, text=True, check=False)
    assert "replace an input, stdin" in ran.stderr


@pytest.mark.parametrize(
    ("log", "error"), [("labels/a.csv", REFUSAL), ("new", "Two outputs"), ("./new", "Two outputs")]
)
def test_a_training_log_is_an_output(cli, log, error):
    pytest.importorskip("torch")
    ran = cli("fit", "labels", "--model", "uaaa", "--set", f"log={log}", "-o", "new")
    assert (error in ran.err, Path("labels/a.csv").read_text()) == (True, STEPS)


@pytest.mark.parametrize("output", ["labels/model.nextact", "labels/old/scores.csv", "markov"])
def test_an_earlier_output_that_is_not_read_is_replaced(cli, output):
    Path("labels/old").mkdir()
    for _ in range(2):
        assert cli("fit", "labels", "--model", "markov", "-o", output).status == 0


def test_a_new_forecast_among_the_labels_is_written_with_a_warning(cli):
    assert cli("fit", "labels", "-o", "model").status == 0
    ran = cli("predict", "model", "labels", "--at", 1, "-o", "labels/future.csv")
    assert (ran.status, "take future.csv for labels" in ran.err) == (0, True)


def test_a_workbook_in_a_folder_is_not_replaced(cli):
    """It is opened by a library in Rust, where Python sees nothing."""
    saved = Path(__file__).parents[1] / "readers" / "saved" / "steps.xls"
    Path("labels/d.xls").write_bytes(saved.read_bytes())
    assert REFUSAL in cli("fit", "labels", "-o", "labels/d.xls").err


def test_an_lmdb_store_is_not_replaced(cli):
    with pytest.importorskip("lmdb").open("store") as store, store.begin(write=True) as writer:
        for take in "abc":
            writer.put(f"{take}_frame_0000000150.jpg".encode(), bytes(8))
    assert REFUSAL in cli("fit", "labels", "--features", "store", "-o", "store/data.mdb").err
