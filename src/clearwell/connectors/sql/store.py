"""A SQL database as the target of a replication."""

from __future__ import annotations

import copy
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Self

from clearwell.connectors import Mode, TableName, TableStore, Target
from clearwell.connectors.sql import urls
from clearwell.connectors.sql.connecting import connect, dialect_of
from clearwell.connectors.sql.database import Access, Database, Name
from clearwell.connectors.sql.table import Table


class SqlStore(TableStore):
    """The database at `url`. The source's default schema goes to its default schema."""

    modes = Table.modes
    _in_use: threading.Lock  # made when it is opened, as a definition must be picklable

    def __init__(self, url: str) -> None:
        urls.check_url(url)
        self.url = url
        self._database: Database | None = None

    @property
    def address(self) -> str:
        return urls.origin_of(self.url)

    @property
    def label(self) -> str:
        return urls.short_name(self.url)

    @contextmanager
    def open(self, *, dry_run: bool) -> Iterator[Self]:
        # Even where loads connect for themselves, this keeps DuckDB from reopening its file.
        with connect(self.url, "dry_run" if dry_run else "write", self.label) as database:
            opened = copy.copy(self)
            opened._database, opened._in_use = database, threading.Lock()
            opened.ignores_case = database.ignores_case
            yield opened

    def target(self, table: TableName, mode: Mode, key: Sequence[str]) -> Table:
        return _ReplicaTable(self, self._name_here(table), mode, key)

    def allowing_text(self, target: Target, columns: Sequence[str]) -> Target:
        allowing = copy.copy(target)
        assert isinstance(allowing, Table)
        allowing.allow_text = list(columns)
        return allowing

    def source(self, table: TableName) -> Table:
        return _ReplicaTable(self, self._name_here(table))

    def foreign_keys(self, tables: Sequence[TableName]) -> list[tuple[TableName, TableName]]:
        database = self._database
        assert database is not None
        default = database.default_schema()

        def comparable(name: Name) -> str:
            text = repr([name.schema or default, name.table])
            return text.casefold() if self.ignores_case else text

        known = {comparable(Name.of(self._name_here(table), default)): table for table in tables}
        pairs = (
            (comparable(child), comparable(parent)) for child, parent in database.foreign_keys()
        )
        return [
            (known[child], known[parent])
            for child, parent in pairs
            if {child, parent} <= known.keys()
        ]

    @contextmanager
    def connection(self, access: Access, label: str) -> Iterator[Database]:
        """Lend the store's own connection to one load if that is safe, or else open another."""
        database = self._database
        if database is None or not database.is_reusable() or not self._in_use.acquire(False):
            with connect(self.url, access, label) as database:
                yield database
            return
        try:
            database.label = label
            yield database
        finally:
            self._in_use.release()

    def _name_here(self, table: TableName) -> TableName:
        """Fold the schema into the name where there are none, or where it is another database."""
        address = urls.parse(self.url)
        if table.schema and (address.kind == "mysql" or not address.scheme.has_schemas):
            return TableName(f"{table.schema}_{table.name}")
        return table


class _ReplicaTable(Table):
    """One table of a `SqlStore`. A dot in its name is a part of that."""

    is_replica = True

    def __init__(
        self, store: SqlStore, table: TableName, mode: Mode | None = None, key: Sequence[str] = ()
    ) -> None:
        super().__init__(
            store.url,
            table.name,
            schema=table.schema,
            mode=mode.name if mode else None,
            key=list(key),
            allow_empty=True,
        )
        self._store = store

    @property
    def origin(self) -> str:
        return urls.exact_table_origin(self.url, self.schema, self._require_name())

    @property
    def encoding_taken(self) -> str | None:
        return dialect_of(urls.parse(self.url)).database.encoding

    def check(self) -> None:
        """The store has connected already."""

    def _connect(self, access: Access) -> AbstractContextManager[Database]:
        return self._store.connection(access, self.label)

    def named_table(self) -> Name:
        return Name(self.schema, self._require_name())
