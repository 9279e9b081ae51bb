"""Finds the signs, in an answer's body and headers, that it is one page of several.

Names are split into words, so that `nextPageToken`, `next_page_token` and `X-Next-Page-Token` are
alike, and the words say what a value is: a way to the next page, a flag, or a count.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from clearwell.common.advice import Advice
from clearwell.common.errors import SourceError
from clearwell.connectors.remote.links import link_to

Kind = Literal["link", "token", "more", "last", "total", "page_count", "page_size", "partial"]

_DEPTH = 4
_VAGUE_KINDS = ("link", "token", "last", "page_size")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_RECORD_RANGE = re.compile(r"(?!bytes)(?:[a-z]+[ =])?(?:\d+-\d+|\*)/(\d{1,18})", re.IGNORECASE)

# Socrata cuts an answer at this many rows unless it is asked for more, and does not say so.
_SOCRATA_HEADER, _SOCRATA_PAGE_SIZE = "X-SODA2-Fields", 1000

_PARAMETER_OF_TOKEN = {"nextPageToken": "pageToken", "next_page_token": "page_token"}


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_RECORDS = _words(
    "data documents elements entries features hits items matches objects records results rows "
    "item record result row"
)
_FILLERS = _words("all available has is number num nb odata of pagination paging the")
_COUNTS = _words("count found matched total")
_UNFINISHED = _words("exceeded incomplete more partial remaining truncated")
_FINISHED = _words("complete done end final last")
_TOKENS = _words("after bookmark continuation continue cursor marker offset resumption scroll")
_TOKEN_PARTS = _words("end id key page token")
_PAGE_SIZES = tuple(map(_words, ("limit", "per page", "page size", "max results")))
# As in `next_update`, `next_run_at`, and the `nextSyncToken` that comes with a last page.
_NOT_PAGES = _words("at date due refresh release run scheduled sync time update")
_ENVELOPES = _words("info links meta metadata response")
_POSITIONS = _words("limit next offset page skip")
_KNOWN = (
    _RECORDS | _FILLERS | _COUNTS | _UNFINISHED | _FINISHED | _TOKENS | _TOKEN_PARTS | _POSITIONS
) | _words("current link pages per size url")


@dataclass(frozen=True)
class Clue:
    """Something that an answer says about its paging.

    Attributes:
        kind: What it is. "more" and "last" are flags whose value says whether more pages follow.
        name: Its path in the body, or the name of its header.
        value: Its value. Counts are integers, and flags booleans.
        in_header: Whether it is a header.
        vague: Whether its name, such as `total` or `stats.count`, is also usual for other things.
    """

    kind: Kind
    name: str
    value: Any
    in_header: bool = False
    vague: bool = False

    @property
    def described(self) -> str:
        """Its name, for a message."""
        return f"{self.name} header" if self.in_header else repr(self.name)

    @property
    def paging(self) -> str | dict[str, str]:
        """The `paging` option of `Api` that most likely leads on from it."""
        if self.name == _SOCRATA_HEADER:
            return {"style": "offset", "param": "$offset", "size_param": "$limit"}
        if self.kind == "link":
            return "link" if self.in_header else {"style": "link", "next": self.name}
        is_page_number = str(self.value).isdecimal() and "page" in _words_in(self.name)
        if self.kind == "page_count" or (self.kind == "token" and is_page_number):
            return "page"
        if self.kind == "token" and not self.in_header:
            param = _PARAMETER_OF_TOKEN.get(self.name.rpartition(".")[2], "cursor")
            return {"style": "cursor", "param": param, "next": self.name}
        return "offset"


def clues_in_headers(status: int, headers: Iterable[tuple[str, str]]) -> tuple[Clue, ...]:
    """Read what an answer's status and headers say about its paging."""
    clues: list[Clue] = []
    partial = status == 206
    for name, value in headers:
        if name.lower() == "content-range" and value.startswith("bytes"):
            partial = False  # missing bytes are a fault of the transfer
        if name.lower() == "link" and (link := link_to("next", [value])) is not None:
            clues.append(Clue("link", "Link", link, in_header=True))
        elif name.lower() == _SOCRATA_HEADER.lower():
            clues.append(Clue("page_size", _SOCRATA_HEADER, _SOCRATA_PAGE_SIZE, in_header=True))
        elif name.lower() == "content-range" and (records := _RECORD_RANGE.fullmatch(value)):
            clues.append(Clue("total", "Content-Range", int(records[1]), in_header=True))
        else:
            words = _WORD.findall(re.sub(r"^x-|(?<=total)(?=\w)", " ", name.lower()))
            if words and len(words[0]) <= 3 and words[0] not in _KNOWN:  # its maker's initials
                del words[0]
            meaning = _KNOWN.issuperset(words) and _meaning(frozenset(words), value)
            if meaning and meaning[0] != "page_size":  # in a header, a limit is mostly a quota
                clues.append(Clue(meaning[0], name.title(), meaning[1], in_header=True))
    if partial:
        clues.append(Clue("partial", "Content-Range", True, in_header=True))
    return tuple(clues)


