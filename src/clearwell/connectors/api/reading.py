"""Reads an endpoint's windows and pages into batches, each with a bookmark to go on from."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, NamedTuple

from clearwell.common import settings
from clearwell.common.wording import plural
from clearwell.connectors import (
    Batch,
    ConnectorError,
    IncrementalOptions,
    ReadContext,
    records_batch,
)
from clearwell.connectors.api.client import ApiClient
from clearwell.connectors.api.connection import Connection
from clearwell.connectors.api.pages import Call, PageMark, PageReader
from clearwell.connectors.api.since import WINDOW_IGNORED, Overlap, Since, Window
from clearwell.tables.prefetch import prefetch

_PAGES_BETWEEN_BOOKMARKS = 50


@dataclass(frozen=True)
class Bookmark:
    """Where a reading goes on.

    Attributes:
        window: The number of its window, from 0.
        page: The last page of that window that has been given.
        overlap: What is remembered of the records at the window's edges.
        records: How many records have been given in all.
        began_at: When the reading began, which is where its last window ends.
    """

    window: int
    page: PageMark
    overlap: Overlap
    records: int
    began_at: datetime


class _Gathered(NamedTuple):
    records: list[Any]
    first_line: int
    bookmark: Bookmark | None


class EndpointReading:
    """One reading of an endpoint.

    Args:
        call: What to ask for, apart from the cursor's parameters.
        since: How to add those.
        cursor: The cursor's options.
        context: That of the reading.
        most_records: How many records fill a batch, however few their fields are.
    """

    def __init__(
        self,
        call: Call,
        since: Since,
        cursor: IncrementalOptions,
        context: ReadContext,
        most_records: int | None = None,
    ) -> None:
        self._call, self._since, self._cursor = call, since, cursor
        self._context, self._most_records = context, most_records
        self._resumed: Bookmark | None = context.bookmark
        self._given = self._resumed.records if self._resumed else 0
        self._overlap = self._resumed.overlap if self._resumed else Overlap(Counter(), Counter())
        self._began_at = self._resumed.began_at if self._resumed else context.run.started_at
        self._last: tuple[int, PageReader, Overlap] | None = None

    def batches(self, connection: Connection) -> Iterator[Batch]:
        """Yield the records. Pages are fetched and parsed while the last batch is in use."""
        client = ApiClient(str(self._call.first_url), connection, self._context)
        with closing(client), closing(prefetch(self._gathered(client))) as gathered:
            try:
                for records, first, bookmark in gathered:
                    lines = range(first, first + len(records))
                    batch = records_batch(records, lines, self._call.label)
                    yield replace(batch, bookmark=bookmark)
            except ConnectorError as error:
                raise client.source_error(error) from None
            finally:
                client.stop()  # or closing would wait for the whole of the next batch

    def _gathered(self, client: ApiClient) -> Iterator[_Gathered]:
        """Join small pages, since each batch has a cost of its own."""
        records: list[Any] = []
        pages = 0
        try:
            for page in self._pages(client):
                records += page
                pages += 1
                if pages >= _PAGES_BETWEEN_BOOKMARKS or len(records) >= self._full(records[0]):
                    yield self._handed_over(records, has_more=True)
                    records, pages = [], 0
        except ConnectorError as error:
            # So that a resumed run goes on from the page that failed. With advice, the user has
            # an option to change first, after which the reading starts afresh.
            if records and not (error.advice or error.code == WINDOW_IGNORED):
                yield self._handed_over(records, has_more=True)
            raise
        if records:
            yield self._handed_over(records, has_more=False)

    def _full(self, record: Any) -> int:
        width = len(record) if isinstance(record, dict) else 1
        full = settings.batch_rows(width, settings.PYTHON_CELLS * 2)
        return min(full, self._most_records or full)

    def _handed_over(self, records: list[Any], *, has_more: bool) -> _Gathered:
        first_line, bookmark = self._given + 1, None
        self._given += len(records)
        if has_more and self._last:
            window, reader, overlap = self._last
            bookmark = Bookmark(
                window, reader.mark(), copy.deepcopy(overlap), self._given, self._began_at
            )
        return _Gathered(records, first_line, bookmark)

    def _pages(self, client: ApiClient) -> Iterator[list[Any]]:
        """Yield the records of each page that has any new ones."""
        context, call, resumed = self._context, self._call, self._resumed
        windows = self._since.windows(context.since_text, self._began_at, call.label)
        pages = number = 0
        given, last_window = self._given, resumed.window if resumed else None
        # Pages are read ahead of the saved rows, so an interrupted reading may have noted more.
        starts = [line for line in context.report.request_starts if line <= given]
        context.report.request_starts = starts
        for number, window in enumerate(windows):
            if resumed and number < resumed.window:
                continue
            mark = resumed.page if resumed and number == resumed.window else None
            reader = PageReader(call.with_params(window.params), client, mark, reads_ahead=True)
            for records in reader:
                context.progress(reader.read, None if window.start else reader.total)
                if records := self._new_among(records, window, is_first=number == 0):
                    if given and number != last_window:
                        starts.append(given + 1)
                    given, last_window = given + len(records), number
                    self._last = number, reader, self._overlap
                    yield records
            pages += reader.pages
            self._overlap = self._overlap.following()
            if call.records is None and reader.records_path not in (None, "."):
                call = replace(call, records=reader.records_path)
                context.report.notes.append(f"took the records under {call.records!r}")
        in_windows = f" in {plural(number + 1, 'window')}" if self._since.window else ""
        context.report.notes.append(f"read {plural(pages, 'page')}{in_windows}")

    def _new_among(self, records: list[Any], window: Window, *, is_first: bool) -> list[Any]:
        if window.start is None:
            return records
        label = self._call.label
        return self._overlap.new_among(records, window, self._cursor, label, is_first=is_first)
