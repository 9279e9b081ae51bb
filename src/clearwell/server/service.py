"""What the API and the web app can ask of a project."""

from __future__ import annotations

import secrets
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import msgspec

from clearwell.common import settings
from clearwell.common.advice import Advice
from clearwell.common.errors import DefinitionError
from clearwell.jobs.run_request import RunRequest
from clearwell.server import tokens
from clearwell.server.backfills import Backfill, Backfills, backfill_requests, backfill_title
from clearwell.server.block_runs import BlockRuns
from clearwell.server.catalog import Catalog
from clearwell.server.corrections import Corrections, is_correction
from clearwell.server.database import Database
from clearwell.server.errors import ConflictError, NotFoundError
from clearwell.server.history import History, RunRecord
from clearwell.server.queue import Cause, Queue
from clearwell.server.scheduler import Scheduler
from clearwell.server.triggers import Trigger, Triggers, check_words


class Service:
    """The project in the current folder."""

    def __init__(self, workers: int, read_only: bool = False) -> None:
        database = Database(settings.home())
        self.read_only = read_only
        self.followable = ("resume",) if read_only else ("resume", "run")
        """The commands of the advice that it follows. A new run's options may delete rows."""
        self.catalog, self.triggers = Catalog(), Triggers(database)
        self.queue = Queue(database, self.catalog.secrets_of)
        self.history = History(self.queue, self.catalog)
        self.backfills = Backfills(self.queue, self.history)
        self.corrections = Corrections(self.queue, self.history)
        self.block_runs = BlockRuns()
        self.scheduler = Scheduler(self.queue, self.catalog, workers)

    def call(self, trigger: Trigger, variables: dict[str, Any], key: str | None) -> RunRecord:
        """Queue a trigger's pipeline. The same `key` again gives the same run."""
        check_words(variables, trigger.free_text, "For any text, let the trigger take free text.")
        if trigger.pipeline not in self.catalog.pipelines and self.catalog.settled:
            raise ConflictError(
                f"The pipeline {trigger.pipeline!r} is gone, or cannot be imported."
            )
        request = RunRequest(
            run_id=new_run_id(f"api-{trigger.id}", key),
            variables=variables,
            untrusted=tuple(variables),
        )
        return self._add(trigger.pipeline, request, "api")

    def run(
        self, name: str, variables: dict[str, Any], key: str | None = None, **options: Any
    ) -> RunRecord:
        """Queue a pipeline for someone who is logged in. `options` are for `Pipeline.run`."""
        self._check(variables)
        self.catalog.get(name).typed(variables)  # a wrong type is refused in the form
        request = RunRequest(
            run_id=new_run_id("manual", key),
            variables=variables,
            untrusted=tuple(variables),
            options=options,
        )
        return self._add(self.catalog.get(name).name, request, "manual")

    def backfill(self, name: str, values: Mapping[str, str], **dates: Any) -> tuple[Backfill, int]:
        """Queue the missing runs of a backfill. Returns it, and how many runs were queued."""
        pipeline = self.catalog.get(name)
        requests = backfill_requests(pipeline, values, **dates)
        for request in requests:
            self._check(request.variables)
        title = backfill_title(pipeline, values, **dates)
        number, queued = self.backfills.start(pipeline, requests, title)
        return self.backfills.get(number), queued

    def cancel(self, record: RunRecord) -> None:
        """Stop a run, or take it out of the queue."""
        if record.job is None:
            raise ConflictError(f"Run {record.run_id} was not started here. Stop it where it was.")
        self.queue.cancel(record.job)

    def retry(self, record: RunRecord, **options: Any) -> RunRecord:
        """Continue a run that did not succeed, or cut short its wait for a retry.

        Args:
            record: The run.
            options: Options of `Pipeline.run` for the next attempt only, such as `resend`.
        """
        waits = record.job and record.status == "queued" and record.job.failures
        if not waits and (record.active or (record.status == "succeeded" and not options)):
            raise ConflictError(f"Run {record.run_id} cannot be retried: it is {record.status}.")
        if (name := self.queue.present_name(record.pipeline)) != record.pipeline:
            raise ConflictError(f"The pipeline is now called {name!r}. Start a new run of it.")
        self.catalog.get(record.pipeline)
        self.corrections.check_retry(record)
        if record.job and waits:
            self.queue.update(record.job, not_before=0, attempt_options=options)
            self.queue.changed.set()
        else:
            request = self.queue.request_of(record.job) if record.job else None
            request = request or RunRequest(run_id=record.run_id)
            with self.queue.database.transaction():
                for job in self.queue.renew(record.pipeline, [request], "manual"):
                    self.queue.update(job, attempt_options=options)
        return self.history.record(record.pipeline, record.run_id)

    def follow(self, record: RunRecord, position: int) -> RunRecord:
        """Do what a piece of a failed run's advice says, and return the run that this queues."""
        advice: Advice | None = dict(enumerate(record.advice)).get(position)
        if advice is None or advice.command not in self.followable:
            raise NotFoundError(f"Run {record.run_id} has no such advice to follow.")
        if advice.command == "resume":
            stopped = self.history.find(advice.arguments[0], record.pipeline)
            return self.retry(stopped, **advice.options)
        if is_correction(record.run_id):
            raise ConflictError("Load corrected rows from the page of the run that rejected them.")
        name, request = self.catalog.get(record.pipeline).name, record.request(self.queue)
        options = request.options | advice.options
        once = {"resend": options.pop("resend", False)}  # an automatic retry must not resend
        request = msgspec.structs.replace(request, run_id=new_run_id("manual"), options=options)
        with self.queue.database.transaction():
            self.queue.update(self.queue.add(name, request, "manual"), attempt_options=once)
        return self.history.record(name, request.run_id)

    def _add(self, pipeline: str, request: RunRequest, cause: Cause) -> RunRecord:
        # An idempotency key that was used before the pipeline was renamed still names that run.
        names = self.queue.names_of(pipeline)
        name = next((name for name in names if self.queue.get(name, request.run_id)), pipeline)
        self.queue.add(name, request, cause)
        return self.history.record(name, request.run_id)

    def _check(self, variables: dict[str, Any]) -> None:
        # Whoever can edit code gains nothing by way of a variable.
        free_text = () if self.read_only else variables
        check_words(variables, free_text, "A read-only server takes no other text.")


def new_run_id(prefix: str, key: str | None = None) -> str:
    """Make a run id that is new, or that is the same for the same idempotency `key`."""
    if key is None:
        return f"{prefix}-{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(4)}"
    if not key.strip():
        raise DefinitionError("Idempotency-Key is empty. Give it a value, or leave it out.")
    return f"{prefix}-{tokens.hashed(key)[:24]}"
