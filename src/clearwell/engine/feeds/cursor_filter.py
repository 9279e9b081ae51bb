"""Picks out of a source's rows those that one target has not had.

Below the watermark's floor a row's cursor value decides. From the floor upwards the row's hash
does, so rows that tie with the last value or that come late are neither lost nor repeated.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import polars as pl

from clearwell.engine.feeds.cursor_values import CursorValues, at_least
from clearwell.engine.feeds.edited_rows import find_edits
from clearwell.engine.feeds.older_versions import outdated
from clearwell.engine.feeds.stored_watermark import (
    CLASHED,
    GONE,
    IS_OWED,
    TAKEN,
    Watermark,
    encode_rows,
    stacked,
    with_status,
)
from clearwell.tables.hashes import row_hashes
from clearwell.tables.identity import LINE, SOURCE, data_columns, numbers

_NO_POSITIONS = pl.DataFrame(schema={"position": pl.Int64})


def hashes_of(rows: pl.DataFrame, columns: Sequence[str], ignored: Collection[str]) -> pl.Series:
    """Hash each row by `columns`, or if there are none, by all but the `ignored` ones."""
    names = [name for name in data_columns(rows.columns) if name not in ignored]
    picked = [rows[name] for name in names if name in columns or not columns]
    hashes = row_hashes(pl.DataFrame(picked)) if picked else [0] * rows.height
    return pl.Series("hash", hashes, pl.UInt64)


def key_hashes(rows: pl.DataFrame, key: Sequence[str]) -> pl.Series:
    """Hash each row's key. If the rows lack one of its columns, or it has none, give nulls."""
    if key and set(key) <= set(rows.columns):
        return hashes_of(rows, key, ())
    return pl.Series(dtype=pl.UInt64).clear(rows.height)


@dataclass
class Filtered:
    """What a filter has found by the end of its reading. Positions count all the rows read.

    Attributes:
        watermark: The one that it started from, with its remembered rows brought up to date.
        edited: The positions of rows that looked new, but are edits of appended ones.
        outdated: The positions of rows whose key has a later version.
        corrected: The positions of rows that looked old, but are owed ones with a corrected value.
        owed_again: The positions of rows that were rejected before, and have not changed.
        ambiguous: A cursor value at which edited rows cannot be told from new ones, if any.
        already_loaded: How many rows were passed over.
        too_late: How many of those no earlier reading has had, as far as counting shows.
        is_stale: Whether the stored watermark needs this update even if no row is new.
    """

    watermark: Watermark
    edited: pl.Series
    outdated: pl.Series
    corrected: pl.Series
    owed_again: pl.Series
    ambiguous: str | None
    already_loaded: int
    too_late: int
    is_stale: bool


