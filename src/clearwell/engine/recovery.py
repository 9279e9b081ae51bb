"""Decides what an attempt may take over from earlier ones."""

from __future__ import annotations

import copy
import shutil

from clearwell.common.advice import Advice
from clearwell.common.errors import DataError, DefinitionError, StoreError, TargetError, suggest
from clearwell.engine.attempt import Attempt
from clearwell.engine.failure_checks import has_errors, judge_phase
from clearwell.engine.feeds.saved_reading import SavedReading
from clearwell.engine.feeds.table_feeds import feeds_into, state_of, stored_state
from clearwell.engine.fingerprints import origin
from clearwell.engine.flow import read_sources
from clearwell.engine.loading.status import LoadEvent, move
from clearwell.engine.loading.unfinished_runs import ways_to_finish
from clearwell.engine.reading.extract import read_source
from clearwell.engine.run_options import RunOptions
from clearwell.model.plan import Node, PhaseNode, Plan, SourceNode
from clearwell.runs.masking import record_declarations
from clearwell.runs.storage.folder import RunFolder
from clearwell.runs.storage.manifest import Manifest, TableRecord
from clearwell.runs.storage.store import Store

_RUNS_SEARCHED = 50


def discard_stale_checkpoints(attempt: Attempt) -> None:
    """Discard the tables of an earlier attempt that must be made again."""
    folder, manifest, request = attempt.folder, attempt.manifest, attempt.request
    afresh = request.reread or (manifest.failed_on_data and not request.use_saved)
    stale = set() if afresh else _stale_sources(attempt)
    kept = _sources_to_keep(attempt) if afresh and not (request.reread or request.resend) else set()
    unbroken = True  # phases share variables, so one that is made again takes all later ones along
    for node in () if afresh else attempt.plan.nodes:
        record = manifest.tables.get(node.name)
        same_code = record is not None and _has_same_definition(attempt, node, record)
        if isinstance(node, PhaseNode):
            unbroken = unbroken and same_code and _restore_phase(attempt, node)
            kept |= {node.name, *node.outputs} if unbroken else set()
        elif record and same_code and node.name not in stale:
            whole = _usable(folder, node)
            unbroken = unbroken and whole
            kept |= {node.name} if whole or not record.complete else set()  # it may have a bookmark
        else:
            unbroken = False
    for name in set(manifest.tables) - kept:
        folder.discard(name)


def _sources_to_keep(attempt: Attempt) -> set[str]:
    """Name the sources that a partly landed run does not read again, though it failed on its data.

    Their saved rows may be all that is left of what some targets have had and others have not.
    """
    kept, run_id = set(), attempt.manifest.run_id
    for node in partly_landed_sources(attempt):
        record = attempt.manifest.tables[node.name]
        if not (_has_same_definition(attempt, node, record) and _usable(attempt.folder, node)):
            continue
        if node.source.current_checksum() not in (None, record.checksum):
            advice = ways_to_finish(run_id)
            if not node.is_incremental:
                purpose = "To append it all, once you have deleted the rows that landed"
                advice.append(Advice(purpose, {"resend": True}, "resume", (run_id,)))
            # As an error of the data, it leaves the next attempt with the same question.
            raise DataError(
                f"Run {run_id} has loaded {record.label} into some of its targets, and the input "
                "has changed since. Nothing more was loaded.",
                code="input_changed_after_append",
                advice=advice,
            )
        if not node.is_incremental:
            kept.add(node.name)
    return kept


def partly_landed_sources(attempt: Attempt) -> list[SourceNode]:
    """List the saved sources whose load cannot be repeated in one target, while another waits."""
    plan, loads = attempt.plan, attempt.manifest.loads
    if not any(load.is_open for load in loads):
        return []
    landed = [
        (plan.source_of_rows(node.table), load)
        for node, load in zip(plan.targets, loads, strict=False)
        if load.status == "done" and load.result and load.result.fingerprint
    ]
    return [
        node
        for node in plan.sources
        if attempt.is_complete(node.name)
        and any(
            name == node.name and (node.is_incremental or not load.repeatable)
            for name, load in landed
        )
    ]


def _has_same_definition(attempt: Attempt, node: Node, record: TableRecord) -> bool:
    if isinstance(node, SourceNode) and not record.fingerprint:  # from an earlier release
        return record.label == node.source.label
    return record.fingerprint == attempt.fingerprints[node.name]


