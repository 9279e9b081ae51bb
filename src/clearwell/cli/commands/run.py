"""`clearwell run`."""

from __future__ import annotations

import difflib
from collections.abc import Collection
from pathlib import Path
from typing import Any

import click

from clearwell.cli.cluster import cluster_option, connected
from clearwell.cli.options import (
    feed_options,
    json_option,
    load_options,
    max_memory_option,
    pairs,
    retry_options,
    working_dir_option,
)
from clearwell.cli.running import keep_stdout_for, run_and_report
from clearwell.discovery import find_pipeline, split_reference
from clearwell.model.plan import MAIN_SOURCE
from clearwell.model.schedule import TIME_VARIABLES
from clearwell.pipeline import Pipeline


@click.command("run")
@click.argument("reference", metavar="FILE[:NAME]")
@click.option(
    "--var", "variables", multiple=True, metavar="NAME=VALUE", help="A variable, as text."
)
@click.option(
    "--source",
    "sources",
    multiple=True,
    metavar="[NAME=]PATH",
    help="Read this in place of a source.",
)
@click.option(
    "--run-id", metavar="ID", help="Continue this run, or do nothing if it has succeeded."
)
@click.option(
    "--from", "from_phase", metavar="PHASE", help="Start here, on an earlier run's checkpoints."
)
@click.option("--run", "from_run", metavar="RUN", help="That earlier run.  [default: the latest]")
@click.option(
    "--dry-run", is_flag=True, help="Report what each target would take, and change none."
)
@click.option("--verify", is_flag=True, help="Compare a replication's target with its source.")
@click.option("--limit", type=click.IntRange(1), metavar="N", help="A dry run on the first N rows.")
@click.option("--request", type=click.Path(path_type=Path), hidden=True)
@feed_options
@load_options
@retry_options
@cluster_option
@max_memory_option
@working_dir_option
@json_option
def command(
    reference: str,
    variables: tuple[str, ...],
    sources: tuple[str, ...],
    request: Path | None,
    scheduler: str | None,
    working_dir: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Run a pipeline."""
    if options["from_run"] and not options["from_phase"]:
        raise click.UsageError(
            "--run goes with --from. To continue a run, use --run-id or `clearwell resume`."
        )
    path, name = split_reference(reference)
    definition = str(path.resolve()) + (f":{name}" if name else "")

    def find() -> Pipeline:
        with keep_stdout_for(as_json):
            pipeline = find_pipeline(path, name)
        pipeline.working_dir = working_dir or pipeline.working_dir
        return pipeline

    if request:
        from clearwell.cli.worker import run_requested

        run_requested(request, find, definition)
        return
    named = (
        each if "=" in each and each.partition("=")[0].isidentifier() else f"{MAIN_SOURCE}={each}"
        for each in sources
    )
    pipeline = find()
    options |= {"variables": pairs("--var", variables), "overrides": pairs("--source", named)}
    _refuse_misspelt(pipeline, options["variables"])
    with connected(scheduler) as cluster:
        run_and_report(pipeline, as_json, definition=definition, cluster=cluster, **options)


def _refuse_misspelt(pipeline: Pipeline, given: Collection[str]) -> None:
    """Keep `--var evn=dev` from running with the default of `env`, which may be production."""
    defaults = pipeline.variables or {}
    left_at_default = [name for name in defaults if name not in given]
    for name in sorted({*given} - {*defaults, *TIME_VARIABLES}):
        if near := difflib.get_close_matches(name.casefold(), left_at_default, n=1):
            from clearwell.jobs.variable_use import used_variables

            used = used_variables(pipeline)
            if used is not None and name not in used:
                raise click.UsageError(
                    f"{pipeline.name} has no variable {name!r}. Did you mean {near[0]!r}?"
                )
