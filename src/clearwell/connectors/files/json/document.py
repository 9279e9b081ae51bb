"""Reads a JSON document: finds its records, and the line on which each starts."""

from __future__ import annotations

import re
import tempfile
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, pairwise
from typing import Any

import msgspec
import polars as pl
from msgspec import Raw

from clearwell.common import settings
from clearwell.common.errors import suggest
from clearwell.connectors import Batch, ReadContext, SourceError
from clearwell.connectors.files import limits, text
from clearwell.connectors.files.json import lines as json_lines
from clearwell.connectors.files.json import streaming
from clearwell.connectors.files.options import Options
from clearwell.connectors.files.unpacking import Part
from clearwell.connectors.remote import notices, paging_signs
from clearwell.connectors.remote.record_keys import USUAL_KEYS
from clearwell.tables import json

Parse = Callable[[list[bytes], list[int]], Iterator[Batch]]

_WHOLE = "."
_SEARCH_DEPTH = 3
_SMALL_BYTES = 10_000
_LISTING_KEYS = {"items", "kind", "etag", "apiVersion", "count", "total_count", "totalItems"}
_NOTHING = re.compile(rb"\s*(?:null|\[\s*\]|\{\s*\})\s*")
_RECORDS = re.compile(rb"\s*\[\s*[{\]]")
_ARRAY = re.compile(rb"\s*\[")
_OBJECT = re.compile(rb"\s*\{")
# Two lines in a row that each start a record, at the margin. An array would need a comma between.
_LINES = re.compile(rb"\A(?:\xef\xbb\xbf)?\s*\{[^\r\n]*\}[ \t]*[\r\n]+\{")


def read_json(part: Part, format: str, options: Options, context: ReadContext) -> Iterator[Batch]:
    """Yield the records of a document, or of JSON Lines. Either may go under the other's name."""
    origin = part.origin
    if options.format == "jsonl" or (options.records is None and _is_lines(part.head, format)):
        if options.format is None and part.is_small:
            _refuse_lone_error(part.head, origin)
        return json_lines.read(text.blocks(part, options.encoding), origin, context)
    parse = partial(batches_of, origin=origin, usual=json_lines.UsualRecords())
    return read_document(part, options, context, parse)


def read_document(
    part: Part, options: Options, context: ReadContext, parse: Parse, usual_key: str | None = None
) -> Iterator[Batch]:
    """Find a document's records, and yield what `parse` makes of them.

    Args:
        part: The file.
        options: They may say where the records are.
        context: The reading.
        parse: Is given the texts of some records, and their lines.
        usual_key: The member under which this kind of document has its records, if at all.
    """
    chunks, start = text.chunks(part, options.encoding), bytearray()
    for chunk in chunks:
        start += chunk
        if len(start) > settings.DOCUMENT_BYTES:
            break
    content = bytes(start)
    whole = chain(iter([content]), chunks)
    if not (options.records or usual_key) and _LINES.match(content):  # with a long first line
        return json_lines.read(text.in_lines(whole, part.origin), part.origin, context)
    find = partial(_find, part=part, options=options, context=context, usual_key=usual_key)
    if len(content) > settings.DOCUMENT_BYTES or _is_crowded(content):
        return _streamed(whole, part, options, context, find, parse, usual_key)
    return _in_memory(content, part, context, find, parse)


def _is_crowded(content: bytes) -> bool:
    """Say whether a document has so many tiny values that a list of them would dwarf it."""
    return len(content) > limits.RECORD_VALUES and content.count(b",") > max(
        limits.RECORD_VALUES, len(content) // 8
    )


def _is_lines(head: bytes, format: str) -> bool:
    if format == "jsonl":
        return not _RECORDS.match(head.removeprefix(BOM_UTF8))
    return _LINES.match(head) is not None


