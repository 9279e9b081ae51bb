"""Reads a PostgreSQL query through ADBC, which turns binary COPY straight into Arrow."""

from __future__ import annotations

from typing import Any

import polars as pl

from clearwell import settings
from clearwell.connectors.sql import parameters
from clearwell.connectors.sql.database import Batches, Database, Parameters, Result
from clearwell.connectors.sql.fitting import convert
from clearwell.errors import SourceError, missing_extra
from clearwell.tables import names
from clearwell.tables.json import JSON
from clearwell.tables.values import DECIMAL_DIGITS

try:
    import adbc_driver_manager as adbc
    import adbc_driver_postgresql
    import psycopg
    import pyarrow as pa
except ImportError:
    raise missing_extra("postgres", "Reading from PostgreSQL") from None


def read(database: Database, conninfo: str, sql: str, values: Parameters) -> Result:
    """The query's rows. Arrays come as JSON, and the database's own types as text."""
    with psycopg.ClientCursor(database.connection) as cursor:
        # COPY takes no parameters on the server, so psycopg binds them here, as for its own COPY.
        inner = cursor.mogrify(*database.bind(parameters.as_subquery(sql), values))
        cursor.execute(f"SELECT * FROM {inner} AS q LIMIT 0")
        described = cursor.description or []
    aliases = [f"c{position}" for position in range(len(described))]
    picks, dtypes = zip(
        *(_readable(database, *each) for each in zip(aliases, described, strict=True)), strict=True
    )
    query = f"SELECT {', '.join(picks)} FROM {inner} AS q ({', '.join(aliases)})"
    schema = dict(zip(names.distinct(each.name for each in described), dtypes, strict=True))
    batches = _frames(conninfo, query, schema, database.label)
    return Result(batches, fixed_schema=all(dtype is not None for dtype in dtypes))


def _readable(database: Database, alias: str, column: Any) -> tuple[str, pl.DataType | None]:
    """What to select, and its type: None for a number whose scale only its values can tell."""
    known = database.connection.adapters.types.get(column.type_code)
    if known and known.array_oid == column.type_code:
        return f"CAST(to_json({alias}) AS text)", JSON
    if known and known.name == "numeric":
        sized = column.precision and 0 <= column.scale <= column.precision <= DECIMAL_DIGITS
        return f"CAST({alias} AS text)", pl.Decimal(
            column.precision, column.scale
        ) if sized else None
    dtype = database.holds(known.regtype).dtype if known else None
    if dtype is None or dtype in (JSON, pl.String):
        return f"CAST({alias} AS text)", dtype or pl.String()
    if dtype in (pl.Date, pl.Datetime):  # a subtraction fails on infinity, which would wrap around
        return f"CASE WHEN {alias} - {alias} IS NOT NULL THEN {alias} END", dtype
    return alias, dtype


def _frames(
    conninfo: str, query: str, schema: dict[str, pl.DataType | None], label: str
) -> Batches:
    size = adbc_driver_postgresql.StatementOptions.BATCH_SIZE_HINT_BYTES.value
    try:
        with (
            adbc_driver_postgresql.connect(conninfo) as server,
            adbc.AdbcConnection(server) as connection,
            adbc.AdbcStatement(connection) as statement,
        ):
            statement.set_sql_query("BEGIN READ ONLY")
            statement.execute_update()
            statement.set_options(**{size: str(2 * settings.BATCH_BYTES)})
            statement.set_sql_query(query)
            empty = True
            with pa.RecordBatchReader.from_stream(statement.execute_query()[0]) as reader:
                for batch in reader:
                    empty = False
                    frame = pl.DataFrame(batch.rename_columns(list(schema)))
                    yield pl.DataFrame(
                        [_typed(frame[name], dtype, label) for name, dtype in schema.items()]
                    )
    except (adbc.Error, pa.ArrowException, OSError) as error:
        # As psycopg's, so that both drivers' errors are judged in one place.
        lost = "ERROR:" not in str(error)
        kind = psycopg.OperationalError if lost else psycopg.ProgrammingError
        raise kind(str(error).partition("Query was:")[0]) from None
    if empty:
        yield pl.DataFrame(schema={name: dtype or pl.Decimal() for name, dtype in schema.items()})


def _typed(values: pl.Series, dtype: pl.DataType | None, label: str) -> pl.Series:
    if dtype == JSON:
        return values.ext.to(JSON)
    if dtype is not None and not dtype.is_decimal():
        return values.cast(dtype)
    if dtype is None:
        places = values.str.extract(r"\.(\d+)").str.len_bytes().max()
        dtype = pl.Decimal(DECIMAL_DIGITS, min(int(places or 0), DECIMAL_DIGITS))  # type: ignore[arg-type]
    decimals = values.cast(dtype, strict=False)
    exact = decimals.null_count() == values.null_count() and not (
        dtype.scale == DECIMAL_DIGITS and convert(values, dtype)[1].any()  # type: ignore[attr-defined]
    )
    if not exact:
        raise SourceError(
            f"{label}: column {values.name!r} has NaN, or a number of over {DECIMAL_DIGITS} "
            "digits. Round it, or cast it to text or float8, in a Query."
        )
    return decimals
