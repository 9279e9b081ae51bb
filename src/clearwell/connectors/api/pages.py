"""Reads an API's pages in turn, and fails if it may not have had them all, once each."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import httpx

from clearwell.common.digests import digest
from clearwell.connectors import Advice, SourceError, StaleBookmark
from clearwell.connectors.api import documents
from clearwell.connectors.api.client import ApiClient
from clearwell.connectors.api.fetching import Fetcher, Request
from clearwell.connectors.api.paging import ByLink, ByNumber, ByOffset, NextPage, Page, Paging
from clearwell.connectors.api.tokens import SIGN_IN_FAILED
from clearwell.connectors.remote import http, paging_signs
from clearwell.connectors.remote.links import link_to
from clearwell.connectors.remote.paging_signs import Clue
from clearwell.connectors.remote.retrying import RemoteError
from clearwell.tables import json
from clearwell.tables.repeated_keys import loads_marked

_MOST_EMPTY_PAGES = 1000
_ODATA_CONTEXT = frozenset({"@odata.context", "@context"})
_ODATA_NEXT_LINKS = ("@odata.nextLink", "@nextLink")
_PAST_THE_END = (400, 404, 416, 422)
_NO_PAGE_ZERO = (*_PAST_THE_END, 500)
_EXPIRED = (*_PAST_THE_END, 403, 410)


@dataclass(frozen=True)
class Call:
    """What to ask an API, page after page. The attributes are `Api`'s."""

    label: str
    url: str
    params: dict[str, Any]
    body: Any
    records: str | None
    paging: Paging

    @cached_property
    def first_url(self) -> httpx.URL:
        """The URL with those of the parameters that have a value."""
        params = {name: value for name, value in self.params.items() if value is not None}
        return _with_params(http.parse(self.url), params)

    def with_params(self, params: dict[str, Any]) -> Call:
        """Make a copy that sends these parameters too."""
        return replace(self, params=self.params | params)


@dataclass(frozen=True)
class PageMark:
    """A page from which a reading can go on.

    It is asked for again, and must have the same records. If it has not, the records have shifted
    or the API's cursor has been used up, and going on would skip or repeat some.

    Attributes:
        request: Its URL, or its paging parameters.
        number: As in `Page`.
        read_before: How many records the pages before it have.
        records_digest: A digest of its own.
        records_path: Where they are in an answer.
        largest_page: The most records that any page so far has had.
    """

    request: str | dict[str, Any]
    number: int
    read_before: int
    records_digest: str
    records_path: str | None
    largest_page: int


