"""A run in a few lines of plain text."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator
from typing import Any

import polars as pl

from clearwell.common.advice import Interface
from clearwell.common.wording import plural, printable, shortened
from clearwell.connectors import MODES
from clearwell.runs.row_names import row_names
from clearwell.runs.storage.folder import RunFolder
from clearwell.runs.storage.manifest import LoadRecord, Manifest, TableRecord
from clearwell.tables.names import pattern_behind

WORDS = {"errors": "in error", "fewer": "filtered or merged"}
"""What a fate is called, where that is not its own name."""

_NOT_DONE = {"started": "may have been loaded", "superseded": "not loaded: superseded"}
_EXAMPLES = 5
_WIDEST_ALIGNED = 24
"""Notes stand under the counts. Beside a longer name they start at the left, to have room."""
_WORST_FIRST = ("error", "dropped", "warning")


def summarize(
    folder: RunFolder,
    examples: int = _EXAMPLES,
    interface: Interface = "python",
    flags: Collection[str] = (),
) -> str:
    """What was read, what each phase kept, and what each target took, with the first reasons.

    `interface` and `flags` say how advice is worded, as for `Advice.worded`.
    """
    manifest = folder.manifest
    sections = [
        (
            record.label or record.name,
            table_counts(record, is_running=manifest.status == "running"),
            [
                *_notes(record, interface, flags),
                *_renamed(manifest, record),
                *_examples(folder, record, examples),
            ],
        )
        for record in manifest.of_kind()
        if (record.complete or record.total("errors") + record.total("table_errors"))
        and (record.kind != "keys" or record.total("rows_in") != record.total("rows_out"))
        and (manifest.kind == "pipeline" or _tells_more_than_its_load(record))
        and (record.kind != "split" or record.notes)
    ]
    sections += [
        (load.label, load_counts(load, manifest), _load_notes(load, interface))
        for load in manifest.loads
    ]
    width = max((len(name) for name, _, _ in sections), default=0)
    digits = max(
        (len(counts.split()[0]) for _, counts, _ in sections if counts[0].isdigit()), default=0
    )
    indent = " " * (width + 5 if width <= _WIDEST_ALIGNED else 4)
    lines = []
    for name, counts, details in sections:
        number, _, rest = counts.partition(" ")
        lines.append(f"{name:<{width}}   {number:>{digits}} {rest}")
        lines += [indent + detail for detail in details]
    if manifest.dry_run and manifest.kind != "verification":
        lines.append("This was a dry run: no target was changed.")
    return "\n".join(map(printable, [*lines, *manifest.notes]))


def _tells_more_than_its_load(record: TableRecord) -> bool:
    """A replication has many tables, and one line does for each that is only copied."""
    return record.kind != "source" or bool(record.notes) or record.total("rows_in") != record.rows


def describe_event(event: dict[str, Any], with_source: bool = True) -> str:
    """One event as `file line 4  net  "n/a"  is not a number`."""
    parts = []
    if event["line"] is not None:
        name = event.get("key") or f"line {event['line']}"
        parts.append(f"{event['source']} {name}" if with_source else name)
    if event["column"] is not None:
        parts.append(event["column"])
    elif event["step"] not in (None, "read", "columns"):
        parts.append(event["step"])
    if (value := event["value"]) is not None:
        short = shortened(value)
        is_row = event["column"] is None and value.startswith("{")
        parts.append(short if is_row else json.dumps(short, ensure_ascii=False))
    return printable("  ".join([*parts, event["message"]]))


def rows_kept(record: TableRecord) -> int:
    """How many rows have come out of the table's last step."""
    return record.steps[-1].rows_out if record.steps else record.rows


def fates(record: TableRecord) -> dict[str, int]:
    """How many of the table's rows were dropped, filtered, in error or added.

    A step that renumbers tells only by how many rows the table shrank. Those are `fewer`, since a
    sum over groups has filtered nothing.
    """
    fewer = sum(step.filtered for step in record.steps if step.renumbered)
    return {
        "dropped": record.total("dropped"),
        "filtered": record.total("filtered") - fewer,
        "errors": record.total("errors"),
        "added": record.total("added"),
        "fewer": fewer,
    }


