"""The ways in which an API leads from one page to the next."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal, NamedTuple, Required, TypedDict, cast

from clearwell.common.errors import suggest
from clearwell.common.options import one_of, refuse_unknown, whole_number
from clearwell.connectors import DefinitionError, SourceError
from clearwell.connectors.api.documents import ABSENT, checked_path, find
from clearwell.connectors.remote.paging_signs import Clue, says_more

PagingStyle = Literal["link", "offset", "page", "cursor", "none"]


class PagingOptions(TypedDict, total=False):
    """Say how an API leads from one page to the next, as `paging=`.

    Attributes:
        style: Whether the next page is found by a "link", an "offset", a "page" number or a
            "cursor". With "none" there is only one page.
        size: The page size to ask for.
        size_param: The parameter that takes `size`. By default it is `limit`, or `per_page` for
            the style "page".
        total: The path of the count of all records. The reading stops there, and fails short of
            it. False is for an API whose counts are wrong.
        in_body: Whether to send the paging parameters in the JSON body.
        param: The parameter that takes the offset, page or cursor. By default it is called as the
            style is.
        start: The first offset or page.
        next: The path of the next page's URL or cursor in each answer.
        more: For the style "cursor", the path of a flag that says whether more pages follow.
    """

    style: Required[PagingStyle]
    size: int
    size_param: str
    total: str | Literal[False]
    in_body: bool
    param: str
    start: int
    next: str
    more: str


class Page(NamedTuple):
    """One answer, and how far the reading has come with it.

    Attributes:
        document: The whole answer.
        records: Its records.
        number: Its place among the pages that have been read, from 1.
        read: How many records it and the pages before it have.
        clues: What its headers and its body say about paging.
    """

    document: Any
    records: list[Any]
    number: int
    read: int
    clues: tuple[Clue, ...] = ()

    def stated_total(self) -> Clue | None:
        """Find its count of all records, if it has one whose name leaves no doubt."""
        totals = (clue for clue in self.clues if clue.kind == "total" and not clue.vague)
        return max(totals, key=lambda clue: clue.value, default=None)

    def stated_page_count(self) -> int | None:
        """Find its count of all pages, if it has one."""
        return next((clue.value for clue in self.clues if clue.kind == "page_count"), None)


NextPage = str | dict[str, Any] | None
"""How to get the next page: by a URL, or by these parameters. None if there is no next page."""


@dataclass(frozen=True, kw_only=True)
class Paging:
    """One page only. Each subclass is a style, and its fields are the options of that style.

    Attributes:
        size: The page size to ask for.
        size_param: The parameter that takes `size`.
        total: The path of the count of all records. The reading stops there, and fails short of
            it. False turns off the check against whatever counts the API gives.
        in_body: Send the parameters in the JSON body, where a dot in a name leads into an object.
    """

    size: int | None = None
    size_param: str = "limit"
    total: str | Literal[False] | None = None
    in_body: bool = False

    @staticmethod
    def of(option: Any) -> Paging:
        """Build one from a style's name, or a dict of `style` and options. None means `link`."""
        given = dict(option) if isinstance(option, Mapping) else {"style": option}
        style = given.pop("style", None)
        if style is None and isinstance(option, Mapping):
            raise DefinitionError(f"paging needs a style. {suggest('', _STYLES)}")
        style = "link" if style is None else style or "none"
        kind = _STYLES[one_of("paging", style, _STYLES)]
        refuse_unknown(f"{style} paging", given, [field.name for field in fields(kind)])
        for name, value in given.items():
            if name in ("next", "more") or (name == "total" and value is not False):
                given[name] = checked_path(name, value)
            elif name in ("size", "start"):
                whole_number(f"The {name} of paging", value, least=1 if name == "size" else 0)
        return kind(**given)

    def option(self, **changes: Any) -> PagingOptions:
        """Write it as the `paging` option that a user would give, with some changes."""
        style = next(name for name, kind in _STYLES.items() if kind is type(self))
        defaults = vars(type(self)())
        given = {name: value for name, value in vars(self).items() if value != defaults[name]}
        return cast("PagingOptions", {"style": style, **given, **changes})

    @property
    def parameter_names(self) -> set[str]:
        """The names of the parameters that it sends."""
        return {self.size_param, getattr(self, "param", self.size_param)}

    def first(self) -> dict[str, Any]:
        """Give the parameters of the first request. Later ones have them too, unless by a link."""
        return {self.size_param: self.size} if self.size else {}

    def after(self, page: Page) -> NextPage:
        """Give the way on from `page`."""
        return None

    def upcoming(self, page: Page, total: int | None) -> Iterator[dict[str, Any]]:
        """Yield the parameters of the pages after `page`, as far as the API's count foretells them.

        Args:
            page: A page that has records.
            total: The count of all records, if the user has said where to find it.
        """
        return iter(())

    def is_confirmed_by(self, first: Page) -> bool:
        """Whether the first page shows that this is the API's own way of paging."""
        return True

    def expects_more(self, page: Page) -> bool:
        """Whether `page` says outright that more follow it."""
        return bool(says_more(page.clues))

    def falls_short(self, last: Page, total: int) -> bool:
        """Whether a reading that ends at `last` has missed some of `total` records."""
        return last.read < total

    def total_in(self, page: Page, label: str) -> int | None:
        """Find how many records there are in all, if the user has said where to look."""
        if not self.total:
            return None
        total = find(page.document, self.total)
        if not str(total).isdecimal():
            raise SourceError(f"{label} has no count of its records at {self.total!r}.")
        return int(total)


