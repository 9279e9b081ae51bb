"""Lets one stage of a run work on its next batch while the following stage takes the last."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor

import polars as pl


def ahead(batches: Iterator[pl.DataFrame]) -> Generator[pl.DataFrame, None, None]:
    """`batches`, with each but the first made in another thread, one step ahead of its use.

    Whatever calls the user's Python is over before the first batch comes out, so that code runs
    in the caller's thread, where debuggers, signals and thread-bound connections work.
    """
    try:
        with ThreadPoolExecutor(1, thread_name_prefix="clearwell") as thread:
            batch = next(batches, None)
            while batch is not None:
                following = thread.submit(next, batches, None)
                yield batch
                batch = following.result()
    finally:
        if isinstance(batches, Generator):
            batches.close()
