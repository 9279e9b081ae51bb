"""The manifest: all that is known about a run, apart from its rows.

This is a stored format. A new field needs a default, and any other change a new `FORMAT`.
"""

from __future__ import annotations

from datetime import datetime
from typing import Any, Literal

import msgspec

from clearwell.common.advice import Advice, Interface, with_advice
from clearwell.connectors import LoadResult
from clearwell.model.column_lineage import ColumnLineage

FORMAT = 3
"""`migrations` brings format 2 up to it. No release wrote format 1."""

Status = Literal["running", "succeeded", "failed", "interrupted"]
LoadStatus = Literal["pending", "started", "done", "superseded"]
Stage = Literal["definition", "data", "source", "load", "system"]


class StepRecord(msgspec.Struct, kw_only=True):
    """One step's count of rows: in + added = out + dropped + filtered + errors."""

    name: str
    rows_in: int = 0
    added: int = 0
    rows_out: int = 0
    dropped: int = 0
    filtered: int = 0
    errors: int = 0
    warnings: int = 0
    table_errors: int = 0
    """Errors that concern no one row."""
    renumbered: bool = False
    """It could not say which row became which, so only the net change in rows is counted."""
    aggregates: bool | None = None
    """Whether a row of its result can depend on other rows, if the step can tell."""
    childless: int = 0
    """How many rows gave none, in a step that makes any number of rows from each."""
    seconds: float = 0.0
    ran_as: str = "columns"
    """How it ran: `columns` or `python`."""
    ran_because: str = ""
    lineage: ColumnLineage | None = None
    """None in a run that is older than column lineage."""

    @property
    def combines_rows(self) -> bool:
        """Whether a row of its result may stand for several of its input."""
        return self.renumbered if self.aggregates is None else self.aggregates

    @property
    def balanced(self) -> bool:
        """Whether every row is accounted for."""
        return (
            self.rows_in + self.added == self.rows_out + self.dropped + self.filtered + self.errors
        )


class Part(msgspec.Struct):
    """Some consecutive rows of a checkpoint."""

    rows: int
    checksum: str
    verbatim: bool = False
    """Whether its cells are kept as the text that they were read from."""


class TableRecord(msgspec.Struct, kw_only=True):
    """A named table, or the check of a target's keys, with the steps that made it."""

    name: str
    kind: Literal["source", "phase", "output", "keys", "split"]
    """`split` is one of the flat tables into which a target's nested rows were split."""
    folder: str
    label: str = ""
    """What a source is called in the summary."""
    input: str | None = None
    fingerprint: str = ""
    origin: str = ""
    """A fingerprint of just where and how a source was read."""
    complete: bool = False
    pruned: bool = False
    columns: dict[str, str] = {}
    parts: list[Part] = []
    steps: list[StepRecord] = []
    renames: dict[str, str] = {}
    """A phase's declared name for each header that had another."""
    renumbered: bool = False
    notes: list[str] = []
    advice_in_notes: list[Advice] = []
    """What the notes advise in Python's terms, so that a command can word it in its own."""
    checksum: str | None = None
    """Identifies a source's input."""
    partial: str | None = None
    skipped: int = 0
    load_time_columns: list[str] = msgspec.field(default_factory=list, name="stamps")
    """A source's columns that describe the reading, and not the record."""
    stores_types: bool = False
    """Whether a source's format tells text from numbers."""
    json_columns: list[str] = []
    """A source's columns whose own type is JSON."""
    row_key: list[str] = []
    """The columns that name a row of a source that has no lines."""
    request_starts: list[int] = []
    """The lines at which a source's overlapping requests begin, as `ReadReport` has them."""
    is_corrections: bool = False
    """Whether a source was a file of corrected rejects."""
    continues_feed: bool = False
    """Whether a source gave only the rows that have come since an earlier run."""
    owed_again: int = 0
    """How many of a source's rows an earlier run has rejected, and have not changed since."""
    advice: list[Advice] = []
    """The options that would fix a source's faulty records."""
    others: str | None = None
    """A checksum of a finished table's other files: its events, and what Python steps left."""

    @property
    def rows(self) -> int:
        """How many rows the table has."""
        return sum(part.rows for part in self.parts)

    def total(self, count: str) -> int:
        """One of a `StepRecord`'s counts, over all the steps."""
        return sum(getattr(step, count) for step in self.steps)


