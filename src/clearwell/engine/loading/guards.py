"""What the engine refuses of any load, so that no target loses rows or gets older ones."""

from __future__ import annotations

from dataclasses import dataclass

from clearwell.common.advice import Advice
from clearwell.common.digests import same_location
from clearwell.common.errors import DataError, TargetError
from clearwell.connectors import LoadRequest, LoadResult, Mode, Receipt
from clearwell.engine.attempt import Attempt
from clearwell.engine.feeds.state import FeedState, TableState
from clearwell.engine.feeds.table_feeds import row_owner
from clearwell.engine.loading import records
from clearwell.model.plan import REJECTS, TargetNode


@dataclass(frozen=True)
class Admitted:
    """What a target had when a load got its lock.

    Attributes:
        receipts: Its receipts.
        has_rows: Whether it had any row.
        table: The state of its other feeds.
        feed_states: The state of each of the load's own feeds.
    """

    receipts: list[Receipt]
    has_rows: bool
    table: TableState
    feed_states: list[FeedState | None]


def before_apply(
    attempt: Attempt, node: TargetNode, request: LoadRequest, admitted: Admitted
) -> None:
    """Refuse a load that the target's rows and receipts rule out."""
    target, mode = node.target, request.mode
    newer = [receipt for receipt in admitted.receipts if receipt.read_at > request.read_at]
    if newer and mode.removes_rows and not target.replace_by:
        raise _overtaken(attempt, node, newer[0])
    if mode.needs_empty_target and admitted.has_rows:
        raise has_rows_error(target.label)
    if admitted.table.children_kept_by(target.child_tables):
        _refuse_stale_children(attempt, node, admitted)
    root = attempt.manifest.tables.get(attempt.plan.root_of(node.table))
    has_cursor = attempt.plan.main_source.source.incremental.cursor is not None
    if root and root.continues_feed and admitted.has_rows and not node.parent:
        _refuse_change_behind_cursor(node, admitted, has_cursor=has_cursor)


def _refuse_change_behind_cursor(node: TargetNode, admitted: Admitted, *, has_cursor: bool) -> None:
    """Refuse an edit of the definition that would reach only the rows that are new."""
    target, options = node.target, node.target.child_tables
    fetched = options.fetched if options else ()
    written = {name for state in admitted.feed_states if state for name in state.columns}
    exposed = [
        name for name in node.left_out if has_cursor and target.naming.column(name) in written
    ]
    if options and (new := [path for path in fetched if path not in admitted.table.children]):
        problem = f"would have no rows in its new child table {options.names[new[0]]!r}"
    elif exposed:
        problem = f"would keep their values in {exposed[0]!r}, which is now left out"
    else:
        return
    raise TargetError(
        f"The rows that {target.label} has already {problem}, as a cursor reads only new ones. "
        "Nothing was loaded.",
        code="needs_full_refresh",
        advice=[Advice("To read all the rows again, once", {"full_refresh": True}, "run")],
    )


def _refuse_stale_children(attempt: Attempt, node: TargetNode, admitted: Admitted) -> None:
    """A parent must not change while some of its child tables stay as they are."""
    label, children = node.target.label, admitted.table.children_kept_by(node.target.child_tables)
    if node.target.child_tables is None and admitted.has_rows:
        raise TargetError(
            f"{label} has child tables, such as {next(iter(children.values()))!r}, which this load "
            "would leave out of date. Nothing was loaded.",
            code="has_child_tables",
            advice=[
                Advice("To load them too", {"child_tables": True}),
                Advice("To keep arrays as JSON, and delete the old children", {"child_tables": 0}),
            ],
        )
    split = attempt.child_loads.get(node.position)
    if split and not children.keys() <= split.names.keys():
        attempt.target_facts.clear()
        raise TargetError(f"Another load has given {label} a new child table.", transient=True)


def refuse_emptying(attempt: Attempt, node: TargetNode, mode: Mode, *, has_rows: bool) -> None:
    """Refuse an input with no rows, if the load would take away all of the target's."""
    if would_empty(node, mode) and has_rows:
        raise DataError(
            f"The input is empty, so mode {mode.name!r} would empty {node.target.label}.",
            code="empty_input",
            advice=[Advice("If that is meant", {"allow_empty": True})],
        )


def would_empty(node: TargetNode, mode: Mode) -> bool:
    """Tell whether an input with no rows would empty the target without its consent."""
    target = node.target
    is_allowed = target.allow_empty or node.table == REJECTS or bool(target.replace_by)
    return mode.removes_rows and not is_allowed


