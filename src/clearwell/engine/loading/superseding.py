"""What a target's receipts say of a load: that it has landed, or that a later run has."""

from __future__ import annotations

from collections.abc import Sequence

import msgspec

from clearwell.common.advice import Advice
from clearwell.common.digests import same_location
from clearwell.common.errors import DefinitionError
from clearwell.connectors import LoadResult, Receipt
from clearwell.engine.attempt import Attempt, NothingToDo
from clearwell.engine.loading import records
from clearwell.engine.loading.status import LoadEvent, move
from clearwell.engine.sessions import inspect_target
from clearwell.model.plan import TargetNode


def reconcile(attempt: Attempt) -> None:
    """Bring the records of a retry into line with the receipts, which overrule them.

    Raises:
        NothingToDo: If a later run has loaded every target that this one has not.
    """
    for node in attempt.plan.targets:
        record = attempt.record_of(node)
        if record.status == "superseded" and attempt.request.use_saved and not record.repeatable:
            move(attempt.folder, record, LoadEvent.REOPENED)
    for node in attempt.pending_targets:
        record, receipts = attempt.record_of(node), inspect_target(attempt, node).receipts
        is_sure = node.target.guarantee == "transactional"
        if (
            not settle_by_receipts(attempt, node, receipts)
            and record.status == "started"
            and is_sure
        ):
            move(attempt.folder, record, LoadEvent.NOT_LANDED)
    for nodes in attempt.plan.transactions:
        supersede_together(attempt, nodes)
    if attempt.pending_targets or not attempt.plan.targets:
        return
    if any(record.status == "superseded" for record in attempt.manifest.loads):
        raise NothingToDo("A later run has superseded this one, so nothing was loaded.")
    if any(table.pruned for table in attempt.manifest.tables.values()):
        raise NothingToDo("Every load had landed before this run stopped.")


def settle_by_receipts(attempt: Attempt, node: TargetNode, receipts: Sequence[Receipt]) -> bool:
    """Close the load if it has landed or been superseded, and tell whether it has."""
    manifest, record = attempt.manifest, attempt.record_of(node)
    pipeline, receipt_id = manifest.pipeline + node.sender, manifest.receipt_id(record)
    own = [receipt for receipt in receipts if receipt.pipeline == pipeline]
    if landed := next((receipt for receipt in own if receipt.run_id == receipt_id), None):
        _refuse_other_origin(attempt, node, landed)
        result = msgspec.structs.replace(landed.result, repeated=True)
        move(attempt.folder, record, LoadEvent.RECEIPT_FOUND, result)
        return True
    if node.parent:  # a child table is superseded only with its parent
        return False
    # Two runs that overlap each append their own reading, as they would one after the other.
    if not record.repeatable and (attempt.request.use_saved or not attempt.is_retry):
        return False
    later = (receipt for receipt in own if _is_later_run(attempt, node, receipt))
    if newest := max(later, key=lambda receipt: receipt.read_at, default=None):
        made_from = newest.result.fingerprint
        supersede(attempt, node, made_from.run_id if made_from else newest.run_id)
    return newest is not None


def supersede(attempt: Attempt, node: TargetNode, later_run: str) -> None:
    """Close the load without rows, as `later_run` has landed newer ones."""
    _close(attempt, node, [f"run {later_run} has since loaded it from a later reading"])


def _close(attempt: Attempt, node: TargetNode, notes: list[str]) -> None:
    record = attempt.record_of(node)
    has_saved_rows = all(attempt.is_complete(source.name) for source in attempt.plan.sources)
    is_incremental = any(source.is_incremental for source in attempt.plan.sources)
    if has_saved_rows and not record.repeatable and not is_incremental:
        purpose = "To append this run's saved rows even so"
        advice = Advice(purpose, {"use_saved": True}, "resume", (attempt.manifest.run_id,))
        record.advice = [advice]
    move(attempt.folder, record, LoadEvent.SUPERSEDED, LoadResult(notes=notes))


def supersede_together(attempt: Attempt, nodes: Sequence[TargetNode]) -> None:
    """If one load of a transaction is superseded, close the others too: they land all or none."""
    outcomes = (attempt.record_of(node) for node in nodes)
    first = next((record for record in outcomes if record.status == "superseded"), None)
    if first is None or attempt.request.use_saved:
        return
    for node in nodes:
        if attempt.record_of(node).is_open:
            _close(attempt, node, first.result.notes if first.result else [])


def _is_later_run(attempt: Attempt, node: TargetNode, receipt: Receipt) -> bool:
    """Tell whether the receipt is of a later reading of the same sources and variables."""
    manifest, made_from = attempt.manifest, receipt.result.fingerprint
    if made_from is None or receipt.read_at <= manifest.read_at:
        return False
    if not made_from.variables:  # an older receipt, for which only its run's folder can tell
        other = attempt.store.get(manifest.pipeline, made_from.run_id)
        return other is not None and other.manifest.variables == manifest.variables
    same_origin = same_location(made_from.origin, records.origin_of(attempt, node))
    return same_origin and made_from.variables == records.given_variables_of(attempt)


def _refuse_other_origin(attempt: Attempt, node: TargetNode, landed: Receipt) -> None:
    """The run's folder is lost, or is another's, and its id has been used for another source."""
    manifest, made_from = attempt.manifest, landed.result.fingerprint
    if manifest.attempts > 1 or made_from is None or made_from.run_id != manifest.run_id:
        return
    if made_from.origin and not same_location(made_from.origin, records.origin_of(attempt, node)):
        raise DefinitionError(
            f"Run {manifest.run_id} of {manifest.pipeline!r} has loaded {node.target.label} from "
            "another source. Give this one another run id.",
            code="run_id_reused",
        )
