"""Shows and changes the state of a target's feeds, for `clearwell state` and the web app."""

from __future__ import annotations

import secrets
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from clearwell.common.errors import DefinitionError, suggest
from clearwell.connectors import (
    APPEND,
    IncrementalOptions,
    LoadRequest,
    LoadResult,
    Receipt,
    Target,
)
from clearwell.engine.feeds import legacy
from clearwell.engine.feeds.cursor_values import CursorValues, at_least
from clearwell.engine.feeds.matching import UNCLAIMED, Feed, take_by_origin, take_state
from clearwell.engine.feeds.state import FeedState, TableState
from clearwell.engine.feeds.stored_watermark import IS_OWED, Watermark, encode_rows
from clearwell.engine.sessions import as_target_error, facts_of, open_session
from clearwell.runs.storage.store import Store

_STATE_PIPELINE = "clearwell state"


@dataclass(frozen=True)
class FeedSummary:
    """What a person needs to know of one feed.

    Attributes:
        target: The target's label.
        origin: The feed's origin.
        pipeline: The pipeline that last loaded it.
        run_id: The run that did.
        read_at: When that run read its source.
        cursor: Its cursor column, if it has one.
        last: The highest value that has been loaded.
        floor: The value from which the next run looks for rows.
        owed_rows: How many rejected rows are still to be loaded.
        open_transactions: Nonzero if open transactions of the source hold the floor back.
        source_state: The state of a stateful source.
        checksum: That of the last input, for `skip_unchanged`.
        columns: The columns that it has written.
    """

    target: str
    origin: str
    pipeline: str
    run_id: str = ""
    read_at: datetime | None = None
    cursor: str | None = None
    last: str | None = None
    floor: str | None = None
    owed_rows: int = 0
    open_transactions: int = 0
    source_state: Any = None
    checksum: str | None = None
    columns: tuple[str, ...] = ()


def list_feeds(store: Store, target: Target, pipeline: str = "") -> list[FeedSummary]:
    """List the feeds into a target, from the most recently loaded.

    Args:
        store: The run store, which has the state of files and functions.
        target: The target, with its variables filled in.
        pipeline: The pipeline that loads it, if that is known.
    """
    with _request(pipeline) as request, as_target_error(target):
        facts = facts_of(store, target, request)
    table = TableState.of(facts.receipts, has_rows=facts.has_rows)
    long_ago = datetime.min.replace(tzinfo=UTC)
    older = [
        FeedState(origin=UNCLAIMED + name, pipeline=name, read_at=long_ago, watermark=watermark)
        for name, _, _, watermark in legacy.unclaimed_cursors(table)
    ]
    return [_summary(target, state) for state in (*reversed(table.feeds), *older)]


def set_watermark(store: Store, target: Target, feed: Feed | str, value: str) -> None:
    """Have the feed's next run take the rows from `value` upwards.

    An append still leaves out those that it remembers, which would be doubled.

    Args:
        store: The run store.
        target: The target.
        feed: The feed, or its origin.
        value: A number, or a date or time in ISO 8601.
    """

    def change(table: TableState) -> None:
        state = _take(table, target, feed, may_be_new=True)
        options = None if isinstance(feed, str) else feed.source.source.incremental
        column = options.column if options else state.watermark and state.watermark.column
        if not column:
            raise DefinitionError(f"{state.origin} has no cursor, so it has no watermark to set.")
        start = state.watermark or Watermark(column=column)
        values = CursorValues(options or IncrementalOptions(column), state.origin, [start])
        parsed = values.parse(value)
        floor = values.to_text(parsed) if start.kind else value
        rows = start.remembered()
        if state.is_repeatable and rows.height:
            rows = rows.filter(IS_OWED | ~at_least(rows["value"], parsed))
        state.watermark = msgspec.structs.replace(
            start,
            rows=encode_rows(rows),
            last=floor if start.kind else None,
            floor=floor,
            overlap_floor=floor,
            history=[],
            open_transactions={},
            rows_below=None,
        )
        _put(table, state)

    _change_state(store, target, feed, change)


