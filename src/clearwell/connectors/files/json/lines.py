"""Reads JSON Lines.

Polars alone would turn a misfit into null or text. So it parses only a block in which a pattern
has proved each line to be a flat record of the usual keys and types. msgspec takes the rest.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec
import polars as pl

from clearwell import settings
from clearwell.connectors.files import limits, text
from clearwell.connectors.records import Fault, records_batch
from clearwell.errors import SourceError
from clearwell.model.source import Batch, Reading
from clearwell.tables.identity import IDENTITY, numbers
from clearwell.tables.json import loads
from clearwell.tables.names import distinct
from clearwell.tables.schema import type_name
from clearwell.tables.values import fits_float, to_frame
from clearwell.tables.verbatim import JsonLinesText, Verbatim

_SAMPLE_LINES = 200
_MOST_KEYS = 300
_WHOLE = "-?(?:0|[1-9][0-9]{{0,{}}})"
_EXPONENT = "(?:[eE][-+]?[0-9]{1,2})?"
_ANY_FLOAT = _WHOLE.format(14) + r"(?:\.[0-9]{1,30})?" + _EXPONENT
_VALUES = {
    pl.Null: "null",
    pl.Boolean: "true|false",
    pl.Int64: _WHOLE.format(17),
    pl.Float64: _WHOLE.format(7) + r"(?:\.[0-9]{1,7})?" + _EXPONENT,  # any such fits a float
    # Surrogates only in pairs, and no escaped NUL.
    pl.String: r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u(?i:00[1-9a-f][0-9a-f]|0[1-9a-f][0-9a-f]{2}|'
    r'[1-9a-cef][0-9a-f]{3}|d[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}))*"',
}
_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]|\\.)*+"|([\[{])|([\]}])')
_TOO_DEEP = f"is nested more than {limits.JSON_DEPTH} deep, which is the limit"


def read(blocks: Iterable[bytes], origin: str, reading: Reading) -> Iterator[Batch]:
    """The records of a file with one on each line."""
    line, flat = 1, FlatRecords()
    for block in blocks:
        if parsed := flat.parse(block):
            yield Batch(parsed.rows, origin, numbers(line, parsed.rows.height), parsed_from=parsed)
            line += parsed.rows.height
            continue
        text.decode(block, origin, line)
        texts = block.splitlines()
        if not block.endswith((b"\n", b"\r")):
            _refuse_if_cut(texts[-1], origin, line + len(texts) - 1)
        lines = [at for at, each in enumerate(texts, line) if each.strip()]
        reading.skipped += len(texts) - len(lines)
        yield from decoded([texts[at - line] for at in lines], lines, origin)
        line += len(texts)


def decoded(texts: list[bytes], lines: list[int], origin: str) -> Iterator[Batch]:
    """Batches of these records. Each that is not valid JSON is a fault."""
    size = settings.batch_rows(texts[0].count(b":") if texts else 1, settings.PYTHON_CELLS * 4)
    for start in range(0, len(texts), size):
        records, kept = [], []
        faults: list[Fault] = []
        for line, each in zip(
            lines[start : start + size], texts[start : start + size], strict=True
        ):
            try:
                if len(each) > 2 * limits.JSON_DEPTH and _too_deep(each):
                    raise RecursionError
                records.append(loads(each))
                kept.append(line)
            except RecursionError:
                faults.append((line, each.decode(), _TOO_DEEP))
            except msgspec.DecodeError as error:
                faults.append((line, each.decode(), f"is not valid JSON: {problem(error, each)}"))
        yield from _batches(records, kept, origin, faults)


def problem(error: Exception, content: bytes) -> str:
    """What msgspec found wrong in `content`, and near which text."""
    at = place_of(error)
    if word := re.match(rb"NaN|-?Infinity", content[at : at + 9]):
        return f"JSON has no {word[0].decode()}, so write null in its place"
    words = re.sub(r"^JSON is malformed: | \(byte \d+\)$", "", str(error))
    near = content[max(at - 20, 0) : at + 20].decode(errors="ignore")
    return f"{words}, near {near!r}" if at else words


def place_of(error: Exception) -> int:
    """The byte at which msgspec stopped, or 0."""
    byte = re.search(r"byte (\d+)", str(error))
    return int(byte[1]) if byte else 0


class FlatRecords:
    """Parses the blocks in which each line is like the first few."""

    def __init__(self) -> None:
        self._notation: JsonLinesText | None = None
        self._pattern = ""
        self._long_floats = False
        """Whether the pattern lets in numbers that a float may round, which takes a second look."""

    def parse(self, block: bytes) -> Verbatim | None:
        """The block's rows, or None if it takes msgspec."""
        rows = self._parse(block) if self._notation else None
        if rows is None:
            self._notation = None
            with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
                rows = self._parse(block) if self._learn(block) else None
        return rows

    def _parse(self, block: bytes) -> Verbatim | None:
        assert self._notation
        parse = partial(Verbatim.parsed, block, self._notation)
        parsed = text.parse_if(block, self._pattern, parse)
        return None if parsed and self._long_floats and _would_round(block) else parsed

    def _learn(self, block: bytes) -> bool:
        sample = block[: 1 << 18].split(b"\n", _SAMPLE_LINES)[:-1]
        records = [msgspec.json.decode(each) for each in sample]
        if not all(map(_is_flat, records)):
            return False
        keys = dict.fromkeys(key for record in records for key in record)
        if not 0 < len(keys) <= _MOST_KEYS or distinct(keys) != list(keys):
            return False
        # The fullest record shows the keys' order best.
        schema = to_frame(sorted(records, key=len, reverse=True)).schema
        if not all(dtype in _VALUES for dtype in schema.dtypes()):
            return False
        self._notation = JsonLinesText(tuple((key, type_name(schema[key])) for key in keys))
        self._long_floats = pl.Float64 in schema.dtypes() and _has_long_numbers(block)
        floats = {pl.Float64: _ANY_FLOAT} if self._long_floats else {}
        self._pattern = _pattern(schema, _VALUES | floats)
        return True


