"""Release 0.3.0 wrote these stores, and its page gave the CSV."""

import csv
import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from support import STORED

from specks import SpecksError
from specks.guard.entries import CSV_COLUMNS, csv_rows
from specks.line.records import schema
from specks.line.records.database import Database, Review


def raw(folder, statement):
    with closing(sqlite3.connect(folder / "records.sqlite")) as connection:
        return connection.execute(statement).fetchall()


@pytest.fixture
def guard_store(tmp_path):
    return shutil.copytree(STORED / "1/guard-records", tmp_path / "old")


@pytest.mark.parametrize("name", ["guard-records", "jet-records"])
def test_every_entry_alarm_and_frame_is_kept_and_the_tables_are_a_new_stores(tmp_path, name):
    folder = shutil.copytree(STORED / "1" / name, tmp_path / "old")
    before = raw(folder, "SELECT id, time, outcome, alarm, model, details FROM entries")
    database, new = Database(folder), Database(tmp_path / "new")
    assert before == [
        (each.id, each.time, each.outcome, each.alarm, each.model, json.dumps(each.details))
        for each in database.entries()
    ]
    assert (
        [alarm.entry_id for alarm in database.alarms()]
        == [row[0] for row in before if row[3]]
        != []
    )
    paths = {path for own in database.all_frames().values() for path in own.values()}
    assert paths == set(folder.rglob("*.png"))
    indexes = "SELECT name FROM sqlite_schema WHERE type = 'index' ORDER BY name"
    for statement in ("PRAGMA table_info(entries)", "PRAGMA table_info(frames)", indexes):
        assert database.execute(statement) == new.execute(statement)


def test_a_parts_review_becomes_one_for_each_finding_that_was_shown(guard_store):
    assert [entry.reviews for entry in Database(guard_store).entries()] == [
        {},
        dict.fromkeys(range(2), Review(True)),
        dict.fromkeys(range(2), Review(False)),
        {},
        dict.fromkeys(range(12), Review(True)),  # It has 14 findings.
        {},
    ]


def test_the_csv_keeps_its_columns_and_values(guard_store):
    database = Database(guard_store)
    with (guard_store / "inspections.csv").open(encoding="utf-8-sig", newline="") as file:
        heading, *rows = csv.reader(file)
    assert list(CSV_COLUMNS[: len(heading)]) == heading
    for old, new in zip(rows, csv_rows(database, database.selection()), strict=True):
        cells = ["" if cell is None else str(cell) for cell in new[: len(old)]]
        assert cells[:1] + cells[2:] == old[:1] + old[2:]  # The time is in the local zone.


def test_a_migration_that_breaks_off_changes_nothing(guard_store, monkeypatch):
    before = raw(guard_store, "SELECT * FROM entries")
    with monkeypatch.context() as patch, pytest.raises(SpecksError, match="cannot be used"):
        patch.setattr(schema, "_INDEXES", "SELECT * FROM nowhere")
        Database(guard_store).entry(1)
    assert raw(guard_store, "SELECT * FROM entries") == before
    assert raw(guard_store, "PRAGMA user_version") == [(1,)]
    assert Database(guard_store).entry(2).reviews
