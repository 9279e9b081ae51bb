"""What an incremental reading has found for each target. It is kept with the source's rows."""

from __future__ import annotations

from typing import Any

import msgspec

from clearwell.common.digests import same_location
from clearwell.connectors import OpenTransaction
from clearwell.engine.feeds.stored_watermark import Watermark
from clearwell.runs.storage.folder import INCREMENTAL, RunFolder


class TargetShare(msgspec.Struct, kw_only=True):
    """One target's part of a reading.

    Attributes:
        location: The target, as in its `LoadRecord`.
        version: That of the feed's state from which the reading began, if it had one.
        watermark: The feed's watermark at that time, brought up to date by the reading.
        new_rows: How many of the source's rows are for this target.
        unwanted: The ids of the others, which were read for a target that is further behind.
        has_news: Whether the feed's state must be committed even if no row is new.
    """

    location: str
    version: str | None = None
    watermark: Watermark | None = None
    new_rows: int = 0
    unwanted: list[int] = []
    has_news: bool = False


class SavedReading(msgspec.Struct, kw_only=True):
    """One reading of a source that has a cursor or a state of its own.

    Attributes:
        shares: A part for each target that takes its rows.
        source_state: What the source gave to `ReadContext.set_state`, or else had been given.
        is_whole: Whether the source gave its old rows too.
        is_corrections: Whether the rows are corrected rejects of the pipeline's own source.
        open_transactions: As in `ReadReport`.
        added_columns: Those that `Source.complete` has added, which the cursor does not compare.
    """

    shares: list[TargetShare] = []
    source_state: Any = None
    is_whole: bool = True
    is_corrections: bool = False
    open_transactions: list[OpenTransaction] | None = None
    added_columns: list[str] = []

    @classmethod
    def of(cls, folder: RunFolder, source: str) -> SavedReading | None:
        """Read what was saved with this source's rows, if anything."""
        record = folder.manifest.tables.get(source)
        if record is None or not (path := folder.folder_of(record) / INCREMENTAL).exists():
            return None
        return msgspec.json.decode(path.read_bytes(), type=cls)

    def save(self, folder: RunFolder, source: str) -> None:
        """Write it beside the source's rows."""
        path = folder.folder_of(folder.record(source)) / INCREMENTAL
        path.write_bytes(msgspec.json.encode(self))

    def share_of(self, location: str) -> TargetShare | None:
        """Find the part of the target at `location`."""
        return next((s for s in self.shares if same_location(s.location, location)), None)
