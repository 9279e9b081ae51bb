"""A queue forgets what it is told has landed, so it must be told only what every target has."""

import shutil
from contextlib import suppress
from pathlib import Path

import pytest
from support.running import query

from clearwell import FunctionTarget, Incremental, Pipeline, RunFailed, Table


class Queue:
    def __init__(self):
        self.waiting = []

    def source(self):
        def read(state):
            new = [number for number in self.waiting if number > state.get("last", 0)]
            state["last"] = max(new, default=state.get("last", 0))
            return [{"id": number} for number in new]

        def forget(state):
            self.waiting = [
                number for number in self.waiting if number > (state or {}).get("last", 0)
            ]

        return Incremental(read, committed=forget)


def ids():
    return sorted(number for (number,) in query("shop.db", "SELECT id FROM entries"))


@pytest.mark.parametrize("mode", ["append", "upsert"])
def test_a_run_id_that_has_landed_acknowledges_none_of_the_newer_rows(mode):
    queue, target = Queue(), Table("sqlite:///shop.db", "entries", mode=mode, key="id")
    pipeline = Pipeline("entries", source=queue.source(), target=target)
    queue.waiting += [1]
    pipeline.run(run_id="monday")
    shutil.rmtree(".clearwell")  # as when a container is started again
    queue.waiting += [2]
    pipeline.run(run_id="monday")
    pipeline.run()
    assert (ids(), queue.waiting) == ([1, 2], [])


def test_a_retry_that_reads_more_than_has_landed_in_one_target_does_not_acknowledge_it():
    def send(rows):
        if Path("down").exists():
            raise ConnectionError

    queue, table = Queue(), Table("sqlite:///shop.db", "entries", key="id")
    targets = [table, FunctionTarget(send, idempotent=True)]
    pipeline = Pipeline("entries", source=queue.source(), target=targets)
    queue.waiting += [1]
    Path("down").touch()
    with suppress(RunFailed):
        pipeline.run(run_id="monday")
    assert (ids(), queue.waiting) == ([1], [1])
    Path("down").unlink()
    queue.waiting += [2]
    pipeline.run(run_id="monday", reread=True)
    pipeline.run()
    assert (ids(), queue.waiting) == ([1, 2], [])
