"""LoadSession: the steps of one load, as far as they differ between systems."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from clearwell.common.errors import DataError
from clearwell.connectors.interface.encoded import EncodedRows, EncodingRefused
from clearwell.connectors.interface.modes import Mode
from clearwell.connectors.interface.receipts import LoadResult, Receipt
from clearwell.connectors.interface.workers import DriverOnly, Stager
from clearwell.user_code.context import Context


@dataclass(frozen=True)
class LoadRequest:
    """Describe one load of one table into one target.

    Attributes:
        pipeline: With `run_id`, the key of the load's receipt. A retry has the same two.
        run_id: The id under which the load lands.
        read_at: When the sources were read.
        mode: What the load does to the target's rows. It can differ from `Target.mode`, as for a
            full refresh.
        schema: The columns of the batches. It is empty if there are no rows and no header, and when
            the engine opens a session only to read receipts or to commit state.
        scratch: A private folder that is removed when the run ends.
        dry_run: If set, `commit` will not be called, and nothing may change or be made.
        load_time_columns: Columns that describe the reading and not the record. A row that differs
            only in these is unchanged.
        open_scales: Decimal columns whose scale is only the largest so far, so that a later load
            may bring more places.
        run: The run's variables, id and start.
        needs_state: Whether later runs depend on the receipt's state to load the right rows, as
            with a cursor. If not, a target that has nowhere to keep state may leave it out.
        origin: For a replication's copy, a digest of the table that the rows come from.
        spares_other_rows: If set, a target that `knows_its_origin` must refuse to replace rows that
            have another `origin`.
    """

    pipeline: str
    run_id: str
    read_at: datetime
    mode: Mode
    schema: pl.Schema
    scratch: Path
    dry_run: bool = False
    load_time_columns: frozenset[str] = frozenset()
    open_scales: frozenset[str] = frozenset()
    run: Context = field(default_factory=Context)
    needs_state: bool = True
    origin: str = ""
    spares_other_rows: bool = False


class UnchangedValues(NamedTuple):
    """Mark the values that some rows lack, as an update left them alone. The target has them.

    Attributes:
        keys: The keys of those rows.
        earlier_keys: The key that the target has each of them under.
        columns: For each column that may lack values, whether each of the rows lacks it.
    """

    keys: pl.DataFrame
    earlier_keys: pl.DataFrame
    columns: pl.DataFrame


@dataclass(frozen=True)
class ApplyOptions:
    """Tell a session what is known about its load only once all the rows have been written.

    Attributes:
        protected_keys: For a mode that removes rows by key, the keys of the rejected rows. The
            input does not lack those keys, so their rows must stay as they are.
        groups: For a target with `replace_by`, the distinct values of those columns. Only rows in
            these groups are removed, and a null matches a null.
        spares_groups: If set, it is the other way round: only rows in `groups` are not removed. It
            is asked only of child tables, for which no `groups` means that none is spared.
        dropped_columns: Columns that this feed has written before, and that the input now lacks. A
            row that is matched by key must get nulls there, as a new row would.
        removed: For a target that `applies_changes`, the rows to take away, in batches that can be
            read once. With a key, only that counts, and a key that is among the load's own rows
            stays. With none, each takes away one row that has the same values.
        unchanged: For such a target, the values to keep, likewise in batches.
    """

    protected_keys: pl.DataFrame | None = None
    groups: pl.DataFrame | None = None
    dropped_columns: Sequence[str] = ()
    removed: Iterable[pl.DataFrame] | None = None
    unchanged: Iterable[UnchangedValues] | None = None
    spares_groups: bool = False


class RowRefused(DataError):
    """Report that the target cannot take a row. The engine adds the row's file and line.

    Args:
        problem: Why not, in full sentences.
        *rows: The positions of the rows at fault among all that were written, counted from 0. If
            there are none, the engine asks `LoadSession.find_refused_row`.
        untouched: False if a commit has failed half-way, and some of its rows stay in the target.
    """

    code = "row_refused"

    def __init__(self, problem: str, *rows: int, untouched: bool = True) -> None:
        super().__init__(problem)
        self.rows = rows
        self.untouched = untouched


class LoadSession(ABC):
    """Subclass this to make one try at one load. The engine drives it, and is never called by it.

    The engine calls `receipts`, `write` for each batch and `finish_writing`. Then it calls `lock`,
    `receipts` again, `has_rows`, `apply` and `commit`. It may stop at any point, and calls `abort`
    unless `commit` has returned. Nothing may show in the target before `commit`.

    Attributes:
        locks_first: Set it to have `lock` called before the first `write`, so that rows can go
            straight into an open transaction.
    """

    locks_first: bool = False

    def misfits(self, batch: pl.DataFrame) -> Iterable[tuple[str, pl.Series, str]]:
        """Find the values that the target cannot take, so that their rows become rejects.

        It is called only if `Target.rejects_misfits`, in a dry session before the load's own.

        Args:
            batch: Some of the load's rows, in the request's schema.

        Returns:
            For each fault, the column, a boolean for each row that is true if the row has it, and
            the reason as the end of a sentence about the value, such as "is too long".
        """
        return ()

    @abstractmethod
    def write(self, batch: pl.DataFrame) -> None:
        """Stage some rows, which have the request's schema.

        Args:
            batch: Some of the load's rows, in the request's schema.
        """

    def write_encoded(self, rows: EncodedRows) -> None:
        """Stage rows that are in the target's `encoding_taken`, in place of `write`.

        Args:
            rows: Some of the load's rows, as the source encoded them.

        Raises:
            EncodingRefused: If this table cannot take them as they are.
        """
        raise EncodingRefused("This target takes only frames.")

    def stager(self) -> Stager:
        """Let a cluster's workers stage the rows. It is asked before `locks_first` and any `write`.

        Raises:
            DriverOnly: If the rows must come through `write`, as they do by default.
        """
        raise DriverOnly("this kind of target takes its rows from one process")

    def adopt(self, staged: Sequence[Any], inbox: Path) -> None:
        """Take what the workers have staged as the load's rows, in place of `write`.

        Args:
            staged: What each call of `Stager.stage` has returned, in the order of the rows.
            inbox: A private folder with the files that those calls have left in their outboxes.

        Raises:
            DriverOnly: If it is not all there. The rows then come through `write`.
        """
        raise NotImplementedError("this session has no stager")

    def finish_writing(self, options: ApplyOptions) -> None:  # noqa: B027
        """Finish the staging, for work that must not wait until the target is locked.

        Args:
            options: The same that `apply` is given.
        """

    def lock(self) -> None:  # noqa: B027
        """Wait until no other load has the target, and keep it until `commit` or `abort`.

        The lock must end with the process too. It is not asked for in a dry run.
        """

    def receipts(self) -> Iterable[Receipt]:
        """Give the target's receipts, in any order.

        All of them will do. The engine needs only the one with the request's key, those that have
        a state, and those whose `read_at` is later than the request's.
        """
        return ()

    def has_rows(self) -> bool:
        """Tell whether the target exists and has any row. If it has none, state starts afresh."""
        return True

    def column_types(self) -> Mapping[str, pl.DataType]:
        """Give the types of the columns that the target has. Type inference keeps to them."""
        return {}

    @abstractmethod
    def apply(self, mode: Mode, options: ApplyOptions) -> LoadResult:
        """Work out what the staged rows change, as far as `abort` can undo that, and count it.

        Args:
            mode: The request's mode. The engine has already refused what that mode must refuse.
            options: What limits the change.
        """

    @abstractmethod
    def commit(self, receipt: Receipt) -> None:
        """Make the change show, store the receipt in the same step, and release everything.

        It is called without `apply` when only state changes, and must then leave the rows alone.
        After an error from here the load is in doubt, unless the error's `untouched` is set to say
        that no row can have landed.

        Args:
            receipt: The record of this load, with the state of its sources.
        """

    @abstractmethod
    def abort(self) -> None:
        """Undo whatever has not been committed, and release everything."""

    def find_refused_row(self, batches: Iterable[pl.DataFrame]) -> RowRefused | None:
        """Search for the row at fault, after a `RowRefused` that named none and before `abort`.

        Args:
            batches: All the rows once more.
        """
        return None
