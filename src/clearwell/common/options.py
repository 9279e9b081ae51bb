"""Checks on what users pass to constructors, with the nearest valid name for a slip."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Collection, Iterable, Sequence, Set
from typing import Any, ParamSpec, Protocol, TypeAlias, TypeVar, runtime_checkable
from zoneinfo import ZoneInfo, available_timezones

from clearwell.common.errors import DefinitionError, suggest
from clearwell.common.events import KIND_OF_POLICY, Policy

P = ParamSpec("P")
R = TypeVar("R")
Choice = TypeVar("Choice", bound=str)
Item = TypeVar("Item")

OneOrMany: TypeAlias = Item | Sequence[Item] | Set[Item]
"""One value, or a list, tuple or set of them."""


def named_options(function: Callable[P, R]) -> Callable[P, R]:
    """Make `function` answer an unknown keyword with the nearest option that it has.

    A class may say in `_ABSENT_OPTIONS` why it lacks an option that users would expect.
    """
    own = _keywords(function)

    @functools.wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> R:
        if unknown := next((name for name in kwargs if name not in own), None):
            owner, valid = function.__name__, own
            if owner == "__init__":
                kind = type(args[0])
                owner = kind.__name__
                if reason := getattr(kind, "_ABSENT_OPTIONS", {}).get(unknown):
                    raise DefinitionError(f"{owner} has no option {unknown!r}, {reason}")
                valid = [*own, *_keywords(kind.__init__)]  # a subclass may add options
            raise _no_such_option(owner, unknown, valid)
        return function(*args, **kwargs)

    return checked


def refuse_unknown(owner: str, given: Iterable[str], valid: Collection[str]) -> None:
    """Raise `DefinitionError` for the first of the `given` options that is not `valid`."""
    for name in given:
        if name not in valid:
            raise _no_such_option(owner, name, valid)


def _no_such_option(owner: str, name: str, valid: Collection[str]) -> DefinitionError:
    return DefinitionError(f"{owner} has no option {name!r}. {suggest(name, valid)}")


def _keywords(function: Callable[..., Any]) -> list[str]:
    return [
        name
        for name, parameter in inspect.signature(function).parameters.items()
        if name != "self"
        and parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
    ]


def one_of(option: str, value: object, choices: Collection[Choice]) -> Choice:
    """`value`, which must be one of `choices`."""
    for choice in choices:
        if value == choice:
            return choice
    raise DefinitionError(f"{option} cannot be {value!r}. {suggest(value, choices)}")


def whole_number(option: str, value: object, least: int = 1) -> int:
    """`value`, which must be an integer from `least` up."""
    if type(value) is not int or value < least:
        raise DefinitionError(f"{option} is a whole number from {least} up, not {value!r}.")
    return value


def time_zone(option: str, name: object) -> ZoneInfo:
    """The zone of this name."""
    try:
        return ZoneInfo(str(name))
    except (KeyError, ValueError, OSError):
        hint = suggest(name, sorted(available_timezones()))
        raise DefinitionError(f"{option} cannot be {name!r}. {hint}") from None


def policy(value: str | None) -> Policy | None:
    """An error policy in its short spelling, from either spelling."""
    if value is None:
        return None
    return one_of("An error policy", str(value).removeprefix("ON_ERROR_").lower(), KIND_OF_POLICY)


def listed(value: Any) -> list[Any]:
    """An option that takes nothing, one thing or several, as a list."""
    if value is None:
        return []
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    several = list | tuple | range | type({}.keys()) | type({}.values())
    return list(value) if isinstance(value, several) else [value]


@runtime_checkable
class NamedColumn(Protocol):
    """A declared column, such as an `IntColumn`, where it stands for its name."""

    name: str
    on_error: Any


ColumnNames = str | NamedColumn | Sequence[str | NamedColumn] | None
"""A column or a list of them, each given by its name or by its declaration."""


def column_name(column: str | NamedColumn) -> str:
    """Return the name of a column that was given by name or by its declaration."""
    if isinstance(column, str):
        return column
    if not isinstance(column, NamedColumn):
        raise DefinitionError(f"Expected a column or its name, not {column!r}.")
    return column.name


def column_names(columns: Any) -> list[str]:
    """List the names in an option that takes no column, one or several. Each comes once."""
    return list(dict.fromkeys(map(column_name, listed(columns))))
