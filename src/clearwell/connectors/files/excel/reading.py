"""Reads a sheet of an xlsx, xls or ods workbook. A row's line is its number in the sheet."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, Any
from xml.etree.ElementTree import ParseError
from zipfile import ZipFile

from clearwell.common.errors import missing_extra, suggest
from clearwell.common.wording import plural
from clearwell.connectors import Advice, Batch, ReadContext, ReadReport, SourceError
from clearwell.connectors.files import limits
from clearwell.connectors.files.excel import formulas, xlsx_scan
from clearwell.connectors.files.excel.writing import REJECTS_SHEET
from clearwell.connectors.files.excel.xlsx_scan import SheetFacts
from clearwell.connectors.files.layout.fixes import in_doubt, with_full_advice
from clearwell.connectors.files.layout.grid import Row, grid_batches, is_empty
from clearwell.connectors.files.options import REJECTS_OPTIONS, Options
from clearwell.connectors.files.unpacking import DAMAGE

_NOTES_HEIGHT = 30  # a sheet of one column and up to this many rows may be mere notes
_SHEETS_OFFERED = 3
_REHEARSED_BYTES = 1 << 20
# calamine's own limit, for every format. It holds the rectangle around a sheet's cells in memory.
_TOO_MANY_CELLS = re.compile(r"(\d+) cells requested, max (\d+)")


def read_sheet(path: Path, origin: str, options: Options, context: ReadContext) -> Iterator[Batch]:
    """Yield the rows of the sheet that is named, or else of the only one that holds a table."""

    def rehearse(others: Options) -> list[Advice]:
        own = replace(context, report=ReadReport())
        next(read_sheet(path, origin, others, own), None)
        return own.report.advice

    try:
        rows, positions, options = _read_cells(path, origin, options, context)
    except SourceError as error:
        is_small = path.stat().st_size <= _REHEARSED_BYTES
        raise (with_full_advice(error, options, rehearse) if is_small else error) from None
    yield from grid_batches(rows, origin, options, context, positions)


def _read_cells(
    path: Path, origin: str, options: Options, context: ReadContext
) -> tuple[list[Row], Sequence[int], Options]:
    """Return the sheet's rows, the column of each cell, and the options that hold for it."""
    try:
        import python_calamine as calamine
    except ImportError:
        raise missing_extra("excel", f"Reading {origin}") from None
    try:
        path, facts_of = xlsx_scan.scan(path, origin, context.scratch)
        with path.open("rb") as file, _open(file, path) as book:
            if book.sheet_names[:1] == [REJECTS_SHEET]:
                options = replace(REJECTS_OPTIONS, sheet=0)
            sheet = _sheet(book, origin, options.sheet)
            if len(book.sheet_names) > 1 and options.sheet is None:
                context.report.notes.append(f"read the sheet {sheet.name!r}")
            limits.check_columns(origin, sheet.width)
            cells = sheet.to_python(preserve_errors=True, empty_as_none=True)
            name, start = sheet.name, sheet.start or (0, 0)
            del sheet
        facts = facts_of.get(name, SheetFacts())
        lines = facts.lines or range(1, 1 << 32)
        if facts.may_lack_results and (found := _formulas_without_result(path, name)):
            cells, start = formulas.filled_in(cells, start, found), (0, 0)
            context.report.notes.append(
                f"read formulas with no saved result as text, from line {lines[min(found)[0]]}. "
                "Save the workbook in a spreadsheet program to work them out"
            )
    except calamine.PasswordError:
        raise SourceError(f"{origin} has a password. Save a copy without one.") from None
    except (calamine.CalamineError, *DAMAGE, ParseError) as error:
        if cells_over := _TOO_MANY_CELLS.search(str(error)):
            raise SourceError(
                f"{origin} has a sheet that spans {int(cells_over[1]):,} cells, and the limit is "
                f"{int(cells_over[2]):,}. Delete the rows and columns beyond its table.",
                code="over_limit",
            ) from None
        raise SourceError(f"{origin} is not a workbook that can be read: {error}.") from None
    rows = list(zip(lines[start[0] :], cells, strict=False))
    positions = (facts.positions or range(1 << 32))[start[1] :]
    return rows, positions, _with_hidden_rows(rows, facts, options, context)


def _formulas_without_result(path: Path, sheet: str) -> dict[tuple[int, int], str]:
    with ZipFile(path) as archive:
        return formulas.without_result(archive.read(xlsx_scan.sheet_members(archive)[sheet]))


def _open(file: IO[bytes], path: Path) -> Any:
    """Open by content, as a name may mislead. Failing that by name, which gives the reason."""
    import python_calamine as calamine

    try:
        return calamine.load_workbook(file)
    except calamine.CalamineError:
        return calamine.load_workbook(path)


def _with_hidden_rows(
    rows: list[Row], facts: SheetFacts, options: Options, context: ReadContext
) -> Options:
    """Apply the option `hidden_rows`, or else mention such rows."""
    hidden = [line for line, cells in rows if line in facts.hidden_lines and not is_empty(cells)]
    if not hidden or options.hidden_rows == "keep":
        return options
    which = f"{plural(len(hidden), 'hidden row')}, from line {hidden[0]}"
    if options.hidden_rows is None:
        context.report.notes.append(f'read {which}. hidden_rows="skip" leaves such rows out')
        return options
    context.report.notes.append(f"skipped {which}")
    return replace(options, skip_lines=frozenset({*(options.skip_lines or ()), *hidden}))


def _sheet(book: Any, origin: str, wanted: str | int | None) -> Any:
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    def load(name: str) -> Any:
        return book.get_sheet_by_name(name, load_merged_cells=False)

    names = book.sheet_names
    if wanted in names:
        return load(str(wanted))
    if wanted is not None:
        if str(wanted).isdigit() and int(wanted) < len(names):
            return load(names[int(wanted)])
        raise SourceError(f"{origin} has no sheet {wanted!r}. {suggest(wanted, names)}")
    sheets = [
        load(sheet.name)
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]
    if not sheets:
        raise SourceError(
            f"{origin} has no visible sheet of cells. Name one with sheet=. {suggest('', names)}"
        )
    sheets = [sheet for sheet in sheets if sheet.start] or sheets[:1]
    tables = [
        sheet for sheet in sheets if sheet.width > 1 or sheet.height > _NOTES_HEIGHT
    ] or sheets
    if len(tables) == 1:
        return tables[0]
    tables.sort(key=lambda sheet: -sheet.height * sheet.width)
    listed = ", ".join(f"{sheet.name!r} ({sheet.height:,} rows)" for sheet in tables[:20])
    raise in_doubt(
        f"{origin} has data on more than one sheet: {listed}.",
        *(
            Advice(f"To read {sheet.name!r}", {"sheet": sheet.name})
            for sheet in tables[:_SHEETS_OFFERED]
        ),
    )
