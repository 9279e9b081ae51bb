"""Reads JSON and JSON Lines."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import msgspec

from clearwell import settings
from clearwell.connectors.files import text
from clearwell.connectors.records import Fault, records_batch
from clearwell.errors import SourceError
from clearwell.model.source import Batch, Reading


def read(path: Path, encoding: str, reading: Reading, *, lines: bool) -> Iterator[Batch]:
    """The records of a file with one on each line, or of one that is an array of them."""
    blocks = text.blocks(path, encoding, reading)
    return _read_lines(blocks, path.name, reading) if lines else _read_array(blocks, path.name)


def _read_lines(blocks: Iterator[bytes], origin: str, reading: Reading) -> Iterator[Batch]:
    number = 0
    for block in blocks:
        text.decode(block, origin, number + 1)
        records, lines = [], []
        faults: list[Fault] = []
        for line in block.splitlines():
            number += 1
            if not line.strip():
                reading.skipped += 1
                continue
            try:
                records.append(msgspec.json.decode(line))
                lines.append(number)
            except (msgspec.DecodeError, RecursionError) as error:
                faults.append((number, line.decode(), f"is not valid JSON: {error}"))
        yield records_batch(records, lines, origin, faults)


def _read_array(blocks: Iterator[bytes], origin: str) -> Iterator[Batch]:
    try:
        records = msgspec.json.decode(text.decode(b"".join(blocks), origin, 1), type=list)
    except (msgspec.DecodeError, RecursionError) as error:
        raise SourceError(f"{origin} is not a JSON array of records: {error}.") from None
    size = settings.batch_rows(len(records[0]) if records and isinstance(records[0], dict) else 1)
    for start in range(0, len(records), size):
        chunk = records[start : start + size]
        yield records_batch(chunk, range(start + 1, start + 1 + len(chunk)), origin)
