import time
from pathlib import Path

import numpy as np
import pytest

from specks import SpecksError
from specks.line.records.archive import Retention
from specks.line.records.database import Database, Entry
from specks.line.records.recorder import Recorder

PIXELS = np.random.default_rng(0).integers(256, size=(100, 100), dtype=np.uint8)  # 10 kB as PNG


def stored(folder, retention, ages_days, reviewed=None):
    recorder = Recorder(folder, Retention())
    for age in ages_days:
        recorder.keep(Entry(time.time() - 86400 * age, "reject", True, "model", {}), {0: PIXELS})
    recorder.close()
    recorder.database.review(reviewed, "real")
    Recorder(folder, retention).close()
    files = sorted(int(path.name.split("-")[1]) for path in folder.rglob("*.png"))
    return [entry.id for entry in recorder.database.entries()], files


def test_old_entries_go_with_their_frames(tmp_path):
    assert stored(tmp_path / "a", Retention(days=5), [9, 6, 4, 0]) == ([3, 4], [3, 4])
    assert stored(tmp_path / "b", Retention(entries=1), [0, 0, 0]) == ([3], [3])


def test_frames_stay_within_their_space_and_reviewed_ones_go_last(tmp_path):
    assert stored(tmp_path, Retention(frames_gb=25e-6), [0] * 4, reviewed=1) == (
        [1, 2, 3, 4],
        [1, 4],
    )


def test_a_frame_that_cannot_be_deleted_stops_no_other_and_goes_later(tmp_path, monkeypatch):
    unlink = Path.unlink

    def locked(path, **options):
        if path.name.endswith("-1-1.png"):
            raise PermissionError(13, "in use")
        unlink(path, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "unlink", locked)
        assert stored(tmp_path, Retention(days=5), [9, 6, 0]) == ([3], [1, 3])
    assert stored(tmp_path, Retention(days=5), []) == ([3], [3])


def test_a_store_from_a_later_release_is_left_alone(tmp_path):
    Database(tmp_path).execute("PRAGMA user_version = 99")
    with pytest.raises(SpecksError, match="upgrade Specks"):
        Recorder(tmp_path, Retention())
