"""Rejects that an operator has judged, as a data set to train on."""

from pathlib import Path

import numpy as np

from specks.datasets.dataset import Sample
from specks.datasets.writer import DatasetWriter
from specks.errors import FileError
from specks.files import new_folder
from specks.line.records.database import Database
from specks.sources.reader import image_size


def export_reviewed(database: Database, class_names: tuple[str, ...], out: Path) -> int:
    """A real reject keeps its findings as labels; a false one's frames show nothing.

    Frames with no finding are left out: nobody was asked to look at those.
    """
    if not database.path.exists():  # asking it would make an empty one
        raise FileError(database.folder, "holds no records; is that the station's `store`?")
    entries = list(database.entries(reviewed=True))
    sights = {
        entry.id: [
            sight for finding in entry.details["findings"] for sight in (finding, *finding["also"])
        ]
        for entry in entries
    }
    names = tuple(
        dict.fromkeys([*class_names, *(s["label"] for seen in sights.values() for s in seen)])
    )
    count = 0
    with new_folder(out) as staging:
        writer = DatasetWriter(staging, "yolo", names)
        for entry in entries:
            for camera, path in database.frames(entry.id).items():
                own = [sight for sight in sights[entry.id] if sight["camera"] == camera]
                if own and path.exists():
                    labels = own if entry.review == "real" else []
                    xyxy = np.array([sight["xyxy"] for sight in labels], float).reshape(-1, 4)
                    class_id = np.array([names.index(sight["label"]) for sight in labels], int)
                    name = f"{path.parent.name}-{path.name}"
                    writer.add(Sample(path, name, *image_size(path), xyxy, class_id))
                    count += 1
        if not count:
            raise FileError(
                database.folder, "holds no reviewed frames; mark rejects on the page first"
            )
        writer.close()
    return count
