"""The base of extractors, transformers and filters, which are objects that hold state."""

from __future__ import annotations

import copy
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import date, datetime
from decimal import Decimal
from typing import Any, ParamSpec, TypeVar

from clearwell.user_code.awaiting import resolved, wait_for

Copied = TypeVar("Copied")
Parameters = ParamSpec("Parameters")

_ATOMS = frozenset({str, int, float, bool, type(None), date, datetime, Decimal})


def plain_or_async(method: Callable[Parameters, object]) -> Callable[Parameters, Any]:
    """Tell type checkers that an async method may be overridden by a plain one."""
    return method


class RecordProcessor:
    """Each run works on a copy of the object, so no run sees what an earlier one left in it."""

    @plain_or_async
    async def start(self, variables: Mapping[str, Any]) -> None:
        """Get ready for the first record, as by opening connections. It may be plain or async.

        Args:
            variables: The run's variables.
        """

    @plain_or_async
    async def finish(self, variables: Mapping[str, Any]) -> None:
        """Clean up after the last record, or after a failure. It may be plain or async.

        Args:
            variables: The run's variables.
        """


def own_copy(value: Copied) -> Copied:
    """Copy `value` with its attributes and containers. Clients and lists' items are shared."""
    if not isinstance(value, RecordProcessor | dict | list | set | deque):
        return value
    copied = copy.copy(value)
    members = vars(copied) if isinstance(copied, RecordProcessor) else copied
    if isinstance(members, dict):
        for name, member in list(members.items()):
            members[name] = own_copy(member)
    return copied


@contextmanager
def started(worker: RecordProcessor, variables: Mapping[str, Any]) -> Iterator[None]:
    """Call the `start` of `worker`, and its `finish` on leaving."""
    wait_for(resolved(worker.start(variables)))
    try:
        yield
    finally:
        wait_for(resolved(worker.finish(variables)))


def snapshot(value: Any) -> Any:
    """Copy a record at every depth, as the generator that yielded it may go on to edit it."""
    if type(value) is list:
        return [item if type(item) in _ATOMS else snapshot(item) for item in value]
    if type(value) is not dict and not isinstance(value, Mapping):
        return value
    copied = {**value}
    for key, item in copied.items():
        if type(item) not in _ATOMS:
            copied[key] = snapshot(item)
    return copied
