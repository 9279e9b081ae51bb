"""`sql`: a step written as a query, which DuckDB runs over the named tables."""

from __future__ import annotations

import functools
import glob
import json
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl

from clearwell.common import memory, settings
from clearwell.common.errors import DataError, DefinitionError, missing_extra, suggest
from clearwell.common.options import ColumnNames, column_names, named_options
from clearwell.model.scope import Scope
from clearwell.model.step import Columns, Step, WholeStep
from clearwell.steps.aggregation import query_aggregates
from clearwell.steps.tracing import by_key
from clearwell.tables.identity import data_columns, without_identity
from clearwell.tables.json import JSON
from clearwell.tables.names import distinct
from clearwell.tables.whole import WholeTable

THESE_ROWS = "self"

# A sum of integers is 128 bits wide, and would arrive as a decimal. Polars has no month intervals.
_PORTABLE = {"HUGEINT": "#{}::BIGINT", "INTERVAL": "epoch_us(#{})"}
_AGGREGATE_MACROS = {
    *("geomean", "geometric_mean", "wavg", "weighted_avg"),
    *("json_group_array", "json_group_object", "json_group_structure"),
}


class Sql(WholeStep):
    """One SELECT statement."""

    name = "sql"

    def __init__(self, query: str, key: Sequence[str], aggregates: bool | None = None) -> None:
        self.query = query
        self.key = key
        self._aggregates = aggregates

    @property
    def aggregates(self) -> bool:
        if self._aggregates is not None:
            return self._aggregates
        return query_aggregates(self.syntax_tree(), _aggregate_functions())

    def tables_needed(self, known: Sequence[str]) -> Sequence[str]:
        by_case = {name.casefold(): name for name in known}
        wanted = [name for name in self._table_names() if name.casefold() != THESE_ROWS]
        for name in wanted:
            if name.casefold() not in by_case:
                hint = suggest(name, [THESE_ROWS, *known])
                raise DefinitionError(
                    f"The query reads {name!r}, which no earlier table is called. {hint}"
                )
        self.extra_sources = list(dict.fromkeys(by_case[name.casefold()] for name in wanted))
        return self.extra_sources

    def columns_after(self, columns: list[str], tables: Mapping[str, Columns]) -> Columns:
        self.require(self.key, columns)
        return None

    def apply(self, table: WholeTable, scope: Scope) -> Iterator[pl.DataFrame]:
        yield from by_key(self.name, table, self._run(table, scope), self.key, scope)

    def _run(self, table: WholeTable, scope: Scope) -> Iterator[pl.DataFrame]:
        duckdb = _duckdb()
        tables = {name: scope.table(name) for name in self.extra_sources}
        if THESE_ROWS in map(str.casefold, self._table_names()):
            tables[THESE_ROWS] = table
        with (
            tempfile.TemporaryDirectory(dir=scope.scratch) as folder,
            duckdb.connect(config={"temp_directory": folder}) as connection,
        ):
            connection.execute("SET TimeZone = 'UTC'")
            if (cap := memory.cap()) is not None:  # past its limit, DuckDB works on disk
                connection.execute(f"SET memory_limit = '{cap // 2}B'")
            for index, (name, rows) in enumerate(tables.items()):
                _expose(connection, name, rows, Path(folder, f"{index}.parquet"))
            try:
                yield from self._fetch(connection, scope.context.variables)
            except (duckdb.BinderException, duckdb.CatalogException) as error:
                raise DefinitionError(
                    f"Phase {scope.phase!r}: the query is wrong. {error}"
                ) from None
            except (duckdb.Error, OSError) as error:
                raise DataError(
                    f"Phase {scope.phase!r}: the query failed. {scope.quote(str(error))}"
                ) from None

    def _fetch(self, connection: Any, variables: Mapping[str, Any]) -> Iterator[pl.DataFrame]:
        names = connection.extract_statements(self.query)[0].named_parameters
        if missing := sorted(set(names) - set(variables)):
            hint = suggest(missing[0], variables)
            raise DefinitionError(
                f"The query uses ${missing[0]}, and no variable is called that. {hint}"
            )
        values = {name: variables[name] for name in names}
        try:
            result = connection.sql(self.query, params=values)
        except (_duckdb().BinderException, _duckdb().CatalogException):
            connection.execute(self.query, values)  # which fails alike, and gives the line
            raise
        types = [str(column[1]) for column in result.description]
        headers = distinct(column[0] for column in result.description)
        picks = (_PORTABLE.get(kind, "#{}").format(at) for at, kind in enumerate(types, start=1))
        reader = result.project(", ".join(picks)).to_arrow_reader(settings.batch_rows(len(types)))
        for batch in chain([reader.schema.empty_table()], reader):
            frame = pl.DataFrame(batch.rename_columns(headers))
            yield pl.DataFrame(map(_restore, frame.get_columns(), types))

    def _table_names(self) -> list[str]:
        return list(_tables_read(self.syntax_tree(), frozenset()))

    def syntax_tree(self) -> Any:
        """Parse the query. Raises `DefinitionError` unless it is one SELECT."""
        parsed = _parsed(self.query)
        if parsed["error"] or len(parsed["statements"]) != 1:
            problem = parsed.get("error_message", "it must be a single statement")
            raise DefinitionError(
                f"The query {self.query.strip()[:60]!r} is not one SELECT: {problem}"
            )
        return parsed["statements"][0]


