"""One try of a task: the run that it makes, and what Airflow is told of it."""

from __future__ import annotations

import copy
import os
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Protocol

from airflow.sdk.exceptions import AirflowFailException, AirflowTaskTimeout

from clearwell.airflow import ids
from clearwell.airflow.connections import Connections
from clearwell.airflow.locating import as_pipeline, file_of, reference_in, working_in
from clearwell.airflow.times import run_times
from clearwell.common import settings
from clearwell.common.errors import ClearwellError, DefinitionError, RunFailed
from clearwell.common.redaction import redact
from clearwell.common.untrusted import distrusting
from clearwell.connectors.interface.profiles import supplied_by
from clearwell.discovery import find_pipeline
from clearwell.jobs.backfill import PART
from clearwell.model.scheduling import SchedulingOptions
from clearwell.monitoring.alerts import Alert, send_alerts
from clearwell.pipeline import Pipeline
from clearwell.runs.run import Run
from clearwell.runs.storage.store import Store

_SEND_AGAIN = "See what it holds, then clear the task to send the rows again."


class TaskOptions(Protocol):
    """What a try needs of its `ClearwellOperator`, which explains these options."""

    pipeline: Any
    variables: Mapping[str, Any] | None
    connections: dict[str, str]
    cwd: str | os.PathLike[str] | None
    working_dir: str | os.PathLike[str] | None
    timezone: str | None
    retry_all: bool
    resend: bool
    declared_params: dict[str, Any]
    do_xcom_push: bool
    log: Any


