"""Extractor: a source that is an async generator of records, and may be able to resume."""

from __future__ import annotations

import itertools
import pickle
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import AsyncGenerator, Callable, Iterator
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from typing import Any

import msgspec
import xxhash

from clearwell.connectors import (
    Batch,
    DefinitionError,
    ReadContext,
    Source,
    StaleBookmark,
    records_batch,
)
from clearwell.connectors.python.arguments import arguments_for, asks_for, origin_of
from clearwell.connectors.python.in_memory import records_to_a_batch, refuse_spent
from clearwell.user_code.awaiting import resolved, wait_for
from clearwell.user_code.inspection import overrides
from clearwell.user_code.record_processor import (
    RecordProcessor,
    own_copy,
    plain_or_async,
    snapshot,
    started,
)

_FEWEST_BETWEEN_SAVES = 1000
_MOST_SECONDS_BETWEEN_SAVES = 2.0
_NO_CHECKPOINT = pickle.dumps(None)


class Extractor(RecordProcessor, ABC):
    """Subclass this to write a source of records, which a resumed run can go on with."""

    CHECKPOINT_INTERVAL: int | None = None
    """Records between checkpoints. By default 1,000, or as many as have been read if that is
    more. Either way, one is also due every two seconds."""

    @abstractmethod
    def extract_records(self, *args: Any, **kwargs: Any) -> Any:
        """Yield the records as dicts. It may be plain or async.

        Args:
            *args: Nothing is passed by position.
            **kwargs: Those of `context`, `since` and `state` that your method has as parameters.
                `Incremental` explains the last two.
        """

    def committed(self, state: Any) -> Any:
        """Acknowledge the records, which have landed with `state`. It may be plain or async.

        Args:
            state: The state that was committed together with the records.
        """

    def make_checkpoint(self) -> Any:
        """Say how far the extractor has come. It may be plain or async.

        Returns:
            Anything that can be pickled, or None if it cannot go on from here.
        """
        return None

    @plain_or_async
    async def resume_from_checkpoint(self, checkpoint: Any) -> None:
        """Get ready to go on from a checkpoint, in a resumed run. It may be plain or async.

        Args:
            checkpoint: What `make_checkpoint` last returned.
        """
        raise NotImplementedError


class ExtractorSource(Source):
    """Reads a fresh copy of an `Extractor`."""

    def __init__(self, extractor: Extractor) -> None:
        self._extractor = extractor
        self._read_before = False
        self.stateful = asks_for(extractor.extract_records, "state")
        if overrides(extractor, Extractor, "make_checkpoint") and not overrides(
            extractor, Extractor, "resume_from_checkpoint"
        ):
            raise DefinitionError(
                f"{self.label} has make_checkpoint, so it needs resume_from_checkpoint too."
            )

    @property
    def label(self) -> str:
        return type(self._extractor).__name__

    @property
    def origin(self) -> str:
        return origin_of(self.label, vars(self._extractor))

    @property
    def table_name(self) -> None:
        return None

    def committed(self, state: Any) -> None:
        if overrides(self._extractor, Extractor, "committed") and self.stateful:
            wait_for(resolved(own_copy(self._extractor).committed(state)))

    def definition(self) -> Any:
        state = vars(self._extractor)
        return type(self._extractor), {name: _in_brief(value) for name, value in state.items()}

    def read(self, partition: Any, context: ReadContext) -> Iterator[Batch]:
        extractor = own_copy(self._extractor)
        self._refuse_spent()
        with (
            started(extractor, context.run.variables),
            arguments_for(extractor.extract_records, context) as arguments,
        ):
            extract = partial(extractor.extract_records, **arguments)
            batches = _Extraction(extractor, extract, self.label, context.bookmark).batches()
            try:
                while batch := wait_for(resolved(anext(batches, None))):
                    yield batch
            finally:
                wait_for(batches.aclose())

    def _refuse_spent(self) -> None:
        for name, value in vars(self._extractor).items():
            # A database cursor starts again when it is executed, and a counter holds no records.
            renews = hasattr(value, "execute") or isinstance(
                value, itertools.count | itertools.cycle
            )
            if isinstance(value, Iterator) and not renews:
                refuse_spent(value, f"{self.label}.{name}", self._read_before)
        self._read_before = True


@dataclass(frozen=True)
class _Bookmark:
    """A place between two records at which the extractor's checkpoint changed.

    Only there is it safe to cut: inside a page, the checkpoint may already name the next page. An
    extractor that moves on before it yields resumes exactly. One that moves on afterwards gives the
    last record or page again, under the same checkpoint, and `last` tells those from new ones.
    """

    checkpoint: bytes
    last: list[int]
    """Digests of the records that came under this checkpoint."""
    count: int
    next_checkpoint: bytes
    next_record: int
    """The checkpoint and the digest of the record after the cut, which a resume must come to."""

    def leads_to(self, checkpoint: bytes, record: Any) -> bool:
        """Whether this record, the first under a new checkpoint, is the one after the cut.

        A checkpoint such as (page, running count) changes inside a page, so a cut may lie there.
        """
        same_place = _same(checkpoint, pickle.dumps(pickle.loads(self.next_checkpoint)))
        same_record = _digest(record) == self.next_record
        if len(self.last) > 1:  # a page, whose token or records may differ at each fetch
            return same_place or same_record
        # A count that is restored comes out right even if the page beside it starts again.
        return same_place and (same_record or _is_one_value(pickle.loads(checkpoint)))


