"""Applies a phase's declared columns to each batch, and decides the fate of each faulty row."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import polars as pl

from clearwell.common.errors import suggest
from clearwell.common.events import KIND_OF_POLICY
from clearwell.engine.phases import cells
from clearwell.engine.scope import StepScope
from clearwell.model import headers
from clearwell.model.column import EMPTY, AmbiguousFormat, CellErrors, Column
from clearwell.model.scope import Scope, findings
from clearwell.model.step import LocalStep, Transform
from clearwell.tables import json, names
from clearwell.tables.identity import IDENTITY, SOURCE, data_columns, without_identity
from clearwell.tables.schema import concat
from clearwell.tables.values import to_series, to_text

_POLICY = pl.col("policy")
_PLAIN = (type(None), int, float, str, pl.DataType, AmbiguousFormat)


def uses_python(column: Column) -> bool:
    """Whether any part of the column runs value by value."""
    return bool(column.fix_functions) or any(
        map(column.overrides, ("cast", "fix_value", "check_value"))
    )


@dataclass
class _Cells:
    """One declared column of one batch, on its way through."""

    column: Column
    raw: pl.Series
    values: pl.Series
    trouble: CellErrors | None = None

    @property
    def failed(self) -> pl.Series | None:
        return self.trouble and _repeated(False, len(self.raw)).scatter(self.trouble.at, True)

    def add(self, trouble: CellErrors | None) -> None:
        """Take on more trouble. A cell's first fault silences those that follow from it."""
        if trouble is None or self.trouble is None:
            self.trouble = self.trouble or trouble
            return
        both = pl.concat(
            pl.DataFrame(errors._asdict(), schema_overrides={"policies": pl.String})
            for errors in (self.trouble, trouble)
        )
        self.trouble = CellErrors(*both.unique("at", keep="first").sort("at").get_columns())


