"""Batch: some rows of a source, together with where each came from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from clearwell.tables.repeated_keys import Repeating, as_given
from clearwell.tables.values import to_frame, value_text
from clearwell.tables.verbatim import Verbatim

FAULT_SCHEMA = pl.Schema({"line": pl.Int64(), "value": pl.String(), "message": pl.String()})
"""The columns of the records in a `Batch` that could not be made into rows."""

Fault = tuple[int, str | None, str]
"""A record that could not be made into a row: its line, its text, and what is wrong with it."""


@dataclass(frozen=True)
class Batch:
    """Hold some consecutive records of one file, or of whatever else the source reads.

    Attributes:
        rows: The records that could be made into rows.
        origin: What a message calls the file, with no credentials. A batch without faults may give
            one for each row.
        lines: The line on which each row starts. Without it, the records are counted from 1.
        faults: The other records, in `FAULT_SCHEMA`. They fall under the error policy.
        bookmark: Anything picklable from which the source could go on after this batch. It is saved
            with the rows so far, and comes back as `ReadContext.bookmark` if the run is resumed.
        parsed_from: The text behind the rows, which is cheaper to checkpoint than they are. It no
            longer counts once `rows` is another frame than its own.
    """

    rows: pl.DataFrame
    origin: str | pl.Series
    lines: pl.Series | None = None
    faults: pl.DataFrame | None = None
    bookmark: Any = None
    parsed_from: Verbatim | None = None

    @property
    def verbatim(self) -> Verbatim | None:
        """The text that gives exactly `rows`, if there is one."""
        text = self.parsed_from
        return text if text and text.rows is self.rows else None

    def head(self, count: int) -> Batch:
        """Return the first `count` rows, with the faults that come before the last of them.

        Args:
            count: How many rows to keep.
        """
        lines = None if self.lines is None else self.lines.head(count)
        faults = self.faults
        if faults is not None and lines is not None:
            faults = faults.filter(pl.col("line") < lines.max())
        origin = self.origin if isinstance(self.origin, str) else self.origin.head(count)
        return Batch(self.rows.head(count), origin, lines, faults)


def records_batch(
    records: Sequence[Any], lines: Sequence[int], origin: str, faults: Sequence[Fault] = ()
) -> Batch:
    """Make a batch of records that are Python values, as JSON and iterables give them.

    Args:
        records: Dicts. Any other value becomes a fault.
        lines: The line, or the number, of each record.
        origin: What a message calls the place that they came from, with no credentials.
        faults: Records that the caller has already found faulty.
    """
    if set(map(type, records)) - {dict}:
        judged = [(*pair, _fault(*pair)) for pair in zip(lines, records, strict=True)]
        faults = sorted([*faults, *(fault for _, _, fault in judged if fault)])
        lines = [line for line, _, fault in judged if not fault]
        records = [record for _, record, fault in judged if not fault]
    return Batch(
        to_frame(records),
        origin,
        pl.Series(lines, dtype=pl.Int64),
        pl.DataFrame(list(faults), schema=FAULT_SCHEMA, orient="row"),
    )


def _fault(line: int, record: Any) -> Fault | None:
    if isinstance(record, Repeating):
        return line, as_given(record), record.message
    if isinstance(record, dict):
        return None
    return line, value_text(record), "is not a record with named fields"
