"""Spells a JSON value that MySQL has stored in its binary form, as MySQL itself would."""

from __future__ import annotations

import base64
import json
import struct
from decimal import Decimal

from pymysql.constants import FIELD_TYPE

from clearwell.connectors.sql.dialects.mysql.change_log.rows import bytes_of_digits, digit_groups

_LARGE_ARRAY, _LITERAL, _DOUBLE, _STRING = 3, 4, 11, 12
_INTEGERS = {5: "<h", 6: "<H", 7: "<i", 8: "<I", 9: "<q", 10: "<Q"}
_LITERALS = ("null", "true", "false")
_PLAIN_DIGITS = 15


def text(stored: bytes) -> str:
    """Spell a whole document."""
    return _value(stored, stored[0], 1) if stored else "null"


def _value(data: bytes, kind: int, at: int) -> str:
    if kind <= _LARGE_ARRAY:
        return _container(data, at, is_object=kind < 2, is_large=bool(kind % 2))
    if kind == _LITERAL:
        return _LITERALS[data[at]]
    if kind in _INTEGERS:
        return str(struct.unpack_from(_INTEGERS[kind], data, at)[0])
    if kind == _DOUBLE:
        return _double(struct.unpack_from("<d", data, at)[0])
    if kind == _STRING:
        return _quoted(_sized(data, at))
    return _sql_value(data[at], _sized(data, at + 1))


def _container(data: bytes, start: int, *, is_object: bool, is_large: bool) -> str:
    number, size = ("<I", 4) if is_large else ("<H", 2)
    (count,), at = struct.unpack_from(number, data, start), start + 2 * size
    keys = [""] * count
    for index in range(count if is_object else 0):
        offset, length = struct.unpack_from(f"{number}H", data, at)
        keys[index] = _quoted(data[start + offset : start + offset + length]) + ": "
        at += size + 2
    members = []
    for key in keys:
        kind = data[at]
        is_inline = _LITERAL <= kind <= (8 if is_large else 6)
        place = at + 1 if is_inline else start + struct.unpack_from(number, data, at + 1)[0]
        members.append(key + _value(data, kind, place))
        at += 1 + size
    return ("{%s}" if is_object else "[%s]") % ", ".join(members)


def _sized(data: bytes, at: int) -> bytes:
    """Take the bytes after a length, which has seven bits to a byte."""
    length = shift = 0
    while True:
        length, shift, at = length | (data[at] & 127) << shift, shift + 7, at + 1
        if data[at - 1] < 128:
            return data[at : at + length]


def _quoted(utf8: bytes) -> str:
    return json.dumps(utf8.decode(), ensure_ascii=False)


def _double(number: float) -> str:
    exact = Decimal(repr(number)).normalize()
    point, digits = exact.adjusted() + 1, len(exact.as_tuple().digits)
    if point > -_PLAIN_DIGITS and (point <= _PLAIN_DIGITS or digits > point):
        plain = format(exact, "f")
        return plain if "." in plain else f"{plain}.0"
    return format(exact, "e").replace("+", "")


def _sql_value(code: int, data: bytes) -> str:
    """Spell a value of one of SQL's own types, which a function has put in the document."""
    if code == FIELD_TYPE.NEWDECIMAL:
        return _decimal(data)
    if code not in (FIELD_TYPE.DATE, FIELD_TYPE.TIME, FIELD_TYPE.DATETIME, FIELD_TYPE.TIMESTAMP):
        return json.dumps(f"base64:type{code}:{base64.encodebytes(data).decode().rstrip()}")
    signed = int.from_bytes(data, "little", signed=True)
    packed, microseconds = divmod(abs(signed), 1 << 24)
    rest = f"{packed >> 6 & 63:02}:{packed & 63:02}.{microseconds:06}"
    if code == FIELD_TYPE.TIME:
        return f'"{("-" if signed < 0 else "")}{packed >> 12 & 1023:02}:{rest}"'
    year, month = divmod(packed >> 22, 13)
    day = f"{year:04}-{month:02}-{packed >> 17 & 31:02}"
    return f'"{day}"' if code == FIELD_TYPE.DATE else f'"{day} {packed >> 12 & 31:02}:{rest}"'


def _decimal(data: bytes) -> str:
    whole, places = digit_groups(data[0], data[1])
    is_negative = data[2] < 128
    stored = bytes(byte ^ 255 * is_negative for byte in bytes([data[2] ^ 128]) + data[3:])
    groups = []
    for digits in whole + places:
        size = bytes_of_digits(digits)
        groups.append(f"{int.from_bytes(stored[:size]):0{digits}}")
        stored = stored[size:]
    before, after = "".join(groups[: len(whole)]).lstrip("0") or "0", "".join(groups[len(whole) :])
    return ("-" if is_negative else "") + before + (f".{after}" if after else "")
