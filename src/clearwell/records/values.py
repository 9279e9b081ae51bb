"""How a built-in step picks values out of a record, and compares them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypedDict

from clearwell.common.errors import DefinitionError
from clearwell.common.options import one_of
from clearwell.tables.values import Row

_NORMALIZERS: dict[str, Callable[[str], str]] = {
    "do_lowercase_strings": str.lower,
    "do_uppercase_strings": str.upper,
    "do_trim_whitespace": str.strip,
    "do_remove_trailing_dots": lambda text: text.rstrip("."),
}


class NormalizationOptions(TypedDict, total=False):
    """What is done to text before it is compared."""

    do_lowercase_strings: bool
    do_uppercase_strings: bool
    do_trim_whitespace: bool
    do_remove_trailing_dots: bool


class JMESPath:
    """Pick a value out of a record by a JMESPath query. YAML writes one as `!jmespath`.

    Args:
        expression: The query, such as "customer.address.city".
    """

    def __init__(self, expression: str) -> None:
        import jmespath

        self.expression = expression
        try:
            self._query = jmespath.compile(expression)
        except (ValueError, RecursionError) as error:  # JMESPathError is a ValueError
            reason = str(error).splitlines()[0].removesuffix(", for expression:")
            raise DefinitionError(f"{expression!r} is not a JMESPath query. {reason}") from None

    def __repr__(self) -> str:
        return f"JMESPath({self.expression!r})"

    def search(self, record: Row) -> Any:
        """Run the query on one record.

        Args:
            record: The record.

        Returns:
            What the query finds, or None.
        """
        if self._query.parsed["type"] == "field":  # the usual case, at a tenth of the cost
            return record.get(self._query.parsed["value"])
        return self._query.search(record)


def all_values(given: Any, record: Row) -> list[Any]:
    """The items of the list that `given` finds in `record`, or the one value, or none."""
    found = value_of(given, record)
    return found if isinstance(found, list) else [] if found is None else [found]


def value_of(given: Any, record: Row) -> Any:
    """What `given` finds in `record`."""
    return given.search(record) if isinstance(given, JMESPath) else given


def query(option: str, given: Any) -> JMESPath:
    """An option that only makes sense as a query, so that plain text is taken as one."""
    if not isinstance(given, JMESPath | str):
        raise DefinitionError(f"{option} is a JMESPath query, not {given!r}.")
    return JMESPath(given) if isinstance(given, str) else given


class Normalization:
    """What is done to text before it is compared."""

    def __init__(self, flags: NormalizationOptions | None) -> None:
        named = {
            one_of("normalization", name, _NORMALIZERS): on for name, on in (flags or {}).items()
        }
        self._names = [name for name, on in named.items() if on not in (False, None, "no", "off")]

    def __call__(self, value: Any) -> Any:
        for name in self._names if isinstance(value, str) else ():
            value = _NORMALIZERS[name](value)
        return value
