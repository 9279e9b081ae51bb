"""What a connector needs to let a cluster's workers read or write its rows."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl


class DriverOnly(Exception):
    """Raise it to leave some work to a cluster's driver, which then does it as in a local run.

    Its text is the reason that the run's summary gives, such as "it is a single file".
    """


class Stager(ABC):
    """Subclass this to stage some of a load's rows. It is pickled and sent to the workers."""

    @abstractmethod
    def stage(self, number: int, batches: Iterator[pl.DataFrame], outbox: Path) -> Any:
        """Stage consecutive rows where no reader of the target looks.

        Each call is made on a new copy of the stager. If a worker dies, the same rows are staged
        again, so only what `LoadSession.adopt` is given may land. After any error the driver
        writes all the rows itself.

        Args:
            number: The place of these rows among those of the other calls, counted from 0.
            batches: The rows, in the request's schema. There is a batch, and none is empty.
            outbox: An empty folder. The files that are left in it are carried to the driver, so
                their paths must differ from those of other calls.

        Returns:
            Anything picklable that tells `LoadSession.adopt` what was staged.
        """
