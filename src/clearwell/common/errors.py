"""Every error that Clearwell raises, and the row exceptions that steps raise."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Any, ClassVar

from clearwell.common.advice import Advice, Interface, with_advice
from clearwell.common.events import Policy
from clearwell.common.installing import install_command

if TYPE_CHECKING:
    import clearwell


class ClearwellError(Exception):
    """Catch this to handle any of Clearwell's errors.

    Programs should go by `code` and `advice`, as the wording of a message may change.

    Args:
        problem: What is wrong, in full sentences.
        code: A stable name for this kind of problem, such as "empty_input". Each class of error has
            a general one.
        advice: The ways past the problem. `str(error)` words them for a Python program.

    Attributes:
        untouched: A target sets it on an error from its commit if no row can have landed. The load
            is then not in doubt.
    """

    code = "error"
    untouched: bool = False

    def __init__(
        self, problem: str = "", *, code: str | None = None, advice: Iterable[Advice] = ()
    ) -> None:
        super().__init__(problem)
        self.code = code or self.code
        self.advice = tuple(advice)

    @property
    def problem(self) -> str:
        """What is wrong, without the advice."""
        return str(self.args[0])

    def worded(self, interface: Interface, flags: Collection[str] = ()) -> str:
        """Word the problem and its advice for a user of `interface`. See `Advice.worded`."""
        return with_advice(self.problem, self.advice, interface, flags)

    def __str__(self) -> str:
        return self.worded("python")


class DefinitionError(ClearwellError):
    """Report a mistake in a definition or in how a step is written. No error policy applies.

    Args:
        problem: What is wrong, in full sentences.
        code: A stable name for this kind of problem, such as "empty_input".
        advice: The ways past the problem.
    """

    code = "definition"


PhaserError = DefinitionError
"""Phaser's name for `DefinitionError`."""


class DataError(ClearwellError):
    """Fail the whole run because of its data. Only other data or other code can help.

    Args:
        problem: What is wrong, in full sentences.
        code: A stable name for this kind of problem, such as "empty_input".
        advice: The ways past the problem.
    """

    code = "data"


class StoreError(ClearwellError):
    """A run's folder cannot be read, or lacks what was asked of it."""

    code = "run_store"


class ConnectorError(ClearwellError):
    """Report that a source or a target has failed.

    Args:
        problem: What is wrong, in full sentences and without credentials.
        transient: Whether trying again, with nothing changed, can help.
        code: A stable name for this kind of problem, such as "empty_input".
        advice: The ways past the problem.
    """

    code = "connector"

    def __init__(
        self,
        problem: str,
        *,
        transient: bool = False,
        code: str | None = None,
        advice: Iterable[Advice] = (),
    ) -> None:
        super().__init__(problem, code=code, advice=advice)
        self.transient = transient


class SourceError(ConnectorError):
    """Report that a source cannot be read.

    Args:
        problem: What is wrong, in full sentences and without credentials.
        transient: Whether trying again, with nothing changed, can help.
        code: A stable name for this kind of problem, such as "empty_input".
        advice: The ways past the problem.
    """

    code = "source"


class TargetError(ConnectorError):
    """Report that a target cannot be written.

    Args:
        problem: What is wrong, in full sentences and without credentials.
        transient: Whether trying again, with nothing changed, can help.
        code: A stable name for this kind of problem, such as "empty_input".
        advice: The ways past the problem.
    """

    code = "target"


class ClusterError(ClearwellError):
    """A cluster cannot be reached, or has lost a task for good. Trying again can help."""

    code = "cluster"


class RunFailed(ClearwellError):
    """Catch this to handle a run that ended without success.

    It has the code and the advice of the error that stopped the run, and each argument is also an
    attribute.

    Args:
        problem: What is wrong, in full sentences.
        run: The `Run`, with its events and tables.
        code: A stable name for this kind of problem, such as "empty_input".
        advice: The ways past the problem.
    """

    def __init__(
        self,
        problem: str,
        run: clearwell.Run,
        code: str | None = None,
        advice: Iterable[Advice] = (),
    ) -> None:
        super().__init__(problem, code=code, advice=advice)
        self.run = run

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.problem, self.run, self.code, self.advice)


class DataException(ClearwellError):
    """Raise this in a step to have the error policy decide what happens to the row.

    Args:
        message: What is wrong with the row.
        row: The row at fault, if the step sees many.
        column: The column at fault, for the event.
        value: The value at fault, for the event.
        **ignored: Other keywords, which Phaser's exceptions accept. They change nothing.
    """

    code = "row"
    policy: ClassVar[Policy | None] = None

    def __init__(
        self,
        message: str,
        *,
        row: object = None,
        column: str | None = None,
        value: object = None,
        **ignored: object,
    ) -> None:
        super().__init__(message)
        self.message = str(message)
        self.row: Any = row
        self.column = column
        self.value: Any = value


class PipelineErrorException(DataException):
    """Raise this in a step to make the row an error: the phase finishes, and the run then fails.

    Args:
        message: What is wrong with the row.
        row: The row at fault, if the step sees many.
        column: The column at fault, for the event.
        value: The value at fault, for the event.
        **ignored: Other keywords, which Phaser's exceptions accept. They change nothing.
    """

    policy = "collect"


class DropRowException(DataException):
    """Raise this in a step to set the row aside with a reason, and go on.

    Args:
        message: What is wrong with the row.
        row: The row at fault, if the step sees many.
        column: The column at fault, for the event.
        value: The value at fault, for the event.
        **ignored: Other keywords, which Phaser's exceptions accept. They change nothing.
    """

    policy = "drop_row"


class WarningException(DataException):
    """Raise this in a step to record a warning. The row goes on as it was before the step.

    Args:
        message: What is wrong with the row.
        row: The row at fault, if the step sees many.
        column: The column at fault, for the event.
        value: The value at fault, for the event.
        **ignored: Other keywords, which Phaser's exceptions accept. They change nothing.
    """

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
"""Another name for `PipelineErrorException`."""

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


def missing_extra(extra: str, purpose: str) -> DefinitionError:
    """The error for an optional library that is not installed."""
    return DefinitionError(
        f"{purpose} needs the {extra!r} extra. Run `{install_command(extra)}`", code="missing_extra"
    )
