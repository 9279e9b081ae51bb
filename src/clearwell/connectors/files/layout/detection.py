"""Turns a sample of a file's first rows into explicit options, and those into a `Layout`."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from clearwell.common.wording import plural, shortened
from clearwell.connectors import Advice, SourceError
from clearwell.connectors.files import limits
from clearwell.connectors.files.layout.first_row import may_be_row_of_words, role_of
from clearwell.connectors.files.layout.fixes import in_doubt
from clearwell.connectors.files.layout.header import table_start
from clearwell.connectors.files.layout.other_tables import (
    refuse_tables_side_by_side,
    second_table,
    second_table_error,
)
from clearwell.connectors.files.layout.sample import SampleRow, figure_columns
from clearwell.connectors.files.layout.subheaders import divides_header, joined_names, subheaders
from clearwell.connectors.files.options import Options, line_spans
from clearwell.tables.names import distinct, usable

SAMPLE_ROWS = 200
"""How many rows, from the top, settle the layout."""
_ROW_COUNT = re.compile(
    r"#? ?(?:total |number of )?(?:rows|records|(?:row|record)[ _]?count) ?[:= ] ?"
    r"([0-9]{1,9}|[0-9]{1,3}(?:[,. ][0-9]{3}){1,3})",
    re.I,
)


@dataclass
class Layout:
    """Where a table stands in its file.

    Attributes:
        options: Those that were given, with `header` made explicit.
        names: The names of the columns.
        columns: The positions of their cells in a row.
        figures: The positions of the cells that hold numbers or dates.
        header: The rows that give the names. There may be none.
        body: The first rows under the header.
        preamble: The titles and export details above the table.
        subheaders: The lines under the header that belong to it, and are not data.
        subheader_fix: The option that joins those to the header, if they hold names.
        notes: What was settled, for the summary.
    """

    options: Options
    names: list[str]
    columns: range
    figures: set[int]
    header: Sequence[SampleRow]
    body: Sequence[SampleRow]
    preamble: Sequence[SampleRow]
    subheaders: list[int] = field(default_factory=list)
    subheader_fix: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def lines_above_data(self) -> int:
        """How many lines the preamble and the header take."""
        top = self.header or self.preamble
        return max(top[-1].line, top[-1].last_line) if top else 0

    @property
    def stated_rows(self) -> int:
        """How many rows the preamble says that there are, or 0."""
        counts = (_ROW_COUNT.fullmatch(" ".join(row.filled)) for row in self.preamble)
        return next((int(re.sub(r"\D", "", count[1])) for count in counts if count), 0)


def sample_size(options: Options) -> int:
    """Say how many rows that are not empty `find_layout` needs."""
    skipped = options.skip_lines or ()
    first_kept = next(line for line in range(1, len(skipped) + 2) if line not in skipped)
    return SAMPLE_ROWS + max([first_kept - 1, *options.header_lines])


def find_layout(
    origin: str,
    sample: Sequence[SampleRow],
    options: Options,
    positions: Sequence[int] = range(limits.COLUMNS),
) -> Layout:
    """Find the layout of a table.

    Args:
        origin: What messages call the file.
        sample: Its first rows that are not empty.
        options: What the user has said. Nothing is detected that they settle.
        positions: The file's column for each cell of a row, if some empty ones were left out.

    Raises:
        SourceError: If the sample can be read in more than one way. Its advice has the choices.
    """
    limits.check_columns(origin, max((len(row.cells) for row in sample), default=0))
    chosen = options.chosen_columns(positions)
    rows = [row.within(chosen) for row in sample if not options.skips(row.line)]
    rows = [row for row in rows if any(row.cells)]
    if not rows and not (options.header is False and options.names):
        raise SourceError(f"{origin} is empty: it does not even have a header.", code="empty_file")
    start, header = _find_header(origin, rows, options)
    layout = _laid_out(origin, rows[:start], rows[start:], replace(options, header=header), chosen)
    if options.header is None and header is False:
        layout.notes.append(
            f"found no header, as line {rows[start].line} is like the rows below it, and named "
            f"the columns {layout.names[0]} and so on. names= gives them others"
        )
    if layout.header and options.skip_lines != frozenset():
        _find_subheaders(layout)
        if other := second_table(layout.header[-1], layout.body):
            raise second_table_error(origin, other, options)
    is_told = chosen or options.names or options.skip_lines == frozenset()
    if len(layout.header) == 1 and not (is_told or layout.subheader_fix):
        table = [*layout.header, *layout.body]
        refuse_tables_side_by_side(origin, table, layout.columns, positions)
    return layout


def _find_header(
    origin: str, rows: Sequence[SampleRow], options: Options
) -> tuple[int, tuple[int, ...] | bool]:
    """Return the index of the table's first row, and the value for the option `header`."""
    if options.header is False:
        return 0, False
    if options.header is True:
        return 0, (rows[0].line,)
    lines = [row.line for row in rows]
    for line in options.header_lines:
        if line not in lines:
            raise SourceError(
                f"{origin} has no row that starts on line {line}. Correct header=.",
                code="no_such_header",
            )
    if options.header_lines:
        return lines.index(options.header_lines[0]), options.header_lines
    start = table_start(origin, rows)
    first = rows[start]
    role = role_of(first, rows[start + 1 :])
    is_all_words = role == "header" and may_be_row_of_words(first, rows[start + 1 :], options)
    if role == "unclear" or is_all_words:
        headerless: dict[str, Any] = {"header": False}
        if start:
            headerless["skip_lines"] = line_spans({*(options.skip_lines or ()), *lines[:start]})
        choices = [
            Advice("If the file has no header", headerless),
            Advice("If that is its header", {"header": first.line}),
        ]
        raise in_doubt(
            f"{origin} line {first.line} may be data or a header: {first.excerpt}.",
            *(reversed(choices) if is_all_words else choices),
        )
    return start, role == "header" and (first.line,)


