"""Decides what an attempt may take over from earlier ones."""

from __future__ import annotations

import copy
import shutil

from clearwell.engine import incremental
from clearwell.engine.flow import read_sources
from clearwell.engine.request import Request
from clearwell.engine.state import RunState
from clearwell.engine.verdict import has_errors, judge_phase
from clearwell.errors import DataError, PhaserError, StoreError, suggest
from clearwell.model.plan import Node, PhaseNode, Plan
from clearwell.model.user_code.fingerprint import origin
from clearwell.runs.storage.folder import RunFolder
from clearwell.runs.storage.ledger import variables_key
from clearwell.runs.storage.manifest import Manifest
from clearwell.runs.storage.store import Store

_RUNS_SEARCHED = 50


def keep_what_holds(state: RunState) -> None:
    """Discard the tables of an earlier attempt that must be made again."""
    folder, manifest = state.folder, state.manifest
    kept: set[str] = set()
    unbroken = True  # phases share variables, so one that is made again takes all later ones along
    for node in () if _failed_on_data(manifest) else state.plan.nodes:
        record = manifest.tables.get(node.name)
        same_code = record is not None and record.fingerprint == state.fingerprints[node.name]
        if isinstance(node, PhaseNode):
            unbroken = unbroken and same_code and _take_up(state, node)
            kept |= {node.name, *node.outputs} if unbroken else set()
        elif record and same_code:
            whole = _usable(folder, node)
            unbroken = unbroken and whole
            kept |= {node.name} if whole or not record.complete else set()  # it may have a bookmark
        else:
            unbroken = False
    for name in set(manifest.tables) - kept:
        folder.discard(name)
    _review_loads(state)


def _review_loads(state: RunState) -> None:
    """Have a target loaded again, where that is safe, if its table is to be made again."""
    manifest = state.manifest
    for load in manifest.loads:
        if load.status != "done" or state.is_complete(load.table):
            continue
        # A tracked source would not give again the rows that the target already has.
        if load.guarantee == "idempotent" and not incremental.is_tracked(state):
            load.status, load.result = "pending", None
        elif load.result and not load.result.repeated:
            note = f"{load.label} keeps the rows of an earlier attempt, and is not loaded again."
            manifest.notes += [] if note in manifest.notes else [note]


def copy_earlier_tables(state: RunState, parent: RunFolder) -> None:
    """Take from `parent` the sources, and the phases before the one that the run starts from."""
    manifest, start = state.manifest, str(state.request.from_phase)
    manifest.parent, manifest.read_at = parent.manifest.run_id, parent.manifest.read_at
    manifest.append_id = _append_id(state.store, parent.manifest)
    manifest.notes = [f"Started from {start!r}, on the tables of run {manifest.parent}."]
    names = [phase.name for phase in state.plan.phases]
    before = names[: names.index(start)]
    changed = []
    for node in state.plan.nodes:
        if isinstance(node, PhaseNode):
            if node.name not in before:
                continue
            if parent.record(node.name).fingerprint != state.fingerprints[node.name]:
                changed.append(node.name)
        elif not _usable(parent, node) or parent.record(node.name).origin != origin(node):
            continue
        for name in _tables_of(node):
            record = copy.deepcopy(parent.record(name))
            folder = parent.folder_of(record)
            renamed = state.new_record(node, "output", None if name == node.name else name)
            record.folder, record.fingerprint = renamed.folder, renamed.fingerprint
            shutil.copytree(folder, state.folder.begin(record), dirs_exist_ok=True)
        if isinstance(node, PhaseNode):
            state.restore_python_state(manifest.tables[node.name])
    if changed:
        manifest.notes.append(
            f"Phase {changed[0]!r}, or something that it uses, has changed since. "
            "It was not run again."
        )


def _append_id(store: Store, parent: Manifest) -> str:
    """That of `parent`, or of a rerun that has since loaded its input in its place."""
    if not any(load.status == "done" for load in parent.loads):
        for other in later_reruns(store, parent):
            if inputs(parent) and inputs(parent).items() <= inputs(other).items():
                return other.append_id
    return parent.append_id


def leave_parent(state: RunState) -> None:
    """A `--from` run that reads its sources again shares its appends only if it finds the same."""
    manifest, plan = state.manifest, state.plan
    main = plan.root_of(plan.last_table)
    if state.is_complete(main):
        return
    parent = state.store.get(plan.name, str(manifest.parent))
    before = inputs(parent.manifest) if parent else {}
    read_sources(state)
    if main in before and before[main] != inputs(manifest).get(main):
        manifest.append_id = manifest.run_id
        for load in manifest.loads:
            if load.result and load.result.repeated:  # it was the parent's rows that had landed
                load.status, load.result = "pending", None
    manifest.parent, manifest.notes = None, []


