"""Loads rows into Snowflake."""

from __future__ import annotations

import re
import secrets
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import polars as pl
from snowflake.connector import errors

from clearwell.connectors import TargetError
from clearwell.connectors.sql import receipts
from clearwell.connectors.sql.columns import DatabaseColumn
from clearwell.connectors.sql.database import (
    Name,
)
from clearwell.connectors.sql.fields import Field
from clearwell.connectors.sql.loader import (
    Loader,
    Staging,
    StagingTable,
    WriteRows,
)
from clearwell.connectors.sql.traits import TABLE_COMMENT, TableTraits
from clearwell.tables import json

_STAGING = re.compile(r"_CLEARWELL_STAGE_(?P<load>[0-9A-F]+)_(?P<made>\d+)_[0-9A-F]+")
_ABANDONED_SECONDS = 2 * 86_400
_COPY = (
    "FILE_FORMAT = (TYPE = PARQUET USE_LOGICAL_TYPE = TRUE BINARY_AS_TEXT = FALSE NULL_IF = ()) "
    "MATCH_BY_COLUMN_NAME = CASE_SENSITIVE ON_ERROR = ABORT_STATEMENT PURGE = TRUE"
)

_POLICY_NAME = 10
"""Where `DESCRIBE TABLE` has a column's masking policy."""


