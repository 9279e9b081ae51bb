"""A run's variables: typing those that come as text, and filling them into paths and names."""

from __future__ import annotations

import ast
import json
import numbers
import re
from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

from clearwell.common.durations import duration, duration_text
from clearwell.common.errors import DefinitionError, suggest
from clearwell.common.redaction import redact, redact_values
from clearwell.common.untrusted import check_placement

_PLACEHOLDER = re.compile(r"\{\{([A-Za-z_]\w*)\}\}|\{([A-Za-z_]\w*)(?::(%[^{}]+))?\}")

_BOOLEANS = {
    **dict.fromkeys(("true", "yes", "on", "1"), True),
    **dict.fromkeys(("false", "no", "off", "0"), False),
}
_COLLECTIONS = (list, tuple, set, frozenset)


class WatchedVariables(dict[str, Any]):
    """Variables that note which of them are taken."""

    def __init__(self, variables: Mapping[str, Any]) -> None:
        super().__init__(variables)
        self.taken: list[str] = []

    def __getitem__(self, name: str) -> Any:
        if name not in self.taken:
            self.taken.append(name)
        return super().__getitem__(name)


def fill(template: str, variables: Mapping[str, Any], *, place: bool = True) -> str:
    """Replace each `{name}` in a path, URL or name with that variable.

    `{name:%Y-%m}` formats a date, or the ISO text of one. `{{name}}` gives `{name}`.

    Args:
        template: The text with the placeholders.
        variables: The run's variables.
        place: Whether the result names a place, so that a value must be safe in a path. Pass False
            for a value that will be bound or encoded, and so may hold any text.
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
            raise DefinitionError(
                f"{redact(template)} needs the variable {name!r}: "
                f"pass --var {name}=... or run(variables=...).{hint}"
            )
        value = str(variables[name])
        if place:
            check_placement(name, value, filled, template[position:])
        filled += _as_date(name, value, date_format) if date_format else value
    return filled + template[position:]


def placeholders(template: str) -> dict[str, str]:
    """Each placeholder in `template`, as it is written, with the name of its variable."""
    return {match[0]: match[2] for match in _PLACEHOLDER.finditer(template) if match[2]}


def _as_date(name: str, value: str, date_format: str) -> str:
    try:
        return datetime.fromisoformat(value).strftime(date_format)
    except ValueError:
        raise DefinitionError(
            f"{{{name}:{date_format}}} needs a date such as 2024-01-31, not {value!r}."
        ) from None


def typed_like_defaults(given: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Convert each variable that was given as text to the type of its default.

    A value that is not text stays as it is, and so does one whose default is text, None or absent.

    Args:
        given: The variables of one run.
        defaults: The pipeline's own variables.

    Raises:
        DefinitionError: If a text is no value of that type.
    """
    typed = {}
    for name, value in given.items():
        try:
            typed[name] = _typed_like(value, defaults.get(name))
        except (ValueError, KeyError, TypeError, ArithmeticError, DefinitionError):
            expected, _ = _parser_for(defaults[name])
            raise DefinitionError(
                f"The variable {name!r} takes the type of its default, so it cannot be "
                f"{redact_values({name: value})[name]!r}. Give {expected}.",
                code="variable_type",
            ) from None
    return typed


def as_text(value: Any) -> str:
    """Write a variable's value as text that `typed_like_defaults` reads back."""
    if isinstance(value, Enum):
        return value.name
    if isinstance(value, timedelta):
        return duration_text(value.total_seconds())
    if isinstance(value, (*_COLLECTIONS, Mapping)):
        plain = dict(value) if isinstance(value, Mapping) else list(value)
        return json.dumps(plain, default=as_text, ensure_ascii=False, skipkeys=True)
    return str(value)


def _typed_like(value: Any, default: Any) -> Any:
    if not isinstance(value, str) or isinstance(value, Enum) or default is None:
        return value
    if isinstance(default, str) and not isinstance(default, Enum):
        return value
    _, parse = _parser_for(default)
    return parse(value.strip())


def _parser_for(default: Any) -> tuple[str, Callable[[str], Any]]:
    """Say in words what a value like `default` is, and give the function that reads one."""
    kind = type(default)
    if isinstance(default, Enum):
        members = {str(member.value): member for member in kind} | dict(kind.__members__)
        return f"one of {', '.join(kind.__members__)}", members.__getitem__
    # A subclass comes before its base: bool before Integral, and datetime before date.
    parsers: list[tuple[Any, str, Callable[[str], Any]]] = [
        (bool, "true or false", lambda text: _BOOLEANS[text.lower()]),
        (numbers.Integral, "a whole number", int),
        (float, "a number", float),
        (Decimal, "a number", Decimal),
        (datetime, "a time such as 2024-01-31T06:00", lambda text: _timestamp(text, default)),
        (date, "a date such as 2024-01-31", _date),
        (time, "a time of day such as 06:00", time.fromisoformat),
        (timedelta, "a length of time such as 15m or 2h", lambda text: duration("It", text)),
        (PurePath, "a path", kind),
        (UUID, "a UUID", UUID),
        (bytes, "text", str.encode),
        (Mapping, 'a JSON object such as {"a": 1}', _mapping),
        (
            _COLLECTIONS,
            "values like those of the default, with commas between them or as a JSON list",
            lambda text: _collection(text, default),
        ),
    ]
    for types, expected, parse in parsers:
        if isinstance(default, types):
            return expected, parse
    return f"a {kind.__name__} from Python, as text cannot stand for one", _refuse


def _timestamp(text: str, default: datetime) -> datetime:
    moment = datetime.fromisoformat(text)
    return moment if moment.tzinfo else moment.replace(tzinfo=default.tzinfo)


def _date(text: str) -> date:
    """Read a date. Midnight stands for its day, as a daily schedule gives `start` that way."""
    moment = datetime.fromisoformat(text)
    if moment.time() != time.min:
        raise ValueError(text)
    return moment.date()


def _mapping(text: str) -> dict[Any, Any]:
    if not isinstance(value := _literal(text), dict):
        raise TypeError(text)
    return value


def _collection(text: str, default: Any) -> Any:
    if text.startswith(("[", "(", "{")):
        if not isinstance(items := _literal(text), _COLLECTIONS):
            raise TypeError(text)
    else:
        items = [item.strip() for item in text.split(",")] if text else []
    alike = len({type(item) for item in default}) == 1
    example = next(iter(default)) if alike else None
    kind = next(kind for kind in _COLLECTIONS if isinstance(default, kind))
    return kind(_typed_like(item, example) for item in items)


def _literal(text: str) -> Any:
    """Read JSON, or the same as Python prints it."""
    try:
        try:
            return json.loads(text)
        except ValueError:
            return ast.literal_eval(text)
    except (SyntaxError, RecursionError, MemoryError):
        raise ValueError(text) from None


def _refuse(text: str) -> Any:
    raise TypeError(text)
