"""Connects to Snowflake, and describes its tables."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, Self

from snowflake import connector
from snowflake.connector import errors

from clearwell.connectors import DefinitionError
from clearwell.connectors.sql.columns import DatabaseColumn
from clearwell.connectors.sql.database import Access, Cause, Database, Name, Parameters, Result
from clearwell.connectors.sql.dialects.snowflake import reading
from clearwell.connectors.sql.dialects.snowflake.types import SnowflakeTypes
from clearwell.connectors.sql.urls import Address, typed_options

_LONGEST_NAME = 255
_PLAIN_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_$]*")
_LOCK_TIMEOUT = 625


def login(address: Address) -> dict[str, Any]:
    """Make the connector's arguments. A key or a token in the URL says how to log in."""
    options = typed_options(address.options)
    if "private_key_file" in options:
        options.setdefault("authenticator", "SNOWFLAKE_JWT")
    elif "token" in options and not address.password:
        options.setdefault("authenticator", "PROGRAMMATIC_ACCESS_TOKEN")
    given = {
        "account": (address.host or "").removesuffix(".snowflakecomputing.com"),
        "port": address.port,
        "user": address.user,
        "password": address.password,
        "database": address.database,
        "schema": address.schema,
    }
    return {
        **{name: value for name, value in given.items() if value},
        "login_timeout": 30,
        # For connectors 3 and 4, which would ask cloud metadata addresses where they run.
        "platform_detection_timeout_seconds": 0.0,
        **options,
        "paramstyle": "qmark",
        "autocommit": True,
        "arrow_number_to_decimal": True,
        "session_parameters": {"TIMEZONE": "UTC", "CLIENT_TELEMETRY_ENABLED": False},
    }


def _declared(column: dict[str, Any]) -> str:
    """Write a column's type with its sizes, from its row in the information schema."""
    name, length = str(column["data_type"]), column["character_maximum_length"]
    if name == "NUMBER":
        return f"NUMBER({column['numeric_precision']},{column['numeric_scale']})"
    if name == "TEXT" and length and length < 2**24:
        return f"VARCHAR({length})"
    digits = column.get("datetime_precision")
    return f"{name}({digits})" if name.startswith("TIME") and digits is not None else name


class Snowflake(Database):
    """A connection to Snowflake."""

    types = SnowflakeTypes()
    errors = (errors.Error,)
    backslash_escapes = True
    has_snapshots = False

    @classmethod
    @contextmanager
    def connect(cls, address: Address, access: Access) -> Iterator[Self]:
        # Connector 5 takes no option for this. Logging in by workload identity is not affected.
        os.environ.setdefault("SNOWFLAKE_DISABLE_PLATFORM_DETECTION", "true")
        with closing(connector.connect(**login(address))) as connection:
            yield cls(connection, address)

    @classmethod
    def diagnose(cls, error: Any) -> tuple[Cause, str]:
        message, state = str(error.raw_msg or error), str(error.sqlstate)
        if state.startswith(("22", "23")):
            return "row", message
        outages = (errors.OperationalError, errors.ServiceUnavailableError, errors.BadGatewayError)
        is_transient = isinstance(error, outages) or error.errno == _LOCK_TIMEOUT
        return "transient" if is_transient else "other", message

    def normalize_identifier(self, name: str) -> str:
        """Put a plain name in upper case, as Snowflake does, so that queries need no quotes."""
        return name.upper() if _PLAIN_NAME.fullmatch(name) else name

    def allows_name(self, name: str) -> bool:
        return len(name) <= _LONGEST_NAME and super().allows_name(name)

    def locate(self, table: str, schema: str | None = None) -> Name:
        if not self.address.database:
            raise DefinitionError(
                f"{self.label}: name the database, as in snowflake://user@acct/SHOP."
            )
        schema = self.normalize_identifier(schema or self.address.schema or "PUBLIC")
        exact, usual = Name(schema, table), Name(schema, self.normalize_identifier(table))
        return exact if exact != usual and self.describe(exact) else usual

    def describe(self, table: Name) -> list[DatabaseColumn]:
        cursor = self.run(
            "SELECT * FROM information_schema.columns "
            "WHERE table_schema = :schema AND table_name = :table ORDER BY ordinal_position",
            table._asdict(),
        )
        headers = [field.name.lower() for field in cursor.description]
        columns = [dict(zip(headers, row, strict=True)) for row in cursor.fetchall()]
        return [
            DatabaseColumn(
                column["column_name"],
                declared,
                self.types.holds(declared),
                column["is_nullable"] == "YES",
            )
            for column, declared in zip(columns, map(_declared, columns), strict=True)
        ]

    def read(
        self, sql: str, values: Parameters = None, stored: Sequence[DatabaseColumn] = ()
    ) -> Result:
        return reading.read(self, sql, values, stored)

    def begin_snapshot(self) -> None:
        """Do nothing: its only isolation level gives each statement a snapshot of its own."""
