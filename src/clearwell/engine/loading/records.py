"""Each target's record in the manifest, which must stay true of it from attempt to attempt."""

from __future__ import annotations

from clearwell.common.advice import Advice
from clearwell.common.digests import digest, location_of, same_location
from clearwell.common.errors import TargetError
from clearwell.connectors.interface.receipts import InputFingerprint
from clearwell.engine.attempt import Attempt
from clearwell.engine.feeds.table_feeds import feeds_into
from clearwell.engine.loading.status import LoadEvent, move
from clearwell.model.plan import REJECTS, TargetNode
from clearwell.runs.storage.ledger import variables_key
from clearwell.runs.storage.manifest import LoadRecord, TableRecord


def match_records(attempt: Attempt) -> None:
    """Give each target a record: the earlier attempt's, wherever the target was in the list."""
    earlier, records = list(attempt.manifest.loads), []
    for node in attempt.plan.targets:
        if same := record_for(node, earlier):
            earlier.remove(same)
        records.append(new_record(attempt, node, same))
    attempt.manifest.loads = records


def new_record(attempt: Attempt, node: TargetNode, earlier: LoadRecord | None = None) -> LoadRecord:
    """Make a target's record, which goes on from `earlier` if there is one."""
    target = node.target
    progress = ("status", "result", "seconds", "receipt_id", "advice") if earlier else ()
    record = LoadRecord(
        label=target.label,
        table=node.table,
        mode=target.mode.name,
        repeatable=target.mode.repeatable,
        guarantee=target.guarantee,
        paths=_paths(node),
        location=node.location,
        **{name: getattr(earlier, name) for name in progress},
    )
    if not (record.receipt_id or target.keeps_receipts):  # a function is called anew by each run
        record.receipt_id = attempt.manifest.run_id
    return record


def record_for(node: TargetNode, records: list[LoadRecord]) -> LoadRecord | None:
    """Find the first of `records` that is about this target."""
    described = (node.target.label, _paths(node), node.table)
    for record in records:
        if same_location(record.location, node.location) or (
            not record.location and (record.label, record.paths, record.table) == described
        ):
            return record
    return None


def _paths(node: TargetNode) -> list[str]:
    return [str(path.resolve()) for path in node.target.local_paths()]


def origin_of(attempt: Attempt, node: TargetNode) -> str:
    """Digest the origin of the source whose rows the target takes."""
    root = attempt.plan.source_of_rows((node.parent or node).table)
    return location_of(s.source.origin for s in attempt.plan.sources if s.name == root)


def given_variables_of(attempt: Attempt) -> str:
    """Digest all the variables that the run was given, its times included, but no secret."""
    return digest(variables_key(attempt.manifest.variables))[:16]


def fingerprint_of(attempt: Attempt, node: TargetNode) -> InputFingerprint:
    """Say what the target's rows are made from. Every table is finished."""
    manifest, plan, node = attempt.manifest, attempt.plan, node.parent or node
    made = [record for record in manifest.of_kind() if record.kind not in ("keys", "split")]
    lineage = made if node.table == REJECTS else attempt.lineage(node.table)
    rows = digest([[part.checksum for part in record.parts] for record in lineage])
    mixed_in = (plan.sources_of(name) for record in lineage for name in _mixed_in(attempt, record))
    sources = sorted({plan.source_of_rows(node.table)}.union(*mixed_in))
    is_planned = node in plan.targets
    return InputFingerprint(
        run_id=manifest.run_id,
        input=digest([manifest.tables[name].checksum for name in sources]) if is_planned else rows,
        rows=rows,
        origin=origin_of(attempt, node),
        variables=given_variables_of(attempt),
    )


def _mixed_in(attempt: Attempt, record: TableRecord) -> set[str]:
    """List the other tables whose rows, and not just values, a phase may have taken."""
    makers = {step.name for step in record.steps if step.added or step.renumbered}
    phase = next((node for node in attempt.plan.phases if node.name == record.name), None)
    if not (makers and phase):
        return set()
    known = list(attempt.manifest.tables)
    asked = [
        (step.name in makers, name) for step in phase.steps for name in step.tables_needed(known)
    ]
    looked_into = {name for makes, name in asked if not makes and (True, name) not in asked}
    return set(phase.needs) - looked_into


def review_landed(attempt: Attempt, node: TargetNode) -> None:
    """If an earlier attempt has landed other rows than this one has made, settle what to do."""
    manifest, record, request = attempt.manifest, attempt.record_of(node), attempt.request
    landed = record.result.fingerprint if record.status == "done" and record.result else None
    # What any other run has landed under this id stands: to ask for that is what the id is for.
    if landed is None or landed.run_id != manifest.run_id or manifest.attempts == 1:
        return
    now, feeds = fingerprint_of(attempt, node), feeds_into(attempt, node)
    if (landed.input, landed.rows) == (now.input, now.rows):
        return
    is_incremental = bool(feeds) and feeds[0].source.is_incremental
    is_same_input = landed.input == now.input
    if not is_incremental and (record.repeatable or (request.resend and not is_same_input)):
        record.receipt_id = f"{manifest.run_id}#{manifest.attempts}"
        move(attempt.folder, record, LoadEvent.REOPENED)
    elif is_incremental or is_same_input or request.reread:
        note = f"{record.label} already has these rows, as run {landed.run_id} first made them."
        manifest.add_note(note)
    else:
        run = (manifest.run_id,)
        raise TargetError(
            f"{record.label} has the rows that an earlier attempt added, and the input has changed "
            "since.",
            code="input_changed_after_append",
            advice=[
                Advice(
                    "To leave those, and load the other targets", {"reread": True}, "resume", run
                ),
                Advice("Once you have deleted those rows", {"resend": True}, "resume", run),
            ],
        )
