"""Column: what a phase expects of one column, and how its cells are read."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Hashable, Iterator
from typing import Any, ClassVar, NamedTuple

import polars as pl

from clearwell.common.errors import (
    DataException,
    DefinitionError,
    DropRowException,
    PipelineErrorException,
    StopNowException,
    WarningException,
    suggest,
)
from clearwell.common.events import ErrorPolicy
from clearwell.common.options import OneOrMany, listed, named_options, policy
from clearwell.model.step import name_of
from clearwell.tables import json
from clearwell.tables.names import usable
from clearwell.user_code.results import require_value

_EXCEPTIONS: dict[str | None, type[DataException]] = {
    kind.policy: kind
    for kind in (
        DataException,
        DropRowException,
        PipelineErrorException,
        StopNowException,
        WarningException,
    )
}
_SAFE_BUILTINS = (
    "abs",
    "ascii",
    "bin",
    "bool",
    "float",
    "hex",
    "int",
    "len",
    "oct",
    "round",
    "str",
)
_LISTED_VALUES = 8

EMPTY = "is empty"

Fixes = OneOrMany[str | Callable[[Any], object]]
"""What `fix_value_fn` takes: a function of one value, a method's or builtin's name, or a list."""


class Rule(NamedTuple):
    """One check on a value that is not null, both for a whole column and for a single value."""

    message: str
    breaks: Callable[[pl.Expr, pl.DataType], pl.Expr]
    breaks_one: Callable[[Any], bool]


class CellErrors(NamedTuple):
    """What is wrong with some cells of a column. There is at least one."""

    at: pl.Series
    """Their places, in order."""
    reasons: pl.Series
    policies: pl.Series | None = None
    """Where the exception that was raised chose the row's fate itself."""

    @classmethod
    def among(cls, reasons: pl.Series) -> CellErrors | None:
        """The trouble in a column that has a reason, or null, for each cell."""
        if reasons.null_count() == len(reasons):
            return None
        return cls(reasons.is_not_null().arg_true(), reasons.drop_nulls())


class Cast(NamedTuple):
    """Cells in their column's type. A cell that failed is null."""

    values: pl.Series
    trouble: CellErrors | None = None

    def first_failure(self) -> tuple[int, str] | None:
        """The place of the first cell that failed, and its reason."""
        return self.trouble and (self.trouble.at[0], self.trouble.reasons[0])


class AmbiguousFormat(Exception):
    """A cell is written in a way that the column must be told about. It stops any run."""

    def __init__(self, text: str, advice: str, file: str | None = None) -> None:
        super().__init__(f"{text!r} {advice}")
        self.text = text
        self.advice = advice
        self.file = file

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.text, self.advice, self.file)


