"""The three shapes of step that the engine runs. Every kind of step takes one of them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Final, Literal, NamedTuple, Protocol

import polars as pl

from clearwell.common.errors import DataException, DefinitionError, suggest
from clearwell.common.events import Policy
from clearwell.model.scope import Scope
from clearwell.tables.values import Row
from clearwell.tables.whole import WholeTable

Columns = list[str] | None
"""A table's column names, or None where only running the code before it can tell."""

Outcome = Row | list[Row] | bool | Exception
"""What a row step made of one row: its replacement, any number of rows, True to keep it as it
was, False to filter it out, or the exception that the step raised."""

Transform = Callable[[pl.DataFrame], pl.DataFrame]
RowMapper = Callable[[list[Row]], Iterator[Outcome]]

FILTERED_OUT: Final = "filtered out"

FINDINGS = pl.Schema(
    {"at": pl.get_index_type()} | dict.fromkeys(("kind", "column", "value", "message"), pl.String())
)
"""What a row step says of the rows of a batch, each known by its position."""


class Step:
    """One thing that a phase does to its rows."""

    name: str
    extra_sources: Sequence[str] = ()
    extra_outputs: Sequence[str] = ()
    runs_python: bool = False
    """Whether it calls the user's code, which then starts only once earlier steps are done."""
    keeps_values: bool = False
    """Whether it is sure to give no column of its input another value, though it may type one."""
    sensitive_columns: Sequence[str] = ()
    """The columns of its input that it declares sensitive."""
    safe_columns: Sequence[str] = ()
    """The columns of its output that it declares not to be sensitive."""

    def __repr__(self) -> str:
        return f"<step {self.name}>"

    @property
    def aggregates(self) -> bool | None:
        """Whether a row of its result depends on other rows, or None if that is not known."""
        return None

    def tables_needed(self, known: Sequence[str]) -> Sequence[str]:
        """The named tables that it reads, besides its input. `known` are the earlier ones."""
        return self.extra_sources

    def columns_after(self, columns: list[str], tables: Mapping[str, Columns]) -> Columns:
        """The columns that it gives. Raises `DefinitionError` if it names one that is not there."""
        return None

    def columns_set(self) -> frozenset[str] | None:
        """The only columns of its input whose values it can change, or None if it may be any."""
        return frozenset() if self.keeps_values else None

    def for_schema(self, schema: pl.Schema) -> Step:
        """The step to run on rows of `schema`, for a step whose shape depends on that."""
        return self

    def for_tables(self, table_of: Callable[[str], WholeTable]) -> Step:
        """Give the step to run, for a step whose shape depends on its `extra_sources`."""
        return self

    def require(self, wanted: Iterable[str], columns: Sequence[str], of: str = "its input") -> None:
        """Raise `DefinitionError` for the first of `wanted` that is not among `columns`."""
        for name in wanted:
            if name not in columns:
                raise DefinitionError(
                    f"Step {self.name}: {of} has no column {name!r}. {suggest(name, columns)}"
                )


class MakesStep(Protocol):
    """An object that a phase runs as a step, such as a `Transformer` or a `Filter`."""

    def as_step(self) -> Step:
        """Make the step that a phase runs."""


StepLike = Step | MakesStep
"""What `steps` holds: a built-in step, a decorated function, a `Transformer` or a `Filter`."""


class Callee(NamedTuple):
    """The one call of the user's code that a row step makes: `function(row, **keywords)`."""

    function: Callable[..., Any]
    keywords: Mapping[str, Any]
    gives: Literal["row", "rows", "verdict"]
    """`row`: it returns the row. `rows`: it may also yield any number, or return a list of them.
    `verdict`: what it returns is true for a row to keep."""
    awaits: bool = False
    """Whether the function may be `async`."""
    obstacle: str = ""
    """Why the call must really be made for each row, if it must."""


class RowStep(Step, ABC):
    """Takes one row as a dict, and gives any number. The engine applies the error policy."""

    runs_python = True

    @abstractmethod
    def open(self, scope: Scope) -> AbstractContextManager[RowMapper]:
        """A function that yields one outcome for each of the rows given to it, in order."""

    def callee(self, scope: Scope) -> Callee | None:
        """The call that gives each outcome, if there is no more to the step than that.

        The engine reads its source, to run it as expressions or to hand it fewer columns.
        """
        return None


class LocalStep(Step, ABC):
    """Takes one batch, and gives one, with no need to see the others. Such steps stream."""

    @abstractmethod
    def open(self, scope: Scope) -> AbstractContextManager[Transform]:
        """A function from a batch to a batch, which tells `scope` of each row it takes or adds."""

    @property
    def settled(self) -> bool:
        """Whether all later batches will have the schema of the last. Until then they wait."""
        return True


class WholeStep(Step, ABC):
    """Takes the whole table, and gives one."""

    previews = False
    """Whether to `preview` the batches of a table that is still being made."""

    def preview(self, batch: pl.DataFrame, scope: Scope) -> None:
        """Take a first look at the next batch. Either all come here before `apply`, or none."""

    @abstractmethod
    def apply(self, table: WholeTable, scope: Scope) -> Iterable[pl.DataFrame]:
        """The new table as batches. The step tells `scope` of each row that it takes or adds."""


def policy_for(error: BaseException | type[BaseException], usual: Policy) -> Policy:
    """The fate of a row for which a step raised `error`, in a phase whose policy is `usual`."""
    kind = error if isinstance(error, type) else type(error)
    own: Policy | None = getattr(error, "policy", None) if issubclass(kind, DataException) else None
    return usual if own is None or (own, usual) == ("collect", "stop_now") else own


def name_of(function: Any) -> str:
    """What to call a step that wraps `function`."""
    function = getattr(function, "func", function)  # functools.partial
    return str(getattr(function, "__name__", type(function).__name__))
