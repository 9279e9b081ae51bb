"""Fingerprints of definitions, by which a run knows that code and settings are unchanged.

The user's own code counts by its bytecode and all that it refers to, and an installed library by
its release. Any other value counts by what `pickle` would save of it. A value that has no such
exact description, as an open connection has none, makes a fingerprint that differs every time.
"""

from __future__ import annotations

import contextlib
import copyreg
import functools
import logging
import pickle
import secrets
import sys
import threading
import types
import weakref
from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl
import xxhash

from clearwell.tables import expression_tree
from clearwell.user_code.dependencies import (
    global_references,
    imported_packages,
    package_contents,
    release_of,
)

log = logging.getLogger(__name__)

_SCALARS = frozenset({type(None), bool, int, float, complex, str, type(...)})
_LOCKS = (type(threading.Lock()), type(threading.RLock()))
_LOGGING_PACKAGES = ("logging", "loguru", "structlog")
_ANY_GLOBAL = {"globals", "eval", "exec"}
_BOOKKEEPING = frozenset(
    [
        *("__module__", "__doc__", "__dict__", "__weakref__", "__firstlineno__", "__slotnames__"),
        *("__abstractmethods__", "_abc_impl", "__signature__", "__annotations_cache__"),
        *("__pydantic_core_schema__", "__pydantic_validator__", "__pydantic_serializer__"),
        *("__pydantic_parent_namespace__", "__pydantic_setattr_handlers__"),
    ]
)
"""Members of a class that say where it is, or that are worked out from its other members."""


def fingerprint(value: Any) -> str:
    """Fingerprint `value`, alike in every process for as long as it and its code are unchanged."""
    if _is_names(value):
        return xxhash.xxh3_128_hexdigest(_names_text(value).encode(errors="replace"))
    try:
        return _Digests().of(value).hex()
    except Exception as error:  # any class may refuse to be pickled, in a way of its own
        log.info(
            "Something cannot be compared with an earlier run, so counts as changed: %s", error
        )
        return secrets.token_hex(16)


def texts_in(value: Any) -> set[str]:
    """Collect the texts in `value` and in the user's code that it refers to."""
    collector = _TextCollector()
    with contextlib.suppress(Exception):  # any class may refuse to be pickled, in a way of its own
        collector.of(value)
    return collector.texts


def _is_names(value: Any) -> bool:
    """Tell whether `value` is text, or a list of texts and of lists of them."""

    def is_text(item: Any) -> bool:
        return item is None or type(item) is str

    return is_text(value) or (
        type(value) is list
        and all(is_text(item) or (type(item) is list and all(map(is_text, item))) for item in value)
    )


def _names_text(value: Any) -> str:
    """Write checksums or addresses. Receipts hold their fingerprints, so this must never change."""
    return f"list{''.join(map(_names_text, value))}" if type(value) is list else f"{value!r},"


class _Digests:
    """Works out the digest of each value from those of its parts."""

    def __init__(self) -> None:
        self._done: dict[int, tuple[Any, bytes]] = {}  # held, so that no other value gets the id
        self._depths: dict[int, int] = {}

    def of(self, value: Any) -> bytes:
        kind = type(value)
        if kind in _SCALARS:
            return xxhash.xxh3_128_digest(repr(value).encode())
        if kind in (bytes, bytearray):
            return xxhash.xxh3_128_digest(value, seed=1)
        if kind is pickle.PickleBuffer:  # the memory of an array
            return xxhash.xxh3_128_digest(value.raw(), seed=1)
        if id(value) in self._done:
            return self._done[id(value)][1]
        if id(value) in self._depths:  # it contains itself
            return self.of(f"{len(self._depths) - self._depths[id(value)]} levels up")
        self._depths[id(value)] = len(self._depths)
        if kind in (set, frozenset):
            digests = sorted(map(self.of, value))
        else:
            digests = list(map(self.of, _parts(value)))
        del self._depths[id(value)]
        digest = xxhash.xxh3_128_digest(b"".join([kind.__name__.encode(), *digests]), seed=2)
        self._done[id(value)] = value, digest
        return digest


class _TextCollector(_Digests):
    """Keeps each text that it meets. Plain lists reach it as the bytes of their `repr`."""

    def __init__(self) -> None:
        super().__init__()
        self.texts: set[str] = set()

    def of(self, value: Any) -> bytes:
        if isinstance(value, str | bytes):
            self.texts.add(value if isinstance(value, str) else value.decode(errors="ignore"))
        return super().of(value)


def _parts(value: Any) -> Iterable[Any]:
    """List what `value` is made of, as far as that can change a result."""
    kind = type(value)
    if kind in (list, tuple):
        return _in_bulk(value)
    if kind in (dict, types.MappingProxyType):
        return [list(value), list(value.values())]
    if (parts := _code_parts(value)) is not None:
        return parts
    if issubclass(kind, pl.Expr):
        return [_library(pl.Expr), _expression(value)]
    if issubclass(kind, pl.DataFrame | pl.Series):
        return _table_parts(pl.DataFrame(value))
    if issubclass(kind, weakref.ref):
        return [value()]
    if kind.__module__.startswith("pydantic.") and hasattr(value, "cls_ref"):
        return [value.func, value.info]  # a validator, which also holds the address of its class
    if _changes_no_result(value):
        return []
    return _pickled_parts(value)


