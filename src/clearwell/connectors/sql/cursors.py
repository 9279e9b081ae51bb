"""Turns a cursor's watermark into a condition that an index can serve.

The condition only saves work, since the engine takes out the rows that have been loaded. It may
therefore let too many rows through, and never too few. In doubt there is no condition.
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

import polars as pl

from clearwell.connectors import IncrementalOptions, ReadContext

MOST_OWED_VALUES = 200
"""How many cursor values of rejected rows a query asks for one by one."""

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


class Range(NamedTuple):
    """Describe the cursor values between two bounds, both included.

    Attributes:
        low: The lowest value.
        high: The highest value, or None if the range has no end.
    """

    low: Any
    high: Any = None


class Bindings(dict[str, Any]):
    """Collect the parameters of a condition that is being written."""

    def add(self, value: object) -> str:
        """Keep a value, and return the `:name` that stands for it.

        Args:
            value: The value to bind.
        """
        self[name := f"_cursor_{len(self)}"] = value
        return f":{name}"


def wanted_ranges(context: ReadContext, options: IncrementalOptions) -> list[Range]:
    """List the ranges of cursor values that a reading must give, or none if it must give all."""
    is_plain = isinstance(options.cursor, str)  # a declared column may change what it reads
    if context.since is None:
        if is_plain and context.since_text and _ISO_DATE.match(context.since_text):
            with suppress(ValueError):
                return [Range(datetime.fromisoformat(context.since_text))]
        return []
    if context.watermark is None or not is_plain or len(context.owed_values) > MOST_OWED_VALUES:
        return [Range(context.since)]
    return [*(Range(value, value) for value in context.owed_values), Range(context.watermark)]


def in_column_type(ranges: Sequence[Range], dtype: pl.DataType | None) -> list[Range]:
    """Widen `ranges` to values of the column's own type, or give none if it has no such values."""
    typed = []
    for low, high in ranges:
        bounds = None if dtype is None else _enclosing(low, dtype)
        if bounds is None:
            return []
        typed.append(Range(bounds.low, None if high is None else bounds.high))
    return typed


def between(column: str, bounds: Range, bindings: Bindings) -> str:
    """Write the test that `column` is within `bounds`."""
    if bounds.high is None:
        return f"{column} >= {bindings.add(bounds.low)}"
    return f"{column} BETWEEN {bindings.add(bounds.low)} AND {bindings.add(bounds.high)}"


def _enclosing(value: Any, dtype: pl.DataType) -> Range | None:
    """Find the values of `dtype` that the engine, which rounds the finest ones, reads as this."""
    if isinstance(value, Decimal) and dtype.is_numeric():
        whole = math.floor(value)
        if dtype.is_integer():
            return Range(whole, whole) if abs(whole) < 2**63 else None
        slack = 1 + abs(whole) // 2 ** (22 if dtype == pl.Float32 else 51) * dtype.is_float()
        return Range(whole - slack, whole + slack) if abs(whole) < 2**62 else Range(whole - slack)
    if isinstance(value, datetime):
        if not isinstance(dtype, pl.Datetime) or bool(dtype.time_zone) != bool(value.tzinfo):
            return None
        with suppress(OverflowError):
            value = value.astimezone(UTC) if value.tzinfo else value
            return Range(value, value + timedelta(microseconds=dtype.time_unit == "ns"))
        return None
    return Range(value, value) if isinstance(value, date) and dtype == pl.Date else None
