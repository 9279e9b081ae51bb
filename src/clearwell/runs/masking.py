"""Hides the cells of sensitive columns, and those of faulty rows that could be misplaced ones.

`sensitivity.py` works out which columns of each table are sensitive.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence

import msgspec
import polars as pl

from clearwell.model.plan import Plan
from clearwell.runs import quoted_values
from clearwell.runs.quoted_values import MASK as MASK
from clearwell.runs.storage.event_log import UNMASKED
from clearwell.runs.storage.manifest import Manifest
from clearwell.tables import json
from clearwell.tables.identity import data_columns
from clearwell.tables.names import column, fold
from clearwell.tables.whole import WholeTable

Rows = pl.DataFrame | pl.LazyFrame | WholeTable | None

PLACEHOLDERS = ("", "-", "--", "?", "n/a", "na", "#n/a", "nan", "null", "none", "tbd", "unknown")
"""Texts that stand for a missing value, in lower case. They are shown even in a faulty row."""

_REPEAT = re.compile(r"_\d+$")
"""What tells a repeated header from the first."""


def record_declarations(manifest: Manifest, plan: Plan, more: Iterable[str] = ()) -> Mask:
    """Note in the manifest which columns the plan declares sensitive or safe, and mask the former.

    Args:
        manifest: The run's manifest. What an earlier attempt declared sensitive stays so.
        plan: The pipeline.
        more: Further names of sensitive columns.
    """
    columns = [column for phase in plan.phases for column in phase.columns]
    steps = [step for phase in plan.phases for step in phase.steps]
    aliases = [[column.name, *column.rename] for column in columns]
    declared = [column.name for column in columns if column.sensitive]
    declared += [name for step in steps for name in step.sensitive_columns]
    groups = [with_aliases([name], aliases) for name in dict.fromkeys(declared)]
    manifest.sensitive = sorted({*manifest.sensitive, *more}.union(*groups))
    if plan.phases:  # a cluster's worker has none, and is told by its driver
        manifest.sensitive_aliases = groups
        manifest.safe = with_aliases(
            [name for step in steps for name in step.safe_columns], aliases
        )
    return Mask(manifest.sensitive)


def with_aliases(names: Iterable[str], groups: Sequence[Sequence[str]]) -> list[str]:
    """`names`, and all that they lead to by way of `groups`, which each name one column."""
    found = set(names)
    while True:
        hides = Mask(found).hides
        more = {name for group in groups if any(map(hides, group)) for name in group} - found
        if not more:
            return sorted(found)
        found |= more


def is_typed(dtype: pl.DataType) -> bool:
    """Tell whether a type is a number, a time or a boolean, and so cannot hold stray text."""
    return dtype != json.JSON and (dtype.is_numeric() or dtype.is_temporal() or dtype == pl.Boolean)


class Mask:
    """Hides the sensitive columns of one table.

    Args:
        names: Columns to hide, however a header spells them.
        traced: For exact names, whether lineage has found the column sensitive. It overrules
            `names`.
        everything: Hide every column, because the sensitive ones could not be told.
    """

    def __init__(
        self,
        names: Iterable[str] = (),
        traced: Mapping[str, bool] | None = None,
        *,
        everything: bool = False,
    ) -> None:
        self.names = frozenset(map(fold, names))
        self.traced = dict(traced or {})
        self.everything = everything

    def __bool__(self) -> bool:
        return bool(self.names) or self.everything or any(self.traced.values())

    def __or__(self, other: Mask) -> Mask:
        traced = {
            name: self.hides(name) or other.hides(name) for name in self.traced | other.traced
        }
        return Mask(
            self.names | other.names, traced, everything=self.everything or other.everything
        )

    def hides(self, name: str | None) -> bool:
        """Tell whether the column is sensitive, or any of a list such as `id, email`."""
        if name is None:
            return False
        if name in self.traced:
            return self.traced[name]
        if self.everything or fold(name) in self.names or fold(_REPEAT.sub("", name)) in self.names:
            return True
        return ", " in name and any(map(self.hides, name.split(", ")))

    def add(self, names: Iterable[str]) -> None:
        """Hide these columns too, from now on."""
        self.traced = self.traced | dict.fromkeys(names, True)

    def value(self, name: str | None, text: str | None) -> str | None:
        """Give a cell of this column as it may be shown. That it is empty is no secret."""
        return MASK if text and self.hides(name) else text

    def findings(self, found: pl.DataFrame, shown: Collection[str]) -> pl.DataFrame:
        """Mask the values of a step's findings, and keep the originals for the export of rejects.

        Args:
            found: The findings. One with a value and no column quotes its whole record.
            shown: The columns whose cells may be quoted, unless they are sensitive.
        """
        shown = {name for name in shown if not self.hides(name)}
        name, value = pl.col("column").cast(pl.String), pl.col("value").cast(pl.String)
        subjects = found["column"].drop_nulls().unique().to_list()
        quotable = [subject for subject in subjects if shown.issuperset(subject.split(", "))]
        sensitive = list(filter(self.hides, subjects))
        is_placeholder = value.str.strip_chars().str.to_lowercase().is_in(PLACEHOLDERS)
        records = found.filter(name.is_null())["value"].cast(pl.String).drop_nulls().unique()
        masked_records = pl.Series([self._record(text, shown) for text in records], dtype=pl.String)
        masked = (
            pl.when(name.is_null())
            .then(value.replace(records, masked_records))
            .when(value.is_null() | (value == "") | name.is_in(quotable))
            .then(value)
            .when(is_placeholder & ~name.is_in(sensitive))
            .then(value)
            .otherwise(pl.lit(MASK))
        )
        return found.with_columns(value.alias(UNMASKED), value=masked)

    def _record(self, text: str, shown: Collection[str]) -> str:
        """Mask the members of a row that is given as JSON. Other text is masked whole."""
        try:
            cells = msgspec.json.decode(text, type=dict)
        except (msgspec.DecodeError, RecursionError):
            return text and MASK
        return json.dumps(
            {
                name: cell if cell in (None, "") or name in shown else MASK
                for name, cell in cells.items()
            }
        )

    def text(self, text: str, *tables: Rows) -> str:
        """Take the sensitive cells of these tables out of an error that a library has worded."""
        if not self:
            return text
        cells = (values for rows in tables for values in self._sensitive_cells(rows))
        return quoted_values.without_cells(text, cells)

    def _sensitive_cells(self, rows: Rows) -> Iterable[pl.Series]:
        if rows is None:
            return
        if names := list(filter(self.hides, data_columns(rows.lazy().collect_schema()))):
            for batch in rows.lazy().select(map(column, names)).collect_batches():
                yield from batch.get_columns()


class FaultyRowMask(Mask):
    """Hides, in one faulty row, also the cells that could be sensitive ones out of place.

    Args:
        table: The mask of the row's table.
        shown: The columns whose cells cannot be misplaced ones, or are declared safe.
    """

    def __init__(self, table: Mask, shown: Collection[str]) -> None:
        super().__init__(table.names, table.traced, everything=table.everything)
        self._shown = frozenset(map(fold, shown))

    def value(self, name: str | None, text: str | None) -> str | None:
        if (
            text
            and fold(name or "") not in self._shown
            and text.strip().lower() not in PLACEHOLDERS
        ):
            return MASK
        return super().value(name, text)
