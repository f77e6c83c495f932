"""Watches and summarises every recording in a table of conditions, or in a folder."""

import glob
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import simplejpeg

from specks.datasets.conditions import Conditions, Row, read_conditions
from specks.datasets.spreadsheet import value_text
from specks.errors import FileError, validated
from specks.files import name_order
from specks.jet.monitor.overlay import drawn
from specks.jet.monitor.status import CLEAN_SHARE, NO_JET, OK
from specks.jet.settings import WatchSettings
from specks.jet.sweep.columns import OWN_COLUMNS, setting_columns
from specks.jet.sweep.names import conditions_in
from specks.jet.sweep.target import Target, Values
from specks.jet.sweep.window import OperatingWindow, Setting, find_window
from specks.jet.vision.parallel import ParallelReader
from specks.jet.vision.reading import LABELS
from specks.jet.vision.record import summary
from specks.jet.watcher import Sight, Watcher
from specks.progress import log, reported
from specks.sources.reader import read_frames

UNREADABLE = "unreadable"
_MOST_RECORDINGS = 2000
_SAMPLE_PIXELS, _ALL_SAMPLES_PIXELS = 150_000, 40_000_000  # so that the report opens quickly
_SAMPLE_QUALITY = 75


@dataclass(frozen=True)
class Recording:
    name: str
    setting: Setting
    state: str
    frames: int = 0
    clean_share: float = 0
    values: Values = field(default_factory=lambda: summary([]))
    per_frame: dict[str, float] = field(default_factory=lambda: dict.fromkeys(LABELS, 0))
    sample: bytes = b""  # a JPEG of a frame in that state
    problem: str | None = None  # why it could not be read


def _repeats(recordings: list[Recording]) -> dict[Setting, list[Recording]]:
    by_setting = defaultdict(list)
    for recording in recordings:
        by_setting[recording.setting].append(recording)
    return by_setting


@dataclass(frozen=True)
class ParameterSweep:
    file: Path
    columns: list[str]
    recordings: list[Recording]
    window: OperatingWindow
    target: Target

    def described(self, setting: Setting) -> str:
        pairs = zip(self.columns, setting, strict=True)
        return ", ".join(f"{name} {value_text(value)}" for name, value in pairs)

    def is_recommended(self, setting: Setting) -> bool:
        return any(choice.setting == setting for choice in self.window.choices)

    @property
    def advice(self) -> list[tuple[str, str]]:
        """Each group, such as an ink, has a headline, and a reason if a setting is recommended."""
        advice, repeats = [], _repeats(self.recordings)
        for group, setting, reason in self.window.choices:
            if setting:
                compared = self.target.compared(summary([r.values for r in repeats[setting]]))
                reason = " ".join([reason, *compared])
                advice.append((f"Recommended: {self.described(setting)}", reason))
            else:
                advice.append((": ".join([*map(value_text, group), reason]), ""))
        return advice

    @property
    def problems(self) -> list[str]:
        """These say which settings are ruled out by an unreadable file or by a failed repeat."""
        problems = []
        for setting, own in _repeats(self.recordings).items():
            has_clean = any(recording.state == OK for recording in own)
            for each in own:
                if each.problem or (has_clean and each.state != OK):
                    cause = each.problem or f"its repeat {each.name} shows {each.state}"
                    problems.append(f"The setting {self.described(setting)} is ruled out: {cause}")
        return problems

    def row(self, recording: Recording) -> dict[str, Any]:
        margin = self.window.margins.get(recording.setting)
        return {
            "recording": recording.name,
            "settings": dict(zip(self.columns, recording.setting, strict=True)),
            "state": recording.state,
            "frames": recording.frames,
            "clean_share": round(recording.clean_share, 3),
            "margin": round(margin.inside, 2) if margin and math.isfinite(margin.inside) else None,
            **recording.values,
            **{f"{label}_per_frame": count for label, count in recording.per_frame.items()},
            "problem": recording.problem,
        }

    def summary(self) -> dict[str, Any]:
        """Returns what `--json` prints."""
        best = self.window.best
        return {
            "recommended": best and dict(zip(self.columns, best, strict=True)),
            "recommendations": [
                {
                    "group": list(group),
                    "settings": setting and dict(zip(self.columns, setting, strict=True)),
                    "reason": reason,
                }
                for group, setting, reason in self.window.choices
            ],
            "recordings": list(map(self.row, self.recordings)),
        }


