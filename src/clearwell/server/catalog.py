"""The pipelines of the project in the current folder, kept in step with its files."""

from __future__ import annotations

import functools
import logging
import threading
from collections.abc import Collection
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from clearwell.blocks.graph import read_graph
from clearwell.common.errors import DefinitionError, suggest
from clearwell.discovery import definition_files
from clearwell.jobs.description import PipelineDescription
from clearwell.jobs.pool import DEFAULT_WORKERS
from clearwell.runs.storage.store import Store
from clearwell.server.errors import NotFoundError
from clearwell.server.isolation import call_in_subprocess
from clearwell.server.survey import Survey, survey

log = logging.getLogger(__name__)

_SECONDS_TO_IMPORT = 60
_SECONDS_TO_WAIT = 15

_Stamps = dict[Path, tuple[int, int] | None]


@functools.cache
def store_at(working_dir: str | None) -> Store:
    """Open a working folder's `Store` once, as a new one on S3 would list its bucket again."""
    return Store(working_dir)


class Catalog:
    """The project's pipelines, and the problems in its files.

    A file that stops importing keeps its pipelines, so that their runs fail where people look.
    """

    def __init__(self) -> None:
        self.pipelines: dict[str, PipelineDescription] = {}
        self.problems: dict[str, str] = {}
        """What is wrong, by the path that it is wrong in."""
        self.order: list[str] = []
        """The names, each after those that it runs after."""
        self.circular: set[str] = set()
        self._surveys: dict[str, tuple[_Stamps, Survey]] = {}
        self._pending: dict[str, Future[None]] = {}
        self._threads = ThreadPoolExecutor(DEFAULT_WORKERS + 2)
        self._lock = threading.Lock()

    @property
    def settled(self) -> bool:
        """Whether every file that was seen has been read."""
        return not self._pending

    @property
    def complete(self) -> bool:
        """Whether every pipeline's name is known, so that one that is missing is really gone."""
        with self._lock:
            surveys = [found for _, found in self._surveys.values()]
        return self.settled and all(found.pipelines or not found.problem for found in surveys)

    def secrets_of(self, name: str) -> Collection[str]:
        """List the variables that a pipeline declares as secrets."""
        return self.pipelines[name].secrets if name in self.pipelines else ()

    def importers_of(self, path: str) -> list[str]:
        """List the other pipeline files that import this one, or a file inside this folder."""
        with self._lock:
            return [
                other
                for other, (_, found) in self._surveys.items()
                if other != path and any(Path(file).is_relative_to(path) for file in found.imports)
            ]

    def reread(self) -> None:
        """Wait until the files are read as they are now."""
        self.refresh(fully=True)
        self.refresh(fully=True)  # a reading that was under way may have seen the old text

    def get(self, name: str) -> PipelineDescription:
        """Find the pipeline with this name, even if its file was written a moment ago."""
        if name not in self.pipelines:
            self.refresh(until=name)
        if pipeline := self.pipelines.get(name):
            return pipeline
        raise NotFoundError(f"There is no pipeline {name!r}. {suggest(name, self.pipelines)}")

    def refresh(self, until: str | None = None, *, fully: bool = False) -> None:
        """Begin to read what has changed. Wait a while for the pipeline `until`, or for all."""
        paths = set(map(str, definition_files(Path())))
        with self._lock:
            for path in paths - self._pending.keys():
                if path not in self._surveys or _changed(self._surveys[path][0]):
                    self._pending[path] = self._threads.submit(self._read, path)
            if self._surveys.keys() - paths:
                self._surveys = {path: self._surveys[path] for path in paths & self._surveys.keys()}
                self._index()
            pending = list(self._pending.values())
        for _ in range(_SECONDS_TO_WAIT * 20 if until or fully else 0):
            if not wait(pending, 0.05).not_done or until in self.pipelines:
                break

    def close(self) -> None:
        """Stop reading files."""
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _read(self, path: str) -> None:
        own = Path(path)
        stamps = _stamps([own, *own.glob("*.py"), *own.glob("*.sql"), *own.glob("*.y*ml")])
        try:
            found = call_in_subprocess(survey, Survey, path, seconds=_SECONDS_TO_IMPORT)
        except (DefinitionError, OSError) as error:
            found = Survey(problem=f"{path} could not be imported. {error}")
        with self._lock:
            if found.problem:
                log.warning("%s", found.problem)
                before = self._surveys.get(path, ({}, Survey()))[1]
                found.pipelines = before.pipelines or _unfinished_blocks(own)
                found.imports += before.imports
            others = [*map(Path, found.imports), Path(".env"), *Path().glob("*.y*ml")]
            if found.problem:  # the file that would fix it may not be among its imports yet
                others += own.parent.glob("*.py")
            self._surveys[path] = _stamps(others) | stamps, found
            self._index()
            del self._pending[path]

    def _index(self) -> None:
        surveys = {path: found for path, (_, found) in sorted(self._surveys.items())}
        problems = {path: found.problem for path, found in surveys.items() if found.problem}
        pipelines: dict[str, PipelineDescription] = {}
        # A file that imports another's pipeline comes after that one, which thus keeps it.
        for path in sorted(surveys, key=lambda path: len({*surveys[path].imports} & {*surveys})):
            for pipeline in surveys[path].pipelines:
                first = pipelines.setdefault(pipeline.name, pipeline)
                if first is not pipeline and first.path not in surveys[path].imports:
                    problems[path] = (
                        f"{path} has a pipeline {pipeline.name!r}, and so has {first.path}, "
                        "which is the one that runs. Give each a name of its own."
                    )
        for pipeline in pipelines.values():
            for name in set(pipeline.operation.after) - pipelines.keys():
                hint = suggest(name, pipelines.keys() - {pipeline.name})
                message = f"{pipeline.name} runs after {name!r}, which is not here. {hint}"
                problems.setdefault(pipeline.path, message)
        self.order, circles = _in_order(pipelines)
        self.circular = {name for circle in circles for name in circle}
        for circle in circles:
            message = f"These wait for each other, so none starts the next: {' > '.join(circle)}."
            problems |= {pipelines[name].path: message for name in circle}
        self.pipelines, self.problems = dict(sorted(pipelines.items())), problems


def _in_order(pipelines: dict[str, PipelineDescription]) -> tuple[list[str], list[list[str]]]:
    """The names with upstreams first, and the circles that had to be cut for that."""
    graph = {name: pipeline.operation.after for name, pipeline in pipelines.items()}
    circles: list[list[str]] = []
    while True:
        try:
            return list(TopologicalSorter(graph).static_order()), circles
        except CycleError as error:
            circles.append(error.args[1])
            graph[circles[-1][0]] = ()


def _unfinished_blocks(path: Path) -> list[PipelineDescription]:
    """A folder of blocks has its name before it can run, and is listed so that it can be edited."""
    with suppress(DefinitionError):
        if path.is_dir():
            return [PipelineDescription(name=read_graph(path).name, path=str(path))]
    return []


def _stamps(paths: list[Path]) -> _Stamps:
    stamps: _Stamps = dict.fromkeys(paths)
    for path in paths:
        with suppress(OSError):
            status = path.stat()
            stamps[path] = status.st_mtime_ns, status.st_size
    return stamps


def _changed(stamps: _Stamps) -> bool:
    return _stamps(list(stamps)) != stamps
