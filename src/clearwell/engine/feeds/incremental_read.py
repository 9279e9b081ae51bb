"""One reading of an incremental source, which starts from the target that is furthest behind."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import msgspec
import polars as pl

from clearwell.common.errors import SourceError
from clearwell.common.wording import plural
from clearwell.connectors import Batch, ReadContext, ReadReport
from clearwell.engine.attempt import Attempt
from clearwell.engine.feeds import late_rows, matching, refusals
from clearwell.engine.feeds.completion import Completion
from clearwell.engine.feeds.cursor_filter import CursorFilter, Filtered
from clearwell.engine.feeds.cursor_values import CursorValues
from clearwell.engine.feeds.journal import CursorBookmark, Journal
from clearwell.engine.feeds.matching import Feed, SimilarFeed
from clearwell.engine.feeds.saved_reading import SavedReading, TargetShare
from clearwell.engine.feeds.state import FeedState
from clearwell.engine.feeds.stored_watermark import Watermark
from clearwell.engine.feeds.table_feeds import code_of, feeds_into, state_of, stored_state
from clearwell.engine.scope import StepScope
from clearwell.model.plan import SourceNode
from clearwell.tables.identity import ID, LINE, SOURCE, identify, numbers
from clearwell.tables.whole import Spool

_EDITS_NAMED = 100


@dataclass
class _Recipient:
    """A target that takes the source's rows, with what it has had of them."""

    feed: Feed
    state: FeedState | None
    version: str | None
    similar_feeds: list[SimilarFeed]
    filter: CursorFilter | None = None
    wants: list[pl.Series] = field(default_factory=list)
    """For each batch, the positions of the rows that are new to it."""
    filtered: Filtered | None = None


