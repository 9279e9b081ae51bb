"""Rows together with the text that they were parsed from.

Keeping that text costs a tenth of encoding the rows again, so a source's checkpoint does. Only
text that is known to be regular comes here. The notations are a stored format.
"""

from __future__ import annotations

import glob
from pathlib import Path
from typing import NamedTuple

import msgspec
import polars as pl

JSON_TYPES: dict[str, pl.DataType] = {
    "null": pl.Null(),
    "boolean": pl.Boolean(),
    "integer": pl.Int64(),
    "float": pl.Float64(),
    "text": pl.String(),
}


class CsvText(msgspec.Struct, frozen=True, tag="csv"):
    """Full records in UTF-8, under a header of one line. Every column is text."""

    delimiter: str
    quoted_empty_is_null: bool = False
    names: tuple[str, ...] = ()
    """What the columns are called, in place of the header."""

    def scan(self, text: bytes | list[Path], *, ragged: bool = False) -> pl.LazyFrame:
        """The rows. `ragged` cuts off the cells beyond the header."""
        return pl.scan_csv(
            text,
            separator=self.delimiter,
            infer_schema=False,
            new_columns=self.names or None,
            quote_char=None if isinstance(text, bytes) and b'"' not in text else '"',
            null_values="" if self.quoted_empty_is_null else None,
            truncate_ragged_lines=ragged,
            glob=False,
        )


class JsonLinesText(msgspec.Struct, frozen=True, tag="jsonl"):
    """One flat object on each line."""

    keys: tuple[tuple[str, str], ...]
    """Each key, with its type's name in `JSON_TYPES`."""

    def scan(self, text: bytes | list[Path]) -> pl.LazyFrame:
        """The rows, with a column for each key."""
        schema = {key: JSON_TYPES[kind] for key, kind in self.keys}
        if isinstance(text, bytes):
            return pl.scan_ndjson(text, schema=schema)
        # This reader always takes a path for a pattern.
        return pl.scan_ndjson([glob.escape(str(path)) for path in text], schema=schema)


Notation = CsvText | JsonLinesText


class Verbatim(NamedTuple):
    """`text` in `notation` gives `rows`."""

    rows: pl.DataFrame
    text: bytes
    notation: Notation

    @classmethod
    def parsed(cls, text: bytes, notation: Notation) -> Verbatim:
        """`text` with its rows."""
        return cls(notation.scan(text).collect(), text, notation)