class SnowflakeLoader(Loader):
    """Parquet goes through the stage of a transient table. DDL commits, and no key is enforced."""

    transactional_ddl = False
    savepoints = False
    _locked_schema: str | None = None

    def traits(self, table: Name) -> TableTraits:
        query, names = self.database.query, table._asdict()
        where = "WHERE table_schema = :schema AND table_name = :table"
        comments = query(f"SELECT comment FROM information_schema.tables {where}", names)
        collated = query(
            f"SELECT column_name FROM information_schema.columns {where} AND collation_name != ''",
            names,
        )
        return TableTraits(
            comment="".join(comment or "" for (comment,) in comments),
            collated=[name for (name,) in collated],
        )

    def is_denied(self, error: Any) -> bool:
        return bool(error.sqlstate == "42501")

    def differs(self, field: Field, old: str, new: str) -> str:
        if field.collated:
            old, new = f"COLLATE({old}, 'utf8')", f"COLLATE({new}, 'utf8')"
        return super().differs(field, old, new)

    def definition(
        self, columns: Sequence[DatabaseColumn], key: Sequence[str], comment: str
    ) -> str:
        plain = super().definition(columns, key, comment)
        return f"{plain} COMMENT = '{comment}'" if comment else plain

    def set_comment(self, table: Name, comment: str) -> None:
        pass

    def rename(self, table: Name, to: Name) -> None:
        super().rename(table, to)
        super().set_comment(to, TABLE_COMMENT)  # the service keeps it, but its emulator does not

    @contextmanager
    def lock_for_retyping(self, table: Name) -> Iterator[None]:
        # DDL would end this session's transaction, so a second session holds the lock.
        with (
            type(self.database).connect(self.database.address, "write") as other,
            SnowflakeLoader(other).transaction(table, commit=False),
        ):
            yield

    def retype(self, table: Name, fields: Sequence[Field]) -> None:
        """Replace the table in one step, as Snowflake alters neither a type nor a scale."""
        database, quoted = self.database, self.database.table(table)
        if policies := self._policies_on(quoted):
            raise TargetError(
                f"To change the type of {fields[0].column.name}, {quoted} would be made again "
                f"without its policy {policies[0]}, from only the values that this role may see. "
                'Change the column yourself, or pass schema_changes="reject".',
                code="table_has_policy",
            )
        values = {column.name: database.quote(column.name) for column in database.columns(table)}
        for field in fields:
            name = values[field.column.name]
            values[field.column.name] = f"{self.converted(field, name)} AS {name}"
        shown = database.query(f"SHOW PRIMARY KEYS IN TABLE {quoted}")
        key = [database.quote(row[4]) for row in sorted(shown, key=lambda row: row[5])]
        comment = self.traits(table).comment.replace("\\", "\\\\").replace("'", "''")
        database.execute(
            f"CREATE OR REPLACE TABLE {quoted} COPY GRANTS COMMENT = '{comment}' "
            f"AS SELECT {', '.join(values.values())} FROM {quoted}"
        )
        if key:
            database.execute(f"ALTER TABLE {quoted} ADD PRIMARY KEY ({', '.join(key)})")

    def _policies_on(self, quoted: str) -> list[str]:
        """Name a table's masking and row access policies, as far as this role may see them."""
        described = self.database.query(f"DESCRIBE TABLE {quoted}")
        policies = [row[_POLICY_NAME] for row in described if row[_POLICY_NAME]]
        references = (
            "SELECT policy_name FROM TABLE(information_schema.policy_references("
            "ref_entity_name => :table, ref_entity_domain => 'table'))"
        )
        with suppress(errors.Error):  # the emulator has no such function
            policies += [name for (name,) in self.database.query(references, {"table": quoted})]
        return policies

    def begin(self, table: Name) -> None:
        self._add_lock_row(table)
        self.database.execute("BEGIN")
        self._lock_schema(table)

    def lock_too(self, table: Name) -> None:
        if table.schema != self._locked_schema:  # the tables come sorted
            self._add_lock_row(table)
            self._lock_schema(table)

    def _add_lock_row(self, table: Name) -> None:
        """A second row, from a race, does no harm."""
        ledger = self.database.table(receipts.Receipts(self, table).name)
        if not self.database.query(f"SELECT 1 FROM {ledger} WHERE id = 'lock'"):
            with suppress(errors.ProgrammingError):
                self.database.execute(f"INSERT INTO {ledger} (id) VALUES ('lock')")

    def _lock_schema(self, table: Name) -> None:
        """An UPDATE holds its table's lock to the commit."""
        ledger = self.database.table(receipts.Receipts(self, table).name)
        mark = {"mark": secrets.token_hex(6)}
        self.database.execute(f"UPDATE {ledger} SET run_id = :mark WHERE id = 'lock'", mark)
        self._locked_schema = table.schema

    def copies_into(self, fields: Sequence[Field]) -> bool:
        return False

    @contextmanager
    def stage(self, staging: Staging) -> Iterator[StagingTable]:
        unique = f"{staging.load_id}_{int(time.time())}_{secrets.token_hex(4)}".upper()
        name = Name(staging.table.schema, f"_CLEARWELL_STAGE_{unique}")
        table, schema = self.database.table(name), self.database.quote(str(name.schema))

        def drop() -> None:
            with suppress(errors.Error):  # a later load sweeps it
                self.database.execute(f"DROP TABLE IF EXISTS {table}")

        @contextmanager
        def uploading(folder: Path) -> Iterator[WriteRows]:
            # All are written first, so that nothing is made there until the run's checks pass.
            heights: list[int] = []

            def write(batch: pl.DataFrame) -> None:
                path = folder / f"{len(heights):06}.parquet"
                json.as_plain_text(batch).write_parquet(path, compression="snappy")
                heights.append(batch.height)

            yield write
            if not self.has_schema(str(name.schema)):
                self.database.execute(f"CREATE SCHEMA IF NOT EXISTS {schema}")
            self.database.execute(
                f"CREATE TRANSIENT TABLE {table} ({self.staged_columns(staging)})"
            )
            made.callback(drop)
            if heights:
                stage = f"@{schema}.%{name.table}"
                files = folder.absolute().as_posix().replace("'", "\\'")
                self.database.run(f"PUT 'file://{files}/*.parquet' {stage} AUTO_COMPRESS = FALSE")
                self.database.run(f"COPY INTO {table} FROM {stage} {_COPY}")
                ((copied,),) = self.database.query(f"SELECT count(*) FROM {table}")
                if copied != sum(heights):  # COPY passes over a file that it cannot find
                    raise TargetError(
                        f"{self.database.label}: only {copied:,} of {sum(heights):,} rows "
                        "reached the staging table.",
                        transient=True,
                    )

        with tempfile.TemporaryDirectory(dir=staging.scratch) as scratch, ExitStack() as made:
            yield StagingTable(table, uploading(Path(scratch)))

    def sweep(self, table: Name, load_id: str) -> None:
        query = "SELECT table_name FROM information_schema.tables WHERE table_schema = :schema"
        for (name,) in self.database.query(
            f"{query} AND table_name LIKE '%STAGE%'", table._asdict()
        ):
            if (left := _STAGING.fullmatch(name)) and (
                left["load"] == load_id.upper()
                or int(left["made"]) < time.time() - _ABANDONED_SECONDS
            ):
                self.database.execute(
                    f"DROP TABLE IF EXISTS {self.database.table(Name(table.schema, name))}"
                )
