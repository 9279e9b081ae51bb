"""A source's options for loading only what is new: a cursor, or `skip_unchanged`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, NotRequired, TypedDict

from clearwell.common.durations import duration
from clearwell.common.errors import DefinitionError
from clearwell.common.options import NamedColumn, column_name, column_names, listed, refuse_unknown


class CursorOptions(TypedDict):
    """Say how a source's new rows are told from its old ones, as `cursor=`.

    Attributes:
        column: The column that only rises: its name, a dotted path into a nested value, or a
            declared column that reads it.
        initial: The value to start from. Rows below it are never loaded.
        key: The columns that identify a row, by which an edited row is told from a new one.
        per: The run's variables for whose every value there is a watermark of its own.
    """

    column: str | NamedColumn
    initial: NotRequired[Any]
    key: NotRequired[str | Sequence[str]]
    per: NotRequired[str | Sequence[str]]


Cursor = str | NamedColumn | CursorOptions
"""What `cursor=` takes: a column's name, a declared column, or a dict of `CursorOptions`."""
Lookback = str | float | timedelta
"""What `lookback=` takes: a length of time such as "3d", or a number for a numeric cursor."""


@dataclass(frozen=True)
class IncrementalOptions:
    """Tell the engine how to pick a source's new rows. The source need only hold this.

    Attributes:
        cursor: The column that only rises, if there is one.
        lookback: How far below the watermark to look for late rows, if not the default.
        skip_unchanged: Whether to skip a run whose input and code are as last loaded.
        initial: The cursor value to start from.
        key: The columns that identify a row.
        per: The run's variables for whose every value there is a watermark of its own.
    """

    cursor: str | NamedColumn | None = None
    lookback: timedelta | float | None = None
    skip_unchanged: bool = False
    initial: Any = None
    key: tuple[str, ...] = ()
    per: tuple[str, ...] | None = None

    @classmethod
    def of(
        cls,
        cursor: Cursor | None = None,
        lookback: Lookback | None = None,
        skip_unchanged: bool = False,
    ) -> IncrementalOptions:
        """Check the three options as a user gave them.

        Args:
            cursor: The column by which later runs take only the new rows, or `CursorOptions`.
            lookback: How far below the watermark to look for late rows, in place of the default: a
                length of time such as "3d", or a number for a numeric cursor.
            skip_unchanged: Whether to skip a run whose input and code are as last loaded.
        """
        given: Mapping[str, Any] = cursor if isinstance(cursor, Mapping) else {"column": cursor}
        refuse_unknown("cursor", given, CursorOptions.__annotations__)
        column = given.get("column", "")
        if column is not None and not column_name(column):
            raise DefinitionError("cursor needs the name of a column that only ever rises.")
        if lookback is not None and column is None:
            raise DefinitionError("lookback needs cursor=, the column to look back on.")
        if not isinstance(skip_unchanged, bool):
            raise DefinitionError(f"skip_unchanged is True or False, not {skip_unchanged!r}.")
        return cls(
            column,
            None if lookback is None else _distance(lookback),
            skip_unchanged,
            given.get("initial"),
            tuple(column_names(given.get("key"))),
            tuple(listed(given["per"])) if "per" in given else None,
        )

    def __bool__(self) -> bool:
        return self.cursor is not None or self.skip_unchanged

    @property
    def column(self) -> str | None:
        """The cursor column's name."""
        return None if self.cursor is None else column_name(self.cursor)


def _distance(lookback: Lookback) -> timedelta | float:
    if isinstance(lookback, str) and lookback.isdecimal():  # as a command line gives it
        return int(lookback)
    if isinstance(lookback, int | float) and not isinstance(lookback, bool) and lookback >= 0:
        return lookback
    return duration("lookback", lookback)
