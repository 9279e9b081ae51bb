"""The built-in filters."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any, NotRequired, TypedDict

from clearwell.common.errors import DefinitionError
from clearwell.common.options import listed, named_options
from clearwell.records.values import (
    JMESPath,
    Normalization,
    NormalizationOptions,
    all_values,
    query,
)
from clearwell.steps.transformer import Filter
from clearwell.tables.values import Row, value_text


class FieldOptions(TypedDict):
    """One entry of `fields`."""

    value: JMESPath | str
    possibilities: object
    normalization: NotRequired[NormalizationOptions]


class _Field:
    """One value, and what it may be."""

    @named_options
    def __init__(
        self, value: Any, possibilities: Any, normalization: NormalizationOptions | None = None
    ) -> None:
        self.value = query("value", value)
        self.normalize = Normalization(normalization)
        given = listed(possibilities)
        self.queries = [each for each in given if isinstance(each, JMESPath)]
        self.constants = [self.normalize(each) for each in given if not isinstance(each, JMESPath)]
        self.as_text = {value_text(each) for each in self.constants}

    def matches(self, record: Row) -> bool:
        value = self.normalize(self.value.search(record))
        # A CSV file's cells are text, and `possibilities: [1, 2]` is meant to match them.
        if value in self.as_text if isinstance(value, str) else value in self.constants:
            return True
        return any(value in map(self.normalize, all_values(each, record)) for each in self.queries)


class ValuesMatchPossibilitiesFilter(Filter):
    """Keep a record if each of the given fields has one of its possible values.

    Args:
        fields: A list of dicts. In each, `value` is a JMESPath query, `possibilities` lists the
            values or queries that it may equal, and `normalization` may say how text is tidied
            first.
    """

    @named_options
    def __init__(self, fields: Sequence[FieldOptions]) -> None:
        for field in fields:
            if not isinstance(field, Mapping) or len(field) < 2:
                raise DefinitionError(f"fields each need a value and possibilities, not {field!r}.")
        self.fields = [_Field(**field) for field in fields]

    def filter_record(self, record: Row) -> bool:
        return all(field.matches(record) for field in self.fields)


class ExcludeWhenValuesMatchPossibilities(ValuesMatchPossibilitiesFilter):
    """Take out a record if each of the given fields has one of its possible values.

    Args:
        fields: A list of dicts. In each, `value` is a JMESPath query, `possibilities` lists the
            values or queries that it may equal, and `normalization` may say how text is tidied
            first.
    """

    def filter_record(self, record: Row) -> bool:
        return not super().filter_record(record)


class ValueMatchesRegexFilter(Filter):
    """Keep the records in which a value starts with a match of a regular expression.

    A null never matches.

    Args:
        value: The JMESPath query for the value.
        regex: The regular expression.
        include: Whether to keep the records that match. If False, the others are kept.
        normalize: What to do to text before it is compared, as a dict that sets any of
            `do_lowercase_strings`, `do_uppercase_strings`, `do_trim_whitespace` and
            `do_remove_trailing_dots` to True.
    """

    @named_options
    def __init__(
        self,
        value: JMESPath | str,
        regex: str,
        include: bool = True,
        normalize: NormalizationOptions | None = None,
    ) -> None:
        self.value = query("value", value)
        self.include = include
        self.normalize = Normalization(normalize)
        self.regex = regex
        try:
            self._pattern = re.compile(regex)
        except re.error as error:
            raise DefinitionError(f"regex {regex!r} is not valid: {error}.") from None

    def filter_record(self, record: Row) -> bool:
        text = value_text(self.normalize(self.value.search(record)))
        return (text is not None and self._pattern.match(text) is not None) == self.include
