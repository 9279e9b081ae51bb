"""Fills in one step's `ColumnLineage`: from its definition where that tells, else from its rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import polars as pl

from clearwell.engine.phases.column_lineage import python_code, row_functions
from clearwell.engine.phases.column_lineage.queries import trace_query
from clearwell.engine.phases.columns import DeclaredColumns
from clearwell.engine.scope import StepScope
from clearwell.model.column_lineage import ColumnLineage, Origin
from clearwell.model.step import Callee, RowStep, Step, WholeStep
from clearwell.runs.masking import is_typed
from clearwell.steps.expressions import Derive, ExpressionStep
from clearwell.steps.flatten import SEPARATOR, Flatten
from clearwell.steps.in_memory import ContextFunction
from clearwell.steps.lookup import Lookup
from clearwell.steps.privacy import Pseudonymize
from clearwell.steps.sql import THESE_ROWS, Sql
from clearwell.tables.expression_tree import calls_python
from clearwell.tables.identity import ID, data_columns
from clearwell.tables.json import JSON
from clearwell.tables.names import column

Made = dict[str, list[Origin] | None]


class Tracer:
    """Follows one step. Show it each batch of output before anything else can quote that batch.

    Args:
        step: The step, as `for_schema` gave it.
        schema: Its input.
        scope: Its scope, whose record takes the lineage.
        callee: The user's function, if it is a row step that has one.
    """

    def __init__(
        self, step: Step, schema: pl.Schema, scope: StepScope, callee: Callee | None
    ) -> None:
        sees_all_rows = isinstance(step, WholeStep) and not isinstance(step, Flatten)
        inner = getattr(step, "step", None)  # an expression step runs inside another
        step = inner if isinstance(inner, ExpressionStep) else step
        self._step, self._schema, self._scope = step, schema, scope
        self._inputs = data_columns(schema)
        finished = filter(scope.state.is_complete, step.extra_sources)
        self._tables = {name: data_columns(scope.table(name).schema) for name in finished}
        self._callee = callee
        self._function: Any = (
            self._callee.function if self._callee else getattr(step, "function", None)
        )
        self._outputs: list[str] | None = None
        self._unchanged: list[str] = []
        """The input columns that an untraced step has left as they were so far."""
        self._rows_seen = 0
        self._lineage = scope.counts.lineage = scope.counts.lineage or ColumnLineage()
        self._lineage.mixes_rows = sees_all_rows or bool(step.extra_sources)
        self._lineage.sensitive = list(step.sensitive_columns)
        self._lineage.safe = list(step.safe_columns)
        scope.messages.expect_from(step, self._function)

    def observe(self, batch: pl.DataFrame) -> None:
        """Bring the lineage up to date with the step's next batch of output."""
        outputs, made = data_columns(batch.columns), dict(self._lineage.made)
        if outputs != self._outputs:
            self._outputs = outputs
            self._trace(outputs, batch.schema)
        if self._unchanged and batch.height:
            self._compare(batch)
        self._rows_seen += batch.height
        state = self._scope.state
        if state.mask and made != self._lineage.made:
            state.mask.add(filter(self._scope.output_mask().hides, self._lineage.made))

    def _trace(self, outputs: list[str], schema: pl.Schema) -> None:
        lineage, traced = self._lineage, self._from_definition(outputs, schema)
        if traced is None:
            self._reads_everything(shares_state=self._shares_state())
            # Comparing cells takes time, which only a run with something to hide spends.
            compared = outputs if self._scope.state.mask else ()
            self._unchanged = [name for name in compared if name in self._schema]
            traced = dict.fromkeys(name for name in outputs if name not in self._unchanged)
        added = [name for name in outputs if name not in self._schema]
        if unexplained := [name for name in added if name not in traced]:
            self._reads_everything(shares_state=lineage.shares_state)
            traced |= dict.fromkeys(unexplained)
        changed = {name: traced[name] for name in outputs if name in traced}
        lineage.made = lineage.made | {
            name: origins for name, origins in changed.items() if origins != [Origin(name)]
        }
        if self._scope.state.mask:
            named_by_data = filter(self._test_of_names(), added)
            lineage.named_by_data = list(dict.fromkeys([*lineage.named_by_data, *named_by_data]))

    def _from_definition(self, outputs: list[str], schema: pl.Schema) -> Made | None:
        """What the step makes, or None if its definition does not tell."""
        match step := self._step:
            case DeclaredColumns():
                return self._declared(step, schema)
            case Derive():
                return self._derived(step.expressions)
            case Lookup():
                return self._looked_up(step)
            case Flatten():
                return self._flattened(outputs)
            case Pseudonymize():
                return {step.into: [Origin(step.column)]}
            case Sql():
                return self._queried(step, outputs)
            case ContextFunction():
                self._lineage.reads, self._lineage.shares_state = self._other_tables(), True
                return {}
            case RowStep() if self._callee:
                return self._by_function()
        if step.keeps_values and step.runs_python:  # it changes no cell, but it may keep some
            self._reads_everything(shares_state=True)
        return {} if step.keeps_values else None

    def _declared(self, step: DeclaredColumns, schema: pl.Schema) -> Made:
        renames = self._scope.table_record.renames
        declared = [declared.name for declared in step.columns]
        self._lineage.sensitive = [one.name for one in step.columns if one.sensitive]
        self._lineage.typed = [name for name in declared if is_typed(schema[name])]
        present = [renames.get(name, name) for name in self._inputs]
        # A sensitive column that is missing may have come under a header that nothing declares.
        spare = [Origin(name, role="container") for name in present if name not in declared]
        made: Made = {
            new: [Origin(old) for old in self._inputs if renames.get(old, old) == new]
            for new in renames.values()
        }
        for name in declared:
            if name not in present:
                made[name] = spare if name in self._lineage.sensitive else []
        return made

    def _derived(self, expressions: Sequence[pl.Expr]) -> Made:
        made: Made = {}
        empty = pl.LazyFrame(schema=self._step_schema())
        for expression in expressions:
            # A selector, such as `pl.all()`, names no column, and may read any.
            reads = expression.meta.root_names()
            if expression.meta.has_multiple_outputs():
                reads = self._inputs
            origins: list[Origin] | None = [Origin(name) for name in dict.fromkeys(reads)]
            if calls_python(expression):
                self._lineage.shares_state = True
                self._lineage.reads = [*self._lineage.reads, *(origins or ())]
                origins = None
            made |= dict.fromkeys(empty.select(expression).collect_schema(), origins)
        return made

    def _step_schema(self) -> dict[str, pl.DataType]:
        """The input's columns as an expression sees them."""
        schema = self._schema
        return {
            name: pl.String() if schema[name] == JSON else schema[name] for name in self._inputs
        }

    def _looked_up(self, step: Lookup) -> Made:
        keys = [Origin(name, role="condition") for name in step.on]
        theirs = [name for name in self._tables[step.table] if name not in step.on.values()]
        taken = step.wanted or dict(zip(theirs, theirs, strict=True))
        return {step.prefix + new: [Origin(name, step.table), *keys] for name, new in taken.items()}

    def _flattened(self, outputs: list[str]) -> Made:
        return {
            name: [
                Origin(parent, role="container")
                for parent in self._inputs
                if name.startswith(parent + SEPARATOR)
            ]
            + ([Origin(name)] if name in self._schema else [])
            for name in outputs
            if name not in self._schema or self._schema[name].is_nested()
        }

    def _queried(self, step: Sql, outputs: list[str]) -> Made | None:
        tables = {
            name: [Origin(one, name) for one in names] for name, names in self._tables.items()
        }
        tables[THESE_ROWS] = [Origin(name) for name in self._inputs]
        tree = step.syntax_tree()
        traced = None if tree["named_param_map"] else trace_query(tree["node"], tables)
        if traced is None or len(traced) != len(outputs):
            return None
        return dict(zip(outputs, traced, strict=True))

    def _by_function(self) -> Made | None:
        assert self._callee is not None
        nested = [name for name in self._inputs if not _is_flat(self._schema[name])]
        flow = row_functions.trace_function(self._callee, nested)
        if flow is None:
            if self._callee.gives != "verdict":
                return None
            self._reads_everything(shares_state=self._shares_state())
            return {}
        self._lineage.shares_state = self._shares_state()
        self._lineage.reads = [Origin(name) for name in self._inputs if name in flow.reads]
        self._lineage.reads += self._other_tables()
        if self._lineage.shares_state:  # what it read in one row may come out anywhere in another
            self._lineage.reads += [
                Origin(name) for name in self._inputs if name in flow.writes.keys() - flow.reads
            ]
            return dict.fromkeys(flow.writes)
        return {
            name: [Origin(read) for read in self._inputs if read in reads]
            for name, reads in flow.writes.items()
        }

    def _shares_state(self) -> bool:
        if isinstance(self._step, Sql):
            return bool(self._step.syntax_tree()["named_param_map"])
        takes_more = self._step.extra_sources or self._step.extra_outputs
        return bool(takes_more) or python_code.shares_state(self._function)

    def _reads_everything(self, *, shares_state: bool) -> None:
        self._lineage.reads = [*map(Origin, self._inputs), *self._other_tables()]
        self._lineage.shares_state = shares_state

    def _other_tables(self) -> list[Origin]:
        return [Origin(name, table) for table, names in self._tables.items() for name in names]

    def _compare(self, batch: pl.DataFrame) -> None:
        """Count as made each column in which `batch` differs from the rows that it came from."""
        rows = self._scope.at_hand
        assert rows is not None
        before = rows.lazy().select(ID, *map(column, self._unchanged))
        if self._scope.counts.renumbered:
            earlier = before.slice(self._rows_seen, batch.height).collect()
        else:
            nearby = before.filter(pl.col(ID).is_between(batch[ID].min(), batch[ID].max()))
            earlier = (
                batch[[ID]].lazy().join(nearby, on=ID, how="left", maintain_order="left").collect()
            )
        changed = [
            name
            for name in self._unchanged
            if not earlier[name].equals(batch[name], check_dtypes=True)
        ]
        self._unchanged = [name for name in self._unchanged if name not in changed]
        self._lineage.made = self._lineage.made | dict.fromkeys(changed)

    def _test_of_names(self) -> Callable[[str], bool]:
        """A test of whether the name of a column that the step adds may have come from a cell."""
        if isinstance(self._step, Flatten):
            return lambda name: not python_code.looks_like_a_key(name)
        if self._function is None:
            return lambda name: False
        known = [*self._inputs, *(origin.column for origin in self._other_tables())]
        vocabulary = python_code.vocabulary(self._function, known)
        return lambda name: not vocabulary.issuperset(python_code.words(name))


def _is_flat(dtype: pl.DataType) -> bool:
    return dtype != JSON and not dtype.is_nested()
