"""One record's life: its cells as read, what each phase did to it, and where it ended."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

import msgspec
import polars as pl

from clearwell.model.plan import keys_table
from clearwell.runs.diff.compare import CellDiff, cell_diffs, match_columns
from clearwell.runs.explain.lineage import ancestry, renumbering
from clearwell.runs.explain.sensitive import RunMask
from clearwell.runs.masking import Mask
from clearwell.runs.row_names import row_names
from clearwell.runs.saved_rows import saved_rows
from clearwell.runs.storage.folder import RunFolder
from clearwell.runs.storage.manifest import LoadRecord, TableRecord
from clearwell.tables.identity import ID, LINE, SOURCE, data_columns, place
from clearwell.tables.values import to_text

Cells = dict[str, str | None]
Fate = Literal["kept", "dropped", "filtered", "error", "renumbered", "unknown"]

_MOST_ROWS = 20
_MOST_EVENTS = 200
_RENUMBERED = "{} renumbered the rows, so this one cannot be {}; key= on a step keeps the link"


class Event(msgspec.Struct):
    """Something that a step recorded about the record."""

    kind: str
    step: str
    column: str | None
    value: str | None
    message: str


class Version(msgspec.Struct):
    """One of the rows that the record is in a table."""

    cells: Cells
    changes: list[CellDiff]
    """The cells that the phase changed, or filled in a column that it added."""


class Stage(msgspec.Struct, kw_only=True):
    """The record in one table."""

    table: str
    kind: str
    fate: Fate
    count: int | None = None
    """How many rows it is here, of which `rows` has the first. None if the table is gone."""
    rows: list[Version] = []
    events: list[Event] = []
    note: str | None = None

    @property
    def outcome(self) -> str:
        """Its fate, in words."""
        if self.fate != "kept":
            return "in error" if self.fate == "error" else self.fate
        if self.kind == "source":
            return "read"
        if (self.count or 0) > 1:
            return f"kept, as {self.count:,} rows"
        return "kept, changed" if any(row.changes for row in self.rows) else "kept"


class Delivery(msgspec.Struct):
    """What became of the record at one target."""

    target: str
    loaded: bool | None
    """None if it cannot be told."""
    message: str


class Story(msgspec.Struct, kw_only=True):
    """One record, from where it began to the targets. A row that a step made has no line."""

    source: str | None
    line: int | None
    key: str | None = None
    """Such as `id=17`, for a row of a database."""
    stages: list[Stage]
    loads: list[Delivery]

    @property
    def title(self) -> str:
        """Where it came from."""
        return f"{self.source} {self.key}" if self.key else place(self.source, self.line)


class Subject(msgspec.Struct, frozen=True):
    """Whose story to tell: a record of a source, or the row with an id that a step made."""

    table: str
    """The first table to have it."""
    source: str | None = None
    line: int | None = None
    id: int | None = None

    def among_rows(self) -> pl.Expr:
        """Whether a row of a table is this one, or came from it."""
        return self._is(SOURCE, LINE, ID)

    def among_events(self) -> pl.Expr:
        """Whether an event concerns it."""
        return self._is("source", "line", "row")

    def _is(self, source: str, line: str, row: str) -> pl.Expr:
        if self.line is None:
            return (pl.col(row) == self.id) & pl.col(line).is_null()
        return (pl.col(line) == self.line) & (pl.col(source) == self.source)


def story_of(folder: RunFolder, subject: Subject, masks: RunMask) -> Story:
    """Follow `subject` through every table that descends from its first."""
    stages: dict[str, Stage] = {}
    rows: dict[str, pl.DataFrame | None] = {}
    for record in folder.manifest.of_kind():
        parent = str(record.input)
        is_first = record.name == subject.table
        if not (is_first or (parent in stages and stages[parent].fate == "kept")):
            continue
        stage = Stage(table=record.label or record.name, kind=record.kind, fate="kept")
        stage.events = _events(folder, record, subject, masks, is_first)
        before = None if is_first else rows[parent]
        rows[record.name] = found = _rows(folder, record, subject, is_first)
        if record.kind == "split" and (found is None or found.is_empty()):
            continue  # the record has no children here
        if found is not None:
            stage.count = found.height
            origin = [(subject.source, subject.line)]
            (mask,) = masks.of_records(record.name, origin)
            (mask_before,) = [mask] if is_first else masks.of_records(parent, origin)
            stage.rows = list(_versions(record, before, found.head(_MOST_ROWS), mask_before, mask))
        _settle(stage, record, subject, is_first, None if is_first else stages[parent].count)
        stages[record.name] = stage
    loads = [
        _delivery(folder, load, stages, keys_table(position))
        for position, load in enumerate(folder.manifest.loads)
        if load.table in folder.manifest.tables
        and (load.table in stages or folder.record(load.table).kind != "split")
        and subject.table in [record.name for record in ancestry(folder, load.table)]
    ]
    shown = [stage for stage in stages.values() if stage.kind != "keys" or stage.events]
    key = row_names(folder, subject.table, [subject.line]).get((subject.source, subject.line))
    return masks.hide_names(
        Story(source=subject.source, line=subject.line, key=key, stages=shown, loads=loads)
    )


def _events(
    folder: RunFolder, record: TableRecord, subject: Subject, masks: RunMask, is_first: bool
) -> list[Event]:
    events = folder.events(record.name).filter(subject.among_events())
    if subject.line is None:  # across a renumbering, the same id is another row
        breaks = [number for number, step in enumerate(record.steps) if step.renumbered]
        if is_first and record.renumbered:
            return []
        if breaks:
            step = pl.col("step_number")
            events = events.filter(step > breaks[-1] if is_first else step <= breaks[0])
    found = (
        events.select(*Event.__struct_fields__, "step_number").head(_MOST_EVENTS).collect().rows()
    )
    return [
        Event(kind, step, name, masks.of(record.name, number).value(name, value), text)
        for kind, step, name, value, text, number in found
    ]


def _rows(
    folder: RunFolder, record: TableRecord, subject: Subject, is_first: bool
) -> pl.DataFrame | None:
    rows = saved_rows(folder, record, subject.among_rows())
    if rows is None or (not is_first and _loses(record, subject)):
        return None
    found = rows.collect(engine="streaming")
    return found if found.height or (record.complete and not record.pruned) else None


def _loses(record: TableRecord, subject: Subject) -> str | None:
    """What in this table makes the subject impossible to follow, if anything."""
    if step := renumbering(record):
        return f"step {step}"
    return "the phase" if record.renumbered and subject.line is None else None


def _versions(
    record: TableRecord,
    before: pl.DataFrame | None,
    rows: pl.DataFrame,
    mask_before: Mask,
    mask: Mask,
) -> Iterator[Version]:
    changes: list[list[CellDiff]] = [[] for _ in range(rows.height)]
    if before is not None and before.height and rows.height:
        # A row with a new id is a further copy, and is held against the first that came in.
        places = {} if record.renumbered else {row_id: at for at, row_id in enumerate(before[ID])}
        before = before[[places.get(row_id, 0) for row_id in rows[ID]]]
        columns = match_columns(before.schema, rows.schema, record.renames)
        changes = [
            [
                CellDiff(
                    cell.column,
                    mask_before.value(column.old, cell.old),
                    mask.value(cell.column, cell.new),
                    cell.changed,
                )
                for column, cell in zip(columns, cells, strict=True)
                if cell.changed or (column.old is None and cell.new is not None)
            ]
            for cells in cell_diffs(columns, before, rows)
        ]
    texts = {name: to_text(rows[name]) for name in data_columns(rows.columns)}
    for at, own in enumerate(changes):
        yield Version({name: mask.value(name, text[at]) for name, text in texts.items()}, own)


def _settle(
    stage: Stage, record: TableRecord, subject: Subject, is_first: bool, came_in: int | None
) -> None:
    """Give the stage its fate, and a note where the rows alone do not explain it."""
    removals = [event.kind for event in stage.events if event.kind != "warning"]
    lost_by = _loses(record, subject)
    if is_first and subject.line is None and record.kind == "phase":
        stage.note = (
            _RENUMBERED.format(lost_by, "traced back to a line")
            if lost_by
            else "a step of this phase made the row, so it has no line"
        )
    if stage.count:
        return
    if record.kind == "keys" and came_in and len(removals) < came_in:
        return  # it had become several rows, and some got through
    if removals:
        stage.fate = "error" if "error" in removals else removals[-1]  # type: ignore[assignment]
    elif lost_by and not is_first:
        stage.fate = "renumbered"
        stage.note = _RENUMBERED.format(lost_by, "followed further")
    elif not record.complete:
        stage.fate, stage.note = "unknown", "the run stopped before this table was finished"
    elif record.pruned:
        stage.note = "its cells have been pruned"
    elif record.kind != "keys":
        stage.fate = "unknown"


def _delivery(folder: RunFolder, load: LoadRecord, stages: dict[str, Stage], keys: str) -> Delivery:
    path = [stages[record.name] for record in ancestry(folder, load.table) if record.name in stages]
    last = stages.get(keys) or path[-1]
    if last.fate in ("dropped", "filtered", "error"):
        return Delivery(load.label, False, "not loaded")
    if load.status == "superseded":
        return Delivery(load.label, False, "not loaded, as a later run loaded the target first")
    if load.status != "done":
        if load.status == "started" and getattr(folder.manifest.failure, "stage", "load") == "load":
            return Delivery(
                load.label, None, "the load did not finish; `clearwell resume` settles it"
            )
        return Delivery(load.label, False, "not loaded, as the run did not get that far")
    if last.fate != "kept":
        return Delivery(load.label, None, "the table was loaded, but the row cannot be told in it")
    if folder.manifest.dry_run:
        return Delivery(load.label, False, "would be loaded; this was a dry run")
    return Delivery(load.label, True, "loaded")
