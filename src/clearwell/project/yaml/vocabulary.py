"""The words of a YAML pipeline, which are Python's: the public names and their own signatures."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import clearwell
from clearwell import records
from clearwell.connectors import Source, Target
from clearwell.connectors.interface import registry
from clearwell.connectors.python.extractor import Extractor
from clearwell.model.column import Column
from clearwell.model.extras import Extra
from clearwell.model.step import Step

SOURCE, TARGET, COLUMN, STEP, EXTRA, PHASE = "source", "target", "column", "step", "extra", "phase"

PARTS = {
    ("Pipeline", "phases"): PHASE,
    ("Pipeline", "target"): TARGET,
    ("Pipeline", "extra_sources"): EXTRA,
    ("Pipeline", "extra_outputs"): EXTRA,
    ("ReplicatedTable", "steps"): STEP,
    ("Phase", "columns"): COLUMN,
    ("Phase", "steps"): STEP,
    ("Phase", "extra_sources"): EXTRA,
    ("Phase", "extra_outputs"): EXTRA,
}
"""The options that take a list of parts, each with its kind of part."""

SIGN_INS = ("OAuth2", "ApiKey")
"""The public classes that the `auth` of an `Api` can name."""
REPLICATION = "replication"
"""The one key of a file that defines a `Replication`."""

PLURALS = {"sources": "source", "targets": "target"}

_JSON_TYPES = {
    "str": "string",
    "PathLike": "string",
    "timedelta": "string",
    "bool": "boolean",
    "int": "integer",
    "float": "number",
    "None": "null",
    **dict.fromkeys(["Sequence", "Iterable", "Collection", "list", "tuple"], "array"),
    **dict.fromkeys(["ModeName", "ReplicaMode", "Keep", "TokenFunction"], "string"),
    **dict.fromkeys(["ErrorPolicy", "DecimalMark", "NewColumns", "PagingStyle"], "string"),
    **dict.fromkeys(["Mapping", "dict", "OAuth2", "ApiKey", "Auth"], "object"),
    **dict.fromkeys(["AccessOptions", "PagingOptions", "NormalizationOptions"], "object"),
}


@dataclass(frozen=True)
class Option:
    """One parameter of a constructor."""

    annotation: str
    required: bool = False

    @property
    def types(self) -> list[str] | None:
        """The JSON types that it takes, or None if its annotation does not say."""
        outer = self.annotation
        while "[" in outer:
            outer, replaced = re.subn(r"\[[^\[\]]*\]", "", outer)
            if not replaced:
                return None
        found = [_JSON_TYPES.get(each.strip().rpartition(".")[2]) for each in outer.split("|")]
        return None if None in found else list(dict.fromkeys(map(str, found)))

    @property
    def is_expression(self) -> bool:
        """Whether it takes a Polars expression, which YAML writes in SQL."""
        return "pl.Expr" in self.annotation


@dataclass(frozen=True)
class Signature:
    """What a constructor takes by name."""

    options: dict[str, Option]
    others: Option | None
    """What it takes under any other name, if it does."""

    @classmethod
    def of(cls, make: Callable[..., Any]) -> Signature:
        """For a class, `**options` are followed to the base class that takes them."""
        chain = [make]
        if isinstance(make, type):
            chain = [
                vars(base)["__init__"] for base in make.__mro__[:-1] if "__init__" in vars(base)
            ]
        options: dict[str, Option] = {}
        others = None
        for function in chain:
            others, expressions = None, False
            parameters = list(inspect.signature(function).parameters.values())
            for each in parameters if function is make else parameters[1:]:  # without `self`
                annotation = _annotation(each)
                if each.kind is each.VAR_POSITIONAL:
                    expressions = Option(annotation).is_expression
                elif each.kind is each.VAR_KEYWORD:
                    others = Option("pl.Expr" if expressions else annotation)
                else:
                    required = each.default is each.empty and function is chain[0]
                    options.setdefault(each.name, Option(annotation, required))
            if others is None:
                break
        return cls(options, others)


def word(name: str, kind: str) -> Any:
    """The public class or function of this name that makes this kind of part, or None."""
    module = next((each for each in (clearwell, records) if name in each.__all__), None)
    found = getattr(module, name) if module else _registered(kind, name).get(name)
    return found if found and makes(found, kind) and not inspect.isabstract(found) else None


def words(kind: str) -> dict[str, Any]:
    """All that `word` gives for this kind."""
    return {
        name: found
        for name in (*clearwell.__all__, *records.__all__, *_registered(kind))
        if (found := word(name, kind))
    }


def _registered(kind: str, name: str | None = None) -> dict[str, Any]:
    """Import, by their names, the connector classes of other packages, or only that of `name`."""
    group = {SOURCE: registry.SOURCES, TARGET: registry.TARGETS}.get(kind)
    if group is None or (name is not None and not name[:1].isupper()):
        return {}
    return {
        entry.attr: registry.registered(group, scheme)
        for scheme, entry in registry.entry_points(group).items()
        if name in (None, entry.attr)
    }


def makes(thing: Any, kind: str) -> bool:
    """Whether `thing` is this kind of part, or is a class or a built-in function that makes one."""
    if is_part(thing, kind):
        return True
    if kind != STEP or isinstance(thing, type) or not callable(thing):
        return False
    own = str(getattr(thing, "__module__", "")).startswith(f"{clearwell.__name__}.")
    return own and inspect.signature(thing).return_annotation == Step.__name__


def is_part(thing: Any, kind: str) -> bool:
    """Whether `thing` is this kind of part, or a class of them."""
    of = thing if isinstance(thing, type) else type(thing)
    bases = {
        SOURCE: (Source, Extractor),
        TARGET: (Target,),
        COLUMN: (Column,),
        STEP: (Step,),
        EXTRA: (Extra,),
        PHASE: (clearwell.Phase,),
    }
    return issubclass(of, bases[kind]) or (kind == STEP and hasattr(of, "as_step"))


def _annotation(parameter: inspect.Parameter) -> str:
    given = parameter.annotation
    if given is parameter.empty:
        return "bool | None" if isinstance(parameter.default, bool) else "Any"
    return given if isinstance(given, str) else inspect.formatannotation(given)
