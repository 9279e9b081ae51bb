"""Proves that a piece of code has no effects, so that rows with equal inputs can share one run.

The proof is that of a closed world. Every value that the code can reach is a cell, a constant of
plain data, or comes from a function that is known, declared or proved to be pure. A method's name
then says whether it changes anything.
"""

from __future__ import annotations

import ast
import dataclasses
import enum
import functools
import os
import re
import sys
from collections import Counter, OrderedDict
from collections.abc import Callable, Collection, Mapping
from datetime import date, datetime, time
from pathlib import Path
from types import (
    BuiltinMethodType,
    FunctionType,
    MappingProxyType,
    MethodDescriptorType,
    MethodType,
    ModuleType,
    NoneType,
    SimpleNamespace,
)
from typing import Any

from clearwell.translator import library, names
from clearwell.translator.clock import keeps_no_time_of_day
from clearwell.translator.expressions import not_covered
from clearwell.translator.scopes import (
    Code,
    assigned_name,
    call_in,
    called_name,
    edits_an_argument,
    is_lazy,
)
from clearwell.translator.values import Impure, Untranslatable
from clearwell.user_code.inspection import is_users
from clearwell.user_code.purity import is_declared_pure
from clearwell.user_code.syntax import definition

_REFUSED = (
    *(ast.Global, ast.Nonlocal, ast.With, ast.ClassDef, ast.Import, ast.ImportFrom),
    *(ast.Await, ast.AsyncFor, ast.AsyncWith, ast.AsyncFunctionDef),
)
_CHANGEABLE = (dict, list, set, OrderedDict, Counter, MappingProxyType)
_CACHED = type(functools.cache(len))
_PARTS_OF_A_PATH = ("name", "stem", "suffix", "suffixes", "parts")
_SCALARS = {NoneType, str, int, float, bool}
CHANGES_OTHERS = "changes something other than the row"


class Effects:
    """Checks one fragment of a step, with every helper that it calls. Raises `Untranslatable`."""

    def __init__(self, known: library.Library) -> None:
        self.library = known
        self.reads_clock = False
        self.exceptions: set[type[BaseException]] = set()
        """The exception classes that the code names."""
        self.reaches_shared = False
        """Whether it can reach a list, dict or set that outlives it."""
        self.changes_unknown = False
        """Whether it changes something that it has not plainly made itself."""
        self._seen: dict[object, Any] = {}
        """By identity. Each is held, so that nothing else gets its id."""

    def check(
        self,
        code: Code,
        function: ast.AST,
        constants: Mapping[str, Any],
        borrowed: Collection[str] = (),
    ) -> None:
        """Check `code`, which is all or part of `function`.

        Args:
            code: The code.
            function: The tree of the function.
            constants: The value of each variable that is the same for all rows.
            borrowed: The variables that may start with something that others hold too.
        """
        _Check(self, code, function, constants, borrowed).run()

    def refuse_changes(self) -> None:
        """Refuse the fragment if what it changes could be something that outlives it."""
        if self.changes_unknown and self.reaches_shared:
            raise Untranslatable(CHANGES_OTHERS)

    def constant(self, value: Any) -> None:
        """Check that to use `value`, or to call it, runs nothing but pure code."""
        if type(value) in _SCALARS:
            return
        self.reaches_shared |= type(value) in _CHANGEABLE or _has_changing_methods(type(value))
        if id(value) not in self._seen and value not in self.library:
            self._seen[id(value)] = value
            for part in self._parts(value):
                self.constant(part)

    def _parts(self, value: Any) -> list[Any]:
        """List what `value` holds. Raise if it is neither data nor pure code."""
        kind = type(value)
        if kind in (*_CHANGEABLE, tuple, frozenset):
            return [*value, *value.values()] if isinstance(value, Mapping) else list(value)
        if kind in (datetime, time):
            return [value.tzinfo]
        if kind is re.Pattern or kind.__module__.startswith("pytz."):
            return []
        if kind in self.library and kind is not type and not hasattr(kind, "__next__"):
            return []
        if value is os.environ:
            self.reaches_shared = True
            return []
        if kind is SimpleNamespace:
            return list(vars(value).values())
        if _is_a_record(value) and not _has_own_code(value if isinstance(value, type) else kind):
            return self._parts_of_record(value)
        return self._parts_of_callable(value)

    def _parts_of_record(self, value: Any) -> list[Any]:
        if not isinstance(value, type):
            if isinstance(value, enum.Enum | tuple):
                return [type(value), *(value if isinstance(value, tuple) else ())]
            return [getattr(value, field.name) for field in dataclasses.fields(value)]
        if issubclass(value, BaseException):
            self.exceptions.add(value)
        if issubclass(value, enum.Enum):
            return [member.value for member in value]
        return list(getattr(value, "_field_defaults", {}).values())

    def _parts_of_callable(self, value: Any) -> list[Any]:
        kind = type(value)
        if is_declared_pure(value):
            self.reaches_shared = True  # it may give the same list each time
            self.changes_unknown |= kind is FunctionType and edits_an_argument(definition(value))
            return []
        if kind is functools.partial:
            return [value.func, *value.args, *value.keywords.values()]
        if kind is _CACHED:
            self.reaches_shared = True  # the cache holds its results
            return [value.__wrapped__]
        if kind is FunctionType:
            self.function(value)
            return []
        if kind is MethodType and type(value.__func__) is FunctionType:
            self.function(value.__func__, value.__self__)
            return []
        owner = getattr(value, "__self__", None) if kind is BuiltinMethodType else None
        is_method = kind is MethodDescriptorType or not isinstance(owner, ModuleType | NoneType)
        if is_method and value.__name__ in library.READING_METHODS:
            return [value.__objclass__ if owner is None else owner]
        if kind in (BuiltinMethodType, MethodDescriptorType) or isinstance(value, type):
            raise Impure(f"calls {value.__name__}()")
        raise Impure(f"uses a {kind.__name__}, which may run other code")

    def function(self, function: FunctionType, *owner: Any) -> None:
        """Check a function that is written in Python, or a method of `owner`."""
        if is_declared_pure(function):
            self.constant(function)
            return
        if library.writes_to_log(function, owner[0] if owner else None) is False:
            return
        if (key := (id(function), *map(id, owner))) in self._seen:
            return
        self._seen[key] = function, owner
        refusal = Impure(f"calls {function.__name__}()")
        if (tree := definition(function)) is None or isinstance(tree, ast.AsyncFunctionDef):
            raise refusal
        try:
            self._check_function(function, tree, owner)
        except Impure as reason:
            if is_users(function.__code__.co_filename):
                raise Impure(f"{refusal}, which {reason}") from None
            raise refusal from None

    def _check_function(
        self, function: FunctionType, tree: ast.FunctionDef | ast.Lambda, owner: tuple[Any, ...]
    ) -> None:
        code = Code(tree.body if isinstance(tree.body, list) else [tree.body])
        parameters = {arg.arg for arg in ast.walk(tree.args) if isinstance(arg, ast.arg)}
        outer = {use.id for use in code.variables} - parameters - code.assigned
        constants = {name: names.outer_value(function, name) for name in outer}
        for parameter, value in zip([*tree.args.posonlyargs, *tree.args.args], owner, strict=False):
            constants[parameter.arg] = value
        if owner and len(constants) == len(outer):  # it is one of `*args`
            self.constant(owner[0])
        for default in (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()):
            self.constant(default)
        self.check(code, tree, constants, parameters)


