"""Checks that a table can be read or loaded, for `clearwell doctor`. No row is moved."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import polars as pl

from clearwell.connectors import (
    ConnectorError,
    DataError,
    DefinitionError,
    Finding,
    LoadRequest,
    Naming,
    SourceError,
)
from clearwell.connectors.sql.column_planning import VALIDITY
from clearwell.connectors.sql.connecting import dialect_of, sentence
from clearwell.connectors.sql.database import Database, Name
from clearwell.connectors.sql.options import TableOptions
from clearwell.connectors.sql.planning import LoadPlan, Planner
from clearwell.connectors.sql.receipts import Receipts
from clearwell.connectors.sql.rights import Right
from clearwell.connectors.sql.stored_table import StoredTable
from clearwell.connectors.sql.transfer import uses_staging
from clearwell.tables.whole import Spool

_ACTIONS: dict[Right, str] = {
    "SELECT": "read {}",
    "INSERT": "insert into {}",
    "UPDATE": "update {}",
    "DELETE": "delete from {}",
    "ALTER": "alter {}",
    "CREATE": "create {}",
    "TEMPORARY": "create temporary tables",
}
_RECEIPTS = "Each load is recorded there"


class _Need(NamedTuple):
    """A right that the next load needs, or if not `is_due`, that a later one may need."""

    right: Right
    table: Name
    reason: str
    is_due: bool = True
    columns: Sequence[str] = ()


def check_table_reading(database: Database, table: Name, columns: Sequence[str]) -> Finding:
    """Select no rows of a table's columns, which takes the same rights as selecting all."""
    picked = ", ".join(map(database.quote, columns))
    try:
        with database.surviving_errors():
            database.query(f"SELECT {picked} FROM {database.table(table)} WHERE 1 = 0")
    except database.errors as error:
        rights = dialect_of(database.address).rights(database)
        if grants := rights.missing("SELECT", table, columns):
            return _lack(database, _Need("SELECT", table, ""), grants)
        cause = sentence(database.diagnose(error)[1])
        return Finding("problem", f"{database.label}: {cause}", SourceError.code)
    return Finding("ok", "The table can be read.", columns=columns)


def check_database_file(path: Path) -> Finding:
    """Check that a database in a file can be changed."""
    if path.exists() and not os.access(path, os.R_OK | os.W_OK):
        problem = f"{path} cannot be written to. Change its permissions or its owner."
        return Finding("problem", problem, "not_writable")
    return Finding.of_folder(path.parent)  # where its journal is made