class IncrementalRead:
    """Stands between the engine and a source that has a cursor or a state of its own.

    Args:
        attempt: The attempt.
        node: The source whose feeds the rows belong to.
        scope: That of the reading, for notes and warnings.
    """

    def __init__(self, attempt: Attempt, node: SourceNode, scope: StepScope) -> None:
        self._attempt, self._node, self._scope = attempt, node, scope
        self._options = node.source.incremental
        self._recipients = [
            self._recipient(feed)
            for target in attempt.pending_targets
            for feed in feeds_into(attempt, target)
            if feed.source.name == node.name
        ]
        self._columns: dict[str, None] = {}
        self._read = 0
        self._kept: list[pl.Series] = []
        self._has_lines = False
        self._resumed: CursorBookmark | None = None
        self._completion = Completion()
        self._probes: list[tuple[_Recipient, SimilarFeed, CursorFilter]] = []
        self._values: CursorValues | None = None
        initial = None if self._options.initial is None else str(self._options.initial)
        self._first = Watermark(
            column=str(self._options.column), floor=initial, overlap_floor=initial
        )
        if self._options.cursor is not None:
            self._values = self._start_filters()

    def _recipient(self, feed: Feed) -> _Recipient:
        attempt, options = self._attempt, self._attempt.request
        feed, table = replace(feed, source=self._node), stored_state(attempt, feed.target)
        state = state_of(attempt, table, feed)
        version = state.version if state else None
        if options.full_refresh:
            return _Recipient(feed, None, version, [])
        in_doubt = feed.appends and not (state or options.new_feed)
        own = {source.feed.origin for source in attempt.plan.sources}
        return _Recipient(
            feed, state, version, matching.similar_feeds(table, feed, own) if in_doubt else []
        )

    def _start_filters(self) -> CursorValues:
        starts = [
            (recipient.state and recipient.state.watermark) or self._first
            for recipient in self._recipients
        ]
        values = CursorValues(self._options, self._node.source.label, starts)
        for recipient, start in zip(self._recipients, starts, strict=True):
            recipient.filter = CursorFilter(
                values,
                start,
                appends=recipient.feed.appends,
                has_new_code=self._has_new_code(recipient),
            )
        return values

    def _has_new_code(self, recipient: _Recipient) -> bool:
        state = recipient.state
        return state is not None and state.code != code_of(self._attempt, recipient.feed)

    def prepared(self, context: ReadContext) -> ReadContext:
        """Return `context` with the point from which the source must read."""
        self._resumed = context.bookmark
        bookmark = self._resumed and self._resumed.of_source
        context = replace(context, state=self.source_state(), bookmark=bookmark)
        if self._values is None:
            return context
        filters = [recipient.filter for recipient in self._recipients if recipient.filter]
        filters = filters or [CursorFilter(self._values, self._first, appends=False)]
        floors = [cursor_filter.floor for cursor_filter in filters]
        if any(floor is None for floor in floors):
            return context
        watermark = min(floors)
        owed = {
            value
            for cursor_filter in filters
            for value in cursor_filter.owed_values
            if value < watermark
        }
        since = min([watermark, *owed])
        spelling = next(
            filter(None, (cursor_filter.start.spelling for cursor_filter in filters)), None
        )
        is_first = self._values.kind is None
        text = str(self._first.floor or filters[0].start.floor) if is_first else None
        context = replace(context, since_text=text or self._values.spelt(since, spelling or ""))
        if spelling or isinstance(since, str):
            return context
        return replace(context, since=since, watermark=watermark, owed_values=sorted(owed))

    def source_state(self) -> Any:
        """Give the state from which a stateful source goes on, or None."""
        states = [recipient.state for recipient in self._recipients]
        if not self._node.source.stateful or not states or None in states:
            oldest = None
        else:
            oldest = min(filter(None, states), key=lambda state: state.read_at).source_state
        for recipient in self._recipients if self._node.source.stateful else ():
            if (
                recipient.feed.appends
                and recipient.state
                and recipient.state.source_state != oldest
            ):
                raise refusals.out_of_step(recipient.feed, recipient.state)
        return oldest

    def new_rows(self, batches: Iterable[Batch], context: ReadContext) -> Iterator[Batch]:
        """Yield the batches, completed, without the rows that every target has had."""
        report, source = context.report, self._node.source
        complete = partial(source.complete, context=context)
        if not report.is_corrections:
            self._refuse_moved_source()
        if self._values is None:
            # A bookmark would lose what the source has made of its state so far.
            yield from (replace(complete(batch), bookmark=None) for batch in batches)
            return
        revisable = any(
            recipient.filter and recipient.filter.may_revise for recipient in self._recipients
        )
        waiting, counted = Spool(self._scope.scratch), 0
        journal = self._journal()
        self._completion = self._resumed.completion if self._resumed else self._completion
        for batch, is_saved in journal.after_saved(batches, self._resumed):
            height, label = batch.rows.height, batch.origin
            self._has_lines |= batch.lines is not None and self._node.source.local_paths() != []
            lines = numbers(counted + 1, height) if batch.lines is None else batch.lines
            counted += height + (0 if batch.faults is None else batch.faults.height)
            self._columns |= dict.fromkeys(batch.rows.columns)
            rows = self._new_among(
                identify(batch.rows, numbers(self._read, height), label, lines), report
            )
            if revisable:
                waiting.add(rows)
                rows = rows.clear()
            if not is_saved:
                origin = label if isinstance(label, str) else rows[SOURCE]
                new = self._completion.of(rows, origin, batch.faults, complete)
                yield replace(new, bookmark=journal.bookmark(batch, self._completion))
        self._values.require_column(list(self._columns), self._read)
        self._finish_filters(report)
        for rows in self._revised(waiting) if revisable else ():
            yield self._completion.of(rows, rows[SOURCE], None, complete)
        journal.discard()
        known = next(
            (recipient.filter.start.columns for recipient in self._recipients if recipient.filter),
            [],
        )
        if not self._columns and known:  # an API that has no records names no columns
            yield Batch(pl.DataFrame(schema=dict.fromkeys(known, pl.Null)), "")

    def _journal(self) -> Journal:
        attempt, versions = self._attempt, [recipient.version for recipient in self._recipients]
        return Journal(
            attempt.folder.folder_of(self._scope.table_record),
            attempt.store.seal,
            start=[versions, attempt.request.full_refresh],
            is_kept=not self._node.source.stateful,
        )

    def _refuse_moved_source(self) -> None:
        """Stop for a similar feed of this pipeline, and watch for the rows of any other."""
        for recipient in self._recipients:
            for similar in recipient.similar_feeds:
                if similar.pipeline == recipient.feed.pipeline:
                    raise matching.moved_or_new(recipient.feed, similar)
                if similar.watermark and self._values:
                    values = CursorValues(self._options, self._values.label, [similar.watermark])
                    probe = CursorFilter(values, similar.watermark, appends=True)
                    self._probes.append((recipient, similar, probe))

    def _new_among(self, rows: pl.DataFrame, report: ReadReport) -> pl.DataFrame:
        assert self._values is not None
        self._read += rows.height
        if rows.is_empty():
            return rows
        values = self._values.of(rows)
        ignored, wanted = report.load_time_columns, pl.repeat(False, rows.height, eager=True)
        for recipient, similar, probe in self._probes:
            if similar.watermark and similar.watermark.kind == self._values.kind:
                probe.mark_new(rows, values, (), ignored)
                if probe.has_met_rows:
                    raise matching.moved_or_new(recipient.feed, similar)
        filters = [
            (recipient, recipient.filter) for recipient in self._recipients if recipient.filter
        ]
        for recipient, cursor_filter in filters:
            if report.is_corrections:
                new = cursor_filter.mark_wanted_corrections(rows, values)
            else:
                new = cursor_filter.mark_new(
                    rows, values, self._key(rows, recipient, report), ignored
                )
            recipient.wants.append(rows[ID].filter(new))
            wanted |= new
        if not filters:  # a run that loads nothing has had nothing
            wanted = CursorFilter(self._values, self._first, appends=False).mark_new(
                rows, values, (), ()
            )
        self._kept.append(rows[ID].filter(wanted))
        return rows.filter(wanted)

    def _key(self, rows: pl.DataFrame, recipient: _Recipient, report: ReadReport) -> list[str]:
        assert self._values is not None
        if missing := [name for name in self._options.key if name not in rows.columns]:
            raise SourceError(f"{self._values.label} has no column {missing[0]!r} for its key.")
        header = self._values.header_in(rows.columns)
        for key in (self._options.key, report.primary_key, recipient.feed.target.target.key):
            if key and header and set(key) <= set(rows.columns):
                return list(dict.fromkeys([header, *key]))
        return []

    def _finish_filters(self, report: ReadReport) -> None:
        for recipient in self._recipients:
            if recipient.filter is None or report.is_corrections:
                continue
            recipient.filtered = filtered = recipient.filter.finish(
                is_whole=not report.uses_since, in_line_order=self._has_lines
            )
            self._refuse_late_rows(recipient.feed, filtered)
            unwanted = recipient.filter.uncorrected.filter(
                ~recipient.filter.uncorrected.is_in(filtered.corrected.implode())
            )
            unwanted = pl.concat([unwanted, filtered.outdated])
            if filtered.ambiguous is None:
                unwanted = pl.concat([unwanted, filtered.edited])
            elif self._attempt.request.resend:
                filtered.edited = filtered.edited.clear()
            else:
                column = str(self._options.column)
                shown = self._attempt.mask.value(column, filtered.ambiguous)
                raise refusals.edited_or_new(recipient.feed, column, str(shown))
            recipient.wants = [_without(_all_of(recipient.wants), unwanted)]

    def _refuse_late_rows(self, feed: Feed, filtered: Filtered) -> None:
        """Stop, unless a lookback or a first value says that rows so far down are not wanted."""
        assert self._values is not None
        floor, parse = filtered.watermark.floor, self._values.parse
        is_told = self._values.lookback is not None
        if filtered.too_late and not is_told and parse(floor) != parse(self._first.floor):
            column = self._values.name
            shown = str(self._attempt.mask.value(column, floor))
            raise late_rows.came_too_late(feed, filtered.too_late, column, shown)

    def _revised(self, waiting: Spool) -> Iterator[pl.DataFrame]:
        """Yield the rows that had to wait, and warn of those that turned out to be edits."""
        wanted = (
            _all_of([ids for recipient in self._recipients for ids in recipient.wants])
            .unique()
            .sort()
        )
        edited = _all_of(
            [recipient.filtered.edited for recipient in self._recipients if recipient.filtered]
        ).unique()
        self._kept = [wanted]
        for rows in waiting if waiting.height else ():
            edits = rows.filter(pl.col(ID).is_in(edited.implode()))
            for origin, line in edits.select(SOURCE, LINE).head(_EDITS_NAMED).iter_rows():
                self._scope.remark(
                    "warning", f"{origin} line {line} has changed since it was appended"
                )
            yield rows.filter(pl.col(ID).is_in(wanted.implode()))
        waiting.discard()

    def save(self, report: ReadReport) -> None:
        """Tell the summary what was passed over, and keep what the loads will need."""
        kept = _without(_all_of(self._kept), self._completion.incomplete_positions)
        record = self._scope.table_record
        record.continues_feed = any(recipient.state for recipient in self._recipients)
        state = self.source_state() if report.state is None else report.state
        saved = SavedReading(
            source_state=state,
            is_whole=not report.uses_since,
            is_corrections=report.is_corrections,
            added_columns=self._completion.added_columns,
            open_transactions=None
            if report.open_transactions is None
            else [*report.open_transactions],
        )
        for recipient in self._recipients:
            saved.shares.append(self._share(recipient, kept, saved, report))
        if not report.is_corrections:
            filtered = [recipient.filtered for recipient in self._recipients if recipient.filtered]
            record.owed_again = max((len(found.owed_again) for found in filtered), default=0)
            self._note_skipped_rows(
                min(filtered, key=lambda found: found.already_loaded, default=None), saved
            )
        saved.save(self._attempt.folder, self._node.name)

    def _share(
        self, recipient: _Recipient, kept: pl.Series, saved: SavedReading, report: ReadReport
    ) -> TargetShare:
        state, feed = recipient.state, recipient.feed
        share = TargetShare(location=feed.target.location, version=recipient.version)
        share.has_news = bool(
            state and (state.origin, state.pipeline) != (feed.origin, feed.pipeline)
        )
        share.has_news |= saved.source_state != (state.source_state if state else None)
        share.new_rows = self._scope.counts.rows_out
        if recipient.filter and self._values:
            wanted = _all_of(recipient.wants)
            share.new_rows = len(_without(wanted, self._completion.incomplete_positions))
            share.unwanted = ((~kept.is_in(wanted.implode())).arg_true() + 1).to_list()
            start = recipient.filtered.watermark if recipient.filtered else recipient.filter.start
            share.watermark = msgspec.structs.replace(
                self._completion.owing(start, wanted, self._values, report.load_time_columns),
                kind=self._values.kind,
                spelling=self._values.spelling or start.spelling,
                columns=start.columns
                if saved.is_corrections
                else list(self._columns) or start.columns,
            )
            if saved.open_transactions is not None:
                still_open = {transaction.id for transaction in saved.open_transactions}
                share.has_news |= bool(start.open_transactions.keys() - still_open)
            share.has_news |= bool(recipient.filtered and recipient.filtered.is_stale)
        return share

    def _note_skipped_rows(self, filtered: Filtered | None, saved: SavedReading) -> None:
        if filtered is None or self._values is None or filtered.watermark.last is None:
            return
        name, start, scope = self._values.name, filtered.watermark, self._scope
        last, floor = (self._attempt.mask.value(name, text) for text in (start.last, start.floor))
        old = filtered.already_loaded - filtered.too_late
        passed = f"; {plural(old, 'row')} had been loaded before" if old else ""
        scope.note(f"read on from {name} {last}{passed}")
        if count := len(filtered.outdated):
            scope.note(f"left out {plural(count, 'row')} whose key has a later version")
        is_guarded = saved.is_whole and self._values.lookback is None  # a late row stops the run
        if filtered.too_late:
            scope.remark(
                "warning",
                f"{plural(filtered.too_late, 'row')} came late, below {floor}, and had to be left "
                "out with the old ones. Set lookback= to take in such rows.",
                name,
            )
        elif start.floor is not None and saved.open_transactions is None and not is_guarded:
            scope.note(
                f"this source cannot tell of late rows, so one below {name} {floor} would be "
                "missed; lookback= reaches further back"
            )


def _all_of(parts: list[pl.Series]) -> pl.Series:
    return pl.concat([pl.Series(ID, dtype=pl.Int64), *(part.alias(ID) for part in parts)])


def _without(positions: pl.Series, unwanted: pl.Series) -> pl.Series:
    return positions.filter(~positions.is_in(unwanted.implode()))