@functools.lru_cache(maxsize=64)
def _parsed(query: str) -> Any:
    with _duckdb().connect() as connection:
        (text,) = connection.execute("SELECT json_serialize_sql(?)", [query]).fetchone()
    return json.loads(text)


def _expose(connection: Any, name: str, rows: WholeTable, path: Path) -> None:
    """Make `rows` a view. A file, unlike a stream, can be scanned twice and in parallel."""
    if data_columns(rows.schema):
        without_identity(rows.lazy()).sink_parquet(path, compression="uncompressed")
        connection.read_parquet(glob.escape(str(path))).create_view(name)


def _restore(values: pl.Series, sql_type: str) -> pl.Series:
    if sql_type == "JSON" and values.dtype != JSON:
        return values.ext.to(JSON)
    return values.cast(pl.Duration("us")) if sql_type == "INTERVAL" else values


def _tables_read(tree: Any, own: frozenset[str]) -> Iterator[str]:
    """The tables named in a syntax tree, other than the query's `own`, which WITH defines."""
    if isinstance(tree, dict):
        tree = dict(tree)
        if tree.get("type") == "RECURSIVE_CTE_NODE":
            own |= {tree["cte_name"].casefold()}
        for defined in tree.pop("cte_map", {}).get("map", ()):
            # Inside its own definition, the name is still that of the table which it hides.
            yield from _tables_read(defined["value"], own)
            own |= {defined["key"].casefold()}
        if tree.get("type") == "BASE_TABLE" and tree["table_name"].casefold() not in own:
            yield tree["table_name"]
        tree = list(tree.values())
    for branch in tree if isinstance(tree, list) else ():
        yield from _tables_read(branch, own)


@functools.cache
def _aggregate_functions() -> frozenset[str]:
    query = "SELECT function_name FROM duckdb_functions() WHERE function_type = 'aggregate'"
    with _duckdb().connect() as connection:
        return (
            frozenset(name for (name,) in connection.execute(query).fetchall()) | _AGGREGATE_MACROS
        )


def _duckdb() -> Any:
    try:
        import duckdb
    except ImportError:
        raise missing_extra("duckdb", "A sql step") from None
    return duckdb


@named_options
def sql(query: str, *, key: ColumnNames = None, aggregates: bool | None = None) -> Step:
    """Replace the rows with the result of a SELECT in DuckDB's dialect.

    The rows of the result are numbered afresh, unless `key` says how to follow them.

    Args:
        query: The query. In it, `self` is the rows as they reach the step, any earlier table goes
            by its name, and `$name` is a run's variable, bound as a parameter.
        key: The columns that identify a row, by which each row keeps its file and line through the
            step.
        aggregates: Whether a row of the result depends on other rows. Pass False if it does not, so
            that the step may run on only the new rows of a source with a cursor.
    """
    return Sql(query, column_names(key), aggregates)