class DeclaredColumns(LocalStep):
    """The first step of a phase that declares columns.

    Args:
        columns: The run's own copies of the columns.
        scope: Its scope.
        sees_last_batch: False on a worker, if later batches may yet settle a cell in doubt.
    """

    name = "columns"

    def __init__(
        self, columns: Sequence[Column], scope: StepScope, *, sees_last_batch: bool = True
    ) -> None:
        self.columns, self._sees_last_batch = columns, sees_last_batch
        self._scope = scope
        self.runs_python = any(map(uses_python, columns))
        self._renames: dict[str, str] | None = None
        self._absent: set[str] = set()
        self._doubts: dict[str, pl.DataFrame] = {}

    @property
    def settled(self) -> bool:
        return all(column.settled or column.name in self._absent for column in self.columns)

    @property
    def learnt(self) -> Any:
        """What the batches so far have taught it, from which a copy on a worker can go on."""
        noted = [
            {
                name: value
                for name, value in vars(column).items()
                if isinstance(value, _PLAIN) and (column.doubt or name not in column.FORGETTABLE)
            }
            for column in self.columns
        ]
        doubts = {c.name: self._doubts[c.name] for c in self.columns if c.doubt}
        return self._renames, sorted(self._absent), doubts, noted

    def take_up(self, learnt: Any) -> None:
        """Go on from where a copy that had `learnt` this left off."""
        self._renames, absent, doubts, noted = learnt
        self._absent, self._doubts = set(absent), dict(doubts)
        for column, values in zip(self.columns, noted, strict=True):
            vars(column).update(values)

    @contextmanager
    def open(self, scope: Scope) -> Iterator[Transform]:
        cells.note_own_methods(self.columns, self._scope.counts)
        yield self._apply
        for column in self.columns:
            if column.doubt is not None and self._sees_last_batch:
                self._scope.stop(self._doubts[column.name])

    def _apply(self, batch: pl.DataFrame) -> pl.DataFrame:
        batch = self._with_declared_names(batch)
        self._scope.at_hand, self._scope.cells_as_read = batch, True
        work = self._cast(batch)
        for declared in work:
            with self._conventions(declared.column, batch):
                _fix(declared, self._scope, absent=declared.column.name in self._absent)
        self._check([declared for declared in work if declared.column.name not in self._absent])
        done = {declared.column.name: declared.values for declared in work}
        order = (*data_columns(batch.columns), *IDENTITY)
        result = pl.DataFrame([done[name] if name in done else batch[name] for name in order])
        troubled = [declared for declared in work if declared.trouble is not None]
        return self._judge(result, troubled) if troubled else result

    def _with_declared_names(self, batch: pl.DataFrame) -> pl.DataFrame:
        if self._renames is None:
            given = data_columns(batch.columns)
            matched = headers.renames(self.columns, given)
            self._renames = {header: name for header, name in matched.items() if header != name}
            self._scope.table_record.renames = self._renames
            sources = self._scope.state.manifest.of_kind("source")
            for column in self.columns:
                column.source_stores_types = any(source.stores_types for source in sources)
                if column.name not in matched.values():
                    self._absent.add(column.name)
                    if column.required and given:
                        hint = suggest(
                            column.name, [name for name in given if name not in matched] or given
                        )
                        self._scope.fault(
                            f"is required, and the input has no such column. {hint}",
                            column.on_error,
                            column.name,
                        )
        absent = [
            pl.lit(None, pl.String).alias(column.name)
            for column in self.columns
            if column.name in self._absent
        ]
        batch = headers.renamed(batch, self._renames) if self._renames else batch
        return batch.with_columns(absent) if absent else batch

    def _cast(self, batch: pl.DataFrame) -> list[_Cells]:
        first_pass = []
        for column in self.columns:
            raw, cell = batch[column.name], names.column(column.name)
            with self._conventions(column, batch):
                cheap = (
                    column.tidy(cell, raw.dtype)
                    if column.overrides("cast")
                    else column.quick(cell, raw)
                )
            first_pass.append(cheap.alias(column.name))
        # The identity is in other chunks than parsed cells, which Polars would copy to match it.
        quick_values = without_identity(batch).select(first_pass).get_columns()
        work = []
        for column, quick in zip(self.columns, quick_values, strict=True):
            raw = batch[column.name]
            with self._conventions(column, batch):
                if column.overrides("cast"):
                    values, trouble = cells.cast_cells(column, quick, self._scope)
                else:
                    values, trouble = column.finish(raw, quick)
                    column.check_each_file(raw, batch[SOURCE])
            work.append(_Cells(column, raw, values, trouble))
        return work

    @contextmanager
    def _conventions(self, column: Column, batch: pl.DataFrame) -> Iterator[None]:
        """Find the row behind a cell that the column cannot read, or cannot yet be sure of."""

        def finding(cell: AmbiguousFormat) -> pl.DataFrame:
            text = to_text(batch[column.name])
            same = text.str.strip_chars() == cell.text
            found = same if same.any() else text.str.contains(cell.text, literal=True)
            if cell.file is not None:
                found &= batch[SOURCE] == cell.file
            if not found.any() and column.name in self._doubts:  # it was in an earlier batch
                return self._doubts[column.name]
            return findings(
                batch.filter(found).head(1) if found.any() else batch.head(1),
                cell.advice,
                column.name,
            )

        try:
            yield
        except AmbiguousFormat as cell:
            self._scope.stop(finding(cell))
        if column.doubt is not None and (column.doubt.file or column.name not in self._doubts):
            self._doubts[column.name] = finding(column.doubt)

    def _check(self, work: list[_Cells]) -> None:
        checks: list[tuple[_Cells, list[tuple[pl.Expr, str]]]] = []
        for declared in work:
            if declared.column.overrides("check_value"):
                declared.add(
                    cells.check_cells(
                        declared.column, declared.values, declared.failed, self._scope
                    )
                )
            if rules := _rules(declared):
                checks.append((declared, rules))
        if not checks:
            return
        frame = pl.DataFrame([declared.values for declared, _ in checks])
        broken = frame.select(
            pl.any_horizontal(breaks for breaks, _ in rules).any().alias(declared.column.name)
            for declared, rules in checks
        )
        for (declared, rules), is_broken in zip(checks, broken.row(0), strict=True):
            if is_broken:
                reason = pl.coalesce(pl.when(breaks).then(pl.lit(why)) for breaks, why in rules)
                declared.add(CellErrors.among(declared.values.to_frame().select(reason)[:, 0]))

    def _judge(self, result: pl.DataFrame, troubled: list[_Cells]) -> pl.DataFrame:
        """The first column that takes a row out decides its fate. Later ones add detail."""
        found = self._faults(troubled)
        if len(troubled) > 1:
            found = found.sort("at", maintain_order=True)
        if found["policy"].n_unique() > 1:
            is_warning = _POLICY == "warn"
            fate = pl.when(~is_warning).then(_POLICY).first(ignore_nulls=True).over("at")
            found = found.with_columns(policy=pl.when(is_warning).then(_POLICY).otherwise(fate))
            kinds = found["policy"].replace_strict(KIND_OF_POLICY, return_dtype=pl.String)
        else:
            kinds = _repeated(KIND_OF_POLICY[found["policy"][0]], found.height)
        identity = [result[name][found["at"]] for name in IDENTITY]
        found = found.hstack([*identity, kinds.alias("kind")])
        if (stop_at := found["at"].filter(found["policy"] == "stop_now").first()) is not None:
            self._scope.record(found.filter(pl.col("at") < stop_at))
            self._scope.stop(found.filter((pl.col("at") == stop_at) & (_POLICY != "warn")))
        self._scope.record(found)
        taken_out = found["at"].filter(found["policy"] != "warn")
        return result.filter(_repeated(True, result.height).scatter(taken_out, False))

    def _faults(self, troubled: list[_Cells]) -> pl.DataFrame:
        found = []
        for declared in troubled:
            assert declared.trouble is not None
            at, reasons, chosen = declared.trouble
            usual = declared.column.on_error or self._scope.policy
            policies = _repeated(usual, len(at)) if chosen is None else chosen.fill_null(usual)
            if chosen is not None and usual == "stop_now":
                policies = policies.replace("collect", usual)
            names = _repeated(declared.column.name, len(at))
            found.append((at, names, to_text(declared.raw[at]), reasons, policies))
        parts = zip(*found, strict=True)
        fields = zip(("at", "column", "value", "message", "policy"), parts, strict=True)
        return pl.DataFrame({name: pl.concat(pieces, rechunk=True) for name, pieces in fields})


