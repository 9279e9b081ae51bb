"""Api: the records of a REST API, page after page."""

from __future__ import annotations

import copy
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import parse_qs, parse_qsl, urlencode

from clearwell.common.options import named_options
from clearwell.common.redaction import conceal_named
from clearwell.common.secret_names import names_secret
from clearwell.common.variables import fill
from clearwell.connectors import (
    Batch,
    ConnectorError,
    Cursor,
    DefinitionError,
    Finding,
    IncrementalOptions,
    Lineage,
    Lookback,
    ModeName,
    ReadContext,
    Source,
    SourceTable,
    url_origin,
)
from clearwell.connectors.api import templates
from clearwell.connectors.api.children import Child, table_names
from clearwell.connectors.api.connection import Connection
from clearwell.connectors.api.documents import checked_path
from clearwell.connectors.api.endpoints import Endpoint, checked_endpoints, parents_of
from clearwell.connectors.api.paging import Paging, PagingOptions, PagingStyle
from clearwell.connectors.api.sign_in import ApiKey, OAuth2, TokenFunction
from clearwell.connectors.api.since import Since
from clearwell.connectors.remote import urls
from clearwell.connectors.remote.access_options import AccessOptions
from clearwell.tables.names import table_name

if TYPE_CHECKING:
    import httpx

    from clearwell.connectors.api.pages import Call

_PAGE_SIZE_NAMES = ("limit", "per_page", "perPage", "page_size", "pageSize", "page[size]")
_PARENTS_IN_A_BATCH = 500  # their children are all in memory at once


