"""Finds the pipelines that a file or folder defines, however they are written."""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any, NoReturn

from clearwell.common.errors import DefinitionError, suggest
from clearwell.pipeline import Pipeline, intercept_run
from clearwell.project.factories import factory_users
from clearwell.project.modules import run_file, search_first
from clearwell.user_code.inspection import explain, where

_YAML = (".yaml", ".yml")
_BLOCK_LISTS = ("blocks.yaml", "metadata.yaml")
_NOT_SEARCHED = ("node_modules", "site-packages", "tests")
# Patterns and not a parser, so that a file with a syntax error is found, and its error shown.
_IMPORTS_CLEARWELL = re.compile(
    rb"^(\xef\xbb\xbf)?([^#\n]*[;:])?[ \t]*"
    rb"(from|import([\w. \t]+,([ \t]*\\\r?\n)?)*)[ \t]*\bclearwell\b",
    re.MULTILINE,
)
_BUILDS_PIPELINE = re.compile(
    rb"\b(Pipeline|Replication)(\s*[()]|\s+as\b)|\bclass +\w+\([^()]*\b(Pipeline|Replication)\b"
)
_YAML_PIPELINE = re.compile(
    rb"^(\xef\xbb\xbf)?((\{(.*,)? *)?[\"']?(sources?|phases|replication)[\"']? *:"
    rb"|[-\[][ {]*(implementation|File|Table|Query|Api|Ckan|Delta|Iceberg|\w*Extractor):)",
    re.MULTILINE,
)


def split_reference(reference: str) -> tuple[Path, str | None]:
    """The path and the pipeline's name in `FILE[:NAME]`."""
    for colon in re.finditer(":", reference) if not os.path.exists(reference) else ():
        if colon.start() > 1 and os.path.exists(path := reference[: colon.start()]):
            return Path(path), reference[colon.end() :]  # a name may hold a colon or a slash
    named = re.fullmatch(r"(.{2,}):([^/\\]+)", reference)
    if named and not Path(reference).exists():
        return Path(named[1]), named[2]
    return Path(reference), None


def find_pipeline(path: str | os.PathLike[str], name: str | None = None) -> Pipeline:
    """Load a pipeline from its file, without running it.

    Args:
        path: A Python file, a YAML file, or a folder of blocks.
        name: The name of the pipeline, or of the variable that holds it. It is needed only if the
            file has several.

    Raises:
        DefinitionError: If the file has no such pipeline.
    """
    found = _by_name(Path(path))
    if name is None and len(distinct := _distinct(found)) == 1:
        return distinct[0]
    if name in found:
        return found[name]
    if not found:
        raise DefinitionError(f"{path} defines no Pipeline.")
    if name is None:
        raise DefinitionError(
            f"{path} defines several pipelines. Name one, as {path}:NAME. {suggest('', found)}"
        )
    raise DefinitionError(f"{path} has no pipeline {name!r}. {suggest(name, found)}")


def pipelines_in(path: Path) -> list[Pipeline]:
    """The pipelines that `path` defines."""
    return _distinct(_by_name(path))


def _distinct(found: dict[str, Pipeline]) -> list[Pipeline]:
    return list({id(pipeline): pipeline for pipeline in found.values()}.values())


def _by_name(path: Path) -> dict[str, Pipeline]:
    """The pipelines in `path`, each under its own name and under any variable that holds it."""
    if not path.exists():
        nearby = [each.name for each in path.parent.glob("*") if each.suffix in (".py", *_YAML)]
        raise DefinitionError(
            f"There is no file {path}." + (f" {suggest(path.name, nearby)}" if nearby else "")
        )
    if path.suffix == ".py":
        return _pipelines_in_module(path)
    if folder := _block_folder(path):
        from clearwell import blocks

        pipeline = blocks.pipeline_of(folder)
    elif path.suffix.lower() in _YAML:
        from clearwell.project.yaml.building import pipeline_of

        pipeline = pipeline_of(path)
    else:
        raise DefinitionError(f"{path} is not a Python file, a YAML file or a folder of blocks.")
    return {pipeline.name: pipeline}


def definition_files(folder: Path) -> list[Path]:
    """The paths under `folder` that look as if they define pipelines. None of them is run.

    Hidden folders, environments, tests, and files that a YAML pipeline includes are left out.
    """
    found: list[Path] = []
    included: set[Path] = set()
    builders: dict[Path, bytes] = {}
    others: dict[Path, bytes] = {}
    for parent, folders, names in os.walk(folder):
        blocks = _block_folder(Path(parent)) if set(_BLOCK_LISTS) & set(names) else None
        if blocks or is_environment([*folders, *names]):
            found += [blocks] if blocks else []
            folders.clear()
            continue
        folders[:] = [each for each in folders if each[0] not in "._" and each not in _NOT_SEARCHED]
        for path in (Path(parent, name) for name in names if name[0] not in "._"):
            if path.suffix.lower() not in (".py", *_YAML) or not os.access(path, os.R_OK):
                continue
            content = path.read_bytes()
            if path.suffix == ".py":
                is_test = path.name.startswith(("test_", "conftest"))
                builds = _IMPORTS_CLEARWELL.search(content) and _BUILDS_PIPELINE.search(content)
                if not is_test:
                    (builders if builds else others)[path] = content
            elif _YAML_PIPELINE.search(content):
                found.append(path)
                for name in re.findall(rb"!include +[\"']?([^\s\"',\]}]+)", content):
                    included.add((path.parent / os.fsdecode(name)).resolve())
    found += [*builders, *factory_users(builders, others)]
    return sorted(path for path in found if path.resolve() not in included)


def is_environment(entries: Collection[str]) -> bool:
    """Whether a folder with these entries is a Python environment, from venv or from conda."""
    return "pyvenv.cfg" in entries or "conda-meta" in entries


def _block_folder(path: Path) -> Path | None:
    if not path.is_dir() and path.name not in _BLOCK_LISTS:
        return None
    from clearwell.blocks.graph import block_folder  # only now, to keep other runs quick

    return block_folder(path)


def _pipelines_in_module(path: Path) -> dict[str, Pipeline]:
    started: list[Pipeline] = []

    def hold_back(pipeline: Pipeline) -> _NotRun:
        started.append(pipeline)
        return _NotRun()

    token = intercept_run.set(hold_back)
    try:
        module = _import(path)
        members = {name: built(each) for name, each in vars(module).items()}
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
    except DefinitionError as error:
        raise DefinitionError(f"{error}{where(error)}") from None
    except Exception as error:
        raise DefinitionError(f"{path} could not be imported. {explain(error)}") from error
    finally:
        intercept_run.reset(token)
    return found | {
        pipeline.name: pipeline
        for pipeline in (*started, *found.values())
        if _only(pipeline, found, started)
    }


def built(member: Any) -> Any:
    """The pipeline that a builder, such as the fluent one, stands for."""
    return member.as_pipeline() if hasattr(type(member), "as_pipeline") else member


def _only(pipeline: Pipeline, found: dict[str, Pipeline], started: list[Pipeline]) -> bool:
    """Whether no other pipeline of the file has this one's name."""
    return all(
        other is pipeline or other.name != pipeline.name for other in (*found.values(), *started)
    )


def _import(path: Path) -> Any:
    """Run the file as Python would, with its folder on the path, though not as `__main__`."""
    path = path.resolve()
    search_first(path.parent)
    return run_file(path, f"clearwell_pipeline_{path.stem}")


class _NotRun:
    """What `run()` gives a file that a command is importing."""

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(name)
        raise DefinitionError(
            "The file uses a run's result as it is imported. "
            'Put that under if __name__ == "__main__".'
        )
