"""What the commands share: their common options, and how they print."""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import click
import msgspec

from clearwell.redaction import redact
from clearwell.runs.run import Run
from clearwell.wording import printable

FAILED = 1
WRONG_CALL = 2

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
working_dir_option = click.option(
    "--working-dir",
    type=click.Path(file_okay=False),
    help="Where runs are kept.  [default: $CLEARWELL_HOME, or .clearwell]",
)
pipeline_option = click.option("--pipeline", metavar="NAME", help="Only this pipeline's runs.")
run_option = click.option("--run", "run_id", metavar="RUN", help="The run.  [default: the latest]")


def about_a_run(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options that choose a run, and call it with that run first."""

    @functools.wraps(command)
    def with_run(
        run_id: str | None, pipeline: str | None, working_dir: str | None, **rest: Any
    ) -> None:
        command(Run.open(run_id, pipeline=pipeline, working_dir=working_dir), **rest)

    return run_option(pipeline_option(working_dir_option(json_option(with_run))))


def print_lines(lines: Iterable[str]) -> None:
    """Print text that may hold users' values, with no control characters."""
    for line in lines:
        click.echo(printable(line))


def print_json(value: Any) -> None:
    """Print `value` as indented JSON."""
    text = msgspec.json.format(msgspec.json.encode(value)).decode()
    # JSON lets these control characters through, and a terminal obeys some of them.
    click.echo(re.sub("[\x7f-\x9f]", lambda found: f"\\u{ord(found[0]):04x}", text))


def print_table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Print aligned columns. Numbers go to the right, and all else is plain text."""
    numeric = [any(type(row[at]) in (int, float) for row in rows) for at in range(len(header))]
    lines = [list(header), *([_cell(value) for value in row] for row in rows)]
    widths = [max(len(line[at]) for line in lines) for at in range(len(header))]
    for line in lines:
        cells = zip(line, widths, numeric, strict=True)
        click.echo(
            "  ".join(
                cell.rjust(width) if right else cell.ljust(width) for cell, width, right in cells
            ).rstrip()
        )


def complain(message: str, prefix: str = "Error: ") -> None:
    """Print to standard error, with no credentials and no control characters."""
    # `err=True` would write past the stream that keeps lines clear of the progress bar.
    click.echo(prefix + "\n".join(map(printable, redact(message).split("\n"))), file=sys.stderr)


def _cell(value: Any) -> str:
    if type(value) is int:
        return f"{value:,}"
    return (
        f"{value:.2f}" if type(value) is float else printable("" if value is None else str(value))
    )