class _Extraction:
    """One pass over an extractor's records, which cuts them into batches."""

    def __init__(
        self,
        extractor: Extractor,
        extract: Callable[[], Any],
        label: str,
        bookmark: _Bookmark | None,
    ) -> None:
        self._extract = extract
        self._extractor = extractor
        self._label = label
        self._resumed = bookmark
        self._count = bookmark.count if bookmark else 0
        self._records: list[Any] = []
        self._checkpoint: bytes | None = None
        self._under_checkpoint: list[int] | None = None if bookmark else []
        self._schedule_save()

    async def batches(self) -> AsyncGenerator[Batch, None]:
        """The batches, some of which carry a bookmark."""
        can_resume, size = overrides(self._extractor, Extractor, "make_checkpoint"), 0
        source = self._after(self._resumed) if self._resumed else self._all()
        try:
            async for record in source:
                record = snapshot(record)
                late = time.monotonic() >= self._save_by
                due = late or self._count + len(self._records) >= self._save_at
                if can_resume and (due or self._under_checkpoint is not None):
                    bookmark = await self._watch(record, due)
                    if bookmark:
                        yield self._batch(bookmark)
                        self._schedule_save()
                elif late and self._records:  # so that a slow source shows progress
                    yield self._batch()
                    self._schedule_save()
                self._records.append(record)
                size = size or records_to_a_batch(record)
                if len(self._records) >= size:
                    yield self._batch()
        finally:
            await source.aclose()
        if self._records:
            yield self._batch()

    def _all(self) -> AsyncGenerator[Any, None]:
        records = self._extract()
        return records if isinstance(records, AsyncGenerator) else _as_generator(records)

    async def _after(self, bookmark: _Bookmark) -> AsyncGenerator[Any, None]:
        """The records from the bookmark on, without those that the extractor gives again."""
        # The engine has checked the signature of the bookmark that these bytes are part of.
        saved = pickle.dumps(pickle.loads(bookmark.checkpoint))
        await resolved(self._extractor.resume_from_checkpoint(pickle.loads(saved)))
        known, source = Counter(bookmark.last), self._all()
        repeating, arrived = True, False
        # A lone record is the same one even if it has changed, as with a time of fetching.
        lone = len(bookmark.last) == 1
        try:
            async for record in source:
                if not arrived:
                    checkpoint = await self._take_checkpoint()
                    repeating = repeating and _same(checkpoint, saved)
                    arrived = not repeating and bookmark.leads_to(checkpoint, snapshot(record))
                    if not (repeating or arrived):
                        break
                if repeating and lone:
                    repeating = False
                elif repeating and known[digest := _digest(snapshot(record))]:
                    known[digest] -= 1
                else:
                    yield record
        finally:
            await source.aclose()
        if not arrived:
            raise StaleBookmark(
                f"the checkpoint of {self._label} did not lead to record {bookmark.count + 1:,}. "
                "Its data has changed, or the checkpoint holds more than a place to go on from"
            )

    async def _watch(self, record: Any, due: bool) -> _Bookmark | None:
        """Follow the checkpoint from one change to the next, so as to know all of its records."""
        before, self._checkpoint = self._checkpoint, await self._take_checkpoint()
        bookmark = None
        if before is not None and not _same(before, self._checkpoint):
            if not due:
                self._checkpoint = self._under_checkpoint = None
                return None
            if self._under_checkpoint and before != _NO_CHECKPOINT:
                count = self._count + len(self._records)
                after = self._checkpoint, _digest(record)
                bookmark = _Bookmark(before, self._under_checkpoint, count, *after)
            self._under_checkpoint = []
        if self._under_checkpoint is not None:
            self._under_checkpoint.append(_digest(record))
        return bookmark

    async def _take_checkpoint(self) -> bytes:
        checkpoint = await resolved(self._extractor.make_checkpoint())
        try:
            return pickle.dumps(checkpoint)
        except Exception as error:  # pickle raises whatever the object's own methods do
            raise DefinitionError(
                f"{self._label}.make_checkpoint gave a value that cannot be pickled: {error}"
            ) from None

    def _schedule_save(self) -> None:
        interval = self._extractor.CHECKPOINT_INTERVAL
        self._save_at = self._count + (interval or max(_FEWEST_BETWEEN_SAVES, self._count))
        self._save_by = time.monotonic() + _MOST_SECONDS_BETWEEN_SAVES

    def _batch(self, bookmark: _Bookmark | None = None) -> Batch:
        records, first = self._records, self._count + 1
        self._records, self._count = [], self._count + len(records)
        batch = records_batch(records, range(first, self._count + 1), self._label)
        return replace(batch, bookmark=bookmark)


async def _as_generator(records: Any) -> AsyncGenerator[Any, None]:
    records = await resolved(records)
    if hasattr(records, "__aiter__"):
        async for record in records:
            yield record
    else:
        for record in records:
            yield record


def _same(one: bytes, other: bytes) -> bool:
    """Whether two pickled checkpoints are equal, which their bytes need not be."""
    return one == other or (pickle.loads(one) == pickle.loads(other)) is True


def _is_one_value(checkpoint: Any) -> bool:
    if isinstance(checkpoint, dict):
        checkpoint = list(checkpoint.values())
    if isinstance(checkpoint, list | tuple):
        return len(checkpoint) == 1 and _is_one_value(checkpoint[0])
    return isinstance(checkpoint, int | float | str | bytes | date)


def _digest(record: Any) -> int:
    return xxhash.xxh3_64_intdigest(repr(record).encode(errors="backslashreplace"))


def _in_brief(value: Any) -> Any:
    """A digest in place of a list of plain records, which would be slow to fingerprint."""
    try:
        plain = isinstance(value, list | tuple)
        return xxhash.xxh3_128_hexdigest(msgspec.json.encode(value)) if plain else value
    except (TypeError, ValueError):
        return value
