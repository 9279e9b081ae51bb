"""Hashes of rows that can be stored: unlike Polars' own, they outlast an upgrade."""

from __future__ import annotations

import polars as pl
import xxhash

from clearwell.tables.values import to_text


def row_hashes(rows: pl.DataFrame) -> list[int]:
    """A 64-bit hash of each row's values.

    What varies between readings of the same record plays no part: the order of the columns, a
    column that is absent in place of null, and `1` that a neighbour has made `1.0`.
    """
    cells = []
    for name in sorted(rows.columns):
        text = to_text(rows[name])
        if not (rows[name].dtype == pl.String or rows[name].dtype.is_integer()):
            text = text.str.replace(r"^(-?\d+)(?:\.0+|(\.\d*[1-9])0*)$", "${1}${2}")
        cells.append(pl.lit(f"{name}\x1e") + pl.lit(text))
    if not cells or rows.is_empty():
        return [0] * rows.height
    texts = pl.select(pl.concat_str(cells, separator="\x1f", ignore_nulls=True).cast(pl.Binary))
    return list(map(xxhash.xxh3_64_intdigest, texts[:, 0].to_list()))
