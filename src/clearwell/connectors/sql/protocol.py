"""The load protocol: stage, then in one transaction lock, check the receipt, apply, and receipt."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from clearwell.connectors.sql import receipts
from clearwell.connectors.sql.database import Database
from clearwell.errors import DataError, TargetError
from clearwell.model.target import Load, Loaded, Mode


@dataclass(frozen=True)
class Job:
    """Which table to load, and how."""

    table: str
    label: str
    mode: Mode
    key: Sequence[str]
    allow_empty: bool


def load(database: Database, job: Job, load: Load) -> Loaded:
    """Land the rows whole, or find that they have landed before."""
    if landed := receipts.find(database, job.table, load):
        return landed
    if not load.schema:
        return _refuse_empty(job, Loaded())
    merges = job.mode in ("upsert", "sync")
    with (
        database.stage(load, reread=merges) as staged,
        database.transaction(commit=not load.dry_run),
    ):
        receipts.create(database)
        if landed := receipts.find(database, job.table, load):
            return landed
        _refuse_overwrite(database, job, load)
        result = Loaded(notes=_prepare_table(database, job, load))
        (_merge if merges else _insert)(database, job, list(load.schema), staged, result)
        _refuse_empty(job, result)
        receipts.write(database, job.table, job.mode, load, result)
    return result


def _refuse_overwrite(database: Database, job: Job, load: Load) -> None:
    if job.mode in ("replace", "sync") and (newer := receipts.newer_run(database, job.table, load)):
        raise TargetError(
            f"{job.label} has since been loaded with newer data, by run {newer}. Start a new run."
        )
    if job.mode == "create" and database.columns(job.table):
        if database.query(f"SELECT 1 FROM {database.table(job.table)} LIMIT 1"):
            raise TargetError(
                f"{job.label} already has rows. Say what to do with them: mode='append' or "
                "'replace', or a key= for 'upsert' or 'sync'."
            )


def _refuse_empty(job: Job, result: Loaded) -> Loaded:
    rows = result.inserted + result.updated + result.unchanged
    if job.mode in ("replace", "sync") and not rows and not job.allow_empty:
        raise DataError(
            f"The input is empty, so mode {job.mode!r} would empty {job.label}. Pass allow_empty=True if that is meant."
        )
    return result


def _prepare_table(database: Database, job: Job, load: Load) -> list[str]:
    """Make the table, or the columns that it lacks, and say what was added."""
    table = database.table(job.table)
    definitions = {
        name: f"{database.quote(name)} {database.column_type(dtype)}"
        for name, dtype in load.schema.items()
    }
    existing = {name.lower() for name in database.columns(job.table)}
    if not existing:
        key = [f"PRIMARY KEY ({', '.join(map(database.quote, job.key))})"] if job.key else []
        database.execute(f"CREATE TABLE {table} ({', '.join([*definitions.values(), *key])})")
        return []
    added = [name for name in definitions if name.lower() not in existing]
    for name in added:
        database.execute(f"ALTER TABLE {table} ADD COLUMN {definitions[name]}")
    return [f"new column {name}" for name in added]


def _insert(database: Database, job: Job, names: list[str], staged: str, result: Loaded) -> None:
    table, columns = database.table(job.table), ", ".join(map(database.quote, names))
    if job.mode == "replace":
        result.deleted = database.execute(f"DELETE FROM {table}")
    # SQLite copies whole records, without decoding them, only for this form of the statement.
    if database.columns(job.table) == names:
        result.inserted = database.execute(f"INSERT INTO {table} SELECT * FROM {staged}")
    else:
        result.inserted = database.execute(
            f"INSERT INTO {table} ({columns}) SELECT {columns} FROM {staged}"
        )


def _merge(database: Database, job: Job, names: list[str], staged: str, result: Loaded) -> None:
    table, columns = database.table(job.table), ", ".join(map(database.quote, names))
    key = list(map(database.quote, job.key))
    others = [database.quote(name) for name in names if name not in job.key]
    same_key = " AND ".join(f"old.{name} = new.{name}" for name in key)
    if job.mode == "sync":
        keys = ", ".join(key)
        result.deleted = database.execute(
            f"DELETE FROM {table} WHERE ({keys}) NOT IN (SELECT {keys} FROM {staged})"
        )
    if others:
        changes = ", ".join(f"{name} = new.{name}" for name in others)
        changed = " OR ".join(database.differs(f"old.{name}", f"new.{name}") for name in others)
        result.updated = database.execute(
            f"UPDATE {table} AS old SET {changes} FROM {staged} AS new WHERE {same_key} AND ({changed})"
        )
    picked = ", ".join(f"new.{database.quote(name)}" for name in names)
    result.inserted = database.execute(
        f"INSERT INTO {table} ({columns}) SELECT {picked} FROM {staged} AS new "
        f"LEFT JOIN {table} AS old ON {same_key} WHERE old.{key[0]} IS NULL"
    )
    ((total,),) = database.query(f"SELECT count(*) FROM {staged}")
    result.unchanged = total - result.inserted - result.updated