class TaskTry:
    """Runs an operator's pipeline, with what Airflow's context says of the try."""

    def __init__(self, operator: TaskOptions, context: Any) -> None:
        self._operator, self._context, self._log = operator, context, operator.log
        self._pipeline: Pipeline | None = None
        self._run_id: str | None = None
        self._variables: dict[str, Any] = {}

    def run(self) -> dict[str, Any]:
        """Run it, and give its summary. If no retry can help, raise `AirflowFailException`."""
        with ExitStack() as cleanup:
            try:
                run = self._run(cleanup)
                summary = self._report(run)
            except KeyboardInterrupt:
                raise ClearwellError("The run was stopped. A retry goes on with it.") from None
            except AirflowTaskTimeout:
                self._alert("The run was stopped at its time-out.", final=False)
                raise
            except ClearwellError as error:
                # Without its cause, whose traceback would go to the log unredacted.
                raise self._failure(error) from None
            if not run.already_done:
                self._alert(None, final=True, run=run)
            return summary

    def _run(self, cleanup: ExitStack) -> Run:
        operator, context = self._operator, self._context
        # A DAG's folder may be read-only, or be made anew for each version.
        airflow_home = Path(os.environ.get("AIRFLOW_HOME", "~/airflow")).expanduser().absolute()
        cleanup.enter_context(settings.home_under(airflow_home))
        cleanup.enter_context(supplied_by(Connections(operator.connections)))
        pipeline, definition = self._open(cleanup)
        self._pipeline = pipeline
        params = {name: value for name, value in context["params"].items() if value is not None}
        own = {} if operator.variables is None else operator.variables
        if not isinstance(own, Mapping):
            raise DefinitionError(
                f"variables is a dict of names and values, not {redact(repr(own))}."
            )
        self._variables = {**run_times(context, pipeline.timezone), **params, **own}
        item = ids.mapped_item(context)
        _refuse_objects(pipeline, item)
        append_id = ids.append_id(context, item)
        self._run_id = ids.run_id(context, append_id, self._variables, pipeline.secrets)
        self._log.info("Run %s, kept in %s", self._run_id, settings.home(pipeline.working_dir))
        self._refuse_blind_resend(pipeline, self._run_id)
        with distrusting(self._from_trigger() - own.keys()):
            return pipeline.run(
                self._variables,
                self._run_id,
                append_id=append_id,
                definition=definition,
                partial=PART if context["dag_run"].run_type == "backfill" else None,
                resend=operator.resend,
                alerts=False,
            )

    def _open(self, cleanup: ExitStack) -> tuple[Pipeline, str | None]:
        """Enter the pipeline's folder. Gives a copy of the pipeline, and its `FILE:NAME`."""
        operator, dags = self._operator, Path(self._context["dag"].fileloc).absolute().parent

        def enter(file: str | Path | None) -> None:
            beside = Path(file).parent if file else dags
            folder = dags / Path(operator.cwd).expanduser() if operator.cwd else beside
            cleanup.enter_context(working_in(folder))

        if reference := reference_in(operator.pipeline, dags):
            path, name = reference
            enter(path)
            pipeline, definition = find_pipeline(path, name), str(path) + (f":{name}" * bool(name))
        else:
            pipeline = copy.copy(as_pipeline(operator.pipeline))
            file = file_of(pipeline)
            enter(file)
            definition = f"{file}:{pipeline.name}" if file else ""
        pipeline.working_dir = operator.working_dir or pipeline.working_dir
        pipeline.timezone = operator.timezone or pipeline.timezone
        SchedulingOptions.of(pipeline)  # refuses a zone that is not known
        return pipeline, definition or None

    def _from_trigger(self) -> set[str]:
        """Name the params that a trigger changed. Airflow's form sends the defaults too."""
        conf, declared = self._context["dag_run"].conf or {}, self._operator.declared_params
        return {name for name, value in conf.items() if value != declared.get(name)}

    def _refuse_blind_resend(self, pipeline: Pipeline, run_id: str) -> None:
        """Refuse a retry that cannot tell if a target without receipts was loaded."""
        if self._operator.resend or not ids.is_retry(self._context):
            return
        unsure = [
            target.label
            for target in pipeline.definition().targets
            if target.guarantee == "at least once"
        ]
        if unsure and not Store(pipeline.working_dir).get(pipeline.name, run_id):
            raise DefinitionError(
                f"An earlier try may have reached {unsure[0]}, which keeps no receipt, and its run "
                f"is not on this worker. {_SEND_AGAIN} For such retries to work, set "
                "CLEARWELL_HOME to a place that the workers share."
            )

    def _report(self, run: Run) -> dict[str, Any]:
        """Log what became of the run, and give the same as plain values."""
        manifest, summary = run.manifest, redact(run.summary())
        for line in summary.splitlines():
            self._log.info("%s", line)
        if run.already_done:
            self._log.info("An earlier try had finished this run, so nothing was done.")
        for load in manifest.loads:
            if not load.repeatable and load.result and load.result.repeated:
                self._log.warning(
                    "The append to %s was skipped: this task of this DAG run has landed it.",
                    load.label,
                )
        return {
            "pipeline": manifest.pipeline,
            "run_id": run.id,
            "status": run.status,
            "read": manifest.rows_read,
            **{count: manifest.total(count) for count in ("dropped", "errors", "warnings")},
            "loads": [
                {"target": load.label, "mode": load.mode, "skipped": result.repeated}
                | {
                    count: 0 if result.repeated else getattr(result, count)
                    for count in ("inserted", "updated", "unchanged", "deleted")
                }
                for load in manifest.loads
                if (result := load.result) and load.status == "done"
            ],
            "summary": summary,
        }

    def _failure(self, error: ClearwellError) -> Exception:
        message, retry = redact(str(error)), not isinstance(error, DefinitionError)
        if isinstance(error, RunFailed):
            summary, manifest = self._report(error.run), error.run.manifest
            if self._operator.do_xcom_push:
                self._context["ti"].xcom_push("return_value", summary | {"error": message})
            assert manifest.failure is not None
            retry = manifest.failure.retryable or self._operator.retry_all
            for load in () if self._operator.resend else manifest.loads:
                if load.guarantee == "at least once" and load.status == "started":
                    message += f"\nRows may have reached {load.label}. {_SEND_AGAIN}"
                    retry = False
        self._alert(message, final=not retry, run=getattr(error, "run", None))
        return ClearwellError(message) if retry else AirflowFailException(message)

    def _alert(self, error: str | None, *, final: bool, run: Run | None = None) -> None:
        instance = self._context["ti"]
        if self._pipeline and (final or instance.try_number > instance.max_tries):
            name, secrets = self._pipeline.name, self._pipeline.secrets
            alert = Alert.of(name, self._run_id, error, self._variables, secrets, run)
            send_alerts(alert.recipients_in(self._pipeline), alert)


def _refuse_objects(pipeline: Pipeline, item: Mapping[str, Any]) -> None:
    """Refuse an append that is mapped over objects, which have no stable identity."""
    for name, value in item.items():
        is_object = isinstance(value, Pipeline) or " at 0x" in repr(value)
        if is_object and any(
            not target.mode.repeatable for target in pipeline.definition().targets
        ):
            raise DefinitionError(
                f"A task that appends cannot be mapped over objects, as it is over {name!r}: "
                "their rows could not be made to land once each. Map it over plain values, as in "
                "expand(variables=[{...}, {...}]), or make a task for each."
            )
