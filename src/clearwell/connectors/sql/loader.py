"""The statements that a load needs, in standard SQL. A dialect states what differs."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from clearwell.connectors import DriverOnly
from clearwell.connectors.sql.columns import DatabaseColumn
from clearwell.connectors.sql.database import Database, Name
from clearwell.connectors.sql.fields import Field
from clearwell.connectors.sql.traits import Reference, TableTraits
from clearwell.tables.values import DECIMAL_DIGITS

WriteRows = Callable[[pl.DataFrame], None]
"""The function that `Loader.bulk_writer` yields, which writes one batch."""

OPEN_SCALE = 9
"""The places of a decimal of unknown scale. With more, a product of two would have few digits."""


class HiddenColumn(NamedTuple):
    """Describe a new column that readers are not to see until its load has landed.

    Attributes:
        name: The column's name.
        type: Its SQL type.
        load_id: The id of the receipt of the load that added it.
    """

    name: str
    type: str
    load_id: str


@dataclass(frozen=True)
class Staging:
    """Describe what a staging table is for.

    Attributes:
        fields: Its columns.
        key: The columns by which its rows will be looked up.
        table: The table that is loaded.
        load_id: The id of the load's receipt.
        scratch: A private folder.
    """

    fields: Sequence[Field]
    key: Sequence[Field]
    table: Name
    load_id: str
    scratch: Path


class StagingTable(NamedTuple):
    """Give a table that no one else sees, and the way to fill it.

    Attributes:
        name: The table's name in a statement.
        writer: The bulk path into it. The table has its rows once this has been entered and left.
    """

    name: str
    writer: AbstractContextManager[WriteRows]


NewStagingTable = Callable[[Path], AbstractContextManager[StagingTable]]
"""Creates a staging table from any machine, given a private folder there. It can be pickled."""


class Loader:
    """Subclass this to change tables through an open connection. It needs at least `bulk_writer`.

    In a statement, the table's rows are called `o` and the staged ones `n`.

    Args:
        database: The connection.

    Attributes:
        transactional_ddl: Whether a change of schema is undone with its transaction.
        savepoints: Whether a part of a transaction can be undone.
        updates_by_index: Whether an UPDATE may scan staged rows that have no index for each row.
        checks_keys_by_row: Whether foreign keys are checked after each row of a statement.
        copies_whole_rows: Whether `INSERT ... SELECT *` is quicker than naming the columns.
        insert_options: What follows the columns of an INSERT.
    """

    transactional_ddl = True
    savepoints = True
    updates_by_index = False
    checks_keys_by_row = False
    copies_whole_rows = False
    insert_options = ""

    def __init__(self, database: Database) -> None:
        self.database = database

    # The catalog

    def table_id(self, table: Name) -> str | None:
        """Give an id that changes if the table is dropped and made again, where there is one.

        Args:
            table: The table's full name.
        """
        return None

    def has_schema(self, schema: str) -> bool:
        """Tell whether the schema exists. To create one may need rights, even if it does.

        Args:
            schema: The schema's name.
        """
        query = "SELECT 1 FROM information_schema.schemata WHERE schema_name = :name"
        return bool(self.database.query(query, {"name": schema}))

    def traits(self, table: Name) -> TableTraits:
        """Look up how a table, which exists, behaves when its rows change.

        Args:
            table: The table's full name.
        """
        return TableTraits()

    def references(self, table: Name) -> list[Reference]:
        """List the foreign keys of other tables that deleting this one's rows would affect.

        Args:
            table: The table's full name.
        """
        return []

    def is_plain(self, table: Name) -> bool:
        """Tell whether a table is defined as plainly as those of Clearwell 0.1 were.

        Args:
            table: The table's full name.
        """
        query = (
            "SELECT 1 FROM information_schema.columns WHERE table_schema = :schema "
            "AND table_name = :table AND column_default != 'NULL'"
        )
        return self.first_row(query, table._asdict()) is None

    def refusal(self, table: Name) -> str | None:
        """Say why a load into this table could not be undone, if so.

        Args:
            table: The table's full name.
        """
        return None

    def is_denied(self, error: Any) -> bool:
        """Tell whether one of the driver's errors is for lack of a right.

        Args:
            error: An exception of one of the classes in `Database.errors`.
        """
        return False

    # Pieces of statements

    def first_row(self, query: str, values: Mapping[str, Any] | None = None) -> Any:
        """Run a query only as far as its first row. Gives None if it has none.

        Args:
            query: The query.
            values: The value of each of its `:name` parameters.
        """
        return next(iter(self.database.query(f"{query} LIMIT 1", values)), None)

    def same_key(self, field: Field, old: str, new: str) -> str:
        """Write a test that two values of a key are exactly the same.

        Args:
            field: The column that the values belong to.
            old: The SQL for the value in the table.
            new: The SQL for the staged value.
        """
        exact = f" AND NOT ({self.differs(field, old, new)})" if field.collated else ""
        return f"{old} = {new}{exact}"

    def same_value(self, field: Field, old: str, new: str) -> str:
        """Write a test as `same_key` does, for a column of any type at all.

        Args:
            field: The column that the values belong to.
            old: The SQL for the value in the table.
            new: The SQL for the staged value.
        """
        return self.same_key(field, old, new)

    def differs(self, field: Field, old: str, new: str) -> str:
        """Write a test that storing `new` would change `old`. Two nulls are the same.

        Args:
            field: The column that the values belong to.
            old: The SQL for the value in the table.
            new: The SQL for the staged value.
        """
        return f"{old} IS DISTINCT FROM {new}"

    def converted(self, field: Field, old: str) -> str:
        """Write the value that `old` becomes when its column takes the field's type.

        Args:
            field: The column that the values belong to.
            old: The SQL for the value in the table.
        """
        return f"CAST({'NULL' if field.was_empty else old} AS {field.column.type})"

    def update(self, table: str, staged: str, changes: Mapping[str, str], where: str) -> str:
        """Write a statement that sets columns of the table's rows from the staged ones.

        Args:
            table: The table's name in a statement.
            staged: The staging table's name in a statement.
            changes: The SQL for each column's new value, by the column's name in a statement.
            where: The condition that picks the rows.
        """
        assignments = ", ".join(f"{name} = {value}" for name, value in changes.items())
        return f"UPDATE {table} AS o SET {assignments} FROM {staged} AS n WHERE {where}"

    def delete(self, table: str, where: str) -> str:
        """Write a statement that deletes some of the table's rows.

        Args:
            table: The table's name in a statement.
            where: The condition that picks the rows.
        """
        return f"DELETE FROM {table} AS o WHERE {where}"

    # Locks and transactions

    def lock(self, table: Name) -> AbstractContextManager[object]:
        """Keep other loads off the table by a lock outside the transaction. Yields if it does.

        Args:
            table: The table's full name.
        """
        return nullcontext()

    def lock_for_retyping(self, table: Name) -> AbstractContextManager[object]:
        """Keep other loads off the table during `retype`, if neither `lock` nor `begin` can.

        Args:
            table: The table's full name.
        """
        return nullcontext()

    def begin(self, table: Name) -> None:
        """Start a transaction, which keeps other loads off the table unless `lock` does.

        Args:
            table: The table's full name.
        """
        self.database.execute("BEGIN")

    def lock_too(self, table: Name) -> None:
        """Keep other loads off a further table, if `begin` has locked only the first.

        Args:
            table: The table's full name.
        """

    @contextmanager
    def transaction(self, table: Name, *others: Name, commit: bool = True) -> Iterator[None]:
        """Run a block in a transaction, while no other load has any of these tables.

        Args:
            table: The table's full name.
            *others: Further tables of the same transaction.
            commit: Whether to commit at the end. If not, the transaction is rolled back.
        """
        try:
            self.begin(table)
            for other in others:
                self.lock_too(other)
            yield
            self.database.execute("COMMIT" if commit else "ROLLBACK")
        except BaseException:
            with suppress(Exception):  # a broken connection has rolled back by itself
                self.database.execute("ROLLBACK")
            raise

    def set_savepoint(self) -> None:
        """Mark the point in the transaction that `roll_back_to_savepoint` returns to."""
        self.database.execute("SAVEPOINT clearwell")

    def roll_back_to_savepoint(self) -> None:
        """Undo what has been done since the last `set_savepoint`."""
        self.database.execute("ROLLBACK TO SAVEPOINT clearwell")

    # Changes of schema

    def open_decimal(self, scale: int) -> str:
        """Give the type of a column for decimals that so far have had this many places.

        Args:
            scale: The most decimal places that a value has had.
        """
        return self.database.types.new_type(pl.Decimal(DECIMAL_DIGITS, max(scale, OPEN_SCALE)))

    def for_values(self, column: DatabaseColumn, dtype: pl.DataType) -> DatabaseColumn:
        """Describe a column once more, if what it holds depends on the values that it is sent.

        Args:
            column: The column.
            dtype: The type of the values that it is sent.
        """
        return column

    def create(
        self, table: Name, columns: Sequence[DatabaseColumn], key: Sequence[str], comment: str = ""
    ) -> None:
        """Create a table, and its schema if need be, unless another load just has.

        Args:
            table: Its name.
            columns: Its columns.
            key: The names of the columns of its primary key, if any.
            comment: Text without quotes, which `traits` must give back.
        """
        database = self.database
        if table.schema and not self.has_schema(table.schema):
            database.execute(f"CREATE SCHEMA IF NOT EXISTS {database.quote(table.schema)}")
        definition = self.definition(columns, key, comment)
        database.execute(f"CREATE TABLE IF NOT EXISTS {database.table(table)} {definition}")
        if comment:
            self.set_comment(table, comment)

    def definition(
        self, columns: Sequence[DatabaseColumn], key: Sequence[str], comment: str
    ) -> str:
        """Write all that follows a table's name in the statement that creates it.

        Args:
            columns: The table's columns.
            key: The names of the columns of the primary key, if any.
            comment: The table's comment, which has no quotes in it.
        """
        quote = self.database.quote
        parts = [f"{quote(column.name)} {column.type}" for column in columns]
        parts += [f"PRIMARY KEY ({', '.join(map(quote, key))})"] if key else []
        return f"({', '.join(parts)})"

    def set_comment(self, table: Name, comment: str) -> None:
        """Give a new table its comment, unless `definition` has.

        Args:
            table: The table's full name.
            comment: The table's comment, which has no quotes in it.
        """
        self.database.execute(f"COMMENT ON TABLE {self.database.table(table)} IS '{comment}'")

    def share(self, table: Name) -> None:
        """Let the other roles that load into its schema use a new table of receipts.

        Args:
            table: The table's full name.
        """

    def rename(self, table: Name, to: Name) -> None:
        """Rename a table. It is needed only without `transactional_ddl`.

        Args:
            table: The table's full name.
            to: The table's new name.
        """
        database = self.database
        database.execute(f"ALTER TABLE {database.table(table)} RENAME TO {database.table(to)}")

    def commit_by_renaming(self, names: Mapping[Name, Name]) -> None:
        """Commit, and give several hidden tables their names, if one statement can do that.

        Args:
            names: The new name of each hidden table.
        """

    def add_column(self, table: Name, column: DatabaseColumn, load_id: str) -> None:
        """Add a column for a load: hidden, if that would otherwise show before the commit.

        Args:
            table: The table's full name.
            column: The column.
            load_id: The id of the load's receipt.
        """
        definition = f"{self.database.quote(column.name)} {column.type}"
        self.database.execute(f"ALTER TABLE {self.database.table(table)} ADD COLUMN {definition}")

    def hidden_columns(self, table: Name) -> list[HiddenColumn]:
        """List the columns that `add_column` has hidden, and that `Database.columns` leaves out.

        Args:
            table: The table's full name.
        """
        return []

    def settle_columns(self, table: Name, columns: Sequence[HiddenColumn], *, show: bool) -> None:
        """Show hidden columns, or drop them, in one statement.

        Args:
            table: The table's full name.
            columns: Columns that `hidden_columns` has listed.
            show: Whether to show the columns. If not, they are dropped.
        """
        raise NotImplementedError("this dialect hides no columns")

    def retype(self, table: Name, fields: Sequence[Field]) -> None:
        """Give columns the types of these fields, and convert their values.

        Args:
            table: The table's full name.
            fields: The columns whose types change.
        """
        database = self.database
        for field in fields:
            name = database.quote(field.column.name)
            database.execute(
                f"ALTER TABLE {database.table(table)} ALTER COLUMN {name} "
                f"SET DATA TYPE {field.column.type} USING {self.converted(field, name)}"
            )

    # Rows

    def prepare_session(self, columns: Sequence[DatabaseColumn]) -> None:
        """Make the settings that writing to these columns needs.

        Args:
            columns: The columns that will be written to.
        """

    def copies_into(self, fields: Sequence[Field]) -> bool:
        """Tell whether `bulk_writer` can write these straight into their table's transaction.

        Args:
            fields: The columns that are written to.
        """
        return all(field.column.holds.dtype is not None for field in fields)

    def bulk_writer(
        self, table: str, columns: Mapping[str, Field], scratch: Path
    ) -> AbstractContextManager[WriteRows]:
        """Open the bulk path into a table.

        Args:
            table: Its name in a statement.
            columns: The field for each column, by the column's name in a statement. Each batch has
                these in the same order, under the names `Field.staged`.
            scratch: A private folder.
        """
        raise NotImplementedError("this dialect has a `stage` of its own, and copies into no table")

    @contextmanager
    def stage(self, staging: Staging) -> Iterator[StagingTable]:
        """Create a staging table, which no crash leaves behind.

        Args:
            staging: What the staging table is for.
        """
        name = f"_clearwell_stage_{secrets.token_hex(6)}"
        self.database.execute(f"CREATE TEMPORARY TABLE {name} {self.staged_table(staging)}")
        columns = {field.staged: field for field in staging.fields}
        yield StagingTable(name, self.bulk_writer(name, columns, staging.scratch))
        self.drop_staged(name)  # after a failure, it goes when the connection does

    def stage_on_workers(self, staging: Staging) -> AbstractContextManager[NewStagingTable]:
        """Let other connections create staging tables, which are dropped when the block ends.

        Args:
            staging: What the staging table is for.
        """
        raise DriverOnly("its staging tables belong to one connection")

    def joined(self, tables: Sequence[str], key: Sequence[Field]) -> str:
        """Write what stands in a statement for the rows of all these staging tables, in order.

        Args:
            tables: The names of the staging tables in a statement.
            key: The columns by which the rows will be looked up.
        """
        return f"({' UNION ALL '.join(f'SELECT * FROM {table}' for table in tables)})"

    def drop_staged(self, name: str) -> None:
        """Drop a staging table after the commit, as the connection may be used again.

        Args:
            name: The staging table's name in a statement.
        """
        self.database.execute(f"DROP TABLE {name}")

    def staged_table(self, staging: Staging) -> str:
        """Write all that follows a staging table's name in the statement that creates it.

        Args:
            staging: What the staging table is for.
        """
        return f"({self.staged_columns(staging)})"

    def staged_columns(self, staging: Staging) -> str:
        """Write the definitions of a staging table's columns.

        Args:
            staging: What the staging table is for.
        """
        staged_type = self.database.types.staged_type
        return ", ".join(f"{field.staged} {staged_type(field.column)}" for field in staging.fields)

    def set_aside(self, query: str, key: Sequence[Field]) -> str | None:
        """Put a query's rows in a table, where that is quicker than joining whole tables twice.

        Args:
            query: The query.
            key: The columns by which the rows will be looked up.

        Returns:
            The table's name in a statement, or None to use the query as it is.
        """
        return None

    def advance_sequences(self, table: Name, columns: Sequence[str]) -> None:
        """Move the sequences of these columns past the ids that have been loaded into them.

        Args:
            table: The table's full name.
            columns: The names of the columns that ids were loaded into.
        """

    def sweep(self, table: Name, load_id: str) -> None:
        """Remove what dead loads have left, now that the one with this id has landed.

        Args:
            table: The table's full name.
            load_id: The id of the load's receipt.
        """
