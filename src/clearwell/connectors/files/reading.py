"""Reads any number of files as one table."""

from __future__ import annotations

import codecs
import fnmatch
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import polars as pl

from clearwell.connectors import (
    Advice,
    Batch,
    FileFormat,
    ReadContext,
    ReadReport,
    SourceError,
    records_batch,
)
from clearwell.connectors.files import formats, mixed_types, rejects, selection, unpacking
from clearwell.connectors.files.builtin_formats import BuiltInFormat, Csv
from clearwell.connectors.files.found import Found, Listing
from clearwell.connectors.files.layout.fixes import merged
from clearwell.connectors.files.options import REJECTS_OPTIONS, Options
from clearwell.connectors.files.partitioning import PartitionColumns
from clearwell.connectors.files.pooling import Pool, joined
from clearwell.connectors.files.tally import Tally
from clearwell.connectors.files.unpacking import Part
from clearwell.connectors.remote import paging_signs
from clearwell.tables.identity import numbers
from clearwell.tables.names import fold
from clearwell.tables.rejects import is_rejects

_MOST_NAMED = 5


class WholeSource(NamedTuple):
    """What a reader of only some of a source's files must know of them all."""

    partition_columns: PartitionColumns
    may_mix_types: bool


class Reader:
    """One reading of some files. Their columns are matched by name, whatever their order.

    Args:
        listing: The files, each with its options.
        context: The reading, whose report gets the notes of all the files.
        file_encodings: The encodings of single files, by a glob for each.
        whole: The source, if these are only some of its files. The notes then stay in the tally.
        tally: Takes what spans the files, and may begin with what others have shown.

    Attributes:
        addresses: The full address for each origin so far.
    """

    def __init__(
        self,
        listing: Listing,
        context: ReadContext,
        file_encodings: Mapping[str, str],
        whole: WholeSource | None = None,
        tally: Tally | None = None,
    ) -> None:
        self._files = listing.files
        self._whole, self._tally = whole, tally or Tally()
        self._tally.passed_over += listing.passed_over
        self._context = context
        self._file_encodings = file_encodings
        self._several = bool(whole or self._files[1:]) or self._files[0].options.member is not None
        self._partitions, self._may_mix_types = whole or (
            PartitionColumns({file.origin: file.partition for file in self._files}),
            mixed_types.may_mix_types(self._files),
        )
        distinct = {id(file.options): file.options for file in self._files}
        self._options = {
            key: replace(own, one_of_many=self._several, knows_a_column=context.knows_a_column)
            for key, own in distinct.items()
        }
        self._pool: Pool | None = None
        self._pooled_as: tuple[type[FileFormat], Options] | None = None
        self._usual_names: set[str] = set()
        self.addresses: dict[str, str] = {}

    def __iter__(self) -> Iterator[Batch]:
        if not self._several:
            return self._in_turn()
        batches = joined(self._in_turn())
        if self._may_mix_types:
            return mixed_types.with_mixed_as_text(batches, self._context.scratch, self._tally)
        return batches

    def _in_turn(self) -> Iterator[Batch]:
        for part in self._parts():
            self.addresses[part.origin] = part.address
            self._partitions.also_call(part.found.origin, part.origin)
            is_pooled = self._take_into_pool(part)
            if self._pool and (self._pool.is_full or not is_pooled):
                yield from self._drained()
            if not is_pooled:
                yield from self._table(part)
        yield from self._drained()
        self._tally.files = len(self.addresses)
        if self._whole is None:
            self._context.report.notes += self._tally.summary()

    def _parts(self) -> Iterator[Part]:
        sizes = [
            (file.stamp.size if file.stamp else file.path.stat().st_size) for file in self._files
        ]
        total, before = sum(sizes), 0

        def progress(done: int) -> None:
            if done >= unpacking.HEAD_BYTES or len(self.addresses) % 100 == 0:
                self._context.progress(before + done, total)

        for found, size in zip(self._files, sizes, strict=True):
            yield from unpacking.parts(found, partial(self._members, found), progress)
            before += size

    def _members(
        self, found: Found, names: Sequence[str], read_head: Callable[[str], bytes]
    ) -> list[str]:
        chosen = selection.chosen_members(found.origin, names, found.options.member, read_head)
        self._tally.passed_over += [
            f"{found.origin}/{name}" for name in sorted({*names} - {*chosen})
        ]
        return chosen

    def _how_to_read(self, part: Part) -> tuple[type[FileFormat], Options]:
        options = self._options[id(part.found.options)]
        for pattern, encoding in self._file_encodings.items():
            if part.origin == pattern or fnmatch.fnmatch(f"/{part.address}", f"*/{pattern}"):
                options = replace(options, encoding=encoding)
                break
        else:
            if part.declared_encoding and not part.head.startswith(codecs.BOM_UTF8):
                options = replace(options, encoding=part.declared_encoding)
        return formats.to_read(part.origin, part.name, part.head, options.format), options

    def _take_into_pool(self, part: Part) -> bool:
        if self._pool is None or part.paging_clues or self._how_to_read(part) != self._pooled_as:
            return False
        return self._pool.take(part)

    def _drained(self) -> Iterator[Batch]:
        pool, pooled_as = self._pool, self._pooled_as
        if pool is None or pooled_as is None:
            return
        for drained in pool.drain():
            if isinstance(drained, Part):
                yield from self._table(drained)
            else:
                yield self._tidy(drained, pooled_as[1])
        self._pool, self._pooled_as = pool, pooled_as

    def _table(self, part: Part) -> Iterator[Batch]:
        if rejects.starts_rejects(part.head):
            with rejects.in_utf8():
                kind = formats.to_read(part.origin, part.name, part.head, None)
                yield from self._table_with(
                    part, formats.configured(kind, REJECTS_OPTIONS), part.found.options
                )
            return
        kind, options = self._how_to_read(part)
        try:
            format = formats.configured(kind, options, part.found.format_options)
            yield from self._table_with(part, format, options)
        except SourceError as error:
            if self._several and error.code == "wrong_encoding" and error.advice:
                error.advice = (self._encoding_advice(error, part),)
            raise

    def _table_with(self, part: Part, format: FileFormat, options: Options) -> Iterator[Batch]:
        report = self._context.report
        report.fixed_schema = format.fixed_schema and not self._several
        report.stores_types |= format.stores_types
        own, count, may_pool = replace(self._context, report=ReadReport()), 0, True
        for rows in format.read(part, own):
            if isinstance(rows, Batch):
                batch = rows
            elif isinstance(rows, pl.DataFrame):
                batch = Batch(rows, part.origin, numbers(count + 1, rows.height))
            else:
                batch = records_batch(rows, range(count + 1, count + 1 + len(rows)), part.origin)
            count += batch.rows.height + (0 if batch.faults is None else batch.faults.height)
            if is_rejects(batch.rows.columns):
                may_pool = False
                batch = rejects.corrected(batch, self._context, from_csv=isinstance(format, Csv))
            self._pass_on_advice(own.report)
            yield self._tidy(batch, options)
        self._pass_on_advice(own.report)
        if part.paging_clues:
            paging_signs.refuse_one_page_of_several(part.origin, None, count, part.paging_clues)
        self._pool = format.pool if may_pool and isinstance(format, BuiltInFormat) else None
        self._pooled_as = type(format), options
        report.skipped += own.report.skipped
        report.partial = report.partial or own.report.partial
        for note in own.report.notes:
            self._tally.notes.setdefault(note, []).append(part.origin)

    def _pass_on_advice(self, own: ReadReport) -> None:
        if own.advice:
            self._context.report.advice[:] = merged([*self._context.report.advice, *own.advice])

    def _encoding_advice(self, error: SourceError, failed: Part) -> Advice:
        """Advise on the encoding of all the files that need it, and not on that of the others."""
        encodings = {failed.origin: error.advice[0].options["encoding"]}
        has_utf8 = False
        with suppress(SourceError):  # such a file will have a message of its own
            for part in self._parts():
                kind, options = self._how_to_read(part)
                if options.encoding != "utf-8" or kind.signatures or part.origin in encodings:
                    has_utf8 |= options.encoding != "utf-8" and part.origin not in encodings
                elif (is_ascii := _is_ascii(part)) is None:
                    encodings[part.origin] = "utf-16" if b"\0" in part.head[:4] else "cp1252"
                else:
                    has_utf8 |= not is_ascii
        likely, *others = dict.fromkeys(encodings.values())
        if not (has_utf8 or others) and likely == "cp1252" and len(encodings) > _MOST_NAMED:
            return Advice(
                "If they are all cp1252, or else with what they are", {"encoding": likely}
            )
        purpose = f"If it is {likely}, to read it so and leave the other files as they are"
        return Advice(purpose, {"file_encodings": {**self._file_encodings, **encodings}})

    def _tidy(self, batch: Batch, options: Options) -> Batch:
        rows = batch.rows
        if markers := list(options.null_values):
            text = pl.col(pl.String)
            rows = rows.with_columns(
                pl.when(~text.str.strip_chars().is_in(markers)).then(text).name.keep()
            )
        if self._partitions:
            rows = self._partitions.added_to(replace(batch, rows=rows))
        if self._several:
            rows = self._spelt_as_before(rows)
        self._check_size(rows)
        return replace(batch, rows=rows)

    def _check_size(self, rows: pl.DataFrame) -> None:
        tally = self._tally
        tally.columns.update(rows.columns)
        tally.rows, tally.cells = tally.rows + rows.height, tally.cells + rows.height * rows.width
        tally.check_size(self._files[0].origin + ", with the other files," * self._several)

    def _spelt_as_before(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Rename columns so that `Order Date` in one file is the `order_date` of an earlier one."""
        if self._usual_names.issuperset(rows.columns):
            return rows
        folded = list(map(fold, rows.columns))
        if len(set(folded)) < len(folded):
            return rows
        names = list(map(self._tally.spellings.setdefault, folded, rows.columns))
        self._usual_names.update(names)
        renames = {old: new for old, new in zip(rows.columns, names, strict=True) if old != new}
        return rows.rename(renames) if renames else rows


def _is_ascii(part: Part) -> bool | None:
    """Say whether a file is ASCII and not only UTF-8, or give None if it is neither."""
    try:
        texts = codecs.iterdecode(part.chunks(1 << 20), "utf-8")
        return None if b"\0" in part.head[:4] else min(map(str.isascii, texts), default=True)
    except UnicodeError:
        return None
