"""`clearwell rejects`."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import click
import polars as pl

from clearwell.cli.explaining import reason_lines
from clearwell.cli.options import about_a_run
from clearwell.cli.output import print_json, print_lines
from clearwell.common.errors import StoreError, suggest
from clearwell.common.wording import plural, shell_word
from clearwell.connectors.files import writers
from clearwell.connectors.files.options import Options
from clearwell.runs.rejected_rows import rejected_batches, rejected_sources
from clearwell.runs.run import Run
from clearwell.tables.identity import without_identity


@click.command("rejects")
@click.option(
    "-o",
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Save the rejected rows in this .csv or .xlsx file.",
)
@click.option("--source", metavar="NAME", help="Whose rows to save, if several sources lost some.")
@click.option("--force", is_flag=True, help="Overwrite the file.")
@click.option(
    "--examples", type=click.IntRange(0), default=3, show_default=True, help="For each reason."
)
@about_a_run
def command(
    run: Run, out: Path | None, source: str | None, force: bool, examples: int, as_json: bool
) -> None:
    """Group the reasons for rejected rows and warnings, and save the rows to be corrected."""
    if out is not None and out.exists() and not force:
        raise click.UsageError(
            f"{out} exists, and may hold corrections. Choose another name, or add --force."
        )
    reasons, rejected = run.reasons(examples), run.manifest.rejected
    saved = [] if out is None else _save(run, out, source)
    if as_json:
        print_json({"rejected": rejected, "reasons": reasons, "file": out and str(out)})
        return
    print_lines(
        [f"Run {run.id} rejected {plural(rejected, 'row')}.", *reason_lines(reasons), *saved]
    )
    if rejected and out is None:
        print_lines(["To save the rows for correction: clearwell rejects --out rejects.csv"])


def _save(run: Run, out: Path, source: str | None) -> list[str]:
    """Write the file, and say what to do with it."""
    sources = list(rejected_sources(run.folder))
    if source is None and len(sources) > 1:
        raise StoreError(
            "Several sources lost rows, and each needs its own file. "
            f"Add --source. {suggest('', sources)}"
        )
    heights = []

    def batches() -> Iterator[pl.DataFrame]:
        for batch in rejected_batches(run.folder, source):
            heights.append(batch.height)
            yield without_identity(batch)

    try:
        writers.write(batches(), out, out.name, Options())
    except OSError as error:
        raise click.FileError(str(out), error.strerror) from None
    lines = [f"Saved {plural(sum(heights), 'row')} in {out}."]
    if run.status != "succeeded" or run.manifest.dry_run:
        return [*lines, "The other rows were not loaded either, so correct the source itself."]
    if any(heights):
        name = source or sources[0]
        named = f"{name}=" if len(run.manifest.of_kind("source")) > 1 else ""
        command = f"clearwell run FILE --source {named}{shell_word(out)}"
        lines.append(f"Once they are corrected: {command}")
    return lines
