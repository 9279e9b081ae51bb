"""IndexedTableDiffer: every row of two tables in memory, through a formatter."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import polars as pl

from clearwell.common.errors import DefinitionError, suggest
from clearwell.runs.diff.compare import ColumnDiff, match_columns
from clearwell.runs.diff.edits import op_codes
from clearwell.runs.diff.formats import FormatterBase, HtmlTableFormat
from clearwell.runs.diff.pairing import KEY, positions
from clearwell.runs.diff.sameness import same_cells
from clearwell.tables.identity import PHASER_ROW_NUM
from clearwell.tables.values import to_frame, to_text

Records = Sequence[Mapping[str, Any]] | Mapping[Any, Mapping[str, Any]] | pl.DataFrame


class _Names(tuple[str, str]):
    """A column's old and new name. One that is in a single table has the same twice."""

    change = ""

    @classmethod
    def of(cls, column: ColumnDiff) -> _Names:
        names = cls((column.name if column.old is None else column.old, column.name))
        names.change = "added" if column.old is None else "removed" if column.new is None else ""
        return names


class IndexedTableDiffer:
    """Compare the rows of two tables that have the same index, cell by cell.

    Both tables are held in memory, and neither is changed. Rows come out in the order of their
    index.

    Args:
        f1: The old table: a list of dicts, a dict of rows by index, or a Polars frame.
        f2: The new table, in any of the same forms.
        index_column_name: The column that identifies a row.
        index_type: Whether the index is compared and sorted as an "int" or as a "str".
        column_renames: The new name of each renamed column, by its old name.
    """

    def __init__(
        self,
        f1: Records,
        f2: Records,
        index_column_name: str = PHASER_ROW_NUM,
        index_type: Literal["int", "str", "string"] | type[int | str] = "int",
        column_renames: Mapping[str, str] | None = None,
    ) -> None:
        kind = getattr(index_type, "__name__", index_type)
        if kind not in ("int", "str", "string"):
            raise DefinitionError(f"index_type is 'int' or 'str', not {index_type!r}.")
        self._old, old_index = _indexed("f1", f1, index_column_name, kind == "int")
        self._new, new_index = _indexed("f2", f2, index_column_name, kind == "int")
        self._indexes = old_index, new_index
        renames = dict(column_renames or {})
        for rows, names in ((self._old, renames.keys()), (self._new, renames.values())):
            for name in names:
                if rows.height and name not in rows.columns:
                    hint = suggest(name, rows.columns)
                    raise DefinitionError(
                        f"column_renames names {name!r}, which is no column. {hint}"
                    )
        self._columns = match_columns(self._old.schema, self._new.schema, renames)
        self.old_and_new_columns: list[tuple[str, str]] = list(map(_Names.of, self._columns))
        self.counters = dict.fromkeys(("added", "removed", "changed", "unchanged"), 0)
        """How many rows of each kind the last output had."""

    def html(self) -> str:
        """Write the differences as an HTML table."""
        return str(self.output(HtmlTableFormat))

    def output(self, formatter_class: type[FormatterBase]) -> Any:
        """Write the differences in a format of your own.

        Args:
            formatter_class: A subclass of `FormatterBase`.

        Returns:
            What the formatter's `finish` returns.
        """
        formatter = formatter_class(self.old_and_new_columns)
        at = positions(*self._indexes).sort(KEY)
        sides = [
            (_side(self._old, column.old, at["at"]), _side(self._new, column.new, at["at_right"]))
            for column in self._columns
        ]
        kept = [same_cells(before, after) for before, after in sides]
        kinds = at.select(
            pl.when(pl.col("at").is_null())
            .then(pl.lit("added"))
            .when(pl.col("at_right").is_null())
            .then(pl.lit("removed"))
            .when(pl.all_horizontal(pl.lit(True), *kept))
            .then(pl.lit("unchanged"))
            .otherwise(pl.lit("changed"))
        )[:, 0]
        self.counters = {kind: int((kinds == kind).sum()) for kind in self.counters}
        marked = kinds.is_in(["added", "changed"]).arg_true()
        added = (kinds == "added").gather(marked)
        cells = [
            _cells(formatter, before, after, same, marked, added)
            for (before, after), same in zip(sides, kept, strict=True)
        ]
        take = {
            "added": formatter.new_added_row,
            "removed": formatter.new_deleted_row,
            "unchanged": formatter.new_same_row,
            "changed": formatter.new_changed_row,
        }
        for kind, index, *row in zip(kinds.to_list(), at[KEY].to_list(), *cells, strict=True):
            take[kind](index, row)
        return formatter.finish()


def _indexed(which: str, table: Records, name: str, as_int: bool) -> tuple[pl.DataFrame, pl.Series]:
    """The table without its index, and the index."""
    if isinstance(table, Mapping):
        table = [{**row, name: index} for index, row in table.items()]
    rows = table if isinstance(table, pl.DataFrame) else to_frame(list(table))
    if rows.height and name not in rows.columns:
        raise DefinitionError(
            f"{which} has no index column {name!r}. {suggest(name, rows.columns)}"
        )
    given = to_text(rows.get_column(name, default=pl.Series(dtype=pl.String)))
    index = given.cast(pl.Int64, strict=False) if as_int else given
    if len(unread := given.filter(index.is_null())):
        raise DefinitionError(
            f"{which} has the index {unread[0]!r}. Give every row a whole number, "
            "or pass index_type='str'."
        )
    if len(repeated := index.filter(index.is_duplicated())):
        raise DefinitionError(
            f"{which} has the index {repeated[0]!r} twice. Give each row its own."
        )
    return pl.DataFrame([column for column in rows.get_columns() if column.name != name]), index


def _side(rows: pl.DataFrame, name: str | None, at: pl.Series) -> pl.Series:
    if name is None or rows.is_empty():
        return pl.Series(dtype=pl.String).clear(len(at))
    return rows[name].gather(at)


def _cells(
    formatter: FormatterBase,
    before: pl.Series,
    after: pl.Series,
    same: pl.Series,
    marked: pl.Series,
    added: pl.Series,
) -> list[Any]:
    """One column's cells: plain text, but in the `marked` rows what the formatter makes of them."""
    old, new = to_text(before).fill_null(""), to_text(after).fill_null("")
    cells: list[Any] = old.to_list()
    shown: dict[tuple[str, str], Any] = {}
    pairs = zip(
        new.zip_with(same, old).gather(marked).to_list(), new.gather(marked).to_list(), strict=True
    )
    for at, is_added, pair in zip(marked.to_list(), added.to_list(), pairs, strict=True):
        if pair not in shown:
            shown[pair] = _marked(formatter, *pair)
        cells[at] = "" if is_added and not pair[1] else shown[pair]
    return cells


def _marked(formatter: FormatterBase, old: str, new: str) -> Any:
    if old and new:
        codes = [("equal", 0, len(old), 0, len(new))] if old == new else op_codes(old, new)
        return formatter.show_changes(codes, old, new)
    if new:
        return formatter.added_text(new)
    return formatter.removed_text(old) if old else formatter.NO_CHANGE_CELL_TEXT
