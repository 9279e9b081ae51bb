"""BaseSchema: a marshmallow schema that is a step, and takes hooks as marshmallow 2 did."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import marshmallow

from clearwell.fluent.fields import kind_of
from clearwell.fluent.steps import SchemaStep
from clearwell.model.step import RowStep


class _Options(marshmallow.SchemaOpts):
    def __init__(self, meta: type) -> None:
        super().__init__(meta)
        self.unknown = getattr(meta, "unknown", marshmallow.EXCLUDE)


class BaseSchema(marshmallow.Schema):
    """Subclass this to write a marshmallow schema that each row is loaded through.

    A hook need take no keyword arguments, and may edit its record and return None. A column that no
    field names is left out, unless `Meta.unknown` says otherwise.
    """

    OPTIONS_CLASS = _Options

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        for name, member in inspect.getmembers_static(cls, inspect.isfunction):
            if hasattr(member, "__marshmallow_hook__") and not hasattr(member, "lenient"):
                setattr(cls, name, _lenient(member))

    def serialize_to_ckan_fields(self, capitalize: bool = False) -> list[dict[str, str]]:
        """List the `id` and `type` of each field that is loaded into CKAN, in the declared order.

        Args:
            capitalize: Whether to write each id in capitals.
        """
        return [
            {"id": name.upper() if capitalize else name, "type": kind_of(field).ckan}
            for name, field in self.dump_fields.items()
        ]

    def as_step(self) -> RowStep:
        """Make the step that a phase runs."""
        return SchemaStep(self)


def _lenient(hook: Callable[..., Any]) -> Callable[..., Any]:
    parameters = inspect.signature(hook).parameters
    takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    named = [name for name in ("many", "partial", "unknown", "data_key") if name in parameters]

    @functools.wraps(hook)
    def lenient(self: Any, data: Any, *args: Any, **kwargs: Any) -> Any:
        if not takes_all:
            kwargs = {name: kwargs[name] for name in named if name in kwargs} if named else {}
        result = hook(self, data, *args, **kwargs)
        return data if result is None else result

    lenient.lenient = True  # type: ignore[attr-defined]
    return lenient
