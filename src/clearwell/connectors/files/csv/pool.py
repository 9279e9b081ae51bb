"""Parses many small CSV files that share a header as one block, which spares a cost for each."""

from __future__ import annotations

from collections.abc import Iterator

import polars as pl

from clearwell import settings
from clearwell.connectors.files import layout, text
from clearwell.connectors.files.csv import dialect
from clearwell.connectors.files.csv.blocks import empty_rows
from clearwell.connectors.files.csv.reading import CsvFile
from clearwell.connectors.files.options import Options
from clearwell.connectors.files.unpacking import Part
from clearwell.model.source import Batch


class Pool:
    """Takes files that are plainly laid out like `leader`, which has been read."""

    def __init__(self, leader: CsvFile, options: Options) -> None:
        self._leader = leader
        self._options = options
        self._open = (
            leader.dialect.layout.header == leader.dialect.head_lines == 1
            and leader.head.endswith(b"\n")
            and not (leader.dialect.spaced or leader.dialect.layout.margin)
            and not (options.skip_lines or options.skip_footer)
            and text.is_utf8(options.encoding)
        )
        self._parts: list[Part] = []
        self._bodies: list[bytes] = []
        self._size = 0

    @property
    def is_full(self) -> bool:
        """Whether it holds a batch's worth."""
        return self._size >= settings.BATCH_BYTES

    def take(self, part: Part) -> bool:
        """Keep `part` for later, unless it needs a reading of its own."""
        content = part.head.removeprefix(b"\xef\xbb\xbf")
        if not (self._open and part.is_small and content.startswith(self._leader.head)):
            return False
        body = content[len(self._leader.head) :]
        if not body.endswith(b"\n"):
            if self._may_be_cut(body):
                return False
            body += b"\n"
        if not self._has_plain_ends(body):
            return False
        self._parts.append(part)
        self._bodies.append(body)
        self._size += len(body)
        return True

    def drain(self) -> Iterator[Batch | Part]:
        """The files' rows in order, apart from files that turn out to need their own reading."""
        parts, bodies = self._parts, self._bodies
        self._parts, self._bodies, self._size = [], [], 0
        if parts:
            yield from self._parsed(parts, bodies)

    def _parsed(self, parts: list[Part], bodies: list[bytes]) -> Iterator[Batch | Part]:
        counts = [body.count(b"\n") for body in bodies]
        parsed = self._leader.parser.regular(b"".join(bodies))
        if parsed and parsed.rows.height == sum(counts) and self._all_data(parsed.rows):
            files = pl.DataFrame({"origin": [part.origin for part in parts], "count": counts})
            places = files.select("origin", line=pl.int_ranges(2, pl.col("count") + 2))
            places = places.explode("line")
            yield self._leader.batch_of(parsed.rows, places["origin"], places["line"], parsed)
        elif len(parts) < 8:
            yield from parts
        else:
            half = len(parts) // 2
            yield from self._parsed(parts[:half], bodies[:half])
            yield from self._parsed(parts[half:], bodies[half:])

    def _all_data(self, rows: pl.DataFrame) -> bool:
        misfits = self._leader.misfits(rows).values()
        totals = layout.Totals(self._leader.dialect.layout, self._options)
        return (
            empty_rows(rows) is None
            and all(rows.filter(each).is_empty() for each in misfits)
            and not (totals.among(self._leader.own_columns(rows)) or totals.notes())
        )

    def _may_be_cut(self, body: bytes) -> bool:
        lines = body.decode(errors="replace").split("\n")[-layout.CUT_ROWS :]
        mark = self._leader.dialect.delimiter
        *others, last = (line.rpartition(mark)[2].strip('" \r') for line in lines)
        return layout.looks_cut(last, others)

    def _has_plain_ends(self, body: bytes) -> bool:
        """Whether the first row cannot be units, nor the last a footer."""
        ends = body[: body.find(b"\n")], body[body.rfind(b"\n", 0, -1) + 1 :]
        if any(b"\r" in line.rstrip(b"\r\n") for line in ends):
            return False
        delimiter = self._leader.dialect.delimiter
        first, last = (dialect.cells(line.decode(errors="replace"), delimiter) for line in ends)
        has_figures = bool(self._leader.dialect.layout.figures)
        if has_figures and not any(map(layout.is_figure, first)):
            return False
        return bool(last) and not layout.may_end_table(last)
