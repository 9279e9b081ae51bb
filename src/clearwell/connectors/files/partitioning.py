"""Partition columns, which Hive, Spark and DuckDB keep in folder names such as `year=2024/`."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from urllib.parse import unquote

import polars as pl

from clearwell.connectors import Batch
from clearwell.tables.identity import numbers
from clearwell.tables.names import fold, usable

_NULL = "__HIVE_DEFAULT_PARTITION__"


def in_path(path: str) -> dict[str, str | None]:
    """Return the columns that the folders of a relative path give, with the text of each."""
    if "=" not in path:
        return {}
    pairs = (folder.partition("=") for folder in path.split("/")[:-1])
    return {
        usable(unquote(name)): None if value == _NULL else unquote(value)
        for name, equals, value in pairs
        if name and equals
    }


class PartitionColumns:
    """Adds to each row the columns that its file's folders give.

    A column is an integer or a date if that gives back the text of all its folders. So `007` stays
    text.

    Args:
        by_origin: What `in_path` gave for each file.
    """

    def __init__(self, by_origin: Mapping[str, Mapping[str, str | None]]) -> None:
        self._index = {origin: index for index, origin in enumerate(by_origin)}
        names = dict.fromkeys(name for partition in by_origin.values() for name in partition)
        self._columns = [
            _typed(pl.Series(name, [values.get(name) for values in by_origin.values()], pl.String))
            for name in names
        ]

    def __bool__(self) -> bool:
        return bool(self._columns)

    def only(self, origins: Sequence[str]) -> PartitionColumns:
        """Make a copy for some of the files, whose columns keep the types that all have given."""
        some = copy.copy(self)
        some._index = {origin: index for index, origin in enumerate(origins)}
        some._columns = [values[[self._index[o] for o in origins]] for values in self._columns]
        return some

    def also_call(self, origin: str, member: str) -> None:
        """Let a member of an archive have the archive's columns."""
        self._index[member] = self._index[origin]

    def added_to(self, batch: Batch) -> pl.DataFrame:
        """Return the batch's rows with those partition columns that their file does not store."""
        if isinstance(batch.origin, str):
            files = numbers(0, batch.rows.height) * 0 + self._index[batch.origin]
        else:
            files = batch.origin.replace_strict(self._index)
        stored = set(map(fold, batch.rows.columns))
        lacking = (values for values in self._columns if fold(values.name) not in stored)
        return batch.rows.with_columns(values.gather(files) for values in lacking)


def _typed(texts: pl.Series) -> pl.Series:
    for typed in (texts.cast(pl.Int64, strict=False), texts.str.to_date("%Y-%m-%d", strict=False)):
        if typed.cast(pl.String).equals(texts) and texts.count():
            return typed
    return texts
