"""Loads each target once, trying again where that can help."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterator
from contextlib import closing

import polars as pl
import tenacity

from clearwell.engine import keys, verdict
from clearwell.engine.ahead import ahead
from clearwell.engine.flow import drain, flow
from clearwell.engine.state import RunState
from clearwell.errors import ClearwellError, TargetError
from clearwell.model.plan import TargetNode
from clearwell.model.target import Load
from clearwell.model.user_code import explain
from clearwell.runs.manifest import LoadRecord
from clearwell.tables.identity import without_identity

log = logging.getLogger(__name__)

_ATTEMPTS = 5


def run_and_load(state: RunState) -> None:
    """Make the tables, and load the targets that are still to do."""
    _match_records(state)
    pending = [
        node for node in state.plan.targets if state.manifest.loads[node.position].status != "done"
    ]
    with closing(ahead(flow(state))) as batches:
        if pending and _can_stream(state, pending):
            _load_while_running(state, pending[0], batches)
        drain(batches)
    pending = [node for node in pending if state.manifest.loads[node.position].status != "done"]
    for node in pending:
        _refuse_unsafe(state, node)
        if node.target.key:
            keys.check_keys(state, node)
    verdict.judge_run(state)
    for node in pending:
        _load_from_checkpoint(state, node)


def _match_records(state: RunState) -> None:
    """Give each target a record, which is the earlier attempt's if it is the same target."""
    earlier = state.manifest.loads
    records = []
    for node in state.plan.targets:
        target = node.target
        record = LoadRecord(
            label=target.label, table=node.table, mode=target.mode, guarantee=target.guarantee
        )
        same = [
            each
            for each in earlier[node.position :][:1]
            if (each.label, each.table) == (record.label, record.table)
        ]
        if same:
            record.status, record.result, record.seconds = (
                same[0].status,
                same[0].result,
                same[0].seconds,
            )
        records.append(record)
    state.manifest.loads = records


def _can_stream(state: RunState, pending: list[TargetNode]) -> bool:
    """Whether the first target can take rows before every check has passed, and undo that."""
    first, last = pending[0], state.plan.nodes[-1].name
    return (
        first.target.streams
        and first.table == last
        and not state.is_complete(last)
        and not any(node.target.key for node in pending)
    )


class _Feed:
    """Batches on their way to a target. It remembers a failure that the target's driver may mask."""

    def __init__(self, state: RunState, node: TargetNode, batches: Iterator[pl.DataFrame]) -> None:
        self._state, self._node, self._batches = state, node, batches
        self.first = next(batches)
        self.failure: BaseException | None = None
        self.sources: dict[str, object] = {}

    def __iter__(self) -> Iterator[pl.DataFrame]:
        state, record = self._state, self._state.manifest.tables.get(self._node.table)
        total = record.rows if record and record.complete else None
        rows, batch = 0, self.first
        try:
            while batch is not None:
                yield batch
                rows += batch.height
                if total:
                    state.request.watcher.advanced(self._node.target.label, rows, rows / total)
                batch = next(self._batches, None)  # type: ignore[assignment]
            for node in state.plan.targets:
                if node is self._node or state.manifest.loads[node.position].status == "pending":
                    _refuse_partial(state, node)
        except GeneratorExit:
            raise
        except BaseException as error:
            self.failure = error
            raise
        sources = state.manifest.of_kind("source")
        self.sources |= {each.name: each.state for each in sources if each.state is not None}


def _load_while_running(state: RunState, node: TargetNode, batches: Iterator[pl.DataFrame]) -> None:
    try:
        _attempt(state, node, batches)
    except TargetError as error:
        drain(batches)  # so that the next try, now or in a resumed run, has the checkpoints
        if not error.transient:
            raise
        log.warning("%s Trying again.", error)


def _load_from_checkpoint(state: RunState, node: TargetNode) -> None:
    repeatable = node.target.guarantee != "at least once"
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(
            lambda error: repeatable and isinstance(error, TargetError) and error.transient
        ),
        stop=tenacity.stop_after_attempt(_ATTEMPTS),
        wait=tenacity.wait_exponential(0.25) + tenacity.wait_random(0, 0.25),
        before_sleep=lambda call: log.warning(
            "%s Trying again.", call.outcome and call.outcome.exception()
        ),
        reraise=True,
    )
    for attempt in retrying:
        with attempt, closing(ahead(keys.rows_for(state, node))) as batches:
            _attempt(state, node, batches)


def _attempt(state: RunState, node: TargetNode, batches: Iterator[pl.DataFrame]) -> None:
    manifest, target = state.manifest, node.target
    record, feed = manifest.loads[node.position], _Feed(state, node, batches)
    load = Load(
        pipeline=manifest.pipeline,
        run_id=manifest.append_id if target.mode == "append" else manifest.run_id,
        position=node.position,
        read_at=manifest.read_at,
        schema=without_identity(feed.first).schema,
        batches=feed,
        context=state.context,
        scratch=state.folder.scratch,
        state=feed.sources,
        dry_run=manifest.dry_run,
    )
    record.status = "started"
    state.folder.save()
    start = time.perf_counter()
    try:
        record.result = target.load(load)
    except Exception as error:
        if feed.failure is not None:
            raise feed.failure from feed.failure.__cause__
        if isinstance(error, ClearwellError):
            raise
        raise TargetError(f"{target.label} could not be written. {explain(error)}") from error
    finally:
        record.seconds += time.perf_counter() - start
    record.status = "done"
    state.folder.save()
    log.info("loaded %s", target.label)


def _refuse_unsafe(state: RunState, node: TargetNode) -> None:
    target, record = node.target, state.manifest.loads[node.position]
    if (
        target.guarantee == "at least once"
        and record.status == "started"
        and not state.request.resend
    ):
        raise TargetError(
            f"An earlier attempt may have reached {target.label}, which keeps no receipt. "
            "See what it holds, then resume with --resend to send the rows again."
        )
    if target.mode == "sync" and any(each.total("dropped") for each in state.lineage(node.table)):
        raise TargetError(
            f"{target.label} cannot be synced, as the keys of the dropped rows are unknown."
        )
    _refuse_partial(state, node)


def _refuse_partial(state: RunState, node: TargetNode) -> None:
    if node.target.mode not in ("replace", "sync"):
        return
    if why := state.request.partial or state.lineage(node.table)[-1].partial:
        raise TargetError(
            f"Mode {node.target.mode!r} would remove the other rows of {node.target.label}, "
            f"and this input is only a part: {why}. Use mode 'append' or 'upsert'."
        )
