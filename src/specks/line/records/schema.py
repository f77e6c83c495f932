"""The tables of records.sqlite, and the migration of a store that an earlier release wrote."""

import sqlite3
from pathlib import Path

from specks.errors import require_readable

FORMAT_VERSION = 2
# SQLite uses a partial index only for a query that repeats its condition.
IS_STOP = "outcome != 'pass'"
IS_DISAGREEMENT = "json_extract(shadow, '$.verdict') != outcome"

_TABLES = """
CREATE TABLE entries (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    time REAL NOT NULL,        -- seconds since 1970, UTC
    outcome TEXT NOT NULL,
    alarm INTEGER NOT NULL,    -- 1 until a person confirms it
    model TEXT NOT NULL,       -- the SHA-256 of model.onnx
    details TEXT NOT NULL,     -- JSON
    reviews TEXT,              -- JSON, by the finding's index
    part_id TEXT COLLATE NOCASE,
    product INTEGER,
    product_name TEXT,
    shadow TEXT                -- JSON, of what a shadow model made of the same frames
);
CREATE INDEX by_time ON entries (time, outcome);
CREATE INDEX alarms ON entries (id) WHERE alarm;
CREATE INDEX reviewed ON entries (id) WHERE reviews IS NOT NULL;
CREATE TABLE frames (
    entry INTEGER NOT NULL,
    camera INTEGER NOT NULL,
    path TEXT NOT NULL,        -- from this file's folder
    bytes INTEGER NOT NULL,
    is_sample INTEGER NOT NULL DEFAULT 0,  -- 1 if it is kept only as an example of a pass
    PRIMARY KEY (entry, camera)
);
"""
# Version 1 had one answer to "Was something there?" for a whole part. A no holds for every
# finding. A yes holds for the 12 that its page showed, and the others wait for a review.
_FROM_VERSION_1 = """
ALTER TABLE entries RENAME COLUMN review TO reviews;
UPDATE entries SET reviews = (
    SELECT nullif(json_group_object(
        CAST(key AS TEXT), json_object('is_real', json(iif(reviews = 'real', 'true', 'false')))
    ), '{}')
    FROM json_each(details, '$.findings') WHERE reviews = 'false' OR key < 12
) WHERE reviews IS NOT NULL;
ALTER TABLE entries ADD COLUMN part_id TEXT COLLATE NOCASE;
ALTER TABLE entries ADD COLUMN product INTEGER;
ALTER TABLE entries ADD COLUMN product_name TEXT;
ALTER TABLE entries ADD COLUMN shadow TEXT;
ALTER TABLE frames ADD COLUMN is_sample INTEGER NOT NULL DEFAULT 0;
"""
_INDEXES = f"""
CREATE INDEX by_part ON entries (part_id, id DESC) WHERE part_id IS NOT NULL;
CREATE INDEX stops ON entries (id) WHERE {IS_STOP};
CREATE INDEX disagreements ON entries (id) WHERE {IS_DISAGREEMENT};
CREATE INDEX samples ON frames (entry) WHERE is_sample;
"""


def _version(connection: sqlite3.Connection, path: Path) -> int:
    version = connection.execute("PRAGMA user_version").fetchone()[0]
    require_readable(path, version, FORMAT_VERSION)
    return version


def bring_up_to_date(connection: sqlite3.Connection, path: Path) -> None:
    """Makes or migrates the tables in one transaction, so that a kill leaves the old ones whole."""
    if _version(connection, path) == FORMAT_VERSION:
        return
    connection.execute("PRAGMA journal_mode = WAL")
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        # Another process may have done it while this one waited.
        if (version := _version(connection, path)) < FORMAT_VERSION:
            for statement in ((_FROM_VERSION_1 if version else _TABLES) + _INDEXES).split(";"):
                connection.execute(statement)
            connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
