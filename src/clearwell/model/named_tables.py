"""A source that gives several named tables, and the target for each in a database or folder."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from clearwell.common.errors import DefinitionError
from clearwell.connectors import APPEND, ChildTables, Source, SourceTable, Target
from clearwell.model.plan import Node, PhaseNode


def with_named_tables(
    sources: Mapping[str, Source], variables: Mapping[str, Any]
) -> tuple[dict[str, Source], list[SourceTable]]:
    """Put its tables in the place of each source that has several, and list those tables."""
    named: dict[str, Source] = {}
    tables: list[SourceTable] = []
    for name, source in sources.items():
        own = source.tables(variables)
        for table in own:
            if table.name.casefold() in map(str.casefold, {*named, *sources} - {name}):
                raise DefinitionError(
                    f"{source.label} has a table {table.name!r}, and so has another source or the "
                    "same one. Give one of them another name."
                )
            named[table.name] = table.source
        named |= {} if own else {name: source}
        tables += own
    return named, tables


def targets_for(
    target: Target, tables: Sequence[SourceTable], nodes: Sequence[Node]
) -> list[Target]:
    """Make a target for each table, if `target` is a database or a folder. Otherwise give none.

    Each takes the last phase that is made from its table, if there is one.
    """
    if not tables or target.input:
        return []
    if not target.is_place:
        if len(tables) > 1 and not any(isinstance(node, PhaseNode) for node in nodes):
            raise DefinitionError(
                f"The source gives {len(tables)} tables, and {target.label} takes one. Load them "
                "into a database, as Table(url) with no name, or into a folder, or choose one "
                f"with input={tables[0].name!r}.",
                code="several_tables",
            )
        return []
    roots = {table.name: table.name for table in tables}
    for node in nodes:
        if isinstance(node, PhaseNode) and node.input in roots:
            roots[node.name] = roots[node.input]
    last = {root: name for name, root in roots.items()}
    return [_target_for(target, table, last[table.name]) for table in tables]


def _target_for(place: Target, table: SourceTable, input: str) -> Target:
    """What the user has said of the place overrules what the source declares of the table."""
    children = place.child_tables
    if table.children and place.transaction_scope:
        asked = ChildTables() if children is None else children
        children = replace(
            asked, names={**table.children, **asked.names}, fetched=tuple(table.children)
        )
    declared = next((mode for mode in place.modes if mode.name == table.mode), None)
    mode = place.chosen_mode or declared
    # Appended versions of a row share their key.
    key = place.key or (() if mode == APPEND and not children else table.key)
    if children and not key:
        raise DefinitionError(
            f"Child tables need a key, the columns that identify a parent, and {table.name!r} has "
            "none. Give it one where the source lists it, as key= of its endpoint or stream.",
            code="child_tables_need_key",
        )
    target = place.for_table(
        table.name, mode=mode.name if mode else None, key=key, child_tables=children
    )
    target.input, target.keep = input, (target.keep or table.keep) if key else None
    return target
