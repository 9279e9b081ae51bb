"""Finds which of a table's rows a load changes or takes away, and writes their files again.

Memory holds the input's keys and a hash of each of its rows, and never all of its values. The
table is read in up to three passes, each over fewer files: for its keys, for the values of files
in which a key has matched, and for the rows of files in which something has changed.
"""

from __future__ import annotations

import secrets
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime

import polars as pl

from clearwell.connectors import LoadResult
from clearwell.connectors.lakes.stored_rows import StoredRows
from clearwell.connectors.lakes.table import Bounds, StoredFile
from clearwell.tables.prefetch import prefetch
from clearwell.tables.whole import WholeTable

_POSITION, _HASH, _PROTECTED, _IN_GROUP = "position", "hash", "protected", "in_group"


@dataclass(frozen=True)
class MergeRules:
    """How a load treats the table's rows. Columns have the table's names.

    Attributes:
        key: The columns by which rows are matched, if they are.
        compared: Those whose change is a reason to update a row.
        overwritten: Those that an update sets, to null if the input lacks them.
        deletes: Whether the rows that the input lacks are taken away.
        groups: If only some groups are replaced, their values.
        protected: The keys whose rows are not to be taken away.
        valid_from: In a history, the column that says when a version began.
        valid_to: The column that says when it ended.
        moment: When the load's versions begin, and those before them end.
    """

    key: Sequence[str] = ()
    compared: Sequence[str] = ()
    overwritten: Sequence[str] = ()
    deletes: bool = False
    groups: pl.DataFrame | None = None
    protected: pl.DataFrame | None = None
    valid_from: str | None = None
    valid_to: str | None = None
    moment: datetime | None = None


@dataclass
class _FileChange:
    """What becomes of one file's rows.

    Attributes:
        ended: For each row, whether it is taken away or has a successor in the input.
        updated: For each row, whether it has a successor.
        successors: Their positions in the input, in the order of the file's rows.
    """

    ended: pl.Series
    updated: pl.Series
    successors: pl.Series


