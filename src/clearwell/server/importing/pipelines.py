"""Turns what the form says into a draft, and a draft into a pipeline's file."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from clearwell.blocks import listing
from clearwell.common.errors import DefinitionError
from clearwell.common.storage.urls import SCHEMES as STORAGE_SCHEMES
from clearwell.connectors.files.file import File
from clearwell.scaffold import file_name_for
from clearwell.server.connections.kinds import KINDS
from clearwell.server.connections.secrets_file import save_secrets
from clearwell.server.connections.settings import list_connections
from clearwell.server.editing import lifecycle
from clearwell.server.editing.files import inside_project
from clearwell.server.errors import ConflictError
from clearwell.server.importing.drafting import (
    SECONDS_TO_DRAFT,
    DraftedPipeline,
    DraftRequest,
    draft_pipeline,
)
from clearwell.server.isolation import call_in_subprocess
from clearwell.server.service import Service

_SCHEMES = ("http", "https", "sftp", *STORAGE_SCHEMES)
_NOT_TEXT = ("header", "skip_footer", "pad_rows", "lineage", "names", "null_values")


def targets() -> dict[str, str]:
    """List the databases that a file can be loaded into, each with its title."""
    return {
        connection.url: f"{KINDS[connection.kind].title}, in the profile {connection.profile}"
        for connection in list_connections()
        if KINDS[connection.kind].is_database
    }


def draft_request(
    source: str, options: Mapping[str, Any], name: str, target: str, *, replace: bool
) -> DraftRequest:
    """Check what the form says, and fill in its defaults.

    Args:
        source: A URL, or the path of a file in the project.
        options: Options for reading it, as the form's text or as JSON values.
        name: The name of the pipeline and its table. By default it comes from the source's.
        target: One of `targets()`, or nothing for a SQLite file of its own.
        replace: Whether a run may replace the rows of a table that is there already.
    """
    source = source.strip()
    if "://" not in source:
        source = inside_project(source).as_posix()
    elif source.partition("://")[0].lower() not in _SCHEMES:
        raise DefinitionError(f"A URL starts with one of {', '.join(_SCHEMES)}.")
    if "access" in options:
        raise DefinitionError("Add access to the pipeline's file, with its secrets in .env.")
    name = name.strip() or File(source).table_name
    listing.check_name(name, "A table")
    if target and target not in targets():
        raise DefinitionError("That target is not among the connections.")
    return DraftRequest(
        source=source,
        options={option: _typed(option, value) for option, value in options.items()},
        name=name,
        target=target or f"sqlite:///{name}.db",
        may_replace=replace or not (target or Path(f"{name}.db").exists()),
    )


def draft(request: DraftRequest) -> DraftedPipeline:
    """Draft the pipeline, and save nothing."""
    given = msgspec.to_builtins(request)
    return call_in_subprocess(draft_pipeline, DraftedPipeline, given, seconds=SECONDS_TO_DRAFT)


def create(service: Service, request: DraftRequest) -> None:
    """Draft the pipeline, and save it as a plain Python file of the project."""
    lifecycle.check_free(service, request.name)
    path = inside_project(file_name_for(request.name))
    drafted = draft(request)
    if drafted.problem:
        raise DefinitionError(drafted.problem)
    if path.exists():
        raise ConflictError(f"The project has a file {path} already. Choose another name.")
    if drafted.source_variable:
        save_secrets(Path(), {drafted.source_variable: request.source})
    lifecycle.forget(service, request.name)
    path.write_text(drafted.code, "utf-8")
    try:
        lifecycle.check_listed(path)
    except DefinitionError:
        path.unlink()
        raise


def _typed(option: str, value: Any) -> Any:
    """The form has only text, in which a value may be written as it is in Python."""
    if isinstance(value, str) and (option in _NOT_TEXT or value.startswith(("'", '"', "["))):
        with suppress(ValueError, SyntaxError):
            return ast.literal_eval({"true": "True", "false": "False"}.get(value, value))
    return value