def _stale_sources(attempt: Attempt) -> set[str]:
    """Name the sources whose saved rows must not be loaded."""
    sources = [node for node in attempt.plan.sources if attempt.is_complete(node.name)]
    stale = {node.name for node in sources if _feed_has_moved(attempt, node)}
    sources = [node for node in sources if node.name not in stale]
    has_landed = any(record.status == "done" for record in attempt.manifest.all_loads)
    if not (has_landed or attempt.request.use_saved):
        stale |= {node.name for node in sources if _has_changed(attempt, node)}
    for group in attempt.plan.snapshot_groups:
        if any(node.name in stale or not _usable(attempt.folder, node) for node in group):
            stale |= {node.name for node in group}
    return stale


def _feed_has_moved(attempt: Attempt, node: SourceNode) -> bool:
    """Tell whether a target that is still to be loaded needs other rows than were read for it."""
    if not node.is_incremental or not _usable(attempt.folder, node):
        return False
    saved = SavedReading.of(attempt.folder, node.name)
    for target in attempt.pending_targets:
        for feed in feeds_into(attempt, target):
            if feed.source is node and not (saved and saved.is_corrections):
                held = state_of(attempt, stored_state(attempt, target), feed)
                share = saved and saved.share_of(target.location)
                if not share or share.version != (held.version if held else None):
                    return True
    return False


def _has_changed(attempt: Attempt, node: SourceNode) -> bool:
    """Tell whether the input is no longer the saved one. For an append, the user must decide."""
    manifest, record = attempt.manifest, attempt.manifest.tables[node.name]
    if not _has_same_definition(attempt, node, record):
        return True
    if node.source.current_checksum() in (None, record.checksum):
        return False
    for target in attempt.pending_targets if record.rows else ():
        is_its = attempt.plan.root_of(target.table) == node.name
        if is_its and not target.target.mode.repeatable and _usable(attempt.folder, node):
            run = (manifest.run_id,)
            raise TargetError(
                f"{record.label} has changed since this run read it, and its rows have not been "
                f"appended to {target.target.label}. Nothing was loaded.",
                code="input_changed",
                advice=[
                    Advice("If the new file corrects the old", {"reread": True}, "resume", run),
                    Advice(
                        "If it is the next delivery, to append the saved rows before a new run",
                        {"use_saved": True},
                        "resume",
                        run,
                    ),
                ],
            )
    return True


def copy_earlier_tables(attempt: Attempt, parent: RunFolder) -> None:
    """Take from `parent` the sources, and the phases before the one that the run starts from."""
    manifest, start = attempt.manifest, str(attempt.request.from_phase)
    manifest.parent, manifest.read_at = parent.manifest.run_id, parent.manifest.read_at
    manifest.notes = [f"Started from {start!r}, on the tables of run {manifest.parent}."]
    # The copied tables hold the parent's values, whatever the pipeline now declares of them.
    attempt.mask = record_declarations(manifest, attempt.plan, parent.manifest.sensitive)
    _share_receipts(manifest, parent.manifest)
    names = [phase.name for phase in attempt.plan.phases]
    before = names[: names.index(start)]
    earlier = attempt.plan.phases[: len(before)]
    changed = []
    for node in attempt.plan.nodes:
        if isinstance(node, PhaseNode):
            if node.name not in before:
                continue
            if parent.record(node.name).fingerprint != attempt.fingerprints[node.name]:
                changed.append(node.name)
        elif not _usable(parent, node) or not _was_read_from(parent.record(node.name), node):
            continue
        elif _reads_again(attempt, node, start):
            read_source(attempt, node)
            if manifest.tables[node.name].checksum != parent.record(node.name).checksum:
                changed += [phase.name for phase in earlier if node.name in phase.needs]
            continue
        for name in _tables_of(node):
            record = copy.deepcopy(parent.record(name))
            folder = parent.folder_of(record)
            renamed = attempt.new_record(node, "output", None if name == node.name else name)
            record.folder, record.fingerprint = renamed.folder, renamed.fingerprint
            shutil.copytree(folder, attempt.folder.begin(record), dirs_exist_ok=True)
        if isinstance(node, PhaseNode):
            attempt.restore_python_state(manifest.tables[node.name])
    if changed:
        manifest.notes.append(
            f"Phase {changed[0]!r}, or something that it uses, has changed since. "
            "It was not run again."
        )


