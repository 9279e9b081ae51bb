"""Receipts: a row in the destination for each load that has landed. This is a stored format."""

from __future__ import annotations

from datetime import UTC, datetime

import msgspec

from clearwell.connectors.sql.database import Database
from clearwell.model.target import Load, Loaded

TABLE = "_clearwell_receipts"


def create(database: Database) -> None:
    """Make the table of receipts, if there is none."""
    database.execute(
        f"CREATE TABLE IF NOT EXISTS {database.table(TABLE)} (pipeline TEXT, run_id TEXT, "
        "table_name TEXT, position INTEGER, mode TEXT, read_at TEXT, loaded_at TEXT, result TEXT, "
        "state TEXT, PRIMARY KEY (pipeline, run_id, table_name, position))"
    )


def find(database: Database, table: str, load: Load) -> Loaded | None:
    """What this very load did, if it has landed."""
    if not database.columns(TABLE):
        return None
    rows = database.query(
        f"SELECT result FROM {database.table(TABLE)} "
        "WHERE pipeline = ? AND run_id = ? AND table_name = ? AND position = ?",
        (load.pipeline, load.run_id, table, load.position),
    )
    if not rows:
        return None
    return msgspec.structs.replace(msgspec.json.decode(rows[0][0], type=Loaded), repeated=True)


def newer_run(database: Database, table: str, load: Load) -> str | None:
    """A run that has loaded the table from data that was read after this load's."""
    rows = database.query(
        f"SELECT run_id FROM {database.table(TABLE)} WHERE table_name = ? AND read_at > ?",
        (table, _text(load.read_at)),
    )
    return rows[0][0] if rows else None


def write(database: Database, table: str, mode: str, load: Load, result: Loaded) -> None:
    """Add the load's receipt, inside its transaction."""
    times = (_text(load.read_at), _text(datetime.now(UTC)))
    stored = (msgspec.json.encode(each).decode() for each in (result, load.state))
    database.execute(
        f"INSERT INTO {database.table(TABLE)} VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (load.pipeline, load.run_id, table, load.position, mode, *times, *stored),
    )


def _text(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="microseconds")