def _in_bulk(items: list[Any] | tuple[Any, ...]) -> Iterable[Any]:
    """Take a list of plain values, or of records of them, in one piece, which is much quicker."""
    kinds = set(map(type, items))
    if kinds == {dict}:
        kinds = {type(part) for record in items for pair in record.items() for part in pair}
    elif kinds <= {list, tuple}:
        kinds = {type(part) for record in items for part in record}
    return [repr(items).encode(), b""] if kinds <= _SCALARS else items


def _changes_no_result(value: Any) -> bool:
    return (
        isinstance(value, (*_LOCKS, logging.Logger))
        or type(value).__module__.partition(".")[0] in _LOGGING_PACKAGES
        or any(
            value is stream for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__)
        )
    )


def _pickled_parts(value: Any) -> list[Any]:
    reduce = copyreg.dispatch_table.get(type(value))
    reduced = reduce(value) if reduce else value.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
    if isinstance(reduced, str):  # it is known by its name, as a function under a cache is
        wrapped = getattr(value, "__wrapped__", None)
        return [type(value), reduced, wrapped or _library(value)]
    rebuild, arguments, state, items, pairs = (*reduced, None, None, None)[:5]
    if isinstance(value, set | frozenset):  # of a subclass, which lists its members in any order
        arguments = (frozenset(value),)
    return [type(value), rebuild, arguments, state, list(items or ()), list(pairs or ())]


def _table_parts(table: pl.DataFrame) -> list[Any]:
    if any(dtype == pl.Object for dtype in table.dtypes):
        return [table.to_dict(as_series=False)]
    content = table.hash_rows().implode().hash().item() if table.width else 0
    return [dict(table.schema), table.height, content]


def _expression(expression: pl.Expr) -> Any:
    if (tree := expression_tree.tree_of(expression)) is None:
        raise pickle.PicklingError("an expression holds a function that cannot be pickled")
    return expression_tree.comparable(tree)


def _code_parts(value: Any) -> list[Any] | None:
    """List the parts of a function, a class or a module. Gives None for any other value."""
    match value:
        case types.CodeType():
            signature = value.co_argcount, value.co_kwonlyargcount, value.co_flags
            names = value.co_names, value.co_varnames
            return [value.co_code, value.co_exceptiontable, value.co_consts, names, signature]
        case types.FunctionType():
            return _function_parts(value)
        case types.MethodType():
            return [value.__func__, value.__self__]
        case classmethod() | staticmethod():
            return [value.__func__]
        case property():
            return [value.fget, value.fset]
        case functools.cached_property():
            return [value.func]
        case types.MemberDescriptorType() | types.GetSetDescriptorType():
            return [value.__name__]
        case types.ModuleType():
            release = _release(value)
            return [_members(vars(value))] if release is None else [value.__name__, release]
        case type():
            if (library := _library(value)) is not None:
                return [value.__qualname__, library]
            members = {name: item for name, item in vars(value).items() if name not in _BOOKKEEPING}
            return [value.__name__, value.__bases__, type(value), members]
    return None


def _function_parts(function: types.FunctionType) -> list[Any]:
    code, closure = function.__code__, []
    for cell in function.__closure__ or ():
        try:
            closure.append(cell.cell_contents)
        except ValueError:  # a variable that is not yet assigned
            continue
    release = release_of(code.co_filename)
    if release == "":
        return [code.co_qualname, closure]
    own = [code, function.__defaults__, function.__kwdefaults__, vars(function), closure]
    if release is not None:
        return [*own, release]
    package = (function.__globals__.get("__package__") or "").partition(".")[0]
    imports = [package_contents(name or package) for name in imported_packages(code)]
    return [*own, _globals_used(function), imports]


def _globals_used(function: types.FunctionType) -> dict[Any, Any]:
    """Give the globals that a function reads. Of the user's modules, only the parts it names."""
    references, namespace = global_references(function.__code__), function.__globals__
    if any(name in _ANY_GLOBAL and name not in namespace for name, *_ in references):
        return _members(namespace)
    used = {}
    for name, *attributes in references:
        path = name
        value: Any = namespace.get(name)
        for attribute in attributes:
            is_module = isinstance(value, types.ModuleType)
            if not is_module or _release(value) is not None or attribute not in vars(value):
                break
            path, value = f"{path}.{attribute}", vars(value)[attribute]
        if name != "__name__":  # it depends on whether the file was run or imported
            used[path] = value
    return used


def _members(namespace: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in namespace.items() if not name.startswith("__")}


def _library(definition: Any) -> tuple[str, str] | None:
    """Name the library and release that define a class or a function. None is the user's own."""
    name = getattr(definition, "__module__", None) or type(definition).__module__
    release = _release(sys.modules[name]) if name in sys.modules else None
    return None if release is None else (name.partition(".")[0], release)


def _release(module: types.ModuleType) -> str | None:
    if filename := vars(module).get("__file__"):
        return release_of(filename)
    package = sys.modules.get(module.__name__.partition(".")[0]) or module
    if package is not module and vars(package).get("__file__"):  # part of a compiled extension
        return _release(package)
    return "" if package.__name__ in sys.stdlib_module_names else None
