"""What a step can know about its run, and tell it."""

from __future__ import annotations

import copy
import threading
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from os import PathLike
from typing import Any, NamedTuple

from clearwell.common.errors import DefinitionError
from clearwell.common.events import ON_ERROR_COLLECT, ErrorPolicy, Kind

REPORTING_METHODS = frozenset({"add_warning", "add_error", "add_dropped_row"})
"""The context's methods for reporting a row. Each takes a step, a row and a message."""

_taking_up = threading.RLock()  # one pipeline may run in several threads


class Report(NamedTuple):
    """Something that a step said about a row, or about the table if `row` is None."""

    kind: Kind
    row: Any
    message: str
    error: Exception | None = None
    """An exception that the step caught. The engine judges it, in place of the other fields."""


class Context:
    """Share variables between the steps of a run, and report on rows.

    A step gets the run's context by having a parameter called `context`.

    Args:
        variables: The defaults that a run starts with.
        working_dir: Where runs are kept.
        error_policy: The default error policy of a phase that is given this context.
        verbose: Whether to print progress.
    """

    def __init__(
        self,
        variables: Mapping[str, Any] | None = None,
        working_dir: str | PathLike[str] | None = None,
        error_policy: ErrorPolicy = ON_ERROR_COLLECT,
        verbose: bool = False,
    ) -> None:
        self.variables = dict(variables or {})
        self.working_dir = working_dir
        self.error_policy = error_policy
        self.verbose = verbose
        self.run_id: str | None = None
        self.started_at = datetime.now(UTC)
        self.attachments: Any = None  # the engine sets it: see `runs.storage.attachments`
        self.loader: Any = None  # the engine sets it: see `engine.loading.side_loads`
        # The engine empties this into the run's events; in a unit test it stays to be read.
        self.reports: list[Report] = []
        self._defaults: dict[str, Any] = {}
        self._left: dict[str, Any] = {}

    def add_variable(self, name: str, value: object) -> None:
        """Set a variable, which every later step of the run can read.

        Args:
            name: The variable's name.
            value: Its value.
        """
        self.variables[name] = value
        self._left.pop(name, None)

    def get(self, name: str, default: object = None) -> Any:
        """Read one of the run's variables.

        Args:
            name: The variable's name.
            default: What to return if there is no such variable.
        """
        return self.variables.get(name, default)

    def take_up(self, run: Context) -> None:
        """Show the variables that `run` ended with. The next run does not start from them."""
        with _taking_up:
            self._defaults, self._left = self.defaults(), dict(run.variables)
            self.variables = self._defaults | self._left

    def defaults(self) -> dict[str, Any]:
        """Give the variables that a run starts with, without what the last run added."""
        with _taking_up:
            now = self.variables
            left = {name for name in now if name in self._left and now[name] is self._left[name]}
            return {
                name: self._defaults[name] if name in left else value
                for name, value in now.items()
                if name not in left or name in self._defaults
            }

    def add_warning(self, step: object, row: object, message: str) -> None:
        """Record a warning on `row`, which goes on with the step's edits.

        Args:
            step: The step that reports. It may be None, as the running step is the one recorded.
            row: The row as the step was given it, or None to speak of the whole table.
            message: What is wrong with the row.
        """
        self.reports.append(Report("warning", row, str(message)))

    def add_error(self, step: object, row: object, message: str) -> None:
        """Take `row` out as an error, so that the run fails when the phase ends.

        Args:
            step: The step that reports. It may be None, as the running step is the one recorded.
            row: The row as the step was given it, or None to speak of the whole table.
            message: What is wrong with the row.
        """
        self.reports.append(Report("error", row, str(message)))

    def add_dropped_row(self, step: object, row: object, message: str) -> None:
        """Set `row` aside with this reason.

        Args:
            step: The step that reports. It may be None, as the running step is the one recorded.
            row: The row as the step was given it, or None to speak of the whole table.
            message: What is wrong with the row.
        """
        self.reports.append(Report("dropped", row, str(message)))

    def process_exception(self, exc: Exception, phase: object, step: object, row: object) -> None:
        """Give `row` the fate that it would have if a row step had raised `exc` for it.

        Args:
            exc: The exception that the step has caught.
            phase: The phase that reports. It may be None, as the running phase is the one recorded.
            step: The step that reports. It may be None, as the running step is the one recorded.
            row: The row as the step was given it, or None to speak of the whole table.
        """
        self.reports.append(Report("error", row, str(exc), exc))

    def take_reports(self) -> list[Report]:
        """Hand over, and forget, what steps have reported so far."""
        taken = self.reports[:]
        self.reports.clear()
        return taken


_USUAL = frozenset(vars(Context()))


def additions(context: Context) -> list[Any]:
    """List what a user has added to `context`: a subclass, and attributes with their names."""
    attributes = [pair for pair in vars(context).items() if pair[0] not in _USUAL]
    return attributes if type(context) is Context else [type(context), *attributes]


def for_a_run(
    context: Context, variables: Mapping[str, Any], working_dir: str | PathLike[str]
) -> Context:
    """Copy the definition's context, with its class and attributes, for one run."""
    fresh = Context(variables, working_dir, context.error_policy, context.verbose)
    copied = copy.copy(context)
    vars(copied).update(vars(fresh))
    return copied


def merged(pipelines: Context, phases: Iterable[Context]) -> Context:
    """Merge the contexts of a pipeline and its phases into the one that all steps share."""
    contexts = [*phases, pipelines]
    kinds = {type(given): given for given in contexts if type(given) is not Context}
    if len(kinds) > 1:
        names = " and ".join(kind.__name__ for kind in kinds)
        raise DefinitionError(
            f"A run has one context, which cannot be both {names}. Use one class."
        )
    context = copy.copy(next(iter(kinds.values()), pipelines))
    for given in contexts:
        vars(context).update(vars(given))
    return context
