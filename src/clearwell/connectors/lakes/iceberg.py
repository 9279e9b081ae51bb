"""Iceberg: a table in an Apache Iceberg catalog, as a target or a source."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from clearwell.common.options import ColumnNames, named_options
from clearwell.common.redaction import conceal_named
from clearwell.connectors import (
    Cursor,
    DefinitionError,
    Finding,
    IncrementalOptions,
    Keep,
    LoadRequest,
    Lookback,
    ModeName,
    Naming,
    NamingStyle,
    Profile,
    TableName,
    conceal,
    fill_variables,
)
from clearwell.connectors.lakes.connector import Lake
from clearwell.connectors.lakes.folders import checked_folder, folder_address
from clearwell.connectors.remote.access_options import AccessOptions
from clearwell.connectors.remote.urls import is_web, scheme_of
from clearwell.connectors.sql.options import SchemaChanges

if TYPE_CHECKING:
    from clearwell.connectors.lakes.iceberg_catalog import IcebergCatalog
    from clearwell.connectors.lakes.table import LakeTable

DEFAULT = "default"
"""The name of a catalog, and of a namespace, that is given none."""

_CATALOG_FILE = "catalog.db"
_SQL_SCHEMES = ("sqlite", "postgresql")
_URL_SETTINGS: tuple[str, ...] = ("warehouse", "catalog_name")
_PROFILE_SETTINGS = (*_URL_SETTINGS, "token", "credential")


class Iceberg(Lake):
    """Load an Iceberg table in one commit, or read one.

    Args:
        catalog: A folder, which then holds the tables and their catalog in SQLite; a sqlite or
            postgresql URL of a SQL catalog; the http or https URL of a REST catalog; or
            "profile:NAME" for that profile's ICEBERG_URL.
        name: The table's name, after its namespace and a dot if that is not "default". For a
            target, it is by default that of the pipeline's source.
        warehouse: Where a SQL catalog's new tables go: a path, or an s3, az, abfss or gs URL. For a
            REST catalog, the name of its warehouse. The URL may give it as `?warehouse=`.
        catalog_name: The name under which a SQL catalog has its tables. The URL may give it too.
        properties: More of PyIceberg's properties for the catalog, such as "token".
        mode: What a load does: "create", "append", "replace", "upsert", "sync" or "history", as for
            `Table`. By default "replace" with `replace_by`, "upsert" with `key`, and else "create".
        key: The columns that identify a row. A row with an empty or repeated key is an error.
        partition_by: What a new table is partitioned by: columns, or transforms such as "day(at)",
            "bucket(16, id)" and "truncate(2, code)". A table that exists keeps its own.
        keep: Which of the rows that share a key is loaded, the "first" or the "last". Without it, a
            repeated key is an error.
        update: If False, an upsert leaves alone the rows whose key the table has.
        replace_by: The columns that make a group. Only the groups in the input are replaced.
        groups_from: The columns of an earlier table that also name groups, as "orders.id".
        naming: With "snake_case", the columns get names that need no quotes. `key` and the other
            options still go by the input's names.
        rename: The stored names of single columns, as `{"Net (old)": "old_net"}`.
        schema_changes: What to do when the input does not fit the table. "evolve" adds columns, and
            widens those of a table that Clearwell made. "freeze" fails the load. "reject" sets the
            rows aside as rejects, and loads the others.
        new_columns: If "refuse", a new column fails the load, though types may still widen.
        allow_text: The columns that may be turned into text, if nothing else holds the new values.
        allow_empty: Whether an input with no rows may take away all of the table's.
        max_deleted: The most rows that a load may take away: a count, or a share such as "10%".
        input: The name of the table to load, or "rejects". By default, the pipeline's last.
        access: The credentials and settings for cloud storage, as a dict of `AccessOptions`.
        cursor: For a source, a column by which later runs read only the new rows.
        lookback: For a source, how far below the cursor's last value each run reads again.
        skip_unchanged: For a source, whether to load nothing if its rows are as they were.
        lineage: For a source, whether to add columns that say when and where each row was read.
    """

    scheme, library = "iceberg", "pyiceberg"

    @named_options
    def __init__(
        self,
        catalog: str | os.PathLike[str],
        name: str | None = None,
        *,
        warehouse: str | os.PathLike[str] | None = None,
        catalog_name: str | None = None,
        properties: Mapping[str, str] | None = None,
        mode: ModeName | None = None,
        key: ColumnNames = None,
        partition_by: ColumnNames = None,
        keep: Keep | None = None,
        update: bool = True,
        replace_by: ColumnNames = None,
        groups_from: ColumnNames = None,
        naming: NamingStyle = "keep",
        rename: Mapping[str, str] | None = None,
        schema_changes: SchemaChanges = "evolve",
        new_columns: Literal["add", "refuse"] = "add",
        allow_text: ColumnNames = None,
        allow_empty: bool = False,
        max_deleted: float | str | None = None,
        input: str | None = None,
        access: AccessOptions | None = None,
        cursor: Cursor | None = None,
        lookback: Lookback | None = None,
        skip_unchanged: bool = False,
        lineage: bool | tuple[str, str] = False,
    ) -> None:
        self.name = name
        super().__init__(
            mode=mode,
            key=key,
            keep=keep,
            replace_by=replace_by,
            groups_from=groups_from,
            allow_empty=allow_empty,
            max_deleted=max_deleted,
            input=input,
        )
        self._take_options(
            os.fspath(catalog),
            partition_by=partition_by,
            update=update,
            naming=Naming.of(naming, rename),
            schema_changes=schema_changes,
            new_columns=new_columns,
            allow_text=allow_text,
            access=access,
            incremental=IncrementalOptions.of(cursor, lookback, skip_unchanged),
            lineage=lineage,
        )
        named = {"warehouse": warehouse and os.fspath(warehouse), "catalog_name": catalog_name}
        self.properties = {**(properties or {}), **{k: v for k, v in named.items() if v}}
        self._check_url()

    def _check_url(self) -> None:
        """Refuse what is no catalog, and keep the secrets of one out of all messages."""
        scheme = scheme_of(self.url).partition("+")[0]
        if scheme and not (is_web(self.url) or scheme in _SQL_SCHEMES):
            raise DefinitionError(
                "Iceberg takes a folder on this machine, or the sqlite, postgresql, http or https "
                f"URL of a catalog, not {scheme}://. Give a bucket as warehouse=."
            )
        conceal(unquote(urlsplit(self.url).password or "") if scheme else None)
        conceal_named(self.properties)
        conceal(self.properties.get("credential"))

    def resolved(self, variables: Mapping[str, Any]) -> Self:
        resolved = super().resolved(variables)
        given = resolved.properties.items()
        resolved.properties = {name: fill_variables(text, variables) for name, text in given}
        resolved._check_url()
        return resolved

    def _take_profile(self, profile: Profile) -> None:
        super()._take_profile(profile)
        found = {name: profile.get(f"ICEBERG_{name.upper()}") for name in _PROFILE_SETTINGS}
        self.properties = {name: text for name, text in found.items() if text} | self.properties

    def with_default_name(self, name: str | None) -> Self:
        return (
            super()
            .with_default_name(name)
            .with_name(self.name or (name and self.naming.table(name)))
        )

    @property
    def label(self) -> str:
        return ":".join(filter(None, (self._shown_catalog, self.name)))

    @property
    def address(self) -> str:
        file, settings = self._catalog_file, self._settings
        catalog = str(file) if file else self._shown_catalog
        within = settings.get("warehouse" if is_web(self.url) else "catalog_name", DEFAULT)
        return f"{catalog}/{within}/{'.'.join(self._identifier) if self.name else ''}"

    @property
    def table_name(self) -> str | None:
        return self._identifier[-1] if self.name else None

    @property
    def is_on_disk(self) -> bool:
        return self._catalog_file is not None

    def check(self) -> None:
        super().check()
        self._require_name()

    def check_loading(self, request: LoadRequest) -> Iterator[Finding]:
        yield from super().check_loading(request)
        if not (file := self._catalog_file):
            yield Finding(
                "unchecked", "Its catalog can be read. Only a load shows if it may commit."
            )
        elif (found := Finding.of_folder(file.parent)).status == "problem":
            yield found

    def _files_folder(self) -> str | None:
        file = self._catalog_file
        warehouse = self._settings.get("warehouse", file and str(file.parent))
        return folder_address(warehouse) if warehouse and not is_web(self.url) else None

    def list_tables(self) -> list[TableName]:
        self._require_library()
        with self._open_catalog() as catalog:
            found = [(name[-1], ".".join(name[:-1])) for name in catalog.list_tables()]
        return [TableName(name, None if space == DEFAULT else space) for name, space in found]

    @contextmanager
    def _open_table(self) -> Iterator[LakeTable]:
        from clearwell.connectors.lakes.iceberg_table import IcebergTable

        self._require_name()
        with self._open_catalog() as catalog:
            yield IcebergTable(catalog, self._identifier, self.label)

    def _open_catalog(self) -> closing[IcebergCatalog]:
        from clearwell.connectors.lakes.iceberg_catalog import IcebergCatalog

        properties, file = self._settings, self._catalog_file
        name = properties.pop("catalog_name", DEFAULT)
        if file:
            properties["uri"] = f"sqlite:///{file}"
            properties.setdefault("warehouse", str(file.parent))
        if "warehouse" in properties and not is_web(self.url):
            warehouse = checked_folder(properties["warehouse"], "warehouse")
            properties["warehouse"] = folder_address(warehouse)
        return closing(IcebergCatalog(name, properties, self.access, file))

    def _require_name(self) -> None:
        if not self.name:
            raise DefinitionError(f"Say which table of {self.label}: Iceberg(catalog, name).")

    @property
    def _identifier(self) -> tuple[str, ...]:
        parts = tuple(str(self.name).split("."))
        return parts if len(parts) > 1 else (DEFAULT, *parts)

    @property
    def _settings(self) -> dict[str, str]:
        """The catalog's properties, with those that the URL has in its query."""
        place, _, query = self.url.partition("?")
        given = dict(parse_qsl(query))
        own = {name: given.pop(name) for name in _URL_SETTINGS if name in given}
        uri = "?".join(filter(None, (place, urlencode(given))))
        return {**own, **self.properties, "uri": uri}

    @property
    def _catalog_file(self) -> Path | None:
        place = self.url.partition("?")[0]
        if place.startswith("sqlite:///"):
            return Path(folder_address(place.removeprefix("sqlite:///")))
        is_folder = not (scheme_of(place) or self._is_unresolved)
        return Path(folder_address(place), _CATALOG_FILE) if is_folder else None

    @property
    def _shown_catalog(self) -> str:
        """The catalog's URL without its login, its driver and its query."""
        place = self.url.partition("?")[0].rstrip("/")
        scheme, is_url, rest = place.partition("://")
        return f"{scheme.partition('+')[0]}://{rest.rpartition('@')[2]}" if is_url else place
