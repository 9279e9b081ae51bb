"""Finds the pipeline that a task is given, and the folder that it runs in."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from clearwell.errors import PhaserError
from clearwell.pipeline import Pipeline
from clearwell.project.discovery import built, split_reference


def reference_in(given: Any, folder: Path) -> tuple[Path, str | None] | None:
    """The path and name that `given` refers to from `folder`, or None if it is no reference."""
    if not isinstance(given, str | os.PathLike):
        return None
    return split_reference(str(folder / Path(given).expanduser()))


def as_pipeline(given: Any) -> Pipeline:
    """The pipeline that a builder or a subclass stands for."""
    pipeline = given() if isinstance(given, type) and issubclass(given, Pipeline) else built(given)
    if not isinstance(pipeline, Pipeline):
        raise PhaserError(f"A task takes a Pipeline, or the path of its file, not {given!r}.")
    return pipeline
