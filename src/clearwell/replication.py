"""Replication: every table of a database, kept in step in another place."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from datetime import timedelta
from typing import TYPE_CHECKING, Any, NoReturn, Self

from clearwell.assembly import Definition
from clearwell.common.errors import DefinitionError
from clearwell.common.events import ErrorPolicy
from clearwell.common.limits import RowLimit
from clearwell.common.options import OneOrMany, listed, named_options, one_of, policy, whole_number
from clearwell.connectors import SYNC, Catalog, Naming, NamingStyle, Source, TableStore, Target
from clearwell.connectors.places import as_catalog, as_store
from clearwell.engine.replication.tables import find_tables
from clearwell.model.plan import MAIN_SOURCE, PhaseNode, Plan
from clearwell.model.replication import (
    DELETES,
    Deletes,
    ReplicatedTable,
    ReplicatedTableOptions,
    ReplicationPlan,
    Selection,
)
from clearwell.model.step import WholeStep
from clearwell.phase import Phase
from clearwell.pipeline import Pipeline
from clearwell.runs.run import Run

if TYPE_CHECKING:
    from clearwell.engine.changes.running import LogReport
    from clearwell.monitoring.alerts import Recipient

_MOST_READERS = 4


class Replication(Pipeline):
    """Copy a database's tables from one snapshot. Each later run brings the copies into step.

    Each table lands whole or not at all, and one that fails does not stop the others. A pattern may
    have `*` and `?`, and names a table outside the default schema as `schema.table`.

    Args:
        name: The name under which its runs and receipts are kept.
        source: The database: a URL, a profile, a file such as "shop.db", or a `Catalog`.
        target: Another database, a folder for Parquet files, or a `TableStore`.
        tables: Patterns for the tables to copy. By default all, and those that are made later.
        exclude: Patterns for the tables to leave out.
        exclude_columns: Patterns for the columns to leave out, such as "users.password".
        table_options: A `ReplicatedTable`, or a dict of its options, for each table that has its
            own mode, key, cursor, steps or name.
        cdc: Whether to read the source's change log after the first copy, and not its tables again.
            The target then only ever shows a state that the source had at one commit.
        follow: With `cdc`, whether a run stays and applies changes as they come, until it is
            interrupted. If not, it catches up and ends.
        deletes: With `cdc`, what becomes of a row that the source deletes. "delete" deletes it,
            "mark" sets its column `_deleted`, and "history" keeps every version of each row.
        readers: How many connections read one large table at once, where the database lets them
            share a snapshot. By default, half of this machine's cores, and at most 4.
        naming: With "snake_case", the copies and their columns get names that need no quotes. The
            other options still go by the source's names.
        working_dir: The folder or bucket in which runs are kept. By default it is `CLEARWELL_HOME`,
            or else `.clearwell`.
        error_policy: What happens to a bad row, unless its phase, column or step says otherwise.
            "collect", the default, finishes the phase and then fails the run. "drop_row" sets the
            row aside, "warn" lets it go on, and "stop_now" fails the run at once.
        variables: The defaults for a run's variables. `{name}` in a path, a URL or a table's name
            takes one. A value that is given as text, as by `--var`, gets the type of its default.
        secrets: The names of the variables whose values must never be shown.
        max_dropped: The most rows that a run may drop and still succeed: a count such as 100, or a
            share of the rows read such as "5%".
        keep_runs: How many of the latest successful runs keep their tables.
        verbose: Whether to print each run's summary, on standard error.
        schedule: When the server or Airflow runs it: five cron fields, a name such as "@daily", or
            an interval such as "15m".
        timezone: The time zone of the schedule and of a backfill's dates. By default it is UTC.
        catch_up: Whether to run every scheduled time that was missed in an outage or a pause. By
            default it does so if a source or target takes a variable such as `{date}`.
        retries: How many more attempts the server, a backfill or Airflow makes after a failure.
        retry_delay: How long to wait before each retry, in seconds or as text such as "10m". By
            default it is a minute.
        timeout: How long one such attempt may take, in seconds or as text such as "1h".
        after: The pipelines, or their names, whose success starts this one.
        max_concurrent: How many of its runs may go at once.
        on_success: Whom to tell when a run has succeeded: a webhook's URL, "mailto:ADDRESS",
            "env:NAME" for a variable that holds one, a function that takes an `Alert`, or a list of
            these.
        on_failure: Whom to tell when a run has failed, in the same forms as `on_success`.
    """

    name = "replication"
    source: Source
    target: Target

    @named_options
    def __init__(
        self,
        name: str | None = None,
        *,
        source: str | os.PathLike[str] | Catalog,
        target: str | os.PathLike[str] | TableStore,
        tables: str | Sequence[str] | None = None,
        exclude: str | Sequence[str] | None = None,
        exclude_columns: str | Sequence[str] | None = None,
        table_options: Mapping[str, ReplicatedTable | ReplicatedTableOptions] | None = None,
        cdc: bool = False,
        follow: bool = False,
        deletes: Deletes = "delete",
        readers: int | None = None,
        naming: NamingStyle = "keep",
        working_dir: str | os.PathLike[str] | None = None,
        error_policy: ErrorPolicy | None = None,
        variables: Mapping[str, Any] | None = None,
        secrets: Sequence[str] | None = None,
        max_dropped: float | str | None = None,
        keep_runs: int | None = None,
        verbose: bool | None = None,
        schedule: str | timedelta | None = None,
        timezone: str | None = None,
        catch_up: bool | None = None,
        retries: int | None = None,
        retry_delay: str | float | timedelta | None = None,
        timeout: str | float | timedelta | None = None,
        after: OneOrMany[str | Pipeline] | None = None,
        max_concurrent: int | None = None,
        on_success: Recipient | Sequence[Recipient] | None = None,
        on_failure: Recipient | Sequence[Recipient] | None = None,
    ) -> None:
        given = locals()
        shared = {option: given[option] for option in _PIPELINE_OPTIONS if option in given}
        self.catalog, self.store = as_catalog(source), as_store(target)
        shared |= {"source": _AllTables(self.catalog), "target": _AllCopies(self.store)}
        super().__init__(**shared)
        options = {
            str(table): each if isinstance(each, ReplicatedTable) else ReplicatedTable(**each)
            for table, each in (table_options or {}).items()
        }
        self.cdc, self.follow, self.deletes = cdc, follow, one_of("deletes", deletes, DELETES)
        if not cdc and (follow or deletes != "delete"):
            raise DefinitionError(f"{'follow' if follow else 'deletes'} goes with cdc.")
        if cdc and any(each.incremental for each in options.values()):
            raise DefinitionError("A table needs no cursor with cdc, as the log has its changes.")
        self.readers = min(_MOST_READERS, max(1, (os.cpu_count() or 1) // 2))
        if readers is not None:
            whole_number("readers", readers)
            self.readers = readers
        self.selection = Selection(
            tables=_patterns("tables", tables),
            exclude=_patterns("exclude", exclude),
            exclude_columns=_patterns("exclude_columns", exclude_columns),
            options=options,
            naming=Naming.of(naming).style,
            phases={
                table: self._phase_of(table, each) for table, each in options.items() if each.steps
            },
        )

    def __repr__(self) -> str:
        return f"Replication({self.name!r})"

    def verify(self, variables: Mapping[str, Any] | None = None) -> Run:
        """Compare each table with its copy, and change nothing.

        Args:
            variables: The run's variables, for any `{name}` in the source or the target.

        Returns:
            The run, if every copy matches its table.

        Raises:
            RunFailed: If they differ. Its run lists the keys.
        """
        return self.run(variables, verify=True)

    def log_status(self, variables: Mapping[str, Any] | None = None) -> LogReport:
        """Tell how far the target is behind the change log, and how much log is held for it.

        Args:
            variables: The run's variables, for any `{name}` in the source or the target.
        """
        from clearwell.engine.changes.running import report_on_log

        return report_on_log(self._plan(variables))

    def remove_log(self, variables: Mapping[str, Any] | None = None) -> list[str]:
        """Remove the source's slot and publication, and name what went. The target is left alone.

        Args:
            variables: The run's variables, for any `{name}` in the source or the target.
        """
        from clearwell.engine.changes.running import remove_log

        return remove_log(self._plan(variables))

    def _plan(self, variables: Mapping[str, Any] | None) -> ReplicationPlan:
        plan = self.definition().plan(variables or {})
        assert isinstance(plan, ReplicationPlan)
        return plan

    def definition(self, moved: Mapping[str, str] | None = None) -> Definition:
        """Make a frozen copy of the replication. `moved` must be empty: use a variable instead."""
        if moved:
            raise DefinitionError(
                "A replication's source cannot be swapped for one run. Put a {variable} in its URL."
            )
        return _ReplicationDefinition(
            name=self.name,
            sources={MAIN_SOURCE: self.source},
            phases=[],
            targets=[self.target],
            variables=self.context.defaults(),
            secrets=listed(self.secrets),
            policy=policy(self.error_policy) or "collect",
            max_dropped=RowLimit.parse("max_dropped", self.max_dropped),
            keep_runs=self.keep_runs,
            context=self.context,
            selection=self.selection,
            readers=self.readers,
            cdc=self.cdc,
            follow=self.follow,
            deletes=self.deletes,
        )

    def swapped(self, *, source: Any = None, target: Any = None, working_dir: Any = None) -> Self:
        """Refuse, since its two ends are no single source and target."""
        raise DefinitionError("To swap a replication's ends, put a {variable} in their URLs.")

    def _phase_of(self, table: str, options: ReplicatedTable) -> PhaseNode:
        phase = Phase("steps", options.steps).node(policy(self.error_policy) or "collect")
        for step in phase.steps:
            if isinstance(step, WholeStep) or step.tables_needed([]) or step.extra_outputs:
                raise DefinitionError(
                    f"The step {step.name} of {table!r} needs more than one row at a time. Run it "
                    "in a Pipeline that reads the copy.",
                    code="step_not_row_local",
                )
        return phase


_PIPELINE_OPTIONS = [*Pipeline.__annotations__]


def _patterns(option: str, given: str | Sequence[str] | None) -> list[str]:
    patterns = listed(given)
    if not all(isinstance(pattern, str) and pattern for pattern in patterns):
        raise DefinitionError(f"{option} takes names or patterns as text, not {given!r}.")
    return patterns


@dataclass(frozen=True, kw_only=True)
class _ReplicationDefinition(Definition):
    selection: Selection
    readers: int
    cdc: bool
    follow: bool
    deletes: Deletes

    def plan(self, variables: Mapping[str, Any]) -> ReplicationPlan:
        plan = replace(super().plan(variables), readers=self.readers)
        source, target = plan.main_source.source, plan.targets[0].target
        assert isinstance(source, _AllTables)
        assert isinstance(target, _AllCopies)
        if source.origin == target.address:
            raise DefinitionError(f"{source.label} is both the source and the target.")
        return ReplicationPlan(
            **{field.name: getattr(plan, field.name) for field in fields(Plan)},
            catalog=source.catalog,
            store=target.store,
            selection=self.selection,
            cdc=self.cdc,
            follow=self.follow,
            deletes=self.deletes,
        )

    def plan_of_feeds(self, variables: Mapping[str, Any]) -> Plan:
        """Look up the tables that have a cursor, which are those with a state."""
        plan, copies = self.plan(variables), []
        if any(options.incremental for options in self.selection.options.values()):
            with plan.catalog.open() as catalog:
                copies = find_tables(plan, catalog, plan.store)
        tracked = (copy for copy in copies if copy.source.incremental and not copy.problem)
        parts = [copy.plan(plan, number) for number, copy in enumerate(tracked)]
        return replace(
            plan,
            nodes=[*plan.nodes, *(node for part in parts for node in part.nodes)],
            targets=[node for part in parts for node in part.targets],
        )


# To schedules, pages and a run's id, a replication is a pipeline with these two ends.


class _AllTables(Source):
    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self.settings = vars(catalog)  # in which its variables are looked for

    @property
    def origin(self) -> str:
        return self.catalog.address

    @property
    def label(self) -> str:
        return self.catalog.label

    def resolved(self, variables: Mapping[str, Any]) -> Self:
        return type(self)(self.catalog.resolved(variables))

    def definition(self) -> str:
        return self.origin

    def read(self, partition: object, context: object) -> NoReturn:
        raise DefinitionError(f"{self.label} has many tables, which are read one by one.")


class _AllCopies(Target):
    guarantee = "transactional"

    def __init__(self, store: TableStore) -> None:
        super().__init__()
        self.store, self.mode = store, SYNC if SYNC in store.modes else self.mode
        self.settings = vars(store)

    def __repr__(self) -> str:
        return self.label

    @property
    def address(self) -> str:
        return self.store.address

    @property
    def label(self) -> str:
        return self.store.label

    def resolved(self, variables: Mapping[str, Any]) -> Self:
        return type(self)(self.store.resolved(variables))

    def open(self, request: object) -> NoReturn:
        raise DefinitionError(f"{self.label} has many tables, which are loaded one by one.")
