"""Extra sources and outputs: named tables that Python steps see as a list or a dict."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from typing import Any

import polars as pl

from clearwell.common.errors import DefinitionError, SourceError
from clearwell.common.options import OneOrMany
from clearwell.tables.identity import data_columns
from clearwell.tables.names import fold
from clearwell.tables.values import Row, to_rows, to_values


class Extra(ABC):
    """A named table beside the main flow. `data` is its content, or what an output starts with."""

    def __init__(self, name: str, data: object = None) -> None:
        self.name = name
        self.data: Any = data

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    def fresh(self) -> Any:
        """A run's own copy of `data`."""
        return self.empty() if self.data is None else copy.deepcopy(self.data)

    @abstractmethod
    def empty(self) -> Any:
        """What steps see of a table with no rows."""

    @abstractmethod
    def from_table(self, table: pl.DataFrame) -> Any:
        """What steps see of `table`."""

    @abstractmethod
    def to_records(self, content: Any) -> list[Row]:
        """The rows of the table that `content` stands for."""


ExtraNames = OneOrMany[str | Extra]
"""One extra source or output, or a list of them, each given by its name or by its declaration."""


class ExtraRecords(Extra):
    """Declare an extra source or output that steps see as a list of dicts.

    An item that is not a dict is saved in a column called `value`.

    Args:
        name: The name of the table, and of the step's parameter that receives it.
        data: The records of a source or the path to read them from, or the records that an output
            starts with.
    """

    def empty(self) -> list[Row]:
        return []

    def from_table(self, table: pl.DataFrame) -> list[Row]:
        return to_rows(table)

    def to_records(self, content: Any) -> list[Row]:
        if isinstance(content, dict | str):
            raise DefinitionError(
                f"The data of {self!r} must be a list. For a dict, use ExtraMapping."
            )
        return [record if isinstance(record, dict) else {"value": record} for record in content]


class ExtraMapping(Extra):
    """Declare an extra source or output that steps see as a dict.

    As a table, it has the columns `key` and `value`.

    Args:
        name: The name of the table, and of the step's parameter that receives it.
        data: The dict of a source or the path to read it from, or the dict that an output starts
            with.
    """

    def empty(self) -> dict[Any, Any]:
        return {}

    def from_table(self, table: pl.DataFrame) -> dict[Any, Any]:
        if table.is_empty():
            return {}
        names = {fold(name): name for name in data_columns(table.columns)}
        if not {"key", "value"} <= set(names):
            raise SourceError(
                f"{self!r} needs the columns 'key' and 'value', and has {list(names.values())}."
            )
        mapping: dict[Any, Any] = {}
        keys, values = to_values(table[names["key"]]), to_values(table[names["value"]])
        for key, value in zip(keys, values, strict=True):
            if mapping.setdefault(tuple(key) if isinstance(key, list) else key, value) != value:
                raise SourceError(f"{self!r} has two values for the key {key!r}. Remove one.")
        return mapping

    def to_records(self, content: Any) -> list[Row]:
        if not hasattr(content, "items"):
            raise DefinitionError(
                f"The data of {self!r} must be a dict. For a list, use ExtraRecords."
            )
        return [{"key": key, "value": value} for key, value in content.items()]
