"""The errors by which a cursor stops, where going on would leave late rows behind."""

from __future__ import annotations

from clearwell.common.advice import Advice
from clearwell.common.errors import DataError, SourceError
from clearwell.common.wording import plural
from clearwell.engine.feeds.matching import Feed


def came_too_late(feed: Feed, count: int, column: str, shown_floor: str) -> SourceError:
    """Say that a source has gained rows below those that its cursor remembers."""
    target = feed.target.target
    advice = [
        Advice(
            "If the source still has all its rows, to load it whole", {"full_refresh": True}, "run"
        ),
        Advice(
            "To load the rows from an earlier value on"
            if target.mode.repeatable
            else "If it has only rows that are new, to load them from their lowest value on",
            command="state set",
            arguments=("PIPELINE_FILE", "VALUE"),
        ),
        Advice("To say how late a row may be, and leave out later ones", {"lookback": "..."}),
    ]
    return SourceError(
        f"{feed.source.source.label} has gained {plural(count, 'row')} with {column} below "
        f"{shown_floor}, where new rows cannot be told from those that {target.label} has. "
        "Nothing was loaded.",
        code="late_rows",
        advice=advice,
    )


def transaction_still_open(label: str, transaction: str, most: int) -> DataError:
    """Say that an append cannot remember all the rows above what a transaction may yet commit."""
    # As an error of the data, it makes a resume read again. The saved rows would fail as before.
    return DataError(
        f"Transaction {transaction} was open when {label} was read, and may commit rows below the "
        f"last {most:,}, which is all that an append can remember. Nothing was loaded. Run again "
        "once it has ended, or load by key.",
        code="transaction_still_open",
    )