class PageReader:
    """Iterates once over the records of each page. Raises `ConnectorError`.

    Args:
        call: What to ask for.
        client: Sends the requests.
        resumed: The page after which to go on, in place of the start.
        reads_ahead: Whether to fetch later pages in the client's threads.

    Attributes:
        records_path: Where the records are in an answer, once that is known.
        pages: How many pages have been read.
        read: How many records they have.
        total: How many there are in all, if the user has said where the API counts them.
    """

    def __init__(
        self,
        call: Call,
        client: ApiClient,
        resumed: PageMark | None = None,
        *,
        reads_ahead: bool = False,
    ) -> None:
        self._call, self._client, self._resumed = call, client, resumed
        self._label, self._paging, self._url = call.label, call.paging, call.first_url
        self._fetcher = Fetcher(client, reads_ahead=reads_ahead)
        self._asked_for: set[str] = set()
        self._largest_page = resumed.largest_page if resumed else 0
        self._empty_pages = 0
        self._first_count: int | None = None
        self._last_filled: tuple[str | dict[str, Any], Page] = ({}, Page(None, [], 0, 0))
        self.records_path = resumed.records_path if resumed else call.records
        self.pages = self.read = 0
        self.total: int | None = None

    def __iter__(self) -> Iterator[list[Any]]:
        mark = self._resumed
        page = Page(None, [], mark.number - 1, mark.read_before) if mark else self._last_filled[1]
        following: NextPage = mark.request if mark else {}
        while (request := following) is not None:
            try:
                document, response = self._answer(request)
                page = self._page(document, response, previous := page)
            except (RemoteError, SourceError) as error:
                if mark and _has_expired(error):
                    raise StaleBookmark("the API no longer gives the last saved page") from None
                if not self._means_the_end(error, page):
                    raise
                break
            if mark and _digest(page) != mark.records_digest:
                raise StaleBookmark("the last saved page has other records now")
            repeated = self._count_repeated(page, previous)
            following = self._after(page, response.url)
            self.pages, self.read = page.number, page.read
            if page.records:
                self._last_filled = request, page
            if not mark:
                yield page.records[repeated:]
            mark = None
        self._check_the_end(page, self._last_filled[1], self.total)

    def mark(self) -> PageMark:
        """Mark the last page that has had records."""
        request, page = self._last_filled
        read_before = page.read - len(page.records)
        return PageMark(
            request, page.number, read_before, _digest(page), self.records_path, self._largest_page
        )

    def _count_repeated(self, page: Page, previous: Page) -> int:
        """Count the records that new ones have pushed from the previous page into this one.

        Raises:
            SourceError: If records have gone, which pulls others back into pages that were read.
        """
        paging = self._paging
        if not isinstance(paging, ByOffset) or paging.total is False or not page.records:
            return 0
        stated = page.stated_total()
        count = paging.total_in(page, self._label) or (stated.value if stated else None)
        if count is None:
            return 0
        self._first_count = first = self._first_count or count
        if count < first:
            raise SourceError(
                f"{self._label} counted {first:,} records and then {count:,}, so its pages have "
                "shifted and may have skipped some. Run it again, or page by a cursor or a link.",
                code="pages_shifted",
                transient=True,
                advice=[Advice("If its count is a guess", {"paging": paging.option(total=False)})],
            )
        sizes = range(min(count - first, len(page.records)), 0, -1)
        return next((size for size in sizes if page.records[:size] == previous.records[-size:]), 0)

    def _after(self, page: Page, answered_url: httpx.URL) -> NextPage:
        """Find the way on from `page`, and start to fetch the pages that are known to follow."""
        paging = self._paging
        if page.number == 1:
            self._refuse_page_zero(page)
        if page.records:
            self.total = paging.total_in(page, self._label)
        if self.total is not None and page.read >= self.total:
            return None
        following = self._unless_repeated(paging.after(page), page)
        if isinstance(following, str):
            return str(answered_url.join(following))
        if following is not None and page.records and paging.total is not False:
            self._fetcher.expect(map(self._request, paging.upcoming(page, self.total)))
        return following

    def _request(self, page: str | dict[str, Any]) -> Request:
        url, body = self._url, self._call.body
        if isinstance(page, str):
            url = httpx.URL(page)
            if body is not None and not self._client.is_home(url):
                raise SourceError(
                    f"A next link of {self._label} leads to another server, {url.host}."
                )
        elif self._paging.in_body:
            body = _with_members(body, self._paging.first() | page)
        else:
            url = _with_params(url, self._paging.first() | page)
        return Request(url, None if body is None else json.dumps(body).encode())

    def _answer(self, page: str | dict[str, Any]) -> tuple[Any, httpx.Response]:
        request = self._request(page)

        def attempt() -> tuple[Any, httpx.Response]:
            content, response = self._fetcher.get(request)
            # A Link header leads on before the body has been parsed.
            follows_header = self._paging == ByLink(size=self._paging.size) and not request.body
            if follows_header and (link := link_to("next", response.headers.get_list("link"))):
                self._fetcher.expect([Request(response.url.join(link), None)])
            return self._client.parse_json(request.url, content, response, loads_marked), response

        return self._client.with_retries(attempt)

    def _page(self, document: Any, response: httpx.Response, previous: Page) -> Page:
        number = previous.number + 1
        label = self._label + (f" page {number}" if number > 1 else "")
        if response.status_code == httpx.codes.ACCEPTED:
            raise SourceError(
                f"{label} answered 202 Accepted, and has not made its records yet.", transient=True
            )
        if self.records_path is None:
            self.records_path = documents.likely_path(document, label)
        records = documents.records_in(document, self.records_path, label)
        documents.refuse_repeats_around(records, document, label)
        is_odata = isinstance(document, dict) and not _ODATA_CONTEXT.isdisjoint(document)
        if is_odata and (name := _cut_collection(records)):
            raise SourceError(
                f"{label} has only a part of the expanded collection {name!r} in a record. "
                "Read it by a child endpoint, in place of $expand.",
                code="more_pages",
            )
        # The JSON is compared too because, to Python, true is 1.
        same = records and records == previous.records
        if same and json.dumps(records) == json.dumps(previous.records):
            raise SourceError(
                f"{label} repeats the page before it. Check the name of the paging's param. If "
                "the API repeats its last page, give the path of its count as the paging's total."
            )
        self._largest_page = max(self._largest_page, len(records))
        headers = response.headers.multi_items()
        clues = paging_signs.clues_in_headers(response.status_code, headers)
        # In an answer that is one record, a field such as `next` is the record's own.
        if not (records and records[0] is document):
            clues += paging_signs.clues_in_body(document)
        return Page(document, records, number, previous.read + len(records), clues)

    def _means_the_end(self, error: RemoteError | SourceError, previous: Page) -> bool:
        """Whether this is only how the API answers for the page after its last."""
        paging = self._paging
        if not isinstance(error, RemoteError) or error.status not in _PAST_THE_END:
            return False
        if not isinstance(paging, ByOffset) or paging.expects_more(previous):
            return False
        is_short = len(previous.records) < self._largest_page
        counted = paging.is_last_by_count(previous)
        return counted or (error.status == 404 and is_short and isinstance(paging, ByNumber))

    def _refuse_page_zero(self, first: Page) -> None:
        """Starting at 1 would lose the first page of an API that counts from 0."""
        paging = self._paging
        if not isinstance(paging, ByNumber) or paging.start is not None:
            return
        try:
            document, _ = self._answer({paging.param: 0})
            records = documents.records_in(document, self.records_path or ".", self._label)
        except RemoteError as error:
            if error.status in _NO_PAGE_ZERO:
                return
            raise
        except SourceError as error:  # a complaint in place of records
            if error.code == SIGN_IN_FAILED:
                raise
            return
        if records and not any(record in first.records for record in records):
            raise SourceError(
                f"{self._label} has other records on page 0 than on page 1.",
                code="first_page_unknown",
                advice=[
                    Advice(f"If it counts from {start}", {"paging": paging.option(start=start)})
                    for start in (0, 1)
                ],
            )

    def _unless_repeated(self, following: NextPage, page: Page) -> NextPage:
        """Give `following`, or None if an empty page has only led back to itself."""
        if following is None:
            return None
        self._empty_pages = 0 if page.records else self._empty_pages + 1
        is_repeated = repr(following) in self._asked_for
        if is_repeated and not page.records:
            return None
        if is_repeated or self._empty_pages > _MOST_EMPTY_PAGES:
            raise SourceError(
                f"The pages of {self._label} go round in a circle, at page {page.number}."
            )
        self._asked_for.add(repr(following))
        return following

    def _check_the_end(self, last: Page, last_filled: Page, total: int | None) -> None:
        """Refuse to end while the API's own answers say that there is more."""
        paging = self._paging
        if total is not None:
            if last.read < total:
                raise self._ended_short(total, last, repr(paging.total))
            return
        if type(paging) is Paging:
            return
        if last.number == 1 and not paging.is_confirmed_by(last):
            if sign := paging_signs.best_sign(last.clues, last.read):
                raise self._has_more(
                    sign,
                    Advice("To read them all", {"paging": sign.paging}),
                    Advice("To read only the first page", {"paging": "none"}),
                )
            return
        if paging.total is False:
            return
        if paging.expects_more(last):
            flag = next(clue for clue in last.clues if clue.kind in ("more", "last", "page_count"))
            raise self._has_more(
                flag, Advice("If that is wrong", {"paging": paging.option(total=False)})
            )
        if (count := last_filled.stated_total()) and paging.falls_short(last, count.value):
            raise self._ended_short(count.value, last, count.described)

    def _has_more(self, sign: Clue, *advice: Advice) -> SourceError:
        return SourceError(
            f"{self._label} has more pages, going by its {sign.described}, and the paging has no "
            "way to them.",
            code="more_pages",
            advice=advice,
        )

    def _ended_short(self, total: int, last: Page, name: str) -> SourceError:
        return SourceError(
            f"{self._label} counts {total:,} records in its {name}, and its pages end after "
            f"{last.read:,}. It may limit how far it pages: ask for less at a time.",
            code="more_pages",
            advice=[Advice("If the count is wrong", {"paging": self._paging.option(total=False)})],
        )


