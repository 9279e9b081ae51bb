"""The top of a table: its titles, its header and its units."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby, takewhile

from clearwell.connectors.files import limits
from clearwell.connectors.files.layout.records import (
    MISSING,
    Record,
    cell_at,
    glimpse,
    is_figure,
    is_note,
)
from clearwell.connectors.files.options import Options
from clearwell.errors import SourceError
from clearwell.tables.names import distinct
from clearwell.wording import plural

HEAD_RECORDS = 200
"""How many records, from the top, settle the header."""
_DETAIL_RECORDS = 30
_DATE = re.compile(r"\d[-/:]\d|\d\.\d\d?\.\d")
_YEAR = re.compile(r"(?:1[89]|2[01])\d\d")
_COUNT = re.compile(
    r"#? ?(?:total |number of )?(?:rows|records|(?:row|record)[ _]?count) ?[:= ] ?"
    r"([0-9]{1,9}|[0-9]{1,3}(?:[,. ][0-9]{3}){1,3})",
    re.I,
)
_USUAL_NAME = re.compile(
    r"(?:.*[\W_])?(?:id|name|date|code|type|title|description|category|status|city|country|state|"
    r"address|e-?mail|phone|value|notes?|comments?)s?",
    re.I,
)
_UNIT = re.compile(
    r"[(\[].*[)\]]|in .+|.{0,3}[%°$€£].{0,3}|[kmc]?(?:g|m[23²³]?|l|s|wh?)(?:/\w{1,3})?|"
    r"eur|usd|gbp|chf|units?|pcs|count|number|percent|years|days|hours|tonnes|y{4}-mm-dd",
    re.I,
)


@dataclass
class Layout:
    """What the top of a table settles."""

    header: int
    """The line on which the header starts, or 0 if there is none."""
    names: list[str]
    margin: int
    """How many empty columns stand to the left of the named ones."""
    figures: set[int]
    """The positions of the columns that hold numbers or dates."""
    faults: dict[int, str] = field(default_factory=dict)
    """The lines under the header that are not data, each with its message."""
    notes: list[str] = field(default_factory=list)
    stated_rows: int = 0
    """How many rows the details above the header say that there are."""

    @property
    def reach(self) -> int:
        """How many cells a row needs."""
        return self.margin + len(self.names)


def settle(origin: str, records: Sequence[Record], options: Options) -> Layout:
    """The layout of a table whose first records are these."""
    records = [each for each in records if each.line not in (options.skip_lines or ())]
    if not records and not (options.header is False and options.names):
        raise SourceError(f"{origin} is empty: it does not even have a header.")
    limits.check_columns(origin, max((len(each.cells) for each in records), default=0))
    if options.header is False:
        at, body = 0, records
        widths = Counter(len(each.cells) for each in body).most_common(1)
        header = Record(0, [""] * (len(options.names) or widths[0][0]))
    else:
        at = _header_at(origin, records, options.header)
        if options.header is None:
            at += _past_details(origin, records[at:])
        header, body = records[at], records[at + 1 :]
    margin, names = _names(origin, header, body, options)
    layout = Layout(header.line, names, margin, _figure_columns(body))
    if at:
        titles = _lines(range(records[0].line, header.line))
        layout.stated_rows = _stated_rows(records[:at])
        layout.notes.append(f"skipped {titles} above the header: {glimpse(records[0])}")
    if options.skip_lines:
        layout.notes.append(f"skipped {_lines(options.skip_lines)}, as told")
    if header.line and not options.names:
        layout.notes += _naming_notes(header, layout)
    if options.header is None:
        _refuse_data_as_header(origin, header, body, layout.figures)
    if header.line and options.skip_lines is None:
        layout.faults = _under_header(body, layout)
    return layout


def _stated_rows(titles: Sequence[Record]) -> int:
    counts = (_COUNT.fullmatch(" ".join(each.filled)) for each in titles)
    return next((int(re.sub(r"\D", "", each[1])) for each in counts if each), 0)


def _header_at(origin: str, records: Sequence[Record], given: int | bool | None) -> int:
    if given is True:
        return 0
    if given:
        at = next((at for at, each in enumerate(records) if each.line == given), None)
        if at is None:
            raise SourceError(f"{origin} has no row that starts on line {given}. Correct header=.")
        return at
    counts = sorted(len(each.filled) for each in records)
    usual = counts[len(counts) * 3 // 4]
    titles = list(takewhile(lambda each: _may_be_title(each, usual), records))
    at = len(titles)
    if at in (0, len(records)):
        return 0
    candidate, body = records[at], records[at + 1 :]
    # Only a row with as many cells as the rows below can be their header.
    padded = len(titles[-1].cells) >= candidate.reach and not _is_remark(titles[-1])
    if not _may_be_header(candidate, body[0] if body else candidate) or (
        padded and _is_like_rows(candidate, body)
    ):
        # The data starts here, so its header is sparse: the first row that leaves the margin.
        wide = (at for at, each in enumerate(titles) if each.reach > 1 and not is_note(each))
        return next(wide, 0)
    if any(map(_may_be_data, titles)):
        return 0
    title = titles[-1]
    plain = all(len(each.filled) == 1 or _is_remark(each) for each in titles)
    is_phrase = plain and len(title.filled[0].split()) > 1 and (at > 1 or len(candidate.filled) > 2)
    if (
        candidate.line > title.line + 1
        or _is_remark(title)
        or _names_columns(candidate, body)
        or (is_phrase and (at > 1 or not padded))
    ):
        return at
    if len(records[0].cells) >= candidate.reach and len(records[0].filled[0].split()) == 1:
        return 0  # a header with blank names
    raise _two_headers(origin, candidate, records[0])


def _is_like_rows(record: Record, body: Sequence[Record]) -> bool:
    """Whether a row without figures shows that it is data all the same."""
    figures = _figure_columns(body)
    over = [cell_at(record, at) for at in figures]
    if any(not MISSING.fullmatch(cell) for cell in over):
        return False
    rows = [each for each in body if each.cells != record.cells]  # a header may be repeated
    recurs = any(
        cell and any(cell_at(each, at) == cell for each in rows)
        for at, cell in enumerate(record.cells)
    )
    return recurs or any(over) or any(re.search(r"\w@\w|://", cell) for cell in record.cells)


def _names_columns(record: Record, body: Sequence[Record]) -> bool:
    """Whether it has words over figures, or the words or the case that names have."""
    if any(cell_at(record, at) for at in _figure_columns(body)):
        return True
    if any(map(_USUAL_NAME.fullmatch, record.filled)):
        return True
    rows = [" ".join(each.filled) for each in body[:20]]
    return any(
        case(" ".join(record.filled)) and not any(map(case, rows))
        for case in (str.islower, str.isupper)
    )


def _past_details(origin: str, records: Sequence[Record]) -> int:
    """How many records are export details that are too wide to be told by their width."""
    for at, candidate in enumerate(records[:-1][:_DETAIL_RECORDS]):
        if not at or any(map(is_figure, candidate.cells)) or candidate.cells == records[0].cells:
            continue
        above, body = records[:at], records[at + 1 :]
        figures = _figure_columns(body)
        if not _heads(candidate, body, figures):
            continue
        apart = candidate.line > above[-1].line + 1 and body[0].line == candidate.line + 1
        has_details = any(_is_remark(each) or any(map(is_figure, each.cells)) for each in above)
        has_data = any(_is_like(each, body[0], figures) for each in above)
        if apart and has_details and not has_data:
            return at
        several = at > 1 and len(figures) > 1 and not _is_units(above[1], body, figures)
        if apart or (has_details and not has_data and several):
            raise _two_headers(origin, candidate, records[0])
    return 0


def _heads(record: Record, body: Sequence[Record], figures: set[int]) -> bool:
    """Whether it is a full row, with a word of its own over each column of figures."""
    words = {at: cell_at(record, at) for at in figures}
    return (
        len(record.filled) >= max(len(body[0].filled), 2)
        and any(is_figure(cell_at(body[0], at)) for at in figures)
        and not any(map(MISSING.fullmatch, words.values()))
        and not any(cell_at(each, at) == word for each in body for at, word in words.items())
    )


def _is_like(record: Record, row: Record, figures: set[int]) -> bool:
    """Whether it has numbers where `row` has numbers, and dates where it has dates."""
    pairs = [(cell_at(record, at), cell_at(row, at)) for at in figures]
    given = [(cell, other) for cell, other in pairs if not MISSING.fullmatch(cell)]
    return bool(given) and all(
        is_figure(cell) and bool(_DATE.search(cell)) == bool(_DATE.search(other))
        for cell, other in given
    )


def _two_headers(origin: str, likely: Record, other: Record) -> SourceError:
    return SourceError(
        f"{origin} has its header on line {likely.line} ({glimpse(likely)}) or on line "
        f"{other.line} ({glimpse(other)}). Pass header={likely.line} or header={other.line}."
    )


def _may_be_title(record: Record, usual: int) -> bool:
    count = len(record.filled)
    return (usual > 1 and (count == 1 or count * 2 <= usual)) or _is_remark(record, usual)


def _is_remark(record: Record, usual: int = 0) -> bool:
    """Such as `# made by hand`, and `Exported:,2024-01-31`. A header may start with `#`, too."""
    first = record.filled[0]
    if first.endswith(":"):
        return not usual or (len(record.filled) <= 2 and not record.filled[-1].endswith(":"))
    return first.startswith(("#", "//")) and (not usual or len(record.filled) < usual)


def _may_be_header(record: Record, following: Record) -> bool:
    """Whether its only figures are periods: years or dates, over cells that are neither."""
    return all(
        any(
            kind(cell) and not kind(cell_at(following, at))
            for kind in (_YEAR.fullmatch, _DATE.search)
        )
        for at, cell in enumerate(record.cells)
        if is_figure(cell)
    )


def _may_be_data(record: Record) -> bool:
    first = record.filled[0]
    return is_figure(first) and not (_YEAR.fullmatch(first) or _DATE.search(first))


def _refuse_data_as_header(
    origin: str, header: Record, body: Sequence[Record], figures: set[int]
) -> None:
    pairs = [(cell_at(header, at), cell_at(body[0], at)) for at in figures]
    if not pairs or not all(is_figure(name) for name, _ in pairs):
        return
    if all(_YEAR.fullmatch(name) and not _YEAR.fullmatch(cell) for name, cell in pairs):
        return
    if all(bool(_DATE.search(name)) == bool(_DATE.search(cell)) for name, cell in pairs):
        raise SourceError(
            f"{origin} line {header.line} looks like data, not a header: {glimpse(header)}. "
            f"Pass header=False if the file has none, or header={header.line} if that is it."
        )


def _names(
    origin: str, header: Record, body: Sequence[Record], options: Options
) -> tuple[int, list[str]]:
    """The margin and the names. Columns at either side with no name and no values are left out."""
    if options.names:
        if not header.reach <= len(options.names) <= max(len(header.cells), header.reach):
            raise SourceError(
                f"{origin} has {header.reach} columns on line {header.line}, "
                f"but names= gives {len(options.names)}."
            )
        return 0, distinct(options.names)
    used = [
        at for at in range(len(header.cells)) if any(cell_at(each, at) for each in (header, *body))
    ]
    return used[0], distinct(header.cells[used[0] : used[-1] + 1])


def _naming_notes(header: Record, layout: Layout) -> list[str]:
    pairs = zip(header.cells[layout.margin :], layout.names, strict=False)
    made = [name for given, name in pairs if given != name]
    notes = [f"named blank or repeated headers {', '.join(made[:9])}"] if made else []
    if empty := len(header.cells) - len(layout.names):
        notes.append(f"left out {plural(empty, 'empty column')} with no header")
    return notes


def _figure_columns(body: Sequence[Record]) -> set[int]:
    """The columns whose cells are nearly all figures, away from the header."""
    rows = [each.cells for each in body[min(len(body) // 2, 20) :][:20]]
    found = set()
    for at in range(max(map(len, rows), default=0)):
        cells = [row[at] for row in rows if at < len(row) and not MISSING.fullmatch(row[at])]
        if cells and sum(map(is_figure, cells)) * 4 >= len(cells) * 3:
            found.add(at)
    return found


def _under_header(body: Sequence[Record], layout: Layout) -> dict[int, str]:
    """Units, and the rows of description that may follow them."""
    if len(body) < 2 or not _is_units(body[0], body[1:], layout.figures):
        return {}
    first = min(layout.figures)
    more = takewhile(
        lambda each: (
            not is_figure(cell_at(each, first))
            and not MISSING.fullmatch(cell_at(each, first))
            and first == layout.margin
        ),
        body[1:],
    )
    lines = [body[0].line, *(each.line for each in more)]
    message = (
        "looks like units or more of the header, not data. "
        f'Pass skip_lines="{_spans(lines)}" to skip it, '
        f"header={lines[0]} if it names the columns, or skip_lines=[] if it is data"
    )
    return dict.fromkeys(lines, message)


def _is_units(record: Record, rest: Sequence[Record], figures: set[int]) -> bool:
    over = {at: cell_at(record, at) for at in figures}
    if not any(over.values()) or any(map(is_figure, record.cells)):
        return False
    words = [cell for cell in over.values() if not MISSING.fullmatch(cell)]
    texts = [at for at in range(len(record.cells)) if at not in figures]
    if any(
        cell_at(each, at) == cell
        for each in rest[20:]
        for at, cell in over.items()
        if cell in words
    ):
        return False  # a word that stands for a missing value
    always = [at for at in texts if all(cell_at(each, at) for each in rest[:10])]
    if always and not any(record.cells[at] for at in texts):
        return True
    if words and all(map(_UNIT.fullmatch, words)):
        return True
    return len(rest) > 2 and len(words) > 1


def _spans(lines: Iterable[int]) -> str:
    """Such as `2-10,15`."""
    runs = groupby(enumerate(sorted(lines)), key=lambda pair: pair[1] - pair[0])
    spans = [[line for _, line in run] for _, run in runs]
    return ",".join(f"{each[0]}-{each[-1]}" if each[1:] else str(each[0]) for each in spans)


def _lines(lines: Iterable[int]) -> str:
    spans = _spans(lines)
    return f"line{'' if spans.isdigit() else 's'} {spans}"
