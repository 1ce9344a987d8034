"""A dataset is one module: nothing else has to name it, and nothing else does."""

import ast
import csv
import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import nextact
from nextact.datasets import DATASETS

PACKAGE = Path(nextact.__file__).parent
PUBLIC = PACKAGE / "datasets/public"
CHALLENGES = PACKAGE / "evaluation/submissions/challenges"

TOY = """
from nextact.datasets.benchmark import Benchmark, DatasetSummary, PublishedRow
from nextact.datasets.clips import ClipSource, Video, by_video, clip_of
from nextact.datasets.parsing import parse_table
from nextact.datasets.pins import Release
from nextact.tasks import Anchored


class Toy(ClipSource):
    name = "toy"
    survey_row = DatasetSummary("Toy Tea", 2030, "exo")
    benchmarks = (
        Benchmark("short-term", "the next step of tea", published=True, queries=2, model="markov"),
    )
    meaningless = ("goal",), "it is always tea"
    published_results = (
        PublishedRow("short-term", "Kettle", {"action_top1": 42}, "A paper", inputs="labels"),
    )
    release = Release("The toy's authors", "CC0", [])

    def read_videos(self):
        def row(cells):
            return cells["video"], clip_of(cells["action"], cells["start"], cells["end"])

        rows = by_video(parse_table(self.path("labels.csv"), row))
        return {name: Video(clips, subset=name) for name, clips in rows.items()}

    def protocols(self, options):
        return [Anchored((0.5,), headline="top1")]
"""

USE_TOY = """
import json, nextact
from nextact.cli.list import run
from nextact.datasets.download import release_of

run("datasets", json=True)
run("benchmarks", json=True)
print(json.dumps([list(nextact.datasets.load("toy")), release_of("toy").licence]))
result = nextact.bench("toy")
print(result.render("json"))
print(json.dumps(result.render("text")))
"""


def python(code, **environment):
    command = [sys.executable, "-c", code]
    ran = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


def test_a_new_module_is_listed_loaded_and_benchmarked_beside_its_published_row(tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "nextact")
    (tmp_path / "nextact/datasets/public/a_toy.py").write_text(TOY)
    (tmp_path / "toy").mkdir()
    rows = [f"{video},{step}" for video in ("train", "val") for step in ("boil,1,3", "pour,3,5")]
    (tmp_path / "toy/labels.csv").write_text("\n".join(["video,action,start,end", *rows]))

    printed = python(USE_TOY, PYTHONPATH=str(tmp_path), NEXTACT_DATA=str(tmp_path))
    datasets, benchmarks, loaded, result, text = map(json.loads, printed.splitlines())
    (toy,) = (row for row in datasets["datasets"] if row["readers"] == ["toy"])
    assert (toy["title"], len(toy["tasks"])) == ("Toy Tea", 6)
    main = [(b["dataset"], b["description"]) for b in benchmarks["benchmarks"] if b["main"]]
    assert [row for row in main if row[0] not in DATASETS] == [("toy", "the next step of tea")]
    assert loaded == [["train", "val"], "CC0"]
    assert (result["model"], result["queries"], result["headline"]) == ("markov", 2, 100)
    assert [(row["method"], row["apart"]) for row in result["published"]] == [("Kettle", None)]
    assert re.search(r"Kettle .* 42\.0", text)


def mentions(path):
    """The identifiers in a module's code, and the words in its strings other than docstrings."""
    nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    identifiers, words = set(), set()
    for node in nodes:
        if isinstance(node, ast.Constant) and node not in docstrings:
            words.update(re.findall(r"[\w-]+", str(node.value)))
        for field in ("id", "attr", "name", "module"):
            identifiers.update(str(getattr(node, field, "")).split("."))
    return identifiers, words


def test_generic_code_names_no_dataset():
    classes = {
        cls.__name__
        for source in DATASETS.values()
        for cls in source.__mro__
        if ".public." in cls.__module__
    }
    modules = {path.stem for path in PUBLIC.glob("[!_]*.py")}
    variants = {variant for source in DATASETS.values() for variant in source.variants}
    # The other variants' names are also common words, or the names of models.
    names = {*DATASETS, *variants & {"ego-topo", "kepp"}}

    def named_in(path):
        identifiers, words = mentions(path)
        return identifiers & (classes | modules | names) | words & names

    assert named_in(CHALLENGES / "epic.py") >= {"EK100", "epic"}
    assert named_in(CHALLENGES / "__init__.py") >= {"ek55"}
    generic = [p for p in PACKAGE.rglob("*.py") if not {PUBLIC, CHALLENGES} & {*p.parents}]
    assert {path: found for path in generic if (found := named_in(path))} == {}


def test_a_data_file_speaks_only_of_its_modules_datasets():
    for path in (*PUBLIC.glob("*.csv"), *PUBLIC.glob("*.toml")):
        text = path.read_text(encoding="utf-8")
        if path.suffix == ".csv":
            named = {row["dataset"] for row in csv.DictReader(text.splitlines())}
        else:
            named = set(tomllib.loads(text))
        assert {DATASETS[name].__module__.rpartition(".")[2] for name in named} == {path.stem}


def test_simulating_and_fitting_import_no_public_dataset():
    code = "import nextact, sys; nextact.fit(nextact.datasets.simulate(2), 'markov')"
    loaded = python(f"{code}; print(*sys.modules)").split()
    assert "nextact.datasets.simulator" in loaded
    assert not [name for name in loaded if name.startswith("nextact.datasets.public")]
