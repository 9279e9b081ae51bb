"""Judges a last line that has no line break, which may be whole or may have been cut."""

from __future__ import annotations

from clearwell.connectors import Advice, SourceError
from clearwell.connectors.files.csv import dialect
from clearwell.connectors.files.csv.blocks import Parser
from clearwell.connectors.files.csv.segments import Segment
from clearwell.connectors.files.layout.footer import Footer
from clearwell.connectors.files.layout.sample import SampleRow, is_figure, is_note
from clearwell.connectors.files.layout.truncation import COMPARED_ROWS, looks_truncated


def refuse_if_truncated(
    origin: str, parser: Parser, segment: Segment, last: SampleRow, footer: Footer, block: bytes
) -> None:
    """Raise `SourceError` if the file ends in mid-row.

    Args:
        origin: What messages call the file.
        parser: The parser, which has seen all of it.
        segment: Its last records.
        last: The very last of those.
        footer: Those that are not data.
        block: Its last bytes.
    """
    layout, line = parser.dialect.layout, parser.line - 1
    options = layout.options
    ending = block[max(block.rfind(b"\n"), block.rfind(b"\r")) + 1 :].decode()
    cells = dialect.cells(ending, parser.dialect.delimiter)
    if not any(cells) or options.skips(line):
        return
    # Other rows that are as short show that its writer leaves cells out.
    short = parser.short_rows
    is_shortest = (
        last.line == line and len(cells) == min(short, default=0) and short[len(cells)] < 2
    )
    is_one_of_several = short.total() > 1
    is_cut = last.line in parser.unclosed or (
        is_shortest and not (is_one_of_several and options.skip_footer == 0)
    )
    if footer.lines and not is_figure(last.filled[0]):
        is_told = isinstance(options.skip_footer, int)
        is_cut &= not is_told and len(footer.lines) == 1 and not is_note(last)
    if is_cut:
        advice = [Advice("If that is a footnote", {"skip_footer": 1})] if footer.kind else []
        if is_shortest and is_one_of_several:
            advice.append(Advice("If it is whole", {"pad_rows": True, "skip_footer": 0}))
        raise SourceError(
            f"{origin} is cut short: it ends in mid-row, on line {line}, with {ending[-40:]!r}. "
            "Fetch it again.",
            code="truncated_file",
            advice=advice,
        )
    is_fault = last.line in segment.faults["line"]
    if is_fault or footer.lines or ending.endswith('"') or options.skip_footer == 0:
        return
    column = segment.rows[-COMPARED_ROWS:, parser.dialect.width - 1]
    *above, last_cell = column.str.strip_chars().fill_null("")
    if looks_truncated(last_cell, above):
        raise SourceError(
            f"{origin} seems cut short: its last line, {line}, has no line break, and ends with "
            f"{ending[-40:]!r}, unlike the rows above. Fetch it again.",
            code="truncated_file",
            advice=[Advice("If it is whole", {"skip_footer": 0})],
        )
