"""Pickles a value with all of the user's code that it reaches, as that code is at this moment.

A worker imports none of the project's modules, so it has no old version of them to go by.
"""

from __future__ import annotations

import functools
import io
import linecache
import marshal
import os
import pickle
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import PurePath
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import xxhash

from clearwell.connectors import DriverOnly
from clearwell.user_code.inspection import explain, is_users

_CACHED = type(functools.cache(len))
_DISPATCHER = getattr(functools.singledispatch(len), "__code__", None)
_ENVIRONMENT = {"environ", "getenv", "argv"}
_registering = threading.Lock()


@dataclass(frozen=True)
class Serialized:
    """A pickled value that may hold the user's code.

    Attributes:
        content: The pickle.
        sources: The lines of each of the user's files, for messages and for the translator.
        libraries: The top-level modules that it needs, whose versions a worker must share.
        reads_environment: Whether the code names the process's variables or arguments.
    """

    content: bytes
    sources: dict[str, list[str]]
    libraries: set[str]
    reads_environment: bool

    def load(self) -> Any:
        """Unpickle a new copy of the value."""
        for name, lines in self.sources.items():
            linecache.cache[name] = (0, None, lines, name)
        return pickle.loads(self.content)


def serialize(value: Any) -> Serialized:
    """Pickle `value` for a worker, or raise `DriverOnly`."""
    pickler = _Pickler(file := io.BytesIO())
    try:
        with _projects_by_value():
            pickler.dump(value)
    except DriverOnly:
        raise
    except Exception as error:  # pickle raises whatever the object's own methods do
        raise DriverOnly(f"it holds what cannot be sent: {explain(error)}") from None
    libraries = {name.partition(".")[0] for name in pickler.modules}
    return Serialized(file.getvalue(), pickler.sources, libraries, pickler.reads_environment)


def project_modules() -> dict[str, ModuleType]:
    """List the user's own modules that have been imported."""
    return {name: module for name, module in list(sys.modules.items()) if _is_projects(module)}


def _is_projects(module: object) -> bool:
    if not issubclass(type(module), ModuleType):  # sys.modules holds things that only claim so
        return False
    members = object.__getattribute__(module, "__dict__")  # which wakes no lazy module
    if file := members.get("__file__"):
        return str(file).endswith(".py") and is_users(str(file))
    return any(is_users(str(folder)) for folder in members.get("__path__", ()))


@contextmanager
def _projects_by_value() -> Iterator[None]:
    with _registering:  # cloudpickle keeps one list for the process
        before = cloudpickle.list_registry_pickle_by_value()
        modules = [
            module
            for name, module in project_modules().items()
            if module.__name__ == name and name not in before
        ]
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        try:
            yield
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)


def _is_sent_by_value(module: ModuleType) -> bool:
    name = module.__name__
    return sys.modules.get(name) is not module or name == "__main__" or _is_projects(module)


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.sources: dict[str, list[str]] = {}
        self.modules: set[str] = set()
        self.reads_environment = False

    def reducer_override(self, value: Any) -> Any:
        self.reads_environment |= value is os.environ or value is os.getenv
        if value is os.environ:  # the worker's own, and not a copy of the driver's secrets
            return getattr, (os, "environ")
        if isinstance(value, CodeType):  # cloudpickle would drop its file's name
            return marshal.loads, (marshal.dumps(self._with_source(value)),)
        if isinstance(value, ModuleType) and _is_sent_by_value(value):
            machinery = ("__builtins__", "__loader__", "__spec__")
            members = {
                name: member for name, member in vars(value).items() if name not in machinery
            }
            return ModuleType, (value.__name__,), members
        if type(value) is _CACHED and _is_users_function(value.__wrapped__):
            return _cached, (value.__wrapped__, value.cache_parameters()), vars(value)
        if type(value) is functools.cached_property:  # before Python 3.12 it holds a lock
            return type(value), (value.func,), {"attrname": value.attrname}
        reduced = super().reducer_override(value)
        if reduced is NotImplemented:
            self._note_library(value)
        elif isinstance(value, FunctionType) and value.__code__ is _DISPATCHER:
            raise DriverOnly(f"functools.singledispatch, as on {value.__name__}, cannot be sent")
        elif isinstance(value, type) and len(reduced) > 2:
            # Without its tracking id, a class is made anew for each task and shares no state.
            make, (*arguments, _, extra), *rest = reduced
            return make, (*arguments, None, extra), *rest
        return reduced

    def _note_library(self, value: Any) -> None:
        if isinstance(value, ModuleType):
            self.modules.add(value.__name__)
        elif isinstance(value, type | FunctionType | BuiltinFunctionType):
            self.modules.add(value.__module__ or "builtins")

    def _with_source(self, code: CodeType) -> CodeType:
        """Keep the lines of the code's file, under a name that differs once it has been edited."""
        constants = (
            self._with_source(constant) if type(constant) is CodeType else constant
            for constant in code.co_consts
        )
        code = code.replace(co_consts=tuple(constants))
        if not is_users(code.co_filename):  # nor must it seem so where libraries lie elsewhere
            return code.replace(co_filename=f"<frozen {PurePath(code.co_filename).stem}>")
        self.reads_environment |= not _ENVIRONMENT.isdisjoint(code.co_names)
        lines = linecache.getlines(code.co_filename)
        digest = xxhash.xxh3_64_hexdigest("".join(lines).encode(errors="replace"))
        name = f"/{digest}/{PurePath(code.co_filename).name}"
        self.sources[name] = lines
        return code.replace(co_filename=name)


def _is_users_function(function: Any) -> bool:
    return hasattr(function, "__code__") and is_users(function.__code__.co_filename)
