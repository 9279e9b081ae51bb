"""Finds the records that someone asks about: by line, by value, or by place in a table."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import polars as pl

from clearwell.common.errors import StoreError, suggest
from clearwell.runs.diff.sameness import same_cells
from clearwell.runs.explain.lineage import ancestry, last_table, renumbering
from clearwell.runs.explain.sensitive import mask_of
from clearwell.runs.explain.why import Story, Subject, story_of
from clearwell.runs.saved_rows import saved_rows
from clearwell.runs.storage.folder import RunFolder
from clearwell.runs.storage.manifest import TableRecord
from clearwell.tables.identity import ID, IDENTITY, LINE, SOURCE
from clearwell.tables.names import column, fold
from clearwell.tables.values import value_text

MATCHES = 5
_LARGEST_LINE = 2**62


def why(
    folder: RunFolder,
    line: int | None = None,
    *,
    source: str | None = None,
    where: Mapping[str, Any] | None = None,
    row: int | None = None,
    table: str | None = None,
    limit: int = MATCHES,
) -> list[Story]:
    """The story of the record on a `line`, of those that match `where`, or of a table's `row`."""
    if (line is not None) + bool(where) + (row is not None) != 1:
        raise StoreError("Name the record in one way: by its line, with where, or with row.")
    if line is not None:
        subjects = _on_line(folder, line, source)
    elif row is not None:
        subjects = [_at_row(folder, folder.record(table) if table else last_table(folder), row)]
    else:
        subjects = _matching(folder, where or {}, table, limit)
    mask = mask_of(folder)
    return [story_of(folder, subject, mask) for subject in subjects[:limit]]


def _origins(folder: RunFolder, record: TableRecord, where: pl.Expr | None = None) -> pl.LazyFrame:
    """The origin of each of a source's records, with those that never became rows."""
    faults = folder.events(record.name).select(
        pl.col("source").alias(SOURCE), pl.col("line").alias(LINE)
    )
    faults = faults if where is None else faults.filter(where)
    rows = saved_rows(folder, record, where)
    return faults if rows is None else pl.concat([rows.select(SOURCE, LINE), faults])


def _on_line(folder: RunFolder, line: int, source: str | None) -> list[Subject]:
    records = folder.manifest.of_kind("source")
    main = ancestry(folder, last_table(folder).name)[0]
    named = [record for record in records if source in (record.name, record.label)]
    file = None if named else source  # one of the files that a source has read
    records = named or (records if source or main.kind != "source" else [main])
    in_file = pl.lit(True) if file is None else pl.col(SOURCE) == file
    on_line = pl.col(LINE) == max(0, min(line, _LARGEST_LINE))
    subjects = [
        Subject(record.name, origin, line)
        for record in records
        for origin in _origins(folder, record, on_line & in_file)
        .collect()[SOURCE]
        .unique(maintain_order=True)
    ]
    if subjects:
        return subjects
    origins = pl.concat([_origins(folder, record) for record in records])
    if file is not None:
        distinct = origins.select(pl.col(SOURCE).drop_nulls().unique())
        files = distinct.collect(engine="streaming")[SOURCE]
        if file not in files:
            hint = suggest(
                file,
                [
                    *(record.name for record in records),
                    *(record.label for record in records),
                    *files,
                ],
            )
            raise StoreError(f"Run {folder.manifest.run_id} has no source {file!r}. {hint}")
    raise StoreError(_no_line(folder, records[0], origins.filter(in_file), line, file))


def _no_line(
    folder: RunFolder, record: TableRecord, origins: pl.LazyFrame, line: int, file: str | None
) -> str:
    name = file or record.label
    if record.pruned:
        return (
            f"Run {folder.manifest.run_id} has been pruned, and keeps only the records that have "
            f"events. Line {line} of {name} has none: if it held one of the "
            f"{record.total('rows_in'):,} records, "
            "no step dropped it, filtered it or warned about it."
        )
    if not record.complete:
        return f"The run stopped while reading {name}, and has no record from line {line}."
    lines = pl.col(LINE)
    nearest = lines.filter(lines < min(max(line, 0), _LARGEST_LINE)).max()
    first, last, before = (
        origins.select(first=lines.min(), last=lines.max(), before=nearest)
        .collect(engine="streaming")
        .row(0)
    )
    if first is None:
        return f"Run {folder.manifest.run_id} read no records from {name}."
    message = f"No record of {name} starts on line {line}. They start on lines {first} to {last}."
    if first < line < last:
        message += f" That line is empty, or is part of the record on line {before}."
    return message


