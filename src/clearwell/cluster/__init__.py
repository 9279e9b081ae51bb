"""Runs on a Dask cluster: the row-local work of one run, or the whole runs of a backfill."""

from clearwell.cluster.cluster import Cluster

__all__ = ["Cluster"]
