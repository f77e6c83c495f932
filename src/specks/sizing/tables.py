"""The CSV files of `specks measure`. A screen's tables share their cells."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from specks.measurement.distribution import MEASURES, PERCENTILES, SizeSample
from specks.measurement.objects import MeasuredObject
from specks.outputs.tables import staged_table
from specks.sizing.frames import MeasuredFrame, size_unit
from specks.sizing.summary import SizeSummary

OBJECTS_FILE, IMAGES_FILE, SUMMARY_FILE = "objects.csv", "images.csv", "summary.csv"
PIXEL_COLUMNS = "length_px", "width_px", "area_px", "diameter_px"
MICROMETRE_COLUMNS = "length_um", "width_um", "area_um2", "diameter_um"
SHAPE_COLUMNS = "aspect_ratio", "angle_deg", "curved"
BOX_COLUMNS = "x1", "y1", "x2", "y2"

_OBJECT_COLUMNS = (
    *("source", "frame", "label", *PIXEL_COLUMNS, "flag", *MICROMETRE_COLUMNS),
    *("object", "confidence", "x_px", "y_px", *SHAPE_COLUMNS, *BOX_COLUMNS, "unfamiliar"),
)


def scaled(number: float | None, scale: float | None = 1) -> float | None:
    """Multiplies, and keeps five digits."""
    return None if number is None or not scale else float(f"{number * scale:.5g}")


def object_cells(own: MeasuredObject, um_per_px: float | None) -> dict[str, object]:
    sizes = own.length, own.width, own.area, own.diameter
    scales = um_per_px, um_per_px, um_per_px and um_per_px**2, um_per_px
    return {
        **dict(zip(PIXEL_COLUMNS, sizes, strict=True)),
        **dict(zip(MICROMETRE_COLUMNS, map(scaled, sizes, scales, strict=True), strict=True)),
        **dict(zip(BOX_COLUMNS, own.xyxy, strict=True)),
        "x_px": round(own.centre[0], 2),
        "y_px": round(own.centre[1], 2),
        "aspect_ratio": round(own.length / own.width, 2) if own.length and own.width else None,
        "angle_deg": own.angle,
        "curved": None if own.is_curved is None else int(own.is_curved),
        "confidence": own.confidence,
        "flag": own.flag,
    }


def percentile_cells(sample: SizeSample) -> dict[str, float | None]:
    """Returns D10, D50 and D90 of each measure by number, and more of the diameter."""
    distributions = {measure: sample.distribution(measure) for measure in MEASURES}
    distributions["diameter_by_volume"] = sample.distribution("diameter", "volume")
    distributions["diameter_uncorrected"] = sample.distribution("diameter", "uncorrected")
    return {
        f"{name}_d{percent}": scaled(size)
        for name, own in distributions.items()
        for percent, size in zip(PERCENTILES, own.percentiles, strict=True)
    }


class ImageTable:
    """Writes images.csv, which has a row for each frame, empty ones too."""

    def __init__(self, out: Path, names: Sequence[str], stack: ExitStack, *more: str) -> None:
        columns = "source", "frame", "count", *(f"{name}_count" for name in names), "sized", "cut"
        columns += "diameter_d50", "size_unit", "um_per_px", "time_s", "position", "unfamiliar"
        self._table = stack.enter_context(staged_table(out / IMAGES_FILE, (*columns, *more)))

    def add(self, frame: MeasuredFrame, samples: Sequence[SizeSample], *more: object) -> None:
        """There is a sample for each class."""
        whole = SizeSample.pooled(samples)
        row = [
            *(frame.source, frame.frame, whole.count, *(sample.count for sample in samples)),
            *(whole.sized, whole.cut, scaled(whole.distribution("diameter").percentiles[1])),
            *(size_unit(frame.um_per_px), frame.um_per_px, frame.time_s),
            " ".join(f"{axis}={at}" for axis, at in frame.position.items()),
            *(int(frame.is_unfamiliar), *more),
        ]
        self._table.add([row])


class ObjectTable:
    """Writes objects.csv. Objects are numbered from 1 in each frame."""

    def __init__(self, out: Path, names: Sequence[str], stack: ExitStack) -> None:
        self._names = names
        self._table = stack.enter_context(staged_table(out / OBJECTS_FILE, _OBJECT_COLUMNS))

    def _rows(self, frame: MeasuredFrame) -> Iterator[list[object]]:
        of_frame = {"source": frame.source, "frame": frame.frame}
        for number, own in enumerate(frame.objects, 1):
            cells = object_cells(own, frame.um_per_px) | of_frame
            cells |= {"label": self._names[own.class_id], "object": number}
            cells["unfamiliar"] = int(frame.is_unfamiliar)
            yield [cells[column] for column in _OBJECT_COLUMNS]

    def add(self, frame: MeasuredFrame) -> None:
        self._table.add(self._rows(frame))


def write_summary(out: Path, summaries: Sequence[SizeSummary]) -> None:
    columns = "folder", "label", "frames", "unfamiliar_frames", "count", "sized", "cut", "size_unit"
    with staged_table(out / SUMMARY_FILE, (*columns, *percentile_cells(SizeSample()))) as table:
        for own in summaries:
            row = own.folder, own.label, own.frames, own.unfamiliar, own.count, own.sized, own.cut
            table.add([[*row, own.unit, *percentile_cells(own.sample).values()]])
