"""Places that hold many tables: a `Catalog` is read, and a `TableStore` is loaded."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, Self

from clearwell.connectors.interface.incremental import IncrementalOptions
from clearwell.connectors.interface.modes import Mode
from clearwell.connectors.interface.source import Source
from clearwell.connectors.interface.target import Target
from clearwell.connectors.interface.url_attribute import with_resolved_url


class TableName(NamedTuple):
    """Name a table exactly. The name may hold any character, and is no pattern or template.

    Attributes:
        name: The table's own name.
        schema: Its schema, or None if that is the default one of its place.
    """

    name: str
    schema: str | None = None

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}" if self.schema else self.name


class TableInfo(NamedTuple):
    """Describe a table, as far as a catalog knows it.

    Attributes:
        columns: The names of its columns.
        key: The columns of its primary key, if the system keeps that unique and not null. A
            replication relies on this, and does not check it again.
        numbers: The columns of numbers that may be read as text, as where one is NaN or too long
            for a decimal. A verification compares them as numbers all the same.
    """

    columns: Sequence[str]
    key: Sequence[str] = ()
    numbers: Sequence[str] = ()


class _Place(ABC):
    """Something that holds tables. Making one does no I/O."""

    @property
    @abstractmethod
    def address(self) -> str:
        """Where it is, such as an absolute path or a URL, with no secret in it."""

    @property
    def label(self) -> str:
        """What summaries and messages call it. By default, its address."""
        return self.address

    @classmethod
    def from_url(cls, url: str) -> Self:
        """Make the place that a URL of its scheme stands for. By default, `cls(url)`.

        Args:
            url: The URL that the user gave.
        """
        return cls(url)  # type: ignore[call-arg]

    def resolved(self, variables: Mapping[str, Any]) -> Self:
        """Return a copy with a run's variables filled in. By default, in an attribute `url`.

        Args:
            variables: The run's variables.
        """
        return with_resolved_url(self, variables)


class Catalog(_Place):
    """Subclass this for a place that a replication reads its tables from.

    A subclass needs `address`, `tables`, `describe` and `source`.

    Attributes:
        default_schema: The name of the default schema, by which users may also name its tables.
    """

    default_schema: str | None = None

    def open(self) -> AbstractContextManager[Catalog]:
        """Give the catalog that one run asks about its tables. By default, this one.

        Override it to give a copy that reads all of them in one snapshot, until the block ends.
        """
        return nullcontext(self)

    @abstractmethod
    def tables(self) -> Iterable[TableName]:
        """List the tables that hold users' rows: no views, and none of the system's own."""

    @abstractmethod
    def describe(self, table: TableName) -> TableInfo:
        """Look up the columns and the key of one of the tables.

        Args:
            table: One of the tables that `tables` lists.
        """

    def inheritance(self) -> Iterable[tuple[TableName, TableName]]:
        """List the pairs of tables in which the first inherits from the second, at any remove."""
        return ()

    @abstractmethod
    def source(
        self, table: TableName, columns: Sequence[str], incremental: IncrementalOptions
    ) -> Source:
        """Make the source of one table. It may be read more than once, and is not `resolved`.

        Args:
            table: One of the tables.
            columns: The only columns that it may give.
            incremental: Its `Source.incremental`.
        """


class TableStore(_Place):
    """Subclass this for a place that a replication loads its copies into.

    A subclass needs `address`, `modes`, `target` and `source`.

    Attributes:
        modes: The modes that its targets have, which must include `REPLACE`.
        ignores_case: Whether two names that differ only in case may be one table there.
    """

    modes: Sequence[Mode]
    ignores_case: bool = True

    def open(self, *, dry_run: bool) -> AbstractContextManager[TableStore]:
        """Give the store that one run asks for its targets. By default, this one.

        Args:
            dry_run: If set, nothing may change or be made.
        """
        return nullcontext(self)

    @abstractmethod
    def target(self, table: TableName, mode: Mode, key: Sequence[str]) -> Target:
        """Make the target for one table, with `allow_empty=True`. It is not `resolved`.

        Args:
            table: The table's name in the source. A store without schemas makes one name of it.
            mode: One of `modes`.
            key: The columns that identify a row, if any. A mode that needs no key may ignore it.
        """

    def allowing_text(self, target: Target, columns: Sequence[str]) -> Target:
        """Return a copy of a `target` that may turn these columns into text, if it keeps types.

        Args:
            target: What the method `target` has made.
            columns: The columns that may become text.
        """
        return target

    @abstractmethod
    def source(self, table: TableName) -> Source:
        """Make a source that reads back what `target` has loaded, for a verification.

        Args:
            table: The table's name in the source.
        """

    def foreign_keys(self, tables: Sequence[TableName]) -> Iterable[tuple[TableName, TableName]]:
        """List the pairs of these tables in which the first refers to the second, in the store.

        Args:
            tables: The tables that are being copied, by their names in the source.
        """
        return ()
