"""Why a run set rows aside: its events by reason, by value and by file.

The events are read one file at a time, so memory does not grow with their number.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator

import msgspec
import polars as pl

from clearwell.runs.explain.lineage import ancestry, headers_of, last_table
from clearwell.runs.explain.sensitive import mask_of
from clearwell.runs.masking import MASK
from clearwell.runs.row_names import row_names
from clearwell.runs.storage.event_log import event_paths, scan_events
from clearwell.runs.storage.folder import RunFolder
from clearwell.runs.storage.manifest import TableRecord
from clearwell.tables.identity import SOURCE
from clearwell.tables.whole import detached

MOST_REASONS = 100
MOST_VALUES = 10
"""How many of a reason's commonest values are given."""

_MOST_SINGLE_VALUES = 3
_MOST_COUNTED = 20_000
"""How many distinct reasons, or values of one reason, are kept in the running from file to file."""
_ORDER = {"error": 0, "dropped": 1, "warning": 2}
_QUOTED = r"""(^|[\s(\[{=:])(?:'[^']*'|"[^"]*")"""
_NUMBER = r"[0-9]+(?:[.,:/-][0-9]+)*"
_REASON = ["kind", "phase", "step", "column", "pattern"]


class Example(msgspec.Struct):
    """One of the events that share a reason."""

    source: str | None
    line: int | None
    value: str | None
    message: str
    place: str = ""
    """Its line or its key, with its source if the run has several."""


class CommonValue(msgspec.Struct):
    """A value that a reason was given for, with how often, and where it was first."""

    value: str
    count: int
    source: str | None
    line: int | None
    place: str = ""


class Reason(msgspec.Struct, kw_only=True):
    """Events that differ only in their row. In `message`, `…` stands for what varies."""

    kind: str
    phase: str
    step: str
    step_number: int = 0
    column: str | None
    header: str | None = None
    """What the source calls the column."""
    message: str
    count: int
    examples: list[Example] = []
    values: list[CommonValue] = []
    """The column's commonest values among these events, apart from masked ones."""
    withheld: bool = False
    """Whether values are masked only because they could be sensitive ones out of place."""
    place: str = ""
    """Where in the pipeline it was found."""


class FileCounts(msgspec.Struct, kw_only=True):
    """What became of the rows of one of the files that the main source has read."""

    name: str
    read: int | None
    """None once the run has been pruned."""
    rejected: int
    filtered: int
    warnings: int


def reasons(folder: RunFolder, examples: int = 3) -> list[Reason]:
    """List the commonest reasons for errors, dropped rows and warnings, the worst kind first.

    Args:
        folder: The run.
        examples: How many of each reason's first events to give.
    """
    worst_first = pl.col("kind").replace_strict(_ORDER, return_dtype=pl.Int8)
    candidates = _commonest(lambda: _faults(folder), _REASON, within=["kind"])
    top = candidates.sort(worst_first, "count", descending=[False, True], maintain_order=True)
    top = top.head(MOST_REASONS).select(_REASON).with_row_index("reason")
    if top.is_empty():
        return []

    def events() -> Iterator[pl.DataFrame]:
        for batch in _faults(folder):
            yield batch.join(top, on=_REASON, nulls_equal=True, maintain_order="left")

    found = _described(events(), examples)
    for number, common in _common_values(events):
        found[number].values.append(common)
    return _labelled(folder, [reason for _, reason in sorted(found.items())])


def _event_batches(folder: RunFolder, records: list[TableRecord]) -> Iterator[pl.DataFrame]:
    yield scan_events([]).collect()
    for record in records:
        for path in event_paths(folder.folder_of(record)):
            yield scan_events([path]).collect()


def _faults(folder: RunFolder) -> Iterator[pl.DataFrame]:
    """The errors, dropped rows and warnings, each with the `pattern` of its message."""
    for batch in _event_batches(folder, folder.manifest.of_kind()):
        batch = batch.filter(pl.col("kind") != "filtered")
        messages = batch["message"].unique()
        patterns = messages.str.replace_all(_QUOTED, "${1}…").str.replace_all(_NUMBER, "…")
        yield batch.with_columns(pattern=pl.col("message").replace(messages, patterns))


def _commonest(
    batches: Callable[[], Iterator[pl.DataFrame]], keys: list[str], within: list[str]
) -> pl.DataFrame:
    """Count the events that share `keys`, and note the first of them. Every count is exact.

    Past `_MOST_COUNTED` in one group of `within`, the rarest so far are forgotten, and the
    survivors are counted again.
    """

    def added(counts: pl.DataFrame | None, batch: pl.DataFrame) -> pl.DataFrame:
        new = batch.select(*keys, "source", "line", count=pl.lit(1, pl.Int64))
        both = new if counts is None else pl.concat([counts, new])
        totals = pl.col("source", "line").first(), pl.col("count").sum()
        return both.group_by(keys, maintain_order=True).agg(*totals)

    counts, forgot = None, False
    for batch in batches():
        counts = added(counts, batch)
        rank = pl.col("count").rank("ordinal", descending=True).over(within)
        kept = detached(counts.filter(rank <= _MOST_COUNTED))
        counts, forgot = kept, forgot or kept.height < counts.height
    assert counts is not None
    if forgot:
        survivors, counts = counts.select(keys), counts.clear()
        for batch in batches():
            batch = batch.join(survivors, keys, "semi", nulls_equal=True, maintain_order="left")
            counts = detached(added(counts, batch))
    return counts