def _repeated(value: str | bool, count: int) -> pl.Series:
    return pl.Series([value]).new_from_index(0, count)


def _fix(declared: _Cells, scope: StepScope, *, absent: bool) -> None:
    """Refuse nulls that are not allowed, then apply the default and the fix functions."""
    column = declared.column
    if column.fix_functions or column.overrides("fix_value"):
        if not (column.null or absent) and declared.values.has_nulls():
            at = declared.values.is_null().arg_true()
            declared.add(CellErrors(at, _repeated(EMPTY, len(at))))
        declared.values, trouble = cells.fix_cells(column, declared.values, declared.failed, scope)
        declared.add(trouble)
    elif column.default is not None:
        missing = declared.values.is_null()
        missing = missing if (failed := declared.failed) is None else missing & ~failed
        declared.values = _with_default(declared.values, missing, column)


def _with_default(values: pl.Series, missing: pl.Series, column: Column) -> pl.Series:
    default = to_series(values.name, [column.default])
    if values.dtype == pl.String:  # in a text column the default is text too
        default = to_text(default)
    elif values.dtype == json.JSON:
        default = json.encode(values.name, [column.default])
    elif default.cast(values.dtype, strict=False).item() == column.default:
        default = default.cast(values.dtype)
    both = concat([values.to_frame(), default.to_frame()])[:, 0]
    at = pl.when(missing).then(len(values)).otherwise(pl.int_range(len(values)))
    return both.gather(pl.select(at)[:, 0])


def _rules(declared: _Cells) -> list[tuple[pl.Expr, str]]:
    column, values = declared.column, names.column(declared.column.name)
    rules = []
    if not (column.null and column.blank) and declared.values.has_nulls():
        rules.append((values.is_null(), EMPTY))
    if not column.overrides("check_value") and declared.values.null_count() < len(declared.values):
        for rule in column.rules():
            rules.append(
                (rule.breaks(values, declared.values.dtype) & values.is_not_null(), rule.message)
            )
    return rules
