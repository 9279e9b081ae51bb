"""Lake: what `Delta` and `Iceberg` share, as sources and as targets."""

from __future__ import annotations

import copy
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import replace
from datetime import datetime
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import polars as pl

from clearwell.common.errors import missing_extra
from clearwell.common.options import ColumnNames, column_names, one_of
from clearwell.common.storage.urls import service_of
from clearwell.connectors import (
    APPEND,
    CREATE,
    HISTORY,
    PROFILE_PREFIX,
    REPLACE,
    SYNC,
    UPSERT,
    Batch,
    DefinitionError,
    Finding,
    IncrementalOptions,
    Lineage,
    LoadRequest,
    LoadSession,
    Naming,
    Profile,
    ReadContext,
    Source,
    SourceError,
    TableName,
    Target,
    fill_variables,
    profile_of,
)
from clearwell.connectors.lakes.folders import folder_name
from clearwell.connectors.remote import Access
from clearwell.connectors.remote.checking import check_upload
from clearwell.connectors.sql.cursors import in_column_type, wanted_ranges
from clearwell.connectors.sql.options import SCHEMA_CHANGES, SchemaChanges, TableOptions
from clearwell.tables.names import fold

if TYPE_CHECKING:
    from clearwell.connectors.lakes.table import Bounds, LakeTable


