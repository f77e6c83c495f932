import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support import eventually

from specks import SpecksError
from specks.line.records import archive
from specks.line.records import retention as pruning
from specks.line.records.database import Database, LogEntry, Review
from specks.line.records.recorder import Recorder
from specks.line.records.retention import Retention

PIXELS = np.random.default_rng(0).integers(256, size=(100, 100), dtype=np.uint8)  # 10 kB as PNG


def stored(folder, retention, ages_days, reviewed=None, alarms=()):
    recorder = Recorder(folder, Retention())
    for age in ages_days:
        recorder.keep(
            LogEntry(time.time() - 86400 * age, "reject", age in alarms, "model", {}), {0: PIXELS}
        )
    recorder.close()
    recorder.database.review(reviewed, 0, Review(True))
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


def test_an_unconfirmed_alarm_outlasts_the_limits_and_its_frame_goes_last(tmp_path):
    for limit in ({"days": 5}, {"entries": 1}):
        folder = tmp_path / next(iter(limit))
        assert stored(folder, Retention(**limit), [9, 8, 7, 0], alarms=[8]) == ([2, 4], [2, 4])
    assert stored(tmp_path / "full", Retention(frames_gb=15e-6), [2, 1, 0], 2, [2])[1] == [1]


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(elapsed=0, error=0)
    clock.time = lambda: 2e9 + clock.elapsed + clock.error
    clock.monotonic = lambda: clock.elapsed
    monkeypatch.setattr(pruning, "time", clock)
    return clock


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("days", [400, 4.5, -400])
def test_a_clock_that_is_wrong_for_a_while_erases_nothing(tmp_path, clock, days, restarts):
    recorder = Recorder(tmp_path, retention := Retention(days=5))
    for elapsed, error in [(0, 0), (1, 0), (0, days), (0, days), (0, days), (0, 0), (1, 0)]:
        clock.elapsed += 86400 * elapsed or 6
        clock.error = 86400 * error
        recorder.archive._pruner.prune()
        recorder.write(LogEntry(clock.time(), "pass", False, "model", {}))
        if restarts:
            recorder.close()
            recorder = Recorder(tmp_path, retention)
    assert len(list(recorder.database.entries())) == 7
    clock.elapsed += 86400 * 500
    recorder.close()
    assert not list(recorder.database.entries())


def test_a_second_station_is_refused_until_the_first_ends(tmp_path):
    first = Recorder(tmp_path, Retention())
    with pytest.raises(SpecksError, match="in use by another station"):
        Recorder(tmp_path, Retention())
    first.close()
    Recorder(tmp_path, Retention()).close()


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


def test_the_sample_of_passes_is_bounded_for_each_product_and_follows_the_line(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(archive, "_SAMPLED_SHARE", 1)
    recorder = Recorder(tmp_path, Retention(passes=3))
    recorder.keep(LogEntry(time.time(), "reject", False, "model", {}), {0: PIXELS})
    for product in [1] * 2 + [2] * 40:
        eventually(lambda: not recorder.archive._waiting)
        entry = LogEntry(time.time(), "pass", False, "model", {}, product=product)
        recorder.archive.sample(recorder.write(entry), entry.time, {0: PIXELS, 1: PIXELS}, product)
    recorder.close()
    kept = recorder.database.all_frames()
    assert sorted(kept)[:3] == [1, 2, 3] and len(kept) == 6 and max(kept) > 6
    assert len(list(tmp_path.rglob("*.png"))) == 11


def test_a_pass_that_cannot_be_kept_stops_nothing(tmp_path):
    recorder = Recorder(tmp_path, Retention())
    (tmp_path / "frames").write_text("a file in the folder's place")
    entry = LogEntry(time.time(), "pass", False, "model", {})
    recorder.archive.sample(recorder.write(entry), entry.time, {0: PIXELS}, None)
    eventually(lambda: not recorder.archive.waiting(1))
    assert recorder.trouble is None
    recorder.close()