class _Check:
    """The check of one function's code."""

    def __init__(
        self,
        effects: Effects,
        code: Code,
        function: ast.AST,
        constants: Mapping[str, Any],
        borrowed: Collection[str],
    ) -> None:
        self._effects, self._code, self._function = effects, code, function
        self._constants = constants
        self._borrowed = {*borrowed, *constants}
        self._known: dict[ast.AST, Any] = {}
        """The names, and the attributes of modules and objects, that stand for constants."""

    def run(self) -> None:
        for node in self._code.parents:
            if isinstance(node, _REFUSED):
                raise Impure(*not_covered(node).args)
        for use in self._code.variables:
            if use.id in self._constants:
                self._follow(use, self._constants[use.id])
        for node in self._code.parents:
            if node not in self._known:
                self._node(node)

    def _follow(self, node: ast.AST, value: Any) -> None:
        """Check a constant. Of a module or an object, only the attribute that is read counts."""
        effects, parent = self._effects, self._code.parents[node]
        self._known[node] = value
        is_read = isinstance(parent, ast.Attribute) and isinstance(parent.ctx, ast.Load)
        if is_read and isinstance(parent, ast.Attribute) and self._has_own_attributes(value):
            found = names.attribute(value, parent.attr)
            if type(found) is property and isinstance(found.fget, FunctionType):
                effects.function(found.fget, value)
            else:
                self._follow(parent, found)
        elif value is Path and self._code.is_called(node):
            if not self._is_only_taken_apart(node):
                raise Impure("calls Path()")
        elif isinstance(parent, ast.Compare) and not callable(value):
            # A comparison neither changes it nor hands it on.
            Effects(effects.library).constant(value)
        else:
            effects.constant(value)

    def _has_own_attributes(self, value: Any) -> bool:
        kind = value if isinstance(value, type) else type(value)
        if issubclass(kind, enum.Enum | tuple) or kind in (*_CHANGEABLE, re.Pattern):
            return False
        known = self._effects.library
        return value is not os.environ and value not in known and kind not in known

    def _is_only_taken_apart(self, path_class: ast.AST) -> bool:
        """A `Path` can change files, but not in `Path(text).suffix`."""
        code, call = call_in(self._function, path_class)
        return call is not None and all(
            isinstance(user, ast.Attribute) and user.attr in _PARTS_OF_A_PATH
            for user in code.users_of(call)
        )

    def _node(self, node: ast.AST) -> None:
        match node:
            case ast.Attribute(_, _, ast.Store() | ast.Del()):
                raise Impure(CHANGES_OTHERS)
            case ast.Attribute():
                self._attribute(node)
            case ast.Subscript(holder, _, ast.Store() | ast.Del()):
                self._changes(holder)
            case ast.AugAssign(_, ast.Add() | ast.Sub(), ast.Constant(int() | float())):
                pass  # no list, dict or set takes this
            case ast.AugAssign(target):
                self._changes(target)
            case ast.Name(_, ast.Del()):
                raise Impure("uses `del` on a name")
            case ast.Compare(left, operators, others) if any(
                isinstance(operator, ast.Is | ast.IsNot) for operator in operators
            ):
                if others[1:] or not any(map(self._is_singleton, (left, *others))):
                    raise Impure("uses `is` on values that may or may not be one object")
        holds = ast.List | ast.Tuple | ast.Dict | ast.ListComp | ast.DictComp
        if is_lazy(node) and isinstance(self._code.parents[node], holds):
            raise Impure("keeps an iterator or a function for later")

    def _attribute(self, node: ast.Attribute) -> None:
        name, is_called = node.attr, self._code.is_called(node)
        if name in library.CLOCK_METHODS:
            self._effects.reads_clock = True
            is_day = self._known.get(node.value) is date
            if not (is_day or keeps_no_time_of_day(node, self._function)):
                raise Impure(f"calls {name}() for the time of day")
        elif name in library.CHANGING_METHODS:
            self._changes(node.value)
            # As in `list.append(shared, 1)`, or `map(made.append, ...)`.
            self._effects.changes_unknown |= not is_called
        elif is_called and name not in library.READING_METHODS:
            raise Impure(f"calls .{name}()")
        elif name.startswith(("_", "gi_")) and name not in (*library.READING_METHODS, "__name__"):
            raise Impure(f"reads .{name}")

    def _is_singleton(self, node: ast.expr) -> bool:
        if isinstance(node, ast.Constant):
            return node.value is None or isinstance(node.value, bool)
        owner = node.value if isinstance(node, ast.Attribute) and node not in self._known else node
        return isinstance(self._known.get(owner), type | enum.Enum)

    def _changes(self, holder: ast.expr) -> None:
        self._effects.changes_unknown |= not self._is_new(holder, self._is_own_variable)

    def _is_own_variable(self, name: str) -> bool:
        """Tell whether every value that a variable gets is one that nothing else holds."""
        if name in self._borrowed:
            return False
        for node, parent in self._code.parents.items():
            if name in (assigned_name(node), getattr(node, "arg", None)) and not (
                isinstance(parent, ast.AugAssign)
                or (
                    isinstance(parent, ast.Assign | ast.AnnAssign)
                    and (parent.value is None or self._is_new(parent.value, lambda _: False))
                )
            ):
                return False
        return True

    def _is_new(self, node: ast.expr, is_own: Callable[[str], bool]) -> bool:
        match node:
            case ast.Name(name):
                return is_own(name)
            case ast.IfExp(_, one, other):
                return self._is_new(one, is_own) and self._is_new(other, is_own)
            case ast.Call(callee):
                is_method = isinstance(callee, ast.Attribute) and callee not in self._known
                is_library = callee in self._known and self._known[callee] in self._effects.library
                return (is_method or is_library) and called_name(node) in library.GIVE_SOMETHING_NEW
        displays = ast.List | ast.Dict | ast.Set | ast.ListComp | ast.DictComp | ast.SetComp
        return isinstance(node, displays | ast.Constant | ast.BinOp | ast.JoinedStr)


