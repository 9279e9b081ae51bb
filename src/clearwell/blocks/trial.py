"""Runs one block, on the checkpoints that earlier trials left of the blocks upstream of it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import polars as pl

from clearwell.assembly import run_definition
from clearwell.blocks.building import build, tests_phase
from clearwell.blocks.graph import Block, read_graph
from clearwell.blocks.parts import Check
from clearwell.blocks.rehearsal import writes_only_by_export
from clearwell.common import settings
from clearwell.common.advice import with_advice
from clearwell.common.errors import ClearwellError, DefinitionError, RunFailed
from clearwell.engine.fingerprints import fingerprints
from clearwell.engine.run_identity import stored_request
from clearwell.engine.run_options import RunOptions
from clearwell.model.plan import Plan
from clearwell.runs.run import Run
from clearwell.runs.storage.folder import RunFolder
from clearwell.runs.storage.store import Store

_HOME = "trials"
"""Trials have a store of their own, so that none is ever taken for a run of the whole pipeline."""
_KEPT = 10


class Verdict(NamedTuple):
    """How one `@test` went."""

    name: str
    passed: bool
    message: str = ""


@dataclass
class Trial:
    """What came of running one block."""

    table: pl.DataFrame | None = None
    """Its output, even if a test failed. An exporter has none."""
    tests: list[Verdict] = field(default_factory=list)
    error: str | None = None
    reused: list[str] = field(default_factory=list)
    """The upstream blocks that did not have to run."""
    run: Run | None = None
    skipped: bool = False
    """Whether a dry run left the exporter uncalled, as its own code might really send rows."""


def run_block(
    folder: str | os.PathLike[str],
    name: str,
    variables: Mapping[str, Any] | None = None,
    working_dir: str | os.PathLike[str] | None = None,
    *,
    export: bool = False,
) -> Trial:
    """Run a block, and those upstream whose code or variables differ from an earlier trial's.

    An exporter's upstream blocks always run again, so that it gets what a whole run would give it.

    Args:
        folder: The folder of blocks.
        name: The block to run.
        variables: The run's variables.
        working_dir: Where trials are kept, if not in the pipeline's own working folder.
        export: Let an exporter write. By default it makes a dry run.
    """
    try:
        graph = read_graph(folder)
        *upstream, block = graph.leading_to(name)
        exports = block.kind == "exporter"
        rehearses = exports and writes_only_by_export(block.path)
        pipeline = build(graph, [*upstream, block], rehearse_exporters=rehearses)
        definition = pipeline.definition()
        if not exports:
            definition = replace(definition, targets=[])
        definition = replace(definition, keep_runs=_KEPT)
        store = _trial_store(working_dir or pipeline.working_dir)
        request = RunOptions(dict(variables or {}), dry_run=exports and not export)
        plan = definition.plan(request.variables)
        trial = Trial(skipped=request.dry_run and not rehearses)
        if block.upstream and not exports:
            request, reused = _on_checkpoints(store, plan, request)
            trial.reused = [earlier.name for earlier in upstream if earlier.name in reused]
        try:
            trial.run = run_definition(definition, store, request)
        except RunFailed as failure:
            trial.run, trial.error = failure.run, _worded(failure)
    except DefinitionError as error:
        return Trial(error=_worded(error))
    _read_results(trial, trial.run, block, plan)
    for entry in store.entries(offset=_KEPT, pipeline=plan.name, status="failed"):
        store.delete(store.find(entry.run_id, plan.name))
    return trial


def _worded(error: ClearwellError) -> str:
    """A trial is never resumed, so only the advice on the block's own options is of use."""
    return with_advice(error.problem, (advice for advice in error.advice if not advice.command))


def _trial_store(working_dir: str | os.PathLike[str] | None) -> Store:
    """Open the store in which a working folder keeps its trials."""
    home = settings.home(working_dir)
    Store(home).prepare()
    return Store(home / _HOME, lasting=Store(working_dir))


def _on_checkpoints(store: Store, plan: Plan, request: RunOptions) -> tuple[RunOptions, list[str]]:
    """The request that starts as late as an earlier trial allows, and the tables that it reuses."""
    best: tuple[RunOptions, list[str]] = request, []
    wanted = fingerprints(plan)
    for entry in store.entries(2 * _KEPT, pipeline=plan.name):
        earlier = store.get(plan.name, entry.run_id)
        if not earlier or entry.status == "running" or earlier.manifest.loads or entry.dry_run:
            continue
        if stored_request(store, earlier)["variables"] != request.variables:
            continue
        sound = _sound_tables(earlier, wanted)
        # A run takes every source that its parent has, so none may be out of date.
        sources = [node.name for node in plan.sources if node.name in earlier.manifest.tables]
        if not set(sources) <= sound:
            continue
        for at, phase in enumerate(plan.phases):
            before = [node.name for node in plan.phases[:at]]
            if not {*before, phase.input, *phase.needs} <= sound:
                break
            if len(reused := [*sources, *before]) > len(best[1]):
                best = replace(request, from_phase=phase.name, from_run=entry.run_id), reused
        if best[1]:  # an older trial may have more, though of an older reading
            break
    return best


def _sound_tables(folder: RunFolder, wanted: Mapping[str, str]) -> set[str]:
    return {
        name
        for name, record in folder.manifest.tables.items()
        if record.complete
        and record.fingerprint == wanted.get(name)
        and not (record.pruned or record.total("errors") or record.total("table_errors"))
    }


def _read_results(trial: Trial, run: Run, block: Block, plan: Plan) -> None:
    tables = run.manifest.tables
    if block.name in tables and tables[block.name].complete:
        trial.table = run.table(block.name)
    name = block.name if block.upstream else tests_phase(block.name)
    if name not in tables or not tables[name].complete:
        return
    errors = run.folder.events(name).filter(pl.col("kind") == "error")
    failures = dict(errors.select("step", "message").collect().iter_rows())
    steps = next(phase.steps for phase in plan.phases if phase.name == name)
    trial.tests = [
        Verdict(step.name, step.name not in failures, failures.get(step.name, ""))
        for step in steps
        if isinstance(step, Check)
    ]
