"""Table: a table in a SQL database."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from importlib import import_module
from typing import Any, Self

from clearwell.connectors.sql import protocol
from clearwell.connectors.sql.database import Database
from clearwell.errors import PhaserError, suggest
from clearwell.model.column import column_name
from clearwell.model.options import fill, listed, named_options, one_of
from clearwell.model.target import MODES, Load, Loaded, Target
from clearwell.redaction import redact

_DIALECTS = {"sqlite": "sqlite:SQLite", "duckdb": "duckdb:DuckDB"}


class Table(Target):
    """A table that a run loads in one transaction, once.

    `mode` is `create`, `append`, `replace`, `upsert` or `sync`: by default `upsert` if there is a
    `key`, and `create` if not. `replace` and `sync` refuse an empty input unless `allow_empty`.
    `input` names the table to load.
    """

    guarantee = "transactional"
    streams = True

    @named_options
    def __init__(
        self,
        url: str,
        name: str,
        *,
        mode: str | None = None,
        key: Any = None,
        allow_empty: bool = False,
        input: str | None = None,
    ) -> None:
        self.url = url
        self.name = name
        self.key = [column_name(each) for each in listed(key)]
        self.mode = one_of("mode", mode or ("upsert" if self.key else "create"), MODES)
        self.allow_empty = allow_empty
        self.input = input
        if self.mode in ("upsert", "sync") and not self.key:
            raise PhaserError(f"Mode {self.mode!r} needs key=, the columns that identify a row.")
        scheme = url.partition("://")[0]
        if scheme not in _DIALECTS and "{" not in scheme:
            raise PhaserError(
                f"{redact(url)} is not a database URL that is known. {suggest(scheme, _DIALECTS)}"
            )

    def __repr__(self) -> str:
        return f"Table({redact(self.url)!r}, {self.name!r})"

    @property
    def label(self) -> str:
        return f"{self.url.partition('?')[0].rpartition('/')[2]}:{self.name}"

    def resolved(self, variables: Mapping[str, Any]) -> Self:
        resolved = copy.copy(self)
        resolved.url, resolved.name = fill(self.url, variables), fill(self.name, variables)
        return resolved

    def load(self, load: Load) -> Loaded:
        module, _, kind = _DIALECTS[self.url.partition("://")[0]].partition(":")
        dialect: type[Database] = getattr(import_module(f"{__package__}.{module}"), kind)
        with dialect.connect(self.url, self.label) as database:
            job = protocol.Job(self.name, self.label, self.mode, self.key, self.allow_empty)
            return protocol.load(database, job, load)
