"""Runs one check so that neither its failure nor its silence keeps the others from running."""

from __future__ import annotations

import contextvars
import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from polars.exceptions import PanicException

from clearwell.common.errors import ClearwellError
from clearwell.connectors import Finding
from clearwell.user_code.inspection import explain


class Entry(NamedTuple):
    """A finding, with what it is about, such as "target shop:orders"."""

    subject: str
    finding: Finding


def about(subject: str, check: Callable[[], Iterable[Finding]]) -> Iterator[Entry]:
    """Yield the findings of a check. An error ends it, and is its last finding."""
    try:
        for finding in check():
            yield Entry(subject, finding)
    except (Exception, PanicException, SystemExit) as error:
        yield Entry(subject, problem_of(error))


def problem_of(error: BaseException) -> Finding:
    """Describe any error as a problem."""
    if isinstance(error, ClearwellError):
        return Finding.of_error(error)
    return Finding("problem", explain(error), "error")


def has_problem(entries: Iterable[Entry]) -> bool:
    """Tell whether any of these would fail a run."""
    return any(entry.finding.status == "problem" for entry in entries)


def within(seconds: float, subject: str, entries: Iterator[Entry]) -> list[Entry]:
    """Collect entries until they end, or until none has come for this long.

    A run waits for a lock for an hour, so the check has a thread that can be left behind.
    """
    arrivals: queue.SimpleQueue[Entry | None] = queue.SimpleQueue()

    def collect() -> None:
        try:
            for entry in entries:
                arrivals.put(entry)
        except Exception as error:
            arrivals.put(Entry(subject, problem_of(error)))
        finally:
            arrivals.put(None)

    threading.Thread(target=contextvars.copy_context().run, args=(collect,), daemon=True).start()
    collected = []
    try:
        while (entry := arrivals.get(timeout=seconds)) is not None:
            collected.append(entry)
    except queue.Empty:
        problem = (
            f"It gave no answer in {seconds:g} s. Another program may have it locked. To wait "
            "longer, pass --timeout."
        )
        collected.append(Entry(subject, Finding("problem", problem, "no_answer")))
    return collected
