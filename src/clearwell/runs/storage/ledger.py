"""The ledger: a SQLite index of the run folders, which is rebuilt from them if it is lost."""

from __future__ import annotations

import logging
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import msgspec

from clearwell.runs.storage.manifest import Manifest
from clearwell.runs.storage.retention import Retention

log = logging.getLogger(__name__)

_VERSION = 2
_TABLE = """
CREATE TABLE runs (
    pipeline TEXT NOT NULL, run_id TEXT NOT NULL, status TEXT NOT NULL, started_at TEXT NOT NULL,
    seconds REAL NOT NULL, rows_read INTEGER NOT NULL, rejected INTEGER NOT NULL,
    variables TEXT NOT NULL, dry_run INTEGER NOT NULL, pruned INTEGER NOT NULL,
    PRIMARY KEY (pipeline, run_id)
);
CREATE INDEX by_start ON runs (started_at);
CREATE INDEX by_pipeline ON runs (pipeline, started_at);
CREATE INDEX by_id ON runs (run_id);
"""
_FROM_VERSION_1 = """
ALTER TABLE runs ADD category TEXT NOT NULL DEFAULT 'unreadable';
ALTER TABLE runs ADD ended_at REAL NOT NULL DEFAULT 0;
ALTER TABLE runs ADD has_tables INTEGER NOT NULL DEFAULT 1;
ALTER TABLE runs ADD size INTEGER;
ALTER TABLE runs ADD defaults TEXT NOT NULL DEFAULT '{}';
"""
_RETENTION = """
SELECT run_id, category, ended_at, has_tables, size, category = 'partly landed' AND EXISTS (
    SELECT 1 FROM runs AS later WHERE later.pipeline = runs.pipeline AND later.category = 'loaded'
    AND later.variables = runs.variables AND later.started_at > runs.started_at
) FROM runs WHERE pipeline = ? ORDER BY ended_at DESC
"""


class LedgerEntry(NamedTuple):
    """The facts about one run that lists of runs show."""

    pipeline: str
    run_id: str
    status: str
    started_at: str
    seconds: float
    rows_read: int
    rejected: int
    variables: str
    dry_run: bool
    pruned: bool

    @classmethod
    def of(cls, manifest: Manifest) -> LedgerEntry:
        """Make the entry of a run from its manifest."""
        return cls(
            manifest.pipeline,
            manifest.run_id,
            manifest.status,
            manifest.started_at.isoformat(timespec="microseconds"),
            manifest.seconds,
            manifest.rows_read,
            manifest.rejected,
            variables_key(manifest.variables),
            manifest.dry_run,
            any(table.pruned for table in manifest.tables.values()),
        )


def variables_key(variables: dict[str, Any]) -> str:
    """Write variables as JSON that is the same whatever their order."""
    return msgspec.json.encode(variables, order="sorted").decode()


class Ledger:
    """The index at `path`. `manifests` lists the runs that it would be rebuilt from."""

    def __init__(self, path: Path, manifests: Callable[[], Iterable[Manifest]]) -> None:
        self._path = path
        self._manifests = manifests

    def put(self, manifest: Manifest) -> None:
        """Add or update a run."""
        self._execute(_PUT, _row(manifest))

    def remove(self, pipeline: str, run_id: str) -> None:
        """Forget a run."""
        self._execute("DELETE FROM runs WHERE pipeline = ? AND run_id = ?", (pipeline, run_id))

    def entries(self, limit: int = -1, offset: int = 0, **equal: Any) -> list[LedgerEntry]:
        """List the runs whose fields have these values, newest first. None matches any value."""
        wanted = {name: equal[name] for name in LedgerEntry._fields if equal.get(name) is not None}
        where = " AND ".join(f"{name} = ?" for name in wanted) or "1"
        query = (
            f"SELECT {_FIELDS} FROM runs WHERE {where} ORDER BY started_at DESC LIMIT ? OFFSET ?"
        )
        rows = self._execute(query, (*wanted.values(), limit, offset))
        return [LedgerEntry(*row[:-2], bool(row[-2]), bool(row[-1])) for row in rows]  # type: ignore[call-arg]

    def successes(self, pipeline: str) -> list[tuple[str, str, str]]:
        """List the id, variables and defaults of each real run of `pipeline` that succeeded."""
        return self._execute(
            "SELECT run_id, variables, defaults FROM runs "
            "WHERE pipeline = ? AND status = 'succeeded' AND NOT dry_run",
            (pipeline,),
        )

    def retention(self, pipeline: str) -> list[Retention]:
        """List what pruning needs to know of a pipeline's runs, from the last to end backwards."""
        return [Retention(*row) for row in self._execute(_RETENTION, (pipeline,))]

    def set_retention(self, pipeline: str, run: Retention) -> None:
        """Note what pruning has found out about a run, unless it has had another attempt since."""
        self._execute(
            "UPDATE runs SET has_tables = ?, size = ? "
            "WHERE pipeline = ? AND run_id = ? AND category = ? AND ended_at = ?",
            (run.has_tables, run.size, pipeline, run.run_id, run.category, run.ended_at),
        )

    def _execute(self, statement: str, parameters: tuple[Any, ...]) -> list[Any]:
        with filelock.FileLock(self._path.with_suffix(".lock")):
            try:
                with self._connect() as connection:
                    return connection.execute(statement, parameters).fetchall()
            except sqlite3.DatabaseError as error:
                if not _shows_damage(error):
                    raise OSError(f"cannot use {self._path}: {error}") from error
            log.warning("The ledger %s is damaged, and is being rebuilt.", self._path)
            self._path.unlink()
            with self._connect() as connection:
                return connection.execute(statement, parameters).fetchall()

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self._path)) as connection, connection:
            connection.execute("PRAGMA synchronous = OFF")  # the folders are the truth
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            (page_size,) = connection.execute("PRAGMA page_size").fetchone()
            if self._path.stat().st_size % page_size:  # SQLite would read zeros for what is missing
                raise sqlite3.DatabaseError("the file has been cut short")
            if version != _VERSION:
                anew = "" if version == 1 else f"DROP TABLE IF EXISTS runs; {_TABLE}"
                connection.executescript(f"BEGIN; {anew} {_FROM_VERSION_1}")
                connection.executemany(_PUT, map(_row, self._manifests()))
                connection.execute(f"PRAGMA user_version = {_VERSION}")
            yield connection


def _shows_damage(error: sqlite3.DatabaseError) -> bool:
    """Tell a fault in the file's content, such as a misspelt column, from one of the disk."""
    # An error that is not SQLite's own has no code. The higher bytes of a code only add detail.
    code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


def _row(manifest: Manifest) -> tuple[Any, ...]:
    defaults = variables_key(manifest.defaults)
    kept = Retention.of(manifest)
    return *LedgerEntry.of(manifest), kept.category, kept.ended_at, kept.has_tables, None, defaults


_FIELDS = ", ".join(LedgerEntry._fields)
_COLUMNS = (*LedgerEntry._fields, "category", "ended_at", "has_tables", "size", "defaults")
_PUT = f"INSERT OR REPLACE INTO runs VALUES ({', '.join('?' * len(_COLUMNS))})"
