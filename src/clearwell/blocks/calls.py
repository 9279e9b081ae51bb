"""Runs a block's file, and calls its functions. Code inside one can ask which call it is in."""

from __future__ import annotations

import inspect
import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

import xxhash

from clearwell.blocks.decorators import DECORATORS, KIND_OF_DECORATOR, MARKS, Mark
from clearwell.blocks.graph import Block, project_of
from clearwell.blocks.injection_check import refuse_injection
from clearwell.common.errors import DefinitionError
from clearwell.connectors import LoadResult
from clearwell.model.step import name_of
from clearwell.project.modules import run_file
from clearwell.runs.storage.attachments import Attachments
from clearwell.user_code.context import Context
from clearwell.user_code.inspection import explain


@dataclass
class Call:
    """One call of a block's function, or with no `context`, the import of its file."""

    block: Block
    context: Context | None = None
    results: list[LoadResult] = field(default_factory=list)
    """What each export did."""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


current_call: ContextVar[Call | None] = ContextVar("current_call", default=None)


def get_repo_path() -> str:
    """Find the project's folder: the nearest with an `io_config.yaml`, from the block's file up."""
    call = current_call.get()
    return str(project_of(call.block.path.parent if call else Path.cwd()))


def warn(message: str) -> None:
    """Give the block that is running a warning. Outside a run, it is logged."""
    if call := current_call.get():
        call.warnings.append(message)
    else:
        logging.getLogger(__name__).warning("%s", message)


def attachments_of(context: Context) -> Attachments:
    """The attachments of the run that `context` belongs to."""
    attachments: Attachments = context.attachments
    return attachments


@dataclass(frozen=True)
class Code:
    """What a block's file defines."""

    block: Block
    main: Mark
    tests: Sequence[Callable[..., Any]]

    def call(self, function: Callable[..., Any], arguments: Sequence[Any], call: Call) -> Any:
        """Call one of its functions, with those of the run's keywords that it takes."""
        assert call.context is not None
        refuse_injection(self.block.path, call.context.variables)
        if function is self.main.function:
            call.context.loader.restart(self.block.name)
        keywords = _accepted(function, len(arguments), _keywords(self.block, call.context))
        with _inside(call):
            result = function(*arguments, **keywords)
            return list(result) if isinstance(result, Iterator) else result


def import_block(block: Block) -> Code:
    """Run a block's file. Raises `DefinitionError` if it fails or misfits its upstream blocks."""
    folders = [block.path.parent, project_of(block.path.parent)]
    if block.path.parent.name.removesuffix("s") in KIND_OF_DECORATOR:
        folders.append(block.path.parents[2])  # a Mage project is imported by its own name
    for folder in folders:
        if str(folder) not in sys.path:
            sys.path.append(str(folder))  # last, so that a block called `select` hides no library
    name = f"clearwell_block_{xxhash.xxh3_64_hexdigest(bytes(block.path))}"
    marks: list[Mark] = []
    try:
        with _inside(Call(block)):
            run_file(block.path, name, **DECORATORS, **{MARKS: marks})
    except Exception as error:
        moved = str(getattr(error, "name", "")).partition(".")[0] == "mage_ai"
        advice = " Import that name from clearwell.blocks instead." if moved else ""
        raise DefinitionError(
            f"{block.path} could not be imported. {explain(error)}{advice}"
        ) from error
    mains = [mark for mark in marks if mark.role != "test"]
    if len(mains) != 1:
        raise DefinitionError(f"{block.path} marks {len(mains)} functions as its block. Mark one.")
    tests = [mark.function for mark in marks if mark.role == "test"]
    _check_arguments(block, mains[0].function, block.upstream)
    for test in tests:
        _check_arguments(block, test, [block.name])
    return Code(block, mains[0], tests)


@contextmanager
def _inside(call: Call) -> Iterator[None]:
    token = current_call.set(call)
    try:
        yield
    finally:
        current_call.reset(token)


def _check_arguments(block: Block, function: Callable[..., Any], outputs: Sequence[str]) -> None:
    who = f"{block.path}: {name_of(function)}"
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        raise DefinitionError(f"{who} is async. Make it a plain function that calls asyncio.run.")
    try:
        inspect.signature(function).bind_partial(*outputs)
    except TypeError:
        raise DefinitionError(
            f"{who} is given the output of {', '.join(outputs)}. Give it a parameter for each."
        ) from None


def _keywords(block: Block, context: Context) -> dict[str, Any]:
    keywords = {
        "execution_date": context.started_at,
        "pipeline_uuid": attachments_of(context).folder.manifest.pipeline,
        "block_uuid": block.name,
        "run_id": context.run_id,
        "logger": logging.getLogger(f"{__package__}.{block.name}"),
        **context.variables,
    }
    if isinstance(date := keywords["execution_date"], str):
        try:
            keywords["execution_date"] = datetime.fromisoformat(date)
        except ValueError:
            raise DefinitionError(
                f"The variable execution_date is {date!r}. Write it as 2024-01-31T06:00."
            ) from None
    return keywords


def _accepted(function: Callable[..., Any], given: int, keywords: dict[str, Any]) -> dict[str, Any]:
    signature = inspect.signature(function)
    filled = signature.bind_partial(*range(given)).arguments
    parameters = signature.parameters.values()
    spread = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    named = {each.name: each for each in parameters if each.kind not in spread}
    for name, parameter in named.items():
        if name not in filled and name not in keywords and parameter.default is parameter.empty:
            raise DefinitionError(
                f"{name_of(function)} takes {name!r}, which no upstream block or variable gives. "
                "Name another upstream block, or give the run that variable."
            )
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters)
    return {
        name: value
        for name, value in keywords.items()
        if (name not in filled if name in named else takes_any)
    }
