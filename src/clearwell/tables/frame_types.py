"""Types for the frames of other libraries, which hold whether or not those are installed."""

from __future__ import annotations

from typing import Protocol


class HasShape(Protocol):
    """A table in memory, such as a pandas or Polars frame or an Arrow table."""

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of its rows and columns."""


class ArrowStream(Protocol):
    """Anything that gives its rows as an Arrow stream, such as a DuckDB relation."""

    def __arrow_c_stream__(self) -> object: ...


Frame = HasShape | ArrowStream
"""A pandas, Polars or Arrow table."""
