"""Reads from a Parquet file's footer what Polars does not show: stored types, and sizes.

The footer is a `FileMetaData` of the format's `parquet.thrift`, in Thrift's compact protocol. The
numbers below are that file's field ids and enum values.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any, Literal, NamedTuple

Kind = Literal["plain", "uuid", "json", "enum", "int96", "wide decimal", "interval"]

_SCHEMA, _ROW_GROUPS = 2, 4
_PHYSICAL_TYPE, _NAME, _CHILD_COUNT, _CONVERTED_TYPE, _PRECISION, _LOGICAL_TYPE = 1, 4, 5, 6, 8, 10
_GROUP_COLUMNS, _GROUP_BYTES, _GROUP_ROWS = 1, 2, 3
_CHUNK_METADATA, _VALUE_COUNT = 3, 5
_INT96 = 3
_CONVERTED_KINDS: dict[int, Kind] = {4: "enum", 19: "json", 21: "interval"}
_LOGICAL_KINDS: dict[int, Kind] = {4: "enum", 12: "json", 14: "uuid"}
_WIDEST_DECIMAL = 38
_TRUE, _FALSE, _BYTE, _DOUBLE, _BINARY, _LIST, _SET, _STRUCT = 1, 2, 3, 7, 8, 9, 10, 12
_INTEGERS = (4, 5, 6)


class RowGroup(NamedTuple):
    """A row group's rows, its decompressed bytes, and its innermost values, nulls included."""

    rows: int
    size: int
    values: int


class Footer(NamedTuple):
    """For each column, the kinds of its innermost values in order; and the row groups."""

    columns: dict[str, list[Kind]]
    row_groups: list[RowGroup]


def read_footer(file: IO[bytes]) -> Footer:
    """Read the footer. Raises `ValueError` if the file has no valid one."""
    size = file.seek(0, os.SEEK_END)
    file.seek(max(size - 8, 0))
    length, magic = int.from_bytes(file.read(4), "little"), file.read(4)
    if magic == b"PARE":
        raise ValueError("it is encrypted")
    if magic != b"PAR1" or length > size - 12:
        raise ValueError("it does not end with a footer")
    file.seek(size - 8 - length)
    try:
        metadata = _Decoder(file.read(length)).struct(last=_ROW_GROUPS)
        root, *rest = metadata[_SCHEMA]
        elements = iter(rest)
        columns = {
            element[_NAME].decode(): list(_kinds(element, elements))
            for element in islice(elements, root.get(_CHILD_COUNT, 0))
        }
        groups = list(map(_row_group, metadata[_ROW_GROUPS]))
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
        raise ValueError("its footer is damaged") from None
    return Footer(columns, groups)


def _row_group(group: dict[int, Any]) -> RowGroup:
    values = sum(chunk[_CHUNK_METADATA][_VALUE_COUNT] for chunk in group[_GROUP_COLUMNS])
    return RowGroup(int(group[_GROUP_ROWS]), int(group[_GROUP_BYTES]), values)


def _kinds(element: dict[int, Any], following: Iterator[dict[int, Any]]) -> Iterator[Kind]:
    """Yield the kinds of an element's leaves. The schema lists its tree depth first."""
    if _PHYSICAL_TYPE not in element:
        for child in islice(following, element.get(_CHILD_COUNT, 0)):
            yield from _kinds(child, following)
    elif element[_PHYSICAL_TYPE] == _INT96:
        yield "int96"
    elif element.get(_PRECISION, 0) > _WIDEST_DECIMAL:
        yield "wide decimal"
    else:
        logical = _LOGICAL_KINDS.get(next(iter(element.get(_LOGICAL_TYPE, ())), 0))
        yield logical or _CONVERTED_KINDS.get(element.get(_CONVERTED_TYPE, 0), "plain")


class _Decoder:
    """Decodes Thrift's compact protocol. A struct becomes a dict by field id."""

    def __init__(self, content: bytes) -> None:
        self._content = content
        self._at = 0

    def struct(self, last: int | None = None) -> dict[int, Any]:
        """Decode a struct, up to and including the field `last`."""
        fields, field_id = {}, 0
        while field_id != last and (header := self._byte()):
            field_id = field_id + (header >> 4) if header >> 4 else self._integer()
            kind = header & 15
            fields[field_id] = kind == _TRUE if kind <= _FALSE else self._value(kind)
        return fields

    def _value(self, kind: int) -> Any:
        if kind in _INTEGERS:
            return self._integer()
        if kind == _STRUCT:
            return self.struct()
        if kind in (_BINARY, _DOUBLE):
            length = 8 if kind == _DOUBLE else self._unsigned()
            self._at += length
            return self._content[self._at - length : self._at]
        if kind in (_LIST, _SET):
            header = self._byte()
            count = self._unsigned() if header >> 4 == 15 else header >> 4
            if count > len(self._content) - self._at:
                raise ValueError
            return [self._value(header & 15) for _ in range(count)]
        if kind in (_TRUE, _FALSE, _BYTE):
            return self._byte()
        raise ValueError

    def _byte(self) -> int:
        self._at += 1
        return self._content[self._at - 1]

    def _integer(self) -> int:
        zigzag = self._unsigned()
        return (zigzag >> 1) ^ -(zigzag & 1)

    def _unsigned(self) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self._byte()
            value |= (byte & 127) << shift
            if byte < 128:
                return value
        raise ValueError
