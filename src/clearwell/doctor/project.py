"""Finds the pipelines of a project, checks each, and checks what they have in common."""

from __future__ import annotations

import graphlib
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from clearwell.blocks.calls import import_block
from clearwell.blocks.graph import block_folder, read_graph
from clearwell.common.errors import ClearwellError, DefinitionError, suggest
from clearwell.common.redaction import conceal_named
from clearwell.connectors import Finding
from clearwell.connectors.interface import profiles
from clearwell.discovery import definition_files, find_pipeline, pipelines_in
from clearwell.doctor.pipelines import DEFINITION, check_pipeline
from clearwell.doctor.probing import Entry, about, problem_of
from clearwell.doctor.surroundings import check_environment
from clearwell.model.scheduling import SchedulingOptions
from clearwell.pipeline import Pipeline
from clearwell.user_code.inspection import is_users


class Section(NamedTuple):
    """What was found about one pipeline.

    Attributes:
        path: The file or folder that defines it.
        pipeline: Its name. It is None for a file that cannot be loaded, and for the project.
        entries: The findings.
    """

    path: Path
    pipeline: str | None
    entries: Sequence[Entry]


def check_project(
    path: Path,
    name: str | None,
    variables: Mapping[str, Any],
    working_dir: str | None,
    seconds: float,
) -> Iterator[Section]:
    """Yield a section for each pipeline, and one for the project if there is anything to say.

    Args:
        path: A project's folder, or one pipeline's file or folder of blocks.
        name: The only pipeline to check in that file.
        variables: The variables for every pipeline.
        working_dir: Where runs are kept, if not where each pipeline says.
        seconds: How long to wait for each source or target.

    Raises:
        DefinitionError: If there is nothing to check.
    """
    conceal_named({**os.environ, **variables})
    is_project = path.is_dir() and not block_folder(path)
    found: list[tuple[Path, Pipeline]] = []
    has_broken_file = False
    files = definition_files(path) if is_project else [path]
    for file in files:
        other_files = {str(other.resolve()) for other in files if other != file}
        with _imports_undone():
            try:
                pipelines = [find_pipeline(file, name)] if name else pipelines_in(file)
            except ClearwellError as error:
                has_broken_file = True
                yield Section(file, None, _mistakes_in(file, error))
                continue
            for pipeline in pipelines:
                if pipeline.file not in other_files:  # or this file has only imported it
                    found.append((file, pipeline))
                    pipeline.working_dir = working_dir or pipeline.working_dir
                    yield Section(file, pipeline.name, check_pipeline(pipeline, variables, seconds))
    if not (found or has_broken_file):
        raise DefinitionError(
            f"{path} has no pipeline. Start one: clearwell new NAME --template python"
        )
    entries = [
        *about("environment", check_environment),
        *about(profiles.FILE, _check_profiles_file),
        *(about("pipelines", partial(_check_together, found)) if is_project else ()),
    ]
    if entries:
        yield Section(path, None, entries)


@contextmanager
def _imports_undone() -> Iterator[None]:
    """Forget the project's own modules afterwards, as another folder may use their names too."""
    search_path, modules, wrote = list(sys.path), set(sys.modules), sys.dont_write_bytecode
    sys.dont_write_bytecode = True
    try:
        yield
    finally:
        added = tuple(entry for entry in sys.path if entry not in search_path)
        for name in set(sys.modules) - modules:
            source = str(getattr(sys.modules[name], "__file__", ""))
            if source.startswith(added) and source.endswith(".py") and is_users(source):
                del sys.modules[name]
        sys.path[:], sys.dont_write_bytecode = search_path, wrote


def _mistakes_in(file: Path, first: ClearwellError) -> list[Entry]:
    """List what keeps a definition from being loaded: for blocks, that of each block's file."""
    errors = {first.problem: first}
    try:
        blocks = read_graph(file).blocks.values() if block_folder(file) else []
    except ClearwellError:  # which is `first`
        blocks = []
    for block in (block for block in blocks if block.path.suffix == ".py"):
        try:
            import_block(block)
        except ClearwellError as error:
            errors.setdefault(error.problem, error)
    return [Entry(DEFINITION, problem_of(error)) for error in errors.values()]


def _check_profiles_file() -> Sequence[Finding]:
    """Parse the file, which blocks may use though no connector names a profile."""
    if os.environ.get("CLEARWELL_IO_CONFIG") or profiles.nearest_project(Path.cwd()):
        profiles.names_in(profiles.find_file())
    return ()


def _check_together(found: Sequence[tuple[Path, Pipeline]]) -> Iterator[Finding]:
    """Check the names by which a server tells pipelines apart, and runs one after another."""
    files: dict[str, Path] = {}
    for file, pipeline in found:
        if (other := files.setdefault(pipeline.name, file)) != file:
            problem = f"{other} and {file} both have a pipeline {pipeline.name!r}. Rename one."
            yield Finding("problem", problem, "same_name")
    graph = {pipeline.name: SchedulingOptions.of(pipeline).after for _, pipeline in found}
    for name, upstream in graph.items():
        for unknown in (each for each in upstream if each not in graph):
            others = [other for other in graph if other != name]
            problem = (
                f"{name} runs after {unknown!r}, which is not here. {suggest(unknown, others)}"
            )
            yield Finding("problem", problem, "unknown_pipeline")
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        circle = " after ".join(reversed(error.args[1]))
        yield Finding(
            "problem", f"These wait for each other: {circle}. Take out one after=.", "circle"
        )
