"""A stretch of a CSV file, in which rows may yet turn out to be faults."""

from __future__ import annotations

import polars as pl

from clearwell.connectors import FAULT_SCHEMA
from clearwell.connectors.files.csv import dialect
from clearwell.connectors.files.layout.sample import SampleRow
from clearwell.connectors.files.layout.screening import NonData
from clearwell.tables.identity import LINE
from clearwell.tables.verbatim import Verbatim

FAULTS_WITH_FIX = pl.Schema({**FAULT_SCHEMA, "fix": pl.String()})
"""A fault's `fix` names the entry of `FIXES` that would fix it, if any would."""
FIXES: dict[str, dict[str, object]] = {
    "pad": {"pad_rows": True},
    "trim": {"trim_rows": True},
    "backslash": {"quoting": "backslash"},
    "none": {"quoting": "none"},
}


class Segment:
    """Some consecutive records: the rows, with their lines as a last column, and the faults."""

    def __init__(
        self,
        rows: pl.DataFrame,
        faults: pl.DataFrame,
        delimiter: str,
        parsed: Verbatim | None = None,
    ) -> None:
        self.rows = rows
        self.faults = faults
        self.parsed = parsed
        self.count = rows.height + faults.height
        self._delimiter = delimiter

    def __add__(self, later: Segment) -> Segment:
        return self._of(pl.concat([self.rows, later.rows]), pl.concat([self.faults, later.faults]))

    def _of(self, rows: pl.DataFrame, faults: pl.DataFrame) -> Segment:
        return Segment(rows, faults, self._delimiter)

    def last(self, count: int) -> Segment:
        """Return the last `count` records."""
        lines = sorted([*self.rows[LINE].tail(count), *self.faults["line"].tail(count)])[-count:]
        rows, faults = (
            int((starts < lines[0]).sum()) if lines else 0
            for starts in (self.rows[LINE], self.faults["line"])
        )
        return self._of(self.rows[rows:], self.faults[faults:])

    def before(self, line: int) -> Segment:
        """Return the records that start above this line."""
        return self._of(
            self.rows.filter(pl.col(LINE) < line), self.faults.filter(pl.col("line") < line)
        )

    def without(self, found: NonData, fix: str | None = None) -> Segment:
        """Take out the records on some lines. If there is a message, they become faults with it."""
        if not found.lines:
            return self
        in_rows, in_faults = (pl.col(name).is_in(found.lines) for name in (LINE, "line"))
        faults = self.faults.filter(~in_faults)
        if found.message:
            texts = {
                line: dialect.joined(cells, self._delimiter)
                for *cells, line in self.rows.filter(in_rows).iter_rows()
            }
            texts |= dict(self.faults.filter(in_faults).select("line", "value").iter_rows())
            new = [(line, text, found.message, fix) for line, text in texts.items()]
            faults = pl.concat([faults, pl.DataFrame(new, FAULTS_WITH_FIX, orient="row")])
        return self._of(self.rows.filter(~in_rows), faults.sort("line"))

    def sample_rows(self) -> list[SampleRow]:
        """Return each record's cells, for layout detection to judge."""
        rows = [SampleRow.of_text(line, cells) for *cells, line in self.rows.iter_rows()]
        rows += [
            SampleRow.of_text(line, dialect.cells(text, self._delimiter))
            for line, text in self.faults.select("line", "value").iter_rows()
        ]
        return sorted(row for row in rows if any(row.cells))
