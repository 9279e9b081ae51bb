"""pipeline_dag: a DAG with one task for each pipeline."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow.sdk import DAG

from clearwell.airflow.operator import ClearwellOperator
from clearwell.common.errors import DefinitionError, suggest

if TYPE_CHECKING:
    from clearwell.airflow.locating import PipelineLike
    from clearwell.model.schedule import Schedule
    from clearwell.model.scheduling import SchedulingOptions
    from clearwell.pipeline import Pipeline


def pipeline_dag(
    dag_id: str,
    pipelines: PipelineLike | Sequence[PipelineLike],
    *,
    variables: Mapping[str, Any] | None = None,
    connections: Mapping[str, str] | None = None,
    **options: Any,
) -> DAG:
    """Make a DAG with the pipelines' schedule, retries, time-outs, limits and `after=` order.

    Args:
        dag_id: The DAG's id.
        pipelines: Pipelines, or `FILE[:NAME]` from the DAG file's folder. A file with no name
            stands for all of its pipelines.
        variables: The variables that every task's run gets.
        connections: The Airflow connection for each profile, given to every task.
        **options: Options of Airflow's `DAG`, which outrank what the pipelines say.

    Returns:
        The DAG.
    """
    # Only now, so that a DAG file that uses just the operator does not import Polars.
    from clearwell.airflow.times import timetable
    from clearwell.model.scheduling import SchedulingOptions

    given = _by_name(pipelines)
    schedulings = {name: SchedulingOptions.of(pipeline) for name, (pipeline, _) in given.items()}
    timezone = None
    if "schedule" not in options and (schedule := _common_schedule(dag_id, schedulings)):
        timezone, options = schedule.timezone, {"schedule": timetable(schedule), **options}
    if options.get("schedule"):
        options = {
            **_catch_up_options([pipeline for pipeline, _ in given.values()], options),
            **options,
        }
    with DAG(dag_id, **{"schedule": None, **options}) as dag:
        tasks = {
            name: ClearwellOperator(
                task_id=re.sub(r"[^\w.-]+", "_", name),
                pipeline=reference,
                variables=variables and dict(variables),
                connections=connections,
                **_task_options(pipeline, schedulings[name], timezone, dag.default_args),
            )
            for name, (pipeline, reference) in given.items()
        }
    for name, scheduling_options in schedulings.items():
        for upstream in scheduling_options.after:
            if upstream not in tasks:
                raise DefinitionError(
                    f"Pipeline {name!r} runs after {upstream!r}, which DAG {dag_id!r} lacks. "
                    f"Add it to the list. {suggest(upstream, tasks.keys() - {name})}"
                )
            tasks[upstream] >> tasks[name]
    return dag


def _by_name(pipelines: Any) -> dict[str, tuple[Pipeline, Any]]:
    """Map each name to its pipeline, and to what its task gets as `pipeline=`."""
    from clearwell.common.options import listed

    found: dict[str, tuple[Pipeline, Any]] = {}
    opened = [entry for given in listed(pipelines) for entry in _pipelines_of(given)]
    # A file may import another's pipeline, to name it in `after=`. Its own file keeps it.
    for pipeline, reference, imported in sorted(opened, key=lambda entry: entry[2]):
        first, _ = found.setdefault(pipeline.name, (pipeline, reference))
        if first is not pipeline and not (imported and _is_in(first, pipeline.file)):
            raise DefinitionError(f"Two pipelines are called {pipeline.name!r}. Rename one.")
    if not found:
        raise DefinitionError(
            "pipeline_dag has no pipelines. Give it some, or files that define some."
        )
    return found


def _pipelines_of(given: Any) -> Iterator[tuple[Pipeline, Any, bool]]:
    """Yield each pipeline, its task's `pipeline=`, and whether the file only imports it."""
    from clearwell.airflow.locating import as_pipeline, reference_in, working_in
    from clearwell.discovery import find_pipeline, pipelines_in
    from clearwell.user_code.inspection import defining_file

    if not (reference := reference_in(given, Path(defining_file() or "dag").absolute().parent)):
        yield (pipeline := as_pipeline(given)), pipeline, False
        return
    path, name = reference
    with working_in(path.parent):
        every = [] if name else pipelines_in(path)
        found = every or [find_pipeline(path, name)]
    for pipeline in found:
        imported = path.suffix == ".py" and not _is_in(pipeline, path)
        yield pipeline, f"{path}:{name or pipeline.name}", imported


def _is_in(pipeline: Pipeline, file: str | Path | None) -> bool:
    return bool(pipeline.file and file and Path(pipeline.file).resolve() == Path(file).resolve())


def _common_schedule(dag_id: str, schedulings: dict[str, SchedulingOptions]) -> Schedule | None:
    schedules = {
        scheduling.slots: name for name, scheduling in schedulings.items() if scheduling.slots
    }
    if len(schedules) > 1:
        listing = ", ".join(
            f"{name} ({slots}, {slots.timezone})" for slots, name in schedules.items()
        )
        raise DefinitionError(
            f"DAG {dag_id!r} can have one schedule, and its pipelines have several: {listing}. "
            "Make a DAG for each, or choose one with schedule=."
        )
    return next(iter(schedules), None)


def _catch_up_options(pipelines: list[Pipeline], options: dict[str, Any]) -> dict[str, Any]:
    """Decide whether missed slots run, and how many at once, as the server does."""
    from clearwell.jobs.description import describe

    leading = [pipeline for pipeline in pipelines if pipeline.schedule] or pipelines
    described = [describe(pipeline, pipeline.file or "") for pipeline in leading]
    eager = [description.name for description in described if description.catches_up]
    start = options.get("start_date") or (options.get("default_args") or {}).get("start_date")
    if eager and not start and "catchup" not in options:
        raise DefinitionError(
            f"Pipeline {eager[0]!r} runs the slots that it has missed, as it has catch_up or takes "
            "a variable such as {date}, and for that a DAG needs a first day. Give pipeline_dag a "
            "start_date=, or catchup=False to leave them out."
        )
    at_once = min(description.operation.max_concurrent or 1 for description in described)
    return {"catchup": bool(eager), "max_active_runs": at_once}


def _task_options(
    pipeline: Pipeline,
    scheduling_options: SchedulingOptions,
    timezone: str | None,
    defaults: Mapping[str, Any],
) -> dict[str, Any]:
    """Give the options that the pipeline sets. The DAG's `default_args` do the rest."""
    own_delay = pipeline.retry_delay is not None or (
        scheduling_options.retries and "retry_delay" not in defaults
    )
    options = {
        "retries": scheduling_options.retries or None,
        "retry_delay": timedelta(seconds=scheduling_options.retry_delay) if own_delay else None,
        "execution_timeout": scheduling_options.timeout
        and timedelta(seconds=scheduling_options.timeout),
        "max_active_tis_per_dag": scheduling_options.max_concurrent,
        "timezone": None if pipeline.timezone else timezone,
    }
    return {name: value for name, value in options.items() if value is not None}
