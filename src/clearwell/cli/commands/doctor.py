"""`clearwell doctor`."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from clearwell.cli.options import json_option, pairs, working_dir_option
from clearwell.cli.output import FAILED, print_json, print_lines
from clearwell.common.advice import with_advice
from clearwell.common.redaction import redact
from clearwell.common.wording import plural
from clearwell.discovery import split_reference
from clearwell.doctor.probing import Entry
from clearwell.doctor.project import Section, check_project

_LABELS = {"ok": "ok", "problem": "PROBLEM", "warning": "warning", "unchecked": "not checked"}
_INDENT = 15


@click.command("doctor")
@click.argument("reference", metavar="[FOLDER | FILE[:NAME]]", default=".")
@click.option(
    "--var", "variables", multiple=True, metavar="NAME=VALUE", help="A variable, as text."
)
@click.option("--strict", is_flag=True, help="Exit with status 1 for a warning too.")
@click.option(
    "--timeout",
    type=click.FloatRange(0, 86_400, min_open=True),
    default=60,
    show_default=True,
    metavar="SECONDS",
    help="How long to wait for each source or target.",
)
@working_dir_option
@json_option
def command(
    reference: str,
    variables: tuple[str, ...],
    strict: bool,
    timeout: float,
    working_dir: str | None,
    as_json: bool,
) -> None:
    """Check pipelines' definitions, connections and rights, and move no row.

    It checks one pipeline, or all in a folder, by default the current one. It imports their files,
    but calls no step, and makes no file, table or run. A problem would fail the next run, and
    gives exit status 1. A warning may fail a later one.
    """
    path, name = split_reference(reference)
    checked = check_project(path, name, pairs("--var", variables), working_dir, timeout)
    sections = []
    while True:
        with redirect_stdout(sys.stderr):  # for whatever the project's own code prints
            section = next(checked, None)
        if section is None:
            break
        sections.append(section)
        if not as_json:
            print_lines(_lines(section))
    counts = Counter(entry.finding.status for section in sections for entry in section.entries)
    has_failed = bool(counts["problem"] or (strict and counts["warning"]))
    if as_json:
        findings = [_as_json(section, entry) for section in sections for entry in section.entries]
        print_json({"ok": not has_failed, "findings": findings})
    else:
        click.echo(
            f"{plural(counts['problem'], 'problem')}, {plural(counts['warning'], 'warning')}, "
            f"{counts['unchecked']} not checked. To try the rows too: clearwell run FILE --dry-run"
        )
    if has_failed:
        raise SystemExit(FAILED)


def _message(entry: Entry) -> str:
    label = entry.subject.partition(" ")[2]  # with which a connector's errors begin
    message = entry.finding.message.removeprefix(f"{label}: ")
    return redact(with_advice(message, entry.finding.advice, "command line"))


def _lines(section: Section) -> Iterator[str]:
    yield (f"{section.pipeline} ({section.path})" if section.pipeline else _shown(section.path))
    for entry in section.entries:
        first, *others = f"{redact(entry.subject)}: {_message(entry)}".split("\n")
        yield f"  {_LABELS[entry.finding.status]}".ljust(_INDENT) + first
        yield from (" " * _INDENT + line for line in others)
    yield ""


def _shown(path: Path) -> str:
    return str(path) if path.name else "the project"


def _as_json(section: Section, entry: Entry) -> dict[str, Any]:
    return {
        "path": str(section.path),
        "pipeline": section.pipeline,
        "subject": redact(entry.subject),
        "status": entry.finding.status,
        "code": entry.finding.code or None,
        "message": _message(entry),
    }
