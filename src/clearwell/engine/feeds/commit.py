"""The state that a load commits with its rows, and the checks that it needs under the lock."""

from __future__ import annotations

import secrets
from dataclasses import replace
from typing import cast

import polars as pl

from clearwell.common.advice import Advice
from clearwell.common.errors import TargetError
from clearwell.connectors import ChildTables, LoadResult, Mode
from clearwell.engine.attempt import Attempt
from clearwell.engine.feeds import idle, rejects_and_state, retention, watermark
from clearwell.engine.feeds.cursor_values import CursorValues
from clearwell.engine.feeds.delivery import delivery_of
from clearwell.engine.feeds.matching import Feed
from clearwell.engine.feeds.saved_reading import SavedReading, TargetShare
from clearwell.engine.feeds.state import FeedState, TableState
from clearwell.engine.feeds.stored_watermark import Watermark
from clearwell.engine.feeds.table_feeds import (
    code_of,
    feeds_into,
    other_inputs_of,
    row_owner,
    source_code_of,
    state_of,
    variables_of,
)
from clearwell.model.plan import TargetNode
from clearwell.tables.identity import ID, LINE, SOURCE


class FeedCommit:
    """One load's change to the state of its table."""

    def __init__(self, attempt: Attempt, node: TargetNode) -> None:
        self._attempt, self._node = attempt, node
        self._feeds = [self._own(feed) for feed in feeds_into(attempt, node)]
        self._watermarks: dict[str, Watermark] = {}
        self.notes: list[str] = []

    def _own(self, feed: Feed) -> Feed:
        """Corrected rejects belong to the feed of the source that they stand in for."""
        saved, replaced = self._saved(feed), feed.source.replaced
        return (
            replace(feed, source=replaced) if saved and saved.is_corrections and replaced else feed
        )

    def _saved(self, feed: Feed) -> SavedReading | None:
        return SavedReading.of(self._attempt.folder, feed.source.name)

    def _share(self, feed: Feed) -> TargetShare | None:
        saved = self._saved(feed)
        return saved.share_of(self._node.location) if saved else None

    def take_states(self, table: TableState) -> list[FeedState | None]:
        """Take the state of each of the load's feeds out of `table`."""
        return [state_of(self._attempt, table, feed) for feed in self._feeds]

    def unwanted_rows(self) -> pl.DataFrame | None:
        """Give the file and line of the rows that were read only for other targets, if any."""
        found = [
            self._attempt.folder.checkpoint(feed.source.name)
            .lazy(pl.col(ID).is_in(share.unwanted))
            .select(SOURCE, LINE)
            .collect()
            for feed in self._feeds
            if (share := self._share(feed)) and share.unwanted
        ]
        return pl.concat(found) if found else None

    def overtaken_by(self, states: list[FeedState | None]) -> str | None:
        """Name a run that has moved one of the feeds on, from a later reading than this one's.

        Raises:
            TargetError: If a run with an earlier reading has, and this load would repeat its rows.
        """
        manifest = self._attempt.manifest
        for feed, state in zip(self._feeds, states, strict=True):
            share = self._share(feed)
            if state and not share and feed.appends and self._has_same_input(feed, state):
                return state.run_id
            if share is None or share.version == (state.version if state else None):
                continue
            if state and state.read_at > manifest.read_at:
                return state.run_id
            if feed.appends or state is None:
                what = f"Run {state.run_id} has loaded" if state else "Something has reset"
                raise TargetError(
                    f"{what} {self._node.target.label} since this run began to read "
                    f"{feed.source.source.label}, so nothing was loaded there.",
                    code="feed_moved_on",
                    advice=[Advice("To load what is still missing", command="run")],
                )
        return None

    def _has_same_input(self, feed: Feed, state: FeedState) -> bool:
        """Tell whether an overlapping run has just appended what `skip_unchanged` would skip."""
        attempt = self._attempt
        record = attempt.manifest.tables.get(feed.source.name)
        return (
            feed.source.source.incremental.skip_unchanged
            and idle.may_be_idle(attempt)
            and record is not None
            and state.other_inputs == other_inputs_of(attempt, feed)
            and idle.why_unchanged(attempt, feed, state, record.checksum) is not None
        )

    def prepare(self) -> None:
        """Work out the new watermarks, which needs every table finished, and no lock."""
        self.notes = []
        for feed in self._feeds:
            saved, share = self._saved(feed), self._share(feed)
            if saved and feed.source.source.stateful and not (share and share.watermark):
                self.notes += rejects_and_state.notes(self._attempt, feed)
            if saved is None or share is None or share.watermark is None:
                continue
            source, start = feed.source.source, share.watermark
            values = CursorValues(source.incremental, source.label, [start])
            delivery = delivery_of(self._attempt, feed, saved, share)
            if saved.is_corrections:
                self._watermarks[feed.origin] = watermark.settle_corrections(
                    start, values, delivery
                )
                continue
            moved, notes = watermark.advance(start, values, delivery, appends=feed.appends)
            self._watermarks[feed.origin] = moved
            self.notes += [*delivery.notes, *notes]

    def next_state(
        self,
        table: TableState,
        states: list[FeedState | None],
        mode: Mode,
        result: LoadResult,
        columns: list[str],
    ) -> TableState:
        """Make the state to commit.

        Args:
            table: The table's state under the lock, from which `states` have been taken.
            states: The state that each of the load's feeds had.
            mode: The mode that was applied.
            result: What it did.
            columns: The columns that it wrote.
        """
        target = self._node.target
        rewritten = mode.removes_rows and not (mode.keeps_versions or target.replace_by)
        rows_given = result.inserted + result.updated + result.unchanged + result.protected
        state = TableState(sequence=table.sequence + 1, has_rows=bool(rows_given))
        if split := self._attempt.child_loads.get(self._node.position):
            state.children = split.names
            state.fetched_children = list(cast(ChildTables, target.child_tables).fetched)
        if not rewritten:  # or the table has been made again, and every other feed starts afresh
            state.feeds = retention.feeds_to_keep(table.feeds)
            state.unclaimed = {name: marks for name, marks in table.unclaimed.items() if marks}
            state.has_rows |= table.has_rows or table.has_other_rows
            has_forgotten = len(state.feeds) < len(table.feeds)
            state.has_other_rows = table.has_other_rows or has_forgotten or not self._feeds
        owner = row_owner(self._attempt)
        keeps_columns = mode.needs_key or not rewritten
        for feed, before in zip(self._feeds, states, strict=True):
            after = self._feed_state(feed, before)
            earlier_columns = before.columns if before and keeps_columns else []
            after.columns = list(dict.fromkeys([*earlier_columns, *columns]))
            if rewritten or self._attempt.request.full_refresh:  # no row has their values now
                cleared = set(map(target.naming.column, self._node.left_out)) - set(columns)
                after.columns = [name for name in after.columns if name not in cleared]
            if rewritten:
                after.row_counts = {owner: rows_given}
            else:
                counts = dict(before.row_counts) if before else {}
                counts[owner] = max(counts.pop(owner, 0) + result.inserted - result.deleted, 0)
                after.row_counts = retention.latest(counts)
                after.earlier_checksums = retention.latest(before.checksums) if before else {}
                after.earlier_checksums.pop(after.variables, None)
            state.feeds.append(after)
        return state

    def _feed_state(self, feed: Feed, before: FeedState | None) -> FeedState:
        attempt, saved, mode = self._attempt, self._saved(feed), self._node.target.mode
        manifest = attempt.manifest
        state = FeedState(
            origin=feed.origin,
            template=feed.source.feed.template,
            input=self._node.sender,
            project_key=feed.project_key,
            pipeline=feed.pipeline,
            run_id=manifest.run_id,
            read_at=manifest.read_at,
            version=secrets.token_hex(8),
            is_repeatable=mode.repeatable,
        )
        if attempt.plan.is_tracked:
            state.code, state.source_code = code_of(attempt, feed), source_code_of(attempt, feed)
            state.variables = variables_of(attempt)
            state.other_inputs = other_inputs_of(attempt, feed)
            state.checksum = None if saved else manifest.tables[feed.source.name].checksum
        if saved:
            state.watermark = self._watermarks.get(feed.origin)
            state.source_state = saved.source_state
            if rejects_and_state.holds_back(attempt, feed.source):
                is_afresh = before is None or attempt.request.full_refresh
                state.source_state = None if is_afresh else before and before.source_state
        elif before and mode.repeatable and not mode.removes_rows:
            # A run without the cursor, into a table that keeps its rows, leaves the watermark be.
            state.watermark = before.watermark
        return state
