"""Cuts a result's bytes into blocks of rows, and reads cells that start with their length."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from pymysql.protocol import MysqlPacket

from clearwell.connectors.sql.dialects.wire import Array, RowBuffer, SentRows, with_nulls

_HEADER = 4  # three bytes of length, and the packet's number
_FULL_PACKET = 0xFFFFFF  # the row goes on in the next
_NULL, _END = 251, 254
_LONG_LENGTHS = {252: 2, 253: 3, 254: 8}  # how many bytes of length follow each first byte
_TAKEN_AT_ONCE = 1 << 18
_header_at = struct.Struct("<I").unpack_from


def blocks(connection: Any) -> Iterator[SentRows]:
    """Yield some rows at a time, until the result ends. The last block may have none."""
    pending, at, buffer = bytearray(), 0, RowBuffer()
    while True:
        pending += connection.take_arrived(min(_TAKEN_AT_ONCE, max(buffer.room, 64)))
        sizes, end = buffer.sizes, len(pending)
        note, last_header, start = sizes.append, end - _HEADER, at
        while at <= last_header:
            size = (_header_at(pending, at)[0] & _FULL_PACKET) + _HEADER
            if size == _FULL_PACKET + _HEADER:
                size = _join_packets(connection, pending, at)
                end = len(pending)
                last_header = end - _HEADER
            elif at + size > end:
                break
            note(size)
            at += size
        # A row can start so only if it has a cell that fills a packet.
        is_over = (
            at > start and sizes[-1] < _FULL_PACKET and pending[at - sizes[-1] + _HEADER] >= _END
        )
        if is_over:
            at -= sizes.pop()
            packet = MysqlPacket(bytes(pending[at + _HEADER :]), connection.encoding)
            if packet.is_error_packet():
                packet.raise_for_error()
        buffer.write(pending[:at])
        buffer.room -= at
        del pending[:at]
        at = 0
        if is_over or buffer.room <= 0:
            rows, buffer = buffer.rows(), RowBuffer()
            rows.at += _HEADER
            yield rows
        if is_over:
            return


def _join_packets(connection: Any, pending: bytearray, start: int) -> int:
    """Fetch all of a row that fills a packet, take out the later headers, and give its size."""

    def fetch_until(end: int) -> None:
        pending.extend(connection.take_bytes(max(0, end - len(pending))))

    end, size = start + _HEADER + _FULL_PACKET, _FULL_PACKET
    while size == _FULL_PACKET:
        fetch_until(end + _HEADER)
        size = _header_at(pending, end)[0] & _FULL_PACKET
        del pending[end : end + _HEADER]
        end += size
    fetch_until(end)
    return end - start


def next_cells(rows: SentRows, absent: Array | None = None) -> pl.Series:
    """Read a cell of each row as bytes. Rows that are `absent` have no trace of one."""
    lengths = rows.peek("u1").astype(np.int64)
    nulls = lengths == _NULL if absent is None else absent
    lengths[nulls] = 0
    rows.at += 1 if absent is None else ~absent
    if lengths.max(initial=0) > _NULL:
        longer = [(np.flatnonzero(lengths == first), size) for first, size in _LONG_LENGTHS.items()]
        for which, size in longer:
            lengths[which] = rows.peek("<i8", rows.at[which]) & ((1 << min(8 * size, 63)) - 1)
            rows.at[which] += size
    cells = with_nulls(rows.cells(lengths), nulls)
    rows.at += lengths
    return cells
