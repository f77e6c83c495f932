"""A screen's CSV files."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path

from specks.crystals.fields import Crystal, FieldOfView
from specks.crystals.results import ConditionResult, FormResult, Kinetics, ranked
from specks.crystals.tally import volume_pl
from specks.crystals.tracking import Track
from specks.outputs.tables import setting_headings, staged_table
from specks.sizing.tables import ImageTable, object_cells, percentile_cells, scaled

CONDITIONS_FILE = "conditions.csv"

_START = "source", "frame", "x_px", "y_px"
_CRYSTALS = (
    *(*_START, "condition", "droplet", "form", "confidence"),
    *("length_um", "width_um", "area_um2", "length_px", "width_px", "area_px"),
    *("aspect_ratio", "angle_deg", "curved", "flag", "repeat", "x1", "y1", "x2", "y2"),
    *("diameter_um", "diameter_px", "unfamiliar"),
)
_DROPLETS = (
    *(*_START, "radius_px", "radius_um", "condition", "droplet", "time_s", "repeat"),
    *("crystals", "form"),
)
_TRACKS = (
    *("source", "condition", "droplet", "frames", "time_unit", "first_seen", "last_seen"),
    *("last_empty", "induction_time", "form", "volume_pl"),
)


class FrameTables:
    """Writes images.csv, crystals.csv, droplets.csv and tracks.csv as the frames come."""

    def __init__(self, out: Path, forms: Sequence[str], stack: ExitStack) -> None:
        self._forms = forms
        self._images = ImageTable(out, forms, stack, "condition", "droplets", "repeat")
        columns = {
            "crystals": _CRYSTALS,
            "droplets": (*_DROPLETS, *(f"{form}_count" for form in forms)),
            "tracks": _TRACKS,
        }
        self._crystals, self._droplets, self._tracks = (
            stack.enter_context(staged_table(out / f"{name}.csv", headings))
            for name, headings in columns.items()
        )

    def _named(self, crystals: Iterable[Crystal]) -> str:
        return " + ".join(self._forms[form] for form in sorted({c.form for c in crystals}))

    def add_field(
        self,
        field: FieldOfView,
        condition: str | None,
        numbers: dict[int, int],
        time_s: float | None,
        is_repeat: bool,
    ) -> None:
        """`numbers` maps the row of each whole droplet to the droplet's number."""
        place, repeat = (field.source, field.frame), int(is_repeat)
        of_frame = {"source": field.source, "frame": field.frame, "condition": condition}
        of_frame |= {"repeat": repeat, "unfamiliar": int(field.is_unfamiliar)}

        def crystal_row(crystal: Crystal) -> list[object]:
            cells = object_cells(crystal, field.um_per_px) | of_frame
            cells |= {"droplet": numbers.get(crystal.droplet), "form": self._forms[crystal.form]}
            return [cells[column] for column in _CRYSTALS]

        self._crystals.add(map(crystal_row, field.crystals))
        samples = field.sizes_by_class(len(self._forms))
        self._images.add(field, samples, condition, len(field.droplets), repeat)
        rows = []
        for row, crystals in field.droplets.items():
            x, y, radius = field.circles[row].tolist()
            counts = Counter(crystal.form for crystal in crystals)
            rows.append(
                [
                    *(*place, x, y, radius, scaled(radius, field.um_per_px), condition),
                    *(numbers[row], time_s, repeat, len(crystals), self._named(crystals)),
                    *(counts[form] for form in range(len(self._forms))),
                ]
            )
        self._droplets.add(rows)

    def add_track(self, track: Track, condition: str | None, depth_um: float | None) -> None:
        if track.observation and track.frames > 1:
            times = track.first, track.last, track.last_empty, track.induction
            row = [
                *(track.observation.source, condition, track.number, track.frames, track.unit),
                *(time and round(time, 4) for time in times),
                *(self._named(track.observation.crystals), scaled(volume_pl(track, depth_um))),
            ]
            self._tracks.add([row])


def _share_cells(form: FormResult) -> dict[str, object]:
    low, high = form.share["interval"] or (None, None)
    return {"count": form.share["count"], "fraction": form.share["share"], "low": low, "high": high}


def _size_cells(form: FormResult) -> dict[str, object]:
    return {"crystals": form.crystals, "sized": form.sizes.sized, **percentile_cells(form.sizes)}


def _kinetics_cells(kinetics: Kinetics) -> dict[str, object]:
    rate = kinetics.per_droplet or [None] * 4
    rates = ["rate_per_droplet", "rate_per_droplet_low", "rate_per_droplet_high", "growth_time"]
    rates += ["rate_per_m3_s", "rate_per_m3_s_low", "rate_per_m3_s_high"]
    return {
        "time_unit": kinetics.unit,
        "followed": kinetics.droplets,
        "crystallised": kinetics.crystallised,
        "median_induction_time": kinetics.median_induction,
        "volume_pl": kinetics.volume_pl,
        **dict(zip(rates, [*rate, *kinetics.per_m3_s], strict=True)),
    }


def write_conditions(path: Path, outcomes: Sequence[ConditionResult], forms: Sequence[str]) -> None:
    ranks = [
        {outcome: rank for rank, outcome in enumerate(ranked(outcomes, form), 1)}
        for form in range(len(forms))
    ]
    rows = []
    for outcome in outcomes:
        row: dict[str, object] = {"frames": outcome.frames, "unit": outcome.unit, "n": outcome.n}
        for name, form, rank in zip(forms, outcome.forms, ranks, strict=True):
            cells = _share_cells(form) | {"rank": rank.get(outcome)}
            row |= {f"{name}_{key}": cell for key, cell in cells.items()}
        empty = "no_crystal" if "empty" in forms else "empty"
        row |= {f"{empty}_{key}": cell for key, cell in _share_cells(outcome.empty).items()}
        row["size_unit"] = outcome.size_unit
        for name, form in zip(forms, outcome.forms, strict=True):
            row |= {f"{name}_{key}": cell for key, cell in _size_cells(form).items()}
        row["unfamiliar_frames"] = outcome.unfamiliar
        rows.append(row | (_kinetics_cells(outcome.kinetics) if outcome.kinetics else {}))
    figures = list({figure: None for row in rows for figure in row})
    variables = outcomes[0].values if outcomes else ()
    headings = setting_headings(variables, {"condition", *figures})
    with staged_table(path, ["condition", *headings, *figures]) as table:
        for outcome, row in zip(outcomes, rows, strict=True):
            values = (_whole(value) for value in outcome.values.values())
            cells_in_order = (_short(row.get(figure)) for figure in figures)
            table.add([[outcome.name, *values, *cells_in_order]])


def _whole(value: object) -> object:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _short(cell: object) -> object:
    return scaled(cell) if isinstance(cell, float) else cell
