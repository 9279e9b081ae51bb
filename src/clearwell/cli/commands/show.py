"""`clearwell show`."""

from __future__ import annotations

import click

from clearwell.cli.options import json_option, pipeline_option, run_option, working_dir_option
from clearwell.cli.output import print_json, print_table
from clearwell.common.wording import printable
from clearwell.runs.run import Run
from clearwell.runs.summary import summarize

_COUNTS = ("rows_in", "added", "dropped", "filtered", "errors", "rows_out", "seconds")


@click.command("show")
@click.argument("run", required=False)
@click.option(
    "--events",
    type=click.IntRange(0),
    default=20,
    show_default=True,
    help="How many events to list for each table.",
)
@run_option
@pipeline_option
@working_dir_option
@json_option
def command(
    run: str | None,
    events: int,
    run_id: str | None,
    pipeline: str | None,
    working_dir: str | None,
    as_json: bool,
) -> None:
    """Show a run, step by step: by default, the latest."""
    shown = Run.open(run or run_id, pipeline=pipeline, working_dir=working_dir)
    if as_json:
        print_json(shown.to_dict())
        return
    manifest = shown.manifest
    started = f"{manifest.started_at.astimezone():%Y-%m-%d %H:%M:%S}"
    click.echo(
        printable(
            f"Run {shown.id} of {manifest.pipeline}: {shown.status}, "
            f"started {started}, {manifest.seconds:.1f} s"
        )
    )
    for name, value in manifest.variables.items():
        click.echo(printable(f"  {name} = {value!r}"))
    if any(table.pruned for table in manifest.tables.values()):
        click.echo("Its tables have been pruned. Its counts, events and rejected rows are kept.")
    if manifest.failure:
        click.echo("\n".join(map(printable, manifest.failure.worded("command line").split("\n"))))
    click.echo(f"\n{summarize(shown.folder, events, 'command line')}\n")
    rows = [
        (
            table.name,
            step.name,
            *(getattr(step, count) for count in _COUNTS),
            step.ran_as,
            step.ran_because,
        )
        for table in manifest.of_kind()
        for step in table.steps
    ]
    print_table(("table", "step", "in", *_COUNTS[1:5], "out", "seconds", "ran as", ""), rows)
