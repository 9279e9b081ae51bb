"""The words for what happens to a row: error policies and kinds of event."""

from __future__ import annotations

from typing import Final, Literal

Policy = Literal["collect", "warn", "drop_row", "stop_now"]
ErrorPolicy = Literal[
    Policy, "ON_ERROR_COLLECT", "ON_ERROR_WARN", "ON_ERROR_DROP_ROW", "ON_ERROR_STOP_NOW"
]
"""What happens to a bad row. Each `ON_ERROR_` constant stands for the policy of its name."""
Kind = Literal["error", "warning", "dropped", "filtered"]

ON_ERROR_COLLECT: Final = "ON_ERROR_COLLECT"
"""Take a bad row out, finish the phase, and then fail the run."""
ON_ERROR_WARN: Final = "ON_ERROR_WARN"
"""Record a warning, and let the bad row go on."""
ON_ERROR_DROP_ROW: Final = "ON_ERROR_DROP_ROW"
"""Set a bad row aside with its reason, and go on."""
ON_ERROR_STOP_NOW: Final = "ON_ERROR_STOP_NOW"
"""Fail the run at the first bad row."""

KIND_OF_POLICY: Final[dict[Policy, Kind]] = {
    "collect": "error",
    "warn": "warning",
    "drop_row": "dropped",
    "stop_now": "error",
}

REJECTED: Final[tuple[Kind, ...]] = ("error", "dropped")
"""The kinds that take a row out because something is wrong with it."""

EVENT_COLUMNS: Final = ("kind", "phase", "step", "source", "line", "column", "value", "message")
