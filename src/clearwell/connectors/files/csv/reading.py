"""Reads a CSV file: finds its dialect, parses its blocks, and sets aside what is not data."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from itertools import chain, islice
from operator import add

import msgspec
import polars as pl

from clearwell.common import memory
from clearwell.common.wording import plural
from clearwell.connectors import Advice, Batch, ReadContext, ReadReport, SourceError
from clearwell.connectors.files import limits, text
from clearwell.connectors.files.csv.blocks import Parser
from clearwell.connectors.files.csv.dialect import find_dialect
from clearwell.connectors.files.csv.ending import refuse_if_truncated
from clearwell.connectors.files.csv.quoting import requoted
from clearwell.connectors.files.csv.segments import FIXES, Segment
from clearwell.connectors.files.csv.stray_quotes import swallowed_rows
from clearwell.connectors.files.layout.detection import SAMPLE_ROWS, sample_size
from clearwell.connectors.files.layout.fixes import with_full_advice
from clearwell.connectors.files.layout.footer import footer_size
from clearwell.connectors.files.layout.screening import NonData, RowScreen
from clearwell.connectors.files.options import Options, column_letters
from clearwell.connectors.files.unpacking import Part
from clearwell.tables.identity import LINE
from clearwell.tables.verbatim import Verbatim

_PHYSICAL_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_ENOUGH_BYTES = 1 << 20  # to find a dialect, if they make at least
_ENOUGH_LINES = 20
_COLUMNS_TO_A_BLOCK = 125  # a block of a wider file has too few rows to repay each column's cost
_MOST_BLOCKS_TOGETHER = 4
_REHEARSED_BYTES = 4 << 20
_UNNAMED = "unnamed"


class CsvFile:
    """One file, whose top has been read. Its records become text columns.

    Attributes:
        table: Its reading, whose parser also serves small files that are laid out alike.
    """

    def __init__(self, part: Part, options: Options) -> None:
        self._origin, self._options = part.origin, options
        self._source = _Replayable(text.blocks(part, options.encoding))
        try:
            self.table = CsvTable(part.origin, self._source, options)
        except SourceError as error:
            raise with_full_advice(error, options, self._rehearse) from None

    def batches(self, context: ReadContext) -> Iterator[Batch]:
        """Yield the rows, and then report what was skipped and what would fix the faults."""
        try:
            yield from self.table.batches(context.report)
        except SourceError as error:
            raise with_full_advice(error, self._options, self._rehearse) from None

    def _rehearse(self, options: Options) -> list[Advice]:
        if (blocks := self._source.all_if_small()) is None:
            return []
        report = ReadReport()
        for _ in CsvTable(self._origin, iter(blocks), options).batches(report):
            pass
        return report.advice


class _Replayable:
    """Blocks that are kept for another reading, as long as they are few."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = blocks
        self._kept: list[bytes] | None = []

    def __iter__(self) -> _Replayable:
        return self

    def __next__(self) -> bytes:
        block = next(self._blocks)
        if self._kept is not None:
            self._kept.append(block)
            if sum(map(len, self._kept)) > _REHEARSED_BYTES:
                self._kept = None
        return block

    def all_if_small(self) -> list[bytes] | None:
        while self._kept is not None and next(self, None) is not None:
            pass
        return self._kept


