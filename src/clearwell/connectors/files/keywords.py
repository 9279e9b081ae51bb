"""The options of `File`, for the functions that pass theirs on to it. `File` explains each."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict

from clearwell.common.options import ColumnNames
from clearwell.connectors import Cursor, Lookback
from clearwell.connectors.remote.access_options import AccessOptions


class SharedFileKeywords(TypedDict, total=False):
    """Those that no such function takes as a parameter of its own."""

    file_encodings: Mapping[str, str] | None
    quoting: Literal["none", "single", "backslash"] | None
    names: Sequence[str] | None
    skip_lines: Iterable[int] | str | None
    skip_footer: int | Literal["auto"] | None
    totals: Literal["skip", "keep"] | None
    pad_rows: bool
    trim_rows: bool
    column_range: str | None
    hidden_rows: Literal["skip", "keep"] | None
    null_values: Sequence[str] | str | None
    sheet: str | int | None
    records: str | None
    widths: Sequence[int] | None
    member: str | None
    format_options: Mapping[str, Any] | None
    lineage: bool | tuple[str, str]
    cursor: Cursor | None
    lookback: Lookback | None
    skip_unchanged: bool
    access: AccessOptions | None
    partition_by: ColumnNames
    allow_empty: bool
    max_deleted: float | str | None
    input: str | None


class FileKeywords(SharedFileKeywords, total=False):
    """All of them."""

    format: str | None
    encoding: str | None
    delimiter: str | None
    header: int | Sequence[int] | bool | None
