"""Reads from the XML of an xlsx file what calamine does not tell, or tells at too high a price."""

from __future__ import annotations

import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from xml.etree.ElementTree import fromstring
from zipfile import ZIP_STORED, ZipFile

import polars as pl

from clearwell.connectors import SourceError
from clearwell.connectors.files.excel import formulas
from clearwell.connectors.files.options import column_letters, column_position
from clearwell.connectors.files.unpacking import open_zip

SPARSE_CELLS = 6_000_000
"""How many cells the rows and columns in use may span, in a sheet where most are empty."""
_XML_BYTES_PER_CELL = 4  # a cell with a value takes over twenty
_ROW = re.compile(rb'(<(?:\w+:)?row\b[^>]*?\br=")([0-9]+)')
_HIDDEN_ROW = re.compile(rb'<(?:\w+:)?row\b(?=[^>]*\bhidden="(?:1|true)")[^>]*?\br="([0-9]+)"')
_CELL = re.compile(rb'(<(?:\w+:)?c\b[^>]*?\br=")([A-Z]+)([0-9]+)')
_EMPTY_ELEMENT = re.compile(rb"<(?:\w+:)?(?:c|row)\b[^>]*/>")


@dataclass
class SheetFacts:
    """What a sheet's XML shows.

    Attributes:
        hidden_lines: The rows that are hidden or filtered out.
        may_lack_results: Whether some formula may have no saved result.
        lines: If the sheet has been compacted, the true line of each of its rows.
        positions: If so, the true position of each of its columns.
    """

    hidden_lines: set[int] = field(default_factory=set)
    may_lack_results: bool = False
    lines: Sequence[int] | None = None
    positions: Sequence[int] | None = None


def scan(path: Path, origin: str, scratch: Path) -> tuple[Path, dict[str, SheetFacts]]:
    """Return the workbook that calamine should open, and the facts about each sheet, by name.

    calamine holds the whole rectangle around a sheet's cells in memory. Where one far cell makes
    that vast, it gets a copy without the empty rows and columns. This also refuses an archive that
    is cut short or unpacks to too much.
    """
    with path.open("rb") as file:
        if file.read(2) != b"PK":
            return path, {}
        archive = open_zip(origin, file)
        facts, compacted = {}, {}
        for name, member in sheet_members(archive).items():
            facts[name], is_sparse = _scan_sheet(archive, member)
            if is_sparse:
                compacted[member] = _compact(archive.read(member), facts[name], origin)
        return (_copy(archive, compacted, scratch) if compacted else path), facts


def sheet_members(archive: ZipFile) -> dict[str, str]:
    """Map the name of each sheet to its XML file. Other kinds of workbook have none."""
    members = set(archive.namelist())
    if not {"xl/workbook.xml", "xl/_rels/workbook.xml.rels"} <= members:
        return {}
    links = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    found = {}
    for sheet in fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
        link = next((value for key, value in sheet.items() if key.endswith("}id")), None)
        member = str(PurePosixPath("/xl", targets.get(link, ""))).lstrip("/")
        if member in members:
            found[sheet.get("name", "")] = member
    return found


def _chunks(archive: ZipFile, member: str) -> Iterator[bytes]:
    """Yield a sheet's XML in pieces that end between rows."""
    rest = b""
    with archive.open(member) as xml:
        while chunk := xml.read(1 << 20):
            end = chunk.rfind(b"row>") + 4 if b"row>" in chunk else len(chunk)
            yield rest + chunk[:end]
            rest = chunk[end:]
    yield rest


def _scan_sheet(archive: ZipFile, member: str) -> tuple[SheetFacts, bool]:
    """Return the facts, and whether the sheet's rectangle is far larger than its content."""
    facts, last_line, width = SheetFacts(), 0, 0
    for chunk in _chunks(archive, member):
        facts.may_lack_results |= formulas.may_lack_results(chunk)
        if b'hidden="1"' in chunk or b'hidden="true"' in chunk:
            facts.hidden_lines.update(map(int, _HIDDEN_ROW.findall(chunk)))
        if (start := chunk.rfind(b"row ")) >= 0 and (row := _ROW.search(chunk, max(start - 9, 0))):
            last_line = max(last_line, int(row[2]))
        # Only a column beyond the widest so far is of interest, and most chunks have none.
        text = pl.Series([chunk.decode("latin-1")])
        if text.str.contains(rf' r="(?:{_beyond(width)})[0-9]').item():
            letters = text.str.extract_all(r' r="[A-Z]{1,3}').explode().unique()
            width = max(width, *(column_position(found[4:]) + 1 for found in letters))
    return facts, _is_sparse(last_line * width, archive.getinfo(member).file_size)


def _beyond(width: int) -> str:
    """Make a pattern for the letters of the columns after the first `width`."""
    last = column_letters(width - 1) if width else ""
    later = [
        f"{last[:index]}[{chr(ord(letter) + 1)}-Z]{'[A-Z]' * (len(last) - index - 1)}"
        for index, letter in enumerate(last)
        if letter != "Z"
    ]
    return "|".join([*later, f"[A-Z]{{{len(last) + 1},}}"])


def _is_sparse(cells: int, xml_bytes: int) -> bool:
    return cells > max(SPARSE_CELLS, xml_bytes // _XML_BYTES_PER_CELL)


def _compact(xml: bytes, facts: SheetFacts, origin: str) -> bytes:
    """Number the rows and columns afresh, and record their true numbers in `facts`."""
    size, xml = len(xml), _EMPTY_ELEMENT.sub(b"", xml)
    lines = sorted({int(row[2]) for row in _ROW.finditer(xml)})
    used = {letters: column_position(letters.decode()) for _, letters, _ in _CELL.findall(xml)}
    # An empty column stays after each, as it may part two tables.
    positions = sorted({position + gap for position in used.values() for gap in (0, 1)})
    if _is_sparse(cells := len(lines) * len(positions), size):
        raise SourceError(
            f"{origin} has a sheet of scattered values that spans {cells:,} cells, and the limit "
            f"is {SPARSE_CELLS:,}. Delete the rows and columns beyond its table.",
            code="over_limit",
        )
    new_line = {line: b"%d" % number for number, line in enumerate(lines, 1)}
    index = {position: number for number, position in enumerate(positions)}
    new_letters = {old: column_letters(index[position]).encode() for old, position in used.items()}
    facts.lines, facts.positions = lines, positions
    xml = _ROW.sub(lambda row: row[1] + new_line[int(row[2])], xml)
    return _CELL.sub(
        lambda cell: cell[1] + new_letters[cell[2]] + new_line.get(int(cell[3]), b""), xml
    )


def _copy(archive: ZipFile, replaced: dict[str, bytes], scratch: Path) -> Path:
    with (
        tempfile.NamedTemporaryFile(dir=scratch, suffix=".xlsx", delete=False) as file,
        ZipFile(file, "w", ZIP_STORED) as copy,
    ):
        for member in dict.fromkeys(archive.namelist()):
            with copy.open(member, "w") as new, archive.open(member) as old:
                if member in replaced:
                    new.write(replaced[member])
                else:
                    shutil.copyfileobj(old, new)
    return Path(file.name)
