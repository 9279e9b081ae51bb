"""Finds the pipeline that a task is given, and the folder that it runs in."""

from __future__ import annotations

import inspect
import os
import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any, Protocol

from clearwell.common.errors import DefinitionError
from clearwell.discovery import built, split_reference
from clearwell.pipeline import Pipeline
from clearwell.user_code.inspection import is_users


class BuildsPipeline(Protocol):
    """Another way to write a pipeline, such as a fluent chain."""

    def as_pipeline(self) -> Pipeline:
        """Build the ordinary pipeline."""


PipelineLike = Pipeline | type[Pipeline] | BuildsPipeline | str | os.PathLike[str]
"""A pipeline, its class or its builder, or `FILE[:NAME]`."""


def reference_in(given: Any, folder: Path) -> tuple[Path, str | None] | None:
    """Resolve `FILE[:NAME]` from `folder`. Gives None if `given` is not text or a path."""
    if not isinstance(given, str | os.PathLike):
        return None
    return split_reference(str(folder / Path(given).expanduser()))


def file_of(pipeline: Pipeline) -> Path | None:
    """Give the file that defines a pipeline, unless that is only Airflow's own script."""
    script = getattr(sys.modules["__main__"], "__file__", None)
    if not pipeline.file or (script and Path(script).absolute() == Path(pipeline.file)):
        return None
    return Path(pipeline.file)


@contextmanager
def working_in(folder: Path) -> Iterator[None]:
    """Makes `folder` the current one, and afterwards forgets the user's modules imported since.

    One process reads all of a DAG's pipelines, and two of them may each have a `helpers.py`.
    """
    if not folder.is_dir():
        raise DefinitionError(
            f"There is no folder {folder}. Paths start from the DAG file's folder."
        )
    path, modules = sys.path.copy(), set(sys.modules)
    try:
        with chdir(folder):
            yield
    finally:
        sys.path[:] = path
        for name in sys.modules.keys() - modules:
            file = inspect.getattr_static(sys.modules[name], "__file__", None)
            if isinstance(file, str) and is_users(file):
                del sys.modules[name]


def as_pipeline(given: Any) -> Pipeline:
    """Make a pipeline of a builder or a subclass."""
    pipeline = given() if isinstance(given, type) and issubclass(given, Pipeline) else built(given)
    if not isinstance(pipeline, Pipeline):
        raise DefinitionError(f"A task takes a Pipeline, or the path of its file, not {given!r}.")
    return pipeline
