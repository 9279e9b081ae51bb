"""Rows that go from one database to another of its kind without being decoded."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from clearwell.common.errors import TargetError


@dataclass(frozen=True)
class EncodedRows:
    """Hold some rows in a database's own format for bulk copies.

    Attributes:
        content: The rows.
        height: How many they are.
        schema: The columns that they would have as a frame.
        types: The database's type for each column, in which its values are encoded.
        open_scales: The decimal columns whose scale is only the largest so far.
    """

    content: bytes | memoryview
    height: int
    schema: pl.Schema
    types: Mapping[str, str]
    open_scales: frozenset[str] = frozenset()

    def estimated_size(self) -> int:
        """Count the bytes that the rows take, as a frame does."""
        return len(self.content)


class EncodingRefused(TargetError):
    """Report that a table needs its values converted, so the engine reads them again as frames.

    Args:
        problem: What is wrong, in full sentences and without credentials.
        transient: Whether trying again, with nothing changed, can help.
        code: A stable name for this kind of problem.
        advice: The ways past the problem.
    """

    code = "encoding_refused"
