"""Every error that Clearwell raises, and the row exceptions that steps raise."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from typing import Any, ClassVar

from clearwell.events import Policy
from clearwell.installing import install_command


class ClearwellError(Exception):
    """The base of all of Clearwell's errors."""

    untouched = False
    """Set by a target that has failed, if it is sure that no row reached it."""


class PhaserError(ClearwellError):
    """A mistake in a definition or in a step's contract. No error policy applies to it."""


class DataError(ClearwellError):
    """The data, or a check on it, fails the whole run. Only other data or code can help."""


class StoreError(ClearwellError):
    """A run's folder cannot be read, or lacks what was asked of it."""


class PlaceError(ClearwellError):
    """Something outside the process failed. `transient` says whether a retry can help."""

    def __init__(self, message: str, *, transient: bool = False) -> None:
        super().__init__(message)
        self.transient = transient


class SourceError(PlaceError):
    """A source cannot be read."""


class TargetError(PlaceError):
    """A target cannot be written."""


class ClusterError(ClearwellError):
    """A cluster cannot be reached, or has lost a task for good. Trying again can help."""


class RunFailed(ClearwellError):
    """A run ended without success. `run` is the `Run`, with its events and tables."""

    def __init__(self, message: str, run: Any) -> None:
        super().__init__(message)
        self.run = run

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.run)


class DataException(ClearwellError):
    """Something is wrong with one row. Raised as it is, the error policy decides the row's fate.

    `column` and `value` go into the event. `row` names the row from a step that sees many.
    """

    policy: ClassVar[Policy | None] = None

    def __init__(self, message: str, **details: Any) -> None:
        super().__init__(message)
        self.message = str(message)
        self.row: Any = details.get("row")
        self.column: str | None = details.get("column")
        self.value: Any = details.get("value")


class PipelineErrorException(DataException):
    """The row is in error: the phase finishes, then the run fails and loads nothing."""

    policy = "collect"


class DropRowException(DataException):
    """Set the row aside with this reason, and go on."""

    policy = "drop_row"


class WarningException(DataException):
    """Record a warning. The row goes on as it was before the step."""

    policy = "warn"


class StopNowException(DataException):
    """Fail the run at this row."""

    policy = "stop_now"


class RowProblems(DataException):
    """Several things are wrong with one row. Each problem becomes an event of its own."""

    def __init__(self, problems: Iterable[DataException]) -> None:
        self.problems = list(problems)
        super().__init__("; ".join(problem.message for problem in self.problems))


DataErrorException = PipelineErrorException

_LISTED_NAMES = 20


def suggest(name: object, valid: Iterable[str]) -> str:
    """A sentence that gives the valid name nearest to `name`, or else lists the valid names."""
    by_case = {option.casefold(): option for option in valid}
    if near := difflib.get_close_matches(str(name).casefold(), by_case, n=1):
        return f"Did you mean {by_case[near[0]]!r}?"
    if not by_case:
        return "There are none."
    listed = ", ".join(map(repr, list(by_case.values())[:_LISTED_NAMES]))
    return f"Choose from {listed}{', ...' if len(by_case) > _LISTED_NAMES else '.'}"


def missing_extra(extra: str, purpose: str) -> PhaserError:
    """The error for an optional library that is not installed."""
    return PhaserError(f"{purpose} needs the {extra!r} extra. Run `{install_command(extra)}`")
