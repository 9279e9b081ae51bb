"""Matches each column of the input to the table's column that it is written to."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import polars as pl

from clearwell.connectors.sql.column_rules import ColumnRules
from clearwell.connectors.sql.columns import DatabaseColumn
from clearwell.tables.names import distinguishing_suffix


@dataclass(frozen=True)
class Field:
    """Pair a column of the input with the column that it is written to.

    Attributes:
        source: Its name in the input.
        column: The table's column, as it will be once the load has landed.
        new: Whether the load adds that column.
        staged: Its name in a staging table.
        former: The column as it is now, if the load changes its type.
        was_empty: Whether that column has held only nulls.
        collated: Whether the column takes some different texts for equal.
        padded: Whether the column drops or ignores spaces at the end of a text.
    """

    source: str
    column: DatabaseColumn
    new: bool
    staged: str
    former: DatabaseColumn | None = None
    was_empty: bool = False
    collated: bool = False
    padded: bool = False


def match_columns(
    database: ColumnRules,
    schema: pl.Schema,
    stored: Sequence[DatabaseColumn],
    new_column: Callable[[str, str], DatabaseColumn],
) -> list[Field]:
    """Give each column of `schema` the stored one of that name in any case, or else a new one.

    Args:
        database: Says which names are allowed.
        schema: The input's columns.
        stored: The table's columns.
        new_column: Defines a new column from its name in the input and its name in the table.
    """
    free = {column.name: column for column in stored}
    chosen: dict[str, DatabaseColumn] = {}
    for spell in (str, lambda name: _distinct_name(database, name), database.normalize_identifier):
        chosen |= {
            name: free.pop(spell(name))
            for name in schema
            if name not in chosen and spell(name) in free
        }
    for name in schema:
        alike = [other for other in free if other.casefold() == name.casefold()]
        if name not in chosen and len(alike) == 1:
            chosen[name] = free.pop(alike[0])
    taken = {column.name.casefold() for column in stored}
    fields = []
    for position, name in enumerate(schema, start=1):
        column = chosen.get(name)
        if column is None:
            spelt = database.normalize_identifier(name)
            claimed = spelt.casefold() in taken or (spelt != name and spelt in schema)
            if claimed or not database.allows_name(spelt):
                spelt = _distinct_name(database, name)
            taken.add(spelt.casefold())
            column = new_column(name, spelt)
        fields.append(Field(name, column, name not in chosen, f"C{position}"))
    return fields


def _distinct_name(database: ColumnRules, name: str) -> str:
    """Shorten a name, or set it apart from one in another case, whatever the other names are."""
    suffix = distinguishing_suffix(name)
    stem = "".join(character for character in name if database.allows_name(f"{character}_"))
    while not database.allows_name(stem + suffix):
        stem = stem[: min(len(stem) - 1, 255)]
    return database.normalize_identifier(stem + suffix)