class Column:
    """Declare a column of text, or of whatever type its source gave it.

    Each cell goes through the null check, the cast, the default, the fix functions and the value
    checks. Only an empty cell is null, so `NA` and `None` stay text. To make a kind of your own,
    override `cast`, `fix_value` or `check_value`.

    Args:
        name: The column's name. A header matches it whatever its case, spaces, underscores and
            hyphens.
        required: Whether a missing column is an error. If not, it is added and filled with nulls.
        null: Whether a cell may be null.
        blank: Whether a cell may be empty or only white space.
        default: The value that replaces a null.
        fix_value_fn: A function to apply to each value that is not null, the name of one of the
            value's methods or of a safe builtin such as "abs", or a list of these.
        rename: Another header that stands for this column, or a list of them.
        allowed_values: The only values that a cell may have. A null passes.
        save: Whether the column stays in the phase's result. The phase's steps see it either way.
        on_error: The error policy for this column's bad cells. By default it is the phase's.
        strip: Whether to trim the white space around a cell.
        null_values: More texts that stand for null, such as `["n/a", "-"]`.
        sensitive: Whether to mask the column's values in messages and reports.
    """

    python_type: type = str
    source_stores_types = False
    """Whether the cells come from a format with types of its own. A run sets it on its copy."""
    FORGETTABLE: ClassVar[tuple[str, ...]] = ()
    """The attributes that a cluster need not hand from one batch to the next while no cell is in
    doubt. Without them a column may be slower or stop sooner, but reads no cell differently."""

    @named_options
    def __init__(
        self,
        name: str,
        required: bool = True,
        null: bool = True,
        blank: bool = True,
        default: object = None,
        fix_value_fn: Fixes | None = None,
        rename: OneOrMany[str] | None = None,
        allowed_values: OneOrMany[Hashable] | None = None,
        save: bool = True,
        on_error: ErrorPolicy | None = None,
        *,
        strip: bool = True,
        null_values: OneOrMany[str | float] | None = None,
        sensitive: bool = False,
    ) -> None:
        if not isinstance(name, str) or not name.strip():
            raise DefinitionError(f"A column needs a name, not {name!r}.")
        if default is not None and not null:
            raise DefinitionError(f"Column {name!r} has both null=False and a default. Choose one.")
        self.name = usable(name.strip())
        self.required = required
        self.null = null
        self.blank = blank
        self.default = default
        self.fix_value_fn = listed(fix_value_fn)
        self.rename = [str(other) for other in listed(rename)]
        self.allowed_values = listed(allowed_values)
        self.save = save
        self.on_error = policy(on_error)
        self.strip = strip
        self.null_values = [str(marker) for marker in listed(null_values)]
        self.sensitive = sensitive
        # A run works on its own copy of the column, which may note here what it has yet to settle.
        self.doubt: AmbiguousFormat | None = None
        for method in filter(self.overrides, ("cast", "fix_value")):
            require_value(getattr(self, method), f"{type(self).__name__}.{method}")
        self.fix_functions = [self._fix_function(fix) for fix in self.fix_value_fn]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    # What users override. Each takes one value.

    def cast(self, value: Any) -> Any:
        """Convert one value to the column's type. Override it to read cells in your own way.

        Args:
            value: The cell as the source gave it. It is never null.

        Returns:
            The value that the cell stands for.
        """
        return value

    def fix_value(self, value: Any) -> Any:
        """Put the default in place of a null, and then apply each of the fix functions.

        Args:
            value: The result of `cast`, or None for a null.

        Returns:
            The value to check and keep.
        """
        if value is None:
            value = self.default
        for fix in self.fix_functions:
            if value is not None:
                value = fix(value)
        return value

    def check_value(self, value: Any) -> None:
        """Check one value against the column's rules. Override it to add rules of your own.

        Args:
            value: The result of `fix_value`, or None for a null.

        Raises:
            DataException: If the value breaks a rule. Raise `self.use_exception(message)`, so that
                the column's `on_error` applies.
        """
        if value is None:
            if not (self.null and self.blank):
                raise self.use_exception(EMPTY)
            return
        for rule in self.rules():
            if rule.breaks_one(value):
                raise self.use_exception(rule.message)

    @property
    def use_exception(self) -> type[DataException]:
        """The exception that gives a row the fate that `on_error` asks for."""
        return _EXCEPTIONS[self.on_error]

    # What the engine calls, and the built-in kinds override. Each takes a batch.

    def overrides(self, method: str) -> bool:
        """Whether a user's subclass has its own `method`, which then runs value by value."""
        return not getattr(type(self), method).__module__.startswith("clearwell.")

    @property
    def settled(self) -> bool:
        """Whether later batches are sure to come out in the type that earlier ones had."""
        return True

    def tidy(self, cells: pl.Expr, dtype: pl.DataType) -> pl.Expr:
        """`cells` without outer white space, and null where they stand for null."""
        if dtype in (pl.Categorical, pl.Enum):
            cells = cells.cast(pl.String)
        elif dtype != pl.String:
            return cells
        text = cells.str.strip_chars() if self.strip else cells
        missing = cells == ""
        if self.null_values:
            missing |= text.is_in(self.null_values)
        return pl.when(~missing).then(text)

    def quick(self, cells: pl.Expr, raw: pl.Series) -> pl.Expr:
        """A first, cheap cast of `raw`. It may leave null any cell that `finish` should see."""
        return self.tidy(cells, raw.dtype)

    def finish(self, raw: pl.Series, quick: pl.Series) -> Cast:
        """The cast of `raw`, given what `quick` made of it."""
        if quick.dtype == json.JSON:
            return Cast(json.encode(raw.name, list(map(self._tidy_mixed, json.decode(quick)))))
        return Cast(quick.cast(pl.String) if quick.dtype == pl.Null else quick)

    def check_each_file(self, raw: pl.Series, files: pl.Series) -> None:
        """See that no file's cells were read by a convention that only another file has shown.

        Raises `AmbiguousFormat`, or sets `doubt` while the last of the `files` may yet settle it.
        """

    def cast_all(self, cells: pl.Series) -> Cast:
        """Both passes, for cells that are cast on their own."""
        quick = cells.to_frame("cells").select(self.quick(pl.first(), cells))[:, 0]
        return self.finish(cells, quick.alias(cells.name))

    def _tidy_mixed(self, cell: Any) -> Any:
        """As `tidy`, for one of the values of a column that has text among others."""
        if not isinstance(cell, str):
            return cell
        text = cell.strip() if self.strip else cell
        return None if not cell or text in self.null_values else text

    def rules(self) -> Iterator[Rule]:
        """The checks on a value, in order. Only the first that it breaks is reported."""
        if not self.blank:
            yield Rule("is blank", _is_blank, lambda value: not str(value).strip())
        if allowed := self.allowed_values:
            shown = ", ".join(map(str, allowed[:_LISTED_VALUES]))
            more = f" or {len(allowed) - _LISTED_VALUES} more" if allowed[_LISTED_VALUES:] else ""
            yield Rule(f"is not one of {shown}{more}", self._is_not_allowed, self._refuses)

    def _refuses(self, value: Any) -> bool:
        return value not in self.allowed_values

    def _is_not_allowed(self, values: pl.Expr, dtype: pl.DataType) -> pl.Expr:
        allowed = [value for value in self.allowed_values if value is not None]
        if dtype == json.JSON:
            return ~values.ext.storage().is_in(list(map(json.dumps, allowed)))
        if dtype == pl.String:
            return ~values.is_in([str(value) for value in allowed])
        return ~values.is_in(pl.Series(allowed, strict=False).cast(dtype, strict=False).implode())

    def _fix_function(self, fix: Any) -> Callable[[Any], Any]:
        if callable(fix):
            require_value(fix, f"Column {self.name!r}: the fix function {name_of(fix)}")
            return fix  # type: ignore[no-any-return]
        methods = [name for name in dir(self.python_type) if not name.startswith("_")]
        if fix in _SAFE_BUILTINS:
            return getattr(builtins, fix)  # type: ignore[no-any-return]
        # A cast of the user's own may give values of any type, with methods of their own.
        if fix in methods or (self.overrides("cast") and str(fix)[:1].isalpha()):
            return lambda value: getattr(value, fix)()
        raise DefinitionError(
            f"Column {self.name!r}: fix_value_fn {fix!r} is neither a method of "
            f"{self.python_type.__name__} nor a safe builtin. "
            + suggest(fix, [*methods, *_SAFE_BUILTINS])
        )


def _is_blank(values: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    if dtype == json.JSON:
        return values.ext.storage().str.contains(r'^"\s*"$')
    return values.str.strip_chars() == "" if dtype == pl.String else pl.lit(False)
