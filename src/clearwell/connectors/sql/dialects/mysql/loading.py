"""Loads rows into MySQL."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

import polars as pl
import pymysql
import xxhash

from clearwell.connectors import TargetError
from clearwell.connectors.sql.columns import (
    DatabaseColumn,
)
from clearwell.connectors.sql.database import (
    WAIT_SECONDS,
    Name,
)
from clearwell.connectors.sql.dialects.mysql import catalog, transfer
from clearwell.connectors.sql.dialects.mysql.connection import HIDDEN_COLUMN, THE_TABLE, MySQL
from clearwell.connectors.sql.dialects.mysql.types import type_name
from clearwell.connectors.sql.fields import Field
from clearwell.connectors.sql.loader import (
    HiddenColumn,
    Loader,
    Staging,
    StagingTable,
    WriteRows,
)
from clearwell.connectors.sql.traits import Reference, TableTraits, grouped
from clearwell.tables.json import JSON

_JOIN_BYTES = 64 << 20
_DENIED = {1044, 1142, 1143}
# The column that MySQL itself adds under sql_generate_invisible_primary_key.
_ROW_ID = "my_row_id BIGINT UNSIGNED NOT NULL AUTO_INCREMENT INVISIBLE PRIMARY KEY"
_MANY_COLUMNS = 150


def _is_text(field: Field) -> bool:
    return field.column.holds.dtype in (pl.String, JSON)


class MySQLLoader(Loader):
    """DDL commits, so it comes before the transaction, under a lock that outlasts both."""

    transactional_ddl = False
    updates_by_index = True
    checks_keys_by_row = True

    database: MySQL

    def __init__(self, database: MySQL) -> None:
        super().__init__(database)
        # The collations that tell `a` from `A`, and from `a `.
        exact = "utf8mb4_nopad_bin" if self.database.is_mariadb else "utf8mb4_0900_bin"
        self._table_options = f"ENGINE = InnoDB CHARACTER SET utf8mb4 COLLATE {exact}"
        self._collation = exact

    def traits(self, table: Name) -> TableTraits:
        return catalog.traits(self.database, table)

    def references(self, table: Name) -> list[Reference]:
        return catalog.references(self.database, table)

    def is_plain(self, table: Name) -> bool:
        query = f"SELECT table_collation FROM information_schema.tables WHERE {THE_TABLE}"
        is_exact = self.first_row(query, table._asdict()) == (self._collation,)
        return is_exact and super().is_plain(table)

    def is_denied(self, error: Any) -> bool:
        return error.args[0] in _DENIED

    def same_key(self, field: Field, old: str, new: str) -> str:
        exact = f" AND NOT {self.differs(field, old, new)}" if _is_text(field) else ""
        return f"{old} = {new}{exact}"

    def differs(self, field: Field, old: str, new: str) -> str:
        if _is_text(field):  # whatever the column's collation takes for the same
            old, new = f"CAST({old} AS BINARY)", f"CAST({new} AS BINARY)"
        return f"(NOT ({old} <=> {new}))"

    def update(self, table: str, staged: str, changes: Mapping[str, str], where: str) -> str:
        assignments = ", ".join(f"o.{name} = {value}" for name, value in changes.items())
        return f"UPDATE {table} AS o, {staged} AS n SET {assignments} WHERE {where}"

    def delete(self, table: str, where: str) -> str:
        return f"DELETE o FROM {table} AS o WHERE {where}"

    @contextmanager
    def lock(self, table: Name) -> Iterator[bool]:
        lock = {"name": f"clearwell {xxhash.xxh3_128_hexdigest(repr(table).lower().encode())}"}
        if self.database.query(f"SELECT GET_LOCK(:name, {WAIT_SECONDS})", lock) != [(1,)]:
            raise TargetError(f"{self.database.label}: another load has held it too long.")
        try:
            yield True
        finally:
            with suppress(pymysql.Error):  # it goes with the connection
                self.database.query("SELECT RELEASE_LOCK(:name)", lock)

    def commit_by_renaming(self, names: Mapping[Name, Name]) -> None:
        table = self.database.table
        pairs = (f"{table(hidden)} TO {table(name)}" for hidden, name in names.items())
        self.database.execute(f"RENAME TABLE {', '.join(pairs)}")

    def add_column(self, table: Name, column: DatabaseColumn, load_id: str) -> None:
        self._allow_wide_rows()
        invisible = "INVISIBLE" if self.database.is_mariadb else "/*!80023 INVISIBLE */"
        self.database.execute(
            f"ALTER TABLE {self.database.table(table)} "
            f"ADD COLUMN {self.database.quote(column.name)} "
            f"{column.type.split(' COMMENT')[0]} {invisible} COMMENT :mark",
            {"mark": f"Clearwell load {load_id}: {column.type}"},
        )

    def hidden_columns(self, table: Name) -> list[HiddenColumn]:
        query = (
            f"SELECT column_name, column_comment FROM information_schema.columns WHERE {THE_TABLE}"
        )
        return [
            HiddenColumn(name, mark[2], mark[1])
            for name, comment in self.database.query(query, table._asdict())
            if (mark := HIDDEN_COLUMN.fullmatch(comment))
        ]

    def settle_columns(self, table: Name, columns: Sequence[HiddenColumn], *, show: bool) -> None:
        change = "MODIFY COLUMN {} {}" if show else "DROP COLUMN {}"
        changes = (change.format(self.database.quote(name), kind) for name, kind, _ in columns)
        self.database.execute(f"ALTER TABLE {self.database.table(table)} {', '.join(changes)}")

    def converted(self, field: Field, old: str) -> str:
        return "NULL" if field.was_empty else old  # it converts as it compares

    def retype(self, table: Name, fields: Sequence[Field]) -> None:
        self._allow_wide_rows()
        quote = self.database.quote
        changes = (f"MODIFY COLUMN {quote(f.column.name)} {f.column.type}" for f in fields)
        self.database.execute(f"ALTER TABLE {self.database.table(table)} {', '.join(changes)}")

    def create(
        self, table: Name, columns: Sequence[DatabaseColumn], key: Sequence[str], comment: str = ""
    ) -> None:
        if len(columns) > _MANY_COLUMNS:
            self._allow_wide_rows()
        super().create(table, columns, key, comment)

    def definition(
        self, columns: Sequence[DatabaseColumn], key: Sequence[str], comment: str
    ) -> str:
        definitions = super().definition(columns, key, comment)[1:-1]
        return f"{self._with_options(definitions, has_key=bool(key))} COMMENT '{comment}'"

    def set_comment(self, table: Name, comment: str) -> None:
        pass

    def prepare_session(self, columns: Sequence[DatabaseColumn]) -> None:
        # Only when needed, since the zone also decides what the table's NOW() defaults give.
        if any(column.type.startswith("timestamp") for column in columns):
            self.database.execute("SET time_zone = '+00:00'")

    def copies_into(self, fields: Sequence[Field]) -> bool:
        return True

    def refusal(self, table: Name) -> str | None:
        engines = self.database.query(
            "SELECT engine FROM information_schema.tables JOIN information_schema.engines "
            f"USING (engine) WHERE {THE_TABLE} AND transactions != 'YES'",
            table._asdict(),
        )
        if not engines:
            return None
        return (
            f"is a {engines[0][0]} table, which cannot undo a failed load. "
            f"Run: ALTER TABLE {self.database.table(table)} ENGINE = InnoDB"
        )

    def bulk_writer(
        self, table: str, columns: Mapping[str, Field], scratch: Path
    ) -> AbstractContextManager[WriteRows]:
        return transfer.writer(self.database, table, columns, scratch)

    @contextmanager
    def stage(self, staging: Staging) -> Iterator[StagingTable]:
        # Once allowed a hash join, MariaDB prefers it to any index, and scans for each bufferful.
        if (
            self.database.is_mariadb
            and staging.key
            and not self._has_index(staging.table, staging.key)
        ):
            self.database.execute("SET join_cache_level = 4")
            self.database.execute(f"SET join_buffer_size = {_JOIN_BYTES}")
            self.database.execute(f"SET join_buffer_space_limit = {_JOIN_BYTES}")
        if len(staging.fields) > _MANY_COLUMNS:
            self._allow_wide_rows()
        with super().stage(staging) as staged:
            yield staged

    def drop_staged(self, name: str) -> None:
        self.database.execute(f"DROP TEMPORARY TABLE {name}")

    def _has_index(self, table: Name, key: Sequence[Field]) -> bool:
        """Tell whether an index starts with just the columns of `key`."""
        columns = self.database.query(
            "SELECT index_name, column_name FROM information_schema.statistics "
            f"WHERE {THE_TABLE} AND seq_in_index <= {len(key)} AND index_type = 'BTREE'",
            table._asdict(),
        )
        names = {field.column.name for field in key}
        return any(set(index) == names for index in grouped(columns).values())

    def staged_table(self, staging: Staging) -> str:
        indexed = [
            f"{field.staged}(64)"
            if type_name(field.column.type).endswith(("text", "blob"))
            else field.staged
            for field in staging.key
        ]
        index = f", KEY ({', '.join(indexed)})" if indexed else ""
        return self._with_options(f"{self.staged_columns(staging)}{index}", has_key=False)

    def _with_options(self, definitions: str, *, has_key: bool) -> str:
        """Complete a table's definition, with a hidden primary key if the server demands one."""
        demands = (
            "SHOW VARIABLES WHERE value = 'ON' "
            "AND variable_name IN ('sql_require_primary_key', 'innodb_force_primary_key')"
        )
        if not has_key and self.database.query(demands):
            definitions += f", {_ROW_ID}"
        return f"({definitions}) {self._table_options}"

    def _allow_wide_rows(self) -> None:
        """InnoDB refuses about 200 text columns for the longest row that they could make.

        Without its strict mode, it refuses only a row that really is too long.
        """
        try:
            self.database.execute("SET innodb_strict_mode = OFF")
        except pymysql.Error as error:
            if error.args[0] != 1227:  # MySQL asks for SESSION_VARIABLES_ADMIN
                raise
