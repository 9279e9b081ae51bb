"""Which steps may go to the workers: built-in ones, translated ones, and those declared so."""

from __future__ import annotations

from typing import Any

from clearwell.connectors import DriverOnly
from clearwell.contracts.reading import NotEnforced
from clearwell.engine.phases import cells
from clearwell.engine.phases.columns import DeclaredColumns
from clearwell.engine.phases.translated import Translated
from clearwell.model.column import Column
from clearwell.model.step import LocalStep, RowStep, Step, name_of
from clearwell.steps.declared_only import DeclaredOnly
from clearwell.steps.expressions import ExpressionStep
from clearwell.steps.lookup import Lookup
from clearwell.steps.privacy import MarkSafe, Pseudonymize
from clearwell.user_code.purity import is_declared_stateless

NEEDS_WHOLE_TABLE = "it needs the whole table"

_ROW_LOCAL = (
    *(DeclaredColumns, RowStep, ExpressionStep, Lookup),
    *(Pseudonymize, MarkSafe, DeclaredOnly, NotEnforced),
)
_DECLARE = "if it keeps nothing between rows, mark it @stateless"


def require_row_local(step: Step) -> None:
    """Raise `DriverOnly` for a step that belongs on the driver, whatever its rows."""
    if not isinstance(step, _ROW_LOCAL):
        raise DriverOnly(NEEDS_WHOLE_TABLE)
    if step.extra_outputs:
        raise DriverOnly("it fills an extra output")


def is_declared(step: Step) -> bool:
    """Tell whether the user has marked the step, or the function or class in it."""
    marked: list[Any] = [step, getattr(step, "function", None)]
    if held := getattr(step, "worker", None) or getattr(step, "schema", None):
        marked += [held, type(held), getattr(type(held), getattr(step, "method", "load"), None)]
    return any(map(is_declared_stateless, marked))


def require_stateless(step: Step, runner: LocalStep) -> bool:
    """Raise `DriverOnly` if the step runs Python that nobody has vouched for.

    Returns:
        Whether some of its code goes only because it translates, and not on the user's word.
    """
    if isinstance(step, DeclaredColumns):
        return any([_require_stateless_column(column) for column in step.columns])  # noqa: C419
    if is_declared(step):
        return False
    if runner.runs_python and not isinstance(runner, Translated):
        raise DriverOnly(f"it runs in Python; {_DECLARE}")
    return isinstance(runner, Translated)


def _require_stateless_column(column: Column) -> bool:
    has_own_methods = any(map(column.overrides, ("cast", "fix_value", "check_value")))
    if has_own_methods and not is_declared_stateless(type(column)):
        raise DriverOnly(f"{type(column).__name__} runs in Python; {_DECLARE}")
    unmarked = [
        fix for fix in column.fix_value_fn if callable(fix) and not is_declared_stateless(fix)
    ]
    if unmarked and not cells.fixes_translate(column):
        raise DriverOnly(f"{name_of(unmarked[0])} runs in Python; {_DECLARE}")
    return bool(unmarked)
