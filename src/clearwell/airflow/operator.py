"""ClearwellOperator: one pipeline as one task."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseOperator

from clearwell.common.errors import DefinitionError

if TYPE_CHECKING:
    from clearwell.airflow.locating import PipelineLike


class ClearwellOperator(BaseOperator):
    """Run a pipeline in the task's process, and return the run's summary.

    Args:
        pipeline: A pipeline, or `FILE[:NAME]` from the DAG file's folder, which is opened only when
            the task runs.
        variables: The run's variables. They go through Jinja, and nothing else does.
        connections: The Airflow connection for each profile.
        cwd: Where the pipeline's relative paths start. By default, beside its file.
        working_dir: Where its runs are kept, in place of the pipeline's own setting.
        timezone: The time zone of the date variables. By default it is the pipeline's, or else the
            DAG's.
        retry_all: Whether to retry even the failures that only a change elsewhere can fix, such as
            a missing file.
        resend: Whether a retry may load a target that keeps no receipt, and may have the rows
            already.
        **options: Options of Airflow's `BaseOperator`.
    """

    template_fields = ("variables",)
    template_fields_renderers: Mapping[str, str] = {"variables": "json"}
    shallow_copy_attrs = ("pipeline",)

    def __init__(
        self,
        *,
        pipeline: PipelineLike,
        variables: Mapping[str, Any] | None = None,
        connections: Mapping[str, str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
        working_dir: str | os.PathLike[str] | None = None,
        timezone: str | None = None,
        retry_all: bool = False,
        resend: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        if not isinstance(connections or {}, Mapping):
            raise DefinitionError(
                f"connections of task {self.task_id!r} is a dict from each profile to the id of "
                "its connection, such as {'warehouse': 'mysql_live'}."
            )
        self.pipeline: Any = pipeline
        self.variables = variables
        self.connections = dict(connections or {})
        self.cwd = cwd
        self.working_dir = working_dir
        self.timezone = timezone
        self.retry_all = retry_all
        self.resend = resend
        # Noted now, because Airflow writes a trigger's values into the declared params.
        self.declared_params = self.dag.params.dump() if self.has_dag() else {}
        self._running = False

    def execute(self, context: Any) -> dict[str, Any]:
        from clearwell.airflow.task import TaskTry  # the DAG's parser need not import the engine

        self._running = True
        try:
            return TaskTry(self, context).run()
        finally:
            self._running = False

    def on_kill(self) -> None:
        """Stop the run. Airflow calls this on SIGTERM, and would otherwise let the run go on."""
        if self._running:
            self._running = False  # a second signal must not break off the rolling back
            raise KeyboardInterrupt
