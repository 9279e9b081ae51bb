"""A run that reads a change log: it catches up and ends, or it stays. And the log's upkeep."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from clearwell.common.errors import ConnectorError, DefinitionError
from clearwell.common.memory import size_text
from clearwell.common.redaction import redact
from clearwell.connectors import ChangeLog, LoggedCatalog
from clearwell.engine import run_identity
from clearwell.engine.attempt import Attempt, log
from clearwell.engine.changes.follower import Follower
from clearwell.engine.changes.position import LogPosition, PositionKeeper, reader_name
from clearwell.engine.changes.tally import Tally
from clearwell.engine.replication.running import refuse_failures
from clearwell.engine.run_options import LoadsLeft
from clearwell.model.replication import ReplicationPlan
from clearwell.runs.masking import Mask

POLL_SECONDS = 0.2
REPORT_SECONDS = 5
_TRIES = 4
_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 0.1, 15
_HOW_TO_FREE = (
    "The source keeps all further log until a run takes it, which can fill its disk. If this "
    "replication will not run again, drop the slot with `clearwell cdc remove`."
)


class LogReport(NamedTuple):
    """How a target stands to its source's log.

    Attributes:
        name: What the source calls its reader, such as PostgreSQL's slot and publication.
        position: The target's place in the log, or None before the first copy.
        as_of: When the source was last known to be in the state that the target shows.
        behind_bytes: How much log has been written since, for any table.
        held_bytes: How much log the source keeps on disk for this target, if it keeps any for it.
    """

    name: str
    position: str | None
    as_of: datetime | None
    behind_bytes: int | None
    held_bytes: int | None

    def __str__(self) -> str:
        text = "The target has had nothing from the change log."
        if self.as_of and self.behind_bytes is not None:
            seconds = (datetime.now(UTC) - self.as_of).total_seconds() if self.behind_bytes else 0
            text = (
                f"The target is at {self.position} in the change log: {max(seconds, 0):,.1f} s and "
                f"{size_text(self.behind_bytes)} behind."
            )
        if self.held_bytes is None:
            return text
        return f"{text} The slot {self.name} holds {size_text(self.held_bytes)} of log."


def follow_log(run: Attempt, plan: ReplicationPlan) -> None:
    """Bring the target into step, and with `follow` keep it so until the run is interrupted."""
    run.manifest.kind, run.manifest.failure = "replication", None
    run_identity.record_connectors(run.manifest, plan)
    if run.request.settle_only or run.request.leave_loads:
        raise LoadsLeft
    PositionKeeper(plan, run.folder.scratch)  # refuses the target before the source is touched
    following = _Following(run, plan)
    try:
        following.keep_trying()
    except KeyboardInterrupt:
        if not (following.stays and following.has_caught_up):
            raise
    finally:
        run.mask = Mask(run.manifest.sensitive)
        run.manifest.notes += following.closing_notes()
    failures = {name: each.failure for name, each in following.tally.failed.items() if each.failure}
    refuse_failures(run, failures, following.table_count + len(failures))


def report_on_log(plan: ReplicationPlan) -> LogReport:
    """Measure how far the target is behind, and how much log the source holds for it."""
    with (
        tempfile.TemporaryDirectory(prefix="clearwell-") as scratch,
        opened_log(plan) as change_log,
    ):
        return _report(plan, change_log, PositionKeeper(plan, Path(scratch)).read())


def remove_log(plan: ReplicationPlan) -> list[str]:
    """Take away what the source keeps for the replication, and name each thing that went."""
    with opened_log(plan) as change_log:
        change_log.claim()
        removed = change_log.remove()
        if not removed and (others := change_log.other_readers()):
            log.warning(
                "The source still keeps log for other targets, in %s. A slot is named after both "
                "addresses, and a relative path starts at the current folder. If one of these is "
                "meant, name its source and target as its runs do.",
                ", ".join(others),
            )
        return removed


class _Following:
    """Connects, and connects again after a transient failure."""

    def __init__(self, run: Attempt, plan: ReplicationPlan) -> None:
        self._run, self._plan, self._afresh = run, plan, run.request.full_refresh
        self._failures, self._reported_at = 0, 0.0
        self.stays = plan.follow and not run.manifest.dry_run
        self.tally = Tally(run, warns=self.stays)
        self.has_caught_up = self._has_started = False
        self.table_count = 0
        self.report: LogReport | None = None
        self._is_first = False

    def closing_notes(self) -> list[str]:
        """Say how the log stands. After a first or a failed run, say how to free it too."""
        if self.report is None:
            return []
        is_routine = self.has_caught_up and not (self._is_first or self.tally.failed)
        if is_routine or self.report.held_bytes is None:
            return [str(self.report)]
        return [str(self.report), _HOW_TO_FREE]

    def keep_trying(self) -> None:
        while True:
            try:
                return self._follow()
            except ConnectorError as error:
                self._failures += 1
                has_tries_left = self._has_started and (self.stays or self._failures < _TRIES)
                if not (error.transient and has_tries_left):
                    raise
                log.warning("%s Trying again.", redact(error.problem))
                time.sleep(min(_FIRST_WAIT_SECONDS * self._failures**2, _LONGEST_WAIT_SECONDS))

    def _follow(self) -> None:
        with opened_log(self._plan) as change_log:
            change_log.check()
            change_log.claim()
            follower = Follower(self._run, self._plan, change_log, self.tally, afresh=self._afresh)
            before = follower.stored
            self._is_first |= not before.has_first_copy
            follower.start()
            self._has_started = True
            if not self._run.manifest.dry_run:  # so that a run which fails still names its slot
                self.report = _report(self._plan, change_log, follower.reached)
            while True:
                began = time.monotonic()
                try:
                    has_caught_up = follower.advance()
                finally:
                    self._afresh &= follower.stored is before
                if has_caught_up:
                    follower.store_progress(at_once=not self.stays)
                self._failures, self.table_count = 0, len(follower.tables)
                self.has_caught_up |= has_caught_up
                if has_caught_up and not self.stays:
                    break
                if time.monotonic() - self._reported_at > REPORT_SECONDS:
                    self._tell(change_log, follower)
                if has_caught_up:
                    time.sleep(max(POLL_SECONDS - (time.monotonic() - began), 0))
            if not self._run.manifest.dry_run:
                self.report = _report(self._plan, change_log, follower.reached)

    def _tell(self, change_log: ChangeLog, follower: Follower) -> None:
        self.report = _report(self._plan, change_log, follower.reached)
        self._reported_at = time.monotonic()
        self._run.request.watcher.noted(f"{self.tally.rows:,} rows changed. {self.report}")


@contextmanager
def opened_log(plan: ReplicationPlan) -> Iterator[ChangeLog]:
    """Open the change log of a replication's source, which changes nothing there."""
    if not isinstance(plan.catalog, LoggedCatalog):
        raise DefinitionError(f"{plan.catalog.label} has no change log.", code="no_change_log")
    with plan.catalog.change_log(reader_name(plan)) as change_log:
        yield change_log


def _report(plan: ReplicationPlan, change_log: ChangeLog, stored: LogPosition) -> LogReport:
    status = change_log.status(stored.position)
    return LogReport(reader_name(plan), stored.position, stored.as_of, *status)
