"""Gathers the events of the binary log into blocks of changes."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
import pymysql

from clearwell.connectors import FollowedTable, Image, LogBlock, LogLost, RowImages, TableName
from clearwell.connectors.sql.database import Database, Name
from clearwell.connectors.sql.dialects.mysql.change_log import events, rows, statements
from clearwell.connectors.sql.dialects.mysql.change_log.catalog import Cascade, LoggedTable
from clearwell.connectors.sql.dialects.mysql.change_log.events import BODY, Position, TableMap
from clearwell.connectors.sql.dialects.mysql.change_log.values import ColumnDecoder
from clearwell.connectors.sql.dialects.wire import Array, RowBuffer, SentRows
from clearwell.tables.schema import concat

_LOST_CONNECTION = 2013
_STANDALONE = 1  # in the flags of MariaDB's GTID event: a statement that no COMMIT follows


@dataclass(frozen=True)
class Watched:
    """The tables whose events matter.

    Attributes:
        followed: Those whose changes are wanted.
        catalog: How the tables are defined now.
        cascades: The foreign keys that change the followed tables without a word in the log.
        dtypes: Gives the type in which a query has each of a table's columns.
        fold: Spells a name so that the log's and the catalog's are equal.
    """

    followed: Mapping[Name, FollowedTable]
    catalog: Mapping[Name, LoggedTable]
    cascades: Sequence[Cascade]
    dtypes: Callable[[Name], Mapping[str, pl.DataType | None]]
    fold: Callable[[str], str]


class Reader:
    """Reads one stretch of the log.

    Args:
        database: A connection on which text in other character sets is converted.
        watched: The tables whose events matter.
        skipped: Those whose changes are not wanted after all.

    Attributes:
        saw_definitions: Whether a statement may have changed a watched table's foreign keys.
    """

    def __init__(
        self, database: Database, watched: Watched, skipped: Collection[TableName]
    ) -> None:
        self._database, self._watched, self._skipped = database, watched, skipped
        names = {*watched.followed, *(cascade.parent for cascade in watched.cascades)}
        self._names = {
            (watched.fold(str(name.schema)), watched.fold(name.table)): name for name in names
        }
        self._known_maps: dict[bytes, TableMap | None] = {}
        self._maps: dict[bytes, TableMap | None] = {}
        self._buffer, self._to_copy = RowBuffer(), dict[Name, str]()
        self._events: dict[TableMap, list[tuple[int, int]]] = {}
        self._touched: set[Name] = set()  # by the transaction in hand
        self._is_in_transaction = self.saw_definitions = False
        self._committed_at: float | None = None

    def read(self, dump: Iterator[bytes], since: Position, until: Position) -> Iterator[LogBlock]:
        """Yield the changes in a dump that starts at `since`, as far as `until`."""
        (file, offset, stamp), trailer, size = since, 0, 0
        for event in dump:
            second, kind, _, _, after, _ = events.HEADER.unpack_from(event)
            end = len(event) - trailer
            if kind == events.ROTATE:
                if file == until.file and after:
                    break
                file, offset = events.rotation(event)
                continue
            offset += (after - offset) % 2**32 if after else 0  # a file may pass 4 GB
            if kind == events.TABLE_MAP:
                self._maps[event[BODY : BODY + 6]] = self._table_map(event[BODY + 8 : end])
            elif kind in events.ROWS or kind in events.UNREADABLE_ROWS:
                size += self._take_rows(event, kind, end)
            elif kind == events.FORMAT_DESCRIPTION:
                stamp, trailer = events.stamp(event), events.checksum_bytes(event)
                if file == since.file and stamp != since.stamp:
                    raise replaced_log(self._database, since)
            elif self._ends_transaction(event, kind, end):
                self._is_in_transaction, self._committed_at = False, second
                self._touched.clear()
                self._maps.clear()
                if size > self._buffer.room // 2 and (file, offset) != until[:2]:
                    yield self._block(Position(file, offset, stamp))
                    size = 0
            if file == until.file and offset >= until.offset:
                break
            if size > self._buffer.room:
                yield self._block(None)
                size = 0
        else:
            raise pymysql.OperationalError(_LOST_CONNECTION, "the server ended the log early")
        yield self._block(until)

    # Events

    def _table_map(self, fields: bytes) -> TableMap | None:
        if fields not in self._known_maps:
            found, fold = events.table_map(fields), self._watched.fold
            name = self._names.get((fold(str(found.name.schema)), fold(found.name.table)))
            self._known_maps[fields] = TableMap(name, found.cells) if name else None
        return self._known_maps[fields]

    def _take_rows(self, event: bytes, kind: int, end: int) -> int:
        """Put the rows of an event in the buffer, and count their bytes."""
        table = self._maps.get(event[BODY : BODY + 6])
        if table is None:
            return 0
        self._touched.add(table.name)
        start = events.first_row(event) if kind in events.ROWS else None
        if start is None:
            self._copy_again([table.name], "the log has its rows compressed, or only in part")
            return 0
        if start == end:
            return 0
        if (taken := self._events.get(table)) is None:
            taken = self._events[table] = []
        sizes = self._buffer.sizes
        taken.append((len(sizes), kind))
        sizes.append(self._buffer.write(event[start:end]))
        return end - start

    def _ends_transaction(self, event: bytes, kind: int, end: int) -> bool:
        """Take note of an event that has no rows, and tell whether it is a transaction's last."""
        everything = self._names.values()
        if kind == events.MARIADB_GTID:
            self._is_in_transaction = not event[BODY + 12] & _STANDALONE
        elif kind in events.OPAQUE:
            self._copy_again(everything, "the log has a compressed transaction, or an incident")
        elif kind == events.XA_PREPARE:
            self._copy_again(self._touched, "an XA transaction changed it")
        elif kind in (events.QUERY, events.LOAD_DATA):
            schema, text = events.statement(event, end)
            if text == "BEGIN" or text.startswith("XA START"):
                self._is_in_transaction = True
                return False
            if text.startswith("ROLLBACK"):  # logged only after a write that cannot be undone
                self._copy_again(self._touched, "a transaction was undone only in part")
            elif text.startswith("XA COMMIT") and not text.endswith("ONE PHASE"):
                self._copy_again(everything, "an XA transaction has committed")
            elif text != "COMMIT" and not text.startswith("XA "):
                changed = statements.changed_tables(schema, text, everything)
                self._copy_again(changed, "a statement altered or truncated it")
                self.saw_definitions |= bool(changed)
            return text in ("COMMIT", "ROLLBACK") or not self._is_in_transaction
        return kind in (events.XID, events.XA_PREPARE)

    def _copy_again(self, names: Collection[Name], reason: str) -> None:
        """Mark tables, and with them all that their foreign keys may have changed."""
        for name in names:
            if name not in self._to_copy:
                self._to_copy[name] = reason
                self._cascade([each for each in self._watched.cascades if each.parent == name])

    def _cascade(self, cascades: Sequence[Cascade]) -> None:
        for cascade in cascades:
            reason = f"the log does not show what its foreign key to {cascade.parent.table} changed"
            self._copy_again([cascade.child], reason)

    # Blocks

    def _block(self, position: Position | None) -> LogBlock:
        content, parts = self._buffer.rows(), dict[Name, list[tuple[pl.Series, RowImages]]]()
        starts = content.at
        ends = starts + np.array(self._buffer.sizes, np.int64)
        for table, taken in self._events.items():
            numbers, kinds = np.array(taken).T
            try:
                part = self._decode(content, table, starts[numbers], ends[numbers], kinds)
            except rows.Undecodable as error:
                self._copy_again([table.name], str(error))
                continue
            if part:
                parts.setdefault(table.name, []).append(part)
        followed = self._watched.followed
        to_copy = {followed[n].name: why for n, why in self._to_copy.items() if n in followed}
        changes = {followed[n].name: _in_order(parts[n]) for n in parts if n not in self._to_copy}
        block = LogBlock(changes, to_copy, position and str(position), self._committed_at)
        self._buffer, self._events, self._to_copy, self._committed_at = RowBuffer(), {}, {}, None
        return block

    def _decode(
        self,
        content: SentRows,
        table: TableMap,
        starts: Array,
        ends: Array,
        kinds: Array,
    ) -> tuple[pl.Series, RowImages] | None:
        """Decode one table's events, and note what they have set off in other tables."""
        watched, name = self._watched, table.name
        cascades = [cascade for cascade in watched.cascades if cascade.parent == name]
        is_update = np.isin(kinds, events.UPDATES)
        is_delete = np.isin(kinds, events.DELETES)
        self._cascade([each for each in cascades if each.on_delete and is_delete.any()])
        cascades = [each for each in cascades if each.on_update_of and is_update.any()]
        table_name = watched.followed[name].name if name in watched.followed else None
        if table_name in self._skipped or name in self._to_copy or name not in watched.catalog:
            self._cascade(cascades)
            return None
        places = rows.row_starts(content, table.cells, starts, ends)
        event = np.searchsorted(starts, places, "right") - 1
        images = np.where(is_delete[event] | is_update[event], Image.OLD, Image.NEW)
        updated = np.flatnonzero(is_update[event])[1::2]
        images[updated] = Image.UPDATED
        for cascade in cascades:
            if not self._keeps(content, table, places, updated, cascade.on_update_of).all():
                self._cascade([cascade])
        if (followed := watched.followed.get(name)) is None:
            return None
        if followed.key and not followed.needs_whole_rows and len(updated):
            same_key = updated[self._keeps(content, table, places, updated, followed.key)]
            images[same_key] = Image.NEW
            places, images = np.delete(places, same_key - 1), np.delete(images, same_key - 1)
        frame = self._columns(content, table, places, followed.columns)
        return pl.Series(places), RowImages(frame, pl.Series(images, dtype=pl.UInt8))

    def _keeps(
        self,
        content: SentRows,
        table: TableMap,
        places: Array,
        updated: Array,
        names: Sequence[str],
    ) -> Array:
        """Tell for each update whether it leaves the bytes of these columns as they were."""
        columns = self._watched.catalog[table.name].columns
        positions = {column.position for column in columns if column.name in names}
        pairs = places[np.column_stack([updated - 1, updated]).ravel()]
        is_same = np.ones(len(updated), bool)
        for position, cells in enumerate(rows.columns(content, table.cells, pairs)):
            if position in positions:
                lengths, content.at = np.full(len(pairs), 0), np.full(len(pairs), 0)
                lengths[cells.present], content.at[cells.present] = cells.lengths, cells.starts
                found = content.cells(lengths)
                is_same &= (found[::2] == found[1::2]).to_numpy()
                is_same &= cells.present[::2] == cells.present[1::2]
            if position >= max(positions, default=0):
                break
        return is_same

    def _columns(
        self, content: SentRows, table: TableMap, places: Array, names: Sequence[str]
    ) -> pl.DataFrame:
        found = list(zip(table.cells, rows.columns(content, table.cells, places), strict=True))
        # A column that was added since has only nulls in these rows.
        nulls = table.cells[0], rows.Cells(places < 0, places[:0], places[:0])
        dtypes, decoded = self._watched.dtypes(table.name), {}
        for column in self._watched.catalog[table.name].columns:
            if column.name in names:
                cells = found[column.position] if column.position < len(found) else nulls
                decoder = ColumnDecoder(self._database, content, column, *cells)
                decoded[column.name] = decoder.values(dtypes[column.name])
        return pl.DataFrame(decoded)


def replaced_log(database: Database, position: Position) -> LogLost:
    """Make the error for a log that has a position's file only in name."""
    return LogLost(
        f"The binary log {position.file} of {database.label} is not the one that was being read. "
        "The log has been reset, or this is another server."
    )


def _in_order(parts: list[tuple[pl.Series, RowImages]]) -> RowImages:
    """Join the changes from before and after a column was added."""
    if len(parts) == 1:
        return parts[0][1]
    order = pl.concat([places for places, _ in parts]).arg_sort()
    frames, images = [part.rows for _, part in parts], [part.images for _, part in parts]
    return RowImages(concat(frames)[order], pl.concat(images)[order])
