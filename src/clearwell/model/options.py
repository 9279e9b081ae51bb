"""Checks on what users pass to constructors, with the nearest valid name for a slip."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable, Collection, Mapping
from datetime import datetime
from typing import Any, ParamSpec, TypeVar

from clearwell.errors import PhaserError, suggest
from clearwell.events import KIND_OF_POLICY, Policy
from clearwell.model.untrusted import check_placement
from clearwell.redaction import redact

P = ParamSpec("P")
R = TypeVar("R")
Choice = TypeVar("Choice", bound=str)

_PLACEHOLDER = re.compile(r"\{\{([A-Za-z_]\w*)\}\}|\{([A-Za-z_]\w*)(?::(%[^{}]+))?\}")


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


def fill(template: str, variables: Mapping[str, Any], *, place: bool = True) -> str:
    """A path, URL or name with each `{name}` replaced by that variable.

    `{name:%Y-%m}` formats a date, or the ISO text of one. `{{name}}` gives `{name}`.
    `place=False` is for a value that will be bound or encoded, and so may hold any text.
    """
    filled, position = "", 0
    for match in _PLACEHOLDER.finditer(template):
        filled += template[position : match.start()]
        position = match.end()
        escaped, name, date_format = match.groups()
        if escaped:
            filled += f"{{{escaped}}}"
            continue
        if name not in variables:
            hint = f" {suggest(name, variables)}" if variables else ""
            raise PhaserError(
                f"{redact(template)} needs the variable {name!r}: "
                f"pass --var {name}=... or run(variables=...).{hint}"
            )
        value = str(variables[name])
        if place:
            check_placement(name, value, filled, template[position:])
        filled += _as_date(name, value, date_format) if date_format else value
    return filled + template[position:]


def _as_date(name: str, value: str, date_format: str) -> str:
    try:
        return datetime.fromisoformat(value).strftime(date_format)
    except ValueError:
        raise PhaserError(
            f"{{{name}:{date_format}}} needs a date such as 2024-01-31, not {value!r}."
        ) from None


def placeholders(template: str) -> dict[str, str]:
    """Each placeholder in `template`, as it is written, with the name of its variable."""
    return {match[0]: match[2] for match in _PLACEHOLDER.finditer(template) if match[2]}