def _has_changing_methods(kind: type) -> bool:
    return any(hasattr(kind, name) for name in library.CHANGING_METHODS)


def _is_a_record(value: Any) -> bool:
    """Tell whether `value` is a class or an object of a sort that, as a rule, only holds data."""
    if isinstance(value, type):  # not a dataclass, whose default factories may do anything
        return issubclass(value, BaseException | enum.Enum | tuple)
    return isinstance(value, enum.Enum | tuple) or dataclasses.is_dataclass(value)


def _has_own_code(kind: type) -> bool:
    """Tell whether a class has a method that neither Python nor Clearwell has given it."""
    for base in kind.__mro__:
        home = sys.modules.get(base.__module__)
        if _is_trusted(base.__module__) and getattr(home, base.__name__, None) is base:
            continue
        for member in vars(base).values():
            if isinstance(member, property | functools.cached_property):
                return True
            method = getattr(member, "__func__", member)
            if isinstance(method, FunctionType | _CACHED) and not _is_generated(method):
                return True
    return False


def _is_generated(method: Any) -> bool:
    """Tell whether a method comes from such as `dataclass`, `namedtuple` or `Enum`."""
    return isinstance(method, FunctionType) and (
        method.__code__.co_filename == "<string>" or _is_trusted(method.__globals__.get("__name__"))
    )


def _is_trusted(module: object) -> bool:
    return str(module).partition(".")[0] in {*sys.stdlib_module_names, "clearwell", "dateutil"}