def _share_receipts(manifest: Manifest, parent: Manifest) -> None:
    """The parent's append may have landed under the id of a run that it was finishing."""
    for load in parent.loads:
        for own in manifest.loads:
            is_shared = load.receipt_id not in ("", parent.run_id) and not own.repeatable
            if is_shared and (own.label, own.paths) == (load.label, load.paths):
                own.receipt_id = load.receipt_id


def _reads_again(attempt: Attempt, node: SourceNode, start: str) -> bool:
    """Whether the source is only looked into, and by a phase that runs: it may have been edited."""
    phases = attempt.plan.phases
    running = phases[[phase.name for phase in phases].index(start) :]
    return (
        any(node.name in phase.needs for phase in running)
        and not any(phase.input == node.name for phase in phases)
        and not node.is_incremental
    )


def _was_read_from(record: TableRecord, node: SourceNode) -> bool:
    if not record.origin:  # from an earlier release
        return record.label == node.source.label and not node.is_incremental
    return record.origin == origin(node)


def leave_parent(attempt: Attempt) -> None:
    """A `--from` run that reads its sources again shares its appends only if it finds the same."""
    manifest, plan = attempt.manifest, attempt.plan
    main = plan.root_of(plan.last_table)
    if attempt.is_complete(main):
        return
    parent = attempt.store.get(plan.name, str(manifest.parent))
    before = parent.manifest.inputs if parent else {}
    read_sources(attempt)
    if main in before and before[main] != manifest.inputs.get(main):
        manifest.append_id = manifest.run_id
        for load in manifest.loads:
            if load.status == "done" and load.result and load.result.repeated:  # the parent's
                move(attempt.folder, load, LoadEvent.REOPENED)
            if load.status == "pending":
                load.result, load.receipt_id = None, ""
    manifest.parent, manifest.notes = None, []


def find_parent(store: Store, plan: Plan, request: RunOptions, variables: str | None) -> RunFolder:
    """The run that `--from` builds on: the one named, or the latest.

    An older run never stands in for the latest unasked, as it may have read other data.
    """
    phase, names = str(request.from_phase), [node.name for node in plan.phases]
    if phase not in names:
        raise DefinitionError(f"There is no phase {phase!r} to start from. {suggest(phase, names)}")
    if request.from_run:
        parent = store.find(request.from_run, plan.name)
    else:
        parent = _latest_with_tables(store, plan.name, variables, request.run_id)
    *earlier, start = plan.phases[: names.index(phase) + 1]
    read = {start.input, *(name for node in earlier for name in (node.input, *node.needs))}
    sources = [source for source in plan.sources if source.name in read]
    needed: list[Node] = [*earlier, *sources]
    run, advice = parent.manifest.run_id, "Run from the start, or name another run with --run."
    (entry,) = store.entries(pipeline=plan.name, run_id=run)
    if parent.manifest.dry_run or entry.status == "running":
        what = "a dry run" if parent.manifest.dry_run else "still running"
        raise DefinitionError(f"Run {run} is {what}. {advice}")
    if lacking := next((node for node in needed if not _usable(parent, node)), None):
        raise DefinitionError(
            f"Run {run} has no intact checkpoint of {lacking.name!r}, which comes before "
            f"{phase!r}. {advice}"
        )
    for node in sources:
        if not _was_read_from(record := parent.record(node.name), node):
            raise DefinitionError(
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
    raise DefinitionError(
        f"No run of {pipeline!r} has checkpoints to start from. Run from the start."
    )


def _restore_phase(attempt: Attempt, phase: PhaseNode) -> bool:
    if not _usable(attempt.folder, phase):
        return False
    try:
        judge_phase(attempt, phase)  # the attempt may have died between saving and judging it
        attempt.restore_python_state(attempt.manifest.tables[phase.name])
    except (DataError, StoreError):
        return False
    return True


def _usable(folder: RunFolder, node: Node) -> bool:
    records = [folder.manifest.tables.get(name) for name in _tables_of(node)]
    return all(
        record is not None
        and record.complete
        and not (record.pruned or has_errors(record))
        and folder.intact(record.name)
        for record in records
    )


def _tables_of(node: Node) -> list[str]:
    return [node.name, *(node.outputs if isinstance(node, PhaseNode) else ())]
