"""`clearwell why`."""

from __future__ import annotations

import click

from clearwell.cli.explaining import story_lines
from clearwell.cli.options import about_a_run, pairs
from clearwell.cli.output import print_json, print_lines
from clearwell.runs.run import Run


@click.command("why")
@click.argument("place", metavar="[[SOURCE:]LINE]", required=False)
@click.option(
    "--where", multiple=True, metavar="COLUMN=VALUE", help="Find it by a value, in any table."
)
@click.option("--row", type=int, metavar="N", help="Go backwards from the Nth row of a table.")
@click.option("--table", metavar="NAME", help="That table.  [default: the last]")
@click.option(
    "--limit", type=click.IntRange(1), default=5, show_default=True, help="How many matches."
)
@about_a_run
def command(
    run: Run,
    place: str | None,
    where: tuple[str, ...],
    row: int | None,
    table: str | None,
    limit: int,
    as_json: bool,
) -> None:
    """Tell one record's life, from its source to the targets."""
    if (place is not None) + bool(where) + (row is not None) != 1:
        raise click.UsageError("Name the record in one way: LINE, --where or --row.")
    if place and "=" in place and not place.rpartition(":")[2].isdecimal():
        where, place = (place,), None  # as a summary names a database's row
    source, _, line = (place or "").rpartition(":")
    if place is not None and not line.isdecimal():
        raise click.UsageError(
            f"{line!r} is not a line number. To find a value, use --where COLUMN=VALUE."
        )
    stories = run.why(
        int(line) if line else None,
        source=source or None,
        where=pairs("--where", where),
        row=row,
        table=table,
        limit=limit + 1,
    )
    if as_json:
        print_json(stories[:limit])
        return
    for story in stories[:limit]:
        if story is not stories[0]:
            click.echo()
        print_lines(story_lines(story))
    if stories[limit:]:
        print_lines(["", "More records match: --limit N shows N."])