class CursorFilter:
    """One reading, as the watermark `start` sees it.

    Args:
        values: Reads the cursor column.
        start: The target's watermark.
        appends: Whether a row that is loaded again would be doubled. If not, an edit is loaded.
        has_new_code: Whether the pipeline has changed since the watermark was stored.
    """

    def __init__(
        self, values: CursorValues, start: Watermark, *, appends: bool, has_new_code: bool = False
    ) -> None:
        self._values, self.start, self._appends = values, start, appends
        self._remembered = start.remembered()
        self._loaded = self._remembered.filter(~IS_OWED)
        self._owed = self._remembered.filter(IS_OWED)
        clashed = self._owed.filter(status=CLASHED)["hash"]
        self._clashed = clashed.clear() if has_new_code else clashed
        self._key_columns = [] if self._remembered.is_empty() else start.key_columns
        self._versions: list[pl.DataFrame] = []
        self._offered_again: list[pl.DataFrame] = []
        self._unmet = Counter(self._loaded["hash"].to_list())
        self._unmet_owed = Counter(self._owed["hash"].to_list())
        self._highest = self._remembered["value"].max()
        self._met: list[pl.DataFrame] = []
        self._unknown: list[pl.DataFrame] = []
        self._at_owed_lines: list[int] = []
        self._read = self._below = 0
        self._hashed_columns: list[str] = []
        self._has_key = False

    @property
    def floor(self) -> Any:
        """The value below which rows count as loaded, or None."""
        floor = self._values.parse(self.start.floor)
        last = self._values.parse(self.start.last)
        if self._appends or floor is None or last is None or self._values.lookback is None:
            return floor
        return min(floor, self._values.looking_back(last))  # so a longer one works at once

    @property
    def owed_values(self) -> pl.Series:
        """The cursor values of the owed rows."""
        return self._owed["value"].drop_nulls().unique()

    @property
    def has_met_rows(self) -> bool:
        """Whether the reading has had any row that the watermark remembers."""
        return any(rows.height for rows in self._met)

    @property
    def may_revise(self) -> bool:
        """Whether `finish` can overturn what `mark_new` has said of a row."""
        may_find_edits = self._appends and not self._loaded.is_empty()
        return may_find_edits or bool(self._key_columns or self.start.owed_lines)

    def mark_new(
        self, rows: pl.DataFrame, values: pl.Series, key: Sequence[str], ignored: Collection[str]
    ) -> pl.Series:
        """Mark the rows of the next batch that may be new.

        Args:
            rows: The batch, with each row's file and line.
            values: Their cursor values.
            key: The columns that identify a row, with the cursor's, if any are known.
            ignored: The columns that describe the reading, and not the record.
        """
        positions = numbers(self._read, rows.height)
        self._read += rows.height
        self._hashed_columns = self._columns_to_hash(rows, key, ignored)
        in_window = at_least(values, self.floor) | self._is_among(values, self.owed_values)
        self._below += int((~in_window).sum())
        new = in_window.clone()
        comparable = in_window & (values.is_null() | ~at_least(values, self._highest, strict=True))
        if not self._remembered.is_empty() and len(at := comparable.arg_true()):
            known = self._compare(rows[at], values.gather(at), positions.gather(at), ignored)
            new = new.scatter(at, ~known)
        if self._key_columns:
            keys = key_hashes(rows, self._key_columns)
            versions = pl.DataFrame({"value": values, "key": keys, "position": positions})
            self._versions.append(
                versions.filter(in_window | keys.is_in(self._owed["key"].implode()))
            )
        if self.start.owed_lines:
            lines = pl.DataFrame(self.start.owed_lines, [SOURCE, LINE], orient="row")
            marked = rows.select(SOURCE, LINE, position=positions).filter(~in_window)
            self._at_owed_lines += marked.join(lines, [SOURCE, LINE], "semi")["position"].to_list()
            new |= positions.is_in(self._at_owed_lines)
        return new

    def mark_wanted_corrections(self, rows: pl.DataFrame, values: pl.Series) -> pl.Series:
        """Mark the corrected rejects that are still wanted: not appended, nor outdated, since."""
        positions = numbers(self._read, rows.height)
        self._read += rows.height
        if self._appends:
            settled = self._is_among(values, self._loaded["value"])
            return ~settled | self._is_among(values, self.owed_values)
        keys = key_hashes(rows, self._key_columns)
        corrections = pl.DataFrame({"value": values, "key": keys, "position": positions})
        return ~positions.is_in(outdated(corrections, self._loaded)["position"].implode())

    def finish(self, *, is_whole: bool, in_line_order: bool) -> Filtered:
        """Settle what could be told only once all the rows had been seen.

        Args:
            is_whole: Whether the source has given its old rows too, and not left them out.
            in_line_order: Whether its rows keep their order, as the lines of a file do.
        """
        met, unknown = stacked(*self._met), stacked(_NO_POSITIONS, *self._unknown)
        offered_again = stacked(_NO_POSITIONS, *self._offered_again)
        repeats = not is_whole or self._repeats_old_rows(unknown)
        unmet = _still_counted(self._loaded, self._unmet)
        vanished = unmet.filter(status=TAKEN) if repeats else unmet.clear()
        edited, ambiguous = find_edits(
            self._loaded.filter(status=TAKEN),
            vanished if self._appends else vanished.clear(),
            met,
            unknown,
            in_line_order=in_line_order,
            has_lost_columns=self._has_lost_columns,
        )
        old_versions = self._old_versions(unknown, offered_again, unmet, repeats=repeats)
        kept = [met, edited, old_versions]
        if repeats:  # an upsert forgets a row that may have changed, as it can change back
            kept += [with_status(unmet, GONE)] if self._appends else []
        elif self._appends:
            kept += [unmet, self._owed]
        else:
            kept += [unmet.filter(~self._is_among(unmet["value"], unknown["value"])), self._owed]
        more_below = self._below - (self.start.rows_below or 0)
        corrected = self._at_owed_lines if more_below >= len(self._at_owed_lines) else []
        late = more_below if met.height or not more_below else self._below
        counted = is_whole and self.start.rows_below is not None
        watermark = msgspec.structs.replace(
            self.start,
            floor=self._values.to_text(self.floor) if self._values.kind else self.start.floor,
            rows=encode_rows(stacked(*kept)),
            hashed_columns=self._hashed_columns if self._read else self.start.hashed_columns,
            rows_below=self._below if is_whole else None,
        )
        return Filtered(
            watermark,
            edited["position"],
            old_versions["position"],
            pl.Series(corrected, dtype=pl.Int64),
            offered_again.join(old_versions, "position", "anti")["position"],
            None if ambiguous is None else self._values.to_text(ambiguous),
            self._below - len(corrected) + met.filter(~IS_OWED).height + edited.height,
            max(late - len(corrected), 0) if counted else 0,
            bool(vanished.height or old_versions.height or (repeats and self._unmet_owed.total())),
        )

    def _old_versions(
        self, unknown: pl.DataFrame, owed: pl.DataFrame, unmet: pl.DataFrame, *, repeats: bool
    ) -> pl.DataFrame:
        """Find the rows that looked new, but whose key has a later version."""
        candidates = stacked(unknown, owed)
        if repeats:  # a row that is gone from the file that has the candidate has been corrected
            unmet = unmet.join(candidates, ["key", "file"], "anti")
        read = stacked(_NO_POSITIONS, *self._versions)
        return outdated(candidates, stacked(read, unmet))

    def _repeats_old_rows(self, unknown: pl.DataFrame) -> bool:
        """Tell a source that grows from one that gives each row once, such as a daily file."""
        has_owed_rows = any(rows.height for rows in self._offered_again)
        if self.has_met_rows or has_owed_rows or 0 < (self.start.rows_below or 0) <= self._below:
            return True
        # Every row may have changed, as with a column that is gone. Their values are still there.
        taken = self._loaded.filter(status=TAKEN)["value"]
        has_all = len(taken) > 0 and Counter(taken.drop_nulls()) <= Counter(unknown["value"])
        return has_all and (self._has_lost_columns or len(taken) == 1 or taken.n_unique() > 1)

    @property
    def _has_lost_columns(self) -> bool:
        return not set(self.start.hashed_columns) <= set(self._hashed_columns)

    @property
    def uncorrected(self) -> pl.Series:
        """The positions of the old rows that `mark_new` let through for being on an owed line."""
        return pl.Series(self._at_owed_lines, dtype=pl.Int64)

    def _columns_to_hash(
        self, rows: pl.DataFrame, key: Sequence[str], ignored: Collection[str]
    ) -> list[str]:
        """An append goes by the key, or by the columns that it knows, so as to ignore new ones."""
        if not self._appends:
            return []
        self._has_key = bool(key)
        known = dict.fromkeys([*self._hashed_columns, *data_columns(rows.columns)])
        return list(key) or [name for name in known if name not in ignored]

    def _compare(
        self, rows: pl.DataFrame, values: pl.Series, positions: pl.Series, ignored: Collection[str]
    ) -> pl.Series:
        """Mark the rows that have been loaded. They are counted, so a second copy is new."""
        before = self.start.hashed_columns or (self.start.columns if self._appends else [])
        stored = hashes_of(rows, before, ignored)
        is_alike = set(before) == set(self._hashed_columns)
        current = stored if is_alike else hashes_of(rows, self._hashed_columns, ignored)
        known = pl.Series([_count_off(self._unmet, row) for row in stored], dtype=pl.Boolean)
        owed = pl.Series(
            [
                not is_known and _count_off(self._unmet_owed, row)
                for row, is_known in zip(stored, known, strict=True)
            ],
            dtype=pl.Boolean,
        )
        clashed = owed & stored.is_in(self._clashed.implode())
        found = rows.select(
            value=values,
            hash=current,
            status=pl.when(clashed).then(CLASHED).otherwise(TAKEN).cast(pl.UInt8),
            key=key_hashes(rows, self._key_columns),
            file=pl.col(SOURCE).cast(pl.String),
            line=LINE,
            position=positions,
        )
        self._met.append(found.filter(known | clashed))
        self._offered_again.append(found.filter(owed & ~clashed))
        # By a key that was also hashed before, an edited row is known, so the rest are new.
        if not (self._has_key and is_alike):
            self._unknown.append(found.filter(~known & ~owed).drop_nulls("value"))
        return known | clashed

    @staticmethod
    def _is_among(values: pl.Series, wanted: pl.Series) -> pl.Series:
        if wanted.null_count() == len(wanted) or values.dtype == pl.Null:
            return pl.repeat(False, len(values), eager=True)
        return values.is_in(wanted.implode()).fill_null(False)


def _count_off(counts: Counter[int], row: int) -> bool:
    if counts.get(row):
        counts[row] -= 1
        return True
    return False


def _still_counted(rows: pl.DataFrame, counts: Counter[int]) -> pl.DataFrame:
    """Keep as many of the rows with each hash as `counts` has left, those that are gone first."""
    left, rows = Counter(+counts), rows.sort("status", descending=True, maintain_order=True)
    return rows.filter(pl.Series([_count_off(left, row) for row in rows["hash"]], dtype=pl.Boolean))
