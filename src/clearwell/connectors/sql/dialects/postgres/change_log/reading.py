"""Gathers a slot's messages into blocks of changes."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from clearwell.connectors import FollowedTable, LogBlock, RowImages, TableName
from clearwell.connectors.sql.database import Database
from clearwell.connectors.sql.dialects.postgres.change_log import pgoutput, values
from clearwell.connectors.sql.dialects.postgres.change_log.catalog import Family
from clearwell.connectors.sql.dialects.postgres.change_log.pgoutput import LETTER, Layout, Tuples
from clearwell.connectors.sql.dialects.postgres.change_log.stream import Stream, lsn_text
from clearwell.connectors.sql.dialects.wire import RowBuffer

_WAIT_SECONDS = 0.02
_STANDSTILLS = 50


class Reader:
    """Reads one stream, a stretch at a time.

    Args:
        database: A connection on which rare types are converted.
        stream: The messages.
        position: Where the stream starts.
        flush_log: Has the server write out its log, as it sends only what it has written.
    """

    def __init__(
        self, database: Database, stream: Stream, position: int, flush_log: Callable[[], None]
    ) -> None:
        self._database, self._stream, self._flush_log = database, stream, flush_log
        self._layouts: dict[int, Layout] = {}
        self._waiting: memoryview | None = None  # a message that belongs to the next block
        self._reached, self._standstills, self._is_in_transaction = position, 0, False

    def read(
        self,
        until: int,
        tables: Sequence[FollowedTable],
        families: Mapping[TableName, Family],
        known: Collection[int],
        skipped: Collection[TableName],
    ) -> Iterator[LogBlock]:
        """Yield the changes to `tables` of the transactions that committed before `until`.

        `known` has the oid of every relation that the catalog has shown, partitions included.
        """
        owners = {leaf.oid: table for table in tables for leaf in families[table.name].leaves}
        partitioned = [table.name for table in tables if families[table.name].root.kind == "p"]
        is_done = False
        while not is_done:
            buffer, emptied = RowBuffer(), set[int]()
            committed_at, is_done = self._gather(until, buffer, emptied)
            to_copy = {owners[oid].name: "it was truncated" for oid in emptied if oid in owners}
            messages, found = buffer.rows(), dict[TableName, list[Tuples]]()
            for oid, starts in pgoutput.starts_by_relation(messages).items():
                table, layout = owners.get(oid), self._layouts[oid]
                if oid not in known:  # nothing says any more whose partition it may have been
                    to_copy |= dict.fromkeys(partitioned, "a partition may have been dropped")
                if table is None or table.name in skipped:
                    continue
                columns = families[table.name].root.columns
                if not set(layout) <= {(column.name, column.type_id) for column in columns}:
                    to_copy[table.name] = "its columns were altered"
                    continue
                inputs = {number for column in columns for number in column.inputs}
                wanted = {*table.columns, *(c.name for c in columns if c.number in inputs)}
                tuples = pgoutput.tuples(messages, starts, layout, wanted)
                if any(c.number in inputs and c.name in tuples.unchanged for c in columns):
                    to_copy[table.name] = "the log lacks a value that a column is generated from"
                found.setdefault(table.name, []).append(tuples)
            changes = {
                table.name: self._images(table, families[table.name], found[table.name])
                for table in tables
                if table.name in found and table.name not in to_copy
            }
            position = lsn_text(until if is_done else self._reached)
            yield LogBlock(
                changes, to_copy, None if self._is_in_transaction else position, committed_at
            )

    def _gather(
        self, until: int, buffer: RowBuffer, emptied: set[int]
    ) -> tuple[float | None, bool]:
        """Fill the buffer. Gives the time of the last commit, and whether `until` was reached."""
        arrived, write, sizes, room = self._stream.arrived, buffer.write, buffer.sizes, buffer.room
        committed_at = None
        # It is only half full at first, so that it can end with a transaction that is not large.
        while room > 0 and (self._is_in_transaction or room > buffer.room // 2):
            if self._reached >= until and not self._is_in_transaction:
                return committed_at, True
            message, self._waiting = self._waiting or self._next(), None
            while len(message) > LETTER and message[LETTER] in pgoutput.ROW_LETTERS:
                sizes.append(size := write(message))
                room -= size
                if room <= 0:
                    return committed_at, False
                size, message = arrived(1)
                if size <= 0:
                    message = self._next()
            letter = message[LETTER] if len(message) > LETTER else None
            if letter == pgoutput.BEGIN:
                if pgoutput.commit_position(message) >= until:
                    self._waiting = message
                    return committed_at, True
                self._is_in_transaction = True
            elif letter == pgoutput.COMMIT:
                self._reached, committed_at = pgoutput.commit_end(message)
                self._is_in_transaction = False
            elif letter == pgoutput.RELATION:
                oid, layout = pgoutput.relation(message)
                if sizes and self._layouts.get(oid, layout) != layout:
                    self._waiting = message
                    return committed_at, False
                self._layouts[oid] = layout
            else:
                self._take_other(message, emptied)
        return committed_at, self._reached >= until and not self._is_in_transaction

    def _next(self) -> memoryview:
        message = self._stream.wait(_WAIT_SECONDS)
        if message is None:
            self._stream.ask_position()
        while message is None:
            message = self._stream.wait(60)
        return message

    def _take_other(self, message: memoryview, emptied: set[int]) -> None:
        if message[0] != pgoutput.KEEPALIVE:
            if message[LETTER] == pgoutput.TRUNCATE:
                emptied.update(pgoutput.truncated(message))
        elif not self._is_in_transaction:
            reached = pgoutput.reached(message)
            self._standstills = self._standstills + 1 if reached == self._reached else 0
            self._reached = max(self._reached, reached)
            # The log's written end may lie inside a record, which the server cannot pass.
            if self._standstills == _STANDSTILLS:
                self._flush_log()

    def _images(self, table: FollowedTable, family: Family, parts: list[Tuples]) -> RowImages:
        """Put the tuples of a table's partitions in their order, and give them their types."""
        columns = {column.name: column for column in family.root.columns}
        order = np.argsort(np.concatenate([part.order for part in parts]), kind="stable")

        def joined(frames: list[pl.DataFrame]) -> pl.DataFrame:
            return pl.concat(frames, how="diagonal")[order] if len(frames) > 1 else frames[0]

        images = pl.Series(np.concatenate([part.images for part in parts])[order], dtype=pl.UInt8)
        texts = joined([pl.DataFrame(part.texts) for part in parts]).to_dict()
        # A column that was added since has only nulls in the earlier rows.
        texts = dict.fromkeys(columns, pl.Series(dtype=pl.String).clear(len(images))) | texts
        rows = {}
        for column in map(columns.__getitem__, table.columns):
            if column.expression:
                inputs = [other for other in columns.values() if other.number in column.inputs]
                rows[column.name] = values.generated(self._database, column, inputs, texts)
            else:
                rows[column.name] = values.typed(self._database, column, texts[column.name])
        unchanged = {
            name: np.concatenate(
                [part.unchanged.get(name, np.zeros(len(part.order), bool)) for part in parts]
            )[order]
            for name in {name for part in parts for name in part.unchanged}
        }
        is_deferred = bool(table.key) and not family.root.identity_columns
        return RowImages(pl.DataFrame(rows), images, pl.DataFrame(unchanged), is_deferred)
