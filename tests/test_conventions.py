"""The rules of CONTRIBUTING.md that no linter knows."""

import ast
import doctest
import inspect
import re
import subprocess
import sys
from collections import Counter
from importlib import import_module
from pathlib import Path

import pytest

import nextact
from nextact.utils.storable import STORABLE

ROOT = Path(nextact.__file__).parent
SOURCES = {
    ".".join(("nextact", *path.relative_to(ROOT).with_suffix("").parts)).removesuffix(
        ".__init__"
    ): path.read_text(encoding="utf-8")
    for path in sorted(ROOT.rglob("*.py"))
    if path.name != "__main__.py"
}
# What the manual sends users to.
PUBLIC = [
    *("", ".datasets", ".evaluation", ".evaluation.benchmarks", ".evaluation.submissions"),
    *(".explain", ".forecasts", ".live", ".metrics", ".models", ".readers", ".readers.features"),
    *(".report", ".tasks", ".testing", ".timeline", ".video"),
]


@pytest.fixture(scope="module")
def trees():
    return {module: ast.parse(source) for module, source in SOURCES.items()}


def public_definitions(trees, kinds):
    for module, tree in trees.items():
        for node in tree.body:
            if isinstance(node, kinds) and not node.name.startswith("_"):
                yield module, node


def test_no_public_class_name_means_two_things(trees):
    names = Counter(node.name for _, node in public_definitions(trees, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_every_public_class_and_function_has_a_docstring(trees):
    bare = [
        f"{module}.{node.name}"
        for module, node in public_definitions(trees, ast.ClassDef | ast.FunctionDef)
        if not ast.get_docstring(node) and "overload" not in map(ast.unparse, node.decorator_list)
    ]
    assert bare + [module for module, tree in trees.items() if not ast.get_docstring(tree)] == []


def exported():
    for package in (import_module(f"nextact{name}") for name in PUBLIC):
        for thing in (getattr(package, name) for name in package.__all__):
            if inspect.isfunction(thing):
                yield thing
            elif inspect.isclass(thing) and thing.__module__.startswith("nextact"):
                yield thing
                members = (getattr(thing, name) for name in vars(thing) if name[0] != "_")
                yield from (m for m in members if inspect.isfunction(m) or inspect.ismethod(m))


def test_what_users_call_explains_each_of_its_parameters():
    unexplained = {}
    for thing in exported():
        if inspect.isclass(thing) and issubclass(thing, BaseException | dict):
            continue
        # An override is explained by what it overrides.
        text = inspect.getdoc(thing) or ""
        names = [name for name in inspect.signature(thing).parameters if name != "self"]
        missing = [name for name in names if not re.search(rf"\b{name}\b", text)]
        if missing or not text:
            unexplained[f"{thing.__module__}.{thing.__qualname__}"] = missing
    assert unexplained == {}


@pytest.mark.slow
@pytest.mark.parametrize(
    "module", [module for module, text in SOURCES.items() if re.search(r"(?m)>>> (?!.*SKIP)", text)]
)
def test_the_examples_in_docstrings_run(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    failed, tried = doctest.testmod(import_module(module))
    assert tried > failed == 0


def test_only_the_command_line_names_flags(trees):
    found = []
    for module, tree in trees.items():
        allowed = {
            id(inner)
            for node in ast.walk(tree)
            if (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))
            or (isinstance(node, ast.keyword) and node.arg in ("flag", "command"))
            for inner in ast.walk(node)
        }
        found += [
            f"{module}:{node.lineno}"
            for node in ast.walk(tree)
            if isinstance(node, ast.Constant) and id(node) not in allowed
            if re.search(r"(?<![\w-])--[a-z]", str(node.value))
        ]
    assert [place for place in found if not place.startswith("nextact.cli")] == []


def test_a_past_is_never_built_from_positions(trees):
    """A call that lists the fields in order would drop a new one in silence."""
    positional = [
        f"{module}:{node.lineno}"
        for module, tree in trees.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "Past" and node.args
    ]
    assert positional == []


def test_no_two_saved_classes_share_a_tag():
    modules = [import_module(module) for module in SOURCES]
    classes = {thing for m in modules for thing in vars(m).values() if inspect.isclass(thing)}
    formats = [vars(cls)["saved_format"] for cls in classes if "saved_format" in vars(cls)]
    tags = Counter(each.tag for each in (*STORABLE.values(), *formats))
    assert len(tags) > 40
    assert [tag for tag, count in tags.items() if count > 1] == []


def test_a_bare_import_reaches_every_public_name_without_loading_an_extra():
    code = f"""
import sys, nextact
assert "numpy" not in sys.modules
for name in {PUBLIC!r}:
    package = eval("nextact" + name)
    assert all(hasattr(package, each) for each in package.__all__), name
nextact.datasets.download.download, nextact.Result, nextact.Probabilities, nextact.Tracker
assert not {{"torch", "av", "transformers"}} & set(sys.modules)
"""
    ran = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
