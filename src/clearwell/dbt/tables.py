"""Looks up, in their databases, the tables that a pipeline has loaded."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from clearwell.common.errors import DefinitionError
from clearwell.connectors import LoadRequest, Target
from clearwell.connectors.sql import receipts
from clearwell.connectors.sql.columns import DatabaseColumn
from clearwell.connectors.sql.connecting import connect
from clearwell.connectors.sql.database import Database, Name
from clearwell.connectors.sql.table import Table
from clearwell.connectors.sql.urls import Address
from clearwell.contracts.field_columns import FieldColumn
from clearwell.engine.feeds.state import TableState
from clearwell.engine.replication.tables import find_tables
from clearwell.model.plan import Plan
from clearwell.model.replication import ReplicationPlan
from clearwell.pipeline import Pipeline


@dataclass(frozen=True)
class LoadedTable:
    """A table as its database has it.

    Attributes:
        address: The database.
        name: Its schema and its name, spelt as they are stored.
        columns: Its columns, or none if it has not been loaded yet.
        key: The stored names of the columns that identify a row.
        keeps_versions: Whether only the current versions of its rows have distinct keys.
        descriptions: What a contract says of its columns, by their stored names.
        receipts: The name of the table of receipts in its schema.
    """

    address: Address
    name: Name
    columns: Sequence[DatabaseColumn]
    key: Sequence[str]
    keeps_versions: bool
    descriptions: Mapping[str, str]
    receipts: str

    @property
    def schema(self) -> str:
        """The name of its schema."""
        return self.name.schema or ""


def loaded_tables(pipeline: Pipeline, variables: Mapping[str, Any]) -> list[LoadedTable]:
    """List the tables of the pipeline's targets that are in SQL databases, with their children."""
    plan = pipeline.definition().plan(variables)
    tables = [
        table
        for target, descriptions in _targets(plan)
        if isinstance(target, Table)
        for table in _with_children(target, descriptions, plan.name)
    ]
    if not tables:
        raise DefinitionError(
            f"{pipeline!r} loads no table of a database, so dbt has nothing to read.",
            code="no_tables",
        )
    return tables


def _targets(plan: Plan) -> Iterator[tuple[Target, dict[str, str]]]:
    if isinstance(plan, ReplicationPlan):
        with plan.catalog.open() as catalog:
            copies = find_tables(plan, catalog, plan.store)
        yield from ((copy.target, {}) for copy in copies if not copy.problem)
        return
    for node in plan.targets:
        phases = [phase for phase in plan.phases if phase.name in plan.tables_before(node.table)]
        columns = [c for phase in phases for c in phase.columns if isinstance(c, FieldColumn)]
        yield node.target, {c.name: c.field.description for c in columns if c.field.description}


def _with_children(
    target: Table, descriptions: Mapping[str, str], pipeline: str
) -> Iterator[LoadedTable]:
    children = _child_names(target, pipeline) if target.child_tables is not None else []
    with connect(target.url, "dry_run", target.label) as database:
        yield _looked_up(database, target, descriptions)
        for name in children:
            yield _looked_up(database, target.for_table(name), {})


def _child_names(target: Table, pipeline: str) -> list[str]:
    with TemporaryDirectory() as scratch:
        request = LoadRequest(
            pipeline, "", datetime.now(UTC), target.mode, pl.Schema(), Path(scratch), dry_run=True
        )
        session = target.open(request)
        try:
            return list(TableState.of(list(session.receipts()), has_rows=True).children.values())
        finally:
            session.abort()


def _looked_up(database: Database, target: Table, descriptions: Mapping[str, str]) -> LoadedTable:
    name = target._locate(database)
    columns = database.columns(name)
    names = {column.name: column.name for column in columns}
    stored = target.naming.by_input_names(names, [*target.key, *descriptions])
    stored |= {given: exact for given in stored if (exact := target.naming.column(given)) in names}
    key = [stored[column] for column in target.key if column in stored]
    return LoadedTable(
        database.address,
        name,
        columns,
        key if key and len(key) == len(target.key) else database.primary_key(name),
        target.mode.keeps_versions,
        {stored[column]: text for column, text in descriptions.items() if column in stored},
        database.normalize_identifier(receipts.TABLE),
    )