class Lake(Source, Target):
    """A table in a lake. See `Delta` for what the arguments mean.

    Attributes:
        scheme: The scheme of its URLs, which is also the name of its extra.
        library: The module that its extra brings.
        url: Where the table is, or the folder or catalog that has it.
        name: The table's name there, if it needs one.
        only_columns: The columns that a source gives, if not all.
    """

    guarantee = "transactional"
    modes = (CREATE, APPEND, REPLACE, UPSERT, SYNC, HISTORY)
    replaces_groups = applies_naming = True
    scheme: ClassVar[str]
    library: ClassVar[str]
    name: str | None
    only_columns: Sequence[str] | None = None

    def _take_options(
        self,
        url: str,
        *,
        partition_by: ColumnNames,
        update: bool,
        naming: Naming,
        schema_changes: SchemaChanges,
        new_columns: str,
        allow_text: ColumnNames,
        access: Mapping[str, Any] | None,
        incremental: IncrementalOptions,
        lineage: Any,
    ) -> None:
        """Check and keep the options that `Target` does not take."""
        if not url or not (self.name is None or (isinstance(self.name, str) and self.name)):
            raise DefinitionError(
                f"{type(self).__name__} takes a place, and a table's name as text."
            )
        self.url = self._without_scheme(url)
        self.access, self.incremental = Access.of(access), incremental
        self.lineage, self.partition_by = Lineage.of(lineage), column_names(partition_by)
        self.options = TableOptions(
            key=(),
            replace_by=(),
            update=update,
            schema_changes=one_of("schema_changes", schema_changes, SCHEMA_CHANGES),
            new_columns=one_of("new_columns", new_columns, ("add", "refuse")),
            allow_text=column_names(allow_text),
            allow_cascade=False,
        )
        self.options.check(self.mode)
        self.naming = naming
        self.rejects_misfits = schema_changes == "reject"

    def _without_scheme(self, url: str) -> str:
        """Read `delta://folder` as a path, and `delta+s3://bucket` as the URL after the plus."""
        for prefix in (f"{self.scheme}://", f"{self.scheme}+"):
            if url.lower().startswith(prefix) and "://" in url:
                return url[len(prefix) :]
        return url

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.label!r})"

    @property
    def origin(self) -> str:
        return self.address

    def resolved(self, variables: Mapping[str, Any]) -> Self:
        resolved = copy.copy(self)
        resolved.url = fill_variables(self.url, variables)
        resolved.name = self.name and fill_variables(self.name, variables)
        if profile := profile_of(resolved.url):
            resolved._take_profile(profile)
        return resolved

    def _take_profile(self, profile: Profile) -> None:
        """Take the place from a profile, which then has the settings for its storage too."""
        self.url = self._without_scheme(profile.require(f"{self.scheme.upper()}_URL"))
        self.access = replace(self.access, profile=self.access.profile or profile.name)

    @property
    def _is_unresolved(self) -> bool:
        return self.url.startswith(PROFILE_PREFIX)

    @property
    @abstractmethod
    def is_on_disk(self) -> bool:
        """Whether it is in a folder of this machine, which other machines may not see."""

    @abstractmethod
    def _open_table(self) -> AbstractContextManager[LakeTable]:
        """Read the table's newest version. Its library is imported only here."""

    def _require_library(self) -> None:
        if not (find_spec(self.library) and find_spec("pyarrow")):
            raise missing_extra(self.scheme, f"The table {self.label}")

    # As a place with many tables

    @property
    def is_place(self) -> bool:
        return self.name is None

    def renamed(self, name: str) -> Self:
        if not self.is_place:
            return super().renamed(name)
        return self.with_name(self.name_for(TableName(self.naming.table(name))))

    def with_name(self, name: str | None) -> Self:
        """Return a copy for the table that has exactly this `name` in the folder or catalog."""
        other = copy.copy(self)
        other.name = name
        return other

    @abstractmethod
    def list_tables(self) -> list[TableName]:
        """List the tables in the folder or the catalog."""

    def name_for(self, table: TableName) -> str:
        """Choose the `name` here for a table of another system, whose name may be any text."""
        return ".".join(map(folder_name, filter(None, (table.schema, table.name))))

    # As a target

    def with_default_name(self, name: str | None) -> Self:
        if self.incremental or self.lineage:
            raise DefinitionError(
                f"{self.label} is a target. Give cursor=, skip_unchanged= and lineage= to a source."
            )
        self.with_name(self.name or "")._check_options()  # as one table, which needs its own key
        return self

    def check(self) -> None:
        self._require_library()

    def check_loading(self, request: LoadRequest) -> Iterator[Finding]:
        if not self.column_names():
            self._check_new_table()
        if (folder := self._files_folder()) is None:
            yield Finding("unchecked", "Its catalog says where its files go, once it is loaded.")
        elif service_of(folder):
            yield check_upload(folder, self.access)
        else:
            yield Finding.of_folder(Path(folder))

    def _files_folder(self) -> str | None:
        """Give the path or the URL of the folder that its files go in, if that is known."""
        return self.address

    def open(self, request: LoadRequest) -> LoadSession:
        self._require_library()
        from clearwell.connectors.lakes.session import LakeSession

        options = replace(
            self.options, key=self.key, replace_by=self.replace_by, naming=self.naming
        )
        with ExitStack() as opening:
            connection = opening.enter_context(ExitStack())
            table = connection.enter_context(self._open_table())
            if request.schema and not table.schema:
                self._check_new_table()
            session = LakeSession(table, connection, options, self.partition_by, request)
            opening.pop_all()
        return session

    def _check_new_table(self) -> None:
        """Raise if the table, which does not exist, must not be made."""

    # As a source

    def column_names(self) -> list[str]:
        """Look up the names of the table's columns."""
        self._require_library()
        with self._open_table() as table:
            return list(table.schema.names)

    def check_reading(self, context: ReadContext) -> Iterator[Finding]:
        with closing(self.read(None, context)) as batches:  # type: ignore[type-var]
            outline = next(batches)  # which has the columns, and no rows
        yield Finding("ok", "The table's metadata can be read.", columns=outline.rows.columns)

    def read(self, partition: Any, context: ReadContext) -> Iterator[Batch]:
        self._require_library()
        from clearwell.connectors.lakes.types import frame_schema

        report = context.report
        report.uses_since = report.stores_types = report.fixed_schema = True
        with self._open_table() as table:
            if not table.schema:
                raise SourceError(f"There is no table {self.label}.", code="no_such_table")
            schema = frame_schema(table.schema)
            names = [name for name in schema if name in (self.only_columns or schema)]
            yield self._batch(pl.DataFrame(schema={name: schema[name] for name in names}), context)
            for rows in table.scan(names, self._cursor_bounds(schema, context)):
                yield self._batch(rows, context)

    def _batch(self, rows: pl.DataFrame, context: ReadContext) -> Batch:
        batch = Batch(rows, self.label)
        return self.lineage.add(batch, context, self.label) if self.lineage else batch

    def _cursor_bounds(self, schema: pl.Schema, context: ReadContext) -> list[Bounds]:
        """Give the bound below which the cursor wants no row, if its column has exact ones."""
        from clearwell.connectors.lakes.table import Bounds

        names = [name for name in schema if fold(name) == fold(str(self.incremental.column))]
        if len(names) != 1 or not (schema[names[0]].is_integer() or schema[names[0]].is_temporal()):
            return []
        ranges = in_column_type(wanted_ranges(context, self.incremental), schema[names[0]])
        if not ranges:
            return []
        low = min(wanted.low for wanted in ranges)
        if isinstance(low, datetime):  # some writers cut the times in their statistics short
            low = low.replace(microsecond=0)
        return [Bounds(names[0], low, with_nulls=True)]
