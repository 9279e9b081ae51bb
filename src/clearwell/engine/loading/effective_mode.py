"""The mode that a load is given, which in a few cases is not the one that its target names."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from clearwell.common.advice import Advice
from clearwell.common.errors import TargetError
from clearwell.connectors import APPEND, REPLACE, SYNC, UPSERT, Mode, Target
from clearwell.engine.attempt import Attempt
from clearwell.engine.feeds import legacy
from clearwell.engine.feeds.table_feeds import feeds_into, state_of, stored_state
from clearwell.model.plan import REJECTS, TargetNode


def effective_mode(attempt: Attempt, node: TargetNode) -> Mode:
    """Choose the mode for this load. Raises `TargetError` if the target's would lose rows."""
    target, mode = node.target, node.target.mode
    if node.parent:  # which of its rows are replaced follows from its parent's mode
        return mode
    if attempt.request.full_refresh and node.table != REJECTS and not mode.removes_rows:
        return _refreshing(attempt, node)
    adding = UPSERT if target.key else APPEND
    rewrites = mode.needs_empty_target or (mode.removes_rows and not mode.keeps_versions)
    if attempt.request.add_rows and rewrites and adding in target.modes:
        return adding
    if mode.needs_empty_target and attempt.record_of(node).result:
        return REPLACE  # the rows that it has are from this run's earlier attempt
    if not mode.removes_rows or not (why := why_partial(attempt, node)):
        return mode
    if mode.keeps_versions:
        return replace(mode, removes_rows=False)
    if target.replace_by and not attempt.has_corrections:
        return mode
    advice = [Advice("To add these rows to the others", {"add_rows": True}, "run")]
    can_add = attempt.has_corrections and adding in target.modes
    raise partial_input_error(target, why, advice if can_add else ())


def partial_input_error(target: Target, why: str, advice: Sequence[Advice] = ()) -> TargetError:
    """Make the error for a mode that removes rows, and an input that is known to be partial."""
    return TargetError(
        f"Mode {target.mode.name!r} would remove the other rows of {target.label}, "
        f"and this input is only a part: {why}. Use mode 'append' or 'upsert'.",
        code="partial_input",
        advice=advice,
    )


def why_partial(attempt: Attempt, node: TargetNode) -> str | None:
    """Give the reason why the target's rows are only a part of the data, if that is known."""
    request = attempt.request
    # A target that the run's variables name belongs to that one part.
    if request.partial and not request.variables.keys() & node.variables:
        return request.partial
    root = attempt.manifest.tables.get(attempt.plan.root_of(node.table))
    return root.partial if root else None


def _refreshing(attempt: Attempt, node: TargetNode) -> Mode:
    """A full refresh also removes the feed's old rows, which takes a table that has no others."""
    target, mode, table = node.target, node.target.mode, stored_state(attempt, node)
    feeds = feeds_into(attempt, node)
    for feed in feeds:
        state_of(attempt, table, feed)
    is_shared = bool(table.feeds or table.has_other_rows or attempt.request.partial)
    is_shared |= bool(legacy.unclaimed_cursors(table))
    is_shared |= any(feed.source.feed.spans_addresses for feed in feeds)
    removing = SYNC if mode.needs_key else REPLACE
    if not is_shared and removing in target.modes:
        return removing
    if mode.repeatable or not target.keeps_receipts or not (table.has_rows or table.has_other_rows):
        return mode
    raise TargetError(
        f"A full refresh would double the rows of {target.label}, which may also have rows from "
        "elsewhere, so that those of this feed cannot be taken out. Empty the table, and every "
        "feed starts afresh.",
        code="shared_table",
        advice=[
            Advice(
                "Or delete this feed's rows, and to have it read them again",
                command="state reset",
                arguments=("PIPELINE_FILE",),
            )
        ],
    )
