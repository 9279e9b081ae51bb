"""Decides what an attempt may take over from earlier ones."""

from __future__ import annotations

import copy
import shutil

from clearwell.engine.state import RunState
from clearwell.engine.verdict import has_errors, judge_phase
from clearwell.errors import DataError, PhaserError, StoreError, suggest
from clearwell.model.plan import Node, PhaseNode, Plan
from clearwell.runs.folder import RunFolder
from clearwell.runs.ledger import variables_key
from clearwell.runs.manifest import Manifest
from clearwell.runs.store import Store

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


def copy_earlier_tables(state: RunState, parent: RunFolder) -> None:
    """Take from `parent` the sources, and the phases before the one that the run starts from."""
    names = [phase.name for phase in state.plan.phases]
    before = names[: names.index(str(state.request.from_phase))]
    for node in state.plan.nodes:
        is_phase = isinstance(node, PhaseNode)
        if (is_phase and node.name not in before) or (not is_phase and not _usable(parent, node)):
            continue
        for name in _tables_of(node):
            record = copy.deepcopy(parent.record(name))
            origin = parent.folder_of(record)
            renamed = state.new_record(node, "output", None if name == node.name else name)
            record.folder, record.fingerprint = renamed.folder, renamed.fingerprint
            shutil.copytree(origin, state.folder.begin(record), dirs_exist_ok=True)
        if is_phase:
            state.restore_python_state(state.manifest.tables[node.name])
    state.manifest.notes.append(
        f"Started from {state.request.from_phase!r}, on the tables of run {parent.manifest.run_id}."
    )


def find_parent(
    store: Store, plan: Plan, phase: str, run_id: str | None, variables: str | None
) -> RunFolder:
    """The run that `--from` builds on: the one named, or the latest that has the tables for it."""
    names = [each.name for each in plan.phases]
    if phase not in names:
        raise PhaserError(f"There is no phase {phase!r} to start from. {suggest(phase, names)}")
    start = next(each for each in plan.phases if each.name == phase)
    earlier = plan.phases[: names.index(phase)]
    read = {name for each in (*earlier, start) for name in (each.input, *each.needs)}
    needed: list[Node] = [*earlier, *(source for source in plan.sources if source.name in read)]
    if run_id:
        store.find(run_id, plan.name)
    for entry in store.entries(
        _RUNS_SEARCHED, pipeline=plan.name, run_id=run_id, variables=variables, dry_run=False
    ):
        folder = store.get(plan.name, entry.run_id)
        if folder and entry.status != "running" and all(_usable(folder, node) for node in needed):
            return folder
    which = f"Run {run_id} does not have" if run_id else f"No run of {plan.name!r} has"
    raise PhaserError(
        f"{which} sound checkpoints for all that comes before {phase!r}. Run it from the start."
    )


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
