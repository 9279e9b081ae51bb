"""The options that the database and file clients pass on to `Table` and `File`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict

from clearwell.common.options import ColumnNames
from clearwell.connectors import ChildTableOptions, Keep, NamingStyle
from clearwell.connectors.files.keywords import SharedFileKeywords
from clearwell.connectors.sql.options import NewColumns, SchemaChanges


class ExportKeywords(TypedDict, total=False):
    """The options for an upsert, those of `Table`, and those of Mage's that change nothing."""

    unique_constraints: Sequence[str] | None
    unique_conflict_method: Literal["UPDATE", "IGNORE", "update", "ignore"] | None
    keep: Keep | None
    update: bool
    replace_by: ColumnNames
    groups_from: ColumnNames
    child_tables: bool | int | ChildTableOptions | None
    naming: NamingStyle
    rename: Mapping[str, str] | None
    schema_changes: SchemaChanges
    new_columns: NewColumns
    allow_text: ColumnNames
    allow_empty: bool
    allow_cascade: bool
    max_deleted: float | str | None
    verbose: bool
    allow_reserved_words: bool
    case_sensitive: bool
    auto_clean_name: bool


class SnowflakeExportKeywords(ExportKeywords, total=False):
    """The same, and whether the frame's index becomes columns."""

    index: bool


class FileIOKeywords(SharedFileKeywords, total=False):
    """The options of `File`, pandas' names for some, and those of pandas' that change nothing."""

    encoding: str | None
    delimiter: str | None
    header: int | Literal["infer"] | None
    sep: str
    sheet_name: str | int
    skipfooter: int
    compression: str | None
    low_memory: bool
    engine: str
