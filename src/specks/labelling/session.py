"""A labelling session: the set, its sources, the assistant and the page, put together."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from specks.detections import UNKNOWN
from specks.labelling.assistant import Assistant
from specks.labelling.catalogue import Catalogue
from specks.labelling.final import FinalTraining
from specks.labelling.page import page_routes
from specks.labelling.store import LabelStore
from specks.runtime.detector import Detector
from specks.runtime.session import model_file
from specks.web.server import serving
from specks.web.settings import PageSettings


class LabellingSession:
    def __init__(self, sources: Sequence[str], store: LabelStore, model: Path | None) -> None:
        detector = Detector.load(model) if model else None
        self.store, self.catalogue = store, Catalogue(sources, store)
        self.assistant = Assistant(store, self.catalogue, detector)
        self.suspects: list[dict[str, Any]] = []
        start_from = None
        if model and detector:
            # These need libraries that plain labelling can start without.
            from specks.labelling.suspects import find_suspects
            from specks.training.folder import RunFolder

            self.suspects = find_suspects(store, detector)
            store.add_classes(name for name in detector.class_names if name != UNKNOWN)
            if (run := RunFolder(model_file(model).absolute().parent)).weights.exists():
                start_from = run.path
        frames = str(Path(sources[0]).absolute()) if sources else "FRAMES"
        self.final = FinalTraining(store.folder, start_from, frames, self._pause_learning)

    def _pause_learning(self, is_paused: bool) -> None:
        self.assistant.is_paused = is_paused
        self.assistant.wake()


@contextmanager
def labelling(
    sources: Sequence[str], out: Path, page: PageSettings, model: Path | None = None
) -> Iterator[tuple[LabellingSession, str]]:
    """Serves the page, and yields the session and the page's address."""
    with LabelStore.opened(out) as store:
        session = LabellingSession(sources, store, model)
        static = Path(__file__).with_name("static")
        with serving(page_routes(session), static, page) as address, session.assistant.running():
            try:
                yield session, address
            finally:
                session.final.stop()
