"""Makes a batch of records that are Python values, as JSON and iterables give them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import polars as pl

from clearwell.model.source import FAULT_SCHEMA, Batch
from clearwell.tables.values import to_frame, value_text

Fault = tuple[int, str | None, str]


def records_batch(
    records: Sequence[Any], lines: Sequence[int], origin: str, faults: Sequence[Fault] = ()
) -> Batch:
    """A batch of the records that are dicts. Each of the others joins `faults`."""
    if not all(type(record) is dict for record in records):
        pairs = list(zip(lines, records, strict=True))
        strays = [
            (line, value_text(record), "is not a record with named fields")
            for line, record in pairs
            if not isinstance(record, dict)
        ]
        faults = sorted([*faults, *strays])
        lines = [line for line, record in pairs if isinstance(record, dict)]
        records = [record for record in records if isinstance(record, dict)]
    return Batch(
        to_frame(records),
        origin,
        pl.Series(lines, dtype=pl.Int64),
        pl.DataFrame(list(faults), schema=FAULT_SCHEMA, orient="row"),
    )
