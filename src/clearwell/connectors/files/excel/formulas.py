"""Formulas that an xlsx file holds without a result, as libraries write them.

calamine gives such a cell as empty, which would pass for a missing value.
"""

from __future__ import annotations

import re
from html import unescape
from pathlib import Path, PurePosixPath
from typing import Any
from xml.etree.ElementTree import fromstring
from zipfile import ZipFile

# With t="str", an empty value is the result.
_NO_RESULT = re.compile(
    rb'<c r="([A-Z]+)([0-9]+)"(?![^>]*t="str")[^>]*><f\b[^>]*?(?:/>|>([^<]*)</f>)'
    rb"(?:<v ?/>|<v></v>)?</c>"
)


def column_number(letters: bytes) -> int:
    """1 for A, and 27 for AA."""
    return sum((letter - 64) * 26**at for at, letter in enumerate(reversed(letters)))


def without_result(path: Path, sheet: str) -> dict[tuple[int, int], str]:
    """Each such formula of a sheet, by its row and column, counted from 0."""
    with ZipFile(path) as archive:
        sheets = fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        found = next(each for each in sheets if each.get("name") == sheet)
        link = next(value for key, value in found.items() if key.endswith("}id"))
        links = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
        xml = archive.read(str(PurePosixPath("/xl", target)).lstrip("/"))
    return {
        (int(row) - 1, column_number(column) - 1): "=" + unescape(formula.decode())
        for column, row, formula in _NO_RESULT.findall(xml)
    }


def may_lack_results(xml: bytes) -> bool:
    """A quick look at a piece of a sheet."""
    return (b"</f>" in xml) and _NO_RESULT.search(xml) is not None


def filled_in(
    cells: list[list[Any]], start: tuple[int, int], formulas: dict[tuple[int, int], str]
) -> list[list[Any]]:
    """The sheet from A1, given its `cells` from `start`, with `formulas` as text."""
    top, left = start
    height = max(top + len(cells), *(row + 1 for row, _ in formulas))
    width = max(left + len(cells[0]) if cells else 0, *(column + 1 for _, column in formulas))
    grid: list[list[Any]] = [[None] * width for _ in range(height)]
    for row, values in enumerate(cells, top):
        grid[row][left : left + len(values)] = values
    for (row, column), formula in formulas.items():
        grid[row][column] = formula
    return grid