def _described(events: Iterator[pl.DataFrame], examples: int) -> dict[int, Reason]:
    """Make each reason of its events. It has their message if all agree, and else their pattern."""
    found: dict[int, Reason] = {}
    for batch in events:
        summaries = batch.group_by("reason").agg(
            pl.col(*_REASON, "step_number", "message").first(),
            count=pl.len(),
            varies=pl.col("message").n_unique() > 1,
            first_events=pl.struct("source", "line", "value", "message").head(examples),
        )
        for summary in summaries.iter_rows(named=True):
            new = msgspec.convert(summary | {"count": 0}, Reason)
            reason = found.setdefault(summary["reason"], new)
            reason.count += summary["count"]
            if summary["varies"] or summary["message"] != reason.message:
                reason.message = summary["pattern"]
            more = msgspec.convert(summary["first_events"], list[Example])
            reason.examples = [*reason.examples, *more][:examples]
    return found


def _common_values(
    events: Callable[[], Iterator[pl.DataFrame]],
) -> Iterator[tuple[int, CommonValue]]:
    def cells() -> Iterator[pl.DataFrame]:
        is_shown_cell = pl.col("column").is_not_null() & (pl.col("value") != MASK)
        return (batch.filter(is_shown_cell) for batch in events())

    counts = _commonest(cells, ["reason", "value"], within=["reason"])
    counts = counts.sort("count", descending=True, maintain_order=True)
    rank = pl.int_range(pl.len()).over("reason")
    is_telling = (rank < _MOST_SINGLE_VALUES) | ((rank < MOST_VALUES) & (pl.col("count") > 1))
    for row in counts.filter(is_telling).to_dicts():
        yield row["reason"], msgspec.convert(row, CommonValue)


def _labelled(folder: RunFolder, found: list[Reason]) -> list[Reason]:
    """Mask the reasons' values, and say where each was found in the data owner's terms."""
    masks = mask_of(folder)
    files = {case.source for reason in found for case in _cases(reason)} - {None}
    several = len(files | {record.label for record in folder.manifest.of_kind("source")[:1]}) > 1
    for reason in found:
        names = row_names(folder, reason.phase, (case.line for case in _cases(reason)))
        for case in _cases(reason):
            if case.line is not None:
                name = names.get((case.source, case.line), f"line {case.line}")
                case.place = f"{case.source} {name}" if several else name
        reason.place = _place(folder.record(reason.phase), reason.step)
        headers, mask = headers_of(folder, reason.phase), masks.of(reason.phase, reason.step_number)
        if reason.column is not None:
            columns = [reason.column] if reason.column in headers else reason.column.split(", ")
            reason.header = ", ".join(headers.get(name, name) for name in columns)
        reason.values = [] if mask.hides(reason.column) else reason.values
        masked = any(example.value == MASK for example in reason.examples)
        reason.withheld = masked and reason.column is not None and not mask.hides(reason.column)
        for example in reason.examples:
            example.value = mask.value(reason.column, example.value)
    return found


def _cases(reason: Reason) -> list[Example | CommonValue]:
    return [*reason.examples, *reason.values]


def _place(record: TableRecord, step: str) -> str:
    if record.kind == "keys":
        return f"by the {record.label}"
    if record.kind == "source":
        return f"on reading {record.label}"
    return f"in {record.name}" + ("" if step == "columns" else f", by {step}")


def file_counts(folder: RunFolder) -> list[FileCounts]:
    """Count what became of each file's rows, if the main source has read several files."""
    if not folder.manifest.of_kind("source"):
        return []
    source = ancestry(folder, last_table(folder).name)[0]
    read: Counter[str] = Counter()
    is_kept = source.complete and not source.pruned
    for batch in folder.checkpoint(source.name).select(SOURCE) if is_kept else ():
        read.update(dict(batch.drop_nulls().group_by(SOURCE, maintain_order=True).len().rows()))
    if len(read) == 1 and source.total("rows_in") == source.rows:
        return []
    tables = [one for one in folder.manifest.of_kind() if ancestry(folder, one.name)[0] is source]
    fates: Counter[tuple[str, str]] = Counter()
    for batch in _event_batches(folder, tables):
        fate = pl.col("kind").replace({"error": "rejected", "dropped": "rejected"})
        events = batch.drop_nulls("source").with_columns(fate=fate)
        is_first_of_row = pl.struct("row", "step_number", "fate").is_first_distinct()
        events = events.filter((pl.col("fate") == "warning") | is_first_of_row)
        fates.update(
            {(file, kind): n for file, kind, n in events.group_by("source", "fate").len().rows()}
        )
        # A record that could not be split into cells is in no table.
        read.update(dict(events.filter(pl.col("row") < 0).group_by("source").len().rows()))
    files = list(dict.fromkeys([*read, *sorted(file for file, _ in fates)]))
    return [
        FileCounts(
            name=file,
            read=read[file] if is_kept else None,
            rejected=fates[file, "rejected"],
            filtered=fates[file, "filtered"],
            warnings=fates[file, "warning"],
        )
        for file in (files if len(files) > 1 else ())
    ]
