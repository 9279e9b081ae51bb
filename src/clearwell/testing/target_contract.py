"""What every target must do."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol, get_args

import polars as pl
import pytest

from clearwell.columns.integer import IntColumn
from clearwell.common import settings
from clearwell.common.errors import RunFailed
from clearwell.connectors import APPEND, CREATE, MODES, REPLACE, SYNC, UPSERT, Mode, Target
from clearwell.connectors.files.file import File
from clearwell.model.column import Column
from clearwell.phase import Phase
from clearwell.pipeline import Pipeline
from clearwell.runs.run import Run
from clearwell.steps.expressions import check
from clearwell.steps.in_memory import batch_step
from clearwell.testing.contract import Contract, require
from clearwell.testing.kills import KillPoint, run_and_kill

Row = tuple[Any, ...]

OLD: list[Row] = [(1, "ann"), (2, "bo"), (3, "cy")]
NEW: list[Row] = [(2, "bo"), (3, "CY"), (4, "di")]
_AFTER_BOTH = {
    APPEND: sorted([*OLD, *NEW]),
    REPLACE: NEW,
    UPSERT: [(1, "ann"), *NEW],
    SYNC: NEW,
}


class Destination(Protocol):
    """Stand for a table that a target loads in the tests. It does not exist yet."""

    def target(self, **options: Any) -> Target:
        """Make the target that loads the table.

        Args:
            **options: The options of `Target` that the test needs, to be passed on as they are.
        """

    def rows(self) -> Sequence[Row]:
        """Read its rows without Clearwell, as tuples in any order. There are none if it is absent.

        The columns are a whole `id` and a text `name`, and in one test a whole `n`.
        """


class DestinationWithNeighbour(Destination, Protocol):
    """The destination of a target that has a `transaction_scope`."""

    def neighbour(self) -> Destination:
        """Give another table of the same system, which can commit together with this one."""


class TargetContract(Contract):
    """Subclass this to test a target. The subclass gives the fixture `destination`.

    That fixture is a `Destination`. Tests of a mode that the target does not list are skipped.
    """

    @pytest.mark.parametrize("mode", list(_AFTER_BOTH), ids=str)
    def test_a_mode_does_what_its_dry_run_said(self, destination: Destination, mode: Mode) -> None:
        """"""
        target = _target(destination, mode)
        _pipeline(OLD, target).run()
        foreseen = _counts(_pipeline(NEW, target).run(dry_run=True))
        assert _rows(destination) == OLD
        assert _counts(_pipeline(NEW, target).run()) == foreseen
        assert _rows(destination) == _AFTER_BOTH[mode]
        expected = {APPEND: (3, 0, 0, 0), UPSERT: (1, 1, 1, 0), SYNC: (1, 1, 1, 1)}
        assert foreseen in ([expected[mode]] if mode in expected else [(3, 0, 0, 3), (3, 0, 0, 0)])

    def test_create_refuses_a_table_with_rows(self, destination: Destination) -> None:
        """"""
        _pipeline(OLD, _target(destination, CREATE)).run()
        assert _failure(_pipeline(NEW, _target(destination, CREATE))) == "target_has_rows"
        assert _rows(destination) == OLD

    def test_a_key_may_have_several_columns(self, destination: Destination) -> None:
        """"""
        target = _target(destination, SYNC, key=["id", "name"])
        _pipeline([(1, "a", 1), (1, "b", None), (2, "a", 3), (2, "b", None)], target).run()
        rows = [(1, "a", None), (1, "b", None), (2, "b", 4), (3, "a", 5)]
        assert _counts(_pipeline(rows, target).run()) == (1, 2, 1, 1)
        assert _rows(destination) == rows

    def test_a_failed_check_leaves_the_old_rows(
        self, destination: Destination, monkeypatch: pytest.MonkeyPatch
    ) -> None:
        """"""
        target = _target(destination)
        _pipeline(OLD, target).run()
        monkeypatch.setattr(settings, "BATCH_BYTES", 8)  # so that rows are written before it fails
        assert _failure(_pipeline(NEW, target, check(pl.col("id") < 4))) == "rows_in_error"
        assert _rows(destination) == OLD

    @pytest.mark.parametrize("mode", [REPLACE, SYNC], ids=str)
    def test_an_empty_input_empties_it_only_if_allowed(
        self, destination: Destination, mode: Mode
    ) -> None:
        """"""
        _pipeline(OLD, _target(destination, mode)).run()
        assert _failure(_pipeline([], _target(destination, mode))) == "empty_input"
        assert _rows(destination) == OLD
        _pipeline([], _target(destination, mode, allow_empty=True)).run()
        assert _rows(destination) == []

    def test_a_load_that_is_refused_after_apply_is_undone(self, destination: Destination) -> None:
        """"""
        mode = SYNC if SYNC in destination.target().modes else REPLACE
        _pipeline(OLD, _target(destination, mode)).run()
        limited = _target(destination, mode, max_deleted=1)
        assert _failure(_pipeline(NEW[1:2], limited)) == "too_many_deletes"
        assert _rows(destination) == OLD

    def test_null_and_repeated_keys_are_row_errors(self, destination: Destination) -> None:
        """"""
        target, rows = _target(destination, UPSERT), [(1, "a"), (None, "b"), (2, "c"), (2, "d")]
        assert _failure(_pipeline(rows, target)) == "rows_in_error"
        assert _rows(destination) == []
        run = _pipeline(rows, target, error_policy="drop_row").run()
        assert (run.events()["line"].to_list(), _rows(destination)) == ([3, 4, 5], [(1, "a")])

    def test_a_sync_spares_the_keys_of_rejected_rows(self, destination: Destination) -> None:
        """"""
        target = _target(destination, SYNC)
        _pipeline(OLD, target).run()
        rows, named = [(2, "?"), (4, "di"), (9, "?")], check(pl.col("name") != "?")
        assert _counts(_pipeline(rows, target, named, error_policy="drop_row").run()) == (
            1,
            0,
            0,
            2,
        )
        assert _rows(destination) == [(2, "bo"), (4, "di")]

    def test_a_sync_counts_the_rejected_keys_that_it_has(self, destination: Destination) -> None:
        """"""
        target = _target(destination, SYNC)
        _pipeline(OLD, target).run()
        # This step may have changed a key, which matters only if the target lacks a rejected one.
        steps = check(pl.col("name") != "?"), batch_step(lambda rows: rows)
        with pytest.raises(RunFailed, match="may change any column"):
            _pipeline([(1, "ann"), (9, "?")], target, *steps, error_policy="drop_row").run()
        assert _rows(destination) == OLD
        _pipeline([(1, "ann"), (2, "?")], target, *steps, error_policy="drop_row").run()
        assert _rows(destination) == OLD[:2]

    def test_a_replace_can_be_limited_to_groups(self, destination: Destination) -> None:
        """"""
        require(destination.target().replaces_groups, "replace_by")
        target = _target(destination, REPLACE, replace_by="id")
        _pipeline([(1, "a"), (1, "b"), (2, "c")], target).run()
        assert _counts(_pipeline([(1, "d"), (3, "e")], target).run()) == (2, 0, 0, 2)
        assert _rows(destination) == [(1, "d"), (2, "c"), (3, "e")]

    def test_awkward_text_is_kept(self, destination: Destination) -> None:
        """"""
        rows = list(enumerate(["'); --", "\\N", "NULL", "=1+1", "a\\b", "😀", 'a "b", c', "50%"]))
        _pipeline(rows, _target(destination)).run()
        assert _rows(destination) == rows

    def test_a_run_id_lands_once_even_without_its_folder(self, destination: Destination) -> None:
        """"""
        target = _target(destination)
        require(target.keeps_receipts, "receipts of its own")
        _pipeline(OLD, target).run(run_id="once")
        shutil.rmtree(".clearwell")
        result = _pipeline(OLD, target).run(run_id="once").manifest.loads[0].result
        assert result is not None
        assert (result.repeated, result.inserted, _rows(destination)) == (True, 3, OLD)

    def test_it_keeps_the_state_of_its_feeds(self, destination: Destination) -> None:
        """"""
        target = _target(destination, APPEND)
        _pipeline(OLD, target, cursor="id").run()
        if target.keeps_receipts:
            shutil.rmtree(".clearwell")
        for _ in range(2):
            _pipeline([*OLD, (4, "di")], target, cursor="id").run()
        assert _rows(destination) == [*OLD, (4, "di")]

    def test_old_data_does_not_overwrite_newer(self, destination: Destination) -> None:
        """"""
        target = _target(destination, REPLACE)

        def overtake(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
            _pipeline(NEW, target).run()
            return rows

        _pipeline(OLD, target, batch_step(overtake)).run()
        assert _rows(destination) == NEW

    @pytest.mark.parametrize("point", get_args(KillPoint))
    def test_a_killed_load_lands_once(self, destination: Destination, point: KillPoint) -> None:
        """"""
        target = _target(destination)
        _pipeline(OLD, target).run()
        run_and_kill(_pipeline(NEW, target), "killed", point)
        whole, has_begun = (
            _AFTER_BOTH[MODES[target.mode.name]],
            "after the" in point or "inside" in point,
        )
        if not has_begun:
            assert _rows(destination) == OLD
        elif target.guarantee == "transactional":
            assert _rows(destination) in (OLD, whole)
        try:
            _pipeline(NEW, target).run(run_id="killed")
        except RunFailed as failure:
            if (failure.code, target.guarantee) != ("may_have_landed", "at least once"):
                raise
            _pipeline(NEW, target).run(run_id="killed", resend=True)
            assert set(_rows(destination)) == set(whole)
        else:
            assert _rows(destination) == whole

    def test_loads_in_one_transaction_land_together_or_not_at_all(
        self, destination: DestinationWithNeighbour
    ) -> None:
        """"""
        require(destination.target().transaction_scope, "shared transactions")
        other = destination.neighbour()
        targets = [_target(destination, APPEND), _target(other, SYNC, max_deleted=1)]
        _pipeline(OLD, targets, one_transaction=True).run()
        assert _failure(_pipeline([(9, "z")], targets, one_transaction=True)) == "too_many_deletes"
        foreseen = _counts(_pipeline(NEW, targets, one_transaction=True).run(dry_run=True))
        assert (_rows(destination), _rows(other)) == (OLD, OLD)
        assert _counts(_pipeline(NEW, targets, one_transaction=True).run()) == foreseen
        assert (_rows(destination), _rows(other)) == (_AFTER_BOTH[APPEND], NEW)

    @pytest.mark.parametrize("point", ["inside the commit", "after the commit"])
    def test_a_killed_transaction_lands_once_with_all_of_its_state(
        self, destination: DestinationWithNeighbour, point: KillPoint
    ) -> None:
        """"""
        require(destination.target().transaction_scope, "shared transactions")
        other, more = destination.neighbour(), [*OLD, (4, "di")]
        targets = [_target(destination, APPEND), _target(other, APPEND)]
        options: dict[str, Any] = {"cursor": "id", "one_transaction": True}
        _pipeline(OLD, targets, **options).run()
        run_and_kill(_pipeline(more, targets, **options), "killed", point)
        assert _rows(destination) == _rows(other)
        assert _rows(other) in ([more] if point == "after the commit" else [OLD, more])
        _pipeline(more, targets, **options).run(run_id="killed")
        shutil.rmtree(".clearwell")
        _pipeline(more, targets, **options).run()
        assert (_rows(destination), _rows(other)) == (more, more)


def _target(destination: Destination, mode: Mode | None = None, **options: Any) -> Target:
    """Make the target in `mode`, or else in the mode that would show a repeated load best."""
    modes = destination.target().modes
    mode = mode or next(usual for usual in _AFTER_BOTH if usual in modes)
    require(mode in modes, f"mode {mode.name!r}")
    given = {"mode": mode.name} if len(modes) > 1 else {}
    return destination.target(**given | ({"key": "id"} if mode.needs_key else {}) | options)


def _pipeline(
    rows: Sequence[Row],
    target: Target | list[Target],
    *steps: Any,
    cursor: str | None = None,
    **options: Any,
) -> Pipeline:
    columns = [IntColumn("id"), Column("name"), IntColumn("n")][: len(rows[0]) if rows else 2]
    names = [column.name for column in columns]
    pl.DataFrame(rows, names, orient="row").write_csv(Path("contract.csv"))
    source = File("contract.csv", header=1, cursor=cursor)
    phases = [Phase("typed", steps, columns)]
    return Pipeline("contract", source=source, phases=phases, target=target, **options)


def _rows(destination: Destination) -> list[Row]:
    return sorted(map(tuple, destination.rows()))


def _counts(run: Run) -> tuple[int, int, int, int]:
    result = run.manifest.loads[0].result
    assert result is not None
    return result.inserted, result.updated, result.unchanged, result.deleted


def _failure(pipeline: Pipeline) -> str:
    """Run a pipeline that must fail, and give its error's code."""
    with pytest.raises(RunFailed) as caught:
        pipeline.run()
    return caught.value.code
