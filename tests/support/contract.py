"""What every target with modes must do. A subclass of `TargetContract` gives the `place` fixture.

A place is one table that does not exist yet. It has `target(**options)`, and `rows()`, which reads
the table without Clearwell, as sorted tuples, and gives none if it is not there.
"""

import pytest
from polars import col

from clearwell import Column, IntColumn, Phase, Pipeline, RunFailed, Table, batch_step, check
from support.running import events, query, write

OLD = "id,name\n1,ann\n2,bo\n3,cy\n"
OLD_ROWS = [(1, "ann"), (2, "bo"), (3, "cy")]
NEW = "id,name\n2,bo\n3,CY\n4,di\n"


def pipeline(text, target, *steps, policy=None, columns=(), **options):
    columns = columns or [IntColumn("id"), Column("name")]
    phase = Phase("clean", steps, columns=columns, error_policy=policy)
    return Pipeline(source=write("in.csv", text), phases=[phase], target=target, **options)


def counts(run, position=0):
    result = run.manifest.loads[position].result
    return result.inserted, result.updated, result.unchanged, result.deleted


class TargetContract:
    def test_create_refuses_a_table_with_rows_and_names_the_other_modes(self, place):
        assert counts(pipeline(OLD, place.target()).run()) == (3, 0, 0, 0)
        with pytest.raises(RunFailed, match=r"append.*replace.*upsert"):
            pipeline(NEW, place.target()).run()
        assert place.rows() == OLD_ROWS

    @pytest.mark.parametrize(
        ("mode", "key", "counted", "rows"),
        [
            ("append", None, (3, 0, 0, 0), [*OLD_ROWS, (2, "bo"), (3, "CY"), (4, "di")]),
            ("replace", None, (3, 0, 0, 3), [(2, "bo"), (3, "CY"), (4, "di")]),
            ("upsert", "id", (1, 1, 1, 0), [(1, "ann"), (2, "bo"), (3, "CY"), (4, "di")]),
            ("sync", "id", (1, 1, 1, 1), [(2, "bo"), (3, "CY"), (4, "di")]),
        ],
        ids=["append", "replace", "upsert", "sync"],
    )
    def test_a_mode_does_what_its_dry_run_said(self, place, mode, key, counted, rows):
        target = place.target(mode=mode, key=key)
        pipeline(OLD, target).run()
        assert counts(pipeline(NEW, target).run(dry_run=True)) == counted
        assert place.rows() == OLD_ROWS
        assert counts(pipeline(NEW, target).run()) == counted
        assert place.rows() == sorted(rows)

    def test_a_key_may_have_several_columns(self, place):
        columns = [IntColumn("id"), Column("name"), IntColumn("n")]
        target = place.target(mode="sync", key=["id", "name"])
        pipeline("id,name,n\n1,a,1\n1,b,\n2,a,3\n2,b,\n", target, columns=columns).run()
        run = pipeline("id,name,n\n1,a,\n1,b,\n2,b,4\n3,a,5\n", target, columns=columns).run()
        assert counts(run) == (1, 2, 1, 1)
        assert place.rows() == [(1, "a", None), (1, "b", None), (2, "b", 4), (3, "a", 5)]

    def test_a_failed_check_leaves_the_old_rows(self, place, any_batch_size):
        pipeline(OLD, place.target()).run()
        with pytest.raises(RunFailed, match="line 4"):
            pipeline(NEW, place.target(mode="replace"), check(col("id") < 4)).run()
        assert place.rows() == OLD_ROWS

    @pytest.mark.parametrize("mode", ["replace", "sync"])
    def test_an_empty_input_empties_the_table_only_if_allowed(self, place, mode):
        pipeline(OLD, place.target(key="id")).run()
        with pytest.raises(RunFailed, match="allow_empty"):
            pipeline("id,name\n", place.target(mode=mode, key="id")).run()
        assert place.rows() == OLD_ROWS
        pipeline("id,name\n", place.target(mode=mode, key="id", allow_empty=True)).run()
        assert place.rows() == []

    def test_null_and_repeated_keys_are_row_errors(self, place):
        text = "id,name\n1,a\n,b\n2,c\n2,d\n"
        with pytest.raises(RunFailed, match="3 rows in error"):
            pipeline(text, place.target(key="id")).run()
        assert place.rows() == []
        run = pipeline(text, place.target(key="id"), policy="drop_row").run()
        assert events(run, "line", "message") == [
            (3, "is a key, and is empty"),
            (4, "is the key of line 5 too"),
            (5, "is the key of line 4 too"),
        ]
        assert place.rows() == [(1, "a")]

    def test_a_sync_spares_the_keys_of_rejected_rows(self, place):
        target = place.target(mode="sync", key="id")
        pipeline(OLD, target).run()
        columns = [IntColumn("id"), Column("name", allowed_values=["ann", "di"])]
        run = pipeline(
            "id,name\n2,?\n4,di\n9,?\n", target, columns=columns, policy="drop_row"
        ).run()
        assert counts(run) == (1, 0, 0, 2)
        assert place.rows() == [(2, "bo"), (4, "di")]

    def test_a_sync_doubts_a_rejected_key_only_if_a_row_is_at_stake(self, place):
        target = place.target(mode="sync", key="id")
        pipeline(OLD, target).run()
        unknown = batch_step(lambda rows: rows)
        options = {"columns": [IntColumn("id"), Column("name", null=False)], "policy": "drop_row"}
        with pytest.raises(RunFailed, match="may change any column"):
            pipeline("id,name\n1,ann\n9,\n", target, unknown, **options).run()
        assert place.rows() == OLD_ROWS
        pipeline("id,name\n1,ann\n2,\n", target, unknown, **options).run()
        assert place.rows() == OLD_ROWS[:2]

    def test_a_run_that_remakes_its_data_replaces_what_it_created(self, place):
        targets = [place.target(), Table("sqlite:///picky.db", "t")]
        query("picky.db", "CREATE TABLE t (id INTEGER, name TEXT CHECK (name != 'CY'))")
        with pytest.raises(RunFailed, match="refused"):
            pipeline(NEW, targets).run(run_id="x")
        pipeline(OLD, targets).run(run_id="x")
        assert place.rows() == OLD_ROWS

    def test_awkward_names_and_text_are_kept(self, place):
        text = "order,50%,é\n'); --,\\N,NULL\n=1+1,a\\b,😀\n"
        Pipeline(source=write("in.csv", text), target=place.target()).run()
        assert place.rows() == [("'); --", "\\N", "NULL"), ("=1+1", "a\\b", "😀")]