def _at_row(folder: RunFolder, record: TableRecord, row: int) -> Subject:
    rows = folder.checkpoint(record.name)
    if not 1 <= row <= rows.height:
        has = f"Its rows are 1 to {rows.height:,}." if rows.height else "It is empty."
        raise StoreError(f"{record.name!r} has no row {row}. {has}")
    return _subject(
        folder, record, *rows.lazy().select(IDENTITY).slice(row - 1, 1).collect().row(0)
    )


def _subject(
    folder: RunFolder, record: TableRecord, row: int, source: str | None, line: int | None
) -> Subject:
    """Go back from a row of a table to the first table that has it."""
    chain = ancestry(folder, record.name)
    if line is not None:
        return Subject(chain[0].name, source, line)
    while len(chain) > 1 and not (renumbering(chain[-1]) or chain[-1].renumbered):
        earlier = saved_rows(folder, chain[-2], pl.col(ID) == row)
        if earlier is None or earlier.select(ID).collect().is_empty():
            break
        chain.pop()
    return Subject(chain[-1].name, id=row)


def _matching(
    folder: RunFolder, where: Mapping[str, Any], table: str | None, limit: int
) -> list[Subject]:
    """Those that match in the last table come first, and then those that did so only earlier."""
    chain = ancestry(folder, table or _table_with(folder, where))
    found: dict[Subject, None] = {}
    known: dict[str, None] = {}
    texts = [(value_text(value) or "").strip() for value in where.values()]
    for index, record in reversed(list(enumerate(chain))):
        if (rows := saved_rows(folder, record, texts=texts)) is None:
            known |= dict.fromkeys(record.columns)
            continue
        names = _later_names(rows.collect_schema().names(), chain[index + 1 :])
        known |= dict.fromkeys(name for name in rows.collect_schema() if name not in IDENTITY)
        if all(fold(name) in names for name in where):
            wanted = {names[fold(name)]: value_text(value) for name, value in where.items()}
            for identity in _matches(rows, wanted, limit):
                found[_subject(folder, record, *identity)] = None
        if len(found) >= limit:
            break
    if found:
        return list(found)
    for name in where:
        if fold(name) not in map(fold, known):
            raise StoreError(f"There is no column {name!r}. {suggest(name, known)}")
    problem = f"No row of run {folder.manifest.run_id} has that {' and '.join(where)}."
    if chain[0].pruned:
        problem += " It has been pruned, and keeps only the records that have events."
    raise StoreError(problem)


def _table_with(folder: RunFolder, columns: Iterable[str]) -> str:
    """Name the last table, or if it has never had these columns, a child table that has."""
    last, wanted = last_table(folder).name, set(map(fold, columns))
    for record in (*ancestry(folder, last), *folder.manifest.of_kind("split")):
        if wanted <= set(map(fold, record.columns)):
            return record.name if record.kind == "split" else last
    return last


def _later_names(names: list[str], later: list[TableRecord]) -> dict[str, str]:
    """Each column by its own folded name, and by those that later phases gave it."""
    current = {name: name for name in names}
    found: dict[str, str] = {}
    for record in later:
        current = {name: record.renames.get(now, now) for name, now in current.items()}
        found |= {fold(now): name for name, now in current.items()}
    return found | {fold(name): name for name in names}


def _matches(
    rows: pl.LazyFrame, wanted: dict[str, str | None], limit: int
) -> Iterator[tuple[Any, ...]]:
    schema = rows.collect_schema()
    for name, text in wanted.items():
        rows = rows.filter(_holds(column(name), schema[name], (text or "").strip()))
    return rows.select(IDENTITY).head(limit).collect(engine="streaming").iter_rows()


def _holds(cells: pl.Expr, dtype: pl.DataType, text: str) -> pl.Expr:
    if dtype == pl.String:
        return cells.str.strip_chars().fill_null("") == text
    if dtype in (pl.Int64, pl.Float64):
        number: float | None = pl.Series([text]).cast(dtype, strict=False).item()
        if number is not None:
            return cells == number

    def same(values: pl.Series) -> pl.Series:
        return same_cells(pl.repeat(text, len(values), eager=True), values)

    return cells.map_batches(same, pl.Boolean, is_elementwise=True)
