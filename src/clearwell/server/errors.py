"""Why the server refuses a request. Each has an HTTP status of its own."""

from __future__ import annotations

from clearwell.common.errors import ClearwellError, StoreError


class NotFoundError(StoreError):
    """There is no such pipeline, run, trigger or file."""


class ConflictError(ClearwellError):
    """The request is valid, but conflicts with the present state, as of a run or a file."""


class ForbiddenError(ClearwellError):
    """The server does not do this for anyone."""


class QueueFullError(ClearwellError):
    """No more runs can wait."""


class TooLargeError(ClearwellError):
    """An upload is over its limit."""
