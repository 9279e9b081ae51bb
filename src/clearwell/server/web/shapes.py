"""What the API takes and gives, from which its OpenAPI description is made."""

from __future__ import annotations

import json
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

from clearwell.server.history import Record

State = Literal["initial", "running", "completed", "failed", "cancelled"]

STATE_OF: dict[str, State] = {
    "queued": "initial",
    "running": "running",
    "succeeded": "completed",
    "failed": "failed",
    "interrupted": "failed",
    "cancelled": "cancelled",
}


class Body(BaseModel):
    """A request's body, in which a misspelt key is an error."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _can_be_stored(cls, value: Any) -> Any:
        """Python's parser lets in NaN, which would be stored as null, and half a character."""
        if isinstance(value, dict):
            try:
                json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
            except (ValueError, RecursionError):
                raise ValueError("send only finite numbers and valid Unicode") from None
        return value


class Wanted(Body):
    """The run to make."""

    variables: dict[str, Any] = {}


class Call(Body):
    """A call of a trigger."""

    pipeline_run: Wanted = Wanted()


class Retry(Body):
    """How to retry."""

    resend: bool = Field(False, description="Send again to a target that keeps no receipt.")


class Backfill(Body):
    """The options of `clearwell backfill`."""

    values: dict[str, str] = Field({}, examples=[{"month": "01,02,03"}])
    start: str | None = None
    end: str | None = None
    every: str | None = None
    label: str = ""


class NewTrigger(Body):
    """A trigger to make."""

    pipeline: str
    name: str = Field("", max_length=200)
    enabled: bool = True
    free_text: str = Field("", description="Variables that may hold any text, with commas between.")


class PipelineRun(BaseModel):
    """One run."""

    id: int | None = Field(description="Its number in the queue. A command's run has none.")
    run_id: str
    pipeline_uuid: str = Field(description="The pipeline's name.")
    status: State
    cause: str
    variables: dict[str, Any]
    created_at: datetime
    started_at: datetime | None
    completed_at: datetime | None
    error: str | None
    rows_read: int
    rows_rejected: int


class RunReply(BaseModel):
    """One run, under its key."""

    pipeline_run: PipelineRun


class RunsReply(BaseModel):
    """Runs, newest first."""

    pipeline_runs: list[PipelineRun]


class Fault(BaseModel):
    """What went wrong, and what to do."""

    code: int
    message: str


class ErrorReply(BaseModel):
    """The body of every error."""

    error: Fault


def pipeline_run(record: Record) -> PipelineRun:
    """`record` as the API gives it."""
    job, entry = record.job, record.entry
    completed_at = None
    if job and job.finished_at and job.status == record.status:
        completed_at = datetime.fromtimestamp(job.finished_at, UTC)
    elif not record.active and record.folder:
        completed_at = record.folder.manifest.finished_at
    started_at = datetime.fromtimestamp(job.started_at, UTC) if job and job.started_at else None
    return PipelineRun(
        id=job.id if job else None,
        run_id=record.run_id,
        pipeline_uuid=record.pipeline,
        status=STATE_OF[record.status],
        cause=record.cause,
        variables=record.variables,
        created_at=record.created_at,
        started_at=datetime.fromisoformat(entry.started_at) if entry else started_at,
        completed_at=completed_at,
        error=record.error,
        rows_read=entry.rows_read if entry else 0,
        rows_rejected=entry.rejected if entry else 0,
    )
