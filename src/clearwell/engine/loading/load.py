"""Makes a run's tables and loads each target once, trying again where that can help."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

import polars as pl

from clearwell.common.errors import DataError, TargetError
from clearwell.connectors import LoadResult
from clearwell.engine.attempt import Attempt, NothingToDo, log
from clearwell.engine.feeds import idle
from clearwell.engine.flow import drain, flow, make_tables, read_sources
from clearwell.engine.loading import keys, records, target_rows
from clearwell.engine.loading.acknowledging import acknowledge
from clearwell.engine.loading.effective_mode import effective_mode
from clearwell.engine.loading.missed_deliveries import refuse_missed_delivery
from clearwell.engine.loading.precommit_checks import PrecommitChecks
from clearwell.engine.loading.protocol import Load, StreamedRowsOutdated, run_loads
from clearwell.engine.loading.status import LoadEvent, move
from clearwell.engine.run_options import LoadsLeft
from clearwell.engine.sessions import as_target_error, warn_of_retry, with_retries
from clearwell.model.plan import TargetNode
from clearwell.tables.prefetch import prefetch


def run_and_load(attempt: Attempt) -> None:
    """Make the tables, and load the targets that are still to do."""
    if attempt.request.leave_loads:
        read_sources(attempt)
        make_tables(attempt)
        raise LoadsLeft
    for nodes in attempt.plan.transactions:
        if pending := [node for node in nodes if attempt.record_of(node).is_open]:
            check_target(attempt, *pending)
    if attempt.plan.is_tracked or attempt.plan.snapshot_groups:
        read_sources(attempt)
    refuse_missed_delivery(attempt)
    if idle.may_be_idle(attempt):
        _skip_idle_targets(attempt)
    checks = PrecommitChecks(attempt, attempt.plan.targets)
    if attempt.request.cluster:
        make_tables(attempt)
    else:
        with closing(prefetch(flow(attempt))) as batches:
            first = next(iter(attempt.pending_targets), None)
            if first and not checks.earlier_appends and _can_stream(attempt, first):
                _load_while_running(attempt, first, batches, checks)
            drain(batches)
    checks.require()
    for nodes in attempt.plan.transactions:
        load_saved(attempt, nodes, checks)
    acknowledge(attempt)


def check_target(attempt: Attempt, node: TargetNode, *others: TargetNode) -> None:
    """Find what is cheap to find wrong with a target, and with the others of its transaction."""

    def check() -> None:
        with as_target_error(node.target):
            node.target.check()

    with_retries(attempt, node, check)  # the others are in the same database
    for each in (node, *others):
        effective_mode(attempt, each)


def load_saved(attempt: Attempt, nodes: Sequence[TargetNode], checks: PrecommitChecks) -> None:
    """Load targets in one transaction from the checkpoints, unless they have those very rows."""

    def still_open() -> list[TargetNode]:
        families = (each for node in nodes for each in _with_children(attempt, node))
        return [node for node in families if attempt.record_of(node).is_open]

    def rows(node: TargetNode) -> Generator[pl.DataFrame, None, None]:
        with closing(prefetch(target_rows.saved_rows(attempt, node))) as batches:
            yield from batches

    def load() -> None:
        with ExitStack() as reading:
            loads = [
                Load(attempt, node, checks, reading.enter_context(closing(rows(node))))
                for node in still_open()
            ]
            if loads:
                run_loads(attempt, loads, lambda: True)

    while True:
        for node in nodes:  # a try may have found the receipt of other rows
            records.review_landed(attempt, node)
        if not (pending := still_open()):
            return
        with_retries(attempt, pending[0], load)
        log.info("loaded %s", ", ".join(node.target.label for node in pending))


def _with_children(attempt: Attempt, node: TargetNode) -> list[TargetNode]:
    if node.target.child_tables is None:
        return [node]
    from clearwell.engine.loading.children.flat_tables import child_loads

    return [node, *child_loads(attempt, node)]


def _skip_idle_targets(attempt: Attempt) -> None:
    """Leave out each target that has had all of this input, or end the run if all have."""
    reasons = [
        (node, reason)
        for node in attempt.pending_targets
        if (reason := idle.why_idle(attempt, node))
    ]
    if reasons and len(reasons) == len(attempt.plan.targets):
        attempt.manifest.loads.clear()
        acknowledge(attempt)
        raise NothingToDo(reasons[0][1])
    for node, reason in reasons:
        result = LoadResult(notes=[reason])
        move(attempt.folder, attempt.record_of(node), LoadEvent.NOTHING_NEW, result)


def _can_stream(attempt: Attempt, node: TargetNode) -> bool:
    """Tell whether the target can be given rows before every check has passed."""
    target, last = node.target, attempt.plan.nodes[-1].name
    has_own_share = len(attempt.plan.targets) > 1 and attempt.plan.is_tracked
    return (
        target.streams
        and not node.transaction
        and target.child_tables is None
        and target.guarantee != "at least once"
        and target.keep is None  # it expects repeated keys, which would spoil the first try
        and not target.rejects_misfits  # and so does this
        and node.table == last
        and not attempt.is_complete(last)
        and not has_own_share
    )


def _load_while_running(
    attempt: Attempt, node: TargetNode, batches: Iterator[pl.DataFrame], checks: PrecommitChecks
) -> None:
    """Try the load on rows as they come. If it leaves the load to do, the tables are whole."""
    run_has_failed = False

    @contextmanager
    def noting_failure() -> Iterator[None]:
        """Tell an error of the phases or the checks from one of the target."""
        nonlocal run_has_failed
        try:
            yield
        except Exception:
            run_has_failed = True
            raise

    def streamed() -> Iterator[pl.DataFrame]:
        with noting_failure():
            for batch in batches:  # noqa: UP028  # `yield from` would close them with this one
                yield batch

    def may_land() -> bool:
        with noting_failure():
            drain(batches)
            checks.require()
        return attempt.record_of(node).is_open and not keys.took_rows_out(attempt, node)

    try:
        run_loads(attempt, [Load(attempt, node, checks, streamed())], may_land)
    except StreamedRowsOutdated:
        return
    except (TargetError, DataError) as error:
        if run_has_failed:
            raise
        # A fault of the data is the better reason, and the next try needs the checkpoints.
        if may_land() and not (isinstance(error, TargetError) and error.transient):
            raise
        if isinstance(error, TargetError) and error.transient:
            warn_of_retry(attempt, node, error)