def _is_flat(record: Any) -> bool:
    return type(record) is dict and not any(type(each) in (dict, list) for each in record.values())


def _has_long_numbers(block: bytes) -> bool:
    content = pl.Series([block]).cast(pl.String, strict=False)
    return bool(content.str.contains(r": ?-?(?:[0-9]{9}|[0-9]+\.[0-9]{8})").item())


def _would_round(block: bytes) -> bool:
    long = (
        pl.Series("text", [block]).cast(pl.String).str.extract_all(r": ?-?[0-9.]{17,}" + _EXPONENT)
    )
    numbers = long[0].str.strip_chars_start(": ").to_frame("text")
    fractions = numbers.filter(pl.col("text").str.contains(".", literal=True))
    return not fractions.select(fits_float(pl.col("text")).all()).item()


def _pattern(schema: pl.Schema, values: Mapping[Any, str]) -> str:
    """Matches lines with these keys in this order, where any but the first may be absent."""
    first, *others = (
        f"(?:{_spellings(key)}): ?(?:null|{values[dtype.base_type()]})"
        for key, dtype in schema.items()
    )
    record = rf"\{{{first}{''.join(f'(?:, ?{each})?' for each in others)}\}}"
    return rf"\A(?:{record}\r?\n)+\z"


def _spellings(key: str) -> str:
    both = (json.dumps(key), json.dumps(key, ensure_ascii=False))
    return "|".join(map(pl.escape_regex, dict.fromkeys(both)))


def _batches(
    records: list[Any], lines: list[int], origin: str, faults: list[Fault]
) -> Iterator[Batch]:
    keys = dict.fromkeys(key for record in records if type(record) is dict for key in record)
    limits.check_columns(origin, len(keys))
    if len(records) > settings.batch_rows(len(keys)):  # each brings keys of its own
        half = len(records) // 2
        earlier = [each for each in faults if each[0] < lines[half]]
        yield from _batches(records[:half], lines[:half], origin, earlier)
        yield from _batches(records[half:], lines[half:], origin, faults[len(earlier) :])
        return
    if any(not key.strip() or key in IDENTITY for key in keys):
        # A blank key is named alike in every batch, wherever it stands among the others.
        given = (key if key.strip() else "column" for key in keys)
        names = dict(zip(keys, distinct(given), strict=True))
        records = [
            {names[key]: value for key, value in each.items()} if type(each) is dict else each
            for each in records
        ]
    yield records_batch(records, lines, origin, faults)


def _too_deep(record: bytes) -> bool:
    if record.count(b"{") + record.count(b"[") <= limits.JSON_DEPTH:
        return False
    depth = 0
    for token in _STRING_OR_BRACKET.finditer(record):
        depth += bool(token[1]) - bool(token[2])
        if depth > limits.JSON_DEPTH:
            return True
    return False


def _refuse_if_cut(last: bytes, origin: str, line: int) -> None:
    try:
        msgspec.json.decode(last, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError) as error:
        if last.strip() and "truncated" in str(error):
            raise SourceError(
                f"{origin} is cut short: it ends in mid-record, on line {line}. Fetch it again."
            ) from None
