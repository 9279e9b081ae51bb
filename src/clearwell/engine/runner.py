"""A run from start to end: its id, its folder and lock, and how it is left whatever happens."""

from __future__ import annotations

import logging
import os
import secrets
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from polars.exceptions import PanicException

from clearwell.common import settings
from clearwell.common.advice import Advice
from clearwell.common.errors import (
    ClearwellError,
    DefinitionError,
    RunFailed,
)
from clearwell.common.garbage import fewer_collections
from clearwell.common.redaction import (
    conceal_named,
    tells_secret,
)
from clearwell.common.untrusted import distrusted, distrusting
from clearwell.engine import recovery, run_identity
from clearwell.engine.attempt import Attempt, NothingToDo
from clearwell.engine.failures import failure_of
from clearwell.engine.loading import records, superseding, unfinished_runs
from clearwell.engine.loading.load import run_and_load
from clearwell.engine.loading.side_loads import SideLoader
from clearwell.engine.run_identity import shown_variables, stored_request
from clearwell.engine.run_options import LoadsLeft, RunOptions
from clearwell.model.plan import Plan
from clearwell.model.replication import ReplicationPlan
from clearwell.runs.pruning import prune
from clearwell.runs.run import Run
from clearwell.runs.sensitivity import mask_manifest
from clearwell.runs.storage.attachments import Attachments
from clearwell.runs.storage.folder import RunFolder
from clearwell.runs.storage.ledger import variables_key
from clearwell.runs.storage.manifest import Failure
from clearwell.runs.storage.store import Store
from clearwell.user_code.context import for_a_run

log = logging.getLogger(__name__)

_LONGEST_ID = 250


@fewer_collections()
def run_plan(
    store: Store, plan_for: Callable[[Mapping[str, Any]], Plan], name: str, options: RunOptions
) -> Run:
    """Run the plan that `plan_for` makes of the variables. Raises `RunFailed` on failure."""
    if options.run_id is not None and not 0 < len(options.run_id) <= _LONGEST_ID:
        raise DefinitionError(f"A run id has 1 to {_LONGEST_ID} characters.")
    settings.follow_memory_cap()
    parent = None
    if options.from_phase:
        options, parent = _with_parent(store, plan_for, name, options)
    conceal_named({**os.environ, **options.variables})
    plan = plan_for(options.variables)
    conceal_named(plan.variables, plan.secrets)
    conceal_named(options.variables, plan.secrets)
    if options.verify and not isinstance(plan, ReplicationPlan):
        raise DefinitionError(f"Only a Replication can be verified, and {name!r} is a Pipeline.")
    store.prepare()
    try:
        return _run(store, plan, options, parent)
    except unfinished_runs.SameInput as same:
        return _run(store, plan, replace(options, run_id=same.run_id), taken_over=True)


def _with_parent(
    store: Store, plan_for: Callable[[Mapping[str, Any]], Plan], name: str, options: RunOptions
) -> tuple[RunOptions, RunFolder]:
    """The run that `from_phase` builds on. Its variables hold, unless the request has its own."""
    if options.limit is not None:
        raise DefinitionError("--limit cuts a source short, and --from reads none. Use --dry-run.")
    variables = (
        options.variables or stored_request(store, store.find(options.from_run, name))["variables"]
    )
    plan = plan_for(variables)
    wanted = None if options.from_run else variables_key(shown_variables(variables, plan))
    parent = recovery.find_parent(store, plan, options, wanted)
    return replace(options, variables=variables, append_id=parent.manifest.append_id), parent


def _run(
    store: Store,
    plan: Plan,
    options: RunOptions,
    parent: RunFolder | None = None,
    *,
    taken_over: bool = False,
) -> Run:
    run_id = options.run_id or f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"
    with _pruning(store, plan), store.working_on(store.path_of(plan.name, run_id)):
        folder = store.get(plan.name, run_id) or run_identity.new_run(store, plan, options, run_id)
        run_identity.refuse_other_request(store, folder, options, plan)
        reopens = options.use_saved and any(
            load.advice for load in folder.manifest.loads if load.status == "superseded"
        )
        if folder.manifest.status == "succeeded" and not reopens:
            run_identity.refuse_other_connectors(folder.manifest, plan)
            run = Run(folder)
            run.already_done = True
            return run
        options = run_identity.with_decisions(folder.manifest, options)
        context = for_a_run(plan.context, {**plan.variables, **options.variables}, store.home)
        context.run_id, context.started_at = run_id, folder.manifest.started_at
        context.attachments = Attachments(folder, store.seal, options.partial, store)
        attempt = Attempt(plan, options, store, folder, context)
        context.loader = SideLoader(attempt)
        folder.manifest.untrusted = sorted({*folder.manifest.untrusted, *distrusted()})
        with distrusting(folder.manifest.untrusted), _recording(attempt):
            if isinstance(plan, ReplicationPlan) and plan.cdc and not options.verify:
                from clearwell.engine.changes.running import follow_log

                follow_log(attempt, plan)
            elif isinstance(plan, ReplicationPlan):
                from clearwell.engine.replication.running import replicate

                replicate(attempt, plan)
            else:
                _prepare(attempt, parent, taken_over=taken_over)
                run_and_load(attempt)
    return Run(folder, context)