def _laid_out(
    origin: str,
    preamble: Sequence[SampleRow],
    table: Sequence[SampleRow],
    options: Options,
    chosen: range | None,
) -> Layout:
    """Apply options that leave nothing to detect."""
    header = [row for row in table if row.line in options.header_lines]
    body = [row for row in table if row.line > max(options.header_lines, default=0)]
    if header:
        cells = joined_names(header) if len(header) > 1 else header[0].cells
    else:
        widths = Counter(len(row.cells) for row in body).most_common(1)
        cells = [""] * (len(options.names) or widths[0][0])
    top = SampleRow(header[0].line if header else 0, cells)
    columns = _columns(origin, top, body, options, chosen)
    given = [top.cell(position) for position in columns]
    names = distinct(options.names or given)
    notes = []
    if preamble:
        skipped = _lines(line_spans(range(preamble[0].line, table[0].line)))
        notes.append(
            f"skipped {skipped} above the {'header' if header else 'rows'}: {preamble[0].excerpt}"
        )
    if options.skip_lines or options.skip_from:
        skipped = _lines(shortened(line_spans(options.skip_lines or (), options.skip_from), 60))
        notes.append(f"skipped {skipped}")
    if header and not options.names:
        if made := [name for cell, name in zip(given, names, strict=True) if usable(cell) != name]:
            notes.append(f"named blank or repeated headers {', '.join(made[:9])}")
        if chosen is None and (empty := len(cells) - len(names)):
            notes.append(f"left out {plural(empty, 'empty column')} with no header")
    figures = figure_columns(body).intersection(columns)
    return Layout(options, names, columns, figures, header, body, preamble, notes=notes)


def _columns(
    origin: str,
    header: SampleRow,
    body: Sequence[SampleRow],
    options: Options,
    chosen: range | None,
) -> range:
    """Find the table's columns. Those at either side with no name and no values are left out."""
    if options.names:
        start = chosen.start if chosen else 0
        columns = range(start, start + len(options.names))
        if header.line and not header.extent <= columns.stop <= len(header.cells):
            raise SourceError(
                f"{origin} has {header.extent - start} columns on line {header.line}, "
                f"but names= gives {len(options.names)}.",
                code="wrong_names",
            )
        return columns
    if chosen:
        return range(chosen.start, min(chosen.stop, max(len(row.cells) for row in (header, *body))))
    used = [
        position
        for position in range(len(header.cells))
        if any(row.cell(position) for row in (header, *body))
    ] or [0]
    return range(used[0], used[-1] + 1)


def _find_subheaders(layout: Layout) -> None:
    header, options = layout.header[-1], layout.options
    if not layout.body:
        return
    if any(header.line < line < layout.body[0].line for line in options.skip_lines or ()):
        return  # the user has said which they are
    rows = subheaders(header, layout.body, layout.figures)
    layout.subheaders = [row.line for row in rows]
    if rows and divides_header(header, rows[0], layout.figures) and not options.names:
        layout.subheader_fix = {"header": [*options.header_lines, *layout.subheaders]}


def _lines(spans: str) -> str:
    if spans.endswith("-"):
        return f"lines {spans[:-1]} to the end"
    return f"line{'' if spans.isdigit() else 's'} {spans}"
