"""Endpoint: one of the several that an `Api` can read, and how they depend on each other."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

from clearwell.common.errors import suggest
from clearwell.common.options import ColumnNames, column_names, listed, named_options, whole_number
from clearwell.connectors import Cursor, DefinitionError, Lookback
from clearwell.connectors.api.paging import PagingOptions, PagingStyle
from clearwell.connectors.api.templates import endpoints_named_in


class Endpoint:
    """Describe one endpoint of an `Api`, whose records become one table.

    With `{orders.id}` in its path, parameters or body, it is a child of the endpoint `orders`, and
    is called for each of that one's records.

    Args:
        path: Where it is, below the `Api`'s URL.
        key: The fields that identify a record. An endpoint that has children needs it.
        records: The path to the records in each answer. By default it is the `Api`'s.
        paging: How to get the next page. By default it is the `Api`'s way.
        params: Query parameters, which are added to the `Api`'s.
        body: JSON to POST. Without it, requests are GETs.
        empty_on: For a child, the HTTP statuses, such as 404, that mean that it has no records.
        cursor: The field that only rises, by which later runs take only the new records. A child
            has none, as it is called for the parents that are new.
        lookback: How far below the cursor's last value to look for late records.
        since_param: The query parameter by which the API leaves out older records.
        since_format: How to write a date or time for `since_param`: a `strftime` pattern, "unix" or
            "unix_ms". By default it is written as the records have it, which is also what `{since}`
            stands for in a pattern.
        until_param: The query parameter by which the API leaves out newer records.
        window: How much time to ask for at once, between `since_param` and `until_param`.
    """

    @named_options
    def __init__(
        self,
        path: str,
        *,
        key: ColumnNames = None,
        records: str | None = None,
        paging: PagingStyle | PagingOptions | None = None,
        params: Mapping[str, Any] | None = None,
        body: object = None,
        empty_on: int | Sequence[int] | None = None,
        cursor: Cursor | None = None,
        lookback: Lookback | None = None,
        since_param: str | None = None,
        since_format: str | None = None,
        until_param: str | None = None,
        window: str | timedelta | None = None,
    ) -> None:
        if not isinstance(path, str) or "://" in path.partition("?")[0]:
            raise DefinitionError("path is a path below the URL of the Api, such as 'orders'.")
        self.path, self.key = path, column_names(key)
        self.records, self.paging = records, paging
        self.params, self.body = dict(params or {}), body
        self.empty_on = [whole_number("empty_on", status, least=400) for status in listed(empty_on)]
        self.cursor, self.lookback = cursor, lookback
        self.since_param, self.since_format = since_param, since_format
        self.until_param, self.window = until_param, window

    def url_below(self, base_url: str) -> str:
        """Join its path to the `Api`'s URL, and keep the queries of both."""
        base, _, base_query = base_url.partition("#")[0].partition("?")
        path, _, query = self.path.partition("?")
        query = "&".join(filter(None, (base_query, query)))
        return f"{base.rstrip('/')}/{path.lstrip('/')}" + (f"?{query}" if query else "")


def checked_endpoints(given: Mapping[str, str | Endpoint]) -> dict[str, Endpoint]:
    """Check the `endpoints` of an `Api`, of which a plain text is a path."""
    if not isinstance(given, Mapping) or not given:
        raise DefinitionError(
            "endpoints is a dict of names and paths, such as {'orders': 'orders'}."
        )
    for name in given:
        if not (isinstance(name, str) and name.isidentifier()):
            raise DefinitionError(
                f"An endpoint names a table, so it is a plain word, not {name!r}."
            )
    return {
        name: endpoint if isinstance(endpoint, Endpoint) else Endpoint(endpoint)
        for name, endpoint in given.items()
    }


def parents_of(endpoints: Mapping[str, Endpoint]) -> dict[str, str | None]:
    """Find the parent of each endpoint, and check that it has the options for its place."""
    ancestors: dict[str, list[str]] = {}
    for name, endpoint in endpoints.items():
        named = endpoints_named_in([endpoint.path, endpoint.params, endpoint.body])
        if unknown := next((other for other in named if other not in ancestors), None):
            raise DefinitionError(
                f"The endpoint {name!r} takes a value from {unknown!r}, which is not an endpoint "
                f"before it. {suggest(unknown, ancestors) if ancestors else ''}".strip()
            )
        line = max(([*ancestors[other], other] for other in named), key=len, default=[])
        if not set(named) <= set(line):
            raise DefinitionError(
                f"The endpoint {name!r} takes values from {' and '.join(map(repr, named))}. It can "
                "take them only from one parent, and from the parents of that one."
            )
        ancestors[name] = line
        _check_options(name, endpoint, line, endpoints)
    return {name: line[-1] if line else None for name, line in ancestors.items()}


def _check_options(
    name: str, endpoint: Endpoint, ancestors: Sequence[str], endpoints: Mapping[str, Endpoint]
) -> None:
    if not ancestors:
        if endpoint.empty_on:
            raise DefinitionError(f"empty_on is for a child endpoint, and {name!r} is none.")
        return
    if endpoint.key or endpoint.cursor is not None:
        raise DefinitionError(
            f"The child endpoint {name!r} takes no key or cursor. Its rows are loaded, and "
            f"replaced, together with their record of {ancestors[0]!r}."
        )
    if not (top := endpoints[ancestors[0]]).key:
        raise DefinitionError(
            f"The endpoint {ancestors[0]!r} has the child {name!r}, so it needs the fields that "
            f"identify a record, as in Endpoint({top.path.partition('?')[0]!r}, key='id')."
        )
