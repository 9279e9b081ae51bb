"""Cluster: what users hand to a run or a backfill, to have it made on Dask."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from clearwell.cluster.connection import DaskConnection

if TYPE_CHECKING:
    from clearwell.connectors import LoadSession
    from clearwell.engine.attempt import Attempt
    from clearwell.engine.phases.placement import Placement
    from clearwell.jobs.run_request import AttemptOutcome, RunRequest
    from clearwell.model.plan import SourceNode, TargetNode
    from clearwell.pipeline import Pipeline
    from clearwell.runs.storage.manifest import TableRecord


class Cluster(DaskConnection):
    """A Dask cluster, for `pipeline.run(cluster=...)` and for `backfill`.

    Args:
        scheduler: An address, a Dask cluster object, or a `Client`, which is then left open.
        timeout: How many seconds to wait for the scheduler, and for a first worker.

    Raises:
        ClusterError: If there is no worker in that time.
    """

    def backfill(
        self, pipeline: Pipeline, values: Mapping[str, str] | None = None, **options: Any
    ) -> list[tuple[RunRequest, AttemptOutcome]]:
        """Make the runs that are missing, as `clearwell backfill` does, and give their outcomes.

        Args:
            pipeline: What to run. A file must define it, as the workers load it from there.
            values: Each variable's values, as in `{"month": "01..12"}`.
            **options: `start`, `end`, `every` and `label`, as for the command.
        """
        from clearwell.cluster.backfill import backfill

        return backfill(self, pipeline, values or {}, **options)

    def read_source(self, attempt: Attempt, node: SourceNode) -> None:
        """Finish the checkpoint of a source. The engine calls this."""
        from clearwell.cluster.reading import read_source

        read_source(self, attempt, node)

    def placement(self, attempt: Attempt, record: TableRecord) -> AbstractContextManager[Placement]:
        """Decide where each step of a phase runs. The engine calls this."""
        from clearwell.cluster.placement import cluster_placement

        return cluster_placement(self, attempt, record)

    def stage_rows(
        self, attempt: Attempt, node: TargetNode, session: LoadSession, mixed: list[str]
    ) -> tuple[int | None, str]:
        """Write a target's rows to its staging. The engine calls this."""
        from clearwell.cluster.loading import stage_rows

        return stage_rows(self, attempt, node, session, mixed)
