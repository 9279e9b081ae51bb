"""Tells which variables a pipeline can use, so that a backfill can refuse a misspelt one."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from clearwell.connectors.api import Endpoint
from clearwell.model.step import Step
from clearwell.pipeline import Pipeline
from clearwell.steps.function import FunctionStep
from clearwell.steps.in_memory import ContextFunction
from clearwell.steps.transformer import WorkerStep

_MENTION = re.compile(r"[{$:]([A-Za-z_]\w*)")
"""A placeholder such as `{month}`, or a SQL parameter such as `$month`."""
_DECLARATIVE = (
    "clearwell.outputs",
    *(
        f"clearwell.connectors.{package}."
        for package in ("api", "ckan", "files", "lakes", "singer", "sql")
    ),
)
"""The modules of the connectors that take variables only by placeholders."""


def used_variables(pipeline: Pipeline) -> list[str] | None:
    """List the variables that `pipeline` declares or mentions.

    Returns:
        None if it has Python code that is given all the variables, and so could use any.
    """
    definition = pipeline.definition()
    connectors = [*definition.sources.values(), *definition.targets]
    steps = [step for phase in definition.phases for step in phase.steps]
    if (
        type(pipeline).run is not Pipeline.run
        or not all(type(connector).__module__.startswith(_DECLARATIVE) for connector in connectors)
        or any(extra.data is not None for extra in definition.extra_sources)
        or any(map(_gets_variables, steps))
    ):
        return None
    texts = _texts([vars(part) for part in (*connectors, *steps)])
    mentioned = {name for text in texts for name in _MENTION.findall(text)}
    return sorted(mentioned.union(definition.variables))


def _gets_variables(step: Step) -> bool:
    if isinstance(step, ContextFunction | WorkerStep):
        return True
    if isinstance(step, FunctionStep):
        return step.wants_context
    return not type(step).__module__.startswith("clearwell.steps.")


def _texts(options: Any) -> Iterator[str]:
    if isinstance(options, str | os.PathLike):
        yield str(options)
    elif isinstance(options, Endpoint):
        yield from _texts(vars(options))
    elif isinstance(options, Mapping | list | tuple):
        for option in options.values() if isinstance(options, Mapping) else options:
            yield from _texts(option)
