import os
import shutil
import signal
import sys
from contextlib import contextmanager

import numpy as np
import pytest
from hypothesis import settings
from support import STORED, write_set

import specks
from specks.cli import main
from specks.progress import log

if "PYTEST_XDIST_WORKER" in os.environ:  # Each worker has one core, and idle OpenMP threads spin.
    os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    return write_set(tmp_path_factory.mktemp("shapes"), {"train": 40, "val": 8, "test": 8})


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """A copy of a stored run that was trained on the shapes."""
    from specks.training.folder import RunFolder

    return RunFolder(shutil.copytree(STORED / "2/run", tmp_path_factory.mktemp("stored") / "run"))


@pytest.fixture(scope="session")
def detector(run):
    return specks.Detector.load(run)


@pytest.fixture
def command_here(monkeypatch, capsys):
    """Runs a command in this process, which saves the seconds that importing PyTorch takes.

    `code` is the exit code to expect, or several.
    """

    def run(*arguments, code=0):
        capsys.readouterr()
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as ended:
            patch.setattr(sys, "argv", ["specks", *map(str, arguments)])
            patch.setattr(signal, "signal", lambda *_: None)
            patch.setattr(log, "handlers", [])
            patch.setattr(log, "propagate", True)
            main()
        said = capsys.readouterr()
        assert ended.value.code in np.ravel(code), said.err
        return said

    level = log.level
    yield run
    log.setLevel(level)


@pytest.fixture
def browse():
    """Opens an address in Chromium. The page may ask nothing of any other site."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    from playwright.sync_api import sync_playwright

    @contextmanager
    def opened(address):
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=chromium).new_page()
            asked = []
            page.on("request", lambda request: asked.append(request.url))
            page.goto(address)
            yield page
        assert all(url.startswith(address) for url in asked)

    return opened
