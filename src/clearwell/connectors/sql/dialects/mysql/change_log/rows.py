"""Finds the cells of the log's rows, a column at a time.

An event has its rows end to end, so only a row's cells tell where the next begins. But the events
are many, and one step along all of them finds the next row of each.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from pymysql.constants import FIELD_TYPE

from clearwell.connectors.sql.dialects.mysql.change_log.events import (
    DATETIME2,
    TIME2,
    TIMESTAMP2,
    Cell,
)
from clearwell.connectors.sql.dialects.wire import Array, SentRows

_WIDTHS = {
    FIELD_TYPE.TINY: 1,
    FIELD_TYPE.SHORT: 2,
    FIELD_TYPE.INT24: 3,
    FIELD_TYPE.LONG: 4,
    FIELD_TYPE.LONGLONG: 8,
    FIELD_TYPE.FLOAT: 4,
    FIELD_TYPE.DOUBLE: 8,
    FIELD_TYPE.YEAR: 1,
    FIELD_TYPE.DATE: 3,
    TIMESTAMP2: 4,
    DATETIME2: 5,
    TIME2: 3,
}
_BYTES_OF_DIGITS = (0, 1, 1, 2, 2, 3, 3, 4, 4, 4)


class Undecodable(Exception):
    """The log has a value in a form that is not read here. The message says which."""


class Cells(NamedTuple):
    """One column's cells: which are there, and the start and length of each that is."""

    present: Array
    starts: Array
    lengths: Array


def digit_groups(precision: int, scale: int) -> tuple[list[int], list[int]]:
    """Count the digits in each group that a decimal is stored in, before and after its point."""
    whole, first = divmod(precision - scale, 9)
    places, last = divmod(scale, 9)
    return ([first] if first else []) + [9] * whole, [9] * places + ([last] if last else [])


def bytes_of_digits(count: int) -> int:
    """Tell how many bytes a group of up to nine digits takes."""
    return _BYTES_OF_DIGITS[count]


def row_starts(content: SentRows, cells: Sequence[Cell], starts: Array, ends: Array) -> Array:
    """Find, in order, every row of the events whose rows lie between `starts` and `ends`."""
    layout, found = [_extent(cell) for cell in cells], []
    while len(starts):
        found.append(starts)
        *_, (_, at, lengths) = _walk(content, layout, starts)
        starts = at + lengths
        if (starts > ends).any():
            raise Undecodable("its rows in the log are not as long as their cells")
        has_more = starts < ends
        starts, ends = starts[has_more], ends[has_more]
    return np.sort(np.concatenate(found))


def columns(content: SentRows, cells: Sequence[Cell], starts: Array) -> Iterator[Cells]:
    """Yield the cells of each column, for the rows that start at these places."""
    for present, at, lengths in _walk(content, [_extent(cell) for cell in cells], starts):
        yield Cells(present, at[present], lengths[present])


def _walk(
    content: SentRows, layout: Sequence[tuple[int, int]], starts: Array
) -> Iterator[tuple[Array, Array, Array]]:
    null_bytes = (len(layout) + 7) // 8
    bits = content.peek(f"V{null_bytes}", starts).view("u1").reshape(-1, null_bytes)
    presence = np.unpackbits(~bits.T, axis=0, bitorder="little").view(bool)
    at = starts + null_bytes
    for present, (width, prefix) in zip(presence, layout, strict=False):
        if prefix:
            lengths = (content.peek("<i8", at) & ((1 << 8 * prefix) - 1)) * present
            at = at + prefix * present
        else:
            lengths = width * present
        yield present, at, lengths
        at = at + lengths


def _extent(cell: Cell) -> tuple[int, int]:
    """Give the width of a cell, or else that of the length before it."""
    code, sizes = cell
    if code in (TIMESTAMP2, DATETIME2, TIME2):
        return _WIDTHS[code] + (sizes[0] + 1) // 2, 0
    if code in _WIDTHS:
        return _WIDTHS[code], 0
    if code == FIELD_TYPE.NEWDECIMAL:
        whole, places = digit_groups(*sizes)
        return sum(map(bytes_of_digits, whole + places)), 0
    if code == FIELD_TYPE.BIT:
        return sizes[1] + bool(sizes[0]), 0
    if code in (FIELD_TYPE.BLOB, FIELD_TYPE.GEOMETRY, FIELD_TYPE.JSON):
        return 0, sizes[0]
    if code == FIELD_TYPE.VARCHAR:
        return 0, 1 + bool(sizes[1])
    if code != FIELD_TYPE.STRING:
        raise Undecodable(f"it has a column whose type has the code {code} in the log")
    if sizes[0] in (FIELD_TYPE.ENUM, FIELD_TYPE.SET):
        return sizes[1], 0
    return 0, 1 + (sizes[0] & 0x30 != 0x30)  # two bits of a length over 255 are kept there
