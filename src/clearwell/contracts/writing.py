"""Writes the Table Schema of the rows that a phase accepts."""

from __future__ import annotations

import json
from collections.abc import Iterator
from datetime import date, time
from decimal import Decimal
from itertools import takewhile
from typing import Any, NamedTuple

import msgspec

from clearwell.columns.boolean import BooleanColumn
from clearwell.columns.date import DateColumn
from clearwell.columns.datetime import DateTimeColumn
from clearwell.columns.decimal import DecimalColumn
from clearwell.columns.float import FloatColumn
from clearwell.columns.integer import IntColumn
from clearwell.columns.json import JsonColumn
from clearwell.columns.numbers import NumberColumn
from clearwell.columns.temporal import TemporalColumn
from clearwell.columns.time import TimeColumn
from clearwell.columns.typed import TypedColumn
from clearwell.common.errors import DefinitionError
from clearwell.common.options import listed
from clearwell.contracts.descriptor import Field, values_of
from clearwell.contracts.field_columns import FieldColumn
from clearwell.contracts.reading import NotEnforced
from clearwell.model.column import Column
from clearwell.model.plan import PhaseNode
from clearwell.steps.order import CheckUnique
from clearwell.tables.words import NULL_MARKERS

_TYPES = {
    IntColumn: "integer",
    NumberColumn: "number",
    BooleanColumn: "boolean",
    DateColumn: "date",
    TimeColumn: "time",
    DateTimeColumn: "datetime",
    JsonColumn: "any",
    Column: "string",
}
_OWN_METHODS = ("cast", "fix_value", "check_value")


class TableSchema(NamedTuple):
    """A Frictionless Table Schema that was written from a phase.

    Attributes:
        descriptor: The schema, as plain values that JSON can hold.
        not_carried_over: What the phase does that the schema does not say.
    """

    descriptor: dict[str, Any]
    not_carried_over: list[str]

    def to_json(self) -> str:
        """Write the schema as the content of its file."""
        return json.dumps(self.descriptor, indent=2, ensure_ascii=False) + "\n"


def table_schema(phase: PhaseNode) -> TableSchema:
    """Describe the input that a phase's declared columns and its checks of uniqueness accept."""
    if not phase.columns:
        raise DefinitionError(f"Phase {phase.name!r} declares no columns, so it has no contract.")
    fields = {column.name: _field(column) for column in phase.columns}
    left = [f"{column.name}: {what}" for column in phase.columns for what in _left(column)]
    are_all_required = all(column.required for column in phase.columns)
    if not are_all_required:
        left += [f"{c.name}: that its column must be there" for c in phase.columns if c.required]
    descriptor = {
        "fields": list(fields.values()),
        "fieldsMatch": "subset" if are_all_required else "partial",
    }
    # After another step, which may change or remove rows, a check is not about the input.
    on_input = list(
        takewhile(lambda step: isinstance(step, CheckUnique | NotEnforced), phase.steps)
    )
    plain = {column.name for column in phase.columns if not _changes_values(column)}
    for step in phase.steps:
        key = step.key if isinstance(step, CheckUnique) and not step.ignore_case else None
        if key and step in on_input and plain.issuperset(key):
            _add_key(descriptor, [fields[name] for name in key])
        elif isinstance(step, NotEnforced):
            left += step.demands
        else:
            left.append(f"the step {step.name}")
    return TableSchema(msgspec.to_builtins(descriptor), left)


def _add_key(descriptor: dict[str, Any], key: list[dict[str, Any]]) -> None:
    names = [field["name"] for field in key]
    has_no_nulls = all(field.get("constraints", {}).get("required") for field in key)
    if has_no_nulls and "primaryKey" not in descriptor:
        descriptor["primaryKey"] = names
    elif len(key) == 1:
        key[0].setdefault("constraints", {})["unique"] = True
    else:
        descriptor.setdefault("uniqueKeys", []).append(names)


def _field(column: Column) -> dict[str, Any]:
    if isinstance(column, FieldColumn):
        return _as_it_was_read(column.field)
    kind = next(name for kind, name in _TYPES.items() if isinstance(column, kind))
    if column.overrides("cast"):
        return {"name": column.name, "type": "any"}
    field: dict[str, Any] = {"name": column.name, "type": kind, **_notation(column)}
    missing = [*(NULL_MARKERS if isinstance(column, TypedColumn) else [""]), *column.null_values]
    if missing != [""]:
        field["missingValues"] = list(dict.fromkeys(missing))
    if constraints := _constraints(column, field):
        field["constraints"] = constraints
    return field


