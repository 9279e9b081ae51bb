"""Keeps a source's own state from moving past rejected rows, where reading again is harmless."""

from __future__ import annotations

from clearwell.common.wording import plural
from clearwell.connectors import Source
from clearwell.engine.attempt import Attempt
from clearwell.engine.feeds.matching import Feed
from clearwell.model.plan import SourceNode, TargetNode, keys_table
from clearwell.user_code.inspection import overrides


def holds_back(attempt: Attempt, source: SourceNode) -> bool:
    """Tell whether the source's state stays as it was, so that the next run has its rejects again.

    Sources that are read together may share a state, so all of them stay or none. That cannot be
    if an append would double the other rows, or if a source is told that it may forget them.
    """
    plan = attempt.plan
    group = next((group for group in plan.snapshot_groups if source in group), [source])
    stateful = [node for node in group if node.source.stateful]
    if any(
        node.source.incremental.cursor is not None or overrides(node.source, Source, "committed")
        for node in stateful
    ):
        return False
    names = {node.name for node in stateful}
    targets = [node for node in plan.targets if plan.root_of(node.table) in names]
    are_repeatable = all(node.target.mode.repeatable for node in targets)
    return are_repeatable and any(_rejected_before(attempt, node) for node in targets)


def notes(attempt: Attempt, feed: Feed) -> list[str]:
    """Say what becomes of the rejected rows of a source that has its own state."""
    count = _rejected_before(attempt, feed.target)
    if not count or attempt.plan.root_of(feed.target.table) != feed.source.name:
        return []
    rows = plural(count, "rejected row")
    if holds_back(attempt, feed.source):
        return [f"the source's state stays where it was, until a run can load its {rows}"]
    return [
        f"the source's state moves past {rows}, which no later run will read again; "
        "`clearwell rejects` saves such rows"
    ]


def _rejected_before(attempt: Attempt, target: TargetNode) -> int:
    tables, keys = attempt.manifest.tables, keys_table(target.position)
    last = keys if keys in tables else target.table
    return sum(record.total("dropped") for record in attempt.lineage(last)) if last in tables else 0
