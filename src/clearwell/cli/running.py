"""Runs a pipeline for a command, and reports how it went."""

from __future__ import annotations

import sys
from collections.abc import Collection
from contextlib import nullcontext, redirect_stdout
from typing import Any

import click

from clearwell.cli.output import FAILED, complain, print_json
from clearwell.cli.progress import watching
from clearwell.common.errors import RunFailed
from clearwell.pipeline import Pipeline
from clearwell.runs.run import Run
from clearwell.runs.summary import summarize

INTERRUPTED = 130


def keep_stdout_for(as_json: bool) -> Any:
    """While inside, what the user's code prints cannot spoil the JSON."""
    return redirect_stdout(sys.stderr) if as_json else nullcontext()


def run_and_report(
    pipeline: Pipeline, as_json: bool, flags: Collection[str] = (), **options: Any
) -> Run:
    """Run `pipeline` with these options of `Pipeline.run`. Exits unless it succeeds.

    `flags` are the options of a definition that the command takes as flags.
    """
    try:
        with watching() as watcher, keep_stdout_for(as_json):
            run = pipeline.run(watcher=watcher, **options)
    except RunFailed as failure:
        report(failure.run, as_json, flags)
        complain(failure.worded("command line", flags))
        sys.exit(FAILED)
    except KeyboardInterrupt:
        resume = f"clearwell resume {watcher.run_id or ''}"
        is_in_file = options.get("definition") or pipeline.file
        complain(f"Interrupted. To go on: {resume if is_in_file else 'run it again.'}", prefix="")
        sys.exit(INTERRUPTED)
    report(run, as_json, flags)
    return run


def report(run: Run, as_json: bool = False, flags: Collection[str] = ()) -> None:
    """Print what became of a run."""
    if as_json:
        print_json(run.to_dict())
        return
    if summary := summarize(run.folder, interface="command line", flags=flags):
        click.echo(summary)
    if run.already_done:
        click.echo(f"Run {run.id} had already succeeded, so nothing was done.")
    else:
        click.echo(f"Run {run.id} {run.status} in {run.manifest.seconds:.1f} s.")
