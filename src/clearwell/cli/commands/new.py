"""`clearwell new`."""

from __future__ import annotations

from pathlib import Path

import click

from clearwell import scaffold
from clearwell.blocks.graph import read_graph
from clearwell.cli.options import json_option
from clearwell.cli.output import print_json, print_table
from clearwell.common.errors import DefinitionError
from clearwell.common.wording import shell_word

_STARTER = {"load": "loader/python", "transform": "transformer/python", "export": "exporter/file"}
_WHOLE = {
    "python": "A pipeline in plain Python, with a sample file and a test",
    "project": "A folder with an io_config.yaml",
    "pipeline": "A folder of three blocks that runs as it is",
    "empty": "A pipeline with no blocks",
}


@click.command("new")
@click.argument("path", metavar="NAME", required=False, type=click.Path(path_type=Path))
@click.option("-t", "--template", default="pipeline", show_default=True, help="What to make.")
@click.option(
    "--upstream",
    multiple=True,
    metavar="BLOCK",
    help="A block that the new one reads.  [default: the last that is not an exporter]",
)
@click.option("--list", "list_templates", is_flag=True, help="List the templates.")
@json_option
def command(
    path: Path | None, template: str, upstream: tuple[str, ...], list_templates: bool, as_json: bool
) -> None:
    """Start a project, a pipeline or a block from a template.

    \b
    clearwell new orders -t python
    clearwell new shop -t project
    clearwell new shop/orders
    clearwell new shop/orders/to_warehouse -t exporter/postgres
    """
    if list_templates:
        titles = _WHOLE | {known.name: known.title for known in scaffold.templates()}
        if as_json:
            print_json(titles)
        else:
            print_table(("template", "makes"), list(titles.items()))
        return
    if path is None:
        raise click.UsageError("Give a NAME, or --list to see the templates.")
    if upstream and template in _WHOLE:
        raise click.UsageError("--upstream goes with a block's template. See them with --list.")
    made, next_step = _make(path, template, upstream)
    if as_json:
        print_json({"made": list(map(str, made))})
        return
    for file in made:
        click.echo(f"Made {file}")
    click.echo(next_step)


def _make(path: Path, template: str, upstream: tuple[str, ...]) -> tuple[list[Path], str]:
    """The new files, and what to say about them."""
    quoted = shell_word(path)
    if template == "project":
        if not (made := scaffold.new_project(path)):
            raise DefinitionError(
                f"{path} is a project already. Add to it: clearwell new {quoted}/NAME"
            )
        return made, f"Add a pipeline: clearwell new {quoted}/NAME"
    if template == "python":
        pipeline, _, test = made = scaffold.new_python_pipeline(path)
        return made, (
            f"Run it: clearwell run {shell_word(pipeline)}\n"
            f"Test it: python -m pytest {shell_word(test)}"
        )
    if template == "empty":
        made = scaffold.new_pipeline(path)
        return made, f"Add a block: clearwell new {quoted}/load -t loader/file"
    if template == "pipeline":
        made = scaffold.new_pipeline(path)
        made += [scaffold.add_block(path, name, starter) for name, starter in _STARTER.items()]
        return made, f"Run it: clearwell run {quoted}"
    name = path.stem if path.suffix in (".py", ".sql") else path.name
    file = scaffold.add_block(path.parent, name, template, upstream or None)
    graph = read_graph(path.parent)
    reads = ", ".join(graph.blocks[name].upstream) or "no other block"
    if readers := [block.name for block in graph.blocks.values() if name in block.upstream]:
        reads += f", and is read by {', '.join(readers)}"
    listing = path.parent / graph.file.name
    return [file], f"It reads {reads}. To join the blocks otherwise, edit {listing}"
