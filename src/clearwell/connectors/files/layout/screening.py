"""Picks out the rows of a table that are not data, alike for CSV files and sheets."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from clearwell.common.wording import plural
from clearwell.connectors import Advice
from clearwell.connectors.files.layout.detection import Layout
from clearwell.connectors.files.layout.fixes import Fixes
from clearwell.connectors.files.layout.footer import Footer, find_footer
from clearwell.connectors.files.layout.other_tables import SecondTableDetector
from clearwell.connectors.files.layout.page_artifacts import PageArtifactDetector
from clearwell.connectors.files.layout.sample import SampleRow
from clearwell.connectors.files.layout.totals import SubtotalDetector
from clearwell.connectors.files.options import line_spans
from clearwell.tables.values import to_text

_SUBTOTAL = (
    'looks like a subtotal, not data. Pass totals="skip" to leave out such rows, '
    'or totals="keep" if they are data'
)
_SKIP_OR_KEEP = 'Pass skip_lines="auto" to skip such lines, or skip_lines=[] if they are data'


class NonData(NamedTuple):
    """Some lines that are not data: row errors with this message or, with None, to be skipped."""

    lines: list[int]
    message: str | None


class RowScreen:
    """Screens one table, whose rows it is shown in order and with just their own columns."""

    def __init__(self, origin: str, layout: Layout) -> None:
        self._layout, self._options = layout, layout.options
        self._subtotals = SubtotalDetector(layout)
        self._page_artifacts = PageArtifactDetector(layout)
        sample = [*layout.header[-1:], *layout.body]
        self._second_table = SecondTableDetector(origin, sample, layout.columns, layout.options)
        self._notes: list[str] = []
        self._skipped = 0
        self.fixes = Fixes(layout.options)

    def subheaders(self) -> NonData:
        """Judge the units and the like under the header."""
        lines, fix = self._layout.subheaders, self._layout.subheader_fix
        if fix and not self._options.skips_non_data:
            self.fixes.add(**fix)
            return NonData(
                lines,
                f"looks like more of the header, not data. Pass header={fix['header']} to join "
                f'them, skip_lines="{line_spans(lines)}" to skip it, or skip_lines=[] '
                "if it is data",
            )
        spans = "auto" if self._options.one_of_many else line_spans(lines)
        return self._stray_lines(
            lines,
            f'looks like units or more of the header, not data. Pass skip_lines="{spans}" to skip '
            f"it, header={min(lines, default=0)} if it names the columns, or skip_lines=[] if it "
            "is data",
        )

    def repeated_headers(self, rows: pl.DataFrame, lines: pl.Series) -> NonData:
        """Find the copies of the header, as files that were joined have them."""
        found = lines.filter(self._repeat_header(rows)).to_list()
        return self._stray_lines(found, f"repeats the header. {_SKIP_OR_KEEP}")

    def page_artifacts(self, rows: pl.DataFrame, lines: pl.Series) -> NonData:
        """Find the heads and feet of pages."""
        found = lines.gather(self._page_artifacts.find(rows)).to_list()
        return self._stray_lines(
            found, f"looks like the head or foot of a page, not data. {_SKIP_OR_KEEP}"
        )

    def subtotals(self, rows: pl.DataFrame, lines: pl.Series) -> NonData:
        """Find the totals amid the rows."""
        found = lines.gather(self._subtotals.find(rows)).to_list()
        if self._options.totals == "skip" or not found:
            return NonData(found, None)
        self.fixes.add(totals="skip")
        return NonData(found, _SUBTOTAL)

    def refuse_second_table(self, rows: pl.DataFrame, lines: pl.Series) -> None:
        """Raise `SourceError` if another table starts among these rows."""
        self._second_table.check(rows, lines)

    def footer(self, last_rows: Sequence[SampleRow]) -> tuple[Footer, NonData]:
        """Judge the table's last rows."""
        rows = [row for row in last_rows if row.line not in self._layout.subheaders]
        footer = find_footer(rows, self._layout)
        self._notes += filter(None, [footer.note])
        if footer.kind is None:
            return footer, NonData(footer.lines, None)
        # A count would also cut the last rows off the files that have no footer.
        count = "auto" if self._options.one_of_many else len(footer.lines)
        self.fixes.add(skip_footer=count)
        literal = f'"{count}"' if isinstance(count, str) else count
        return footer, NonData(
            footer.lines,
            f"looks like {footer.kind}, not data. "
            f"Pass skip_footer={literal} to skip it, or skip_footer=0 if it is data",
        )

    def may_object_to(self, rows: pl.DataFrame) -> bool:
        """Tell whether any of these rows, which may come from several files, needs a close look."""
        return bool(
            self._repeat_header(rows).any()
            or self._subtotals.may_be_among(rows)
            or self._page_artifacts.find(rows)
        )

    def notes(self) -> list[str]:
        """List what the summary should say, once all rows have been shown."""
        skipped = f"skipped {plural(self._skipped, 'line')} of units, headers or page numbers"
        return [
            *self._layout.notes,
            *([skipped] if self._skipped else []),
            *self._notes,
            *self._subtotals.notes(),
        ]

    def advice(self) -> list[Advice]:
        """Return the options that would fix the row errors."""
        return self.fixes.advice()

    def _stray_lines(self, lines: list[int], message: str) -> NonData:
        if self._options.skips_non_data:
            self._skipped += len(lines)
            return NonData(lines, None)
        self.fixes.skip(lines)
        return NonData(lines, message)

    def _repeat_header(self, rows: pl.DataFrame) -> pl.Series:
        repeats = pl.Series([False]).new_from_index(0, rows.height)
        if len(self._layout.names) < 2 or self._options.skip_lines == frozenset():
            return repeats
        for header in self._layout.header:
            names = [header.cell(position) for position in self._layout.columns]
            # Not the first cell, which may start with a byte-order mark where files were joined.
            if not to_text(rows[:, 1]).eq_missing(names[1] or None).any():
                continue
            same = ~repeats
            for cells, name in zip(rows.get_columns(), names, strict=False):
                same &= to_text(cells).fill_null("").str.strip_chars('\ufeff" \t') == name
            repeats |= same
        return repeats
