"""`clearwell report`."""

from __future__ import annotations

from pathlib import Path

import click
import msgspec

from clearwell.cli.options import about_a_run
from clearwell.cli.output import print_json, print_lines
from clearwell.runs.report.page import gather
from clearwell.runs.run import Run


@click.command("report")
@click.option(
    "-o",
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The file.  [default: report-RUN.html]",
)
@about_a_run
def command(run: Run, out: Path | None, as_json: bool) -> None:
    """Write a run's report, as one HTML file. With --json, print its content instead."""
    if out is not None and out.suffix.lower() not in (".html", ".htm"):
        raise click.BadParameter(
            f"the report is HTML, so end {out.name} in .html.", param_hint="--out"
        )
    if out is not None or not as_json:
        out = out or Path(f"report-{run.path.name}.html")
        try:
            run.report(out)
        except OSError as error:
            raise click.FileError(str(out), error.strerror) from None
    if as_json:
        print_json({"run": run.to_dict(), **msgspec.structs.asdict(gather(run.folder))})
    else:
        print_lines([f"Saved the report of run {run.id} in {out}."])
