"""Scope: all that a step may ask of the engine while it runs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from clearwell.common.advice import Advice
from clearwell.common.events import Kind, Policy
from clearwell.tables.identity import IDENTITY
from clearwell.tables.values import to_text
from clearwell.tables.whole import Spool, WholeTable
from clearwell.user_code.context import Context


class Scope(ABC):
    """One step's view of its run. It keeps the step's count of rows, which must balance."""

    context: Context
    policy: Policy
    """The phase's error policy."""
    phase: str
    declared: Sequence[str] = ()
    """The columns that the phase declares."""
    scratch: Path
    """A private folder that is removed when the run ends."""

    @property
    @abstractmethod
    def source_stores_types(self) -> bool:
        """Whether the rows come from a source that tells text from numbers, as JSON does."""

    @abstractmethod
    def table(self, name: str) -> WholeTable:
        """An earlier named table that the step declared in `tables_needed`."""

    @abstractmethod
    def extras(self, names: Iterable[str]) -> dict[str, Any]:
        """These extra sources and outputs, as the lists and dicts that Python code takes."""

    @abstractmethod
    def target_types(self, names: Collection[str]) -> Mapping[str, pl.DataType]:
        """Give the types that these columns already have in the targets that the rows go to."""

    def is_last_before_target(self) -> bool:
        """Say whether a target takes this step's rows with no other step in between."""
        return False

    @abstractmethod
    def spool(self, batches: Iterable[pl.DataFrame] = ()) -> Spool:
        """A spool that holds `batches`, and lasts until the step ends."""

    @abstractmethod
    def record(self, findings: pl.DataFrame) -> None:
        """Keep `findings` as events: identity columns, `kind`, `column`, `value` and `message`.

        A row with a finding of any kind but `warning` counts as taken out, so all of one row's
        findings come in one call.
        """

    @abstractmethod
    def remark(
        self, kind: Kind, message: str, column: str | None = None, *, has_no_cells: bool = False
    ) -> None:
        """Keep a warning or an error that concerns the table, and no one row.

        `has_no_cells` vouches that the message quotes no cell, so that it need not be masked.
        """

    @abstractmethod
    def explain(self, error: BaseException) -> str:
        """Word an exception of the user's code, without what could be a sensitive value."""

    @abstractmethod
    def quote(self, message: str) -> str:
        """Give a message of the user's code, or of a library, without what could be sensitive."""

    @abstractmethod
    def cell(self, column: str, text: str) -> str:
        """Give a cell of the step's input as a message may quote it."""

    @abstractmethod
    def judge(self, findings: pl.DataFrame, policy: Policy | None = None) -> bool:
        """Record `findings`, which have no `kind` yet, under `policy` or else the phase's.

        Returns whether those rows must be taken out. Under `stop_now` it raises.
        """

    @abstractmethod
    def fault(self, message: str, policy: Policy | None = None, column: str | None = None) -> None:
        """Judge a fault of the table. With no row to drop, only `warn` lets the run succeed."""

    @abstractmethod
    def new_ids(self, count: int) -> pl.Series:
        """Ids for `count` rows that the step adds."""

    @abstractmethod
    def renumber(self, batches: Iterable[pl.DataFrame]) -> Iterable[pl.DataFrame]:
        """Number afresh the output of a step that cannot say which row became which."""

    @abstractmethod
    def note(self, text: str, advice: Iterable[Advice] = ()) -> None:
        """Add a line to the run's summary, with any advice that goes with it."""


def findings(
    rows: pl.DataFrame,
    message: str | pl.Expr | pl.Series,
    column: str | None = None,
    value: pl.Series | None = None,
    kind: Kind | None = None,
) -> pl.DataFrame:
    """One finding for each of `rows`. The value is that of `column`, unless one is given."""
    if value is None and column is not None and column in rows.columns:
        value = rows[column]
    return rows.select(
        *IDENTITY,
        kind=pl.lit(kind, pl.String),
        column=pl.lit(column, pl.String),
        value=pl.lit(None if value is None else to_text(value), pl.String),
        message=message if isinstance(message, pl.Expr) else pl.lit(message, pl.String),
    )
