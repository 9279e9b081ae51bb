"""Finds the columns into which a step has copied sensitive cells, before anything quotes them."""

from __future__ import annotations

from collections.abc import Collection, Iterable

import polars as pl

from clearwell.runs.masking import Mask, Rows, comparable
from clearwell.runs.storage.folder import RunFolder
from clearwell.tables.identity import ID, data_columns
from clearwell.tables.json import JSON
from clearwell.tables.whole import WholeTable

_SHORTEST_PIECE = 5
_UNMISTAKABLE = 8
"""A value this long is not in another cell by chance."""
_MOSTLY = 0.8
_MOST_PIECES = 20_000
_SAMPLE = 200


def carries(cells: pl.Series, secrets: pl.Series) -> bool:
    """Whether `cells` hold `secrets`, row for row. Both are `comparable`."""
    secret, cell = pl.col("secret"), pl.col("cell")
    within = (secret.str.len_chars() >= _SHORTEST_PIECE) & cell.str.contains(secret, literal=True)
    mostly = ((cell == secret) | within).mean() > _MOSTLY
    test = mostly | (within & (secret.str.len_chars() >= _UNMISTAKABLE)).any()
    return bool(pl.DataFrame({"secret": secrets, "cell": cells}).select(test).item())


class Copies:
    """Follows one step, which reads `tables` too, and may change the columns `settable`, or any."""

    def __init__(
        self,
        folder: RunFolder,
        mask: Mask,
        tables: Iterable[WholeTable] = (),
        settable: Collection[str] | None = None,
    ) -> None:
        self._folder, self._mask = folder, mask
        self._tables = list(tables)
        self._settable = settable
        self._secrets: _Secrets | None = None

    def follow(self, before: Rows, after: pl.DataFrame) -> None:
        """Hide the columns of `after` that hold a sensitive value. It was made of `before`."""
        if not self._mask or after.is_empty():
            return
        given = [] if before is None else before.lazy().collect_schema().names()
        suspects = [
            name
            for name in data_columns(after.columns)
            if not self._mask.hides(name)
            and (name not in given or self._settable is None or name in self._settable)
        ]
        if not suspects:
            return
        by_row = isinstance(before, pl.DataFrame)
        if self._secrets is None:
            self._secrets = _Secrets(self._mask, [*self._tables, None if by_row else before])
        found = {name for name in suspects if self._secrets.are_in(after[name], name not in given)}
        if isinstance(before, pl.DataFrame):
            found |= self._from_own_row(before, after, suspects)
        if found:
            self._mask.add(found)
            self._folder.manifest.sensitive = sorted({*self._folder.manifest.sensitive, *found})

    def _from_own_row(
        self, before: pl.DataFrame, after: pl.DataFrame, suspects: list[str]
    ) -> set[str]:
        hidden = list(filter(self._mask.hides, data_columns(before.columns)))
        if not hidden:
            return set()
        if not before[ID].equals(after[ID]):
            at = after[[ID]].with_row_index("new").join(before[[ID]].with_row_index("old"), on=ID)
            before, after = before[at["old"]], after[suspects][at["new"]]
        changed = [
            name for name in suspects if name not in before or not before[name].equals(after[name])
        ]
        secrets = [comparable(before[name]) for name in hidden] if changed else []
        found = set()
        for name in changed:
            cells = comparable(after[name])
            new = cells.ne_missing(comparable(before[name])) if name in before else cells == cells
            if any(carries(cells.filter(new), each.filter(new)) for each in secrets):
                found.add(name)
        return found


class _Secrets:
    """The sensitive values of whole tables, for cells whose own row cannot be told."""

    def __init__(self, mask: Mask, tables: list[Rows]) -> None:
        hashes, pieces = [pl.Series(dtype=pl.UInt64)], pl.Series(dtype=pl.String)
        for cells in (each.drop_nulls().unique() for rows in tables for each in mask.texts(rows)):
            hashes.append(cells.hash())
            long = cells.filter(cells.str.len_chars() >= _UNMISTAKABLE)
            pieces.append(long.head(_MOST_PIECES - len(pieces)))
        self._hashes = pl.concat(hashes, rechunk=True).sort()
        self._pieces = pieces.to_list()

    def are_in(self, values: pl.Series, is_new: bool) -> bool:
        """Whether a column holds them. Short ones count only in a column that `is_new`."""
        if self._hashes.is_empty():
            return False
        is_text = values.dtype in (pl.String, JSON)
        cells = comparable(values if is_text else values.drop_nulls().head(_SAMPLE))
        cells = cells.drop_nulls().unique()
        hashes, sizes = cells.hash(), cells.str.len_chars()
        nearest = self._hashes.search_sorted(hashes).clip(0, len(self._hashes) - 1)
        known = self._hashes.gather(nearest) == hashes
        telling = known if is_new else known & (sizes >= _SHORTEST_PIECE)
        if telling.sum() > _MOSTLY * len(cells):
            return True
        return is_text and (
            (known & (sizes >= _UNMISTAKABLE)).any() or cells.str.contains_any(self._pieces).any()
        )
