"""Writes batches as CSV, JSON and JSON Lines."""

from __future__ import annotations

import codecs
import io
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import IO

import polars as pl

from clearwell.connectors import Advice, TargetError
from clearwell.tables import json
from clearwell.tables.values import to_text

_FORMULA = r"'*[=+\-@\t\r]"
_NUMBER = r"^[+-][0-9][0-9.,]*$"


def write_encoded(pieces: Iterator[bytes], file: IO[bytes], name: str, encoding: str) -> None:
    """Write pieces of UTF-8 text in `encoding`."""
    try:
        if codecs.lookup(encoding).name != "utf-8":
            pieces = codecs.iterencode(map(bytes.decode, pieces), encoding)
        file.writelines(pieces)
    except UnicodeEncodeError as error:
        raise TargetError(
            f"{name} cannot hold {error.object[error.start]!r} in {encoding}.",
            code="unencodable_text",
            advice=[Advice("To write any character", {"encoding": "utf-8"})],
        ) from None


def unguarded(rows: pl.DataFrame) -> pl.DataFrame:
    """Take away the `'` that `guarded` put before a cell."""
    rows = rows.with_columns(pl.col(pl.String).str.replace(f"^'({_FORMULA})", "${1}"))
    rows.columns = pl.Series(rows.columns).str.replace(f"^'({_FORMULA})", "${1}").to_list()
    return rows


def guarded(rows: pl.DataFrame) -> pl.DataFrame:
    """Put a `'` before each cell that a spreadsheet would take for a formula."""

    def guard(text: pl.Expr) -> pl.Expr:
        risky = text.str.contains(f"^{_FORMULA}") & ~text.str.contains(_NUMBER)
        return pl.when(risky).then("'" + text).otherwise(text)

    rows = pl.DataFrame([_flat(values) for values in rows.get_columns()])
    rows = rows.with_columns(guard(pl.col(pl.String)).name.keep())
    rows.columns = pl.select(guard(pl.lit(pl.Series(rows.columns))))[:, 0].to_list()
    return rows


def csv_pieces(batches: Iterator[pl.DataFrame], delimiter: str, *, header: bool) -> Iterator[bytes]:
    """Yield CSV in which a null is an empty cell, empty text is `""` and nested values are JSON."""
    for index, batch in enumerate(batches):
        cells = pl.DataFrame([_flat(values) for values in batch.get_columns()])
        if cells.width:
            yield _written(
                cells.write_csv, include_header=header and not index, separator=delimiter
            )


def json_lines_pieces(batches: Iterator[pl.DataFrame]) -> Iterator[bytes]:
    """Yield one object on each line."""
    return (json_objects(batch) for batch in batches if batch.height)


def json_pieces(batches: Iterator[pl.DataFrame]) -> Iterator[bytes]:
    """Yield an array, with one object on each line."""
    yield b"["
    for index, lines in enumerate(json_lines_pieces(batches)):
        yield b",\n" if index else b"\n"
        yield lines.replace(b"\n", b",\n")[:-2]
    yield b"\n]\n"


def _written(write: Callable[..., object], **options: object) -> bytes:
    write(buffer := io.BytesIO(), **options)
    return buffer.getvalue()


def _flat(values: pl.Series) -> pl.Series:
    dtype = values.dtype
    if dtype == json.JSON:
        texts = values.ext.storage()
        is_text = texts.str.starts_with('"')  # among mixed values, which must not gain quotes
        if not is_text.any():
            return texts
        return texts.set(~is_text, None).str.json_decode(pl.String).zip_with(is_text, texts)
    plain = dtype.is_numeric() or dtype in (pl.String, pl.Boolean, pl.Date)
    return values if plain else to_text(values)


def json_objects(batch: pl.DataFrame) -> bytes:
    """Each row as a JSON object on one line, with its JSON columns nested and not quoted."""
    if not batch.width:
        return b"{}\n" * batch.height
    columns = list(map(_spelt_for_json, batch.get_columns()))
    if not any(map(_is_unquoted, columns)):
        return _written(pl.DataFrame(columns).write_ndjson)
    members = []
    for unquoted, run in groupby(columns, _is_unquoted):
        if unquoted:
            members += [f"{json.dumps(values.name)}:" + _unquoted(values) for values in run]
        else:
            objects = pl.DataFrame(list(run)).to_struct().struct.json_encode()
            members.append(objects.str.slice(1).str.head(-1))  # without the braces
    lines = pl.select("{" + pl.concat_str(members, separator=",") + "}")
    return _written(lines.write_csv, include_header=False, quote_style="never")


def _spelt_for_json(values: pl.Series) -> pl.Series:
    if isinstance(values.dtype, pl.Datetime):
        return to_text(values).str.replace(" ", "T", literal=True)
    return to_text(values) if values.dtype in (pl.Binary, pl.Duration) else values


def _is_unquoted(values: pl.Series) -> bool:
    """Whether Polars would put quotes around what is JSON as it stands."""
    return values.dtype == json.JSON or values.dtype.is_decimal()


def _unquoted(values: pl.Series) -> pl.Series:
    if values.dtype.is_decimal():
        return values.cast(pl.String).fill_null("null")
    # Only white space can hold a line break.
    return values.ext.storage().str.replace_all(r"[\r\n]", " ").fill_null("null")
