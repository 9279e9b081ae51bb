"""Tells each source that its rows have landed, so that a queue can forget them."""

from __future__ import annotations

from clearwell.engine.attempt import Attempt
from clearwell.engine.feeds.saved_reading import SavedReading
from clearwell.engine.feeds.table_feeds import feeds_into, state_of, stored_state
from clearwell.engine.reading.extract import as_source_error
from clearwell.model.plan import SourceNode


def acknowledge(attempt: Attempt) -> None:
    """Give each source the state of its reading, if that has landed in every target."""
    manifest = attempt.manifest
    if manifest.dry_run or not attempt.plan.targets:
        return
    if any(record.status != "done" for record in manifest.loads):
        return
    # A load that landed before this attempt may be of an older reading, which had fewer rows.
    is_in_doubt = manifest.attempts > 1 or any(
        record.result and record.result.repeated for record in manifest.loads
    )
    if is_in_doubt:
        attempt.target_facts.clear()  # they are from before the loads
    for node in attempt.plan.sources:
        saved = SavedReading.of(attempt.folder, node.name)
        state = saved.source_state if saved else None
        if state is not None and is_in_doubt and not _is_in_every_target(attempt, node, state):
            continue  # the next run loads the rest, and acknowledges all of it
        with as_source_error(node.source, "was loaded, and could not be told so"):
            node.source.committed(state)


def _is_in_every_target(attempt: Attempt, source: SourceNode, source_state: object) -> bool:
    stored = (
        state_of(attempt, stored_state(attempt, target), feed)
        for target in attempt.plan.targets
        for feed in feeds_into(attempt, target)
        if feed.source.name == source.name
    )
    return all(state is not None and state.source_state == source_state for state in stored)
