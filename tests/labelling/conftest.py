from contextlib import ExitStack, contextmanager

import httpx
import pytest
from support import scene, write

from specks.labelling import assistant
from specks.labelling.session import labelling
from specks.web.settings import PageSettings


@pytest.fixture
def frames(tmp_path):
    for seed in range(3):
        write(tmp_path / "frames" / f"f{seed}.png", scene(seed)[0])
    return tmp_path / "frames"


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Serves the page as an install without the `train` extra does. Yields a client of its API."""
    monkeypatch.setattr(assistant, "can_train", lambda: False)

    @contextmanager
    def served(*sources, model=None):
        with ExitStack() as stack:
            page = PageSettings(listen="0")
            session, address = stack.enter_context(
                labelling(list(map(str, sources)), tmp_path / "data", page, model)
            )
            client = stack.enter_context(
                httpx.Client(base_url=f"{address}api/", timeout=60, trust_env=False)
            )
            client.session, client.address = session, address
            yield client

    return served
