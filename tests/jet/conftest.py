import pytest

from specks.jet.settings import WatchSettings
from specks.jet.watcher import Watcher
from specks.sources.frame import Frame


@pytest.fixture
def watched():
    """The records of these frames, as one recording."""

    def watch(*frames, **settings):
        watcher = Watcher(WatchSettings(**settings))
        return [watcher(Frame(pixels, "drawn")).record for pixels in frames]

    return watch
