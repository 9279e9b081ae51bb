"""Reads Excel 2003's XML Spreadsheet format. A row's line is its number in the sheet."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, time
from typing import Any
from xml.etree.ElementTree import Element

from clearwell.connectors import Batch, ReadContext, SourceError
from clearwell.connectors.files.markup.decoding import text_chunks
from clearwell.connectors.files.markup.sheets import Sheet, sheet_batches
from clearwell.connectors.files.markup.xml_stream import Path, XmlStream, local_name
from clearwell.connectors.files.options import Options
from clearwell.connectors.files.unpacking import Part
from clearwell.tables.values import EXACT_IN_FLOAT

_ROW = ("Workbook", "Worksheet", "Table", "Row")
_VISIBILITY = ("Workbook", "Worksheet", "WorksheetOptions", "Visible")
_DAY_OF_TIMES = date(1899, 12, 31)  # Excel's date for a cell that has only a time
_LARGEST_INDEX = 1 << 31


def read_spreadsheet_xml(part: Part, options: Options, context: ReadContext) -> Iterator[Batch]:
    """Yield the rows of the sheet that is named, or else of the only one that holds a table."""
    origin, stream = part.origin, XmlStream(text_chunks(part, options.encoding), part.origin)
    sheets: dict[Element, Sheet] = {}
    last_rows: dict[Element, int] = {}

    def sheet_of(worksheet: Element) -> Sheet:
        if worksheet not in sheets:
            sheets[worksheet] = Sheet(origin, _attributes(worksheet).get("Name", ""))
        return sheets[worksheet]

    def is_wanted(path: Path) -> bool:
        return path in (_ROW, _VISIBILITY)

    order: list[Element] = []

    def note_sheet(element: Element, path: Path) -> None:
        if path == _ROW[:2]:
            order.append(element)

    for taken in stream.elements(is_wanted, note_sheet):
        for element, line, path, (_, _, worksheet, *_) in taken:
            sheet = sheet_of(worksheet)
            if path == _VISIBILITY:
                sheet.is_shown = element.text == "SheetVisible"
                continue
            try:
                own = _attributes(element)
                number = _next_index(own, last_rows.get(worksheet, 0))
                last_rows[worksheet] = number + _count(own.get("Span"))
                sheet.add(number, _cells(element), len(element))
            except ValueError:
                problem = f"{origin} line {line} has a row or cell whose place is not valid."
                raise SourceError(f"{problem} Fix it there.", code="damaged_file") from None
    if not order:
        raise SourceError(f"{origin} is a workbook with no sheet.", code="no_such_sheet")
    return sheet_batches(list(map(sheet_of, order)), "sheet", options, context)


def _attributes(element: Element) -> dict[str, str]:
    return {local_name(name): value for name, value in element.items()}


def _count(text: str | None) -> int:
    count = int(text or 0)
    if not 0 <= count < _LARGEST_INDEX:
        raise ValueError
    return count


def _next_index(attributes: dict[str, str], last: int) -> int:
    """Return the number of a row or cell, which states it only if some before it are left out."""
    index = _count(attributes.get("Index")) or last + 1
    if index <= last:
        raise ValueError
    return index


def _cells(row: Element) -> dict[int, Any]:
    cells, column = {}, 0
    for cell in row:
        if not cell.tag.endswith("Cell"):
            continue
        own = _attributes(cell) if cell.keys() else {}
        column = _next_index(own, column) if own else column + 1
        data = next((child for child in cell if child.tag.endswith("Data")), None)
        if data is not None and (text := "".join(data.itertext()) if len(data) else data.text):
            cells[column - 1] = _value(text, data.get("ss:Type") or _attributes(data).get("Type"))
        elif data is None and "Formula" in own:  # it has no saved result
            cells[column - 1] = own["Formula"]
        column += _count(own.get("MergeAcross")) if own else 0
    return cells


def _value(text: str, kind: str | None) -> Any:
    """Type a cell as a workbook's would be. One that is not what it claims to be stays text."""
    if kind == "String":
        return text
    with suppress(ValueError, KeyError):
        if kind == "Number":
            number = float(text)
            return (
                int(text)
                if abs(number) >= EXACT_IN_FLOAT and text.lstrip("-").isdecimal()
                else number
            )
        if kind == "Boolean":
            return {"0": False, "1": True}[text.strip()]
        if kind == "DateTime":
            moment = datetime.fromisoformat(text.strip())
            if moment.date() == _DAY_OF_TIMES:
                return moment.time()
            return moment.date() if moment.time() == time() else moment
    return text
