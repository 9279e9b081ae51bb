"""Finds stray quotes, such as ditto marks, that pair up and would make one cell of several rows."""

from __future__ import annotations

import polars as pl

from clearwell.connectors.files.csv.dialect import Dialect
from clearwell.connectors.files.layout.screening import NonData
from clearwell.tables.identity import LINE

_WIDEST_LOOKED_AT = 40
_MESSAGE = (
    "has a quote that closes in a later row, and would make one cell of the rows between. "
    'Fix it, or set quoting="none" if quotes are just text in this file'
)


def swallowed_rows(rows: pl.DataFrame, dialect: Dialect, next_line: int) -> NonData:
    """Find the cells that are the rest of their row, any whole rows, and the start of another.

    Args:
        rows: Parsed rows, with their lines as a last column.
        dialect: That of their file.
        next_line: The line after the last of them.
    """
    figures, mark = dialect.layout.figures, pl.escape_regex(dialect.delimiter)
    texts = [position for position in range(dialect.width) if position not in figures]
    if dialect.layout.options.quoting or not (figures and texts) or rows.width > _WIDEST_LOOKED_AT:
        return NonData([], None)
    cell = rf"[^{mark}\r\n]*"
    # Prose, such as an address, has a space after its commas.
    word = cell if dialect.spaced else rf"(?:[^ {mark}\r\n]{cell})?"
    row = [word if index in texts else rf" ?[-+$]?[0-9]{cell}" for index in range(dialect.width)]
    between = rf"(?:\r\n?|\n)(?:(?:{mark.join([cell] * len(row))})?(?:\r\n?|\n))*"
    spanning = rows.lazy().filter(pl.col(LINE).shift(-1, fill_value=next_line) > pl.col(LINE) + 1)
    swallows = (
        pl.nth(position).str.contains(
            rf"\A{mark.join(row[position:])}{between}{mark.join(row[: position + 1])}\z"
        )
        for position in texts
    )
    lines = spanning.filter(pl.any_horizontal(swallows)).select(LINE).collect()[LINE]
    return NonData(lines.to_list(), _MESSAGE)
