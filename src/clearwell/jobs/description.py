"""A pipeline as plain data, for the server and backfills, which do not hold its code."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import msgspec

from clearwell.common.errors import ClearwellError
from clearwell.common.options import listed
from clearwell.common.redaction import redact_values
from clearwell.common.variables import as_text, placeholders, typed_like_defaults
from clearwell.connectors.api import Endpoint
from clearwell.connectors.resolving import as_target
from clearwell.jobs.variable_use import used_variables
from clearwell.model.schedule import TIME_VARIABLES
from clearwell.model.scheduling import SchedulingOptions
from clearwell.pipeline import Pipeline

_EXAMPLES = {
    type(value).__name__: value for value in (False, 0, 0.0, Decimal(), date.min, datetime.min)
}


class GraphNode(msgspec.Struct):
    """A source, phase, output or target in a pipeline's graph."""

    name: str
    kind: str
    title: str
    detail: str = ""
    inputs: list[str] = []


class PipelineDescription(msgspec.Struct, kw_only=True):
    """What is known of one pipeline without running it."""

    name: str
    path: str
    """The file or folder that defines it."""
    operation: SchedulingOptions = SchedulingOptions()
    working_dir: str | None = None
    variables: dict[str, str] = {}
    """Those that it is known to take, each with its default if it has one."""
    variable_types: dict[str, str] = {}
    """The name of the type of each default that is a number, a date or the like."""
    used_variables: list[str] | None = None
    """All the variables that it can use, or None if its Python code could use any."""
    secrets: list[str] = []
    """The variables that it declares as secrets."""
    graph: list[GraphNode] = []
    overwrites: list[tuple[str, dict[str, str]]] = []
    """Each target whose old rows a run removes, with its placeholders."""

    @property
    def catches_up(self) -> bool:
        """Whether missed slots run. By default they do if each has data of its own."""
        if self.operation.catch_up is None:
            return not self.variables.keys().isdisjoint(TIME_VARIABLES)
        return self.operation.catch_up

    def typed(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Convert variables as a run will, as far as a description can tell the types."""
        examples = {name: _EXAMPLES[kind] for name, kind in self.variable_types.items()}
        texts = {name: self.variables[name] for name in examples}
        return typed_like_defaults(given, typed_like_defaults(texts, examples))

    @property
    def reference(self) -> str:
        """The `FILE:NAME` that `clearwell run` takes for it."""
        return f"{self.path}:{self.name}"


def describe(pipeline: Pipeline, path: str) -> PipelineDescription:
    """Describe `pipeline`, which the file or folder at `path` defines."""
    targets = [as_target(target) for target in listed(pipeline.target)]
    try:
        graph, connectors = _graph(pipeline)
    except ClearwellError:  # it is unfinished, and a run will say how
        graph, connectors = [], []
    variables = dict.fromkeys(
        (name for connector in connectors for name in _placeholders(connector).values()), ""
    )
    secrets = list(pipeline.secrets)
    defaults = redact_values(pipeline.context.defaults(), secrets)
    variables |= {name: as_text(value) for name, value in defaults.items()}
    kinds = {name: type(value).__name__ for name, value in defaults.items()}
    return PipelineDescription(
        name=pipeline.name,
        path=path,
        operation=SchedulingOptions.of(pipeline),
        working_dir=str(pipeline.working_dir) if pipeline.working_dir else None,
        variables=variables,
        variable_types={name: kind for name, kind in kinds.items() if kind in _EXAMPLES},
        used_variables=used_variables(pipeline) if graph else None,
        secrets=secrets,
        graph=graph,
        overwrites=[
            (repr(target), _placeholders(target))
            for target in targets
            if target.mode.removes_rows and not (target.replace_by or target.mode.keeps_versions)
        ],
    )


def _placeholders(connector: object) -> dict[str, str]:
    return placeholders(" ".join(_texts(vars(connector))))


def _texts(options: dict[str, object]) -> Iterator[str]:
    """The options that are text, with those in a dict such as an `Api`'s `params`."""
    for given in options.values():
        option = vars(given) if isinstance(given, Endpoint) else given
        yield from (
            _texts(option) if type(option) is dict else [option] if isinstance(option, str) else []
        )


def _graph(pipeline: Pipeline) -> tuple[list[GraphNode], list[Any]]:
    definition = pipeline.definition()
    sources = definition.sources
    boxes = {
        name: GraphNode(name, "source", name, source.label) for name, source in sources.items()
    }
    last = next(iter(sources))
    for phase in definition.phases:
        asked = [name for step in phase.steps for name in step.tables_needed([*boxes])]
        inputs = list(dict.fromkeys([phase.input or last, *phase.needs, *asked]))
        boxes |= {name: GraphNode(name, "source", name) for name in inputs if name not in boxes}
        steps = (["columns"] if phase.columns else []) + [step.name for step in phase.steps]
        boxes[phase.name] = GraphNode(phase.name, "phase", phase.name, ", ".join(steps), inputs)
        boxes |= {
            name: GraphNode(name, "output", name, inputs=[phase.name]) for name in phase.outputs
        }
        last = phase.name
    loads = [
        GraphNode(
            f"target {position}", "target", target.label, target.mode.name, [target.input or last]
        )
        for position, target in enumerate(definition.targets)
    ]
    return [*boxes.values(), *loads], [*sources.values(), *definition.targets]