def after_apply(
    attempt: Attempt, node: TargetNode, request: LoadRequest, admitted: Admitted, result: LoadResult
) -> None:
    """Refuse a load for what it has turned out to change."""
    earlier = attempt.record_of(node).result
    if node.target.mode.needs_empty_target and earlier and result.deleted > earlier.inserted:
        raise has_rows_error(node.target.label)
    if result.updated or result.deleted:
        _refuse_older_data(attempt, node, request, admitted)
    if not attempt.request.allow_deletes:
        _refuse_deletes(attempt, node, request.mode, result)
        # Even a copy that changes nothing would record the table as its own, for later runs.
        is_copy = attempt.manifest.kind == "replication" and not request.mode.follows_log
        if node.spares_other_rows and (
            result.updated or result.deleted or (is_copy and admitted.has_rows)
        ):
            _refuse_changing_others(node, admitted, result)
        is_refresh = attempt.request.full_refresh and not node.target.mode.removes_rows
        if is_refresh and result.deleted:
            _refuse_deleting_others(attempt, node, admitted, result)


def _refuse_changing_others(node: TargetNode, admitted: Admitted, result: LoadResult) -> None:
    """A replication may have its source and target swapped, or share a table's name by chance."""
    table = admitted.table
    if (table.has_other_rows or table.feeds) and not node.target.knows_its_origin:
        raise TargetError(
            f"{node.target.label} has rows that did not come from this source. To make it equal "
            f"to the source would add {result.inserted:,}, change {result.updated:,} and delete "
            f"{result.deleted:,}. Nothing was loaded there.",
            code="table_has_other_rows",
            advice=[Advice("To make it a copy of this source", {"allow_deletes": True}, "run")],
        )


def _refuse_deleting_others(
    attempt: Attempt, node: TargetNode, admitted: Admitted, result: LoadResult
) -> None:
    """A full refresh may delete only from a table with no more rows than its feed put there."""
    state = next(iter(admitted.feed_states), None)
    own = state.row_counts.get(row_owner(attempt), 0) if state else 0
    before = result.deleted + result.updated + result.unchanged + result.protected
    if before > own:
        raise TargetError(
            f"A full refresh would delete {result.deleted:,} of the {before:,} rows of "
            f"{node.target.label}, and this pipeline, with these variables, is known to have put "
            f"only {own:,} there. The others may be from elsewhere. Nothing was loaded there.",
            code="refresh_deletes_other_rows",
            advice=[
                Advice(
                    "To leave only this input's rows in the table",
                    {"full_refresh": True, "allow_deletes": True},
                    "run",
                )
            ],
        )


def _refuse_older_data(
    attempt: Attempt, node: TargetNode, request: LoadRequest, admitted: Admitted
) -> None:
    """A run with other variables may load other rows, so only changing some is refused."""
    if attempt.request.partial:  # the parts of a backfill land in any order
        return
    origin = records.origin_of(attempt, node)
    for receipt in admitted.receipts:
        made_from = receipt.result.fingerprint
        same_origin = made_from is not None and same_location(made_from.origin, origin)
        is_related = same_origin or (attempt.is_retry and receipt.pipeline == request.pipeline)
        if receipt.read_at > request.read_at and is_related:
            raise _overtaken(attempt, node, receipt)


def _refuse_deletes(attempt: Attempt, node: TargetNode, mode: Mode, result: LoadResult) -> None:
    target = node.target
    removed = result.deleted or result.replaced
    before = removed + result.updated + result.unchanged + result.protected
    # A replace takes away every row, so what counts is by how many the target shrinks.
    lost = removed if mode.needs_key else removed - result.inserted
    root = attempt.plan.source_of_rows(node.table)
    is_swapped = any(source.name == root and source.is_swapped for source in attempt.plan.sources)
    if target.max_deleted and lost > 0 and target.max_deleted.is_exceeded(lost, before):
        why = f"and max_deleted allows {target.max_deleted}"
    elif is_swapped and 2 * lost > before and not (target.replace_by or node.table == REJECTS):
        why = "and its source was swapped for this run"
    else:
        return
    raise TargetError(
        f"Mode {mode.name!r} would take away {lost:,} of the {before:,} rows of {target.label}, "
        f"{why}. Nothing was loaded there.",
        code="too_many_deletes",
        advice=[Advice("If this input is all of the data", {"allow_deletes": True}, "run")],
    )


def _overtaken(attempt: Attempt, node: TargetNode, newer: Receipt) -> TargetError:
    return TargetError(
        f"{node.target.label} has since been loaded with newer data, by run {newer.run_id}.",
        code="newer_data_landed",
        advice=[
            Advice("To load what the source has now", command="run"),
            Advice(
                "To have this run read it", {"reread": True}, "resume", (attempt.manifest.run_id,)
            ),
        ],
    )


def has_rows_error(label: str) -> TargetError:
    """Make the error for a target that has rows, and whose mode needs an empty one."""
    return TargetError(
        f"{label} already has rows. Say what to do with them: mode='append' or "
        "'replace', or a key= for 'upsert' or 'sync'.",
        code="target_has_rows",
    )
