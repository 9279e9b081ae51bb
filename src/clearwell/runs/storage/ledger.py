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

log = logging.getLogger(__name__)

_VERSION = 1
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


class Entry(NamedTuple):
    """One run, in brief."""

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
    def of(cls, manifest: Manifest) -> Entry:
        """The entry for a run with this manifest."""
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
    """Text that is the same for the same variables."""
    return msgspec.json.encode(variables, order="sorted").decode()


class Ledger:
    """The index at `path`. `manifests` lists the runs that it would be rebuilt from."""

    def __init__(self, path: Path, manifests: Callable[[], Iterable[Manifest]]) -> None:
        self._path = path
        self._manifests = manifests

    def put(self, manifest: Manifest) -> None:
        """Add or update a run."""
        self._execute(_PUT, Entry.of(manifest))

    def remove(self, pipeline: str, run_id: str) -> None:
        """Forget a run."""
        self._execute("DELETE FROM runs WHERE pipeline = ? AND run_id = ?", (pipeline, run_id))

    def entries(self, limit: int = -1, offset: int = 0, **equal: Any) -> list[Entry]:
        """The runs whose fields have these values, newest first. None matches any value."""
        wanted = {name: equal[name] for name in Entry._fields if equal.get(name) is not None}
        where = " AND ".join(f"{name} = ?" for name in wanted) or "1"
        query = f"SELECT * FROM runs WHERE {where} ORDER BY started_at DESC LIMIT ? OFFSET ?"
        rows = self._execute(query, (*wanted.values(), limit, offset))
        return [Entry(*row[:-2], bool(row[-2]), bool(row[-1])) for row in rows]  # type: ignore[call-arg]

    def _execute(self, statement: str, parameters: tuple[Any, ...]) -> list[Any]:
        with filelock.FileLock(self._path.with_suffix(".lock")):
            try:
                with self._connect() as connection:
                    return connection.execute(statement, parameters).fetchall()
            except sqlite3.DatabaseError as error:
                if error.sqlite_errorcode not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                    raise OSError(f"cannot use {self._path}: {error}") from error
            log.warning("The ledger %s is damaged, and is being rebuilt.", self._path)
            self._path.unlink()
            with self._connect() as connection:
                return connection.execute(statement, parameters).fetchall()

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self._path)) as connection, connection:
            connection.execute("PRAGMA synchronous = OFF")  # the folders are the truth
            if connection.execute("PRAGMA user_version").fetchone() != (_VERSION,):
                connection.executescript(f"BEGIN; DROP TABLE IF EXISTS runs; {_TABLE}")
                connection.executemany(_PUT, map(Entry.of, self._manifests()))
                connection.execute(f"PRAGMA user_version = {_VERSION}")
            yield connection


_PUT = f"INSERT OR REPLACE INTO runs VALUES ({', '.join('?' * len(Entry._fields))})"