class LoadCheck:
    """Plans a load as a run would, and asks whether the role has each right that the plan needs.

    Args:
        database: A connection with "dry_run" access.
        table: The table's name.
        options: The options of the `Table`.
        request: The load. Its schema has the input's column names, if those are known.
    """

    def __init__(
        self, database: Database, table: Name, options: TableOptions, request: LoadRequest
    ) -> None:
        dialect = dialect_of(database.address)
        self._database, self._options, self._request = database, options, request
        self._rights, loader = dialect.rights(database), dialect.loader(database)
        self._receipts = Receipts(loader, table)
        self._table = StoredTable(loader, table, self._receipts)
        self._knows_columns = bool(request.schema)

    def findings(self) -> Iterator[Finding]:
        """Yield each problem and warning, and then what holds."""
        database, table, mode = self._database, self._table, self._request.mode
        found: list[Finding] = []
        plan = None
        try:
            plan = self._plan() if table.columns else None
        except (DataError, DefinitionError, ConnectorError) as error:
            if error.code != "receipts_denied":  # which the needs below report, right by right
                found.append(Finding.of_error(error))
        except database.errors as error:
            if not table.loader.is_denied(error):
                raise
        needs = self._existing_table_needs(plan) if table.columns else self._new_table_needs()
        for need in (*needs, *self._receipt_needs()):
            if grants := self._rights.missing(need.right, need.table, need.columns):
                found.append(_lack(database, need, grants))
        found += self._rights.other_findings(table.name, self._written(plan) or None)
        yield from found
        if not (self._rights.can_tell or database.address.path):
            yield Finding("ok", "The database can be reached.")
            yield Finding("unchecked", "This kind of database was not asked for the role's rights.")
        elif not any(finding.status == "problem" for finding in found):
            action = "be loaded" if table.columns else "be created, and loaded"
            yield Finding("ok", f"The table can {action} in mode {mode.name!r}.")
        if table.traits.intercepts_rows:
            yield Finding("unchecked", "A view, a trigger or row security may still refuse rows.")

    def _plan(self) -> LoadPlan:
        """Plan for one row of nulls, which fits every type."""
        options, request = self._options, self._request
        if not self._knows_columns:
            options, request = self._with_stored_columns()
        rows = Spool(request.scratch)
        rows.add(pl.DataFrame(schema=request.schema).clear(1))
        return Planner(self._table, options, request).plan(rows)

    def _with_stored_columns(self) -> tuple[TableOptions, LoadRequest]:
        """Suppose that the input has the columns that the table has, under the stored names."""
        options, mode = self._options, self._request.mode
        key = list(map(options.naming.column, options.key))
        groups = list(map(options.naming.column, options.replace_by))
        taken = {name.casefold() for name in (*key, *groups, *VALIDITY * mode.keeps_versions)}
        others = [each.name for each in self._table.columns if each.name.casefold() not in taken]
        schema = pl.Schema(dict.fromkeys([*key, *groups, *others], pl.Null()))
        options = replace(options, key=key, replace_by=groups, naming=Naming())
        return options, replace(self._request, schema=schema)

    def _written(self, plan: LoadPlan | None) -> list[str]:
        """Name the table's columns that the load writes, or none if those are not known."""
        fields = plan.fields if plan and self._knows_columns else ()
        return [field.column.name for field in fields if not field.new]

    def _existing_table_needs(self, plan: LoadPlan | None) -> Iterator[_Need]:
        name, options, mode = self._table.name, self._options, self._request.mode
        written, by_mode = self._written(plan), f"Mode {mode.name!r} needs that"
        merges = plan.merges if plan else mode.needs_key
        yield _Need("SELECT", name, "Each load looks at it", columns=written if merges else ())
        yield _Need("INSERT", name, by_mode, columns=written)
        if mode.keeps_versions or mode.deleted_column:
            yield _Need("UPDATE", name, by_mode)
        else:
            key = [field.column.name for field in plan.key] if plan else []
            has_values = not plan or len(plan.fields) > len(key)
            if merges and options.update and has_values:
                reason = by_mode if mode.needs_key else "Its rows are replaced key by key"
                yield _Need("UPDATE", name, reason, columns=[n for n in written if n not in key])
            if mode.removes_rows:
                yield _Need("DELETE", name, by_mode)
        if mode.follows_log or (uses_staging(plan, is_dry=False) if plan else merges):
            yield _Need("TEMPORARY", name, "The rows are staged in one")
        if plan and plan.added:
            new = ", ".join(repr(field.source) for field in plan.added)
            yield _Need("ALTER", name, f"It lacks the input's {new}")
        elif self._follows_its_input():
            reason = "A load needs that once the input has a new column or a wider type"
            yield _Need("ALTER", name, reason, is_due=False)

    def _follows_its_input(self) -> bool:
        return self._options.schema_changes == "evolve" and self._options.new_columns == "add"

    def _new_table_needs(self) -> Iterator[_Need]:
        name, options, mode = self._table.name, self._options, self._request.mode
        if not self._database.allows_name(name.table):
            raise DefinitionError(
                f"{self._database.label}: the database cannot take that name. Shorten it."
            )
        yield _Need("CREATE", name, "There is no such table, or this role cannot see it")
        if mode.keeps_versions:
            yield _Need("TEMPORARY", name, "The rows are staged in one")
        matches_rows = mode.needs_key or options.replace_by or mode.follows_log
        keeps_rows = mode.keeps_versions or mode.deleted_column
        later: dict[Right, object] = {
            "SELECT": True,
            "UPDATE": options.key and options.update,
            "DELETE": mode.removes_rows and not keeps_rows,
            "TEMPORARY": matches_rows and not mode.keeps_versions,
        }
        for right in filter(later.__getitem__, later):
            yield _Need(right, name, "Every load after the first needs that", is_due=False)

    def _receipt_needs(self) -> Iterator[_Need]:
        receipts = self._receipts
        if not receipts.exist():
            yield _Need("CREATE", receipts.name, _RECEIPTS)
        yield _Need("SELECT", receipts.name, _RECEIPTS)
        yield _Need("INSERT", receipts.name, _RECEIPTS)
        # A table's first load inserts its summary row, which each later one updates.
        is_hidden = self._rights.missing("SELECT", receipts.name)
        is_first = not (self._table.columns if is_hidden else receipts.summary())
        reason = "Every load after the first needs that" if is_first else _RECEIPTS
        yield _Need("UPDATE", receipts.name, reason, is_due=not is_first)


def _lack(database: Database, need: _Need, grants: Sequence[str]) -> Finding:
    user = database.address.user
    action = _ACTIONS[need.right].format(database.table(need.table))
    sentences = [f"{f'The role {user}' if user else 'This role'} may not {action}", need.reason]
    statements = "".join(f"\n    {grant};" for grant in grants)
    message = f"{'. '.join(filter(None, sentences))}. Have an administrator run:{statements}"
    return Finding("problem" if need.is_due else "warning", message, "right_missing")
