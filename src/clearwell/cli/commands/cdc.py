"""`clearwell cdc`."""

from __future__ import annotations

import click

from clearwell.cli.options import json_option, pairs
from clearwell.cli.output import print_json, print_lines
from clearwell.cli.running import keep_stdout_for
from clearwell.common.errors import DefinitionError
from clearwell.discovery import find_pipeline
from clearwell.replication import Replication

_source = click.argument("source", metavar="SOURCE|FILE")
_target = click.argument("target", required=False)
_name = click.option(
    "--pipeline", "name", metavar="NAME", help="The replication, if FILE has more."
)
_variables = click.option(
    "--var", "variables", multiple=True, metavar="NAME=VALUE", help="A variable."
)


@click.group("cdc")
def command() -> None:
    """Look after a change log that `replicate --cdc` reads.

    Name the replication by its SOURCE and TARGET, or by the FILE that defines it.
    """


@command.command()
@_source
@_target
@_name
@_variables
@json_option
def status(
    source: str, target: str | None, name: str | None, variables: tuple[str, ...], as_json: bool
) -> None:
    """Show how far the target is behind, and how much log the source holds for it."""
    report = _replication(source, target, name).log_status(pairs("--var", variables))
    if as_json:
        print_json(report._asdict())
    else:
        print_lines([str(report)])


@command.command()
@_source
@_target
@_name
@_variables
def remove(source: str, target: str | None, name: str | None, variables: tuple[str, ...]) -> None:
    """Remove the source's slot and publication, so that it holds no more log for the target."""
    removed = _replication(source, target, name).remove_log(pairs("--var", variables))
    print_lines([f"Removed {thing}." for thing in removed] or ["The source keeps nothing for it."])


def _replication(source: str, target: str | None, name: str | None) -> Replication:
    if target is not None:
        return Replication(source=source, target=target, cdc=True)
    if "://" in source:
        raise DefinitionError("Give the replication's TARGET too.")
    with keep_stdout_for(as_json=True):
        found = find_pipeline(source, name)
    if not isinstance(found, Replication):
        raise DefinitionError(f"{found.name!r} is a Pipeline, and only a Replication reads a log.")
    return found