class CsvTable:
    """One reading of the blocks of a CSV file, under one set of options.

    Attributes:
        dialect: How it is written.
        head: The bytes above its first row.
        parser: Parses blocks of its rows.
        screen: Picks out the rows that are not data.
    """

    def __init__(self, origin: str, blocks: Iterator[bytes], options: Options) -> None:
        self._origin, self._options = origin, options
        if options.quoting:
            blocks = requoted(blocks, origin, options)
        top, lines = _top(blocks, sample_size(options))
        while lines[-2:] in ([b"\n"] * 2, [b"\r\n"] * 2):
            lines.pop()
        decoded = [text.decode(line, origin, number) for number, line in enumerate(lines, 1)]
        self.dialect = find_dialect(origin, decoded, options)
        self.head = b"".join(lines[: self.dialect.head_lines])
        self.parser = Parser(origin, self.dialect)
        self.screen = RowScreen(origin, self.dialect.layout)
        self._layout = self.dialect.layout
        together = min(self.dialect.width // _COLUMNS_TO_A_BLOCK, _MOST_BLOCKS_TOGETHER)
        together = int(together * memory.share_of_usual_sizes())  # a cap comes before speed
        self._blocks = _joined(chain(_after(top, len(self.head)), blocks), together or 1)
        self._subheaders = self.screen.subheaders()
        self._count = 0

    def batches(self, report: ReadReport) -> Iterator[Batch]:
        """Yield the rows. A block waits until enough records follow to rule out a footer."""
        waiting, end = footer_size(self._options), self._options.skip_from
        held: list[Segment] = []
        block = next(self._blocks, b"")
        while True:
            following = next(self._blocks, None)
            held.append(self._screened(self.parser.parse(block, last=following is None)))
            while sum(segment.count for segment in held[1:]) >= waiting:
                yield self._batch(self._without_strays(held.pop(0)))
            held = [segment for segment in held[:-1] if segment.count] + held[-1:]
            if end and self.parser.line > end:
                block = b""  # how the file ends no longer matters
                break
            if following is None:
                break
            block = following
        last = self._without_footer(reduce(add, held), waiting, block)
        batch = self._batch(self._without_strays(last, but_last=self._options.skip_footer == 0))
        report.skipped += self.parser.empty
        report.notes += self.screen.notes()
        if self._options.pad_rows and (padded := self.parser.short_rows.total()):
            report.notes.append(f"padded {plural(padded, 'short row')}")
        if trimmed := self.parser.trimmed:
            report.notes.append(f"cut empty cells off {plural(trimmed, 'long row')}")
        report.advice += self.screen.advice()
        yield batch

    def batch_of(
        self, rows: pl.DataFrame, origin: str, lines: pl.Series, parsed: Verbatim | None
    ) -> Batch:
        """Make a batch of the table's own columns, named. `parsed` gave just these rows."""
        named = self.own_columns(rows)
        named.columns = self._layout.names
        if parsed is None or named.width < self.dialect.width:
            return Batch(named, origin, lines)
        notation = msgspec.structs.replace(parsed.notation, names=tuple(self._layout.names))
        return Batch(named, origin, lines, parsed_from=Verbatim(named, parsed.text, notation))

    def own_columns(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Return parsed rows without the columns at either side of the table."""
        return pl.DataFrame(
            rows.get_columns()[self._layout.columns.start : self._layout.columns.stop]
        )

    def with_unnamed_values(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Return the parsed rows that have a value beside the table."""
        spare = [index for index in range(self.dialect.width) if index not in self._layout.columns]
        if not spare or self._options.column_range:
            return rows.clear()
        return rows.filter(pl.any_horizontal(pl.nth(spare).str.strip_chars() != ""))

    def _screened(self, segment: Segment) -> Segment:
        """Apply the rules that need no later rows."""
        self._count += segment.count
        if start := self._options.skip_from:
            segment = segment.before(start)
        segment = segment.without(NonData(list(self._options.skip_lines or ()), None))
        segment = segment.without(self._subheaders)
        rows = segment.rows
        if self.parser.empty:
            self.screen.refuse_second_table(self.own_columns(rows), rows[LINE])
        unnamed = self.with_unnamed_values(rows)[LINE].to_list()
        message = "has a value in a column with no header. Name every column with names="
        segment = segment.without(NonData(unnamed, message), _UNNAMED)
        segment = segment.without(self.screen.repeated_headers(self.own_columns(rows), rows[LINE]))
        if rows.height and self.parser.line - rows[LINE][0] > segment.count:
            segment = segment.without(swallowed_rows(rows, self.dialect, self.parser.line), "none")
        return segment

    def _without_strays(self, segment: Segment, *, but_last: bool = False) -> Segment:
        rows = segment.rows
        segment = segment.without(self.screen.page_artifacts(self.own_columns(rows), rows[LINE]))
        if not self._options.pad_rows and (short := segment.faults.filter(fix="pad")).height:
            rows = self.parser.padded(short)  # a page number has only one cell
            found = self.screen.page_artifacts(self.own_columns(rows), short["line"])
            segment = segment.without(found)
        rows = segment.rows[:-1] if but_last else segment.rows
        return segment.without(self.screen.subtotals(self.own_columns(rows), rows[LINE]))

    def _without_footer(self, segment: Segment, count: int, last_block: bytes) -> Segment:
        chosen = self._options.chosen_columns(range(limits.COLUMNS))
        last = [row.within(chosen) for row in segment.last(count).sample_rows()]
        last = [row for row in last if any(row.cells)]
        footer, found = self.screen.footer(last)
        if last and last_block[-1:] not in b"\r\n":
            refuse_if_truncated(self._origin, self.parser, segment, last[-1], footer, last_block)
        stated = self._layout.stated_rows
        if self._options.skip_footer != 0 and self._count < stated:
            raise SourceError(
                f"{self._origin} is cut short: it has {plural(self._count, 'row')}, and says above "
                f"its header that it has {stated:,}. Fetch it again.",
                code="truncated_file",
                advice=[Advice("If it is whole", {"skip_footer": 0})],
            )
        return segment.without(found)

    def _batch(self, segment: Segment) -> Batch:
        for fix in segment.faults["fix"].drop_nulls().unique(maintain_order=True):
            all_columns = {"column_range": f"A:{column_letters(self.dialect.width - 1)}"}
            self.screen.fixes.add(**(all_columns if fix == _UNNAMED else FIXES[fix]))
        batch = self.batch_of(segment.rows, self._origin, segment.rows[LINE], segment.parsed)
        return replace(batch, faults=segment.faults.drop("fix"))


def _top(blocks: Iterator[bytes], count: int) -> tuple[list[bytes], list[bytes]]:
    """Take the first blocks, and split off their lines as far as `count` that are not blank."""
    taken: list[bytes] = []
    lines: list[bytes] = []
    size, least = 0, count - SAMPLE_ROWS + _ENOUGH_LINES
    for block in blocks:
        taken.append(block)
        for found in _PHYSICAL_LINE.finditer(block):
            lines.append(found[0])
            size += len(found[0])
            count -= bool(found[0].strip(b",;|\t \r\n"))
            if not count or (size > _ENOUGH_BYTES and len(lines) > least):
                return taken, lines
    return taken, lines


def _joined(blocks: Iterator[bytes], count: int) -> Iterator[bytes]:
    while block := b"".join(islice(blocks, count)):
        yield block


def _after(blocks: list[bytes], skip: int) -> Iterator[bytes]:
    while blocks:
        block = blocks.pop(0)
        if skip < len(block):
            yield block[skip:]
        skip = max(skip - len(block), 0)
