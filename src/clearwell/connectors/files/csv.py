"""Reads CSV, and knows the physical line of each record.

Polars parses every block. It pads short rows and trips on stray quotes, so its result is taken as
it is only where it provably has one full record for each line. Any other block is first sifted
into regular records and faults.
"""

from __future__ import annotations

import csv
import io
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import polars as pl
from polars.exceptions import PolarsError

from clearwell.connectors.files import text
from clearwell.errors import SourceError
from clearwell.model.source import FAULT_SCHEMA, Batch, Reading
from clearwell.tables.identity import numbers
from clearwell.tables.names import distinct

_DELIMITERS = ",;\t|"
_QUOTED = '"(?:[^"]|"")*"'
_TEXT = pl.col("text")


def read(path: Path, delimiter: str | None, encoding: str, reading: Reading) -> Iterator[Batch]:
    """The file's records as text columns, named by its first record."""
    csv.field_size_limit(max(csv.field_size_limit(), text.LONGEST_RECORD))
    blocks = text.blocks(path, encoding, reading)
    first = next(blocks, b"")
    lines = io.StringIO(text.decode(first, path.name, 1), newline="")
    header_line = next((line for line in lines if line.strip()), None)
    if header_line is None:
        raise SourceError(f"{path.name} is empty: it does not even have a header.")
    delimiter = delimiter or max(
        _DELIMITERS, key=lambda each: len(next(csv.reader([header_line], delimiter=each)))
    )
    lines.seek(0)
    records = csv.reader(lines, delimiter=delimiter)
    headers = next(record for record in records if any(cell.strip() for cell in record))
    body = first[len(lines.getvalue()[: lines.tell()].encode()) :]
    reading.fixed_schema = True
    parser = _Parser(path.name, delimiter, distinct(headers), records.line_num + 1, reading)
    # A writer that quotes its header quotes by habit, and means nothing more by "" than by an empty cell.
    parser.quotes_by_habit = header_line.startswith('"')
    for block in chain([body], blocks):
        yield parser.parse(block)
    if parser.open_record:
        yield parser.parse(b"", at_end=True)


class _Parser:
    """Parses one file's blocks, in order."""

    def __init__(
        self, origin: str, delimiter: str, names: list[str], line: int, reading: Reading
    ) -> None:
        self._origin = origin
        self._delimiter = delimiter
        self._schema = dict.fromkeys(names, pl.String)
        self._line = line
        self._reading = reading
        self._mark = pl.escape_regex(delimiter)
        self._header = (delimiter.join(map("c{}".format, range(len(names)))) + "\n").encode()
        self.quotes_by_habit = False
        self.open_record = b""
        """The start of a record whose quote the last block did not close."""

    def parse(self, block: bytes, *, at_end: bool = False) -> Batch:
        """The batch for the next block."""
        block, self.open_record = self.open_record + block, b""
        rows = self._parse_regular(block)
        if rows is None:
            rows, lines, faults = self._sift(block, at_end)
        else:
            lines, faults = numbers(self._line, rows.height), None
            self._line += rows.height
        if self.quotes_by_habit:
            rows = rows.select(pl.all().replace("", None))
        if all(values.has_nulls() for values in rows.get_columns()):
            filled = rows.select(pl.any_horizontal(pl.all().is_not_null()))[:, 0]
            self._reading.skipped += rows.height - int(filled.sum())
            rows, lines = rows.filter(filled), lines.filter(filled)
        return Batch(rows, self._origin, lines, faults)

    def _cells(self, block: bytes, *, ragged: bool = False) -> pl.DataFrame:
        # The header also keeps Polars from taking the first bytes for a compression's signature.
        rows = pl.read_csv(
            self._header + block,
            separator=self._delimiter,
            infer_schema=False,
            quote_char='"' if b'"' in block else None,
            truncate_ragged_lines=ragged,
        )
        rows.columns = list(self._schema)
        return rows

    def _parse_regular(self, block: bytes) -> pl.DataFrame | None:
        if b"\r" in block and block.count(b"\r") != block.count(b"\r\n"):
            return None
        quoted = b'"' in block
        try:
            if (
                quoted
                and not pl.Series([block])
                .cast(pl.String)
                .str.contains(self._one_line_records())
                .item()
            ):
                return None
            rows = self._cells(block)
        except PolarsError:
            return None
        if rows[:, -1].has_nulls():  # a padded row would end in a null, so count the cells
            marks = block.count(self._delimiter.encode())
            if quoted:
                marks -= rows.select(
                    pl.sum_horizontal(pl.all().str.count_matches(self._mark).sum())
                ).item()
            if marks != rows.height * (rows.width - 1):
                return None
        return rows

    def _cell(self) -> str:
        return rf'(?:"(?:[^"\r\n]|"")*"|[^"{self._mark}\r\n]*)'

    def _one_line_records(self) -> str:
        return rf"\A{self._cell()}(?:(?:{self._mark}|\r?\n){self._cell()})*\z"

    def _sift(self, block: bytes, at_end: bool) -> tuple[pl.DataFrame, pl.Series, pl.DataFrame]:
        content = text.decode(block, self._origin, self._line)
        physical = pl.Series("text", io.StringIO(content, newline="").readlines(), pl.String)
        records, broken = self._records(physical, at_end)
        bare = _TEXT.str.replace_all(_QUOTED, "x")
        width = len(self._schema)
        records = records.with_columns(
            cells=bare.str.count_matches(self._mark) + 1,
            filled=bare.str.strip_chars_end(self._delimiter + " ").str.count_matches(self._mark)
            + 1,
            blank=_TEXT.str.strip_chars(self._delimiter + " \t") == "",
        )
        self._reading.skipped += int(records["blank"].sum())
        records = records.filter(~pl.col("blank"))
        fits = (pl.col("cells") >= width) & (pl.col("filled") <= width)
        message = pl.format(f"has {{}} cells where the header has {width}", "cells")
        ragged = records.filter(~fits).select("line", value="text", message=message)
        good = records.filter(fits)
        rows = self._cells((good["text"] + "\n").str.join("").item().encode(), ragged=True)
        return rows, good["line"], pl.concat([ragged, broken]).sort("line")

    def _records(self, physical: pl.Series, at_end: bool) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Each record as regular CSV, with its first line; and those that cannot be read."""
        records = physical.str.strip_chars_end("\r\n")
        irregular = (~records.str.contains(self._one_line_records())).arg_true()
        lines = physical.to_list() if len(irregular) else []
        rewritten: dict[int, str | None] = {}
        broken, done, end = [], 0, len(physical)
        for start in irregular:
            if start < done:
                continue
            reader = csv.reader(
                map(lines.__getitem__, range(start, len(lines))),
                delimiter=self._delimiter,
                strict=True,
            )
            try:
                cells = next(reader)
            except csv.Error as error:
                unclosed = "unexpected end" in str(error)
                if unclosed and not at_end and self._carry(lines[start:]):
                    end = start
                    break
                fault = (
                    "has a quote that never closes"
                    if unclosed or reader.line_num > 1
                    else "has text after a closing quote"
                )
                broken.append((self._line + start, records[start], fault))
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
        frame = pl.DataFrame({"text": records.head(end), "line": numbers(self._line, end)})
        self._line += end
        return frame.drop_nulls(), pl.DataFrame(broken, schema=FAULT_SCHEMA, orient="row")

    def _carry(self, lines: list[str]) -> bool:
        """Keep an open record for the next block, unless it is longer than any real one."""
        rest = "".join(lines).encode()
        self.open_record = rest if len(rest) <= text.LONGEST_RECORD else b""
        return bool(self.open_record)
