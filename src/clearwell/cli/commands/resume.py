"""`clearwell resume`."""

from __future__ import annotations

import contextlib
import os

import click

from clearwell.cli.cluster import cluster_option, connected
from clearwell.cli.options import (
    json_option,
    load_options,
    max_memory_option,
    pipeline_option,
    retry_options,
    working_dir_option,
)
from clearwell.cli.running import keep_stdout_for, run_and_report
from clearwell.common.errors import DefinitionError, StoreError
from clearwell.discovery import find_pipeline, split_reference
from clearwell.engine.run_identity import stored_request
from clearwell.runs.storage.folder import RunFolder
from clearwell.runs.storage.store import Store


@click.command("resume")
@click.argument("run_id", metavar="[RUN]", required=False)
@load_options
@retry_options
@cluster_option
@pipeline_option
@max_memory_option
@working_dir_option
@json_option
def command(
    run_id: str | None,
    scheduler: str | None,
    pipeline: str | None,
    working_dir: str | None,
    as_json: bool,
    **flags: bool,
) -> None:
    """Continue an unfinished run: by default, the latest."""
    store = Store(working_dir)
    folder = store.find(run_id, pipeline) if run_id else _latest_unfinished(store, pipeline)
    manifest = folder.manifest
    if manifest.definition is None:
        raise DefinitionError(
            f"Run {manifest.run_id} was not defined in a file. "
            f"Call run(run_id={manifest.run_id!r}) on its pipeline."
        )
    if not os.path.isdir(manifest.directory):
        raise DefinitionError(
            f"Run {manifest.run_id} began in {manifest.directory}, which is gone. Continue it "
            f"from where its files are now: clearwell run FILE --run-id {manifest.run_id}"
        )
    path, name = split_reference(manifest.definition)
    with contextlib.chdir(manifest.directory):
        with keep_stdout_for(as_json):
            found = find_pipeline(path, name or manifest.pipeline)
        found.working_dir = store.home
        options = stored_request(store, folder) | {"run_id": manifest.run_id}
        options |= {name: True for name, is_given in flags.items() if is_given}
        with connected(scheduler) as cluster:
            run_and_report(found, as_json, cluster=cluster, **options)


def _latest_unfinished(store: Store, pipeline: str | None) -> RunFolder:
    """The newest run that stopped, and that no later run with its variables has made up for.

    One that another machine holds counts too, as that machine may have died a moment ago.
    """
    done = set()
    for entry in store.entries(pipeline=pipeline, dry_run=False):
        if entry.status == "succeeded":
            done.add((entry.pipeline, entry.variables))
        elif (entry.pipeline, entry.variables) not in done and (
            entry.status != "running"
            or store.is_held_elsewhere(store.path_of(entry.pipeline, entry.run_id))
        ):
            return store.find(entry.run_id, entry.pipeline)
    raise StoreError(
        f"There is no unfinished run in {store.home}. `clearwell runs` lists them all."
    )
