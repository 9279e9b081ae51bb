"""The state of the feeds into one table, which its receipts carry. This is a stored format."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from datetime import datetime
from typing import Any

import msgspec

from clearwell.common.errors import TargetError
from clearwell.connectors import ChildTables, Receipt
from clearwell.engine.feeds.stored_watermark import Watermark

FORMAT = 2
"""The first format had no number, and one state for each pipeline: see `legacy`."""


class FeedState(msgspec.Struct, kw_only=True, omit_defaults=True):
    """What one table has had from one origin.

    Attributes:
        origin: The source's origin, with the values of its cursor's `per` variables.
        template: The same before any variable was filled in.
        input: Tells apart several tables of one pipeline that go into this table.
        project_key: Knows the feed again if source and target have moved together.
        pipeline: The pipeline that last loaded it.
        run_id: The run that last loaded it.
        read_at: When that run read its source.
        version: Changes with every load, so that a run can tell whether another got in between.
        checksum: Identifies the last input, for `skip_unchanged`.
        code: A fingerprint of the definition that loaded it. With none, it is taken as unchanged.
        source_code: A fingerprint of the source's own definition.
        variables: A fingerprint of that run's variables.
        earlier_checksums: The last checksum for each other fingerprint of variables.
        other_inputs: A fingerprint of the content of the other sources at that time.
        watermark: Where its cursor stands.
        source_state: What a stateful source last gave to `ReadContext.set_state`.
        columns: All the columns that it has written.
        row_counts: How many rows it has put in the table, by pipeline and variables.
        is_repeatable: Whether its last load was in a mode that doubles no row.
        is_reset: Whether the user has asked for its next run to read everything.
    """

    origin: str
    template: str = ""
    input: str = ""
    project_key: str = ""
    pipeline: str = ""
    run_id: str = ""
    read_at: datetime
    version: str = ""
    checksum: str | None = None
    code: str = ""
    source_code: str = ""
    variables: str = ""
    earlier_checksums: dict[str, str] = {}
    other_inputs: str = ""
    watermark: Watermark | None = None
    source_state: Any = None
    columns: list[str] = []
    row_counts: dict[str, int] = {}
    is_repeatable: bool = False
    is_reset: bool = False

    @property
    def is_incremental(self) -> bool:
        """Whether the feed's next load takes only what is new."""
        return self.watermark is not None or self.source_state is not None

    @property
    def checksums(self) -> dict[str, str]:
        """The checksum of its last input for each fingerprint of variables."""
        return self.earlier_checksums | ({self.variables: self.checksum} if self.checksum else {})


class TableState(msgspec.Struct, kw_only=True):
    """The state of every feed into one table.

    Attributes:
        sequence: Rises with each load. It tells the latest state without the help of a clock.
        feeds: The feeds, from the least to the most recently loaded.
        unclaimed: State in the first format, by pipeline, that no feed has taken over yet.
        has_rows: Whether the last load left any. If they are gone since, every feed starts afresh.
        has_other_rows: Whether some rows came from none of these feeds.
        children: The name of each child table that its loads have made, by the path of its arrays.
        fetched_children: The paths of those that the source has fetched by themselves.
    """

    format: int = FORMAT
    sequence: int = 0
    feeds: list[FeedState] = []
    unclaimed: dict[str, dict[str, Any]] = {}
    has_rows: bool = False
    has_other_rows: bool = False
    children: dict[str, str] = {}
    fetched_children: list[str] = []

    def children_kept_by(self, options: ChildTables | None) -> dict[str, str]:
        """Give `children`, but for those that the source no longer fetches. They are left alone."""
        retired = set(self.fetched_children).difference(() if options is None else options.fetched)
        return {path: name for path, name in self.children.items() if path not in retired}

    @classmethod
    def of(cls, receipts: Iterable[Receipt], *, has_rows: bool) -> TableState:
        """Find the state that holds for a table with these receipts, which may have no rows."""
        stored = [receipt for receipt in receipts if receipt.state]
        documents = [receipt.state for receipt in stored if _format_of(receipt) >= FORMAT]
        if any(_format_of(receipt) > FORMAT for receipt in stored):
            raise TargetError("A newer Clearwell has loaded this target. Upgrade to load it.")
        if documents:
            states = msgspec.convert(documents, list[TableState])
            state = max(states, key=lambda candidate: candidate.sequence)
        else:
            in_order = sorted(stored, key=lambda receipt: receipt.read_at)
            unclaimed = {receipt.pipeline: receipt.state or {} for receipt in in_order}
            state = cls(unclaimed=unclaimed, has_rows=bool(unclaimed))
        if state.has_rows and not has_rows:
            return cls(
                sequence=state.sequence,
                children=state.children,
                fetched_children=state.fetched_children,
            )
        state.unclaimed = copy.deepcopy(state.unclaimed)  # claims must leave the receipts alone
        state.has_other_rows |= has_rows and not state.has_rows
        return state

    def to_json(self) -> dict[str, Any]:
        """Write the state as `Receipt.state` has it."""
        return msgspec.json.decode(msgspec.json.encode(self), type=dict)


def _format_of(receipt: Receipt) -> int:
    number = (receipt.state or {}).get("format")
    return number if isinstance(number, int) else 1
