"""Databases as a block sees them: `load` reads a `Query`, and `export` writes a `Table`."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, Unpack
from urllib.parse import quote, urlsplit

from clearwell.blocks import transfer
from clearwell.blocks.calls import attachments_of, current_call, get_repo_path
from clearwell.blocks.keywords import ExportKeywords, SnowflakeExportKeywords
from clearwell.blocks.transfer import Exportable
from clearwell.common.errors import DefinitionError
from clearwell.common.options import listed, one_of
from clearwell.connectors import ModeName
from clearwell.connectors.interface import profiles
from clearwell.connectors.sql.connecting import connect
from clearwell.connectors.sql.parameters import as_subquery
from clearwell.connectors.sql.query import Query
from clearwell.connectors.sql.table import Table
from clearwell.connectors.sql.urls import database_url

if TYPE_CHECKING:
    import pandas as pd

IfExists = Literal["append", "replace", "fail"]

_MODE_OF_POLICY: dict[str, ModeName] = {"append": "append", "replace": "replace", "fail": "create"}
_NOT_NEEDED = ("verbose", "allow_reserved_words", "case_sensitive", "auto_clean_name")


class ConfigFileLoader(profiles.Profile):
    """Read one profile of an `io_config.yaml`.

    Args:
        filepath: The file. By default it is the project's.
        profile: The profile's name.
    """

    def __init__(
        self, filepath: str | os.PathLike[str] | None = None, profile: str = "default"
    ) -> None:
        own = filepath or os.environ.get("CLEARWELL_IO_CONFIG")
        super().__init__(profile, own or Path(get_repo_path(), profiles.FILE))

    def __getitem__(self, key: str) -> str | None:
        return self.get(key)

    def __contains__(self, key: str) -> bool:
        return self.has(key)


class _Client:
    """A database, by its URL or by `with_config`. It connects for each call, and holds nothing."""

    kind: ClassVar[str]

    def __init__(self, database: str | os.PathLike[str], schema: str | None = None) -> None:
        url = os.fspath(database)
        if profile := profiles.profile_of(url):
            url = database_url(profile, self.kind)
        elif "://" not in url and self.kind in ("duckdb", "sqlite"):
            url = f"{self.kind}:///{url}"
        self._url, self._schema = url, schema
        self._made_in = current_call.get()  # for a thread that the block starts

    @classmethod
    def with_config(cls, config: profiles.Profile, **overrides: str | None) -> Self:
        """Make the client for a profile's database of this kind.

        Args:
            config: The profile, such as `ConfigFileLoader()`.
            **overrides: Settings to use in place of the profile's, such as `database` or `schema`.
        """
        schema = overrides.get("schema") or config.get(f"{cls.kind.upper()}_SCHEMA")
        return cls(database_url(config, cls.kind, **overrides), schema)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        return None

    def load(
        self,
        query_string: str,
        limit: int | None = None,
        *,
        parameters: Mapping[str, Any] | None = None,
        verbose: bool = False,
    ) -> pd.DataFrame:
        """Read the result of a query as a pandas frame.

        Args:
            query_string: The query. `:name` in it takes a value from `parameters`, and `{name}`
                takes a run's variable. Both are bound, and never pasted in.
            limit: The most rows to read.
            parameters: The value of each `:name`.
            verbose: Accepted for programs written for Mage. It changes nothing.
        """
        if limit is not None:
            query_string = (
                f"SELECT * FROM {as_subquery(query_string)} AS limited LIMIT {int(limit)}"
            )
        return transfer.read(Query(self._url, query_string, parameters=parameters))

    def execute(self, query_string: str) -> None:
        """Run one statement, unless this is a dry run. It leaves no receipt: a retry repeats it.

        Args:
            query_string: The statement.
        """
        call = current_call.get() or self._made_in
        if call and call.context and attachments_of(call.context).folder.manifest.dry_run:
            call.notes.append("a dry run executes no statement")
            return
        with connect(self._url) as database:
            database.execute(query_string)

    def _export(
        self,
        df: Any,
        url: str,
        schema: str | None,
        table: str | None,
        if_exists: str,
        unique_constraints: Sequence[str] | None = None,
        unique_conflict_method: str | None = None,
        index: bool = False,
        **options: Any,
    ) -> None:
        if not table:
            raise DefinitionError(f"{type(self).__name__}.export needs a table_name.")
        mode = _MODE_OF_POLICY[one_of("if_exists", if_exists, _MODE_OF_POLICY)]
        options = {name: value for name, value in options.items() if name not in _NOT_NEEDED}
        if unique_conflict_method:
            method = unique_conflict_method.upper()
            if one_of("unique_conflict_method", method, ("UPDATE", "IGNORE")) == "IGNORE":
                options["update"] = False
            if not unique_constraints:
                raise DefinitionError(
                    "unique_conflict_method needs unique_constraints: the columns."
                )
            mode = "upsert" if mode == "append" else mode
        key = listed(unique_constraints)
        target = Table(url, table, schema=schema or self._schema, mode=mode, key=key, **options)
        rows = df.reset_index() if index else df
        transfer.write_in(current_call.get() or self._made_in, rows, target)


class _SchemaClient(_Client):
    def export(
        self,
        df: Exportable,
        schema_name: str | None = None,
        table_name: str | None = None,
        if_exists: IfExists | None = None,
        index: bool = False,
        **options: Unpack[ExportKeywords],
    ) -> None:
        """Load a frame whole, in one transaction. In a run, a retry does not load it again.

        Args:
            df: A pandas or Polars frame, or a list of dicts.
            schema_name: The table's schema.
            table_name: The table's name.
            if_exists: What to do if the table has rows: "append" to them, "replace" them, or
                "fail". By default it is "replace", or "append" for an upsert.
            index: Whether the pandas index becomes columns.
            **options: To upsert, give the key as `unique_constraints`, and a
                `unique_conflict_method` of "UPDATE" or "IGNORE". Other options are those of
                `Table`.
        """
        policy = if_exists or ("append" if options.get("unique_conflict_method") else "replace")
        self._export(df, self._url, schema_name, table_name, policy, index=index, **options)


class Postgres(_SchemaClient):
    """Read and load a PostgreSQL database in a block.

    `with_config` makes one from a profile's `POSTGRES_` settings. It connects for each call, and
    holds nothing open.

    Args:
        database: The database's URL, or `profile:NAME`.
        schema: The schema of the tables that name none.
    """

    kind = "postgres"


class MySQL(_SchemaClient):
    """Read and load a MySQL or MariaDB database in a block.

    `with_config` makes one from a profile's `MYSQL_` settings. It connects for each call, and holds
    nothing open.

    Args:
        database: The database's URL, or `profile:NAME`.
        schema: The schema of the tables that name none.
    """

    kind = "mysql"


class DuckDB(_SchemaClient):
    """Read and load a DuckDB file in a block.

    `with_config` makes one from a profile's `DUCKDB_` settings. It connects for each call, and
    holds nothing open.

    Args:
        database: The database's URL, its path, or `profile:NAME`.
        schema: The schema of the tables that name none.
    """

    kind = "duckdb"


class SQLite(_SchemaClient):
    """Read and load a SQLite file in a block.

    `with_config` makes one from a profile's `SQLITE_` settings. It connects for each call, and
    holds nothing open.

    Args:
        database: The database's URL, its path, or `profile:NAME`.
        schema: The schema of the tables that name none.
    """

    kind = "sqlite"


class Snowflake(_Client):
    """Read and load a Snowflake database in a block.

    `with_config` makes one from a profile's `SNOWFLAKE_` settings. It connects for each call, and
    holds nothing open.

    Args:
        database: The database's URL, or `profile:NAME`.
        schema: The schema of the tables that name none.
    """

    kind = "snowflake"

    def export(
        self,
        df: Exportable,
        table_name: str | None = None,
        database: str | None = None,
        schema: str | None = None,
        if_exists: IfExists = "append",
        **options: Unpack[SnowflakeExportKeywords],
    ) -> None:
        """Load a frame whole, in one transaction. In a run, a retry does not load it again.

        Args:
            df: A pandas or Polars frame, or a list of dicts.
            table_name: The table's name.
            database: The table's database, if it is not the client's own.
            schema: The table's schema.
            if_exists: What to do if the table has rows: "append" to them, "replace" them, or
                "fail".
            **options: To upsert, give the key as `unique_constraints`, and a
                `unique_conflict_method` of "UPDATE" or "IGNORE". Other options are those of
                `Table`.
        """
        self._export(
            df, _in_database(self._url, database), schema, table_name, if_exists, **options
        )


def _in_database(url: str, database: str | None) -> str:
    parts = urlsplit(url)
    if not database:
        return url
    _, slash, schema = parts.path[1:].partition("/")
    return parts._replace(path=f"/{quote(database, safe='')}{slash}{schema}").geturl()