def _in_memory(
    content: bytes, part: Part, context: ReadContext, find: Callable[[Raw], _Found], parse: Parse
) -> Iterator[Batch]:
    origin = part.origin
    if not content.isascii():
        text.decode(content, origin, 1)
    found = find(_decode(content, origin))
    records = _items(found.node) if _ARRAY.match(found.node) else [found.node]
    found.check_count(len(records), part)
    lines = _lines(content, records)
    if any(line == following for line, following in pairwise(lines)):
        lines = list(range(1, len(records) + 1))
        context.report.notes.append("its records share lines, so line numbers count records")
    size = max(1, settings.BATCH_BYTES * len(records) // len(content))
    for at in range(0, len(records), size):
        texts = list(map(bytes, records[at : at + size]))
        yield from parse(texts, lines[at : at + size])


def _streamed(
    chunks: Iterator[bytes],
    part: Part,
    options: Options,
    context: ReadContext,
    find: Callable[[Raw], _Found],
    parse: Parse,
    usual_key: str | None,
) -> Iterator[Batch]:
    origin = part.origin
    with tempfile.TemporaryFile(dir=context.scratch) as file:
        file.writelines(chunks)
        file.seek(0)
        is_array = _ARRAY.match(file.read(1 << 10)) and options.records in (None, _WHOLE)
        start = streaming.opening(file, usual_key) if usual_key and not options.records else None
        if start:
            found = _Found(Raw(b"[]"), [str(usual_key)])
        else:
            found = find(Raw(b"[]" if is_array else streaming.outline(file, origin)))
        if not _ARRAY.match(found.node) or found.in_array:
            raise SourceError(
                f"{origin} is over {settings.DOCUMENT_BYTES >> 20} MB, which is the limit for "
                "JSON whose records are not in one array, named by keys alone. Say where that "
                "array is, with records=, or have the file made as JSON Lines."
            )
        records, count = streaming.Records(file, found.keys, origin, start), 0
        for texts in records:
            yield from parse(texts, list(range(count + 1, count + len(texts) + 1)))
            count += len(texts)
    if start and records.outline:
        found = find(Raw(records.outline))
    found.check_count(count, part)
    context.report.notes.append("it was too large to hold, so line numbers count records")


def batches_of(
    texts: list[bytes], lines: list[int], origin: str, usual: json_lines.UsualRecords
) -> Iterator[Batch]:
    """Yield the rows for the texts of some records."""
    if texts and b"\n" in texts[0]:  # laid out for people
        with suppress(RecursionError):
            texts = [msgspec.json.format(record, indent=-1) for record in texts]
    parsed = usual.parse_if_large(b"\n".join([*texts, b""]))
    if parsed is None or parsed.rows.height != len(texts):
        yield from json_lines.decoded(texts, lines, origin)
    else:
        yield replace(parsed, origin=origin, lines=pl.Series(lines, dtype=pl.Int64))


@dataclass
class _Found:
    """The array of records in a document, or its one record."""

    node: Raw
    keys: list[str] = field(default_factory=list)
    in_array: bool = False
    """Whether one of the keys is an index."""
    wrapping: Any = None
    """What the document says beside its records, unless the user has said what to take."""

    def check_count(self, count: int, part: Part) -> None:
        """Refuse one page of a longer answer."""
        paging_signs.refuse_one_page_of_several(
            part.origin, self.wrapping, count, part.paging_clues, ".".join(self.keys)
        )


def _find(
    document: Raw, part: Part, options: Options, context: ReadContext, usual_key: str | None
) -> _Found:
    found, path, origin = _Found(document), options.records, part.origin
    wrapping = _wrapping(document, _SEARCH_DEPTH)
    if usual_key and isinstance(wrapping, dict) and isinstance(wrapping.get("properties"), dict):
        wrapping |= wrapping["properties"]  # where ArcGIS says that more features follow
    if path is None and _OBJECT.match(document):
        _refuse_error(wrapping, origin, f'say where its data is, as in records="{_WHOLE}"')
        if usual_key:
            path = usual_key if usual_key in _members(document) else _WHOLE
        else:
            path = _likely_path(document, origin)
        if path != _WHOLE:
            found.wrapping = wrapping
        if path not in (_WHOLE, usual_key):
            context.report.notes.append(f"took the records under {path!r}")
    elif part.paging_clues is not None and path != _WHOLE:  # naming the records does not fetch them
        found.wrapping = wrapping
    keys = (path or "").removeprefix("$").strip(".")
    while keys:
        members = _members(found.node)
        key = keys if keys in members else keys.partition(".")[0]
        if key not in members:
            _refuse_error(wrapping, origin)
            raise SourceError(
                f"{origin} has no {key!r} for records={path!r}. {suggest(key, members)}"
            )
        found.in_array |= _ARRAY.match(found.node) is not None
        found.node, keys = members[key], keys[len(key) + 1 :]
        found.keys.append(key)
    if _NOTHING.fullmatch(found.node):
        _refuse_error(wrapping, origin)
    if _ARRAY.match(found.node) or _OBJECT.match(found.node):
        return found
    where = f" at {path!r}" if path else ""
    raise SourceError(
        f"{origin} has no records{where}, but {bytes(found.node)[:40].decode(errors='ignore')}."
    )


def _wrapping(node: Raw, depth: int) -> Any:
    """The value of `node`, without its large parts."""
    if len(node) <= _SMALL_BYTES:
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            return json.loads(node)
    if depth and _OBJECT.match(node):
        return {key: _wrapping(member, depth - 1) for key, member in _members(node).items()}
    return None


def _refuse_lone_error(content: bytes, origin: str) -> None:
    document = _wrapping(Raw(content.removeprefix(BOM_UTF8)), 0)
    if notices.is_bare(document):
        _refuse_error(document, origin, 'pass format="jsonl" if that is the data')


def _refuse_error(document: Any, origin: str, otherwise: str | None = None) -> None:
    if words := notices.in_json(document):
        raise SourceError(
            f"{origin} holds an error in place of records: {words!r}. "
            f"Fetch it again{f', or {otherwise}' if otherwise else ''}.",
            transient=True,
        )


def _likely_path(document: Raw, origin: str) -> str:
    paths = list(_arrays_of_records(document, _SEARCH_DEPTH))
    if not (members := _members(document)):
        raise SourceError(f"{origin} holds only {{}}. A JSON file with no records holds [].")
    # An order has items too, and is itself the record.
    usual = USUAL_KEYS - (set() if members.keys() <= _LISTING_KEYS else {"items"})
    if len(paths) == 1 and (len(members) == 1 or paths[0].rpartition(".")[2] in usual):
        return paths[0]
    nested = len(members) > 1 and all(
        _ARRAY.match(member) or _OBJECT.match(member) for member in members.values()
    )
    if not paths and not nested:
        return _WHOLE
    choices = " or ".join(f'records="{path}"' for path in paths[:9] or list(members)[:1])
    raise SourceError(
        f"{origin} is one JSON object, not an array of records. Say where they are, with "
        f'{choices}, or pass records="{_WHOLE}" to read it all as one row.'
    )


def _arrays_of_records(node: Raw, depth: int) -> Iterator[str]:
    for key, value in _members(node).items():
        if _RECORDS.match(value) and (len(value) > 4 or key in USUAL_KEYS):
            yield key
        elif depth > 1 and _OBJECT.match(value):
            yield from (f"{key}.{path}" for path in _arrays_of_records(value, depth - 1))


def _members(node: Raw) -> dict[str, Raw]:
    if _ARRAY.match(node):
        return {str(at): item for at, item in enumerate(_items(node))}
    return msgspec.json.decode(node, type=dict[str, Raw]) if _OBJECT.match(node) else {}


def _items(array: Raw) -> list[Raw]:
    return msgspec.json.decode(array, type=list[Raw])


def _decode(content: bytes, origin: str) -> Raw:
    if not content or content.isspace():
        raise SourceError(f"{origin} is empty. A JSON file with no records holds [].")
    try:
        return msgspec.json.decode(content, type=Raw)
    except RecursionError:
        raise limits.too_deep(origin) from None
    except msgspec.DecodeError as error:
        if "truncated" in str(error):
            raise streaming.cut_short(origin) from None
        line = text.line_breaks(content[: json_lines.place_of(error)]) + 1
        otherwise = ', or pass format="jsonl" if each line is a record'
        raise SourceError(
            f"{origin} line {line} is not valid JSON: {json_lines.problem(error, content)}. "
            f"Fix it there{otherwise if 'trailing characters' in str(error) else ''}."
        ) from None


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
