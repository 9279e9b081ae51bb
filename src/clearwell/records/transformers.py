"""The built-in transformers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from clearwell.common.errors import DataException, DefinitionError
from clearwell.common.options import listed, named_options
from clearwell.records.values import (
    JMESPath,
    Normalization,
    NormalizationOptions,
    all_values,
    query,
    value_of,
)
from clearwell.steps.transformer import Transformer, awaitable
from clearwell.tables import json
from clearwell.tables.values import Row, value_text
from clearwell.user_code.awaiting import resolved


class ExpandJsonField(Transformer):
    """Replace the JSON text in one field with the value that it stands for.

    Args:
        path: The field's key, or a list of nested keys.
    """

    @named_options
    def __init__(self, path: str | Sequence[str]) -> None:
        self.path = listed(path)
        if not self.path:
            raise DefinitionError("path needs at least one key.")

    def transform_record(self, record: Row) -> Row:
        holder: Any = record
        for key in self.path[:-1]:
            holder = holder.get(key) if isinstance(holder, dict) else None
        if isinstance(holder, dict) and isinstance(text := holder.get(self.path[-1]), str):
            try:
                holder[self.path[-1]] = json.loads(text)
            except msgspec.DecodeError as error:
                raise DataException(
                    f"is not JSON: {error}", column=self.path[0], value=text
                ) from None
        return record


class ValueProjection(Transformer):
    """Make a record of each object that a query finds in a record.

    Args:
        projection: The JMESPath query for the objects.
        additional_values: Further fields for each new record. A `JMESPath` is looked up in the old
            record, and any other value stands for itself.
    """

    @named_options
    def __init__(
        self, projection: JMESPath | str, additional_values: Mapping[str, Any] | None = None
    ) -> None:
        self.projection = query("projection", projection)
        self.additional_values = dict(additional_values or {})

    def transform_record(self, record: Row) -> Iterator[Row]:
        added = {name: value_of(each, record) for name, each in self.additional_values.items()}
        for found in all_values(self.projection, record):
            if not isinstance(found, dict):
                raise DataException(f"{self.projection.expression} is not an object", value=found)
            if shared := added.keys() & found.keys():
                raise DataException(
                    f"has a {min(shared)!r} of its own. Rename that additional value", value=found
                )
            yield added | found


class SwitchTransformer(Transformer):
    """Hand each record to one of several transformers, chosen by a value in it.

    Args:
        switch_on: The JMESPath query for the value.
        cases: The transformer for each value.
        default: The transformer for any other value. Without it, such a record goes on as it is.
        normalization: What to do to text before it is compared, as a dict that sets any of
            `do_lowercase_strings`, `do_uppercase_strings`, `do_trim_whitespace` and
            `do_remove_trailing_dots` to True.
    """

    @named_options
    def __init__(
        self,
        switch_on: JMESPath | str,
        cases: Mapping[Any, Transformer],
        default: Transformer | None = None,
        normalization: NormalizationOptions | None = None,
    ) -> None:
        self.switch_on = query("switch_on", switch_on)
        self.normalize = Normalization(normalization)
        self.cases = {value_text(self.normalize(value)): each for value, each in cases.items()}
        self.default = default
        for each in self._branches():
            if not isinstance(each, Transformer):
                raise DefinitionError(f"cases and default take a Transformer, not {each!r}.")

    def _branches(self) -> list[Transformer]:
        return [*self.cases.values(), *listed(self.default)]

    async def start(self, variables: Mapping[str, Any]) -> None:
        for each in self._branches():
            await resolved(each.start(variables))

    async def finish(self, variables: Mapping[str, Any]) -> None:
        for each in self._branches():
            await resolved(each.finish(variables))

    async def transform_record(self, record: Row) -> Any:
        value = value_text(self.normalize(self.switch_on.search(record)))
        branch = self.cases.get(value, self.default)
        return record if branch is None else await awaitable(branch.transform_record)(record)
