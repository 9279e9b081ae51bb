"""Retries with tenacity, which is slow to import, and so is loaded only after a failure."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def retried(
    action: Callable[[], T],
    is_retryable: Callable[[BaseException], bool],
    *,
    attempts: float = float("inf"),
    first_wait: float,
    longest_wait: float = 60,
    seconds: float = float("inf"),
    least_wait: Callable[[BaseException | None], float] = lambda error: 0,
    tell: Callable[[int, BaseException | None], None] = lambda number, error: None,
    sleep: Callable[[float], None] | None = None,
) -> T:
    """Call `action` until it works, with exponential backoff and jitter, and return its result.

    Args:
        action: One attempt.
        is_retryable: Says whether an error is transient. Any other is raised at once.
        attempts: How many attempts to make in all. The last one's error is raised.
        first_wait: The seconds before the second attempt. Each later wait is about twice the last.
        longest_wait: The seconds at which the waits stop growing.
        seconds: The time after which no further attempt starts.
        least_wait: Gives the seconds that an error itself asks for, as `Retry-After` does.
        tell: Is called before each wait, with the failed attempt's number and its error.
        sleep: Waits in place of `time.sleep`. It may raise, to end the attempts.
    """
    try:
        return action()
    except Exception as error:
        if not is_retryable(error):
            raise
        first_error = [error]

    import tenacity

    def attempt() -> T:
        if first_error:
            raise first_error.pop()
        return action()

    def error_of(call: tenacity.RetryCallState) -> BaseException | None:
        return call.outcome.exception() if call.outcome else None

    backoff = tenacity.wait_exponential(first_wait, longest_wait)
    with_jitter = backoff + tenacity.wait_random(0, first_wait)
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(is_retryable),
        stop=lambda call: (
            call.attempt_number >= attempts or (call.seconds_since_start or 0) >= seconds
        ),
        wait=lambda call: max(least_wait(error_of(call)), with_jitter(call)),
        before_sleep=lambda call: tell(call.attempt_number, error_of(call)),
        sleep=sleep or time.sleep,
        reraise=True,
    )(attempt)
