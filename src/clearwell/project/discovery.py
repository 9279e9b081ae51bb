"""Finds the pipelines that a file defines."""

from __future__ import annotations

import importlib.util
import re
import sys
from pathlib import Path
from typing import Any, NoReturn

from clearwell.errors import PhaserError, suggest
from clearwell.model.user_code import explain, where
from clearwell.pipeline import Pipeline, intercept_run


def split_reference(reference: str) -> tuple[Path, str | None]:
    """The path and the pipeline's name in `FILE[:NAME]`."""
    named = re.fullmatch(r"(.{2,}):([^/\\]+)", reference)
    if named and not Path(reference).exists():
        return Path(named[1]), named[2]
    return Path(reference), None


def find_pipeline(path: Path, name: str | None = None) -> Pipeline:
    """The pipeline in `path` with this name, or this variable's name; or the only one there."""
    found = pipelines_in(path)
    distinct = list({id(pipeline): pipeline for pipeline in found.values()}.values())
    if name is None and len(distinct) == 1:
        return distinct[0]
    if name in found:
        return found[name]
    if not found:
        raise PhaserError(f"{path} defines no Pipeline.")
    if name is None:
        raise PhaserError(
            f"{path} defines several pipelines. Name one, as {path}:NAME. {suggest('', found)}"
        )
    raise PhaserError(f"{path} has no pipeline {name!r}. {suggest(name, found)}")


def pipelines_in(path: Path) -> dict[str, Pipeline]:
    """The pipelines in `path`, each under its own name and under any variable that holds it."""
    if not path.exists():
        nearby = [each.name for each in path.parent.glob("*.py")]
        raise PhaserError(
            f"There is no file {path}." + (f" {suggest(path.name, nearby)}" if nearby else "")
        )
    if path.suffix != ".py":
        raise PhaserError(f"{path} is not a Python file.")
    return _pipelines_in_module(path)


def _pipelines_in_module(path: Path) -> dict[str, Pipeline]:
    started: list[Pipeline] = []

    def hold_back(pipeline: Pipeline) -> _NotRun:
        started.append(pipeline)
        return _NotRun()

    token = intercept_run.set(hold_back)
    try:
        module = _import(path)
        members = vars(module)
        found = {name: each for name, each in members.items() if isinstance(each, Pipeline)}
        made = {type(each) for each in (*found.values(), *started)}
        for name, each in members.items():
            own = (
                isinstance(each, type)
                and issubclass(each, Pipeline)
                and each.__module__ == module.__name__
            )
            if own and each.phases and each not in made:
                found[name] = each()
    except PhaserError as error:
        raise PhaserError(f"{error}{where(error)}") from None
    except Exception as error:
        raise PhaserError(f"{path} could not be imported. {explain(error)}") from error
    finally:
        intercept_run.reset(token)
    return found | {
        pipeline.name: pipeline
        for pipeline in (*started, *found.values())
        if _only(pipeline, found, started)
    }


def _only(pipeline: Pipeline, found: dict[str, Pipeline], started: list[Pipeline]) -> bool:
    """Whether no other pipeline of the file has this one's name."""
    return all(
        other is pipeline or other.name != pipeline.name for other in (*found.values(), *started)
    )


def _import(path: Path) -> Any:
    """Run the file as Python would, with its folder on the path, though not as `__main__`."""
    path = path.resolve()
    if str(path.parent) not in sys.path:
        sys.path.insert(0, str(path.parent))
    name = f"clearwell_pipeline_{path.stem}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    # Compiled afresh: cached bytecode misses an edit made within the same second.
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module


class _NotRun:
    """What `run()` gives a file that a command is importing."""

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(name)
        raise PhaserError(
            'The file uses a run\'s result as it is imported. Put that under if __name__ == "__main__".'
        )
