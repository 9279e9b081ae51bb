"""Drafts a pipeline from a file as `clearwell init` does. It is called in a subprocess."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from clearwell.assembly import run_definition
from clearwell.common.advice import Advice
from clearwell.common.errors import RunFailed, SourceError, StoreError
from clearwell.common.redaction import redact
from clearwell.discovery import find_pipeline
from clearwell.engine.run_options import RunOptions
from clearwell.inference.draft import Draft
from clearwell.inference.profile import FileProfile, profile
from clearwell.inference.survey import Hints
from clearwell.runs.report import views
from clearwell.runs.storage.store import Store

SECONDS_TO_DRAFT = 600
_ROWS_SHOWN = 10
_READS_DOTENV = 'import os\n\nimport dotenv\n\ndotenv.load_dotenv(".env", interpolate=False)\n'


class DraftRequest(msgspec.Struct, kw_only=True):
    """What to draft."""

    source: str
    options: dict[str, Any]
    """Those of `File`, with `decimal` and `date_format`."""
    name: str
    """That of the pipeline, and of its table."""
    target: str
    may_replace: bool


class Doubt(msgspec.Struct):
    """Something that can be read in several ways, each given as the options that say so."""

    question: str
    choices: list[dict[str, Any]]


class DraftedPipeline(msgspec.Struct):
    """A draft, or the problem that stands in its way."""

    doubts: list[Doubt]
    problem: str | None = None
    code: str = ""
    rows: int = 0
    notes: list[str] = []
    preview: str = ""
    """Its first rows after cleaning, as HTML."""
    source_variable: str | None = None
    """The environment variable that it reads its URL from, if that may hold a credential."""


def draft_pipeline(given: dict[str, Any]) -> DraftedPipeline:
    """Profile all of the file, write the draft, and try it on the first rows with no target."""
    request = msgspec.convert(given, DraftRequest)
    options = dict(request.options)
    of_types = options.keys() & {"decimal", "date_format", "numbers", "numbers_in_text"}
    hints = Hints.checked(**{name: options.pop(name) for name in of_types})
    with tempfile.TemporaryDirectory() as scratch:
        try:
            found = profile(request.source, options, hints, Path(scratch))
        except SourceError as error:
            return DraftedPipeline(
                list(map(_advised, filter(_is_choice, error.advice))), redact(error.problem)
            )
        draft = Draft(
            request.source, found, request.target, request.name, shared=not request.may_replace
        )
        code, variable = str(draft), next(iter(draft.secrets), None)
        if variable:
            os.environ[variable] = request.source
            code = code.replace("import os\n", _READS_DOTENV, 1)
        preview = _preview(code, Path(scratch))
    notes = [*draft.notes(), *draft.set_aside()[1:]]
    return DraftedPipeline(list(_doubts(found)), None, code, found.rows, notes, preview, variable)


def _is_choice(advice: Advice) -> bool:
    return advice.command is None and bool(advice.options)


def _advised(advice: Advice) -> Doubt:
    return Doubt(f"{advice.purpose}:", [advice.options])


def _doubts(found: FileProfile) -> Iterator[Doubt]:
    for columns, choices in found.doubts:
        example = found.contents[columns[0]].first
        yield Doubt(
            f"{', '.join(columns)} can be read in two ways, with values such as {example}. "
            "It stays text until you choose.",
            [choice.options for choice in choices],
        )
    yield from map(_advised, filter(_is_choice, found.advice))


def _preview(code: str, scratch: Path) -> str:
    (file := scratch / "draft.py").write_text(code, "utf-8")
    definition = replace(find_pipeline(file).definition(), targets=[])
    try:
        run = run_definition(definition, Store(scratch / "runs"), RunOptions(limit=_ROWS_SHOWN))
    except RunFailed as failure:
        run = failure.run
    with suppress(StoreError):
        return "".join(views.preview(run.folder))  # msgspec takes no Markup
    return ""
