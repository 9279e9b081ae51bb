"""Checks a replication: each of its tables at both ends, and its change log."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from clearwell.common.errors import ClearwellError
from clearwell.common.wording import plural
from clearwell.connectors import REPLACE, ChangeLog, Finding, ReadContext, TableName, Target
from clearwell.doctor.probing import Entry, about, has_problem, problem_of, within
from clearwell.doctor.targets import check_target
from clearwell.engine.changes.position import PositionKeeper
from clearwell.engine.changes.running import opened_log
from clearwell.engine.changes.tables import LoggedTable
from clearwell.engine.replication.tables import TableCopy, as_catalog_error, find_tables
from clearwell.engine.sessions import as_target_error
from clearwell.model.replication import ReplicationPlan
from clearwell.user_code.context import Context


def check_replication(
    plan: ReplicationPlan, context: Context, scratch: Path, seconds: float
) -> list[Entry]:
    """Check it. What many tables have in common is said once."""
    check = _ReplicationCheck(plan, context, scratch)
    entries = within(seconds, f"{check.source} or {check.target}", check.tables())
    if plan.cdc:
        entries += within(seconds, "change log", check.change_log())
    counts = Counter((entry.subject, entry.finding.message) for entry in entries)
    distinct = {(entry.subject, entry.finding.message): entry for entry in entries}
    return [_counted(entry, counts[key]) for key, entry in distinct.items()]


def _counted(entry: Entry, count: int) -> Entry:
    if count == 1 or entry.finding.status != "ok":
        return entry
    message = f"{entry.finding.message} That holds for {plural(count, 'table')}."
    return Entry(entry.subject, replace(entry.finding, message=message))


class _ReplicationCheck:
    def __init__(self, plan: ReplicationPlan, context: Context, scratch: Path) -> None:
        self._plan, self._context, self._scratch = plan, context, scratch
        self.source, self.target = f"source {plan.catalog.label}", f"target {plan.store.label}"
        self._copies: Sequence[TableCopy] = ()
        self._has_store = False

    def tables(self) -> Iterator[Entry]:
        plan = self._plan
        with ExitStack() as opened:
            store = plan.store
            try:
                with as_target_error(plan.targets[0].target):
                    store = opened.enter_context(plan.store.open(dry_run=True))
                self._has_store = True
            except ClearwellError as error:
                yield Entry(self.target, problem_of(error))
            try:
                with as_catalog_error(plan.catalog.label):
                    catalog = opened.enter_context(plan.catalog.open())
                self._copies = find_tables(plan, catalog, store)
            except ClearwellError as error:
                yield Entry(self.source, problem_of(error))
                if self._has_store:  # the rights to make any table can still be checked
                    yield from self._target(store.target(TableName("any_table"), REPLACE, ()))
            for copy in self._copies:
                yield from self._table(copy)

    def _table(self, copy: TableCopy) -> Iterator[Entry]:
        if copy.problem:
            yield Entry(self.source, problem_of(copy.problem))
            return
        reading = ReadContext(self._context, self._scratch)
        yield from about(self.source, partial(copy.source.check_reading, reading))
        if self._has_store:
            mode = replace(copy.target.mode, follows_log=self._plan.cdc)
            columns = (
                None if copy.phase else [*copy.info.columns, *filter(None, [mode.deleted_column])]
            )
            yield from self._target(copy.target, columns=columns, mode=mode)

    def _target(self, target: Target, **options: Any) -> Iterator[Entry]:
        given = (target, self._plan.name, self._context, self._scratch)
        return about(self.target, partial(check_target, *given, **options))

    def change_log(self) -> Iterator[Entry]:
        entries = list(about("change log", self._log_findings))
        yield from entries
        if not has_problem(entries):
            yield Entry("change log", Finding("ok", "It can be followed."))

    def _log_findings(self) -> Iterator[Finding]:
        position = None
        try:
            keeper = PositionKeeper(self._plan, self._scratch)
            position = keeper.read().position if self._has_store else None
        except ClearwellError as error:
            if error.code != "receipts_denied":  # which the check of each table has reported
                yield problem_of(error)
        with opened_log(self._plan) as change_log:
            try:
                change_log.check()
            except ClearwellError as error:
                yield problem_of(error)
                position = None  # it cannot be looked for in a log that cannot be read
            yield from self._followed_tables(change_log, position)

    def _followed_tables(self, change_log: ChangeLog, position: str | None) -> Iterator[Finding]:
        defined = change_log.definitions()
        copies = (copy for copy in self._copies if not copy.problem and copy.table in defined)
        tables = [LoggedTable(copy).followed for copy in copies]
        obstacles = change_log.obstacles(tables)
        for table, obstacle in obstacles.items():
            yield Finding("problem", f"{table}: {obstacle}", "table_not_logged")
        followed = [table for table in tables if table.name not in obstacles]
        yield from change_log.check_following(followed, position)
