"""Source: anything that rows can be read from."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

import polars as pl

from clearwell.common.errors import DefinitionError, SourceError
from clearwell.connectors.interface.batch import Batch
from clearwell.connectors.interface.encoded import EncodedRows
from clearwell.connectors.interface.findings import Finding
from clearwell.connectors.interface.incremental import IncrementalOptions
from clearwell.connectors.interface.modes import ModeName
from clearwell.connectors.interface.read_context import ReadContext, ReadReport
from clearwell.connectors.interface.url_attribute import with_resolved_url
from clearwell.connectors.interface.workers import DriverOnly
from clearwell.tables.names import table_name

Rows = Batch | pl.DataFrame | Sequence[Mapping[str, Any]]
"""What a source yields: a list of dicts, a frame, or a `Batch` that also says where they are."""


class StaleBookmark(SourceError):
    """Report that a source cannot go on from its bookmark, so the engine reads it from the start.

    Args:
        problem: What is wrong, in full sentences and without credentials.
        transient: Whether trying again, with nothing changed, can help.
        code: A stable name for this kind of problem.
        advice: The ways past the problem.
    """

    code = "stale_bookmark"


@dataclass
class SourceTable:
    """Describe one of the tables of a source that gives several.

    Attributes:
        name: What phases and targets call it. Anything but a plain word is made into one.
        source: Reads just this table. Its origin must differ from those of the others.
        key: The columns that identify a row, if the source knows them.
        mode: How it is to be loaded, unless the target says otherwise. By default "upsert" if it
            has a key.
        children: The child table for each column that holds an array of records, even if the user
            asks for no others. A path into those records is joined by `__`. It needs `key`.
        keep: Which of the rows that share a key is loaded, if the source may give one twice.
    """

    name: str
    source: Source
    key: Sequence[str] = ()
    mode: ModeName | None = None
    children: Mapping[str, str] = field(default_factory=dict)
    keep: Literal["first", "last"] | None = None

    def __post_init__(self) -> None:
        given = self.name
        self.name = given if given.isidentifier() else table_name(given)
        if not self.name:
            raise DefinitionError(f"{given!r} cannot name a table, as it has no letter or digit.")


class Source(ABC):
    """Subclass this for something to read rows from. A subclass needs only `origin` and `read`.

    A source is a definition: making one does no I/O, and reading it changes none of its attributes.
    What it must remember between runs goes into `ReadContext.set_state`.

    Attributes:
        incremental: Its `cursor`, `lookback` and `skip_unchanged` options. The engine applies them,
            so a source that offers them only has to set this attribute.
        stateful: Set it if the source picks its own new rows, by `ReadContext.state`.
        reads_in_parallel: Set it if several threads may each read a partition at once, and the
            order of the rows does not matter.
    """

    stateful: bool = False
    reads_in_parallel: bool = False
    incremental: IncrementalOptions = IncrementalOptions()

    @property
    @abstractmethod
    def origin(self) -> str:
        """What is read, such as an absolute path or a URL, with no secret in it.

        State is kept under this text. It must therefore differ between sources that give other
        rows, and stay the same when only a password or a reading option changes.
        """

    @property
    def label(self) -> str:
        """What summaries and messages call it. By default, its origin."""
        return self.origin

    @property
    def table_name(self) -> str | None:
        """The name for a target table that is given none."""
        return table_name(self.label.rstrip("/").rpartition("/")[2]) or None

    @property
    def snapshot_group(self) -> str | None:
        """A name that sources share if one run must read them at one moment, as for a database.

        The engine reads such sources before any phase, and a resumed run reads all of them again
        or none. They share their snapshot through `ReadContext.shared`.
        """
        return None

    @classmethod
    def from_url(cls, url: str, **options: Any) -> Self:
        """Make the source that a URL of its scheme stands for. By default, `cls(url, ...)`.

        Args:
            url: The URL that the user gave.
            **options: The options that the user gave with it, as on the command line.
        """
        return cls(url, **options)  # type: ignore[call-arg]

    def tables(self, variables: Mapping[str, Any]) -> Sequence[SourceTable]:
        """List its tables, if it gives several. The engine then reads those in its place.

        It is called as a run is planned, and may ask the system what it has.

        Args:
            variables: The run's variables. This source is not `resolved`, and the engine resolves
                those of the tables.
        """
        return ()

    def partitions(self, context: ReadContext) -> Iterable[Any]:
        """List the parts that can be read apart, such as files or key ranges.

        Each is passed to `read`, in this order. By default there is one, which is None.

        Args:
            context: This reading, with the run's variables and the source's state.
        """
        return [None]

    @abstractmethod
    def read(self, partition: Any, context: ReadContext) -> Iterable[Rows]:
        """Yield the rows of one partition, a bounded number at a time.

        Args:
            partition: One of the items that `partitions` gave.
            context: This reading, with the run's variables and the source's state.

        Raises:
            SourceError: If they cannot all be read. Never return early with only some.
        """

    def worker_partitions(self, context: ReadContext) -> Sequence[Any]:
        """List partitions that a cluster's workers can read, which in this order give all the rows.

        The source and each partition are pickled. A worker passes one to `read`, perhaps more than
        once, which must yield `Batch` objects that have `lines`. If that fails, the driver reads
        the whole source. It is not asked in a run that keeps state, as with a cursor.

        Args:
            context: The reading, whose `readers` is the number of tasks that can run at once.

        Raises:
            DriverOnly: If the driver must read the source, as it does by default.
        """
        raise DriverOnly("this kind of source is read by one process")

    def combine(
        self, partitions: Sequence[Any], reports: Sequence[ReadReport], context: ReadContext
    ) -> Sequence[Any]:
        """Sum up in `context.report` what the workers have reported of the `worker_partitions`.

        Args:
            partitions: The partitions that have been read.
            reports: The report of each.
            context: The driver's reading.

        Returns:
            The same partitions. If one has shown that another must be read differently, give a new
            object in that one's place and sum up nothing: it is read, and this is called again.
        """
        whole = context.report
        for report in reports:
            whole.stores_types |= report.stores_types
            whole.partial = whole.partial or report.partial
            whole.primary_key = whole.primary_key or report.primary_key
            whole.skipped += report.skipped
            whole.notes += [note for note in report.notes if note not in whole.notes]
            whole.advice += [advice for advice in report.advice if advice not in whole.advice]
            whole.load_time_columns |= report.load_time_columns
            whole.json_columns |= report.json_columns
        return partitions

    def complete(self, batch: Batch, context: ReadContext) -> Batch:
        """Add columns that are costly to get, such as those that need a request for each row.

        It is given only the rows that the source's cursor lets through. It may turn a row into a
        fault with the same line, which falls under the error policy and is owed by the cursor.

        Args:
            batch: Rows that `read` gave.
            context: This reading, with the run's variables and the source's state.
        """
        return batch

    @property
    def encoding(self) -> str | None:
        """The name of a format that `read_encoded` can give the rows in, if there is one."""
        return None

    def read_encoded(self, partition: Any, context: ReadContext) -> Iterable[EncodedRows]:
        """Yield one partition as at least one block, for a target that takes `encoding`.

        Args:
            partition: One of the items that `partitions` gave.
            context: This reading, with the run's variables and the source's state.
        """
        raise NotImplementedError("this source has no encoding")

    def check_reading(self, context: ReadContext) -> Iterable[Finding]:
        """Check for `clearwell doctor` that it can be read, and change nothing.

        Yield a finding for each thing that is checked, and for each that only a run can tell. An
        error that is raised counts as a problem too.

        Args:
            context: As for a first reading, but with no `secrets`.
        """
        return [Finding("unchecked", "Only a run shows whether it can be read.")]

    def committed(self, state: Any) -> None:  # noqa: B027
        """Acknowledge rows, now that they and this `state` have landed in every target.

        It is called at the end of each successful run that is not a dry run. After a crash it is
        called by the next one, so it must be safe to call twice with the same state.

        Args:
            state: What the source gave to `ReadContext.set_state`, or None.
        """

    def current_checksum(self) -> str | None:
        """Compute the `ReadReport.checksum` that a reading would give now, if that is cheap.

        By it, a resumed run notices that the input has changed since its rows were saved. With
        None, the run goes on with the saved rows.
        """
        return None

    def parsing_options(self) -> Any:
        """Return what turns the input into rows, if `ReadReport.checksum` is of the input alone.

        When it changes, `skip_unchanged` loads the same input again.
        """
        return None

    def resolved(self, variables: Mapping[str, Any]) -> Self:
        """Return a copy with a run's variables filled in, as by `fill_variables`.

        By default that is done for an attribute `url`, which may also be `profile:NAME/SCHEME` for
        that profile's setting `SCHEME_URL`.

        Args:
            variables: The run's variables.
        """
        return with_resolved_url(self, variables)

    def relocated(self, other: Source) -> Source:
        """Return what to read when `--source` names `other`, which may need this one's options.

        Args:
            other: The source that was named in its place.
        """
        return other

    def definition(self) -> Any:
        """Return all that decides which rows it gives. If it changes, a resumed run reads again."""
        return [type(self), vars(self)]

    def local_paths(self) -> list[Path]:
        """List the files that it reads, which no output may overwrite."""
        return []
