"""What a caller asks of one run."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, Protocol, TypedDict

from clearwell.common.errors import DefinitionError
from clearwell.common.options import whole_number


class Workers(Protocol):
    """A cluster, as the engine knows it. Each method gives the result that the engine would."""

    def read_source(self, attempt: Any, node: Any, /) -> None:
        """Finish the checkpoint of a source."""

    def placement(self, attempt: Any, record: Any, /) -> AbstractContextManager[Any]:
        """Give the `Placement` for the steps of the phase that has this record."""

    def stage_rows(
        self, attempt: Any, node: Any, session: Any, mixed: list[str], /
    ) -> tuple[int | None, str]:
        """Stage a target's saved rows for its `LoadSession`, with the `mixed` columns as text.

        Returns:
            The number of rows, or None if the engine must write them, and a note for the summary.
        """


class LoadsLeft(BaseException):
    """Interrupts a run that has made its tables, and was asked to leave its loads."""


class Watcher:
    """Is told how a run is getting on, from any thread. This one ignores it."""

    def started(self, run_id: str) -> None:
        """The run has its id and its folder."""

    def advanced(self, task: str, rows: int, share: float | None) -> None:
        """A source, step or load has dealt with `rows` rows, which is `share` of them if known."""

    def noted(self, status: str) -> None:
        """A run that follows a change log says how far it has come, every few seconds."""


class Observer(Protocol):
    """Is shown each `Attempt` at a run, to tell other systems of it. It must not raise."""

    def began(self, attempt: Any, /) -> None:
        """Take note of an attempt that has read nothing yet."""

    def ended(self, attempt: Any, /) -> None:
        """Take note of an attempt whose manifest is final."""


class CommandOptions(TypedDict, total=False):
    """The `RunOptions` that only Clearwell's own commands and jobs pass to `Pipeline.run`."""

    definition: str | None
    directory: str | None
    overrides: Mapping[str, str]
    watcher: Watcher
    leave_loads: bool
    settle_only: bool
    sensitive: frozenset[str]
    observers: tuple[Observer, ...]


@dataclass(frozen=True)
class RunOptions:
    """The options of one run: those of `Pipeline.run`, and the `CommandOptions`."""

    variables: Mapping[str, Any] = field(default_factory=dict)
    run_id: str | None = None
    from_phase: str | None = None
    """Start a new run at this phase, on the earlier tables of `from_run` or of the latest run."""
    from_run: str | None = None
    dry_run: bool = False
    verify: bool = False
    """Compare a replication's target with its source, and change nothing."""
    limit: int | None = None
    """Read only this many rows of the main source, in a dry run."""
    resend: bool = False
    """Send rows that a target may have had: from an earlier attempt, or from an unfinished run."""
    use_saved: bool = False
    """Go on with the saved rows, though the input has changed or a later run has landed."""
    reread: bool = False
    """Read the sources again. An append that has landed stays as it is."""
    full_refresh: bool = False
    """Load each feed whole, in place of the rows that it has loaded before."""
    new_feed: bool = False
    """A source that has no state is another than those that its target has been loaded from."""
    moved_from: str | None = None
    """A source that has no state is the one with this origin, at a new address."""
    add_rows: bool = False
    """Add the rows to a target whose mode would replace its own, as for corrected rejects."""
    allow_deletes: bool = False
    """Let a load take away more rows than `max_deleted` allows, or than a swapped source may."""
    settle_only: bool = False
    """Only ask the targets which loads have landed, and stop with `LoadsLeft` unless all have."""
    append_id: str | None = None
    """Runs that share this never repeat each other's appends. By default, the run id."""
    partial: str | None = None
    """Why this run has only part of the data, if so."""
    definition: str | None = None
    """The file that defines the pipeline, for `clearwell resume`."""
    directory: str | None = None
    """Where `clearwell resume` goes on, if not in the current directory."""
    overrides: Mapping[str, str] = field(default_factory=dict)
    """Paths or URLs to read in place of the sources with these names."""
    watcher: Watcher = field(default_factory=Watcher)
    cluster: Workers | None = None
    """A `clearwell.cluster.Cluster`, whose workers read, clean and stage the rows."""
    leave_loads: bool = False
    """Stop with `LoadsLeft` once the tables are made. The run's next attempt loads them."""
    sensitive: frozenset[str] = frozenset()
    """Columns to mask, besides those that a phase declares sensitive."""
    alerts: bool = True
    """Tell `on_success` or `on_failure`. A caller that may try again does that itself."""
    observers: tuple[Observer, ...] = ()
    """Those that send lineage and telemetry. `Pipeline.run` sets them from the environment."""

    @property
    def is_dry(self) -> bool:
        """Whether the run changes no target."""
        return self.dry_run or self.verify or self.limit is not None

    def __post_init__(self) -> None:
        if self.cluster is not None and not hasattr(self.cluster, "placement"):
            raise DefinitionError(
                "cluster takes a Cluster: `from clearwell.cluster import Cluster`, and then "
                "`with Cluster(address) as cluster: pipeline.run(cluster=cluster)`."
            )
        if self.use_saved and self.reread:
            raise DefinitionError("Give either use_saved or reread.")
        if self.limit is not None:
            whole_number("limit", self.limit)
