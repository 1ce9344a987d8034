import gc
import os
import shutil
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

# Thread pools collapse when the cores are busy, and tests run side by side.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Or else what a command writes on stderr would depend on how busy the machine is.
os.environ["NEXTACT_PROGRESS"] = "0"
# With torch and transformers loaded, each full collection walks millions of objects.
gc.set_threshold(50_000)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

# These folders and files compare one fit with another, so they train every network afresh.
FITTING_AFRESH = {"models", "testing", "utils", "test_jobs.py", "test_shared_work.py"}
TRAINED = {}


@pytest.fixture(scope="session")
def real_data():
    """The folder of public datasets, one subfolder each."""
    if "NEXTACT_DATA" not in os.environ:
        pytest.skip("NEXTACT_DATA does not name a folder of public datasets")
    return Path(os.environ["NEXTACT_DATA"])


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    if program is None:
        pytest.skip("there is no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture(scope="module", autouse=True)
def shared_fits(request):
    """Tests of what is done with a model train each network on the same data only once."""
    from nextact.utils.reuse import reusing

    is_shared = FITTING_AFRESH.isdisjoint(request.path.relative_to(Path(__file__).parent).parts)
    with reusing(TRAINED) if is_shared else nullcontext():
        yield


def pytest_itemcollected(item):
    if "real_data" in getattr(item, "fixturenames", ()):
        item.add_marker(pytest.mark.data)


class Ran(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Run the command line in this process: `cli("fit", path, "-o", model)`."""
    from nextact.cli import main

    def run(*arguments):
        with pytest.raises(SystemExit) as exited:
            main([str(argument) for argument in arguments])
        return Ran(exited.value.code, *capsys.readouterr())

    return run
