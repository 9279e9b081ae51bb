"""Parses the rows of a CSV file, block by block, and knows the physical line of each.

Polars parses every block. It pads short rows and trips on stray quotes, so its result is taken as
it is only where the block provably holds nothing but full records. Any other block is first sifted
into regular records and faults.
"""

from __future__ import annotations

import csv
import io
from collections import Counter
from functools import cached_property, partial

import polars as pl
from polars.exceptions import PolarsError

from clearwell.connectors.files import limits, text
from clearwell.connectors.files.csv.dialect import Dialect, refuse_too_many_cells
from clearwell.connectors.files.csv.segments import FAULTS_WITH_FIX, Segment
from clearwell.tables.identity import LINE, numbers
from clearwell.tables.verbatim import CsvText, Verbatim

_QUOTED = '"(?:[^"]|"")*"'
_BARE_CR = r"\r(?:[^\n]|\z)"
_LONG_GAP = 1000  # empty lines, which are cheaper to count than to parse
_TEXT = pl.col("text")


class Parser:
    """Parses one file's blocks, in order, into columns called `c0`, `c1` and so on.

    Attributes:
        dialect: How the file is written.
        line: The line on which the next block starts.
        empty: How many empty rows have been passed over.
        trimmed: How many long rows have had empty cells cut off.
        short_rows: How many rows have had each number of cells that is too few.
        unclosed: The lines with a quote that never closes.
    """

    def __init__(self, origin: str, dialect: Dialect) -> None:
        self._origin = origin
        self._options = dialect.layout.options
        self._delimiter = dialect.delimiter
        self._mark = pl.escape_regex(dialect.delimiter)
        self._header = (
            self._delimiter.join(map("c{}".format, range(dialect.width))) + "\n"
        ).encode()
        self._notation = CsvText(dialect.delimiter, dialect.quotes_by_habit)
        self._open_record = b""  # the start of a record whose quote the last block did not close
        self._multiline: list[str] = []  # the columns that have had line breaks in their cells
        self.dialect = dialect
        self.line = dialect.head_lines + 1
        self.empty = 0
        self.trimmed = 0
        self.short_rows = Counter[int]()
        self.unclosed: set[int] = set()

    def parse(self, block: bytes, *, last: bool) -> Segment:
        """Parse the next block."""
        block, self._open_record = self._open_record + block, b""
        block = self._past_empty_lines(block)
        if block.endswith((b"\n" * _LONG_GAP, b"\r\n" * _LONG_GAP)) and b'"' not in block:
            end = block.index(b"\n", len(block.rstrip(b"\r\n"))) + 1
            segment = self.parse(block[:end], last=last)
            self._past_empty_lines(block[end:])
            return segment
        if self.dialect.spaced:
            block = self._unspaced(block)
        # Where cells have had line breaks, a block often ends inside one.
        parsed = None if self._multiline and not last else self.regular(block)
        if parsed is None and not last:
            end = _before_open_quote(block)
            if end or self._multiline:
                parsed = self.regular(block[: end or None])
            if end and parsed is not None:
                block, self._open_record = block[:end], block[end:]
        if parsed is None:
            rows, lines, faults = self._sift(block, last)
        else:
            rows = parsed.rows
            lines, faults = self._lines_of(rows, block), pl.DataFrame(schema=FAULTS_WITH_FIX)
        columns = self.dialect.layout.columns
        judged = rows[:, columns.start : columns.stop] if self._options.column_range else rows
        if (empty := empty_rows(judged)) is not None:
            self.empty += int(empty.sum())
            rows, lines, parsed = rows.filter(~empty), lines.filter(~empty), None
        return Segment(rows.with_columns(lines.alias(LINE)), faults, self._delimiter, parsed)

    def padded(self, faults: pl.DataFrame) -> pl.DataFrame:
        """Parse the text of short rows, with nulls for the cells that they lack."""
        return self._parsed_leniently(faults["value"])

    def _parsed_leniently(self, records: pl.Series) -> pl.DataFrame:
        regular = (records + "\n").str.join("").item().encode()
        return self._notation.scan(self._header + regular, ragged=True).collect()

    def _past_empty_lines(self, block: bytes) -> bytes:
        """Count off the empty lines at the start, of which a packed file can hold millions."""
        rest = block.lstrip(b"\r\n")
        if count := text.line_breaks(block[: len(block) - len(rest)]):
            self.line += count
            self.empty += count
        return rest

    def regular(self, block: bytes) -> Verbatim | None:
        """Return the block's rows, if it holds only full records."""
        # The header also keeps Polars from taking the first bytes for a compression's signature.
        parse = partial(Verbatim.parsed, self._header + block, self._notation)
        if b'"' in block:
            return text.parse_if(block, self._records_pattern(), parse)
        try:
            if b"\r" in block and pl.Series([block]).cast(pl.String).str.contains(_BARE_CR).item():
                return None
            parsed = parse()
        except PolarsError:
            return None
        # A padded row would end in a null, so only then must the cells be counted.
        if parsed.rows[:, -1].has_nulls() and _bytes_in(parsed.rows, block) != len(block):
            return None
        return parsed

    def _lines_of(self, rows: pl.DataFrame, block: bytes) -> pl.Series:
        lines = numbers(self.line, rows.height)
        self.line += rows.height
        inner = block.count(b"\n", 0, -1) + 1 - rows.height if b'"' in block else 0
        if not inner:
            return lines
        counts = rows.select(pl.col(self._multiline).str.count_matches("\n", literal=True))
        if sum(column.sum() for column in counts) != inner:
            counts = rows.select(pl.all().str.count_matches("\n", literal=True))
            self._multiline = [column.name for column in counts if column.sum()]
        breaks = counts.select(pl.sum_horizontal(self._multiline).cast(pl.Int64))[:, 0]
        self.line += inner
        return lines + breaks.cum_sum() - breaks

    def _cell(self, inside: str) -> str:
        return rf'(?:"(?:{inside}|"")*"|[^"{self._mark}\r\n]*)'

    def _records_pattern(self) -> str:
        cell = self._cell(r'[^"\r]|\r\n')
        record = f"{cell}(?:{self._mark}{cell}){{{self.dialect.width - 1}}}"
        return rf"\A(?:{record}\r?\n)*(?:{record})?\z"

    def _unspaced(self, block: bytes) -> bytes:
        """`block` without the spaces after its delimiters, where those are outside quotes."""
        content = pl.Series([text.decode(block, self._origin, self.line)])
        pattern = rf'(?m)(^|{self._mark}) *("(?:[^"]|"")*(?:"|\z))|({self._mark}) +'
        return str(content.str.replace_all(pattern, "${1}${2}${3}").item()).encode()

    def _sift(self, block: bytes, last: bool) -> tuple[pl.DataFrame, pl.Series, pl.DataFrame]:
        content = text.decode(block, self._origin, self.line)
        physical = pl.Series("text", io.StringIO(content, newline="").readlines(), pl.String)
        for line in physical.filter(physical.str.len_bytes() > limits.COLUMNS):
            refuse_too_many_cells(self._origin, line, self._delimiter)
        records, broken = self._records(physical, last)
        padding = self._delimiter + " \t"
        blank = _TEXT.str.strip_chars(padding) == ""
        self.empty += int(records.select(blank.sum()).item())
        # Each quoted cell becomes one character or, if it is only white space, none.
        bare = _TEXT.str.replace_all('""', "").str.replace_all(r'"\s*"|(")[^"]*"', "${1}")
        records = records.filter(~blank).with_columns(bare=bare)
        bare, cells = pl.col("bare"), pl.col("cells")
        records = records.with_columns(
            cells=bare.str.count_matches(self._mark) + 1,
            filled=bare.str.strip_chars_end(padding).str.count_matches(self._mark) + 1,
        )
        least, most = self.dialect.layout.columns.stop, self.dialect.width
        is_short, is_long = cells < least, cells > most
        can_trim = is_long & (pl.col("filled") <= most)
        fits = ~(is_short | is_long)
        fits |= (is_short & self._options.pad_rows) | (can_trim & self._options.trim_rows)
        quote = f"Put quotes around a cell that holds {self._delimiter!r}"
        trim = f"{quote} or, if each cell is under its header, pass trim_rows=True"
        # A space after a delimiter shows that it is punctuation, and that the cells have shifted.
        is_prose = bare.str.contains(self._mark + r" +[^\s" + self._mark + "]")
        faults = records.filter(~fits).select(
            "line",
            value="text",
            message=pl.format(
                f"has {{}} {{}} where the header has {least}. {{}}",
                cells,
                pl.when(cells == 1).then(pl.lit("cell")).otherwise(pl.lit("cells")),
                pl.when(is_short)
                .then(pl.lit("If the last ones are empty, pass pad_rows=True"))
                .when(can_trim)
                .then(pl.lit(trim))
                .otherwise(pl.lit(quote)),
            ),
            fix=pl.when(is_short)
            .then(pl.lit("pad"))
            .when(can_trim & ~is_prose)
            .then(pl.lit("trim")),
        )
        good = records.filter(fits)
        short = records.filter(is_short & ~pl.col("line").is_in(self._skipped))
        self.short_rows.update(dict(short["cells"].value_counts().iter_rows()))
        self.trimmed += good.select(is_long.sum()).item()
        rows = self._parsed_leniently(good["text"])
        return rows, good["line"], pl.concat([faults, broken]).sort("line")

    @cached_property
    def _skipped(self) -> list[int]:
        return [*(self._options.skip_lines or ()), *self.dialect.layout.subheaders]

    def _records(self, physical: pl.Series, last: bool) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Each record as regular CSV, with its first line; and those that cannot be read."""
        records = physical.str.strip_chars_end("\r\n")
        cell = self._cell('[^"]')
        one_line = rf"\A{cell}(?:{self._mark}{cell})*\z"
        if not (regular := records.str.contains(one_line)).all():
            tidy = records.str.replace_all(rf"({_QUOTED}) +({self._mark}|$)", "${1}${2}")
            fixed = ~regular & tidy.str.contains(one_line)  # spaces after a closing quote
            records, regular = tidy.zip_with(fixed, records), regular | fixed
        irregular = (~regular).arg_true()
        lines = physical.to_list() if len(irregular) else []
        rewritten: dict[int, str | None] = {}
        broken, done, hopeless, end = [], 0, 0, len(physical)
        for start in irregular:
            if start < done:
                continue
            # A quote that is open where an earlier one was will fail where that did.
            stop = start + 1 if start < hopeless else len(lines)
            rest = map(lines.__getitem__, range(start, stop))
            reader = csv.reader(rest, delimiter=self._delimiter, strict=True)
            try:
                cells = next(reader)
            except csv.Error as error:
                unclosed = "expected after" not in str(error)
                if unclosed and not last and start >= hopeless and self._carry(lines[start:]):
                    end = start
                    break
                hopeless = max(hopeless, start + reader.line_num - 1)
                is_open = unclosed or reader.line_num > 1
                fault = (
                    "has a quote that never closes" if is_open else "has text after a closing quote"
                )
                advice = '. Quote the whole cell, and write each quote in it as ""'
                style = "backslash" if '\\"' in records[start] else "none"
                advice += f'. If the whole file is written so, set quoting="{style}"'
                # A writer that quotes its header does not mean quotes as text.
                is_likely = style == "backslash" or not (is_open or self.dialect.quotes_by_habit)
                fix = style if is_likely else None
                broken.append((self.line + start, records[start], fault + advice, fix))
                if is_open:
                    self.unclosed.add(self.line + start)
                rewritten[start] = None
                continue
            done = start + reader.line_num
            rewritten |= dict.fromkeys(range(start, done))
            rewritten[start] = self._delimiter.join(
                cell and '"' + cell.replace('"', '""') + '"' for cell in cells
            )
        if rewritten:
            records = records.scatter(
                list(rewritten), pl.Series(list(rewritten.values()), dtype=pl.String)
            )
        frame = pl.DataFrame({"text": records.head(end), "line": numbers(self.line, end)})
        self.line += end
        return frame.drop_nulls(), pl.DataFrame(broken, schema=FAULTS_WITH_FIX, orient="row")

    def _carry(self, lines: list[str]) -> bool:
        """Keep an open record for the next block, unless it is longer than any real one."""
        rest = "".join(lines).encode()
        self._open_record = rest if len(rest) <= limits.RECORD_BYTES else b""
        return bool(self._open_record)


def empty_rows(rows: pl.DataFrame) -> pl.Series | None:
    """Mark the rows that hold nothing but white space, if any do."""
    for index in (0, -1):  # most tables are cleared by a look at one column
        if not rows.select(_is_empty(pl.nth(index)).any()).item():
            return None
    empty = rows.select(pl.all_horizontal(_is_empty(pl.all())))[:, 0]
    return empty if empty.any() else None


def _is_empty(cells: pl.Expr) -> pl.Expr:
    return ((cells != "") & (cells.str.strip_chars() == "")).fill_null(True)


def _bytes_in(rows: pl.DataFrame, block: bytes) -> int:
    """How long an unquoted block would be if each of these rows were full, and ended as it does."""
    cells = rows.select(pl.sum_horizontal(pl.all().str.len_bytes().sum())).item()
    returns = block.count(b"\r") if b"\r" in block else 0
    return int(cells) + rows.height * rows.width + returns - (not block.endswith(b"\n"))


def _before_open_quote(block: bytes) -> int:
    """Where the last record starts, if it seems to run on into the next block. Else 0."""
    if block.count(b'"') % 2 == 0:
        return 0
    end, quotes = len(block), 0
    while quotes % 2 == 0:
        start = block.rfind(b"\n", 0, block.rfind(b'"', 0, end)) + 1
        end, quotes = start, quotes + block.count(b'"', start, end)
    return end