def move_feed(store: Store, target: Target, old_origin: str, feed: Feed | str) -> None:
    """Give a feed, or an origin, the state that is kept under `old_origin`."""

    def change(table: TableState) -> None:
        state = _take(table, target, old_origin, new_owner=None if isinstance(feed, str) else feed)
        state.origin = feed if isinstance(feed, str) else feed.origin
        state.template = state.origin if isinstance(feed, str) else feed.source.feed.template
        state.project_key = ""
        place = (state.origin, state.input)
        table.feeds = [other for other in table.feeds if (other.origin, other.input) != place]
        _put(table, state)

    _change_state(store, target, feed, change)


def reset_feed(store: Store, target: Target, feed: Feed | str) -> None:
    """Forget how far a feed has come, so that its next run reads it all. Its rows stay."""

    def change(table: TableState) -> None:
        state = _take(table, target, feed)
        state.watermark = state.source_state = state.checksum = None
        state.earlier_checksums, state.is_reset = {}, True
        _put(table, state)

    _change_state(store, target, feed, change)


def _take(
    table: TableState,
    target: Target,
    feed: Feed | str,
    *,
    may_be_new: bool = False,
    new_owner: Feed | None = None,
) -> FeedState:
    if isinstance(feed, Feed):
        state = take_state(table, feed)
        if state or may_be_new:
            state = state or FeedState(origin="", read_at=datetime.now(UTC))
            state.origin, state.template = feed.origin, feed.source.feed.template
            state.pipeline, state.input = feed.pipeline, feed.target.sender
            return state
        feed = feed.origin
    elif state := take_by_origin(table, feed, new_owner):
        if not state.origin:  # it is of the first format
            state.origin, state.pipeline = feed, feed.removeprefix(UNCLAIMED)
        return state
    known = suggest(feed, [state.origin for state in table.feeds])
    raise DefinitionError(f"{target.label} has no feed from {feed}. {known}", code="unknown_feed")


def _put(table: TableState, state: FeedState) -> None:
    state.version = secrets.token_hex(8)  # so that a run which is under way does not undo this
    table.feeds.append(state)


def _change_state(
    store: Store, target: Target, feed: Feed | str, change: Callable[[TableState], None]
) -> None:
    """Commit a receipt with no rows, and the state as `change` leaves it."""
    store.prepare()
    with (
        _request("" if isinstance(feed, str) else feed.pipeline) as request,
        as_target_error(target),
    ):
        session = open_session(store, target, request)
        try:
            session.lock()
            table = TableState.of(list(session.receipts()), has_rows=session.has_rows())
            change(table)
            table.sequence += 1
            session.commit(
                Receipt(
                    pipeline=request.pipeline,
                    run_id=request.run_id,
                    # It stands for no reading, so it must not make any run's data look old.
                    read_at=datetime.fromtimestamp(0, UTC),
                    result=LoadResult(),
                    state=table.to_json(),
                )
            )
        except BaseException:
            session.abort()
            raise


@contextmanager
def _request(pipeline: str) -> Iterator[LoadRequest]:
    now, run_id = datetime.now(UTC), f"state-{secrets.token_hex(6)}"
    with tempfile.TemporaryDirectory(prefix="clearwell-") as scratch:
        yield LoadRequest(
            pipeline or _STATE_PIPELINE, run_id, now, APPEND, pl.Schema(), Path(scratch)
        )


def _summary(target: Target, state: FeedState) -> FeedSummary:
    mark = state.watermark
    return FeedSummary(
        target=target.label,
        origin=state.origin,
        pipeline=state.pipeline,
        run_id=state.run_id,
        read_at=state.read_at if state.run_id else None,
        cursor=mark.column if mark else None,
        last=mark.last if mark else None,
        floor=mark.floor if mark else None,
        owed_rows=mark.owed_rows() if mark else 0,
        open_transactions=len(mark.open_transactions) if mark else 0,
        source_state=state.source_state,
        checksum=state.checksum,
        columns=tuple(state.columns),
    )
