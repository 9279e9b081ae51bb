"""Decides, part by part, whether a translated step's next rows go to columns or to Python."""

from __future__ import annotations

import sys
from collections.abc import Callable

SAMPLE_ROWS = 500
"""How many rows are timed both ways, before a step with pure calls is given a larger part."""
_SAMPLE_MARGIN = 1.5
"""A sample favours Python, as values repeat less in it and the expressions' start counts more."""
_TRIAL_ROWS = 8000
_CALLS_AT_ONCE = 50_000
"""About how many calls of pure functions a part makes. Their results are all in memory."""
_MANY_CALLS = 0.5
"""The number of calls for each row past which Python alone may be quicker, and is timed."""
_TIMED_ROWS = 2000
_LONGEST_REST = 16


class Pace:
    """Keeps the cost of trying small, by resting longer each time that Python does better."""

    def __init__(self) -> None:
        self.rows = _TRIAL_ROWS
        """About how many rows the next part is to have."""
        self.has_timed_python = False
        self._column_rows = self.rows
        self._rest, self._next_rest = 0, 1
        self._to_beat: float | None = None
        self._until_timed = 0

    @property
    def tries_columns(self) -> bool:
        """Whether the next part is for the expressions."""
        return not self._rest and self._to_beat is None

    def rest(self) -> None:
        """Leave the rest of this batch, or some batches, to Python."""
        self._rest, self._next_rest = self._next_rest, min(self._next_rest * 4, _LONGEST_REST)
        self.rows, self._column_rows = sys.maxsize, _TRIAL_ROWS

    def sampled(self, calls: int, in_columns: float, time_python: Callable[[], float]) -> None:
        """Take in that `SAMPLE_ROWS` rows took so many `calls`, and so many seconds as columns."""
        if calls > _MANY_CALLS * SAMPLE_ROWS and in_columns > _SAMPLE_MARGIN * time_python():
            self.has_timed_python = True
            self.rest()

    def ran_as_columns(self, rows: int, calls: int, seconds: float) -> None:
        """Take in that so many `rows` took so many `calls` of pure functions, and so long."""
        self.rows = self._column_rows = (
            _CALLS_AT_ONCE * max(1, rows // calls) if calls else sys.maxsize
        )
        self._until_timed -= 1
        if calls <= _MANY_CALLS * rows:
            self._next_rest = 1
        elif self._until_timed < 0 and rows >= _TIMED_ROWS:
            self._to_beat, self.rows = seconds / rows, _TIMED_ROWS
            self.has_timed_python = True
        elif self._until_timed < 0:  # too few rows to time
            self.rows = _TRIAL_ROWS

    def ran_in_python(self, rows: int, seconds: float) -> None:
        """Take in that Python alone took so long for so many `rows`."""
        to_beat, self._to_beat = self._to_beat, None
        if to_beat is None:
            self._rest = max(0, self._rest - 1)
        elif seconds < to_beat * rows:
            self.rest()
        else:
            is_close = seconds < 1.5 * to_beat * rows
            self._until_timed, self._next_rest = 2 if is_close else _LONGEST_REST, 1
        if not self._rest:
            self.rows = self._column_rows