def clues_in_body(envelope: Any) -> tuple[Clue, ...]:
    """Read what a JSON object says about its paging. Its arrays of records are not looked into."""
    clues = []
    for path, words, value in _named_values(envelope):
        if meaning := _meaning(words, value):
            kind, value = meaning
            vague = kind in _VAGUE_KINDS or words in ({"total"}, {"pages"})
            vague |= not _words_in(path.rpartition(".")[0]) <= _KNOWN | _ENVELOPES
            clues.append(Clue(kind, path, value, vague=vague))
    return tuple(clues)


def says_more(clues: Iterable[Clue]) -> bool | None:
    """Whether a flag says that more pages follow, or None if there is no such flag."""
    flags = [clue.value for clue in clues if clue.kind in ("more", "last")]
    return any(flags) if flags else None


def refuse_one_page_of_several(
    label: str, envelope: Any, count: int, header_clues: Iterable[Clue] | None, records: str = "."
) -> None:
    """Raise `SourceError` if a file is only a part of a longer answer.

    Args:
        label: What the message calls the file.
        envelope: As for `sign_of_more`.
        count: As for `sign_of_more`.
        header_clues: As for `sign_of_more`.
        records: The path of the records. A user who gives it for a saved file has it read as is.
    """
    if not (sign := sign_of_more(envelope, count, header_clues)):
        return
    advice = [Advice("To read all its pages from the API, with Api", {"paging": sign.paging})]
    if header_clues is None:
        advice.append(Advice("To take just these", {"records": records}))
    else:
        advice.append(Advice("To take just these, with Api", {"paging": "none"}))
    raise SourceError(
        f"{label} has only {count:,} of its records, going by its {sign.described}.",
        code="more_pages",
        advice=advice,
    )


def sign_of_more(envelope: Any, count: int, header_clues: Iterable[Clue] | None) -> Clue | None:
    """Find the best sign that an answer's records are not all that there are.

    Args:
        envelope: The JSON object around the records, or None if there is none.
        count: How many records the answer has.
        header_clues: What `clues_in_headers` gave, or None for a file that did not come over HTTP.
            In such a file a vague name counts only beside another that speaks of paging.
    """
    clues = [*(header_clues or ()), *clues_in_body(envelope)]
    if header_clues is None:
        names = _named_values(envelope)
        positions = {path for path, words, _ in names if words & _POSITIONS and words <= _KNOWN}
        clues = [clue for clue in clues if not clue.vague or positions - {clue.name}]
    return best_sign(clues, count)