def _as_it_was_read(field: Field) -> dict[str, Any]:
    usual = msgspec.to_builtins(Field(""))
    missing = values_of(field.missing_values or [])
    changed = msgspec.structs.replace(
        field,
        constraints={name: _written(value, {}) for name, value in field.constraints.items()},
        missing_values=None if missing == [""] else missing,
    )
    written = msgspec.to_builtins(changed).items()
    return {name: value for name, value in written if value != usual[name] or name == "type"}


def _notation(column: Column) -> dict[str, Any]:
    notation: dict[str, Any] = {}
    if isinstance(column, BooleanColumn):
        for name, words in (("true", column.TRUE_VALUES), ("false", column.FALSE_VALUES)):
            cases = (case(word) for word in words for case in (str.lower, str.title, str.upper))
            notation[f"{name}Values"] = list(dict.fromkeys(cases))
    elif isinstance(column, TemporalColumn) and (formats := _formats(column)):
        notation["format"] = formats[0] if len(formats) == 1 else "any"
    elif isinstance(column, NumberColumn):
        notation |= {"floatNumber": True} if isinstance(column, FloatColumn) else {}
        notation |= {"bareNumber": False} if column.symbols.symbol else {}
        notation |= {"groupChar": column.notation.other.mark} if column.decimal else {}
        if column.decimal == "," and not isinstance(column, IntColumn):
            notation["decimalChar"] = ","
    return notation


def _formats(column: TemporalColumn) -> list[str]:
    return listed(getattr(column, column.format_option) or None)


def _constraints(column: Column, field: dict[str, Any]) -> dict[str, Any]:
    constraints: dict[str, Any] = {}
    if not (column.null and column.blank) and column.default is None:
        constraints["required"] = True
    if column.fix_value_fn or column.overrides("fix_value") or isinstance(column, JsonColumn):
        return constraints  # the rest are about the value after its fix
    if not column.blank:
        constraints["pattern"] = r"\s*\S[\s\S]*"
    if allowed := [value for value in column.allowed_values if value is not None]:
        constraints["enum"] = _enum(allowed, field)
    for name, option in (("minimum", "min_value"), ("maximum", "max_value")):
        if (bound := getattr(column, option, None)) is not None:
            constraints[name] = _written(bound, field)
    return constraints


def _enum(allowed: list[Any], field: dict[str, Any]) -> list[Any]:
    """Write allowed values as the standard has them: each once, and all as text if one is."""
    values = list(map(str, allowed)) if field["type"] == "string" else _written(allowed, field)
    if field["type"] == "number" and any(isinstance(value, str) for value in values):
        values = [str(value).replace(".", field.get("decimalChar", ".")) for value in values]
    return list(dict.fromkeys(values))


def _written(value: Any, field: dict[str, Any]) -> Any:
    """Write a bound or an allowed value as JSON, in the field's notation if it must be text."""
    if isinstance(value, list):
        return [_written(item, field) for item in value]
    if isinstance(value, date | time):
        pattern = field.get("format", "any")
        return value.isoformat() if pattern == "any" else value.strftime(pattern)
    if isinstance(value, Decimal):
        if Decimal(repr(float(value))) == value:
            return float(value)
        return format(value, "f").replace(".", field.get("decimalChar", "."))
    return value


def _changes_values(column: Column) -> bool:
    has_own_code = column.overrides("cast") or column.overrides("fix_value")
    return bool(column.fix_value_fn) or column.default is not None or has_own_code


def _left(column: Column) -> Iterator[str]:
    if isinstance(column, FieldColumn):
        return
    has_checks = column.allowed_values or not column.blank or any(_bounds_of(column))
    options = {
        "rename": column.rename,
        "default": column.default is not None,
        "fix_value_fn": column.fix_value_fn,
        "the checks after its fix": has_checks and column.fix_value_fn,
        "strip": column.strip and has_checks and not isinstance(column, TypedColumn),
        "on_error": column.on_error,
        "sensitive": column.sensitive,
        "that it is JSON": isinstance(column, JsonColumn),
        "which symbol it has": isinstance(column, NumberColumn) and column.symbols.symbol,
        "accounting": isinstance(column, NumberColumn) and column.symbols.accounting,
        "precision and scale": isinstance(column, DecimalColumn) and column.scale is not None,
        "its list of formats": isinstance(column, TemporalColumn) and _formats(column)[1:],
        "default_tz": isinstance(column, DateTimeColumn) and column.default_tz,
    }
    yield from (what for what, is_set in options.items() if is_set)
    yield from (f"its own {method}" for method in _OWN_METHODS if column.overrides(method))


def _bounds_of(column: Column) -> Iterator[bool]:
    return (getattr(column, option, None) is not None for option in ("min_value", "max_value"))
