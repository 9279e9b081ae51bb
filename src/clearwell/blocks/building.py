"""Makes a `Pipeline` of a folder of blocks."""

from __future__ import annotations

import os
from collections.abc import Sequence

from clearwell.blocks.calls import Code, import_block
from clearwell.blocks.graph import Block, Graph, read_graph
from clearwell.blocks.parts import Check, Exporter, Loader, Transform
from clearwell.blocks.sql import query_of
from clearwell.common.errors import DefinitionError
from clearwell.connectors import Source, Target
from clearwell.connectors.sql.query import Query
from clearwell.model.step import name_of
from clearwell.phase import Phase
from clearwell.pipeline import Pipeline
from clearwell.project.yaml.building import pipeline_options
from clearwell.steps.sql import sql
from clearwell.tables.names import distinct


def pipeline_of(folder: str | os.PathLike[str]) -> Pipeline:
    """Make the pipeline of a folder of blocks. This imports each block's file, and calls no block.

    Args:
        folder: The folder that holds `blocks.yaml`.
    """
    graph = read_graph(folder)
    if not graph.blocks:
        raise DefinitionError(
            f"{graph.file} lists no blocks. Add one: clearwell new {folder}/load -t loader/file"
        )
    return build(graph, list(graph.blocks.values()))


def tests_phase(loader: str) -> str:
    """The name of the phase that holds a loader's tests, as a source has no steps."""
    return f"{loader} tests"


def build(graph: Graph, blocks: Sequence[Block], *, rehearse_exporters: bool = False) -> Pipeline:
    """The pipeline of some of a graph's blocks, which include all that they depend on."""
    sources: dict[str, Source] = {}
    phases: list[Phase] = []
    targets: list[Target] = []
    first_inputs = {block.upstream[0] for block in blocks if block.upstream}
    for block in blocks:
        code = None if block.path.suffix == ".sql" else import_block(block)
        if code and block.kind == "exporter":
            targets.append(Exporter(code, rehearses=rehearse_exporters))
        elif block.upstream:
            step = Transform(code) if code else sql(query_of(block), key=block.key)
            first, *others = block.upstream
            phases.append(
                Phase(block.name, [step, *_checks(code)], input=first, extra_sources=others)
            )
        else:
            sources[block.name] = Loader(code) if code else _sql_source(block)
            # A source is read only when something takes it as its input.
            if (checks := _checks(code)) or block.name not in first_inputs:
                phases.append(Phase(tests_phase(block.name), checks, input=block.name))
    options = pipeline_options(graph.options)
    options["name"] = graph.name
    try:
        pipeline = Pipeline(source=sources, phases=phases, target=targets, **options)
    except DefinitionError as error:
        raise DefinitionError(f"{graph.file}: {error}") from None
    pipeline.file = str(graph.folder)
    return pipeline


def _checks(code: Code | None) -> list[Check]:
    if code is None:
        return []
    names = distinct(map(name_of, code.tests))
    return [Check(code, test, name) for test, name in zip(code.tests, names, strict=True)]


def _sql_source(block: Block) -> Source:
    if not block.connection:
        raise DefinitionError(
            f"{block.path} has nothing to read. Give the block {block.name!r} upstream blocks, "
            "or a database, as `connection: profile:default/postgres`."
        )
    return Query(block.connection, query_of(block))
