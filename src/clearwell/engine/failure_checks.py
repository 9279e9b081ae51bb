"""When the data fails a run: errors, too many dropped rows, or no good row at all."""

from __future__ import annotations

import polars as pl

from clearwell.common.advice import Advice
from clearwell.common.errors import DataError
from clearwell.common.limits import RowLimit
from clearwell.common.wording import plural
from clearwell.engine.attempt import Attempt
from clearwell.model.plan import PhaseNode
from clearwell.runs.row_names import row_names
from clearwell.runs.storage.manifest import TableRecord
from clearwell.runs.summary import describe_event


def has_errors(record: TableRecord) -> bool:
    """Whether the table has an event that fails its run."""
    return record.total("errors") + record.total("table_errors") > 0


def judge_phase(attempt: Attempt, phase: PhaseNode) -> None:
    """Raise `DataError` if the run must not go past this phase, which has just finished."""
    record, *earlier = lineage = attempt.lineage(phase.name)
    refuse_errors(attempt, lineage)
    dropped, total = record.total("dropped"), earlier[0].rows
    _enforce(phase.max_dropped, f"Phase {phase.name!r}", dropped, total, lineage[-1].owed_again)
    refuse_all_rejected(attempt, lineage)


def judge_run(attempt: Attempt) -> None:
    """Raise `DataError` if nothing may be loaded. Every table is finished."""
    manifest = attempt.manifest
    refuse_errors(attempt, manifest.of_kind())
    refuse_all_rejected(attempt, attempt.lineage(attempt.plan.last_table))
    owed = sum(source.owed_again for source in manifest.of_kind("source"))
    _enforce(
        attempt.plan.max_dropped, "The run", manifest.total("dropped"), manifest.rows_read, owed
    )


def _enforce(limit: RowLimit | None, who: str, dropped: int, total: int, owed: int) -> None:
    """Rows that are only offered again have been counted by the run that first rejected them."""
    dropped, total = max(dropped - owed, 0), max(total - owed, 0)
    if limit and limit.is_exceeded(dropped, total):
        raise DataError(
            f"{who} dropped {dropped:,} of {total:,} rows, and max_dropped allows {limit}. "
            "Fix the rows or raise the limit.",
            code="too_many_dropped",
        )


def refuse_errors(attempt: Attempt, records: list[TableRecord]) -> None:
    """Raise `DataError`, with the first error, if any of these tables has one."""
    faulty = sorted(filter(has_errors, records), key=lambda record: record.folder)
    if not faulty:
        return
    rows = sum(record.total("errors") for record in faulty)
    first = _first_event(attempt, faulty[0], "error")
    if not rows:
        raise DataError(f"{faulty[0].name!r} has an error: {first}")
    stop = "" if first.endswith((".", "?", "!")) else "."
    raise DataError(
        f"{plural(rows, 'row')} in error in {faulty[0].label or faulty[0].name!r}. "
        f"The first: {first}{stop}",
        code="rows_in_error",
        advice=[
            *faulty[0].advice,
            Advice("Fix the input, or to set such rows aside", {"error_policy": "drop_row"}),
        ],
    )


def refuse_all_rejected(attempt: Attempt, lineage: list[TableRecord]) -> None:
    """Raise `DataError` if the first of `lineage` is empty because every row was dropped."""
    last = lineage[0]
    rows = last.total("rows_out") if last.kind == "keys" else last.rows
    dropping = [record for record in lineage if record.total("dropped")]
    if lineage[-1].continues_feed:
        return  # a few new rows may well all be bad, and they stay owed
    if not attempt.plan.targets:
        return  # as when a phase is tried on one bad row: there is nothing to protect
    if not rows and dropping and not any(record.total("filtered") for record in lineage):
        raise DataError(
            f"Every row was rejected. The first: {_first_event(attempt, dropping[-1], 'dropped')}",
            code="all_rows_rejected",
            advice=dropping[-1].advice,
        )


def _first_event(attempt: Attempt, record: TableRecord, kind: str) -> str:
    events = attempt.folder.events(record.name).filter(pl.col("kind") == kind)
    event = events.head(1).collect().row(0, named=True)
    keys = row_names(attempt.folder, record.name, [event["line"]])
    return describe_event(event | {"key": keys.get((event["source"], event["line"]))})