@contextmanager
def _pruning(store: Store, plan: Plan) -> Iterator[None]:
    """Free the disk after a run, whether it succeeds or fails."""
    try:
        yield
    except RunFailed:
        _prune(store, plan)
        raise
    _prune(store, plan)


def _prune(store: Store, plan: Plan) -> None:
    try:
        prune(store, plan.name, plan.keep_runs)
    except Exception as error:  # the run's outcome stands, whatever becomes of older ones
        log.warning("Old checkpoints could not be pruned: %s", error)


def _prepare(attempt: Attempt, parent: RunFolder | None, *, taken_over: bool) -> None:
    """Settle what the attempt takes over, and that no other run has done its work."""
    manifest = attempt.manifest
    run_identity.record_connectors(manifest, attempt.plan)
    records.match_records(attempt)
    if manifest.attempts > 1:
        superseding.reconcile(attempt)
        if attempt.request.settle_only and attempt.pending_targets:
            raise LoadsLeft
        recovery.discard_stale_checkpoints(attempt)
    manifest.failure = None
    if taken_over or attempt.plan.main_source.name not in manifest.tables:
        manifest.read_at = datetime.now(UTC)
    if manifest.parent and (parent is None or manifest.tables):
        recovery.leave_parent(attempt)
    if parent is not None and not manifest.tables:
        recovery.copy_earlier_tables(attempt, parent)
    elif taken_over:
        note = f"Run {manifest.run_id} had stopped on this same input, so it was finished now."
        manifest.add_note(note)
    elif attempt.request.run_id is None and not (manifest.dry_run or attempt.request.full_refresh):
        unfinished_runs.take_over_same_input(attempt)


@contextmanager
def _recording(attempt: Attempt) -> Iterator[None]:
    """Mark the run as running, and leave its manifest and the ledger true however it ends."""
    folder, manifest, options = attempt.folder, attempt.manifest, attempt.request
    manifest.status, manifest.finished_at = "running", None
    manifest.attempts += 1
    manifest.definition = options.definition or manifest.definition
    manifest.directory = options.directory or str(Path.cwd())
    start = time.perf_counter()
    try:
        shutil.rmtree(folder.scratch, ignore_errors=True)
        folder.scratch.mkdir()
        _save(attempt)
        options.watcher.started(manifest.run_id)
        for observer in options.observers:
            observer.began(attempt)
        yield
        manifest.status = "succeeded"
        if manifest.attempts > 1:
            folder.clear_shared()
        mask_manifest(folder, attempt.mask)
    except NothingToDo as reason:
        manifest.status, manifest.failure = "succeeded", None
        manifest.notes.append(str(reason))
    except unfinished_runs.SameInput:
        attempt.store.delete(folder)
        raise
    except (Exception, PanicException, SystemExit) as error:
        manifest.status, manifest.failure = "failed", failure_of(error)
        manifest.failure.advice = _complete_advice(attempt, manifest.failure)
        mask_manifest(folder, attempt.mask)
        # A traceback would quote the values that the message has just lost.
        private = bool(attempt.mask) or tells_secret(error)
        log.debug("run %s failed", manifest.run_id, exc_info=not private)
        if isinstance(error, DefinitionError):
            if private:
                raise DefinitionError(
                    manifest.failure.message, code=error.code, advice=error.advice
                ) from None
            raise
        cause = error.__cause__ if isinstance(error, ClearwellError) else error
        cause = None if private else cause
        failure, run = manifest.failure, Run(folder, attempt.context)
        raise RunFailed(failure.message, run, failure.code, failure.advice) from cause
    except BaseException:
        manifest.status = "interrupted"
        raise
    finally:
        attempt.context.loader = None
        manifest.seconds += time.perf_counter() - start
        manifest.finished_at = datetime.now(UTC)
        shutil.rmtree(folder.scratch, ignore_errors=True)
        if folder.path.exists():
            try:
                _save(attempt)
            except OSError as error:  # the run then reads as interrupted, and can be resumed
                log.warning("The end of run %s could not be recorded: %s", manifest.run_id, error)
        for observer in options.observers:
            observer.ended(attempt)


def _complete_advice(attempt: Attempt, failure: Failure) -> tuple[Advice, ...]:
    """Give the failure's advice, with what the state of the run adds to it."""
    advice, manifest = list(failure.advice), attempt.manifest
    lacks_command = failure.stage == "data" and not any(way.command for way in advice)
    if lacks_command and recovery.partly_landed_sources(attempt):
        purpose = "If you correct the source, to load it into the remaining targets"
        advice.append(Advice(purpose, {"reread": True}, "resume", (manifest.run_id,)))
    return tuple(run_identity.with_choices_so_far(way, manifest, attempt.request) for way in advice)


def _save(attempt: Attempt) -> None:
    attempt.folder.save()
    attempt.store.ledger.put(attempt.manifest)
