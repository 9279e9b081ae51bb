"""Checks one target: by its own checks, and by a session that is opened as for a dry run."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from clearwell.connectors import Finding, LoadRequest, Mode, Target
from clearwell.engine.loading.guards import has_rows_error
from clearwell.engine.sessions import as_target_error
from clearwell.user_code.context import Context


def check_target(
    target: Target,
    pipeline: str,
    context: Context,
    scratch: Path,
    columns: Sequence[str] | None = None,
    mode: Mode | None = None,
) -> Iterator[Finding]:
    """Yield what is found about a target, which is to take these `columns` if they are known."""
    request = _dry_request(pipeline, mode or target.mode, context, scratch)
    schema = pl.Schema(dict.fromkeys(columns or (), pl.Null()))
    with as_target_error(target):
        target.check()
        passed = []
        has_failed = False
        for finding in target.check_loading(replace(request, schema=schema)):
            has_failed |= finding.status == "problem"
            if finding.status == "ok":
                passed.append(finding)  # held back, as the session may still be refused
            else:
                yield finding
        if target.keeps_receipts and not has_failed:
            session = target.open(request)
            try:
                list(session.receipts())
                if target.mode.needs_empty_target and session.has_rows():
                    raise has_rows_error(target.label)
            finally:
                session.abort()
    yield from passed
    if target.child_tables:
        yield Finding("unchecked", "Its child tables are known only from the rows.")


def has_any_column(target: Target, names: Sequence[str], context: Context, scratch: Path) -> bool:
    """Tell whether a target has a column for one of these names of the input."""
    if not target.keeps_receipts:
        return False
    with as_target_error(target):
        session = target.open(_dry_request("", target.mode, context, scratch))
        try:
            list(session.receipts())
            return bool(target.naming.by_input_names(session.column_types(), names))
        finally:
            session.abort()


def _dry_request(pipeline: str, mode: Mode, context: Context, scratch: Path) -> LoadRequest:
    now = datetime.now(UTC)
    return LoadRequest(pipeline, "doctor", now, mode, pl.Schema(), scratch, True, run=context)
