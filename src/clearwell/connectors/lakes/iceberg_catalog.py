"""Finds and makes tables in an Iceberg catalog, which is in a SQL database or behind a REST API."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from pyiceberg import exceptions
from pyiceberg.catalog import Catalog
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import Table, Transaction

from clearwell.common.retries import retried
from clearwell.connectors.remote import Access
from clearwell.connectors.remote.iceberg_io import iceberg_properties

Made = TypeVar("Made")

_ATTEMPTS_TO_MAKE = 4


class IcebergCatalog:
    """One catalog, which is connected to on first use.

    Args:
        name: Its name, under which a SQL catalog keeps its tables apart from those of others.
        properties: PyIceberg's properties, with `uri`.
        access: How to reach the tables' files.
        file: Its file, if it is in SQLite. That is made only for a table's first rows.
    """

    def __init__(
        self, name: str, properties: Mapping[str, str], access: Access, file: Path | None
    ) -> None:
        self._name, self._file = name, file
        self._properties = {**properties, **iceberg_properties(access)}

    @cached_property
    def _catalog(self) -> Catalog:
        # The classes are named, as PyIceberg would otherwise mix in its own files of settings.
        if self._properties["uri"].startswith(("http://", "https://")):
            from pyiceberg.catalog.rest import RestCatalog

            return RestCatalog(self._name, **self._properties)
        from pyiceberg.catalog.sql import SqlCatalog

        if self._file:
            self._file.parent.mkdir(parents=True, exist_ok=True)
        return _retrying_races(lambda: SqlCatalog(self._name, **self._properties))

    @property
    def _is_missing(self) -> bool:
        """Whether a SQL catalog has yet to be made, which PyIceberg does as it connects."""
        uri = self._properties["uri"]
        if self._file or "_catalog" in vars(self) or uri.startswith(("http://", "https://")):
            return self._file is not None and not self._file.exists()
        import sqlalchemy

        engine = sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool)
        return not sqlalchemy.inspect(engine).has_table("iceberg_tables")

    def list_tables(self, namespace: tuple[str, ...] = ()) -> list[tuple[str, ...]]:
        """List the tables in a namespace and in all those below it."""
        if self._is_missing:
            return []
        own = self._catalog.list_tables(namespace) if namespace else []
        below = map(self.list_tables, self._catalog.list_namespaces(namespace))
        return sorted([*own, *(name for names in below for name in names)])

    def load_table(self, name: tuple[str, ...]) -> Table | None:
        """Read a table's newest metadata, or give None if there is no such table."""
        if self._is_missing:
            return None
        try:
            return self._catalog.load_table(name)
        except (exceptions.NoSuchTableError, exceptions.NoSuchNamespaceError):
            return None

    def begin_creating(
        self, name: tuple[str, ...], schema: Schema, spec: PartitionSpec
    ) -> Transaction:
        """Begin the transaction that makes a table. Its namespace is made at once."""
        _retrying_races(lambda: self._catalog.create_namespace_if_not_exists(name[:-1]))
        return self._catalog.create_table_transaction(name, schema, partition_spec=spec)

    def close(self) -> None:
        """End the connection, if there is one."""
        if catalog := vars(self).pop("_catalog", None):
            catalog.close()


def _retrying_races(make: Callable[[], Made]) -> Made:
    """Make what another process may be making too. PyIceberg looks first, and then makes it."""

    def is_clash(error: BaseException) -> bool:
        from sqlalchemy.exc import DatabaseError

        return isinstance(error, DatabaseError)

    return retried(make, is_clash, attempts=_ATTEMPTS_TO_MAKE, first_wait=0.05)
