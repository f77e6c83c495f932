"""Stores with known content."""

from contextlib import closing

import numpy as np

from specks.guard.findings import Finding
from specks.guard.history import CameraPlacement, Details
from specks.line.records.database import LogEntry
from specks.line.records.recorder import Recorder
from specks.line.records.retention import Retention

CAMERAS = [CameraPlacement(name, None, None, None) for name in ("left", "right")]
NOON = 1_800_014_400  # 2027-01-15 12:00 UTC


def finding(label="disc", camera=0, x=10, also=()):
    return Finding(camera, label, 0.9, [x, 10, x + 8, 20], None, also)


def entry(findings=(), fault=None, at=NOON, ms=100.0, model="a", **more):
    name, code = fault or (None, 0)
    details = Details(1, name, code, "", ms, 1.0, 0.5, CAMERAS, list(findings)).to_json()
    outcome = "fault" if fault else "reject" if findings else "pass"
    return LogEntry(at, outcome, False, model, details, **more)


def stored(folder, entries, has_frames=False):
    """Each entry's `reviews` are given as an operator would give them."""
    frames = dict.fromkeys(range(2 * has_frames), np.zeros((40, 80), np.uint8))
    with closing(Recorder(folder, Retention(days=1e5))) as recorder:
        recorder._connection.execute("PRAGMA synchronous = OFF")
        for each in entries:
            entry_id = recorder.keep(each, frames)
            for index, review in each.reviews.items():
                recorder.database.review(entry_id, index, review)
    return recorder.database