@dataclass
class Merge:
    """One comparison of a load's rows with a table's, and the rows that are then to be written.

    Attributes:
        stored: The table's rows.
        staged: The input's rows. Without a key they are not needed, and may be written already.
        rules: How the two are combined.
    """

    stored: StoredRows
    staged: WholeTable
    rules: MergeRules
    _changes: dict[StoredFile, _FileChange] = field(default_factory=dict)
    _is_new: pl.Series = field(default_factory=pl.Series)
    # With a new seed for each load, even a collision of hashes would not be repeated.
    _seed: int = field(default_factory=lambda: secrets.randbits(63))

    def compare(self) -> LoadResult:
        """Find and count what changes."""
        index, result = self._index(), LoadResult()
        self._is_new = pl.repeat(True, self.staged.height, eager=True)
        for file, matches in self._matches(index):
            positions = matches[_POSITION]
            self._is_new.scatter(positions.drop_nulls(), False)
            updated = self._differing(file, matches)
            deleted = matches[_IN_GROUP] & positions.is_null() & ~matches[_PROTECTED]
            result.updated += int(updated.sum())
            result.deleted += int(deleted.sum())
            result.protected += int(matches[_PROTECTED].sum())
            if (ended := updated | deleted).any() or self.stored.definition.retyped:
                self._changes[file] = _FileChange(ended, updated, positions.filter(updated))
        result.inserted = int(self._is_new.sum())
        result.unchanged = max(self.staged.height - result.inserted - result.updated, 0)
        return result

    @property
    def removed_files(self) -> list[StoredFile]:
        """The files that leave the table."""
        return list(self._changes)

    @property
    def rewrites_files(self) -> bool:
        """Whether some rows of those files stay in the table."""
        changes = self._changes.values()
        return any(self.rules.valid_to or (~c.ended | c.updated).any() for c in changes)

    def rows_to_write(self) -> Iterator[pl.DataFrame]:
        """Yield the rows that stay of the removed files, and then the new and the updated rows."""
        rules, names = self.rules, self.stored.schema.names()
        # An updated row keeps its values in the columns that the load does not write.
        kept = [] if rules.valid_to else [name for name in names if name not in rules.overwritten]
        inherited = []
        for file, change in self._changes.items():
            if change.ended.all() and not (rules.valid_to or (kept and change.updated.any())):
                continue
            start = 0
            for rows in self.stored.read(file, names):
                ended, updated = (m.slice(start, len(rows)) for m in (change.ended, change.updated))
                start += rows.height
                if kept and updated.any():
                    inherited.append(pl.DataFrame([rows[name].filter(updated) for name in kept]))
                yield self._closed(rows, ended) if rules.valid_to else rows.filter(~ended)
        yield from self._input_rows(inherited)

    # Comparing

    def _index(self) -> pl.DataFrame | None:
        """List the input's keys with their positions and hashes, and then the protected keys."""
        if not (key := self.rules.key):
            return None
        parts = [_numbered(rows, key).with_columns(self._hashes(rows)) for rows in self.staged]
        index = pl.concat(parts).with_row_index(_POSITION).with_columns(protected=False)
        if self.rules.protected is None:
            return index
        protected = _numbered(self.rules.protected, key).unique()
        protected = protected.join(index, on=protected.columns, how="anti")
        return pl.concat([index, protected.with_columns(protected=True)], how="diagonal")

    def _hashes(self, rows: pl.DataFrame) -> pl.Series:
        if not self.rules.compared:
            return pl.zeros(rows.height, pl.UInt64, eager=True).alias(_HASH)
        compared = self.stored.conformed(rows, self.rules.compared)
        return compared.hash_rows(self._seed).alias(_HASH)

    def _matches(self, index: pl.DataFrame | None) -> Iterator[tuple[StoredFile, pl.DataFrame]]:
        """Yield each file that may change, with what the index says of each of its rows."""
        files = self.stored.table.files(self._bounds(index))
        # Each join goes through the whole index, so it takes about as many rows of the table.
        for together in _gathered(map(self._identifying, files), self.staged.height):
            rows = pl.concat([rows for _, rows in together])
            if index is None:
                rows = rows.with_columns(position=pl.lit(None, pl.UInt32), protected=False)
            else:
                key = [f"key_{at}" for at in range(len(self.rules.key))]
                rows = rows.join(index, on=key, how="left", maintain_order="left")
                rows = rows.with_columns(pl.col(_PROTECTED).fill_null(False))
            start = 0
            for file, part in together:
                yield file, rows.slice(start, part.height)
                start += part.height

    def _bounds(self, index: pl.DataFrame | None) -> list[Bounds]:
        """Give ranges outside which no row changes, by which files can be passed over."""
        rules = self.rules
        if self.stored.definition.retyped or (rules.deletes and rules.groups is None):
            return []
        if rules.groups is not None:
            columns = [] if rules.key else rules.groups.get_columns()
        else:
            assert index is not None
            columns = [index[f"key_{at}"].alias(name) for at, name in enumerate(rules.key)]
        return [
            Bounds(values.name, values.min(), values.max(), values.has_nulls())
            for values in columns
            if values.count() and (values.dtype.is_integer() or values.dtype == pl.Date)
        ]

    def _identifying(self, file: StoredFile) -> tuple[StoredFile, pl.DataFrame]:
        """Read a file's keys, and whether each row goes if the input lacks it."""
        rules, parts = self.rules, []
        groups = rules.groups.columns if rules.groups is not None else []
        names = list(dict.fromkeys([*rules.key, *groups, *filter(None, [rules.valid_to])]))
        for rows in self.stored.read(file, names or self.stored.schema.names()[:1]):
            in_group = pl.repeat(rules.deletes, rows.height, eager=True)
            if rules.groups is not None:
                in_group = _is_among(_numbered(rows, groups), _numbered(rules.groups, groups))
            keys = _numbered(rows, rules.key).get_columns()
            if rules.valid_to:  # a closed version matches nothing
                is_current = rows[rules.valid_to].is_null()
                keys = [values.zip_with(is_current, values.clear(len(values))) for values in keys]
                in_group &= is_current
            parts.append(pl.DataFrame([*keys, in_group.alias(_IN_GROUP)]))
        return file, pl.concat(parts) if parts else pl.DataFrame()

    def _differing(self, file: StoredFile, matches: pl.DataFrame) -> pl.Series:
        """Tell for each row of a file whether the input has other values for its key."""
        if not (self.rules.compared and matches[_POSITION].count()):
            return pl.repeat(False, matches.height, eager=True)
        batches = prefetch(self.stored.read(file, self.rules.compared))
        return (pl.concat(list(map(self._hashes, batches))) != matches[_HASH]).fill_null(False)

    # Writing

    def _closed(self, rows: pl.DataFrame, ended: pl.Series) -> pl.DataFrame:
        name = str(self.rules.valid_to)
        return rows.with_columns(self._moments(name, rows.height).zip_with(ended, rows[name]))

    def _moments(self, name: str, count: int) -> pl.Series:
        """Repeat the load's moment for a column. One without a zone gets the time in UTC."""
        moments = pl.repeat(self.rules.moment, count, eager=True)
        return moments.cast(self.stored.schema[name]).alias(name)

    def _input_rows(self, inherited: list[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """Yield the input's rows that are new or have changed, with what those inherit."""
        new = self._is_new.arg_true()
        successors = pl.concat([new.clear(), *(c.successors for c in self._changes.values())])
        if self.rules.valid_to:
            successors = successors.unique()
        order = successors.arg_sort()
        successors, values = successors[order], pl.concat(inherited)[order] if inherited else None
        start = 0
        for rows in self.staged if len(new) or len(successors) else ():
            end = start + rows.height
            if self.rules.valid_from:
                rows = rows.with_columns(self._moments(self.rules.valid_from, rows.height))
            first, last = successors.search_sorted(start), successors.search_sorted(end)
            updated = rows[successors[first:last] - start]
            if values is not None:
                updated = updated.hstack(values[first:last])
            yield self.stored.completed(updated)
            yield self.stored.completed(rows.filter(self._is_new[start:end]))
            start = end


def _numbered(rows: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """Pick columns under names that cannot clash with those of the index."""
    return pl.DataFrame([rows[name].alias(f"key_{at}") for at, name in enumerate(names)])


def _is_among(rows: pl.DataFrame, groups: pl.DataFrame) -> pl.Series:
    marked = groups.unique().with_columns(in_group=True)
    joined = rows.join(marked, on=rows.columns, how="left", nulls_equal=True, maintain_order="left")
    return joined[_IN_GROUP].fill_null(False)


def _gathered(
    files: Iterable[tuple[StoredFile, pl.DataFrame]], least_rows: int
) -> Iterator[list[tuple[StoredFile, pl.DataFrame]]]:
    """Gather the files that have rows into lists of at least so many rows, but for the last."""
    together, height = [], 0
    for file, rows in files:
        if rows.height:
            together.append((file, rows))
            height += rows.height
        if together and height >= least_rows:
            yield together
            together, height = [], 0
    if together:
        yield together
