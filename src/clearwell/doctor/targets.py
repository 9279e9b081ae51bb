"""Checks one target: by its own checks, and by a session that is opened as for a dry run."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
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

    def request(names: Sequence[str]) -> LoadRequest:
        schema = pl.Schema(dict.fromkeys(names, pl.Null()))
        now, wanted = datetime.now(UTC), mode or target.mode
        return LoadRequest(pipeline, "doctor", now, wanted, schema, scratch, True, run=context)

    with as_target_error(target):
        target.check()
        passed = []
        has_failed = False
        for finding in target.check_loading(request(columns or ())):
            has_failed |= finding.status == "problem"
            if finding.status == "ok":
                passed.append(finding)  # held back, as the session may still be refused
            else:
                yield finding
        if target.keeps_receipts and not has_failed:
            session = target.open(request(()))
            try:
                list(session.receipts())
                if target.mode.needs_empty_target and session.has_rows():
                    raise has_rows_error(target.label)
            finally:
                session.abort()
    yield from passed
    if target.child_tables:
        yield Finding("unchecked", "Its child tables are known only from the rows.")
