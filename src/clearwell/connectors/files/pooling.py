"""Reads many small files together, which spares a cost for each."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import replace

import polars as pl

from clearwell.common import settings
from clearwell.connectors import Batch
from clearwell.connectors.files.unpacking import Part

_FEWEST_TO_HALVE = 8
_SMALL_SHARE = 8  # of a batch's cells


class Pool(ABC):
    """Parses as one block the small text files that have a record on each line."""

    first_line: int
    """The line on which each file has its first record."""

    def __init__(self) -> None:
        self._parts: list[Part] = []
        self._bodies: list[bytes] = []
        self._size = 0

    @abstractmethod
    def body_of(self, part: Part) -> bytes | None:
        """Return the lines of a small file's records, unless it plainly needs its own reading."""

    @abstractmethod
    def parse(self, block: bytes) -> Batch | None:
        """Return the rows of these lines, if each file would give the same on its own."""

    @property
    def is_full(self) -> bool:
        """Whether it holds a batch's worth."""
        return self._size >= settings.BATCH_BYTES

    def take(self, part: Part) -> bool:
        """Keep `part` for later, unless it needs a reading of its own."""
        if not part.is_small or (body := self.body_of(part)) is None:
            return False
        self._parts.append(part)
        self._bodies.append(body)
        self._size += len(body)
        return True

    def drain(self) -> Iterator[Batch | Part]:
        """Yield the files' rows in order, or a file that turns out to need its own reading."""
        parts, bodies = self._parts, self._bodies
        self._parts, self._bodies, self._size = [], [], 0
        if parts:
            yield from self._parsed(parts, bodies)

    def _parsed(self, parts: list[Part], bodies: list[bytes]) -> Iterator[Batch | Part]:
        counts = [body.count(b"\n") for body in bodies]
        batch = self.parse(b"".join(bodies))
        if batch and batch.rows.height == sum(counts):
            files = pl.DataFrame({"origin": [part.origin for part in parts], "count": counts})
            lines = pl.int_ranges(self.first_line, pl.col("count") + self.first_line)
            places = files.select("origin", line=lines).explode("line")
            yield replace(batch, origin=places["origin"], lines=places["line"])
        elif len(parts) < _FEWEST_TO_HALVE:
            yield from parts
        else:
            half = len(parts) // 2
            yield from self._parsed(parts[:half], bodies[:half])
            yield from self._parsed(parts[half:], bodies[half:])


def joined(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Yield `batches`, with small ones put together where that changes no value's type."""
    held: list[Batch] = []
    dtypes: dict[str, pl.DataType] = {}
    rows = size = 0
    for batch in batches:
        own = {name: dtype for name, dtype in batch.rows.schema.items() if dtype != pl.Null}
        alone = not _is_small(batch)
        is_full = rows >= settings.batch_rows(len(dtypes)) or size >= 2 * settings.BATCH_BYTES
        if held and (alone or is_full or own | dtypes != dtypes | own):
            yield _as_one(held)
            held, dtypes, rows, size = [], {}, 0, 0
        if alone:
            yield batch
        else:
            held.append(batch)
            dtypes |= own
            rows, size = rows + batch.rows.height, size + int(batch.rows.estimated_size())
    if held:
        yield _as_one(held)


def _is_small(batch: Batch) -> bool:
    height, width = batch.rows.shape
    plain = isinstance(batch.origin, str) and batch.lines is not None
    faultless = batch.faults is None or batch.faults.is_empty()
    return plain and faultless and 0 < height * width * _SMALL_SHARE < settings.BATCH_CELLS


def _as_one(batches: list[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    rows = pl.concat([batch.rows for batch in batches], how="diagonal_relaxed", rechunk=True)
    files = pl.DataFrame(
        {
            "origin": [batch.origin for batch in batches],
            "count": [len(batch.rows) for batch in batches],
        }
    )
    origins = files.select(pl.col("origin").repeat_by("count")).explode("origin")["origin"]
    lines = pl.concat([batch.lines for batch in batches if batch.lines is not None], rechunk=True)
    return Batch(rows, origins, lines)
