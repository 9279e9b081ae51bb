"""Compares the input with the resource's rows, so that only the differences are sent.

CKAN has no transaction across calls. But a load that starts from what is there can be stopped
anywhere and done again, and needs no marker column to find the rows that must go.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import polars as pl

from clearwell.connectors.ckan.fields import Field
from clearwell.connectors.ckan.resource import ROW_ID, Resource
from clearwell.tables import names

_HASH = "_hash"
_COPY = "_copy"
_VALUES_IN_FILTER = 2000
_SECONDS = len("2024-01-31 23:59:59")


@dataclass(frozen=True)
class Difference:
    """Which of the input's rows are new or changed, and the ids of the rows that it lacks."""

    new: pl.Series
    changed: pl.Series
    absent: pl.Series

    @classmethod
    def all_new(cls, rows: int, absent: pl.Series | None = None) -> Difference:
        """That of an input which is not compared at all."""
        new = pl.repeat(True, rows, eager=True)
        return cls(new, ~new, pl.Series(dtype=pl.Int64) if absent is None else absent)


class Comparison:
    """Keeps of each row its key, its timestamps, and a hash of the rest."""

    def __init__(self, fields: Sequence[Field], key: Sequence[str]) -> None:
        self._fields, self._key = fields, list(key)
        self._whole = [each.name for each in fields if each.name in key or each.is_blurred]
        schema = {**dict.fromkeys(self._whole, pl.String()), _HASH: pl.UInt64()}
        self._none = pl.DataFrame(schema=schema)

    def digest(self, rows: pl.DataFrame, *, searched: bool = False) -> pl.DataFrame:
        """What is kept of `rows`, which are text. A field that they lack is null."""
        nulls = pl.Series(dtype=pl.String).clear(rows.height)
        cells = pl.DataFrame(
            each.comparable(rows.get_column(each.name, default=nulls), searched=searched).alias(
                each.name
            )
            for each in self._fields
        )
        rest = cells.drop([each.name for each in self._fields if each.name in self._whole])
        hashes = rest.hash_rows() if rest.width else pl.zeros(rows.height, pl.UInt64, eager=True)
        return pl.DataFrame([*(cells[name] for name in self._whole), hashes.alias(_HASH)])

    def against(
        self,
        resource: Resource,
        digests: Iterable[pl.DataFrame],
        spared: pl.DataFrame | None = None,
        start: int = 0,
    ) -> Difference:
        """How the input differs from the rows from `start` on. `spared` keys are never absent."""
        ours = pl.concat([self._none, *digests])
        stored = [each.name for each in self._fields if not each.new]
        theirs = pl.concat(
            [
                self._none.with_columns(pl.Series(ROW_ID, dtype=pl.Int64)),
                *(
                    self.digest(page, searched=True).with_columns(page[ROW_ID])
                    for page in resource.pages(stored, start)
                ),
            ]
        )
        for field in self._fields:
            if field.is_blurred and theirs[field.name].count():
                wanted = [each[field.name] for each in (ours, spared) if _has(each, field)]  # type: ignore[index]
                theirs = _sharpened(resource, theirs, field, pl.concat(wanted))
        return self._match(ours, theirs, spared)

    def _match(
        self, ours: pl.DataFrame, theirs: pl.DataFrame, spared: pl.DataFrame | None
    ) -> Difference:
        # Plain names, since a field's may look like a pattern to Polars.
        plain = {name: f"c{index}" for index, name in enumerate(ours.columns)}
        ours, theirs = ours.rename(plain), theirs.rename(plain)
        everything, key = list(plain.values()), [plain[name] for name in self._key]
        if not key:  # then a row is known by all its values, and by which copy of them it is
            copy = pl.int_range(pl.len()).over(everything).alias(_COPY)
            ours, theirs = ours.with_columns(copy), theirs.with_columns(copy)
            key = [*everything, _COPY]
        both = ours.join(theirs, on=key, how="left", nulls_equal=True, maintain_order="left")
        others = [name for name in everything if name not in key]
        differs = [pl.col(name).ne_missing(pl.col(f"{name}_right")) for name in others]
        new = pl.col(ROW_ID).is_null()
        found = both.select(new=new, changed=~new & pl.any_horizontal(False, *differs))
        absent = theirs.join(ours, on=key, how="anti", nulls_equal=True)
        if spared is not None:
            absent = absent.join(spared.rename(plain, strict=False), on=key, how="anti")
        return Difference(found["new"], found["changed"], absent[ROW_ID].sort())


def _has(rows: pl.DataFrame | None, field: Field) -> bool:
    return rows is not None and field.name in rows.columns


def _sharpened(
    resource: Resource, theirs: pl.DataFrame, field: Field, ours: pl.Series
) -> pl.DataFrame:
    """`theirs` with the exact value of each timestamp that is one of `ours`, and a mark for others.

    A search cuts the fraction off a timestamp, but its filter is exact. So if a filter has just
    one value in each second, the second of a row that it finds tells that row's whole value.
    """
    second = pl.col("exact").str.head(_SECONDS)
    asked = ours.drop_nulls().unique().to_frame("exact").with_columns(second=second)
    asked = asked.filter(pl.col("second").is_in(theirs[field.name].str.head(_SECONDS).implode()))
    found = [pl.DataFrame(schema={ROW_ID: pl.Int64, "exact": pl.String})]
    for _, values in asked.group_by(turn=pl.int_range(pl.len()).over("second")):
        for some in values.iter_slices(_VALUES_IN_FILTER):
            for page in resource.pages([field.name], filters={field.name: some["exact"].to_list()}):
                shown = field.comparable(page[field.name], searched=True).str.head(_SECONDS)
                rows = pl.DataFrame({ROW_ID: page[ROW_ID], "second": shown})
                found.append(rows.join(some, on="second").select(ROW_ID, "exact"))
    ids = theirs.select(ROW_ID).join(pl.concat(found), ROW_ID, "left", maintain_order="left")
    exact = pl.when(names.column(field.name).is_not_null()).then(ids["exact"].fill_null("other"))
    return theirs.with_columns(exact.alias(field.name))
