"""Makes the plan's tables in order, each streaming into the next where it can."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing

import polars as pl

from clearwell.engine import failure_checks
from clearwell.engine.attempt import Attempt
from clearwell.engine.phases.phase import run_phase, starts_streaming
from clearwell.engine.phases.steps import MOST_AT_ONCE, Rows
from clearwell.engine.reading.extract import extract, read_source
from clearwell.model.plan import Node, PhaseNode, SourceNode
from clearwell.tables.prefetch import prefetch


def read_sources(attempt: Attempt) -> None:
    """Finish every source, and no phase."""
    with closing(attempt.shared):
        for node in attempt.plan.sources:
            if not attempt.is_complete(node.name):
                _finish_source(attempt, node)


def make_tables(attempt: Attempt) -> None:
    """Make every table that is missing. Raises if the run must not load anything."""
    if not attempt.request.cluster:
        drain(flow(attempt))
        return
    _learn_saved_columns(attempt)
    for node in attempt.plan.nodes:  # one after another, as their rows do not come through here
        if attempt.is_complete(node.name):
            continue
        if isinstance(node, SourceNode):
            _finish_source(attempt, node)
        else:
            drain(run_phase(attempt, node, attempt.folder.checkpoint(str(node.input))))
    failure_checks.judge_run(attempt)


def flow(attempt: Attempt) -> Iterator[pl.DataFrame]:
    """Make every table that is missing, and yield the batches of the plan's last node.

    It raises, at the latest after the last batch, if the run must not load anything. A run on a
    cluster uses `make_tables` instead.
    """
    _learn_saved_columns(attempt)
    *earlier, last = _chains(attempt, attempt.plan.nodes)
    for chain in earlier:
        if attempt.is_complete(chain[-1].name):
            continue
        if isinstance(chain[-1], SourceNode):
            read_source(attempt, chain[-1])
        else:
            drain(_run_chain(attempt, chain))
    yield from _run_chain(attempt, last)
    failure_checks.judge_run(attempt)


def drain(batches: Rows) -> None:
    """Run a stream to its end."""
    for _ in batches:
        pass


def _learn_saved_columns(attempt: Attempt) -> None:
    for record in attempt.manifest.of_kind("source", "phase", "output"):
        if record.complete:
            attempt.learn_columns(record.name, list(record.columns))


def _finish_source(attempt: Attempt, node: SourceNode) -> None:
    if cluster := attempt.request.cluster:
        cluster.read_source(attempt, node)
    else:
        read_source(attempt, node)


def _chains(attempt: Attempt, nodes: Sequence[Node]) -> list[list[Node]]:
    """The nodes in runs that can be under way at once."""
    chains: list[list[Node]] = []
    for node in nodes:
        if chains and isinstance(node, PhaseNode) and _can_follow(attempt, chains[-1], node):
            chains[-1].append(node)
        else:
            chains.append([node])
    return chains


def _can_follow(attempt: Attempt, chain: list[Node], phase: PhaseNode) -> bool:
    unfinished = {name for node in chain for name in (node.name, *getattr(node, "outputs", ()))}
    return (
        phase.input == chain[-1].name
        and not attempt.is_complete(chain[-1].name)
        and not unfinished & set(phase.needs)
        and starts_streaming(phase)
        and sum(1 + len(getattr(node, "steps", ())) for node in chain) < MOST_AT_ONCE
    )


def _run_chain(attempt: Attempt, chain: list[Node]) -> Iterator[pl.DataFrame]:
    head = chain[0]
    if attempt.is_complete(head.name):
        yield from attempt.folder.checkpoint(head.name)
        return
    with ExitStack() as stages:  # so that a failure in one stage stops the others
        rows: Rows
        if isinstance(head, SourceNode):
            rows = stages.enter_context(closing(prefetch(extract(attempt, head))))
        else:
            rows = attempt.folder.checkpoint(str(head.input))
        for node in chain:
            if isinstance(node, PhaseNode):
                rows = stages.enter_context(closing(run_phase(attempt, node, rows)))  # type: ignore[type-var]
        yield from rows