class Api(Source):
    """Read the records of a JSON API, page after page.

    Args:
        url: The first page's URL, or the base URL of `endpoints`. `{name}` in it takes a run's
            variable.
        endpoints: Several endpoints, each a path or an `Endpoint`, by the names of their tables.
        records: The path to the records in each answer: keys joined by dots, or JMESPath.
        paging: How to get the next page: "link", "offset", "page", "cursor" or "none", or a dict of
            `PagingOptions`. By default, Link headers are followed.
        params: Query parameters. `{name}` in a value takes a run's variable.
        body: JSON to POST. Without it, requests are GETs.
        token: A bearer token, or a function that gives one and is called again when it expires.
            Like `auth` and `headers`, it goes to the server of `url` only.
        auth: `OAuth2`, `ApiKey`, any `httpx.Auth`, or a user and a password.
        headers: Further headers to send with each request.
        access: The time-out, retries and certificates, as a dict of `AccessOptions`.
        rate_limit: The most requests to send in a length of time, such as "10/s" or "100/15m".
        concurrency: The most requests to have under way at once.
        cursor: The field that only rises, by which later runs take only the new records.
        lookback: How far below the cursor's last value to look for late records.
        since_param: The query parameter by which the API leaves out older records.
        since_format: How to write a date or time for `since_param`: a `strftime` pattern, "unix" or
            "unix_ms". By default it is written as the records have it, which is also what `{since}`
            stands for in a pattern.
        until_param: The query parameter by which the API leaves out newer records.
        window: How much time to ask for at once, between `since_param` and `until_param`.
        skip_unchanged: Whether to skip a run whose records are as last loaded.
        lineage: Whether to add the columns `LOADTIME` and `SOURCE`, or two names for them.
    """

    @named_options
    def __init__(
        self,
        url: str,
        *,
        endpoints: Mapping[str, str | Endpoint] | None = None,
        records: str | None = None,
        paging: PagingStyle | PagingOptions | None = None,
        params: Mapping[str, Any] | None = None,
        body: object = None,
        token: str | TokenFunction | None = None,
        auth: tuple[str, str] | OAuth2 | ApiKey | httpx.Auth | None = None,
        headers: Mapping[str, str] | None = None,
        access: AccessOptions | None = None,
        rate_limit: str | None = None,
        concurrency: int = 8,
        cursor: Cursor | None = None,
        lookback: Lookback | None = None,
        since_param: str | None = None,
        since_format: str | None = None,
        until_param: str | None = None,
        window: str | timedelta | None = None,
        skip_unchanged: bool = False,
        lineage: bool | tuple[str, str] = False,
    ) -> None:
        if not isinstance(url, str) or not (urls.is_web(url) or url.startswith("{")):
            raise DefinitionError(
                f"Api takes an http:// or https:// URL, not {urls.shown(str(url))!r}."
            )
        self.url = url
        self.name: str | None = None
        self.children: Sequence[Child] = ()
        self.records = checked_path("records", records)
        self.paging = Paging.of(paging)
        self.params = dict(params or {})
        self.body: Any = body
        conceal_named({"params": self.params, "body": body})
        self.connection = Connection.of(token, auth, headers, access, rate_limit, concurrency)
        self.incremental = IncrementalOptions.of(cursor, lookback, skip_unchanged)
        self.since = Since.of(self.incremental, since_param, since_format, until_param, window)
        self.lineage = Lineage.of(lineage)
        self.endpoints = {} if endpoints is None else checked_endpoints(endpoints)
        if self.endpoints:
            if cursor is not None or body is not None:
                raise DefinitionError("With endpoints, give cursor and body to each Endpoint.")
            self.tables({})  # so that a mistake in one shows now
        elif self.paging.in_body and not isinstance(body, dict):
            raise DefinitionError(
                "Paging with in_body needs body=, a dict to put its parameters in."
            )

    def __repr__(self) -> str:
        return f"Api({urls.shown(self.url)!r})"

    @property
    def label(self) -> str:
        return urls.shown(self.url).partition("?")[0].split("://")[-1].rstrip("/")

    @property
    def origin(self) -> str:
        # How the pages are cut, and from when they are asked for, does not change the feed.
        ignored: set[str | None] = {*_PAGE_SIZE_NAMES, *self.paging.parameter_names}
        ignored |= {self.since.param, self.since.until_param}
        address, _, query = self.url.partition("#")[0].partition("?")
        given = [*parse_qsl(query, keep_blank_values=True), *self.params.items()]
        query = urlencode(
            [pair for pair in given if pair[0] not in ignored and pair[1] is not None]
        )
        body = _without_settings(self.body, ignored)
        return url_origin(f"{address}?{query}", {"body": body, "records": self.records})

    @property
    def table_name(self) -> str:
        """The name for a table that is given none."""
        return self.name or table_name(urls.file_name(self.url).removesuffix(".json")) or "data"

    def resolved(self, variables: Mapping[str, Any]) -> Self:
        resolved = copy.copy(self)
        resolved.url = fill(self.url, variables)
        resolved.params = templates.params_with_variables(self.params, variables)
        resolved.body = templates.body_with_variables(self.body, variables)
        resolved.children = [child.resolved(variables) for child in self.children]
        return resolved

    def tables(self, variables: Mapping[str, Any]) -> list[SourceTable]:
        parents = parents_of(self.endpoints)

        def children_of(parent: str) -> list[Child]:
            names = [name for name in parents if parents[name] == parent]
            return [self._child(name, children_of(name)) for name in names]

        tables = []
        for name in (name for name in parents if parents[name] is None):
            source, key = self._source_of(name), self.endpoints[name].key
            source.children = children_of(name)
            mode: ModeName = (
                "upsert" if key else "append" if source.incremental.column else "replace"
            )
            children = dict(table_names(source.children))
            tables.append(SourceTable(name, source, key, mode, children))
        return tables

    def _source_of(self, name: str) -> Api:
        """Make the source that reads one endpoint, with this one's options as its defaults."""
        endpoint = self.endpoints[name]
        source = Api(
            endpoint.url_below(self.url),
            records=endpoint.records or self.records,
            paging=self.paging.option() if endpoint.paging is None else endpoint.paging,
            params=self.params | endpoint.params,
            body=endpoint.body,
            cursor=endpoint.cursor,
            lookback=endpoint.lookback,
            since_param=endpoint.since_param,
            since_format=endpoint.since_format,
            until_param=endpoint.until_param,
            window=endpoint.window,
            skip_unchanged=self.incremental.skip_unchanged,
        )
        source.name, source.connection, source.lineage = name, self.connection, self.lineage
        return source

    def _child(self, name: str, children: list[Child]) -> Child:
        source = self._source_of(name)
        url, _, query = source.url.partition("?")
        params = parse_qs(query, keep_blank_values=True) | source.params
        empty_on = self.endpoints[name].empty_on
        return Child(
            name, url, params, source.body, source.records, source.paging, empty_on, children
        )

    def read(self, partition: Any, context: ReadContext) -> Iterator[Batch]:
        from clearwell.connectors.api.reading import EndpointReading

        context.report.stores_types = True
        context.report.uses_since = self.since.param is not None
        if self.children and self.incremental.column:
            context.report.notes.append(
                "children are called only for new or changed records, so a child that changes "
                "alone is not seen until a full refresh"
            )
        call = self._call()
        most_records = _PARENTS_IN_A_BATCH if self.children else None
        reading = EndpointReading(call, self.since, self.incremental, context, most_records)
        for batch in reading.batches(self.connection):
            yield self.lineage.add(batch, context, urls.shown(self.url)) if self.lineage else batch

    def check_reading(self, context: ReadContext) -> Iterator[Finding]:
        from clearwell.connectors.api.client import ApiClient
        from clearwell.connectors.api.pages import PageReader

        if getattr(self.connection.sign_in, "refresh_token", None):
            yield Finding("unchecked", "To sign in could use up its refresh token.")
            return
        call, access = self._call(), replace(self.connection.access, retries=0)
        connection = replace(self.connection, access=access)
        with closing(ApiClient(str(call.first_url), connection, context)) as client:
            try:
                next(iter(PageReader(call, client, None)), None)
            except ConnectorError as error:
                raise client.source_error(error) from None
        yield Finding("ok", "Its first page can be read.")
        if self.children:
            yield Finding("unchecked", "Its child endpoints were not called.")

    def complete(self, batch: Batch, context: ReadContext) -> Batch:
        if not self.children or batch.rows.is_empty():
            return batch
        from clearwell.connectors.api.child_calls import with_children
        from clearwell.connectors.api.client import ChildClient

        url = self._call().first_url
        client = ChildClient(str(url), self.connection, context)
        return with_children(batch, str(self.name), self.children, client, context)

    def _call(self) -> Call:
        from clearwell.connectors.api.pages import Call

        return Call(self.label, self.url, self.params, self.body, self.records, self.paging)


def _without_settings(body: Any, ignored: Collection[str | None], path: str = "") -> Any:
    """Take the secrets and the `ignored` paths out of a body, and order its keys."""
    if not isinstance(body, dict):
        return body
    return {
        name: _without_settings(body[name], ignored, f"{path}{name}.")
        for name in sorted(body, key=str)
        if not (names_secret(name) or f"{path}{name}" in ignored or name in _PAGE_SIZE_NAMES)
    }
