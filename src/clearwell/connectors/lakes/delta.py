"""Delta: a Delta Lake table, as a target or a source."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from clearwell.common.options import ColumnNames, named_options
from clearwell.common.storage.urls import service_of
from clearwell.connectors import (
    Cursor,
    IncrementalOptions,
    Keep,
    Lookback,
    ModeName,
    Naming,
    NamingStyle,
    TableName,
    TargetError,
)
from clearwell.connectors.lakes.connector import Lake
from clearwell.connectors.lakes.folders import checked_folder, folder_address
from clearwell.connectors.remote.access_options import AccessOptions
from clearwell.connectors.remote.cloud import object_store
from clearwell.connectors.sql.options import SchemaChanges

if TYPE_CHECKING:
    from clearwell.connectors.lakes.table import LakeTable

_LOG = "_delta_log"


class Delta(Lake):
    """Load a Delta Lake table in one commit, or read one.

    Args:
        path: The table's folder: a path, an s3, az, abfss or gs URL, or "profile:NAME" for that
            profile's DELTA_URL. With `name`, it is the folder that holds the table's.
        name: The table's folder inside `path`.
        mode: What a load does: "create", "append", "replace", "upsert", "sync" or "history", as for
            `Table`. By default "replace" with `replace_by`, "upsert" with `key`, and else "create".
        key: The columns that identify a row. A row with an empty or repeated key is an error.
        partition_by: The columns that partition a new table. One that exists keeps its own.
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

    scheme, library = "delta", "deltalake"

    @named_options
    def __init__(
        self,
        path: str | os.PathLike[str],
        name: str | None = None,
        *,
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
            os.fspath(path),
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
        checked_folder(self.url, "Delta")

    @property
    def label(self) -> str:
        return "/".join(filter(None, (self.url.rstrip("/"), self.name)))

    @property
    def address(self) -> str:
        return folder_address(self.label)

    @property
    def is_on_disk(self) -> bool:
        return not (service_of(self.url) or self._is_unresolved)

    def list_tables(self) -> list[TableName]:
        if service_of(self.address):
            bucket = object_store(self.address, self.access)
            folder = f"{bucket.url.key}/".lstrip("/")
            keys = bucket.files(folder, recursive=True)
            paths = [key.removeprefix(folder).split("/") for key in keys]
            names = {parts[0] for parts in paths if parts[1:2] == [_LOG]}
        else:
            names = {log.parent.name for log in Path(self.address).glob(f"*/{_LOG}")}
        return [TableName(name) for name in sorted(names)]

    def _check_new_table(self) -> None:
        """A vacuum of one table would delete the files of any other inside its folder."""
        if self.name and self.with_name(None).column_names():
            problem = f"{self.url} is a table, and so cannot hold the table {self.name!r}."
        elif self.list_tables():
            problem = f"{self.label} holds other tables. Name the table to load inside it."
        else:
            return
        raise TargetError(problem, code="nested_tables")

    def _open_table(self) -> AbstractContextManager[LakeTable]:
        from clearwell.connectors.lakes.delta_table import DeltaTable

        checked_folder(self.url, "Delta")
        return nullcontext(DeltaTable.at(self.address, self.label, self.access))
