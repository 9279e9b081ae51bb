"""Records why a run has failed, and whether trying it again can help."""

from __future__ import annotations

from clearwell.common.errors import (
    ClearwellError,
    ClusterError,
    ConnectorError,
    DataError,
    DefinitionError,
    SourceError,
    StoreError,
)
from clearwell.common.redaction import redact
from clearwell.runs.storage.manifest import Failure, Stage
from clearwell.user_code.inspection import explain


def failure_of(error: BaseException) -> Failure:
    """Describe the error that has stopped a run, without credentials."""
    if not isinstance(error, ClearwellError):
        return _unforeseen(error)
    stage: Stage = "system"
    message, retryable = redact(error.problem), False
    match error:
        case DefinitionError():
            stage = "definition"
        case DataError():
            stage = "data"
        case ConnectorError():
            stage = "source" if isinstance(error, SourceError) else "load"
            retryable = error.transient
        case ClusterError():
            retryable = True
        case StoreError():
            message, retryable = _of_files(message), True
        case _:
            return _unforeseen(error)
    return Failure(
        stage=stage, message=message, retryable=retryable, code=error.code, advice=error.advice
    )


def _unforeseen(error: BaseException) -> Failure:
    message = redact(str(error))
    if isinstance(error, SystemExit):
        return Failure(
            stage="data", message=f"The run was cut short by {explain(error)}", code="exit"
        )
    # Polars gives some errors of the file system as its own.
    if isinstance(error, OSError) or "(os error " in message:
        return Failure(stage="system", message=_of_files(message), retryable=True, code="disk")
    message = f"An unexpected {type(error).__name__}: {message}"
    return Failure(stage="system", message=message, code="unexpected")


def _of_files(message: str) -> str:
    return f"The run could not use its files: {message}"
