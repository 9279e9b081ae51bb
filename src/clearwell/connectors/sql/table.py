"""Table: a table in a SQL database, as a target or a source."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack
from typing import Any, Self

from clearwell.common.options import ColumnNames, column_names, named_options, one_of
from clearwell.connectors import (
    APPEND,
    CREATE,
    HISTORY,
    REPLACE,
    SYNC,
    UPSERT,
    ChildTableOptions,
    ChildTables,
    Cursor,
    DefinitionError,
    Finding,
    IncrementalOptions,
    Keep,
    LoadRequest,
    LoadSession,
    Lookback,
    ModeName,
    Naming,
    NamingStyle,
    SharedTransaction,
    Target,
    fill_variables,
    redact,
)
from clearwell.connectors.sql import urls
from clearwell.connectors.sql.checking import LoadCheck, check_database_file
from clearwell.connectors.sql.connecting import connect, dialect_of, require_writable
from clearwell.connectors.sql.database import Access, Database, Name
from clearwell.connectors.sql.options import SCHEMA_CHANGES, NewColumns, SchemaChanges, TableOptions
from clearwell.connectors.sql.reading import TableSource
from clearwell.connectors.sql.session import SqlSession
from clearwell.connectors.sql.shared_transaction import SqlTransaction


class Table(TableSource, Target):
    """Load a table of a SQL database in one transaction, or read one.

    Args:
        url: The database, such as "postgresql://user:password@host/shop" or "profile:live".
        name: The table's name, which may start with a schema and a dot. For a target, it is by
            default that of the pipeline's source.
        schema: The table's schema, which is made if need be. With it, a dot is part of `name`.
        mode: What a load does. "create" refuses a table that has rows, "append" adds rows,
            "replace" swaps them, "upsert" inserts and updates by key, "sync" also deletes the keys
            that the input lacks, and "history" keeps every version of each row. By default
            "replace" with `replace_by`, "upsert" with `key`, and otherwise "create".
        key: The columns that identify a row. A row with an empty or repeated key is an error.
        keep: Which of the rows that share a key is loaded, the "first" or the "last". Without it, a
            repeated key is an error.
        update: If False, an upsert leaves alone the rows whose key the table has.
        replace_by: The columns that make a group, such as a month. Only the groups that the input
            holds are replaced, so the input may be partial.
        groups_from: The columns of an earlier table that also name groups, as "orders.id", one for
            each of `replace_by`. A parent that now has no children then loses its old ones.
        child_tables: Whether the arrays in the rows become tables of their own, and objects
            columns: True, how many levels of arrays do, or `ChildTableOptions`. It needs `key`.
        naming: With "snake_case", the table and its columns get names that need no quotes. `key`
            and the other options still go by the input's names.
        rename: The stored names of single columns, as `{"Net (old)": "old_net"}`.
        schema_changes: What to do when the input does not fit the table. "evolve" adds columns, and
            widens those of a table that Clearwell made. "freeze" fails the load. "reject" sets the
            rows aside as rejects, and loads the others.
        new_columns: If "refuse", a new column fails the load, though types may still widen.
        allow_text: The columns that may be turned into text, if nothing else holds the new values.
        allow_empty: Whether an input with no rows may take away all of the table's.
        allow_cascade: Whether "replace" may delete every row, though others may refer to them.
        max_deleted: The most rows that a load may take away: a count, or a share such as "10%".
        input: The name of the table to load, or "rejects". By default, the pipeline's last.
        cursor: For a source, a column by which later runs read only the new rows.
        lookback: For a source, how far below the cursor's last value each run reads again.
        skip_unchanged: For a source, whether to load nothing if its rows are as they were.
        lineage: For a source, whether to add columns that say when and where each row was read.
    """

    guarantee = "transactional"
    modes = (CREATE, APPEND, REPLACE, UPSERT, SYNC, HISTORY)
    replaces_groups = applies_changes = True
    is_replica = False
    """Whether a `sync` must leave just the input's rows, though the table has a key twice."""
    applies_naming = True

    @named_options
    def __init__(
        self,
        url: str,
        name: str | None = None,
        *,
        schema: str | None = None,
        mode: ModeName | None = None,
        key: ColumnNames = None,
        keep: Keep | None = None,
        update: bool = True,
        replace_by: ColumnNames = None,
        groups_from: ColumnNames = None,
        child_tables: bool | int | ChildTableOptions | None = None,
        naming: NamingStyle = "keep",
        rename: Mapping[str, str] | None = None,
        schema_changes: SchemaChanges = "evolve",
        new_columns: NewColumns = "add",
        allow_text: ColumnNames = None,
        allow_empty: bool = False,
        allow_cascade: bool = False,
        max_deleted: float | str | None = None,
        input: str | None = None,
        cursor: Cursor | None = None,
        lookback: Lookback | None = None,
        skip_unchanged: bool = False,
        lineage: bool | tuple[str, str] = False,
    ) -> None:
        super().__init__(url, IncrementalOptions.of(cursor, lookback, skip_unchanged), lineage)
        if name is not None and not (isinstance(name, str) and name):
            raise DefinitionError(f"A table's name is text, not {name!r}.")
        self.name = name
        self.schema = schema
        if named_otherwise := Naming.of(naming, rename):
            self.naming = named_otherwise
        if child_tables is not None:
            self.child_tables = ChildTables.of(child_tables)
        self.update, self.rejects_misfits = update, schema_changes == "reject"
        Target.__init__(
            self,
            mode=mode,
            key=key,
            keep=keep,
            replace_by=replace_by,
            groups_from=groups_from,
            allow_empty=allow_empty,
            max_deleted=max_deleted,
            input=input,
        )
        self.new_columns = one_of("new_columns", new_columns, ("add", "refuse"))
        self.schema_changes = one_of("schema_changes", schema_changes, SCHEMA_CHANGES)
        self.allow_text = column_names(allow_text)
        self.allow_cascade = allow_cascade
        _options_of(self).check(self.mode)

    def _check_options(self) -> None:
        super()._check_options()
        if self.child_tables and not self.update:
            raise DefinitionError("Child tables do not go with update=False.")

    def __repr__(self) -> str:
        return f"Table({redact(self.url)!r}, {self.name!r})"

    @property
    def address(self) -> str:
        return self.origin

    def resolved(self, variables: Mapping[str, Any]) -> Self:
        resolved = copy.copy(self)
        resolved.url = fill_variables(self.url, variables)
        resolved.name = self.name and fill_variables(self.name, variables)
        resolved.schema = self.schema and fill_variables(self.schema, variables)
        urls.check_url(resolved.url)
        return resolved

    def with_default_name(self, name: str | None) -> Self:
        if self.incremental or self.lineage:
            raise DefinitionError(
                f"{self.label} is a target. Give cursor=, skip_unchanged= and lineage= to a source."
            )
        named = copy.copy(self)
        named.name = self.name or name
        named._check_options()
        return named.renamed(named.table_name) if named.table_name and self.naming else named

    @property
    def is_place(self) -> bool:
        return self.name is None

    def renamed(self, name: str) -> Self:
        other = copy.copy(self)
        in_schema = (self.name or "").removesuffix(self.table_name or "")
        other.name = in_schema + self.naming.table(name)
        return other

    def check(self) -> None:
        self._require_name()
        address = urls.parse(self.url)
        require_writable(address)
        dialect_of(address)
        if address.path is None:  # to open a file's database would be to wait for its turn
            with connect(self.url, "dry_run", self.label):
                pass

    def check_loading(self, request: LoadRequest) -> Iterator[Finding]:
        path = urls.parse(self.url).path
        if path and (file := check_database_file(path)).status == "problem":
            yield file
            return
        with self._connect("dry_run") as database:
            yield from LoadCheck(database, *_describe(self, database), request).findings()

    def open(self, request: LoadRequest) -> LoadSession:
        access: Access = "dry_run" if request.dry_run else "write"
        with ExitStack() as opening:
            connection = opening.enter_context(ExitStack())
            database = connection.enter_context(self._connect(access))
            loader = dialect_of(database.address).loader(database)
            session = SqlSession(loader, connection, *_describe(self, database), request)
            opening.pop_all()
        return session

    @property
    def transaction_scope(self) -> str:
        address = urls.parse(self.url)
        return f"{address.origin} {address.user or ''}"

    def open_transaction(self) -> SharedTransaction:
        return SqlTransaction(self.url, _describe)

    def _connect(self, access: Access) -> AbstractContextManager[Database]:
        return connect(self.url, access, self.label)


def _describe(target: Target, database: Database) -> tuple[Name, TableOptions]:
    assert isinstance(target, Table)
    return target._locate(database), _options_of(target)


def _options_of(target: Table) -> TableOptions:
    return TableOptions(
        key=target.key,
        replace_by=target.replace_by,
        update=target.update,
        schema_changes=target.schema_changes,
        new_columns=target.new_columns,
        allow_text=target.allow_text,
        allow_cascade=target.allow_cascade,
        is_replica=target.is_replica,
        naming=target.naming,
    )