def _sources(table: Conditions, row: Row) -> list[Path]:
    """Returns a row's files. It may name a file, a folder, or a pattern such as `run3_*.png`."""
    if (path := table.path(row)).exists():
        return [path.absolute()]
    names = glob.glob(row.name.replace("\\", "/"), root_dir=table.file.parent)
    if not names:
        raise FileError(table.file, f"{path}: no such file or folder", row.line)
    return [table.file.parent.absolute() / name for name in sorted(names, key=name_order)]


def _settings_for(table: Conditions, row: Row, settings: WatchSettings) -> WatchSettings:
    own: dict[str, Any] = {}
    for key, headings in OWN_COLUMNS.items():
        for heading, factor in headings.items():
            if (column := table.column(heading)) and (value := row.values[column]) is not None:
                own[key] = value if isinstance(value, str) else value * factor
    with validated(f"{table.file}:{row.line or row.name}"):
        return settings.with_changes(own)


def _summed_up(
    row: Row, setting: Setting, sights: Iterable[Sight], sample_pixels: float
) -> Recording:
    records, samples = list[dict[str, Any]](), dict[str, Sight]()
    states, labels = Counter[str](), Counter[str]()
    doubted = 0  # first frames, whose drop had not yet been seen to fly
    for sight in sights:
        states[state := (sight.record["seen"] or [OK])[0]] += 1
        doubted += doubted == len(records) and state == NO_JET and all(j.mains for j in sight.jets)
        labels.update(drop.label for jet in sight.jets for drop in jet.drops)
        records.append(sight.record | {"drops": None, "jets": None})
        samples.setdefault(state, sight)
    if states[OK]:
        states[NO_JET] -= doubted
    clean_share = states[OK] / states.total()
    del states[OK]
    state = OK if clean_share >= CLEAN_SHARE else states.most_common(1)[0][0]
    per_frame = {label: round(labels[label] / len(records), 2) for label in LABELS}
    picture = drawn(samples[state], sample_pixels)
    sample = simplejpeg.encode_jpeg(picture, _SAMPLE_QUALITY, colorsubsampling="444")
    return Recording(
        row.name, setting, state, len(records), clean_share, summary(records), per_frame, sample
    )


def _window(recordings: list[Recording], target: Target) -> OperatingWindow:
    """A setting is clean if all of its repeats are."""
    repeats = _repeats(recordings)
    is_clean = {setting: all(r.state == OK for r in own) for setting, own in repeats.items()}
    misses = {
        setting: miss
        for setting, own in repeats.items()
        if (miss := target.miss(summary([r.values for r in own]))) is not None
    }
    return find_window(is_clean, misses if target.values else None)


def run_sweep(
    file: Path,
    settings: WatchSettings,
    by: Sequence[str] = (),
    frames: int = 200,
    aim: dict[str, float] | None = None,
) -> ParameterSweep:
    """Watches the first `frames` of each recording. One that cannot be read counts as a fault.

    `file` is a table, or a folder whose names hold the settings. `aim` may hold a `volume` and a
    `velocity` to aim for.
    """
    table, files = conditions_in(file) if file.is_dir() else (read_conditions(file), {})
    if len(table.rows) > _MOST_RECORDINGS:
        raise FileError(
            file, f"has {len(table.rows):,} recordings; the limit is {_MOST_RECORDINGS:,}"
        )
    columns = setting_columns(table, by)
    # Every row is checked first, so that a mistake in the last one costs no waiting.
    jobs = [
        (row, files.get(row) or _sources(table, row), _settings_for(table, row, settings))
        for row in table.rows
    ]
    sample_pixels = min(_ALL_SAMPLES_PIXELS / len(jobs), _SAMPLE_PIXELS)
    recordings = []
    with closing(ParallelReader()) as readers:
        for row, sources, own in reported(jobs, len(jobs), "watching"):
            setting = tuple(row.values[column] for column in columns)
            sights = Watcher(own).watch(itertools.islice(read_frames(*sources), frames), readers)
            try:
                recordings.append(_summed_up(row, setting, sights, sample_pixels))
            except FileError as error:
                log.error("%s", error)
                recordings.append(Recording(row.name, setting, UNREADABLE, problem=str(error)))
    target = Target.of(aim or {}, [recording.values for recording in recordings])
    return ParameterSweep(file, columns, recordings, _window(recordings, target), target)
