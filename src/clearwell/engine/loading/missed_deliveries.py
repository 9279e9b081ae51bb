"""Stops a new run from moving a target's cursor past rows that only an unfinished run still has.

A target that such a run did not reach normally catches up from the source. It cannot if the source
is a file that the next delivery has overwritten.
"""

from __future__ import annotations

import polars as pl

from clearwell.common.advice import Advice
from clearwell.common.errors import TargetError
from clearwell.common.wording import plural
from clearwell.engine.attempt import Attempt
from clearwell.engine.feeds.cursor_filter import hashes_of
from clearwell.engine.feeds.cursor_values import CursorValues
from clearwell.engine.feeds.matching import Feed
from clearwell.engine.feeds.saved_reading import SavedReading
from clearwell.engine.feeds.table_feeds import feeds_into, state_of, stored_state
from clearwell.engine.loading import records, unfinished_runs
from clearwell.runs.storage.folder import RunFolder
from clearwell.tables.identity import ID


def refuse_missed_delivery(attempt: Attempt) -> None:
    """Raise if a target lacks rows that another has had, and that the source no longer gives."""
    request, manifest = attempt.request, attempt.manifest
    is_exempt = request.resend or request.full_refresh or manifest.dry_run or manifest.parent
    feeds = [
        feed
        for node in attempt.pending_targets
        for feed in feeds_into(attempt, node)
        if feed.source.source.incremental.cursor is not None
    ]
    if is_exempt or not feeds or len(attempt.plan.targets) < 2 or attempt.has_corrections:
        return
    for run in unfinished_runs.unfinished_runs_like(attempt):
        if not unfinished_runs.reads_the_same(attempt, run):
            continue
        folder = RunFolder(attempt.store.path_of(run.pipeline, run.run_id), run)
        for feed in feeds:
            if missed := _count_missed(attempt, folder, feed):
                raise TargetError(
                    f"Run {run.run_id} stopped between its targets. {feed.target.target.label} "
                    f"lacks {plural(missed, 'row')} of that run, which "
                    f"{feed.source.source.label} no longer has. Nothing was loaded.",
                    code="missed_delivery",
                    advice=[
                        *unfinished_runs.ways_to_finish(run.run_id),
                        Advice("To go on without those rows", {"resend": True}, "run"),
                    ],
                )


def _count_missed(attempt: Attempt, earlier: RunFolder, feed: Feed) -> int:
    """Count the rows that `earlier` saved for the feed's target, and that this reading lacks."""
    name, source = feed.source.name, feed.source.source
    load = records.record_for(feed.target, earlier.manifest.loads)
    table = earlier.manifest.tables.get(name)
    if not (load and load.is_open and table and table.complete and not table.pruned):
        return 0
    saved = SavedReading.of(earlier, name)
    share = saved.share_of(feed.target.location) if saved else None
    # A source that is asked only for new rows keeps its old ones, unless they are meant to go.
    if not (saved and saved.is_whole and share and share.new_rows and share.watermark):
        return 0
    held = state_of(attempt, stored_state(attempt, feed.target), feed)
    if share.version != (held.version if held else None) or not earlier.intact(name):
        return 0
    # A corrected row is not missing, so rows are known by their key, or else by their cursor value.
    shared = table.columns.keys() & attempt.manifest.tables[name].columns.keys()
    keys = (source.incremental.key, feed.target.target.key)
    key = next((list(key) for key in keys if key and set(key) <= shared), None)
    values = CursorValues(source.incremental, source.label, [share.watermark])

    def counts(folder: RunFolder, unwanted: list[int]) -> pl.DataFrame:
        batches = (rows.filter(~pl.col(ID).is_in(unwanted)) for rows in folder.checkpoint(name))
        marks = [
            hashes_of(rows, key, ()) if key else values.of(rows).cast(pl.String).hash()
            for rows in batches
            if rows.height
        ]
        every = pl.concat(marks) if marks else pl.Series(dtype=pl.UInt64)
        return every.alias("mark").value_counts().cast({"count": pl.Int64})

    both = counts(earlier, share.unwanted).join(counts(attempt.folder, []), "mark", "left")
    return int((both["count"] - both["count_right"].fill_null(0)).clip(0).sum())
