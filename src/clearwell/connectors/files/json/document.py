"""Reads a JSON document: finds its records, and the line on which each starts."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import msgspec
import polars as pl
from msgspec import Raw

from clearwell import settings
from clearwell.connectors.files import limits, text
from clearwell.connectors.files.json import lines as json_lines
from clearwell.connectors.files.options import Options
from clearwell.connectors.files.unpacking import Part
from clearwell.errors import SourceError, suggest
from clearwell.model.source import Batch, Reading

_WHOLE = "."
_USUAL_KEYS = {"data", "features", "records", "results", "result", "rows", "value", "items"}
_SEARCH_DEPTH = 3
_RECORDS = re.compile(rb"\s*\[\s*[{\]]")
_ARRAY = re.compile(rb"\s*\[")
_OBJECT = re.compile(rb"\s*\{")
# Two lines in a row that each start a record, at the margin. An array would need a comma between.
_LINES = re.compile(rb"\A(?:\xef\xbb\xbf)?\s*\{[^\r\n]*\}[ \t]*[\r\n]+\{")


def read_json(part: Part, format: str, options: Options, reading: Reading) -> Iterator[Batch]:
    """The records of a document, or of JSON Lines. Either may go under the other's name."""
    if options.format == "jsonl" or (options.records is None and _is_lines(part.head, format)):
        return json_lines.read(text.blocks(part, options.encoding), part.origin, reading)
    content = b"".join(text.chunks(part, options.encoding))
    if options.records is None and _LINES.match(content):
        return json_lines.read([content], part.origin, reading)
    if not content.isascii():
        text.decode(content, part.origin, 1)
    return _batches(content, _records(content, part.origin, options, reading), part.origin, reading)


def _is_lines(head: bytes, format: str) -> bool:
    if format == "jsonl":
        return not _RECORDS.match(head.removeprefix(b"\xef\xbb\xbf"))
    return _LINES.match(head) is not None


def _records(content: bytes, origin: str, options: Options, reading: Reading) -> list[Raw]:
    node = _decode(content, Raw, origin)
    path = options.records
    if path is None and _OBJECT.match(node):
        path = _likely_path(node, origin)
        if path != _WHOLE:
            reading.notes.append(f"took the records under {path!r}")
    keys = (path or "").removeprefix("$").strip(".")
    while keys:
        members = _members(node)
        key = keys if keys in members else keys.partition(".")[0]
        if key not in members:
            raise SourceError(
                f"{origin} has no {key!r} for records={path!r}. {suggest(key, members)}"
            )
        node, keys = members[key], keys[len(key) + 1 :]
    if _ARRAY.match(node):
        return msgspec.json.decode(node, type=list[Raw])
    if _OBJECT.match(node):
        return [node]
    where = f" at {path!r}" if path else ""
    raise SourceError(
        f"{origin} has no records{where}, but {bytes(node)[:40].decode(errors='ignore')}."
    )


def _likely_path(document: Raw, origin: str) -> str:
    paths = list(_arrays_of_records(document, _SEARCH_DEPTH))
    members = _members(document)
    if len(paths) == 1 and (
        len(members) == 1 or paths[0].rpartition(".")[2] in _USUAL_KEYS - {"items"}
    ):
        return paths[0]
    nested = len(members) > 1 and all(
        _ARRAY.match(each) or _OBJECT.match(each) for each in members.values()
    )
    if not paths and not nested:
        return _WHOLE
    choices = " or ".join(f'records="{each}"' for each in paths[:9] or list(members)[:1])
    raise SourceError(
        f"{origin} is one JSON object, not an array of records. Say where they are, with "
        f'{choices}, or pass records="{_WHOLE}" to read it all as one row.'
    )


def _arrays_of_records(node: Raw, depth: int) -> Iterator[str]:
    for key, value in _members(node).items():
        if _RECORDS.match(value) and (len(value) > 4 or key in _USUAL_KEYS):
            yield key
        elif depth > 1 and _OBJECT.match(value):
            yield from (f"{key}.{path}" for path in _arrays_of_records(value, depth - 1))


def _members(node: Raw) -> dict[str, Raw]:
    if _ARRAY.match(node):
        return {str(at): each for at, each in enumerate(msgspec.json.decode(node, type=list[Raw]))}
    return msgspec.json.decode(node, type=dict[str, Raw]) if _OBJECT.match(node) else {}


def _decode(content: bytes, type: Any, origin: str) -> Any:
    if not content or content.isspace():
        raise SourceError(f"{origin} is empty. A JSON file with no records holds [].")
    try:
        return msgspec.json.decode(content, type=type)
    except RecursionError:
        raise SourceError(
            f"{origin} is nested more than {limits.JSON_DEPTH} deep, which is the limit."
        ) from None
    except msgspec.DecodeError as error:
        if "truncated" in str(error):
            raise SourceError(
                f"{origin} is cut short: its JSON ends too soon. Fetch it again."
            ) from None
        byte = re.search(r"byte (\d+)", str(error))
        at = int(byte[1]) if byte else 0
        near = content[max(at - 20, 0) : at + 20].decode(errors="ignore")
        raise SourceError(
            f"{origin} line {text.line_breaks(content[:at]) + 1} is not valid JSON: "
            f"{json_lines.problem(error)}, near {near!r}. Mend it there, or pass "
            'format="jsonl" if each line is a record.'
        ) from None


def _batches(content: bytes, records: list[Raw], origin: str, reading: Reading) -> Iterator[Batch]:
    lines = _lines(content, records)
    if any(line == following for line, following in pairwise(lines)):
        lines = list(range(1, len(records) + 1))
        reading.notes.append("its records share lines, so line numbers count records")
    size = max(1, settings.BATCH_BYTES * len(records) // len(content))
    flat = json_lines.FlatRecords()
    for start in range(0, len(records), size):
        texts, at = list(map(bytes, records[start : start + size])), lines[start : start + size]
        parsed = flat.parse(b"\n".join([*texts, b""]))
        if parsed is None or parsed.rows.height != len(texts):
            yield from json_lines.decoded(texts, at, origin)
        else:
            yield Batch(parsed.rows, origin, pl.Series(at, dtype=pl.Int64), parsed_from=parsed)


def _lines(content: bytes, records: list[Raw]) -> list[int]:
    """The line of each record, until two turn out to share one."""
    lines: list[int] = []
    line, counted, end = 1, 0, 0
    newline = b"\n" if b"\n" in content else b"\r"
    for record in records:
        start = content.find(record, end)
        line += content.count(newline, counted, start)
        counted, end = start, start + len(record)
        lines.append(line)
        if lines[-2:-1] == [line]:
            break
    return lines
