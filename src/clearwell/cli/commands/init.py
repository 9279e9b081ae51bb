"""`clearwell init`."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

import click

from clearwell.cli import connector_flags
from clearwell.cli.connector_flags import FILE_FLAG_NAMES
from clearwell.cli.options import json_option
from clearwell.cli.output import print_json, print_lines, print_table
from clearwell.common.errors import SourceError
from clearwell.common.redaction import redact
from clearwell.common.wording import plural, shell_word
from clearwell.connectors.files.file import File
from clearwell.connectors.remote import urls
from clearwell.inference.draft import Draft
from clearwell.inference.profile import FileProfile, profile
from clearwell.inference.survey import Hints
from clearwell.scaffold import file_name_for

_MOST_SHOWN = 25


@click.command("init")
@click.argument("source")
@click.option("-o", "--output", metavar="PATH", help="The file to write, or - to print it.")
@click.option("--target", metavar="URL", help="The database.  [default: a SQLite file]")
@click.option("--table", metavar="NAME", help="The table.  [default: named after SOURCE]")
@click.option("--token-env", metavar="NAME", help="The environment variable with an API's token.")
@click.option("--key-header", metavar="NAME", help="The header for it, if it is no bearer token.")
@click.option("--force", is_flag=True, help="Overwrite the file if it is there.")
@connector_flags.reading_flags
@json_option
def command(
    source: str, output: str | None, target: str | None, force: bool, as_json: bool, **flags: Any
) -> None:
    """Draft a pipeline from a file or an API, with its columns, types, likely key and paging."""
    if connector_flags.database_of(source):
        raise click.UsageError(
            "init drafts from a file or an API. To copy a table, use `clearwell load`."
        )
    table = flags["table"] or File(source).table_name
    url = connector_flags.database_of(target or f"{table}.db")
    if url is None:
        raise click.UsageError(f"--target is a database's URL, not {redact(str(target))}.")
    path = Path(output or file_name_for(table))
    if output != "-" and path.exists() and not force:
        raise click.UsageError(f"{path} is there already. Pass --force, or another --output.")
    found, draft = _draft(source, url, table, flags, shared=target is not None)
    if output == "-":
        click.echo(str(draft), nl=False)
        return
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(str(draft), encoding="utf-8")
    except OSError as error:
        raise click.FileError(str(path), error.strerror) from None
    if as_json:
        kinds = {name: verdict and verdict.kind.__name__ for name, verdict in found.columns.items()}
        report = {"rows": found.rows, "columns": kinds, "key": found.key, "options": found.options}
        report["set_aside"] = found.faults
        print_json({"path": str(path), **report, "environment": draft.secrets})
        return
    overview = draft.overview()
    print_table(("column", "kind", "empty", "first"), overview[:_MOST_SHOWN])
    more = [f"and {len(overview) - _MOST_SHOWN:,} more"] if overview[_MOST_SHOWN:] else []
    print_lines([*more, "", *draft.notes(), *draft.doubts(), *draft.set_aside()])
    print_lines([advice.worded("command line", FILE_FLAG_NAMES) for advice in found.advice])
    columns, rows = plural(len(found.columns), "column"), plural(found.rows, "row")
    click.echo(f"Wrote {path}: {columns}, from {rows}.")
    for name in draft.secrets:
        click.echo(f"A URL may hold credentials, so it was left out. Set {name} to it.")
    click.echo(f"Read it over, then: clearwell run {shell_word(path)}")


def _draft(
    source: str, url: str, table: str, flags: dict[str, Any], *, shared: bool
) -> tuple[FileProfile, Draft]:
    options = connector_flags.take_file_options(flags)
    hints = Hints.checked(**connector_flags.inference_options(flags))
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        try:
            if _may_be_api(source, options, flags):
                from clearwell.inference import api_draft

                variable, header = flags["token_env"], flags["key_header"]
                credential = api_draft.Credential(variable, header) if variable else None
                if sample := api_draft.sample_of(
                    source, options.get("records"), credential, scratch
                ):
                    found = api_draft.profile_of_sample(sample, File(source).label, hints, scratch)
                    draft = api_draft.ApiDraft(source, found, url, table, shared=shared)
                    draft.credential = credential
                    return found, draft
            found = profile(source, options, hints, scratch)
            return found, Draft(source, found, url, table, shared=shared)
        except SourceError as error:
            worded = error.worded("command line", FILE_FLAG_NAMES)
            raise SourceError(worded, code=error.code, transient=error.transient) from None


def _may_be_api(source: str, file_options: dict[str, Any], flags: dict[str, Any]) -> bool:
    fits = urls.is_web(source) and file_options.keys() <= {"records"}
    if flags["key_header"] and not flags["token_env"]:
        raise click.UsageError("--key-header needs --token-env, the variable that holds the key.")
    if flags["token_env"] and not fits:
        raise click.UsageError("--token-env is for the URL of an API, and takes no flag of a file.")
    return fits and bool(flags["token_env"] or Path(urls.file_name(source)).suffix in ("", ".json"))
