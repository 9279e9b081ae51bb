"""Makes typed batches of one stream's records."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from itertools import compress
from pathlib import Path
from typing import Any

import polars as pl

from clearwell.common import settings
from clearwell.connectors import Batch, records_batch
from clearwell.connectors.singer import types
from clearwell.connectors.singer.state import Boundary
from clearwell.tables.identity import frame_of
from clearwell.tables.repeated_keys import loads_marked
from clearwell.tables.schema import type_name

_LONG_NUMBER = re.compile(rb": ?-?[0-9.]{16}")
_SHARE_OF_A_BATCH = 4
"""Python's objects take several times the memory of their JSON."""


def stream_batches(
    file: Path | None, dtypes: Mapping[str, pl.DataType | None], label: str, ties: Boundary | None
) -> Iterator[Batch]:
    """Yield the records in a file, numbered from 1. One with a value of another type is a fault.

    Args:
        file: The stream's records as JSON Lines, if it has any.
        dtypes: The declared type of each field.
        label: What messages call the stream.
        ties: Knows the records that have been read before, if the stream has a bookmark.
    """
    dtypes = {**dtypes, **dict.fromkeys(_too_long_for_floats(file, dtypes), types.EXACT)}
    yield _typed(records_batch([], [], label), dtypes, {})
    count = 0
    for texts in _blocks(file):
        records: Any = loads_marked(b"[%b]" % b",".join(texts))
        lines = list(range(count + 1, count + 1 + len(texts)))
        by_line, count = dict(zip(lines, texts, strict=True)), count + len(texts)
        if ties:
            are_new = ties.are_new(records)
            records, lines = list(compress(records, are_new)), list(compress(lines, are_new))
        yield _typed(records_batch(records, lines, label), dtypes, by_line)


def _blocks(file: Path | None) -> Iterator[list[bytes]]:
    if file is not None:
        with file.open("rb") as lines:
            yield from iter(lambda: lines.readlines(settings.BATCH_BYTES // _SHARE_OF_A_BATCH), [])


def _too_long_for_floats(file: Path | None, dtypes: Mapping[str, pl.DataType | None]) -> set[str]:
    """Name the fields of type `number` that a float would round in any record."""
    floats = [name for name, dtype in dtypes.items() if dtype == pl.Float64]
    found: set[str] = set()
    for texts in _blocks(file if floats else None):
        if long := list(filter(_LONG_NUMBER.search, texts)):
            rows = records_batch(loads_marked(b"[%b]" % b",".join(long)), range(len(long)), "").rows
            found.update(
                name for name in floats if name in rows and types.needs_decimal(rows[name])
            )
    return found


def _typed(
    batch: Batch, dtypes: Mapping[str, pl.DataType | None], texts: Mapping[int, bytes]
) -> Batch:
    rows, lines, faults = batch.rows, batch.lines, batch.faults
    assert lines is not None
    assert faults is not None
    columns, problems = [], pl.Series(dtype=pl.String).clear(rows.height)
    for name in dict.fromkeys([*dtypes, *rows.columns]):
        values = rows[name] if name in rows else pl.Series(name, dtype=pl.Null).clear(rows.height)
        if (dtype := dtypes.get(name)) is not None:
            values, is_lost = types.converted(values, dtype)
            problem = f"has a value for {name!r} that is no {type_name(dtype)}, as its schema says"
            problems = problems.set(is_lost & problems.is_null(), problem)
        columns.append(values)
    rows, is_valid = frame_of(columns, rows.height), problems.is_null()
    if is_valid.all():
        return Batch(rows, batch.origin, lines, faults)
    faulty = lines.filter(~is_valid)
    quoted = [texts[line].decode().rstrip() for line in faulty]
    more = pl.DataFrame({"line": faulty, "value": quoted, "message": problems.drop_nulls()})
    faults = pl.concat([faults, more]).sort("line")
    return Batch(rows.filter(is_valid), batch.origin, lines.filter(is_valid), faults)
