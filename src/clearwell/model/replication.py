"""What a replication is made of: which tables and columns it takes, and how each is loaded."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any, Literal, TypedDict

from clearwell.common.errors import DefinitionError, suggest
from clearwell.common.options import ColumnNames, column_names, listed, named_options, one_of
from clearwell.connectors import (
    APPEND,
    HISTORY,
    MODES,
    REPLACE,
    SYNC,
    UPSERT,
    Catalog,
    Cursor,
    IncrementalOptions,
    Lookback,
    Mode,
    Naming,
    NamingStyle,
    TableName,
    TableStore,
)
from clearwell.model.plan import PhaseNode, Plan
from clearwell.model.step import StepLike

ReplicaMode = Literal["sync", "replace", "upsert", "append", "history"]
_MODES: tuple[ReplicaMode, ...] = ("sync", "replace", "upsert", "append", "history")
Deletes = Literal["delete", "mark", "history"]
DELETES: tuple[Deletes, ...] = ("delete", "mark", "history")
_WILDCARDS = frozenset("*?[")


class ReplicatedTableOptions(TypedDict, total=False):
    """The options of a `ReplicatedTable`, as a dict."""

    mode: ReplicaMode | None
    key: ColumnNames
    cursor: Cursor | None
    lookback: Lookback | None
    steps: Sequence[StepLike]
    allow_text: ColumnNames
    name: str | None
    rename: Mapping[str, str] | None


class ReplicatedTable:
    """Say how one table of a `Replication` is copied, where that differs from the others.

    Args:
        mode: What a run does to the copy. By default "sync" for a table with a key and "replace"
            for one without. With a cursor, "upsert" and "append".
        key: The columns that identify a row once the steps have run. By default, the primary key.
        cursor: A column by which later runs read only the new rows. Deleted rows are then not seen.
        lookback: How far below the cursor's last value each run reads again.
        steps: Steps that each work on one row at a time, such as `pseudonymize`.
        allow_text: The columns of the copy that may become text, as the source's have.
        name: The table's name in the target. By default, the one that it has in the source.
        rename: The names of single columns in the target, by those that they have in the source.
    """

    @named_options
    def __init__(
        self,
        *,
        mode: ReplicaMode | None = None,
        key: ColumnNames = None,
        cursor: Cursor | None = None,
        lookback: Lookback | None = None,
        steps: Sequence[StepLike] = (),
        allow_text: ColumnNames = None,
        name: str | None = None,
        rename: Mapping[str, str] | None = None,
    ) -> None:
        self.mode = None if mode is None else MODES[one_of("mode", mode, _MODES)]
        self.key = column_names(key)
        self.incremental = IncrementalOptions.of(cursor, lookback, False)
        self.steps = listed(steps)
        self.allow_text = column_names(allow_text)
        self.name = name
        self.rename = Naming.of("keep", rename).rename
        if self.mode and not self.mode.repeatable and cursor is None:
            raise DefinitionError("mode 'append' needs a cursor, or each run would add every row.")
        if self.mode in (SYNC, REPLACE) and cursor is not None:
            raise DefinitionError(
                f"mode {mode!r} would delete the rows that a cursor leaves out. Use 'upsert'."
            )

    def mode_for(
        self, key: Sequence[str], available: Sequence[Mode], deletes: Deletes = "delete"
    ) -> Mode:
        """Choose the mode for a table with this key, in a store that has the `available` ones."""
        if self.mode:
            return self.mode
        if self.incremental:
            return UPSERT if key else APPEND
        if deletes != "delete":
            return HISTORY if deletes == "history" else replace(SYNC, deleted_column="_deleted")
        return SYNC if key and SYNC in available else REPLACE


@dataclass(frozen=True)
class Selection:
    """Which of a catalog's tables and columns are copied, and how.

    Attributes:
        tables: Patterns for the tables to take. With none, all are taken.
        exclude: Patterns for the tables to leave out.
        exclude_columns: Patterns for the columns to leave out, as `table.column`.
        options: The options of single tables, by their names.
        phases: The steps of those tables, by the same names.
        naming: How the copies and their columns are named.
    """

    tables: Sequence[str] = ()
    exclude: Sequence[str] = ()
    exclude_columns: Sequence[str] = ()
    options: Mapping[str, ReplicatedTable] = field(default_factory=dict)
    phases: Mapping[str, PhaseNode] = field(default_factory=dict)
    naming: NamingStyle = "keep"


@dataclass(frozen=True, kw_only=True)
class ReplicationPlan(Plan):
    """A plan whose tables are found only when it runs. Its nodes stand for the two places."""

    catalog: Catalog
    store: TableStore
    selection: Selection
    cdc: bool = False
    follow: bool = False
    deletes: Deletes = "delete"


class Names:
    """Some tables or columns, which patterns pick from.

    Args:
        spellings: For each, the names that it goes by, with the usual one first.
        kind: What they are, for messages.
        place: Where they are, for messages.
    """

    def __init__(self, spellings: Mapping[Any, Sequence[str]], kind: str, place: str) -> None:
        self._spellings, self._kind, self._place = spellings, kind, place

    @classmethod
    def of_tables(cls, catalog: Catalog, tables: Iterable[TableName]) -> Names:
        """Gather a catalog's tables, each with and without its default schema."""
        return cls({table: spellings(catalog, table) for table in tables}, "table", catalog.label)

    def matching(self, option: str, patterns: Iterable[str]) -> set[Any]:
        """Find what any of the patterns matches. One that is exactly a name matches only that.

        Raises:
            DefinitionError: If one without wildcards matches nothing. A misspelt name must not
                let through what it was to leave out or to hash.
        """
        picked: set[Any] = set()
        for pattern in patterns:
            found = [each for each, names in self._spellings.items() if pattern in names] or [
                each
                for each, names in self._spellings.items()
                if any(fnmatchcase(name.casefold(), pattern.casefold()) for name in names)
            ]
            if not found and _WILDCARDS.isdisjoint(pattern):
                hint = suggest(pattern, [names[0] for names in self._spellings.values()])
                raise DefinitionError(
                    f"{option} names the {self._kind} {pattern!r}, which {self._place} does not "
                    f"have. Nothing was copied. {hint}",
                    code=f"no_such_{self._kind}",
                )
            picked.update(found)
        return picked


def spellings(catalog: Catalog, table: TableName) -> list[str]:
    """List the names by which users may call a table."""
    in_full = TableName(table.name, table.schema or catalog.default_schema)
    return list(dict.fromkeys([str(table), str(in_full)]))
