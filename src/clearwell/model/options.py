"""Checks on what users pass to constructors, with the nearest valid name for a slip."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Collection
from typing import Any, ParamSpec, TypeVar

from clearwell.errors import PhaserError, suggest
from clearwell.events import KIND_OF_POLICY, Policy

P = ParamSpec("P")
R = TypeVar("R")
Choice = TypeVar("Choice", bound=str)


def named_options(function: Callable[P, R]) -> Callable[P, R]:
    """Make `function` answer an unknown keyword with the nearest option that it has."""
    own = _keywords(function)

    @functools.wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> R:
        if unknown := next((name for name in kwargs if name not in own), None):
            owner, valid = function.__name__, own
            if owner == "__init__":
                kind = type(args[0])
                owner = kind.__name__
                valid = [name for base in kind.__mro__ for name in _keywords(base.__init__)]  # type: ignore[misc]
            raise PhaserError(f"{owner} has no option {unknown!r}. {suggest(unknown, valid)}")
        return function(*args, **kwargs)

    return checked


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
    raise PhaserError(f"{option} cannot be {value!r}. {suggest(value, choices)}")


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
