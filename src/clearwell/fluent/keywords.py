"""The options that the chain passes on. The class or method that takes them explains each."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any, Literal, TypedDict

from clearwell.common.events import ErrorPolicy
from clearwell.common.options import ColumnNames, OneOrMany
from clearwell.connectors import Cursor, Keep, Lookback, ModeName
from clearwell.connectors.files.keywords import FileKeywords, SharedFileKeywords
from clearwell.connectors.remote.access_options import AccessOptions
from clearwell.engine.run_options import Workers
from clearwell.model.extras import Extra
from clearwell.monitoring.alerts import Recipient
from clearwell.pipeline import Pipeline


class PipelineKeywords(TypedDict, total=False):
    """The options of `clearwell.Pipeline` that the chain does not set itself."""

    working_dir: str | os.PathLike[str] | None
    error_policy: ErrorPolicy | None
    extra_sources: Sequence[Extra] | None
    extra_outputs: Sequence[Extra | str] | None
    variables: Mapping[str, Any] | None
    secrets: Sequence[str] | None
    max_dropped: float | str | None
    keep_runs: int | None
    one_transaction: bool | None
    verbose: bool | None
    schedule: str | timedelta | None
    timezone: str | None
    catch_up: bool | None
    retries: int | None
    retry_delay: str | float | timedelta | None
    timeout: str | float | timedelta | None
    after: OneOrMany[str | Pipeline] | None
    max_concurrent: int | None
    on_success: Recipient | Sequence[Recipient] | None
    on_failure: Recipient | Sequence[Recipient] | None


class RunKeywords(TypedDict, total=False):
    """The options of `clearwell.Pipeline.run`."""

    from_phase: str | None
    from_run: str | None
    dry_run: bool
    limit: int | None
    verify: bool
    resend: bool
    use_saved: bool
    reread: bool
    full_refresh: bool
    new_feed: bool
    moved_from: str | None
    add_rows: bool
    allow_deletes: bool
    append_id: str | None
    partial: str | None
    cluster: Workers | None
    alerts: bool


class CkanKeywords(TypedDict, total=False):
    """The options of `Ckan`, apart from `fields`."""

    api_key: str | None
    mode: ModeName | None
    key: ColumnNames
    keep: Keep | None
    replace_by: ColumnNames
    groups_from: ColumnNames
    new_columns: Literal["add", "refuse"] | None
    allow_empty: bool
    max_deleted: float | str | None
    force: bool
    chunk_rows: int
    state_package: str | None
    input: str | None
    access: AccessOptions | None
    cursor: Cursor | None
    lookback: Lookback | None
    skip_unchanged: bool
    lineage: bool | tuple[str, str]


class ConnectorKeywords(SharedFileKeywords, total=False):
    """The options of `File`, apart from `encoding`."""

    format: str | None
    delimiter: str | None
    header: int | Sequence[int] | bool | None


class CsvKeywords(SharedFileKeywords, total=False):
    """The options of an extractor, and those of `File` apart from `format` and `delimiter`."""

    headers: Sequence[str] | None
    firstline_headers: bool | None
    encoding: str | None
    header: int | Sequence[int] | bool | None


class ExcelKeywords(FileKeywords, total=False):
    """The options of an extractor, and those of `File`."""

    headers: Sequence[str] | None
    firstline_headers: bool | None
