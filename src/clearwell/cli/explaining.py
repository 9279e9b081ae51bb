"""A diff, a record's story and the reasons for rejects, as lines of plain text."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence

from clearwell.common.wording import plural, shortened
from clearwell.runs.diff.compare import CellDiff, Diff, RowDiff
from clearwell.runs.explain.rejects import Reason
from clearwell.runs.explain.why import Event, Stage, Story

_LONGEST_VALUE = 200
_CELLS_OF_A_ROW = 6


def diff_lines(diff: Diff) -> Iterator[str]:
    """The totals, then each column that differs, then the rows."""
    yield f"{diff.old} -> {diff.new}: {diff.totals}"
    yield from diff.notes
    if columns := diff.differing_columns:
        yield ""
    changes = [
        ([f"{plural(column.changed, 'cell')} changed"] if column.changed else []) + column.remarks
        for column in columns
    ]
    yield from _aligned(
        [(column.name, ", ".join(words)) for column, words in zip(columns, changes, strict=True)]
    )
    if diff.rows:
        yield ""
    yield from _aligned(
        [(_row_name(row, diff), f"{row.change:<7}  {_row_cells(row)}") for row in diff.rows]
    )
    if diff.rows and (more := diff.changed + diff.added + diff.removed - len(diff.rows)):
        yield f"and {more:,} more: --rows N shows N"


def story_lines(story: Story) -> Iterator[str]:
    """The record's cells as read, what each table made of it, and each target."""
    yield story.title
    for stage in story.stages:
        yield f"{stage.table}: {stage.outcome}"
        yield from (f"    {line}" for line in _stage_lines(stage, stage is story.stages[0]))
    for load in story.loads:
        yield f"{load.target}: {load.message}"


def reason_lines(reasons: Sequence[Reason]) -> Iterator[str]:
    """Each reason with its count, above its examples."""
    width = max((len(f"{reason.count:,}") for reason in reasons), default=0)
    for reason in reasons:
        subject = f"{reason.column}  " if reason.column else ""
        yield f"{reason.count:>{width},} {reason.kind} {reason.place}: {subject}{reason.message}"
        if any(common.count > 1 for common in reason.values):
            for common in reason.values[: len(reason.examples)]:
                times = (
                    f"{plural(common.count, 'time')}, first at {common.place}"
                    if common.place
                    else plural(common.count, "time")
                )
                yield " " * (width + 5) + f"{_quoted(common.value)}  {times}"
            continue
        for example in reason.examples:
            value = "" if example.value is None else _quoted(example.value)
            parts = (
                example.place,
                value,
                example.message if example.message != reason.message else "",
            )
            if any(parts):
                yield " " * (width + 5) + "  ".join(filter(None, parts))
    if withheld := list(dict.fromkeys(reason.column for reason in reasons if reason.withheld)):
        yield "A faulty cell is masked, since it could be a sensitive value in the wrong column."
        yield f"If that cannot be, add the step mark_safe({withheld})."


def _stage_lines(stage: Stage, is_first: bool) -> Iterator[str]:
    if stage.note:
        yield stage.note
    for number, row in enumerate(stage.rows, start=1):
        cells = [(cell.column, _change(cell)) for cell in row.changes]
        if is_first:
            cells = [(name, _quoted(text)) for name, text in row.cells.items()]
        if len(stage.rows) > 1:
            yield f"row {number}" + ("" if cells else " is unchanged")
        indent = "    " if len(stage.rows) > 1 else ""
        yield from (indent + line for line in _aligned(cells))
    if (more := (stage.count or 0) - len(stage.rows)) > 0:
        yield f"and {more:,} more"
    yield from map(_event, stage.events)


def _event(event: Event) -> str:
    value = None if event.value is None else _quoted(event.value)
    return f"{event.kind} by {event.step}: " + "  ".join(
        filter(None, (event.column, value, event.message))
    )


def _row_name(row: RowDiff, diff: Diff) -> str:
    if diff.key:
        key = [cell for cell in row.cells if cell.column in diff.key]
        return " ".join(f"{cell.column}={shortened(cell.new or cell.old or '')}" for cell in key)
    if row.line is None:
        return "new row" if row.change == "added" else "line ?"
    return f"{row.source} line {row.line}" if diff.several_files else f"line {row.line}"


def _row_cells(row: RowDiff) -> str:
    if row.reason:
        return shortened(row.reason, _LONGEST_VALUE)
    if row.change == "changed":
        return ", ".join(f"{cell.column} {_change(cell)}" for cell in row.cells if cell.changed)
    filled = [
        f"{cell.column} {_quoted(text)}" for cell in row.cells if (text := cell.new or cell.old)
    ]
    return ", ".join(filled[:_CELLS_OF_A_ROW]) + (", ..." if filled[_CELLS_OF_A_ROW:] else "")


def _change(cell: CellDiff) -> str:
    return (
        f"{_quoted(cell.old)} -> {_quoted(cell.new)}"
        if cell.changed
        else f"{_quoted(cell.new)} (new column)"
    )


def _quoted(text: str | None) -> str:
    return (
        "null" if text is None else json.dumps(shortened(text, _LONGEST_VALUE), ensure_ascii=False)
    )


def _aligned(pairs: Sequence[tuple[str, str]]) -> Iterator[str]:
    width = max((len(name) for name, _ in pairs), default=0)
    return (f"{name:<{width}}  {text}" for name, text in pairs)
