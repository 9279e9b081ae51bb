"""The options of the commands that can use a Dask cluster."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from clearwell.cli.importing import no_collection

if TYPE_CHECKING:
    from clearwell.cluster import Cluster

cluster_option = click.option(
    "--cluster", "scheduler", metavar="ADDRESS", help="Use the workers of this Dask scheduler."
)


@contextmanager
def connected(scheduler: str | None) -> Iterator[Cluster | None]:
    """The cluster that the options name, if they name one."""
    if scheduler is None:
        yield None
        return
    with no_collection():
        from clearwell.cluster import Cluster

        cluster = Cluster(scheduler)
    with cluster:
        yield cluster