class LoadRecord(msgspec.Struct, kw_only=True):
    """One target's load."""

    label: str
    table: str
    mode: str
    repeatable: bool = True
    """As in `Mode`."""
    guarantee: str
    paths: list[str] = []
    """The files that it writes, of which the label has only the name."""
    location: str = ""
    """A digest of where it is."""
    receipt_id: str = ""
    """The run id in its receipt, if that is not the one that `Manifest.receipt_id` would give."""
    status: LoadStatus = "pending"
    """While it is `started`, only the target knows whether it landed."""
    result: LoadResult | None = None
    advice: list[Advice] = []
    """How to load it even so, if it was superseded."""
    seconds: float = 0.0
    definition: str = ""
    """In a replication, a fingerprint of the table's columns and steps."""
    failure: Failure | None = None
    """Why this table of a replication was not loaded, while the others went on."""

    @property
    def is_open(self) -> bool:
        """Whether it is still to be done."""
        return self.status in ("pending", "started")


class Failure(msgspec.Struct, kw_only=True):
    """Why a run failed."""

    stage: Stage
    message: str
    """What is wrong, without the advice."""
    retryable: bool = False
    """Whether trying again, with nothing changed, can help."""
    code: str = ""
    advice: tuple[Advice, ...] = ()

    def worded(self, interface: Interface) -> str:
        """Word the message and its advice for a user of `interface`."""
        return with_advice(self.message, self.advice, interface)


class Manifest(msgspec.Struct, kw_only=True):
    """One run."""

    format: int = FORMAT
    pipeline: str
    run_id: str
    kind: Literal["pipeline", "replication", "verification"] = "pipeline"
    named: bool = False
    """Whether the caller chose the id."""
    status: Status = "running"
    variables: dict[str, Any] = {}
    defaults: dict[str, Any] = {}
    """The pipeline's own variables when the run started, without credentials."""
    untrusted: list[str] = []
    """The variables that came by API, which stay so for whoever continues the run."""
    started_at: datetime
    read_at: datetime
    """When the sources were last read, or found unchanged."""
    finished_at: datetime | None = None
    seconds: float = 0.0
    attempts: int = 0
    definition: str | None = None
    """The file that defines the pipeline, as `resume` needs it."""
    directory: str = ""
    """Where the run started, which its relative paths refer to."""
    parent: str | None = None
    """The run whose checkpoints it started from."""
    append_id: str
    """The id under which appends land, which runs share if they must not repeat each other's."""
    dry_run: bool = False
    sensitive: list[str] = []
    """Every name of the columns that are declared sensitive. Lineage tells what is made of them."""
    sensitive_aliases: list[list[str]] = []
    """The same names, in one list for each column."""
    safe: list[str] = []
    """Every name of the columns that some step declares safe."""
    tables: dict[str, TableRecord] = {}
    loads: list[LoadRecord] = []
    side_loads: list[LoadRecord] = []
    """The loads that the user's code has made in mid-run."""
    main_source: str = ""
    sources: str = ""
    targets: str = ""
    """Digests of where the main source, all the sources and all the targets are."""
    decisions: dict[str, Any] = {}
    """The options, such as `full_refresh`, that hold for every attempt once they are given."""
    swapped: bool = False
    """Whether a source was read from elsewhere than the pipeline says."""
    notes: list[str] = []
    failure: Failure | None = None

    def add_note(self, note: str) -> None:
        """Add a note for the summary, unless an earlier attempt or batch has."""
        if note not in self.notes:
            self.notes.append(note)

    def of_kind(self, *kinds: str) -> list[TableRecord]:
        """The tables of these kinds, in the pipeline's order."""
        records = sorted(self.tables.values(), key=lambda record: record.folder)
        return [record for record in records if record.kind in kinds or not kinds]

    def total(self, count: str) -> int:
        """One of a `StepRecord`'s counts, over the whole run."""
        return sum(table.total(count) for table in self.tables.values())

    def receipt_id(self, load: LoadRecord) -> str:
        """The run id in the key of a load's receipt."""
        return load.receipt_id or (self.run_id if load.repeatable else self.append_id)

    def ancestry(self, name: str) -> list[TableRecord]:
        """List the tables that lead to this one, from a source or an extra output to itself."""
        record = self.tables[name]
        return [*(self.ancestry(str(record.input)) if record.input in self.tables else ()), record]

    @property
    def all_loads(self) -> list[LoadRecord]:
        """The loads of the targets, and then the side loads."""
        return [*self.loads, *self.side_loads]

    @property
    def failed_on_data(self) -> bool:
        """Whether the last attempt failed in a way that only other data or code can fix."""
        return self.failure is not None and self.failure.stage in ("data", "definition")

    @property
    def inputs(self) -> dict[str, str | None]:
        """The checksum of each source, or nothing unless all that were begun were finished."""
        sources = self.of_kind("source")
        whole = all(each.complete for each in sources)
        return {each.name: each.checksum for each in sources} if whole else {}

    @property
    def rows_read(self) -> int:
        """How many records the sources gave."""
        return sum(table.total("rows_in") for table in self.of_kind("source"))

    @property
    def rejected(self) -> int:
        """How many rows were dropped or are in error."""
        return self.total("dropped") + self.total("errors")
