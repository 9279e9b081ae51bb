"""The marks by which a user says that code has no effects, or keeps nothing between rows."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from clearwell.common.errors import DefinitionError

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
Marked = TypeVar("Marked")

PURE_MARK = "__clearwell_pure__"
STATELESS_MARK = "__clearwell_stateless__"


def pure(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Declare that a function's result depends only on its arguments, and that it changes nothing.

    A row step that calls it can then run as columns. Clearwell may call it once for each distinct
    set of arguments, more often than that, and in any order. It does not check the promise.

    Args:
        function: A function of your own, or one from a library, as in `pure(slugify)`.
    """
    if not callable(function):
        raise DefinitionError(f"pure() takes a function, and was given {function!r}.")
    try:
        # `functools.wraps` copies attributes, so the mark names the one function that it is for.
        setattr(function, PURE_MARK, function)
    except (AttributeError, TypeError):  # a bound method, or a function written in C

        @functools.wraps(function)
        def wrapper(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
            return function(*args, **kwargs)

        return pure(wrapper)
    return function


def is_declared_pure(function: Any) -> bool:
    """Tell whether `function` is one that `pure` gave."""
    return callable(function) and inspect.getattr_static(function, PURE_MARK, None) is function


def stateless(step: Marked) -> Marked:
    """Declare that a step keeps nothing from one row to the next, so a cluster may spread it.

    Each worker runs its own copy on some of the rows, and may run it twice on a row. Whatever a
    copy changes outside its row is lost. Clearwell does not check the promise, and a local run
    takes no notice of it.

    Args:
        step: A step, the function of one, a fix function, or a class of transformer, filter, column
            or marshmallow schema. A subclass needs a mark of its own.

    Returns:
        The same object.
    """
    try:
        setattr(step, STATELESS_MARK, step)
    except (AttributeError, TypeError):
        raise DefinitionError(
            f"stateless() cannot mark {step!r}. Wrap it in a function of your own, and mark that."
        ) from None
    return step


def is_declared_stateless(code: Any) -> bool:
    """Tell whether `code` is what `stateless` or `pure` gave."""
    if inspect.isfunction(code) or inspect.isclass(code):  # a wrapper or a subclass is not marked
        return vars(code).get(STATELESS_MARK) is code or is_declared_pure(code)
    # A run works on a copy of each step, which has the original's attributes.
    return not {STATELESS_MARK, PURE_MARK}.isdisjoint(getattr(code, "__dict__", ()))