def best_sign(clues: Sequence[Clue], count: int) -> Clue | None:
    """Pick the most useful of the clues that say that `count` records are not all."""
    # Some APIs give a cursor on their last page too, from which to read on later.
    is_last = says_more(clues) is False
    settled = is_last or any(clue.kind not in ("page_size", "partial") for clue in clues)
    tests: dict[Kind, Callable[[Any], Any]] = {
        "link": lambda link: link and not is_last,
        "token": lambda token: token and not is_last,
        "page_count": lambda pages: pages > 1,
        "total": lambda total: total > count,
        "more": bool,
        "last": bool,
        "page_size": lambda size: 0 < size == count and not settled,
        "partial": lambda _: not settled,
    }
    for kind, test in tests.items():
        for clue in clues:
            if clue.kind == kind and test(clue.value):
                return clue
    return None


def _meaning(words: frozenset[str], value: Any) -> tuple[Kind, Any] | None:
    """Say what a value is, by the words of its name and by its type."""
    if isinstance(value, str) and value.lower() in ("true", "false"):
        value = value.lower() == "true"
    if isinstance(value, bool):
        return _flag(words, value)
    if "next" in words:
        return None if words & _NOT_PAGES else _way_on(value)
    if words & _TOKENS and words <= _TOKENS | _TOKEN_PARTS | _FILLERS:
        # A number is where this page starts, and not where the next does.
        is_token = isinstance(value, str | dict) and value not in ("0", "", {})
        return _way_on(value) if is_token else None
    if isinstance(value, int | str) and re.fullmatch("[0-9]{1,18}", str(value)):
        return _count(words, int(value))
    return None


def _flag(words: frozenset[str], value: bool) -> tuple[Kind, bool] | None:
    if words & _NOT_PAGES:
        return None
    if "next" in words or "more" in words:
        return "more", value
    if words & _UNFINISHED and words <= _KNOWN | {"transfer"}:
        # That results are not truncated or incomplete does not say that no page follows.
        return ("more", True) if value else None
    if words & _FINISHED and words <= _FINISHED | _FILLERS | _RECORDS | {"page"}:
        return "last", not value
    return None


def _way_on(value: Any) -> tuple[Kind, Any]:
    is_link = isinstance(value, str) and value.startswith(("http://", "https://", "/", "?"))
    return ("link" if is_link else "token"), value


def _count(words: frozenset[str], number: int) -> tuple[Kind, Any] | None:
    meaningful = words - _FILLERS
    if meaningful - _COUNTS == {"pages"} or (
        "page" in meaningful and meaningful - {"page"} in ({"count"}, {"total"}, {"last"}, {"max"})
    ):
        return "page_count", number
    if meaningful in _PAGE_SIZES:
        return "page_size", number
    if meaningful - _RECORDS == {"more"} or (meaningful & _RECORDS and "remaining" in meaningful):
        return "more", number > 0
    counts = meaningful & _COUNTS or (meaningful and words & {"nb", "num", "number"})
    return ("total", number) if counts and meaningful <= _COUNTS | _RECORDS | {"size"} else None


def _named_values(
    node: Any, path: str = "", parent: frozenset[str] = frozenset(), depth: int = _DEPTH
) -> Iterator[tuple[str, frozenset[str], Any]]:
    """Give each member's path, the words that name it, and its value, innermost first."""
    for key, value in node.items() if isinstance(node, dict) and depth else ():
        inner_path, words = f"{path}.{key}".lstrip("."), _words_in(key)
        if words <= {"href", "link", "url", "value"}:  # as in `total.value` and `next.href`
            words |= parent
            words -= {"value"}
        if isinstance(value, list):
            for link in value[:20] if "links" in words else ():
                if isinstance(link, dict) and str(link.get("rel")).lower() == "next":
                    query = f"{inner_path}[?rel=='{link['rel']}'].href | [0]"
                    yield query, frozenset({"next"}), link.get("href", link)
            continue
        yield from _named_values(value, inner_path, words, depth - 1)
        if not (isinstance(value, dict) and not any(value.values())):
            yield inner_path, words, value


def _words_in(name: str) -> frozenset[str]:
    return frozenset(word.lower() for word in _WORD.findall(name))
