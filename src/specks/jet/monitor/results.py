"""The folder that `jet watch --out` writes: two tables, and the drawn frames."""

from contextlib import ExitStack, closing
from functools import cached_property
from pathlib import Path

from specks import images
from specks.errors import wrap_file_errors
from specks.files import require_empty
from specks.jet.monitor.overlay import drawn
from specks.jet.vision.record import MEASURED
from specks.jet.watcher import Sight
from specks.outputs.tables import Table
from specks.sources.folders import JET_RESULT_FILES

_FRAME = "source", "frame"
_JET = "time_s", "status", "alarms", "seen", "drifted", "direction", *MEASURED
_DROP = "label", "confidence", "volume_pl", "volume_px", "diameter_um", "diameter_px"
_DRAWN_PIXELS = 4_000_000


def _cell(value: object) -> object:
    return " ".join(value) if isinstance(value, list) else value


class WatchResults:
    """If the watch `is_endless`, only changes of alarms are drawn, to spare the disk."""

    def __init__(self, out: Path, is_endless: bool) -> None:
        require_empty(out)
        self._out, self._is_endless, self._files = out, is_endless, ExitStack()
        self._alarms: list[list[str]] = []

    @cached_property
    def _tables(self) -> list[Table]:
        """These are made for the first frame, so that a mistyped source leaves nothing behind."""
        self._out.mkdir(parents=True, exist_ok=True)
        columns = (*_JET, "picture"), (*_DROP, "x1", "y1", "x2", "y2")
        return [
            self._files.enter_context(closing(Table(self._out / name, (*_FRAME, "nozzle", *own))))
            for name, own in zip(JET_RESULT_FILES, columns, strict=True)
        ]

    def add(self, sight: Sight) -> None:
        record, picture = sight.record, ""
        before, self._alarms = self._alarms, [jet["alarms"] for jet in record["jets"]]
        with wrap_file_errors(self._out, "cannot be written"):
            jets, drops = self._tables
            if not self._is_endless or before != self._alarms:
                picture = f"frames/{record['frame']:06}.jpg"
                images.save(drawn(sight, _DRAWN_PIXELS), self._out / picture)
            for number, jet in enumerate(record["jets"], 1):
                start = *(record[key] for key in _FRAME), number
                jets.add([[*start, *(_cell(jet[key]) for key in _JET), picture]])
                drops.add([*start, *map(drop.get, _DROP), *drop["xyxy"]] for drop in jet["drops"])

    def close(self) -> None:
        self._files.close()
