"""A load's rows as the text that the portal takes, or the reason why one cannot be."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from clearwell.common.wording import shortened
from clearwell.connectors import RowRefused
from clearwell.connectors.ckan.fields import Field
from clearwell.tables import json
from clearwell.tables.values import to_text


def written(fields: Sequence[Field], batch: pl.DataFrame, start: int) -> pl.DataFrame:
    """Put `batch`, which follows `start` rows, in these fields. One that it lacks is null."""
    columns = []
    for field in fields:
        if field.source is None:
            columns.append(pl.Series(field.name, dtype=pl.String).clear(batch.height))
            continue
        text, misfits = field.written(batch[field.source])
        for marks, why in misfits:
            index = int(marks.arg_true()[0])
            shown = shortened(to_text(batch[field.source].slice(index, 1))[0])
            raise RowRefused(
                f"Its field {field.name!r} is {field.type}, and {json.dumps(shown)} {why}. "
                "CKAN cannot change a field's type: fix the value, set such rows aside, or load a "
                "new resource with a wider type in fields=.",
                start + index,
            )
        columns.append(text)
    return pl.DataFrame(columns)


def refuse_repeated_keys(keys: pl.DataFrame, key: Sequence[Field]) -> None:
    """The engine has checked only a key that was asked for, and not as the portal reads it."""
    unusable = ~pl.struct(pl.all()).is_first_distinct() | pl.any_horizontal(pl.all().is_null())
    for index in keys.select(unusable)[:, 0].arg_true().head(1):
        raise RowRefused(
            f"Its key, {', '.join(field.name for field in key)}, is empty or is an earlier row's "
            "too. Declare the key's columns, and name them in key=.",
            index,
        )


def as_text(rows: pl.DataFrame | None, key: Sequence[Field]) -> pl.DataFrame | None:
    """Write keys or groups as text, and leave out those that no stored row could have."""
    if rows is None:
        return None
    for field in key:
        while misfits := field.written(rows[str(field.source)])[1]:
            rows = rows.filter(~misfits[0][0].fill_null(False))
    return pl.DataFrame(field.written(rows[str(field.source)])[0] for field in key)
