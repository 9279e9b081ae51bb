"""`clearwell schema`."""

from __future__ import annotations

import json

import click

from clearwell.project.yaml.schema import json_schema


@click.command("schema")
def command() -> None:
    """Print the JSON Schema of YAML pipelines, for an editor."""
    click.echo(json.dumps(json_schema(), indent=2))
