"""What a plain value means where a source or a target is expected."""

from __future__ import annotations

import io
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, TypeAlias

import polars as pl

from clearwell.common.storage.urls import SCHEMES as STORAGE_SCHEMES
from clearwell.connectors import DefinitionError, Source, Target
from clearwell.connectors.files.file import File
from clearwell.connectors.interface import registry
from clearwell.connectors.interface.url_attribute import scheme_of
from clearwell.connectors.lakes.schemes import lake_class
from clearwell.connectors.python.extractor import Extractor, ExtractorSource
from clearwell.connectors.python.function_target import FunctionTarget, TargetFunction
from clearwell.connectors.python.in_memory import InMemory
from clearwell.connectors.sql import schemes
from clearwell.tables.frame_types import Frame

Records: TypeAlias = Frame | pl.LazyFrame | Iterable[Mapping[str, Any] | Frame]
"""Rows in the program itself: a frame, or an iterable of dicts or of frames."""

SourceLike: TypeAlias = (
    Source
    | Extractor
    | str
    | os.PathLike[str]
    | Sequence[str | os.PathLike[str] | File]
    | Records
    | Callable[..., Records]
)
"""A connector, an `Extractor`, a path or URL, a list of files, rows, or a function for rows."""

# The values are not `SourceLike`, as mypy infers `object` for a dict that mixes kinds of source.
NamedSources: TypeAlias = Mapping[str, object]
"""Several sources, each a `SourceLike`, by their names."""

TargetLike: TypeAlias = Target | str | os.PathLike[str] | TargetFunction
"""A connector, a path or URL, or a function that takes a Polars frame."""

_FILE_SCHEMES = ("file", "http", "https", "sftp", *STORAGE_SCHEMES)
_ROLES = {registry.SOURCES: "source", registry.TARGETS: "target"}


def registered_source(url: object, **options: Any) -> Source | None:
    """Make the source that another package has registered for the URL's scheme, if one has."""
    connector = _registered(registry.SOURCES, url)
    return connector.from_url(url, **options) if connector else None


def registered_target(url: object, **options: Any) -> Target | None:
    """Make the target that another package has registered for the URL's scheme, if one has."""
    connector = _registered(registry.TARGETS, url)
    return connector.from_url(url, **options) if connector else None


def _registered(group: str, url: object) -> Any:
    scheme = scheme_of(url) if isinstance(url, str) else None
    if not scheme or scheme in _FILE_SCHEMES:
        return None
    connector = lake_class(scheme) or registry.registered(group, scheme)
    if connector is None and schemes.find(scheme) is None:
        _refuse_mistaken_scheme(group, scheme)
    return connector


def _refuse_mistaken_scheme(group: str, scheme: str) -> None:
    """Refuse a scheme that is registered for the other end of a pipeline, or is misspelt."""
    role = _ROLES[group]
    for other_group, other_role in _ROLES.items():
        if scheme in registry.entry_points(other_group):
            raise DefinitionError(
                f"{scheme}:// is installed as a {other_role}, and cannot be a {role}.",
                code="unknown_scheme",
            )
    if close := get_close_matches(scheme, registry.entry_points(group), 1, 0.8):
        raise DefinitionError(
            f"No {role} is installed for {scheme}://. Did you mean {close[0]}://?",
            code="unknown_scheme",
        )


def as_source(value: Any, name: str) -> Source:
    """A string or path is a `File`. An extractor, function, iterable or frame is read as it is."""
    if isinstance(value, Source):
        return value
    if isinstance(value, str | os.PathLike):
        return registered_source(value) or File(value)
    if isinstance(value, list | tuple) and value and all(map(_is_file, value)):
        return File(value)
    if isinstance(value, Extractor):
        return ExtractorSource(value)
    if isinstance(value, type) and issubclass(value, Extractor):
        raise DefinitionError(
            f"The source is the class {value.__name__}. Call it, with its arguments."
        )
    if isinstance(value, io.IOBase):
        raise DefinitionError("The source is an open file. Give its path instead.")
    if callable(value) or (
        isinstance(value, Iterable | pl.LazyFrame) and not isinstance(value, Mapping | bytes)
    ):
        return InMemory(value, name)
    raise DefinitionError(
        f"A source is a path, a URL, a connector such as File, a frame or rows, not {value!r}."
    )


def _is_file(value: Any) -> bool:
    return isinstance(value, str | os.PathLike | File)


def as_target(value: Any) -> Target:
    """A string or path is a `File`, and a function is a `FunctionTarget`."""
    if isinstance(value, Target):
        return value
    if isinstance(value, str | os.PathLike):
        return registered_target(value) or File(value)
    if callable(value) and not isinstance(value, type):
        return FunctionTarget(value)
    raise DefinitionError(
        f"A target is a path, a function, or a connector such as Table or File, not {value!r}."
    )
