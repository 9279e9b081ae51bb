"""Reads what a user's function refers to, besides its rows."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Iterable, Iterator
from datetime import date, time, timedelta, tzinfo
from decimal import Decimal
from enum import Enum
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from clearwell.user_code.context import REPORTING_METHODS
from clearwell.user_code.inspection import is_users
from clearwell.user_code.purity import PURE_MARK

_IMMUTABLE = (str, bytes, int, float, Decimal, date, time, timedelta, tzinfo, Enum, re.Pattern)
_TOUCHES_STATE = {
    *("variables", "add_variable", "attachments", "environ"),
    *("globals", "vars", "eval", "exec", "getattr", "setattr", "open"),
}
_WORD = re.compile(r"[^\W_]+")
_LIBRARY_WORDS = (
    "count len size sum mean median min max std var index level right left x y column field "
    "variable value literal proportion 0 1 2"
)
"""What Polars and pandas put in the names that they choose themselves."""


def shares_state(function: Any) -> bool:
    """Tell whether a function could keep a value between calls, or take one from another step."""
    function = unwrapped(function)
    if not isinstance(function, FunctionType):
        return True  # a method has its `self`
    if "context" in inspect.signature(function).parameters:
        uses = {name for code in _nested(function.__code__) for name in code.co_names}
        if not uses & REPORTING_METHODS or "get" in uses:
            return True
    for own in _with_helpers(function):
        if any(_TOUCHES_STATE.intersection(code.co_names) for code in _nested(own.__code__)):
            return True
        defaults = [*(own.__defaults__ or ()), *(own.__kwdefaults__ or {}).values()]
        if vars(own).keys() - {"__wrapped__", PURE_MARK} or not all(map(_is_constant, defaults)):
            return True
        if any(_may_change(name, value) for name, value in _outer_names(own).items()):
            return True
    return False


def vocabulary(function: Any, columns: Iterable[str]) -> set[str]:
    """Collect the words of which a function, given these columns, could make a column's name."""
    texts = [_LIBRARY_WORDS, *columns]
    function = unwrapped(function)
    if isinstance(function, MethodType):
        texts += [repr(vars(function.__self__)), repr(vars(type(function.__self__)))]
        function = function.__func__
    for own in _with_helpers(function) if isinstance(function, FunctionType) else ():
        for code in _nested(own.__code__):
            texts += [*code.co_names, *code.co_varnames]
            texts += [str(constant) for constant in code.co_consts if not inspect.iscode(constant)]
        # Another variable may be one that a step has filled with cells.
        texts += [str(value) for name, value in _outer_names(own).items() if name.isupper()]
    return {word for text in texts for word in words(text)}


def words(text: str) -> list[str]:
    """Split a name or a piece of code into its words, in lower case."""
    return _WORD.findall(text.lower())


def looks_like_a_key(name: str) -> bool:
    """Tell a field's name in a JSON object from a value used as a key, such as an address or id."""
    return not re.search(r"\d{3}|\w@\w", name)


def unwrapped(function: Any) -> Any:
    """Give the function inside a `functools.partial` that binds only constants."""
    while isinstance(function, functools.partial) and all(
        map(_is_constant, (*function.args, *function.keywords.values()))
    ):
        function = function.func
    return function


def _with_helpers(function: FunctionType) -> list[FunctionType]:
    """The function, and each of the user's own that it refers to, directly or not."""
    found = [function]
    for own in found:
        found += [
            value
            for value in _outer_names(own).values()
            if _is_users_function(value) and value not in found
        ]
    return found


def _outer_names(function: FunctionType) -> dict[str, Any]:
    """The globals and closure variables that a function's code names."""
    names = {name for code in _nested(function.__code__) for name in code.co_names}
    found = {name: function.__globals__[name] for name in names & function.__globals__.keys()}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            found[name] = cell.cell_contents
        except ValueError:  # it is yet to be assigned
            found[name] = []
    return found


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in filter(inspect.iscode, code.co_consts):
        yield from _nested(constant)


def _is_users_function(value: Any) -> bool:
    return isinstance(value, FunctionType) and is_users(value.__code__.co_filename)


def _may_change(name: str, value: Any) -> bool:
    if _is_users_function(value):
        return False  # it is read in its turn
    if isinstance(value, ModuleType | type | FunctionType) or inspect.isbuiltin(value):
        module = value if isinstance(value, ModuleType) else inspect.getmodule(value)
        is_exception = isinstance(value, type) and issubclass(value, BaseException)
        holder = getattr(value, "__self__", None)  # as in `note = notes.append`
        if holder is not None and not isinstance(holder, ModuleType | type):
            return not _is_constant(holder)
        file = getattr(module, "__file__", None)
        is_own = is_users(file) if file else getattr(module, "__name__", "__main__") == "__main__"
        return is_own and not is_exception
    return not (name.isupper() and _is_constant(value)) and not _is_library_namespace(value)


def _is_library_namespace(value: Any) -> bool:
    """Whether it is such as `polars.col`, which is an object and not a function."""
    return callable(value) and type(value).__module__.startswith("polars.")


def _is_constant(value: Any) -> bool:
    if isinstance(value, tuple | frozenset):
        return all(map(_is_constant, value))
    return value is None or isinstance(value, _IMMUTABLE)
