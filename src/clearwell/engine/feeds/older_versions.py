"""Keeps an old version of a key from overwriting a later one, in a source that holds both.

An old version comes back when it was rejected and is corrected, when its file is late, and when it
is saved again with some change.
"""

from __future__ import annotations

import polars as pl


def outdated(candidates: pl.DataFrame, versions: pl.DataFrame) -> pl.DataFrame:
    """Keep the candidates whose key has a higher cursor value among `versions`."""
    versions = versions.filter(pl.col("key").is_not_null(), pl.col("value").is_not_null())
    if versions.is_empty() or candidates["value"].null_count() == candidates.height:
        return candidates.clear()
    latest = versions.group_by("key").agg(latest=pl.col("value").max())
    found = candidates.join(latest, "key", maintain_order="left")
    return found.filter(pl.col("value") < pl.col("latest")).drop("latest")
