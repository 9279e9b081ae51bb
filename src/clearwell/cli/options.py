"""The options that several commands take."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any

import click

from clearwell.runs.run import Run

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
working_dir_option = click.option(
    "--working-dir",
    type=click.Path(file_okay=False),
    help="Where runs are kept.  [default: $CLEARWELL_HOME, or .clearwell]",
)
pipeline_option = click.option("--pipeline", metavar="NAME", help="Only this pipeline's runs.")
run_option = click.option("--run", "run_id", metavar="RUN", help="The run.  [default: the latest]")
key_option = click.option(
    "--key",
    multiple=True,
    metavar="COLUMN",
    help="A column that identifies a row.",
    callback=lambda context, option, given: [name for each in given for name in each.split(",")],
)


def about_a_run(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options that choose a run, and call it with that run first."""

    @functools.wraps(command)
    def with_run(
        run_id: str | None, pipeline: str | None, working_dir: str | None, **rest: Any
    ) -> None:
        command(Run.open(run_id, pipeline=pipeline, working_dir=working_dir), **rest)

    return run_option(pipeline_option(working_dir_option(json_option(with_run))))


def pairs(option: str, values: Iterable[str]) -> dict[str, str]:
    """The values of an option that is given as `NAME=VALUE`, any number of times."""
    found = {}
    for text in values:
        name, equals, value = text.partition("=")
        if not (name and equals):
            raise click.BadParameter(f"{text!r} is not NAME=VALUE.", param_hint=option)
        found[name] = value
    return found
