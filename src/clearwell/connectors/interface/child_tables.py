"""A target's option for loading the arrays in its rows as tables of their own."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NotRequired, TypedDict

from clearwell.common.errors import DefinitionError
from clearwell.common.options import column_names, refuse_unknown, whole_number

DEFAULT_DEPTH = 3


class ChildTableOptions(TypedDict):
    """Say which arrays become tables, as `child_tables=`.

    A path is a column's name, or nested keys joined by `__`.

    Attributes:
        depth: How many levels of arrays become tables. Deeper ones stay JSON.
        names: The table for the array at each path. Such a path is a table at any depth, and even
            in a load that has only single values there.
        keep_json: The paths whose arrays and objects stay in one JSON column.
    """

    depth: NotRequired[int]
    names: NotRequired[Mapping[str, str]]
    keep_json: NotRequired[str | Sequence[str]]


@dataclass(frozen=True)
class ChildTables:
    """Hold the checked `ChildTableOptions` of a target.

    Attributes:
        depth: How many levels of arrays become tables.
        names: The table for the array at each path.
        keep_json: The paths whose arrays and objects stay in one JSON column.
        fetched: The paths that the source fills by calls of their own, as for an API's child
            endpoints.
    """

    depth: int = 0
    names: Mapping[str, str] = field(default_factory=dict)
    keep_json: Sequence[str] = ()
    fetched: Sequence[str] = ()

    @classmethod
    def of(cls, option: bool | int | ChildTableOptions) -> ChildTables:
        """Check the option `child_tables` as a user gave it.

        Args:
            option: True, False, a depth, or a dict of `ChildTableOptions`.
        """
        if isinstance(option, bool):
            return cls(DEFAULT_DEPTH * option)
        given: ChildTableOptions = option if isinstance(option, Mapping) else {"depth": option}
        refuse_unknown("child_tables", given, ChildTableOptions.__annotations__)
        depth, names = given.get("depth", DEFAULT_DEPTH), given.get("names", {})
        whole_number("The depth of child_tables", depth, least=0)
        if not isinstance(names, Mapping) or not all(
            isinstance(name, str) and name for name in (*names, *names.values())
        ):
            raise DefinitionError('names in child_tables is such as {"items": "order_lines"}.')
        return cls(depth, dict(names), column_names(given.get("keep_json")))

    def __bool__(self) -> bool:
        return bool(self.depth or self.names)
