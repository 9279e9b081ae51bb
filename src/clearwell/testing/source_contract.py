"""What every source must do."""

from __future__ import annotations

import copy
import shutil
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, Protocol

import polars as pl
import pytest

from clearwell.columns.integer import IntColumn
from clearwell.common.errors import RunFailed
from clearwell.connectors import IncrementalOptions, Source
from clearwell.connectors.sql.table import Table
from clearwell.model.column import Column
from clearwell.phase import Phase
from clearwell.pipeline import Pipeline
from clearwell.steps.expressions import check
from clearwell.testing.contract import Contract, require
from clearwell.testing.kills import KillPoint, run_and_kill
from clearwell.user_code.fingerprint import fingerprint

_DATABASE = "contract.db"


class Upstream(Protocol):
    """Stand for the system that a source reads, in the tests. It starts with no rows."""

    def add(self, rows: Sequence[dict[str, Any]]) -> None:
        """Put more rows into the system, without using Clearwell.

        Args:
            rows: The rows to add. Each has an integer `id` and a text `name`.
        """

    def source(self) -> Source:
        """Make the source that reads them."""


class SourceContract(Contract):
    """Subclass this to test a source. The subclass gives an `Upstream` as the fixture `upstream`.

    A source that is not `stateful` is tried with the cursor `id`.
    """

    def test_it_gives_every_row_exactly(self, upstream: Upstream) -> None:
        """"""
        names = ["plain", "'); --", 'a "quoted", comma', "two\nlines", "é😀", "\\N"]
        upstream.add([{"id": id, "name": name} for id, name in enumerate(names)])
        _pipeline(upstream.source()).run()
        assert _loaded() == list(enumerate(names))

    def test_it_gives_many_rows_once_each(self, upstream: Upstream) -> None:
        """"""
        for start in (0, 700):
            upstream.add(_rows(*range(start, start + 700)))
        assert _pipeline(upstream.source()).run().manifest.rows_read == 1400
        assert _loaded_ids() == list(range(1400))

    def test_a_run_changes_neither_the_source_nor_its_origin(self, upstream: Upstream) -> None:
        """"""
        upstream.add(_rows(1))
        source = upstream.source()
        before = source.origin, fingerprint(source.definition())
        _pipeline(source).run()
        assert (source.origin, fingerprint(source.definition())) == before
        assert upstream.source().origin == source.origin

    def test_a_later_run_takes_only_the_new_rows(self, upstream: Upstream) -> None:
        """"""
        taken = []
        for ids in ((1, 2), (3,), (), (4, 5)):
            if ids:
                upstream.add(_rows(*ids))
            taken.append(_incremental(upstream).run().manifest.rows_read)
            shutil.rmtree(".clearwell")  # the target has the state
        assert (taken, _loaded_ids()) == ([2, 1, 0, 2], [1, 2, 3, 4, 5])

    def test_it_gives_a_late_row_that_lies_on_the_bound(self, upstream: Upstream) -> None:
        """"""
        source = copy.copy(upstream.source())
        require(not source.stateful, "a cursor")
        source.incremental = IncrementalOptions.of("id", lookback=2)
        for ids in ((1, 2, 5), (3, 6)):  # the second reading is from 5 - 2
            upstream.add(_rows(*ids))
            _pipeline(source).run()
        assert _loaded_ids() == [1, 2, 3, 5, 6]

    def test_a_dry_run_or_a_failed_one_loses_no_row(self, upstream: Upstream) -> None:
        """"""
        upstream.add(_rows(1, 2))
        _incremental(upstream).run(dry_run=True)
        with pytest.raises(RunFailed):
            _incremental(upstream, check(pl.col("id") < 2)).run()
        _incremental(upstream).run()
        assert _loaded_ids() == [1, 2]

    @pytest.mark.parametrize("point", ["before the commit", "after the commit"])
    def test_a_killed_run_loses_and_repeats_nothing(
        self, upstream: Upstream, point: KillPoint
    ) -> None:
        """"""
        upstream.add(_rows(1))
        _incremental(upstream).run()
        upstream.add(_rows(2, 3))
        run_and_kill(_incremental(upstream), "killed", point)
        upstream.add(_rows(4))
        _incremental(upstream).run()
        _incremental(upstream).run(run_id="killed")
        assert _loaded_ids() == [1, 2, 3, 4]

    def test_it_can_be_told_twice_of_one_commit(self, upstream: Upstream) -> None:
        """"""
        require(upstream.source().stateful, "a state of its own")
        upstream.add(_rows(1))
        for _ in range(2):  # the second run has no new rows, and tells it again
            _incremental(upstream).run()
        upstream.add(_rows(2))
        _incremental(upstream).run()
        assert _loaded_ids() == [1, 2]


def _rows(*ids: int) -> list[dict[str, Any]]:
    return [{"id": id, "name": f"row {id}"} for id in ids]


def _pipeline(source: Source, *steps: Any) -> Pipeline:
    phase = Phase("typed", steps, [IntColumn("id"), Column("name")])
    target = Table(f"sqlite:///{_DATABASE}", "loaded", mode="append")
    return Pipeline("contract", source=source, phases=[phase], target=target)


def _incremental(upstream: Upstream, *steps: Any) -> Pipeline:
    source = copy.copy(upstream.source())
    if not (source.stateful or source.incremental):
        source.incremental = IncrementalOptions.of("id")
    return _pipeline(source, *steps)


def _loaded() -> list[tuple[int, str]]:
    with closing(sqlite3.connect(Path(_DATABASE))) as connection:
        return connection.execute("SELECT id, name FROM loaded ORDER BY id").fetchall()


def _loaded_ids() -> list[int]:
    return [id for id, _ in _loaded()]
