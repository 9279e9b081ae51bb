"""What a target calls the tables and the columns that it is given."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeVar, get_args

from clearwell.common.advice import Advice
from clearwell.common.errors import DataError, DefinitionError
from clearwell.common.options import one_of
from clearwell.tables.names import fold
from clearwell.tables.snake_case import snake_case

NamingStyle = Literal["keep", "snake_case"]
"""What `naming=` takes: "keep" the input's names, or turn them into "snake_case"."""
Fact = TypeVar("Fact")


@dataclass(frozen=True)
class Naming:
    """Work out what a target calls its tables and columns, from `naming` and `rename`.

    All of a target's other options go by the input's names.

    Attributes:
        style: "keep", or "snake_case" for names that need no quotes.
        rename: The stored name of single columns, by their names in the input.
        prefix: What stands before a column's name in `rename`. A child table has its path here.
    """

    style: NamingStyle = "keep"
    rename: Mapping[str, str] = field(default_factory=dict)
    prefix: str = ""

    @classmethod
    def of(cls, style: NamingStyle, rename: Mapping[str, str] | None = None) -> Naming:
        """Check the two options as a user gave them.

        Args:
            style: The option `naming`.
            rename: The option `rename`.
        """
        rename = {} if rename is None else rename
        if not isinstance(rename, Mapping) or not all(
            isinstance(name, str) and name for name in (*rename, *rename.values())
        ):
            raise DefinitionError('rename is such as {"Net (old)": "old_net"}.')
        return cls(one_of("naming", style, get_args(NamingStyle)), dict(rename))

    def __bool__(self) -> bool:
        return self.style != "keep" or bool(self.rename)

    def table(self, name: str) -> str:
        """Give the stored name of a table.

        Args:
            name: Its name in the input.
        """
        return snake_case(name) if self.style == "snake_case" else name

    def column(self, name: str) -> str:
        """Give the stored name of a column.

        Args:
            name: Its name in the input.
        """
        return self.rename.get(self.prefix + name) or self.table(name)

    def columns(self, names: Iterable[str], label: str) -> dict[str, str]:
        """Give the stored name of each of one table's columns, for the target called `label`.

        Args:
            names: The names of the input's columns.
            label: What messages call the target.

        Raises:
            DataError: If two would have one name. A number after the second would pass to another
                column on the day that the first is absent.
        """
        owners: dict[str, str] = {}
        for name in names:
            stored = self.column(name)
            if (other := owners.setdefault(stored, name)) != name:
                renamed = {"rename": {**self.rename, self.prefix + name: f"{stored}_2"}}
                raise DataError(
                    f"The columns {other!r} and {name!r} would both be {stored!r} in {label}. "
                    "Nothing was loaded.",
                    code="column_name_clash",
                    advice=[Advice("To name the one that the table does not have yet", renamed)],
                )
        return {name: stored for stored, name in owners.items()}

    def by_input_names(self, stored: Mapping[str, Fact], names: Iterable[str]) -> dict[str, Fact]:
        """Look up each of the input's columns among facts about the stored ones, in any case.

        Args:
            stored: Something that is known of each stored column, such as its type, by its stored
                name.
            names: The names of the input's columns.
        """
        folded = {fold(name): fact for name, fact in stored.items()}
        return {name: folded[key] for name in names if (key := fold(self.column(name))) in folded}
