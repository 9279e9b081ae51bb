"""`clearwell diff`."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

import click

import clearwell
from clearwell.assembly import Definition, run_definition
from clearwell.cli import connector_flags
from clearwell.cli.explaining import diff_lines
from clearwell.cli.options import (
    json_option,
    key_option,
    max_memory_option,
    pipeline_option,
    run_option,
    working_dir_option,
)
from clearwell.cli.output import print_json, print_lines
from clearwell.common.errors import RunFailed, SourceError
from clearwell.common.redaction import redact
from clearwell.connectors import Source
from clearwell.engine.run_options import RunOptions
from clearwell.model.plan import MAIN_SOURCE
from clearwell.runs.diff.compare import Diff
from clearwell.runs.explain.sensitive import known_to
from clearwell.runs.run import Run
from clearwell.runs.storage.store import Store


@click.command("diff")
@click.argument("subjects", metavar="[PHASE | OLD NEW]", nargs=-1)
@click.option("--against", metavar="RUN", help="Compare with this other run, or with `previous`.")
@key_option
@click.option(
    "--table",
    "tables",
    multiple=True,
    metavar="NAME",
    help="The table of a database; twice, of OLD and of NEW.",
)
@click.option(
    "--rows", type=click.IntRange(0), default=20, show_default=True, help="How many to show."
)
@click.option(
    "--sensitive", multiple=True, metavar="COLUMN", help="Mask this column of two files or tables."
)
@connector_flags.file_flags
@run_option
@pipeline_option
@max_memory_option
@working_dir_option
@json_option
def command(
    subjects: tuple[str, ...],
    against: str | None,
    key: list[str],
    rows: int,
    as_json: bool,
    **flags: Any,
) -> None:
    """Show what a phase, or the whole pipeline, changed; or compare two runs, files or tables.

    \b
    clearwell diff clean
    clearwell diff --against previous --key id
    clearwell diff orders.csv shop.db --table orders --key id
    """
    options = connector_flags.take_file_options(flags)
    if len(subjects) > 2 or (len(subjects) == 2 and (against or flags["run_id"])):
        raise click.UsageError("Name one phase of a run, or two files or databases.")
    if len(subjects) == 2:
        sensitive = known_to(Store(flags["working_dir"])).union(flags["sensitive"])
        diff = _of_places(_sources(subjects, flags["tables"], options), key, rows, sensitive)
    elif options or flags["tables"] or flags["sensitive"]:
        raise click.UsageError(
            "--table, --sensitive and the options for reading go with two files or databases."
        )
    else:
        run = Run.open(
            flags["run_id"], pipeline=flags["pipeline"], working_dir=flags["working_dir"]
        )
        diff = run.diff(
            *subjects, against=_other(run, against, flags["working_dir"]), key=key, rows=rows
        )
    if as_json:
        print_json(diff)
    else:
        print_lines(diff_lines(diff))


def _other(run: Run, against: str | None, working_dir: str | None) -> Run | None:
    if against is None:
        return None
    if against != "previous":
        return Run.open(against, pipeline=run.manifest.pipeline, working_dir=working_dir)
    if (previous := run.previous()) is None:
        raise click.UsageError(f"No run of {run.manifest.pipeline!r} succeeded before {run.id}.")
    return previous


def _sources(names: Sequence[str], tables: Sequence[str], options: dict[str, Any]) -> list[Source]:
    sources: list[Source] = []
    for name, table in zip_longest(names, [*tables[:1], *tables[-1:]]):
        if (url := connector_flags.database_of(name)) is None:
            sources.append(clearwell.File(name, **options))
        elif table is None:
            raise click.UsageError(f"{redact(name)} is a database. Name its table with --table.")
        else:
            sources.append(clearwell.Table(url, table))
    return sources


def _of_places(
    sources: Sequence[Source], key: Sequence[str], rows: int, sensitive: set[str]
) -> Diff:
    """Each is read by a run of its own, which is thrown away."""
    if not key:
        raise click.UsageError("Name the columns that tell rows apart, with --key.")
    with tempfile.TemporaryDirectory(prefix="clearwell-") as folder:
        old, new = (_read(source, Store(Path(folder)), sensitive) for source in sources)
        diff = new.diff(against=old, key=key, rows=rows)
    diff.old, diff.new = (source.label for source in sources)
    return diff


def _read(source: Source, store: Store, sensitive: set[str]) -> Run:
    request = RunOptions(sensitive=frozenset(sensitive))
    try:
        return run_definition(Definition("diff", {MAIN_SOURCE: source}, [], []), store, request)
    except RunFailed as failure:  # its advice on error policies has no use here
        cause = failure.run.manifest.failure
        is_data = cause is not None and cause.stage == "data"
        raise SourceError(str(failure).partition("\n")[0] if is_data else str(failure)) from None
