"""Tells when the sources have nothing new for a target, so that its load can be left out."""

from __future__ import annotations

from clearwell.engine.attempt import Attempt
from clearwell.engine.feeds.matching import Feed
from clearwell.engine.feeds.saved_reading import SavedReading
from clearwell.engine.feeds.state import FeedState, TableState
from clearwell.engine.feeds.table_feeds import (
    code_of,
    feeds_into,
    other_inputs_of,
    refuse_other_pipeline,
    state_of,
    stored_state,
    variables_of,
)
from clearwell.model.plan import TargetNode


def may_be_idle(attempt: Attempt) -> bool:
    """Tell whether the run is to skip what has been loaded, and was not asked to do it again."""
    options = attempt.request
    return attempt.plan.is_tracked and not (options.from_phase or options.full_refresh)


def why_idle(attempt: Attempt, node: TargetNode) -> str | None:
    """Give the reason to leave out the target's load, if there is one. All sources are read."""
    table, reasons = stored_state(attempt, node), []
    for feed in feeds_into(attempt, node):
        state = state_of(attempt, table, feed)
        record = attempt.manifest.tables[feed.source.name]
        if state and state.run_id == attempt.manifest.run_id:
            return None  # an earlier attempt's own load is for its receipt to report
        if state and state.other_inputs not in ("", other_inputs_of(attempt, feed)):
            return None
        if not feed.source.is_incremental:
            reasons.append(why_unchanged(attempt, feed, state, record.checksum))
        elif record.total("errors") or _has_news(attempt, feed):
            return None
        else:
            reasons.append(f"{record.label} has no new rows")
    return skipped([str(reason) for reason in reasons]) if all(reasons) else None


def why_unchanged(
    attempt: Attempt, feed: Feed, state: FeedState | None, checksum: str | None
) -> str | None:
    """Give the reason to skip an input that the feed last had.

    Other code loads it again, but not in an append, where that would double its rows.
    """
    if (
        state is None
        and feed.appends
        and not (attempt.request.new_feed or feed.has_anonymous_target)
    ):
        state = _last_delivery(attempt, stored_state(attempt, feed.target), feed)
    if state is None or not checksum:
        return None
    label = feed.source.source.label
    if not state.code:  # 0.1.0 stored no code, and its checksums left out the files' partitions
        checksum = checksum.partition("+")[0]
    if state.checksum == checksum and state.code in ("", code_of(attempt, feed)):
        return f"{label} is unchanged since run {state.run_id}"
    if not feed.appends or state.checksums.get(variables_of(attempt)) != checksum:
        return None
    refuse_other_pipeline(attempt, feed, state)
    if state.variables != variables_of(attempt):
        return f"{label} is unchanged since the last run with these variables"
    return (
        f"{label} is unchanged since run {state.run_id}. The pipeline's code has changed, but "
        "an append would double the rows; a full refresh loads them again with the new code"
    )


def _last_delivery(attempt: Attempt, table: TableState, feed: Feed) -> FeedState | None:
    """Find the pipeline's last input, for one that comes under a new path each time."""
    own = (feed.pipeline, feed.target.sender, variables_of(attempt))
    found = [
        state for state in table.feeds if (state.pipeline, state.input, state.variables) == own
    ]
    return found[-1] if found and feed.source.source.incremental.skip_unchanged else None


def skipped(reasons: list[str]) -> str:
    """Word what the summary says of a run or a load that was left out."""
    return f"Skipped: {', and '.join(reasons)}."


def _has_news(attempt: Attempt, feed: Feed) -> bool:
    saved = SavedReading.of(attempt.folder, feed.source.name)
    share = saved and saved.share_of(feed.target.location)
    return not share or bool(share.new_rows) or share.has_news
