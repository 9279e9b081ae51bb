"""Loads a record as its schema would, in a fraction of the time that marshmallow takes.

Only a schema made of marshmallow's own simple fields is taken this way. Those have no side effects,
so a record that one of them refuses is simply given to marshmallow, which words the errors.
"""

from __future__ import annotations

import copy
import functools
import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from marshmallow import EXCLUDE, Schema, ValidationError, fields, validate

from clearwell.fluent.fields import Field
from clearwell.tables.values import Row

_SIMPLE_FIELDS = (
    *(fields.String, fields.Email, fields.Url, fields.UUID, fields.Boolean),
    *(fields.Integer, fields.Float, fields.Decimal, fields.Date, fields.Time),
    *(fields.DateTime, fields.NaiveDateTime, fields.AwareDateTime),
)
_SIMPLE_CHECKS = (
    *(validate.Range, validate.Length, validate.OneOf, validate.NoneOf),
    *(validate.Equal, validate.Regexp, validate.Email, validate.URL),
)
_STAGES = ("load", "_do_load", "_deserialize", "handle_error")
_REMEMBERED = 20_000  # cells for each field


def load_function(schema: Schema) -> Callable[[Row], Any]:
    """A function that does what `schema.load` does."""
    if not _is_simple(schema):
        return schema.load
    before, after = (
        [getattr(schema, name) for name, *_ in schema._hooks[stage]]
        for stage in ("pre_load", "post_load")
    )
    unhooked = copy.copy(schema)
    unhooked._hooks = defaultdict(list)
    plan = [
        (name if field.data_key is None else field.data_key, field.attribute or name, field)
        for name, field in schema.load_fields.items()
    ]
    readers = [(key, name, _text_reader(field), field) for key, name, field in plan]

    def load(record: Any) -> Any:
        for hook in before:
            record = hook(record, many=False, partial=None, unknown=EXCLUDE)
        try:
            if type(record) is not dict:
                raise ValueError
            loaded = {}
            for key, name, read, field in readers:
                if type(cell := record[key]) is str:
                    loaded[name] = read(cell)
                elif cell is None and field.allow_none:
                    loaded[name] = None
                else:
                    loaded[name] = field.deserialize(cell)
        except (KeyError, ValueError, ValidationError):
            loaded = unhooked.load(record)
        for hook in after:
            loaded = hook(loaded, many=False, partial=None, unknown=EXCLUDE)
        return loaded

    return load


def _is_simple(schema: Schema) -> bool:
    hooks = schema._hooks
    return (
        schema.unknown == EXCLUDE
        and schema.partial is None
        and schema.dict_class is dict
        and all(getattr(type(schema), name) is getattr(Schema, name) for name in _STAGES)
        and not (hooks["validates"] or hooks["validates_schema"])
        and not any(
            for_many or options.get("pass_original")
            for _, for_many, options in (*hooks["pre_load"], *hooks["post_load"])
        )
        and all(
            type(field) in _SIMPLE_FIELDS
            and all(type(check) in _SIMPLE_CHECKS for check in field.validators)
            and not (getattr(field, "pre_load", ()) or getattr(field, "post_load", ()))
            and "." not in (field.attribute or name)
            for name, field in schema.load_fields.items()
        )
    )


def _text_reader(field: Field) -> Callable[[str], Any]:
    if not (field.validators or getattr(field, "strict", False)):
        plain = {fields.String: str, fields.Integer: int, fields.Float: _finite}
        if type(field) in plain:
            return plain[type(field)]  # type: ignore[return-value]
    return functools.lru_cache(_REMEMBERED)(field.deserialize)


def _finite(cell: str) -> float:
    if math.isfinite(value := float(cell)):
        return value
    raise ValueError(cell)
