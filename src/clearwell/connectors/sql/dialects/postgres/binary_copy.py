"""Encodes a frame in PostgreSQL's binary COPY format, a column at a time.

A row is its count of cells, then for each cell its length (-1 for a null) and its bytes, all
big-endian. The drivers' encoders go cell by cell, and take longer than the server does.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from clearwell.connectors.sql.extremes import DAY

HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
TRAILER = b"\xff\xff"

Array = np.ndarray[Any, Any]

EPOCH_DAYS = 10_957  # from 1970 to 2000, where PostgreSQL counts from
_NEGATIVE = 0x4000
_CACHED_BYTES = 1 << 19  # filled at once, so that a pass for each column stays in the cache


def encode(rows: pl.DataFrame) -> memoryview:
    """Encode `rows`, whose text and JSON are plain text columns."""
    # Neighbours that have one width in every row are gathered into a run, and placed together.
    runs: list[list[Array]] = [[_same(rows.height, np.int16(rows.width))]]
    gaps: list[tuple[Array, Array | pl.Series]] = []  # after each run: widths, and the values
    for values in rows.get_columns():
        content: Array | pl.Series
        if values.dtype in (pl.String, pl.Binary):
            content = values.cast(pl.Binary)
            lengths = content.bin.size().cast(pl.Int32).fill_null(-1).to_numpy()
        elif values.null_count() == rows.height:
            runs[-1].append(_same(rows.height, np.int32(-1)))
            continue
        else:
            parts = _parts(values.drop_nulls() if values.has_nulls() else values)
            width = sum(part.itemsize for part in parts)
            if not values.has_nulls():
                runs[-1] += [_same(rows.height, np.int32(width)), *parts]
                continue
            content = _records(parts)
            lengths = np.where(values.is_null().to_numpy(), -1, width).astype(np.int32)
        runs[-1].append(lengths)
        gaps.append((np.maximum(lengths, 0), content))
        runs.append([])
    return _assemble(rows.height, [_records(run) for run in runs if run], gaps)


def cells(values: pl.Series) -> list[bytes]:
    """Encode each of `values`, which are numbers, dates or times, and not null."""
    return [record.tobytes() for record in _records(_parts(values))]


def _same(count: int, value: Any) -> Array:
    return np.broadcast_to(value, count)


def _assemble(
    height: int, runs: Sequence[Array], gaps: Sequence[tuple[Array, Array | pl.Series]]
) -> memoryview:
    widths = np.zeros((2 * len(runs), height), np.int64)
    for index, run in enumerate(runs):
        widths[2 * index] = run.itemsize
    for index, (sizes, _) in enumerate(gaps):
        widths[2 * index + 1] = sizes
    ends = widths.sum(axis=0).cumsum()
    output = np.empty(ends[-1], np.uint8)
    starts = ends - widths.sum(axis=0)
    is_text, texts = np.zeros(len(widths), np.bool_), []
    for index, sizes in enumerate(widths):
        content = gaps[index // 2][1] if index % 2 and index // 2 < len(gaps) else None
        if not index % 2:
            _place(output, starts, runs[index // 2])
        elif isinstance(content, pl.Series):
            is_text[index] = True
            texts.append(content.fill_null(b""))
        elif content is not None:
            _place(output, starts[sizes > 0], content)
        starts = starts + sizes
    if texts:
        places = np.repeat(np.tile(is_text, height), widths.T.ravel())
        output[places] = np.frombuffer(_row_by_row(texts), np.uint8)
    return output.data


def _place(output: Array, starts: Array, records: Array) -> None:
    """Copy each record to its start, through a view that has a record at every byte."""
    count = len(output) - records.itemsize + 1
    np.ndarray(count, records.dtype, output.data, strides=(1,))[starts] = records


def _records(parts: Sequence[Array]) -> Array:
    """The parts side by side, big-endian, as one opaque record for each row."""
    layout = np.dtype([("", part.dtype.newbyteorder(">")) for part in parts])
    records = np.empty(len(parts[0]), layout)
    step = max(_CACHED_BYTES // layout.itemsize, 256)
    for start in range(0, len(records), step):
        block = records[start : start + step]
        for name, part in zip(layout.names or (), parts, strict=True):
            block[name] = part[start : start + step]
    return records.view(f"V{layout.itemsize}")


def _row_by_row(columns: Sequence[pl.Series]) -> bytes:
    try:
        texts = [values.cast(pl.String) for values in columns]
    except pl.exceptions.PolarsError:  # Polars joins only text
        return b"".join(b"".join(row) for row in zip(*columns, strict=True))
    return bytes(pl.select(pl.concat_str(texts).str.join("").cast(pl.Binary)).item())


def _parts(values: pl.Series) -> list[Array]:
    """The numbers that make up each of `values`, none of which is null."""
    dtype = values.dtype
    if isinstance(dtype, pl.Decimal):
        return _numeric(values.to_physical(), dtype.scale)
    physical = (values.to_physical() if dtype.is_temporal() else values).to_numpy()
    if dtype == pl.Date:
        return [physical - EPOCH_DAYS]
    if dtype == pl.Datetime:
        return [physical - EPOCH_DAYS * DAY]
    return [physical // 1000 if dtype == pl.Time else physical]


def _numeric(units: pl.Series, scale: int) -> list[Array]:
    """A count of digits, the first one's weight, a sign, a scale, and digits in base 10,000.

    The server strips the zeros at either end, so all get the same count.
    """
    size = units.abs()
    length = max(len(str(size.max())), scale + 1)
    if length <= 18:
        size = size.cast(pl.Int64)

    def power(exponent: int) -> pl.Series:
        return pl.Series([10**exponent], dtype=size.dtype)

    weight = (length - scale - 1) // 4
    digits = [
        size // power(shift) % power(4) if shift >= 0 else size % power(4 + shift) * power(-shift)
        for shift in range(scale + 4 * weight, -4, -4)
    ]
    head = [len(digits), weight, np.where((units < 0).to_numpy(), _NEGATIVE, 0), scale]
    return [
        *(np.full(len(units), number, np.int16) for number in head),
        *(digit.cast(pl.Int16).to_numpy() for digit in digits),
    ]
