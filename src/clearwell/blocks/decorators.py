"""The decorators that say what each function in a block's file is for."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeVar, overload

from clearwell.common.options import named_options

Kind = Literal["loader", "transformer", "exporter"]
Function = TypeVar("Function", bound=Callable[..., Any])

KIND_OF_DECORATOR: dict[str, Kind] = {
    "data_loader": "loader",
    "transformer": "transformer",
    "data_exporter": "exporter",
}

MARKS = "__clearwell_marks__"
"""The global that collects a file's marks. Names would not do: tests often share one."""


class Mark(NamedTuple):
    """A decorated function."""

    role: Kind | Literal["test"]
    function: Callable[..., Any]
    idempotent: bool = False


def data_loader(function: Function) -> Function:
    """Mark the function that gives a block's rows.

    Args:
        function: The function, which gets the run's variables as keywords.
    """
    return _mark(function, "loader")


def transformer(function: Function) -> Function:
    """Mark the function that makes a block's output of its upstream blocks' outputs.

    Args:
        function: The function, which gets each upstream block's output by position.
    """
    return _mark(function, "transformer")


@overload
def data_exporter(function: Function, *, idempotent: bool = False) -> Function: ...


@overload
def data_exporter(*, idempotent: bool = False) -> Callable[[Function], Function]: ...


@named_options
def data_exporter(
    function: Function | None = None, *, idempotent: bool = False
) -> Function | Callable[[Function], Function]:
    """Mark the function that sends its upstream blocks' outputs somewhere.

    Args:
        function: The function, which gets each upstream block's output by position.
        idempotent: Whether calling it twice with the same rows does no harm. If so, it is called
            again after a failure. One that does nothing but `export` counts as idempotent.
    """
    if function is None:
        return lambda function: _mark(function, "exporter", idempotent)
    return _mark(function, "exporter", idempotent)


def test(function: Function) -> Function:
    """Mark a function that checks the output of its file's block.

    Args:
        function: The function, which takes that output and raises if it is wrong.
    """
    function.__test__ = False  # type: ignore[attr-defined]
    return _mark(function, "test")


test.__test__ = False  # type: ignore[attr-defined]  # or pytest would collect it where imported

DECORATORS: dict[str, Any] = {
    "data_loader": data_loader,
    "transformer": transformer,
    "data_exporter": data_exporter,
    "test": test,
}


def _mark(function: Function, role: Kind | Literal["test"], idempotent: bool = False) -> Function:
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("clearwell."):
        frame = frame.f_back
    frame.f_globals.get(MARKS, []).append(Mark(role, function, idempotent))
    return function
