"""Reads text whose columns each have a fixed number of characters."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

import polars as pl

from clearwell.common import settings
from clearwell.connectors import (
    FAULT_SCHEMA,
    Advice,
    Batch,
    DefinitionError,
    ReadContext,
    SourceError,
)
from clearwell.connectors.files import limits, text
from clearwell.connectors.files.layout.first_row import may_be_row_of_words
from clearwell.connectors.files.layout.sample import SampleRow
from clearwell.connectors.files.lines import numbered_lines
from clearwell.connectors.files.options import Options
from clearwell.connectors.files.unpacking import Part
from clearwell.tables.names import distinct

_FIGURE = re.compile(r"[-+$€£(.]?[0-9][^A-Za-z]*|\S*[0-9]{3,}\S*")
_RULE = r"^[\s+|]*[-=]{2}[-=\s+|]*$"
_SAMPLE_LINES = 1000
_SAMPLE_ROWS = 200


def read_fixed_width(
    part: Part, widths: Sequence[int] | None, options: Options, context: ReadContext
) -> Iterator[Batch]:
    """Yield the rows, whose cells are text without their padding."""
    if options.header_lines[1:] or options.skips_non_data or options.skip_footer == "auto":
        raise DefinitionError('Fixed-width text has a header of one line, and takes no "auto".')
    table = None
    for lines in _without_footer(_lines(part, options, context), int(options.skip_footer or 0)):
        if table is None and (
            lines.is_empty() or lines["line"][-1] < min(options.header_lines, default=0)
        ):
            continue
        table = table or _Table(part.origin, lines, widths, options, context)
        yield from table.batches(lines)
    if table is None:
        raise SourceError(f"{part.origin} has no header and no rows.", code="empty_file")


def _lines(part: Part, options: Options, context: ReadContext) -> Iterator[pl.DataFrame]:
    """Yield the `text` and `line` of those lines that are neither blank nor to be skipped."""
    first, lengths = 1, set[int]()
    for block in text.blocks(part, options.encoding):
        lines = numbered_lines(block, part.origin, first, context.report)
        if b"\f" in block:  # a printer's page break takes up no column
            lines = lines.with_columns(pl.col("text").str.strip_chars_start("\f"))
        texts = lines["text"]
        if block.endswith((b"\n", b"\r")):
            lengths.update(texts.tail(_SAMPLE_LINES).str.len_chars().unique())
        elif first > 2 and len(texts) and _looks_cut(texts[-1], lengths, options):
            raise SourceError(
                f"{part.origin} is cut short: its last line is shorter than those before it, and "
                "has no line break. Fetch it again.",
                code="damaged_file",
                advice=[Advice("If it is whole", {"skip_footer": 0})],
            )
        first += text.line_breaks(block)
        is_skipped = pl.col("line").is_in(list(options.skip_lines or ()))
        yield lines.filter(~is_skipped, pl.col("line") < (options.skip_from or first + 1))


def _looks_cut(last: str, lengths: set[int], options: Options) -> bool:
    """Say whether a last line falls short of the one length that all the others have."""
    return len(lengths) == 1 and len(last) < min(lengths) and options.skip_footer is None


def _without_footer(frames: Iterator[pl.DataFrame], count: int) -> Iterator[pl.DataFrame]:
    held = None
    for lines in frames:
        lines = lines if held is None else pl.concat([held, lines])
        end = max(len(lines) - count, 0)
        held = lines[end:] if count else None
        yield lines[:end]


class _Table:
    """The columns of one file, which are settled by its first lines."""

    def __init__(
        self,
        origin: str,
        top: pl.DataFrame,
        widths: Sequence[int] | None,
        options: Options,
        context: ReadContext,
    ) -> None:
        self._origin, self._report = origin, context.report
        top = top.filter(pl.col("line") >= min(options.header_lines, default=0))
        if not widths:
            raise _widths_needed(origin, top["text"].head(_SAMPLE_LINES).to_list())
        limits.check_columns(origin, len(widths))
        self._spans = list(pairwise(accumulate(widths, initial=0)))
        first, line = top.row(0)
        cells = self._cells_of(first)
        # A header's last name may well be longer than the values under it.
        cells[-1] = first[self._spans[-1][0] :].strip()
        below = [SampleRow(at, self._cells_of(text)) for text, at in top[1:_SAMPLE_ROWS].rows()]
        has_header = self._has_header(SampleRow(line, cells), below, options)
        self._header: str | None = first.rstrip() if has_header else None
        self._header_line: int = line if has_header else 0
        if options.names and len(options.names) != len(widths):
            raise DefinitionError(f"There are {len(options.names)} names for {len(widths)} widths.")
        self._names = distinct(options.names or (cells if has_header else [""] * len(cells)))

    def _cells_of(self, text: str) -> list[str]:
        return [text[start:end].strip() for start, end in self._spans]

    def _has_header(self, first: SampleRow, below: list[SampleRow], options: Options) -> bool:
        cells, line = first.cells, first.line
        if options.header is not None:
            return options.header is not False
        if any(map(_FIGURE.fullmatch, cells)) and (all(cells) or options.names):
            self._report.notes.append(f"found no header, as line {line} has figures")
            return False
        if all(cells) and not (options.names or may_be_row_of_words(first, below, options)):
            return True
        start = " ".join(filter(None, cells))[:80]
        raise SourceError(
            f"{self._origin} line {line} could be a title, the header or a row: {start!r}.",
            code="ambiguous_header",
            advice=[
                Advice("If it is the header, or else with the header's line", {"header": line}),
                Advice("If the file has no header", {"header": False}),
            ],
        )

    def batches(self, lines: pl.DataFrame) -> Iterator[Batch]:
        """Yield the rows of these lines. One that does not fit the widths is a fault."""
        lines = lines.filter(pl.col("line") > self._header_line)
        data = lines.filter(
            ~pl.col("text").str.contains(_RULE) | (pl.col("line") > self._header_line + 1)
        )
        self._report.skipped += len(lines) - len(data)
        width = self._spans[-1][1]
        trimmed = pl.col("text").str.strip_chars_end()
        problem = (
            pl.when(trimmed.str.len_chars() > width)
            .then(pl.lit(f"is longer than the {width} characters that the widths add up to"))
            .when(trimmed.str.contains("\t", literal=True))
            .then(pl.lit("has a tab, so its columns cannot be counted. Put spaces in its place"))
            .when((trimmed == pl.lit(self._header, pl.String)) | pl.col("text").str.contains(_RULE))
            .then(pl.lit("repeats the header, or is a rule. List its line in skip_lines="))
        )
        cells = [
            pl.col("text").str.slice(start, end - start).str.strip_chars()
            for start, end in self._spans
        ]
        columns = [
            cell.replace("", None).alias(name)
            for name, cell in zip(self._names, cells, strict=True)
        ]
        for some in data.iter_slices(settings.batch_rows(len(columns))) if len(data) else [data]:
            judged = some.with_columns(message=problem)
            faults = judged.drop_nulls("message").select("line", value="text", message="message")
            fitting = judged.filter(pl.col("message").is_null()) if faults.height else some
            yield Batch(
                fitting.select(columns), self._origin, fitting["line"], faults.cast(FAULT_SCHEMA)
            )


def _widths_needed(origin: str, lines: Sequence[str]) -> SourceError:
    """Make the error that offers the widths which the gaps in these lines suggest."""
    longest = min(max(map(len, lines)), limits.COLUMNS)
    used = "".join(
        "x" if "".join(characters).strip() else " "
        for characters in zip(*(line[:longest].ljust(longest) for line in lines), strict=True)
    )
    starts = [0, *(word.start() for word in re.finditer("x+", used))][2:]
    widths = [end - start for start, end in pairwise([0, *starts, longest])]
    purpose = "Check these against its description. If its columns are parted by its gaps"
    return SourceError(
        f"{origin} is fixed-width text, which does not state the widths of its columns.",
        code="widths_needed",
        advice=[Advice(purpose, {"widths": widths})],
    )
