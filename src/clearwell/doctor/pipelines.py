"""Checks one pipeline: its plan, and then each source and target apart from the others."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from clearwell.assembly import Definition
from clearwell.common import settings
from clearwell.common.errors import ClearwellError, DefinitionError, suggest
from clearwell.common.redaction import conceal_named
from clearwell.common.variables import typed_like_defaults
from clearwell.common.wording import plural
from clearwell.connectors import Finding, ReadContext, Source, Target
from clearwell.doctor import surroundings
from clearwell.doctor.probing import Entry, about, has_problem, problem_of, within
from clearwell.doctor.replications import check_replication
from clearwell.doctor.targets import check_target, has_any_column
from clearwell.engine.loading.effective_mode import partial_input_error
from clearwell.engine.reading.column_names import names_in_definition
from clearwell.model import headers
from clearwell.model.plan import PhaseNode, Plan, SourceNode
from clearwell.model.replication import ReplicationPlan
from clearwell.model.schedule import time_variables
from clearwell.model.scheduling import SchedulingOptions
from clearwell.model.step import Columns
from clearwell.pipeline import Pipeline
from clearwell.steps.in_memory import PandasFunction
from clearwell.tables.names import fold
from clearwell.tables.pandas import to_pandas
from clearwell.user_code.context import for_a_run

DEFINITION = "definition"


def check_pipeline(pipeline: Pipeline, given: Mapping[str, Any], seconds: float) -> list[Entry]:
    """Check all that a run of the pipeline would use.

    Args:
        pipeline: The pipeline or replication.
        given: The run's variables. A schedule adds those of its latest slot.
        seconds: How long to wait for each source or target.
    """
    options = SchedulingOptions.of(pipeline)
    entries, variables = [], dict(given)
    if schedule := options.slots:
        end = schedule.latest(now := datetime.now(UTC))
        start, end = (slot.astimezone(schedule.zone) for slot in (schedule.before(end), end))
        variables = time_variables(end, start, end) | variables
        message = f"It is next due at {schedule.upcoming(now, 1)[0]:%Y-%m-%d %H:%M %Z}."
        entries.append(Entry(f"schedule {schedule}", Finding("ok", message)))
    try:
        definition = pipeline.definition()
    except Exception as error:
        entries.append(Entry(DEFINITION, problem_of(error)))
    else:
        with tempfile.TemporaryDirectory(prefix="clearwell-", ignore_cleanup_errors=True) as folder:
            home = settings.home(pipeline.working_dir)
            entries += _PipelineCheck(definition, variables, home, Path(folder), seconds).entries()
    store = about("run store", partial(surroundings.check_run_store, pipeline.working_dir))
    alerts = about("alerts", partial(surroundings.check_alerts, options))
    return [*entries, *within(seconds, "run store", store), *alerts]


class _PipelineCheck:
    def __init__(
        self,
        definition: Definition,
        given: Mapping[str, Any],
        home: Path,
        scratch: Path,
        seconds: float,
    ) -> None:
        self._definition, self._scratch, self._seconds = definition, scratch, seconds
        for variables in (os.environ, definition.variables, given):
            conceal_named(variables, definition.secrets)
        self._mistakes: list[Entry] = []
        self._variables = dict(definition.variables)
        for name, value in given.items():
            try:
                self._variables |= typed_like_defaults({name: value}, definition.variables)
            except DefinitionError as error:
                self._mistakes.append(Entry(DEFINITION, problem_of(error)))
        self._context = for_a_run(definition.context, self._variables, home)
        self._plan: Plan | None = None

    def entries(self) -> list[Entry]:
        """Check the definition, and as much else as its mistakes allow."""
        mistakes = self._mistakes + within(
            self._seconds, DEFINITION, about(DEFINITION, self._planning)
        )
        plan = self._plan
        if plan is None:
            connectors = self._without_plan()
        elif isinstance(plan, ReplicationPlan):
            connectors = check_replication(plan, self._context, self._scratch, self._seconds)
        else:
            connectors = self._with_plan(plan, mistakes)
        mistakes += about(DEFINITION, self._check_libraries)
        if not has_problem(mistakes):
            mistakes.append(Entry(DEFINITION, Finding("ok", self._outline())))
        # A mistake in a connector stops the plan too, and is shown beside the connector.
        said = {entry.finding.message for entry in connectors}
        return [*(entry for entry in mistakes if entry.finding.message not in said), *connectors]

    def _planning(self) -> Sequence[Finding]:
        self._plan = self._definition.plan(self._variables)  # a source may be asked for its tables
        return ()

    def _outline(self) -> str:
        plan = self._plan
        if plan is None or isinstance(plan, ReplicationPlan):
            return "Its options are valid."
        parts = {
            "source": len(plan.sources),
            "phase": len(plan.phases),
            "target": len(plan.targets),
        }
        sources, phases, targets = (plural(count, noun) for noun, count in parts.items())
        return f"It has {sources}, {phases} and {targets}."

    def _check_libraries(self) -> Sequence[Finding]:
        steps = (step for phase in self._definition.phases for step in phase.steps)
        if any(isinstance(step, PandasFunction) for step in steps):
            to_pandas(pl.DataFrame())
        return ()

    def _with_plan(self, plan: Plan, mistakes: list[Entry]) -> list[Entry]:
        """Check the sources, follow their columns through the phases, and check the targets."""
        entries: list[Entry] = []
        tables: dict[str, Columns] = {}
        for node in plan.sources:
            found = self._source(node.source, partial(self._knows_a_column, plan, node))
            known = [entry.finding.columns for entry in found if entry.finding.columns]
            tables[node.name] = list(known[0]) if known else None
            entries += found
        for phase in plan.phases:
            tables[phase.name] = None
            if names := tables.get(str(phase.input)):
                mistakes += about(f"phase {phase.name}", partial(_follow, phase, names, tables))
        sources = {node.name: node for node in plan.sources}
        for load in plan.targets:
            target, columns = load.target, tables.get(load.table)
            subject = f"target {target.label}"
            try:
                replace(plan, nodes=[], targets=[load]).check_columns({load.table: columns or []})
            except DefinitionError as error:
                entries.append(Entry(subject, problem_of(error)))
                columns = None
            root, mode = sources.get(plan.root_of(load.table)), target.mode
            empties = mode.removes_rows and not (mode.keeps_versions or target.replace_by)
            if root and root.is_incremental and empties:
                refusal = partial_input_error(target, root.why_partial)
                entries.append(Entry(subject, problem_of(refusal)))
            # Child tables take some of the columns away, and flatten others.
            found = self._target(target, None if target.child_tables else columns)
            is_refused = has_problem(entry for entry in entries if entry.subject == subject)
            entries += [each for each in found if not (is_refused and each.finding.status == "ok")]
        return entries

    def _without_plan(self) -> list[Entry]:
        """Check each connector that can be checked alone."""
        entries, variables = [], self._variables
        for name, source in self._definition.sources.items():
            try:
                for each in [table.source for table in source.tables(variables)] or [source]:
                    entries += self._source(each.resolved(variables), lambda names: True)
            except Exception as error:
                entries.append(Entry(f"source {name}", problem_of(error)))
        default_name = None
        with suppress(ClearwellError):  # which has just been reported
            default_name = next(iter(self._definition.sources.values())).table_name
        for number, target in enumerate(self._definition.targets, start=1):
            try:
                target = target.resolved(variables)
                if target.is_place and target.child_tables and not target.key:
                    continue  # the keys of its tables come with the plan
                if target.is_place:
                    target = target.with_default_name(default_name or "any_table")
                entries += self._target(target, None)
            except Exception as error:
                entries.append(Entry(f"target {number}", problem_of(error)))
        return entries

    def _knows_a_column(self, plan: Plan, node: SourceNode, names: list[str]) -> bool:
        """Answer as a run would, when a file asks whether its first row is a header."""
        if not names_in_definition(plan, node).isdisjoint(map(fold, names)):
            return True
        targets = (load.target for load in plan.targets if plan.root_of(load.table) == node.name)
        with suppress(ClearwellError):  # which the check of that target reports
            return any(has_any_column(t, names, self._context, self._scratch) for t in targets)
        return True

    def _source(self, source: Source, knows_a_column: Callable[[list[str]], bool]) -> list[Entry]:
        subject = f"source {source.label}"
        context = ReadContext(self._context, self._scratch, knows_a_column=knows_a_column)
        return within(self._seconds, subject, about(subject, partial(_reading, source, context)))

    def _target(self, target: Target, columns: Columns) -> list[Entry]:
        subject, name = f"target {target.label}", self._definition.name
        check = partial(check_target, target, name, self._context, self._scratch, columns)
        return within(self._seconds, subject, about(subject, check))


def _reading(source: Source, context: ReadContext) -> Iterator[Finding]:
    cursor = source.incremental.column
    for finding in source.check_reading(context):
        yield finding
        if cursor and finding.columns and fold(cursor) not in map(fold, finding.columns):
            hint = suggest(cursor, finding.columns)
            yield Finding(
                "problem", f"It has no column {cursor!r} for its cursor. {hint}", "cursor"
            )


def _follow(phase: PhaseNode, names: list[str], tables: dict[str, Columns]) -> Iterator[Finding]:
    """Find the columns that a phase needs and its input lacks, and note its own in `tables`."""
    matched = headers.renames(phase.columns, names)
    for column in phase.columns:
        if column.required and column.name not in matched.values():
            hint = suggest(column.name, [name for name in names if name not in matched] or names)
            yield Finding(
                "warning" if (column.on_error or phase.policy) == "warn" else "problem",
                f"The column {column.name!r} is required, and the input has no such column. {hint}",
                "missing_column",
            )
    tables[phase.name] = phase.columns_after(names, tables)
