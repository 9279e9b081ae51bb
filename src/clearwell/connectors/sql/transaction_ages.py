"""The age of an open transaction, on a server that has its start in whole local seconds."""

from __future__ import annotations

from datetime import timedelta

_CLOCK_CHANGE = timedelta(hours=1)


def age_by_local_clock(seconds: float) -> timedelta:
    """Give the greatest age that it can have, if the server's clock shows `seconds` since then."""
    age = timedelta(seconds=max(seconds, 0) + 1)
    # The clocks may have gone back in between, unless it has evidently only just begun.
    return age if 0 <= seconds <= 1 else age + _CLOCK_CHANGE