def _with_params(url: httpx.URL, params: dict[str, Any]) -> httpx.URL:
    """With nothing to add the query stays as it was written, as a signed one must."""
    if not params:
        return url
    # Every server reads %20 as a space. Some, as of OData, take a plus sign for itself.
    return url.copy_with(query=str(url.params.merge(params)).replace("+", "%20").encode() or None)


def _with_members(body: Any, members: dict[str, Any]) -> Any:
    body = copy.deepcopy(body)
    for path, value in members.items():
        *parents, name = path.split(".")
        inner = body
        for parent in parents:
            inner = inner.setdefault(parent, {})
        inner[name] = value
    return body


def _cut_collection(value: Any) -> str | None:
    """Name an OData collection inside these records that has a next link of its own."""
    members = value.items() if isinstance(value, dict) else (("", item) for item in value)
    for name, member in members:
        if member and name.endswith(_ODATA_NEXT_LINKS) and not name.startswith("@"):
            return str(name.partition("@")[0])
        if isinstance(member, dict | list) and (found := _cut_collection(member)):
            return found
    return None


def _digest(page: Page) -> str:
    return digest(json.dumps(page.records))


def _has_expired(error: RemoteError | SourceError) -> bool:
    """Whether the API has refused a page that it gave before, or has complained in its place."""
    if isinstance(error, RemoteError):
        return error.status in _EXPIRED and not error.transient
    return not error.transient and error.code != SIGN_IN_FAILED
