"""The error that a server's failure becomes, and which of those are retried."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from clearwell.common.advice import Advice
from clearwell.common.errors import ConnectorError
from clearwell.common.retries import retried

log = logging.getLogger(__name__)

Result = TypeVar("Result")

FIRST_WAIT = 0.5
LONGEST_BACKOFF = 30
LONGEST_WAIT = 300
"""A server that asks for more seconds than this is not waited for."""


class RemoteError(ConnectorError):
    """A server failed. The source or target that asked turns this into its own kind of error.

    Attributes:
        wait: The seconds for which the server asked to be left alone.
        status: The HTTP status, if there was an answer.
        uncertain: Whether the server may have done, or may yet do, what it was asked.
        server_error: The error as the server gave it, if the client could parse one.
    """

    def __init__(
        self,
        problem: str,
        *,
        transient: bool = False,
        code: str | None = None,
        advice: Iterable[Advice] = (),
        wait: float = 0,
        status: int | None = None,
        uncertain: bool = False,
    ) -> None:
        super().__init__(problem, transient=transient, code=code, advice=advice)
        self.wait = wait
        self.status = status
        self.uncertain = uncertain
        self.server_error: Any = None


@contextmanager
def failing_as(kind: type[ConnectorError]) -> Iterator[None]:
    """Turn a `RemoteError` into a source's or a target's error."""
    try:
        yield
    except RemoteError as error:
        code = None if error.code == RemoteError.code else error.code
        raise kind(
            error.problem, transient=error.transient, code=code, advice=error.advice
        ) from None


def with_retries(
    attempt: Callable[[], Result],
    retries: int,
    *,
    repeatable: bool = True,
    sleep: Callable[[float], None] | None = None,
) -> Result:
    """Call `attempt` until it works, or has been retried `retries` times.

    An attempt that is not `repeatable` is not retried if the server may have acted on it. `sleep`
    waits in place of `time.sleep`.
    """

    def is_retryable(error: BaseException) -> bool:
        return (
            isinstance(error, RemoteError)
            and error.transient
            and error.wait <= LONGEST_WAIT
            and (repeatable or not error.uncertain)
        )

    try:
        return retried(
            attempt,
            is_retryable,
            attempts=retries + 1,
            first_wait=FIRST_WAIT,
            longest_wait=LONGEST_BACKOFF,
            least_wait=_wait_asked_for,
            tell=_log_retry,
            sleep=sleep,
        )
    except RemoteError as error:
        if retries and is_retryable(error):
            error.args = (f"{error.problem} It was tried {retries + 1} times.",)
        raise


def _wait_asked_for(error: BaseException | None) -> float:
    return error.wait if isinstance(error, RemoteError) else 0


def _log_retry(attempt_number: int, error: BaseException | None) -> None:
    wait = _wait_asked_for(error)
    log.warning("%s Trying again%s.", error, f" in {wait:.0f} s" if wait else "")
