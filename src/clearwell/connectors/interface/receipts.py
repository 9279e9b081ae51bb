"""What a load did, and the receipt that records it in the target. These are stored formats."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import msgspec

_COUNTS = ("inserted", "updated", "unchanged", "deleted")


class InputFingerprint(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a load was made from. The engine writes and reads it, and a target only stores it.

    Attributes:
        run_id: The run that made the rows.
        input: A fingerprint of the content of the sources whose rows it has.
        rows: A fingerprint of the tables on the way.
        origin: A fingerprint of those sources' origins. Older receipts have none.
        variables: A fingerprint of the run's variables. Older receipts have none.
    """

    run_id: str
    input: str
    rows: str
    origin: str = ""
    variables: str = ""


class LoadResult(msgspec.Struct, kw_only=True):
    """Count what a load did, or in a dry run what it would do.

    Attributes:
        inserted: How many rows were added.
        updated: How many rows were changed.
        unchanged: How many input rows the target already had.
        deleted: How many rows were taken away.
        protected: How many of `ApplyOptions.protected_keys` the target has.
        replaced: Set by the engine for a target that is written whole: the rows that it had.
        notes: Anything else for the summary, such as a new column.
        repeated: Set by the engine if the load had landed before. The counts are of that time.
        fingerprint: Set by the engine.
    """

    inserted: int = 0
    updated: int = 0
    unchanged: int = 0
    deleted: int = 0
    protected: int = 0
    replaced: int = 0
    notes: list[str] = []
    repeated: bool = False
    fingerprint: InputFingerprint | None = msgspec.field(default=None, name="basis")

    @classmethod
    def total(cls, results: Sequence[LoadResult]) -> LoadResult:
        """Add up the counts and the notes of several results.

        Args:
            results: The results of several loads.
        """
        counts: dict[str, Any] = {
            name: sum(getattr(result, name) for result in results) for name in _COUNTS
        }
        return cls(**counts, notes=[note for result in results for note in result.notes])

    def take_counts(self, counted: LoadResult) -> None:
        """Take over the counts and notes of `counted`, where only the commit could tell them.

        Args:
            counted: The result that the commit gave.
        """
        for name in (*_COUNTS, "repeated"):
            setattr(self, name, getattr(counted, name))
        self.notes = [*self.notes, *counted.notes]


class Receipt(msgspec.Struct, kw_only=True):
    """Record one load. The target commits this together with the rows.

    A target need not look inside: it can store `to_json()`, and give back `from_json(text)`.

    Attributes:
        pipeline: With `run_id`, the key of the receipt.
        run_id: The id under which the load landed.
        mode: The name of its mode.
        read_at: When its sources were read.
        result: What it did.
        state: The state of every feed into this table, as JSON. It includes all that earlier
            receipts had, so once this one is committed the target may clear theirs.
    """

    pipeline: str
    run_id: str
    mode: str = ""
    read_at: datetime
    result: LoadResult
    state: dict[str, Any] | None = None

    def to_json(self) -> str:
        """Write the receipt as one line of JSON."""
        return msgspec.json.encode(self).decode()

    @classmethod
    def from_json(cls, text: str | bytes) -> Receipt:
        """Read what `to_json` wrote.

        Args:
            text: The line of JSON.
        """
        return msgspec.json.decode(text, type=cls)