def find_parent(store: Store, plan: Plan, request: Request, variables: str | None) -> RunFolder:
    """The run that `--from` builds on: the one named, or the latest.

    An older run never stands in for the latest unasked, as it may have read other data.
    """
    phase, names = str(request.from_phase), [each.name for each in plan.phases]
    if phase not in names:
        raise PhaserError(f"There is no phase {phase!r} to start from. {suggest(phase, names)}")
    if request.from_run:
        parent = store.find(request.from_run, plan.name)
    else:
        parent = _latest_with_tables(store, plan.name, variables, request.run_id)
    *earlier, start = plan.phases[: names.index(phase) + 1]
    read = {start.input, *(name for each in earlier for name in (each.input, *each.needs))}
    sources = [source for source in plan.sources if source.name in read]
    needed: list[Node] = [*earlier, *sources]
    run, advice = parent.manifest.run_id, "Run from the start, or name another run with --run."
    (entry,) = store.entries(pipeline=plan.name, run_id=run)
    if parent.manifest.dry_run or entry.status == "running":
        what = "a dry run" if parent.manifest.dry_run else "still running"
        raise PhaserError(f"Run {run} is {what}. {advice}")
    if lacking := next((node for node in needed if not _usable(parent, node)), None):
        raise PhaserError(
            f"Run {run} has no sound checkpoint of {lacking.name!r}, which comes before "
            f"{phase!r}. {advice}"
        )
    for node in sources:
        if (record := parent.record(node.name)).origin != origin(node):
            raise PhaserError(
                f"Run {run} read {record.label}, from another place or with other options than "
                f"this run's {node.source.label}. {advice}"
            )
    return parent


def _latest_with_tables(
    store: Store, pipeline: str, variables: str | None, own_id: str | None
) -> RunFolder:
    """The latest run, other than those that read nothing or found nothing to do."""
    for entry in store.entries(
        _RUNS_SEARCHED, pipeline=pipeline, variables=variables, dry_run=False
    ):
        folder = store.get(pipeline, entry.run_id)
        if folder and entry.run_id != own_id and entry.status != "running":
            kinds = ("phase",) if entry.status == "succeeded" else ()
            if folder.manifest.of_kind(*kinds):
                return folder
    raise PhaserError(f"No run of {pipeline!r} has checkpoints to start from. Run from the start.")


def dead_runs(store: Store, manifest: Manifest) -> list[Manifest]:
    """Unfinished runs like this one whose load may have landed, newest first."""
    found = [*_runs_like(store, manifest, "interrupted"), *_runs_like(store, manifest, "failed")]
    return sorted(filter(_may_have_landed, found), key=lambda each: each.started_at, reverse=True)


def later_reruns(store: Store, manifest: Manifest) -> list[Manifest]:
    """Plain reruns that have succeeded since this run stopped, and may have done its work."""
    others = _runs_like(store, manifest, "succeeded")
    return [other for other in others if not other.named and other.read_at > manifest.started_at]


def _runs_like(store: Store, manifest: Manifest, status: str) -> list[Manifest]:
    entries = store.entries(
        _RUNS_SEARCHED,
        pipeline=manifest.pipeline,
        variables=variables_key(manifest.variables),
        status=status,
        dry_run=False,
    )
    return [
        folder.manifest for each in entries if (folder := store.get(each.pipeline, each.run_id))
    ]


def _may_have_landed(manifest: Manifest) -> bool:
    # A load that was under way when the data failed the run has been rolled back.
    landed = ("done",) if _failed_on_data(manifest) else ("done", "started")
    return bool(inputs(manifest)) and any(load.status in landed for load in manifest.loads)


def _failed_on_data(manifest: Manifest) -> bool:
    return manifest.failure is not None and manifest.failure.stage in ("data", "definition")


def inputs(manifest: Manifest) -> dict[str, str | None]:
    """The checksum of each source, or nothing unless all that were begun were read to the end."""
    sources = manifest.of_kind("source")
    return (
        {each.name: each.checksum for each in sources}
        if all(each.complete for each in sources)
        else {}
    )


def _take_up(state: RunState, phase: PhaseNode) -> bool:
    if not _usable(state.folder, phase):
        return False
    try:
        judge_phase(state, phase)  # the attempt may have died between saving and judging it
        state.restore_python_state(state.manifest.tables[phase.name])
    except (DataError, StoreError):
        return False
    return True


def _usable(folder: RunFolder, node: Node) -> bool:
    records = [folder.manifest.tables.get(name) for name in _tables_of(node)]
    return all(
        record is not None
        and record.complete
        and not (record.pruned or has_errors(record))
        and folder.checkpoint(record.name).intact()
        for record in records
    )


def _tables_of(node: Node) -> list[str]:
    return [node.name, *(node.outputs if isinstance(node, PhaseNode) else ())]
