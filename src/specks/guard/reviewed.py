"""Rejects that an operator has judged, as a data set to train on."""

from pathlib import Path

import numpy as np

from specks.datasets.dataset import Sample
from specks.datasets.writer import DatasetWriter
from specks.errors import FileError
from specks.files import new_folder
from specks.guard.history import Details
from specks.line.records.database import Database
from specks.sources.reader import image_size


def export_reviewed(database: Database, class_names: tuple[str, ...], out: Path) -> int:
    """A real reject's findings become its labels, and a false one's frames get none.

    Frames with no finding are left out: nobody was asked to look at those.
    """
    if not database.path.exists():  # A query would make an empty store.
        raise FileError(database.folder, "holds no records; is that the station's `store`?")
    entries = list(database.entries(reviewed=True))
    sightings = {
        entry.id: [each for finding in Details.of(entry).findings for each in finding.sightings]
        for entry in entries
    }
    stored_names = (each.label for seen in sightings.values() for each in seen)
    names = tuple(dict.fromkeys([*class_names, *stored_names]))
    count = 0
    with new_folder(out) as staging:
        writer = DatasetWriter(staging, "yolo", names)
        for entry in entries:
            for camera, path in database.frames(entry.id).items():
                own = [each for each in sightings[entry.id] if each.camera == camera]
                if own and path.exists():
                    labels = own if entry.reviews[0].is_real else []
                    xyxy = np.array([each.xyxy for each in labels], float).reshape(-1, 4)
                    class_id = np.array([names.index(each.label) for each in labels], int)
                    name = f"{path.parent.name}-{path.name}"
                    writer.add(Sample(path, name, *image_size(path), xyxy, class_id))
                    count += 1
        if not count:
            raise FileError(
                database.folder, "holds no reviewed frames; mark rejects on the page first"
            )
        writer.close()
    return count
