"""Query: the result of a SQL query, as a source."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import Any, Self

from clearwell.common.options import named_options
from clearwell.common.redaction import redact
from clearwell.common.variables import fill
from clearwell.connectors import (
    Cursor,
    DefinitionError,
    Finding,
    IncrementalOptions,
    Lookback,
    ReadContext,
    SourceError,
    url_origin,
)
from clearwell.connectors.sql import urls
from clearwell.connectors.sql.cursors import wanted_ranges
from clearwell.connectors.sql.database import Database, Result
from clearwell.connectors.sql.parameters import with_variables
from clearwell.connectors.sql.reading import SqlSource


class Query(SqlSource):
    """Read the result of a query in the database's own SQL, which is run read-only.

    Args:
        url: The database's URL, or `profile:NAME`.
        sql: The query. `:name` in it takes a value from `parameters`, and `{name}` takes a run's
            variable. Both are bound, and never pasted in.
        parameters: The value of each `:name`. A list fills `IN (:ids)`.
        cursor: The column by which later runs read only the new rows, or `CursorOptions`.
        lookback: How far below the watermark to look for late rows, in place of the default.
        skip_unchanged: Whether to skip a run whose rows and code are as last loaded.
        lineage: Whether to add columns that say where and when each row was read.
    """

    @named_options
    def __init__(
        self,
        url: str,
        sql: str,
        parameters: Mapping[str, Any] | None = None,
        *,
        cursor: Cursor | None = None,
        lookback: Lookback | None = None,
        skip_unchanged: bool = False,
        lineage: bool | tuple[str, str] = False,
    ) -> None:
        super().__init__(url, IncrementalOptions.of(cursor, lookback, skip_unchanged), lineage)
        if not isinstance(sql, str) or not sql.strip():
            raise DefinitionError(f"A Query needs the text of a query, not {sql!r}.")
        if not isinstance(parameters, Mapping | None):
            raise DefinitionError("parameters is a dict, with a value for each :name in the query.")
        self.sql = sql
        self.parameters = dict(parameters or {})

    def __repr__(self) -> str:
        return f"Query({redact(self.url)!r}, {self.sql!r})"

    @property
    def label(self) -> str:
        return f"{urls.short_name(self.url)}:query"

    @property
    def origin(self) -> str:
        details = {f":{name}": value for name, value in self.parameters.items()}
        details["query"] = " ".join(self.sql.split())
        return f"{urls.origin_of(self.url)} {url_origin('query', details)}"

    @property
    def table_name(self) -> None:
        return None

    def resolved(self, variables: Mapping[str, Any]) -> Self:
        resolved = copy.copy(self)
        resolved.url = fill(self.url, variables)
        backslashes = urls.has_backslash_escapes(resolved.url)
        resolved.sql, bound = with_variables(self.sql, variables, backslashes=backslashes)
        resolved.parameters = self.parameters | bound
        return resolved

    def check_reading(self, context: ReadContext) -> Iterator[Finding]:
        try:
            with self.in_snapshot(None, context) as snapshot:
                described = snapshot.database.result_columns(self.sql, self.parameters)
        except SourceError as error:
            if error.transient:
                raise
            described = []
        if not described:
            # Not every query can be a subquery. A wrong one fails at once, as it would in a run.
            with closing(self.read(None, context)) as batches:  # type: ignore[type-var]
                next(batches, None)
            described = []
        columns = [column.name for column in described] or None
        yield self._with_lineage(Finding("ok", "The query is accepted.", columns=columns))

    def select(self, database: Database, partition: None, context: ReadContext) -> Result:
        if wanted_ranges(context, self.incremental):
            columns = database.result_columns(self.sql, self.parameters)
            where, bindings = self.cursor_filter(database, columns, context)
            if where:
                filtered = f"SELECT * FROM {database.subquery(self.sql)} q{where}"
                return database.read(filtered, self.parameters | bindings)
        return database.read(self.sql, self.parameters)