@dataclass(frozen=True, kw_only=True)
class ByLink(Paging):
    """The next page's URL is in the Link header, or in the answer at `next`."""

    next: str | None = None

    def after(self, page: Page) -> NextPage:
        if self.next is None:
            links = (clue.value for clue in page.clues if clue.kind == "link" and clue.in_header)
            return next(links, None) or None
        link = find(page.document, self.next)
        if link is ABSENT or not link:
            return None
        if not isinstance(link, str):
            raise SourceError(f"The next link at {self.next!r} is not a URL. Give a longer path.")
        return link

    def is_confirmed_by(self, first: Page) -> bool:
        return self.next is not None and find(first.document, self.next) is not ABSENT


@dataclass(frozen=True, kw_only=True)
class ByOffset(Paging):
    """A short page is not the end, since a server may cap `size` without saying so."""

    param: str = "offset"
    start: int | None = 0

    @property
    def base(self) -> int:
        """The value of `param` for the first page."""
        return 1 if self.start is None else self.start

    def first(self) -> dict[str, Any]:
        return super().first() | {self.param: self.base}

    def after(self, page: Page) -> NextPage:
        goes_on = page.records and not _says_last(page)
        return {self.param: self.base + page.read} if goes_on else None

    def upcoming(self, page: Page, total: int | None) -> Iterator[dict[str, Any]]:
        offsets = range(self.base + page.read, _count(page, total), len(page.records))
        return ({self.param: offset} for offset in offsets)

    def falls_short(self, last: Page, total: int) -> bool:
        return self.base <= 1 and last.read < total  # a later start leaves records out on purpose

    def is_last_by_count(self, page: Page) -> bool:
        """Whether the API's own count says that the reading has all the records."""
        total = page.stated_total()
        return total is not None and 0 < total.value <= page.read


@dataclass(frozen=True, kw_only=True)
class ByNumber(ByOffset):
    """Pages are counted from `start`, or else from 1 once page 0 has proved to add nothing."""

    param: str = "page"
    start: int | None = None
    size_param: str = "per_page"

    def after(self, page: Page) -> NextPage:
        # A page can be empty because the API filters its records after it has paged them.
        goes_on = self.expects_more(page) or (page.records and not _says_last(page))
        return {self.param: self.base + page.number} if goes_on else None

    def upcoming(self, page: Page, total: int | None) -> Iterator[dict[str, Any]]:
        by_records = page.number + math.ceil((_count(page, total) - page.read) / len(page.records))
        last = (page.stated_page_count() or by_records) - max(self.base - 1, 0)
        return ({self.param: self.base + number} for number in range(page.number, last))

    def expects_more(self, page: Page) -> bool:
        flag = says_more(page.clues)
        return self._pages_so_far(page) < (page.stated_page_count() or 0) if flag is None else flag

    def is_last_by_count(self, page: Page) -> bool:
        return (
            super().is_last_by_count(page) or self._pages_so_far(page) == page.stated_page_count()
        )

    def _pages_so_far(self, page: Page) -> int:
        return page.number + max(self.base - 1, 0)


@dataclass(frozen=True, kw_only=True)
class ByCursor(Paging):
    """Each answer has at `next` a token to send back, until it has none or `more` is false."""

    param: str = "cursor"
    next: str = "next_cursor"
    more: str | None = None

    def after(self, page: Page) -> NextPage:
        more = self.more and find(page.document, self.more)
        if more is ABSENT:
            raise SourceError(f"Page {page.number} has nothing at {self.more!r}. Check that path.")
        token = find(page.document, self.next)
        if token is ABSENT or token is None or token == "" or token is False:
            if more:
                raise SourceError(
                    f"Page {page.number} says that there are more, and has no cursor at "
                    f"{self.next!r}. Check that path."
                )
            return None
        return {self.param: token} if more or not self.more else None

    def is_confirmed_by(self, first: Page) -> bool:
        return bool(self.more) or find(first.document, self.next) is not ABSENT

    def expects_more(self, page: Page) -> bool:
        return bool(find(page.document, self.more)) if self.more else super().expects_more(page)


def _count(page: Page, total: int | None) -> int:
    stated = page.stated_total()
    return total or (stated.value if stated else 0)


def _says_last(page: Page) -> bool:
    """Whether a flag says that no page follows, or else every way to a next page is empty."""
    if (more := says_more(page.clues)) is not None:
        return not more
    ways_on = [clue for clue in page.clues if clue.kind in ("link", "token")]
    return bool(ways_on) and not any(clue.value for clue in ways_on)


_STYLES: dict[str, type[Paging]] = {
    "none": Paging,
    "link": ByLink,
    "offset": ByOffset,
    "page": ByNumber,
    "cursor": ByCursor,
}