def table_counts(record: TableRecord, *, is_running: bool = False) -> str:
    """Such as `9,998 kept, 2 dropped`."""
    if record.kind == "source":
        counts = [f"{record.total('rows_in'):,} read"]
    elif record.kind == "output":
        counts = [plural(record.rows, "row")]
    else:
        counts = [f"{rows_kept(record):,} kept"]
    counts += [
        f"{count:,} {WORDS.get(fate, fate)}" for fate, count in fates(record).items() if count
    ]
    if warnings := record.total("warnings"):
        counts.append(plural(warnings, "warning"))
    if record.skipped:
        counts.append(f"{plural(record.skipped, 'empty row')} skipped")
    unfinished = " so far" if is_running else " when the run stopped"
    return ", ".join(counts) + ("" if record.complete else unfinished)


def _notes(record: TableRecord, interface: Interface, flags: Collection[str]) -> Iterator[str]:
    for note in record.notes:
        for way in record.advice_in_notes:
            note = note.replace(way.worded(), way.worded(interface, flags))
        yield note


def _renamed(manifest: Manifest, record: TableRecord) -> Iterator[str]:
    """Names are changed in many places, so it is told from the first table that has each."""
    for name in record.columns:
        if given := pattern_behind(name):
            first = next(each for each in manifest.of_kind() if name in each.columns)
            if first is record:
                yield f"column {name} stands for {given}, which Polars would take for a pattern"


def _examples(folder: RunFolder, record: TableRecord, most: int) -> Iterator[str]:
    tallies = {
        "error": record.total("errors") + record.total("table_errors"),
        "dropped": record.total("dropped"),
        "warning": record.total("warnings"),
    }
    kinds = [kind for kind in _WORST_FIRST if tallies[kind]]
    if not kinds:
        return
    events = folder.events(record.name)
    shown = pl.concat(
        [events.filter(pl.col("kind") == kind).head(most + 1) for kind in kinds]
    ).collect()
    labels = {each.label for each in folder.manifest.of_kind("source")}
    with_source = len(labels | set(shown["source"].drop_nulls())) > 1
    keys = row_names(folder, record.name, shown["line"])
    for event in shown.head(most).iter_rows(named=True):
        event["key"] = keys.get((event["source"], event["line"]))
        kind = f"{event['kind']}: " if len(kinds) > 1 else ""
        yield kind + describe_event(event, with_source)
    if shown.height > most:
        yield "and more: see `clearwell rejects`"


def _load_notes(load: LoadRecord, interface: Interface) -> list[str]:
    advice = load.advice if load.status == "superseded" else []
    return [*(load.result.notes if load.result else []), *(way.worded(interface) for way in advice)]


def load_counts(load: LoadRecord, manifest: Manifest) -> str:
    """What the target took, or in a dry run what it would."""
    if load.status != "done" or load.result is None:
        return "not loaded: failed" if load.failure else _NOT_DONE.get(load.status, "not loaded")
    result = load.result
    if manifest.kind == "verification":
        found = {"missing": result.inserted, "different": result.updated, "extra": result.deleted}
        faults = [f"{count:,} {fault}" for fault, count in found.items() if count]
        return ", ".join([f"{result.unchanged:,} equal", *faults])
    is_file = (
        load.guarantee != "transactional" and load.repeatable and not MODES[load.mode].needs_key
    )
    verbs = [
        ("write", "written") if is_file else ("insert", "inserted"),
        ("update", "updated"),
        ("delete", "deleted"),
    ]
    counts = zip(verbs, (result.inserted, result.updated, result.deleted), strict=True)
    done = [(verb, count) for at, (verb, count) in enumerate(counts) if count or not at]
    if manifest.dry_run:
        text = "would " + ", ".join(f"{verb} {count:,}" for (verb, _), count in done)
        return text + (f"; {result.unchanged:,} unchanged" if result.unchanged else "")
    text = ", ".join(f"{count:,} {past}" for (_, past), count in done)
    text += f", {result.unchanged:,} unchanged" if result.unchanged else ""
    return text + (" earlier; nothing was loaded again" if result.repeated else "")
