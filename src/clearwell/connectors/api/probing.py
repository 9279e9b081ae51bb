"""Finds out how an API pages, by trying the usual ways on it, for `clearwell init`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import chain, islice
from typing import Any, NamedTuple

from clearwell.connectors import ConnectorError, ReadContext, SourceError
from clearwell.connectors.api import documents
from clearwell.connectors.api.client import ApiClient
from clearwell.connectors.api.pages import Call, PageReader
from clearwell.connectors.api.paging import ByCursor, ByLink, ByNumber, ByOffset, Page, Paging
from clearwell.connectors.api.source import Api
from clearwell.connectors.remote import http, paging_signs
from clearwell.connectors.remote.retrying import RemoteError
from clearwell.tables import json

_LARGEST_PAGE_BYTES = 32 << 20
_JSON_OPENING = re.compile(rb"\s*([\[{]|$)")
_SAMPLE_PAGES = 3
_OFFSET_PARAMS = ("offset", "skip", "$offset", "$skip", "resultOffset", "startAt", "start")
_CURSOR_PARAMS = ("cursor", "after", "page_token", "pageToken")


class ApiSample(NamedTuple):
    """What an API has shown of itself.

    Attributes:
        options: `records` and `paging`, as `Api` needs them.
        records: Those of its first few pages.
        is_paged: Whether a way of paging was found.
    """

    options: dict[str, Any]
    records: list[Any]
    is_paged: bool


def sample_api(api: Api, context: ReadContext) -> ApiSample | None:
    """Read the first pages of `api`. Give None if its answer is a file, and no page of records.

    Raises:
        SourceError: If it cannot be read, or has more pages and no usual way leads to them.
    """
    call = Call(api.label, api.url, {}, None, api.records, Paging())
    with closing(ApiClient(api.url, api.connection, context)) as client:
        try:
            return _Probe(call, client).sample()
        except ConnectorError as error:
            raise client.source_error(error) from None


class _Probe:
    def __init__(self, call: Call, client: ApiClient) -> None:
        self._call, self._client = call, client

    def sample(self) -> ApiSample | None:
        first = self._client.with_retries(self._first_page)
        if first is None:
            return None
        call, paging = self._call, next(self._proved_pagings(first), None)
        if paging is None and (sign := paging_signs.best_sign(first.clues, first.read)):
            raise SourceError(
                f"{call.label} has more pages, going by its {sign.described}, and none of the "
                "usual parameters leads to them. Look up its paging, and give that to an Api.",
                code="paging_unknown",
            )
        options: dict[str, Any] = {} if call.records == "." else {"records": call.records}
        if paging is None:
            return ApiSample(options, first.records, is_paged=False)
        option = paging.option()
        options["paging"] = option if len(option) > 1 else option["style"]
        pages = islice(PageReader(replace(call, paging=paging), self._client), _SAMPLE_PAGES)
        return ApiSample(options, list(chain.from_iterable(pages)), is_paged=True)

    def _first_page(self) -> Page | None:
        call, content = self._call, bytearray()
        with self._client.open(call.first_url, None, http.quote_body) as response:
            for chunk in response.iter_bytes():
                content += chunk
                if len(content) > _LARGEST_PAGE_BYTES or not _JSON_OPENING.match(content):
                    return None
        try:
            document = json.loads(content)
        except ValueError:  # such as JSON Lines
            return None
        if isinstance(document, dict) and document.get("type") == "FeatureCollection":
            return None  # a File makes better rows of GeoJSON
        path = call.records or documents.likely_path(document, call.label)
        self._call = replace(call, records=path)
        records = documents.records_in(document, path, call.label)
        clues = paging_signs.clues_in_headers(response.status_code, response.headers.multi_items())
        clues += () if path == "." else paging_signs.clues_in_body(document)
        return Page(document, records, 1, len(records), clues)

    def _proved_pagings(self, first: Page) -> Iterator[Paging]:
        """Yield the ways that work, starting with those that records cannot shift under."""
        for clue in first.clues:
            if clue.kind == "link":
                yield ByLink(next=None if clue.in_header else clue.name)
        for cursor in _likely_cursors(first):
            following = cursor.after(first)
            if isinstance(following, dict) and _is_next(self._records(following), first.records):
                yield cursor
        for param in _OFFSET_PARAMS if first.read > 1 else ():
            if self._records({param: 1})[:1] == first.records[1:2]:
                yield ByOffset(param=param)
        one = self._records({"page": 1})
        if one == first.records and _is_next(self._records({"page": 2}), one):
            yield ByNumber(start=1)
        elif _is_next(one, first.records) and self._records({"page": 0}) == first.records:
            yield ByNumber(start=0)

    def _records(self, params: dict[str, Any]) -> list[Any]:
        """Ask for one page with these parameters too. An API that refuses them gives none."""
        try:
            return next(iter(PageReader(self._call.with_params(params), self._client)))
        except (RemoteError, SourceError) as error:
            if error.transient:
                raise
            return []


def _likely_cursors(first: Page) -> Iterator[ByCursor]:
    flags = (clue.name for clue in first.clues if clue.kind == "more" and clue.value is True)
    more = next((name for name in flags if documents.find(first.document, name) is True), None)
    for clue in first.clues:
        if clue.kind == "token" and not clue.in_header and isinstance(clue.value, str | int):
            name = clue.name.rpartition(".")[2]
            bare = name.removeprefix("next").removeprefix("_")
            for param in dict.fromkeys([bare[:1].lower() + bare[1:], name, *_CURSOR_PARAMS]):
                if param:
                    yield ByCursor(param=param, next=clue.name, more=more)
    last = "data[-1].id"
    if more and documents.find(first.document, last) is not documents.ABSENT:
        yield from (
            ByCursor(param=param, next=last, more=more) for param in ("starting_after", "after")
        )


def _is_next(records: list[Any], before: list[Any]) -> bool:
    """Tell whether a page has records, and none of those of the page before."""
    known = set(map(_identity, before))
    return bool(records) and known.isdisjoint(map(_identity, records))


def _identity(record: Any) -> str:
    return json.dumps(record.get("id", record) if isinstance(record, dict) else record)
