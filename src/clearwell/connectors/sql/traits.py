"""What a load must know about a table besides its columns: keys, triggers and dependents."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

OWNER_MARK = "Made by Clearwell"
"""A table whose comment has these words may be retyped. This is a stored format."""
TABLE_COMMENT = f"{OWNER_MARK}, which widens its columns as the input changes."


@dataclass(frozen=True)
class TableTraits:
    """Describe how a table behaves when its rows change. Columns are given by their names.

    Attributes:
        comment: The table's comment.
        primary_key: The columns of its primary key.
        unique_keys: The columns of each other unique index.
        self_references: The columns of the foreign keys that point at the table itself.
        intercepts_rows: Whether a statement may skip rows, as with a view, a trigger that runs
            before the change, or row security.
        reports_counts: Whether the database says how many rows a statement has changed.
        has_delete_triggers: Whether deleting a row runs the user's code.
        computed: The columns that take no values.
        identities: The columns that take a value in a new row, and cannot be updated.
        required: The columns that a new row needs a value for, where the bulk path would rather
            make one up than refuse the row.
        collated: The columns that take some different texts for equal, such as `a` and `A`.
        padded: The columns that drop or ignore spaces at the end of a text.
    """

    comment: str = ""
    primary_key: Sequence[str] = ()
    unique_keys: Sequence[Sequence[str]] = ()
    self_references: Sequence[str] = ()
    intercepts_rows: bool = False
    reports_counts: bool = True
    has_delete_triggers: bool = False
    computed: Collection[str] = ()
    identities: Collection[str] = ()
    required: Collection[str] = ()
    collated: Collection[str] = ()
    padded: Collection[str] = ()


class Reference(NamedTuple):
    """Describe another table's foreign key to the table that is loaded.

    Attributes:
        child: The other table's name, or None for one that may exist where this role cannot see.
        columns: The columns of the loaded table that it points at.
    """

    child: str | None
    columns: Sequence[str] = ()


def grouped(pairs: Iterable[Sequence[Any]]) -> dict[Any, list[str]]:
    """Collect the distinct second items of `pairs` by their first."""
    groups: dict[Any, dict[str, None]] = {}
    for name, member in pairs:
        groups.setdefault(name, {})[member] = None
    return {name: list(members) for name, members in groups.items()}


def references_of(rows: Iterable[Sequence[Any]]) -> list[Reference]:
    """Gather a catalog's rows of child table, constraint and column into references."""
    constraints = grouped(((child, constraint), column) for child, constraint, column in rows)
    return [Reference(child, columns) for (child, _), columns in constraints.items()]
