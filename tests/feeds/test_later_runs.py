"""What the second and later runs do: which feed a source is, owed rows, retries, and guards."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest
from click.testing import CliRunner
from polars import col
from support.running import query, write

from clearwell import (
    DefinitionError,
    Extractor,
    File,
    FunctionTarget,
    Incremental,
    IntColumn,
    Phase,
    Pipeline,
    RunFailed,
    Table,
    batch_step,
    derive,
    filter_rows,
    sql,
)
from clearwell.cli.main import main

SHOP = "sqlite:///shop.db"


def put(*rows, name="in.csv", header="id,v"):
    return write(name, "\n".join([header, *rows, ""]))


def table(mode="append", name="t", **options):
    return Table(SHOP, name, mode=mode, key="id" if mode in ("upsert", "sync") else None, **options)


def job(target=None, source="in.csv", name="job", most=1000, steps=(), **options):
    columns = [IntColumn(column, max_value=most, on_error="drop_row") for column in ("id", "v")]
    source = File(source, **options) if isinstance(source, str) else source
    phases = [Phase("clean", steps, columns)]
    return Pipeline(name, source=source, phases=phases, target=target or table())


def rows(name="t", columns="id, v"):
    return query("shop.db", f"SELECT {columns} FROM {name} ORDER BY 1, 2")


def ids(name="t"):
    return [row[0] for row in rows(name)]


def change(statement, path="shop.db"):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(statement)


def refusal(pipeline, code, **options):
    with pytest.raises(RunFailed) as caught:
        pipeline.run(**options)
    assert caught.value.code == code, caught.value
    return caught.value


def follow(pipeline, advice):
    """Do as a piece of advice says."""
    run_id = advice.arguments[0] if advice.command == "resume" else None
    return pipeline.run(run_id=run_id, **advice.options)


def command(*arguments, status=0):
    done = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done.output


@batch_step
def stop_if_told(batch):
    if Path("stop").exists():
        Path("stop").unlink()
        raise KeyboardInterrupt
    return batch


def interrupted(pipeline, run_id):
    write("stop", "")
    with pytest.raises(KeyboardInterrupt):
        pipeline.run(run_id=run_id)


class TestWhichFeed:
    def test_a_renamed_pipeline_and_a_named_source_keep_the_watermark(self):
        put("1,1")
        job(cursor="id").run()
        job(cursor="id", name="renamed").run()
        put("1,1", "2,2")
        Pipeline("renamed", source={"orders": File("in.csv", cursor="id")}, target=table()).run()
        assert ids() == [1, 2]

    def test_another_origin_has_its_own_watermark(self):
        for name, last in (("eu", 9), ("us", 2), ("eu", 9)):
            job(source=put(f"{last},1", name=f"{name}.csv"), name=name, cursor="id").run()
        assert ids() == [2, 9]

    @pytest.mark.parametrize(("way", "expected"), [(0, [1, 2]), (1, [1, 1, 2])])
    @pytest.mark.parametrize("name", ["job", "renamed"])
    def test_a_source_that_may_have_moved_stops_and_each_way_on_works(self, name, way, expected):
        job(source=put("1,1"), cursor="id").run()
        moved = job(source=put("1,1", "2,2", name="new.csv"), name=name, cursor="id")
        follow(moved, refusal(moved, "moved_or_new_feed").advice[way])
        moved.run()
        assert ids() == expected

    def test_a_project_that_has_moved_with_its_database_goes_on(self, monkeypatch):
        Path("old").mkdir()
        monkeypatch.chdir("old")
        job(source=put("1,1"), cursor="id").run()
        monkeypatch.chdir("..")
        monkeypatch.chdir(Path("old").rename("new"))
        job(source=put("1,1", "2,2"), cursor="id").run()
        assert ids() == [1, 2]

    @pytest.mark.parametrize("mode", ["append", "upsert"])
    def test_a_second_pipeline_on_one_origin_is_stopped(self, mode):
        put("1,1", "2,2")
        odd, even = (
            job(table(mode), name=f"p{n}", steps=[filter_rows(col("id") % 2 == n)], cursor="id")
            for n in (1, 0)
        )
        odd.run()
        refusal(even, "shared_feed", full_refresh=True)
        follow(even, refusal(even, "shared_feed").advice[1])
        put("1,1", "2,2", "3,3", "4,4")
        odd.run(), even.run()
        assert ids() == [1, 2, 3, 4]

    def test_equal_bytes_from_another_origin_are_not_skipped(self):
        for region in ("eu", "us"):
            put("1,1", name=f"{region}.csv")
            job(source="{region}.csv", skip_unchanged=True).run({"region": region})
        assert ids() == [1, 1]

    @pytest.mark.parametrize("options", [{"cursor": "id"}, {"skip_unchanged": True}])
    @pytest.mark.parametrize(
        "emptying", ["DELETE FROM t", "DROP TABLE t; CREATE TABLE t (id INT, v INT)"]
    )
    def test_an_emptied_table_starts_afresh(self, emptying, options):
        job(source=put("1,1", "2,2"), **options).run()
        change(emptying)
        job(**options).run()
        assert ids() == [1, 2]

    def test_unchanged_means_the_code_too(self):
        put("1,1")
        for factor, skipped in ((2, False), (2, True), (3, False)):
            steps = [derive(v=col("v") * factor)]
            run = job(table("replace"), steps=steps, skip_unchanged=True).run()
            assert (rows(), "Skipped" in run.summary()) == ([(1, factor)], skipped)


class TestRowsAtTheWatermark:
    @pytest.mark.parametrize("alteration", ["ADD flag INT DEFAULT 0", "DROP COLUMN note"])
    def test_a_change_of_columns_doubles_no_row(self, alteration):
        change("CREATE TABLE s (id INT, v INT, note TEXT)", "source.db")
        change("INSERT INTO s VALUES (1, 7, 'a'), (2, 7, 'b')", "source.db")
        pipeline = job(source=Table("sqlite:///source.db", "s", cursor="v"))
        pipeline.run()
        change(f"ALTER TABLE s {alteration}", "source.db")
        pipeline.run()
        change("INSERT INTO s (id, v) VALUES (3, 7)", "source.db")
        pipeline.run()
        assert ids() == [1, 2, 3]

    def test_an_edited_row_is_not_appended_again_and_a_new_one_beside_it_is(self):
        job(source=put("1,7", "2,7", "3,7"), cursor="v").run()
        run = job(source=put("1,7", "2,7", "30,7", "4,7"), cursor="v").run()
        assert "in.csv line 4 has changed since it was appended" in run.summary()
        assert "no new rows" in job(cursor="v").run().summary()
        assert ids() == [1, 2, 3, 4]

    def test_without_a_key_or_lines_an_edit_among_new_rows_stops_the_run(self):
        def pipeline(*ids, **cursor):
            records = [{"id": id, "v": 7} for id in ids]
            return job(source=Incremental(records, cursor={"column": "v", **cursor}))

        pipeline(1, 2).run()
        follow(pipeline(1, 3, 4), refusal(pipeline(1, 3, 4), "edited_or_new_rows").advice[0])
        pipeline(1, 3, 4, key="id").run()
        pipeline(1, 5, 6, key="id").run()
        assert ids() == [1, 3, 4, 5, 6]

    @pytest.mark.parametrize(
        ("initial", "values"),
        [(2, ["1", "2", "3"]), ("2024-01-02", [f"2024-01-0{day}T00:00Z" for day in (1, 2, 3)])],
    )
    def test_a_cursor_can_have_a_first_value_and_a_nested_path(self, initial, values):
        records = [{"id": id, "v": 1, "meta": {"at": at}} for id, at in enumerate(values)]
        for count in (2, 3, 3):
            write("in.json", json.dumps(records[:count]))
            job(source="in.json", cursor={"column": "meta.at", "initial": initial}).run()
        assert ids() == [1, 2]


@pytest.mark.parametrize("mode", ["append", "upsert"])
class TestOwedRows:
    @pytest.fixture(autouse=True, params=[None, 0], ids=["overlap", "no overlap"])
    def lookback(self, request):
        self.options = {"cursor": "id", "lookback": request.param}

    def test_a_mended_source_loads_them_once(self, mode):
        run = job(table(mode), put("1,1", "2,x", "3,3"), **self.options).run()
        assert "still owed: 1 rejected row" in run.summary()
        job(table(mode), put("1,1", "2,x", "3,3", "4,4"), **self.options).run()
        for _ in range(2):
            job(table(mode), put("1,1", "2,2", "3,3", "4,4"), **self.options).run()
        assert ids() == [1, 2, 3, 4]

    def test_so_does_a_mended_pipeline(self, mode):
        put("1,1", "2,2000", "3,3")
        for most in (1000, 9000, 9000):
            job(table(mode), most=most, **self.options).run()
        assert ids() == [1, 2, 3]

    def test_so_do_corrected_rejects_even_if_the_source_is_mended_too(self, mode):
        pipeline = job(table(mode), put("1,1", "2,x", "3,3"), **self.options)
        pipeline.run()
        command("rejects", "--out", "rejects.csv")
        write("rejects.csv", Path("rejects.csv").read_text("utf-8-sig").replace(",x,", ",2,"))
        pipeline.run(overrides={"source": "rejects.csv"})
        assert "owed" not in pipeline.run().summary()
        put("1,1", "2,2", "3,3", "4,4")
        pipeline.run()
        assert rows() == [(1, 1), (2, 2), (3, 3), (4, 4)]

    @pytest.mark.parametrize("bad", ["99999,2", "?,2", "2,2,2"])
    def test_a_row_whose_cursor_value_is_at_fault_does_not_move_the_watermark(self, mode, bad):
        for lines in ([bad, "3,3"], [bad, "3,3", "4,4"], ["2,2", "3,3", "4,4"], ["2,2", "3,3"]):
            pipeline = job(table(mode), put("1,1", *lines), **self.options)
            pipeline.error_policy = "drop_row"
            pipeline.run()
        assert ids() == [1, 2, 3, 4]

    def test_they_fail_no_later_run(self, mode):
        pipeline = job(table(mode), put("1,1"), **self.options)
        pipeline.max_dropped = 1
        for bad in ([], ["2,x"], ["2,x"], ["2,x", "3,x"]):
            put("1,1", *bad)
            pipeline.run()
        put("1,1", "2,x", "3,x", "4,x", "5,x")
        refusal(pipeline, "too_many_dropped")

    def test_a_table_of_rejects_gets_each_once(self, mode):
        targets = [table(mode), Table(SHOP, "bad", mode="append", input="rejects")]
        for lines in (["2,x"], ["2,x", "3,y"], ["2,2", "3,y"]):
            job(targets, put("1,1", *lines), **self.options).run()
        assert (ids(), rows("bad")) == ([1, 2], [("2", "x"), ("3", "y")])


class TestRetries:
    @pytest.mark.parametrize("mode", ["append", "upsert", "replace", "sync"])
    def test_a_retry_after_a_later_run_loads_nothing(self, mode):
        pipeline = job([table(mode), "out.csv"], put("1,1"), steps=[stop_if_told])
        interrupted(pipeline, "monday")
        put("1,2")
        pipeline.run(run_id="tuesday")
        retry = pipeline.run(run_id="monday")
        assert "superseded" in retry.summary()
        assert (rows(), Path("out.csv").read_text()) == ([(1, 2)], "id,v\n1,2\n")
        assert ("use_saved=True" in retry.summary()) == (mode == "append")
        pipeline.run(run_id="monday", use_saved=True)
        assert rows() == [(1, 1)] * (mode == "append") + [(1, 2)]
        assert Path("out.csv").read_text() == "id,v\n1,2\n"

    def test_a_retry_with_other_variables_overwrites_no_newer_row(self):
        pipeline = job(table("upsert"), "{day}.csv", steps=[stop_if_told])
        put("1,1", name="monday.csv"), put("1,2", name="tuesday.csv"), write("stop", "")
        with pytest.raises(KeyboardInterrupt):
            pipeline.run({"day": "monday"}, "monday")
        pipeline.run({"day": "tuesday"})
        refusal(pipeline, "newer_data_landed", variables={"day": "monday"}, run_id="monday")
        assert rows() == [(1, 2)]

    def test_the_slower_of_two_overlapping_runs_leaves_the_newer_rows(self):
        @batch_step
        def overtaken(batch):
            put("1,2")
            job(table("upsert")).run()
            return batch

        assert "superseded" in job(table("upsert"), put("1,1"), steps=[overtaken]).run().summary()
        assert rows() == [(1, 2)]

    def test_a_changed_file_is_read_again(self):
        pipeline = job(table("upsert"), put("1,1"), steps=[stop_if_told])
        interrupted(pipeline, "x")
        put("1,2")
        pipeline.run(run_id="x")
        assert rows() == [(1, 2)]

    @pytest.mark.parametrize(("way", "expected"), [(0, [(1, 2)]), (1, [(1, 1)])])
    def test_for_an_append_the_user_says_what_the_change_is(self, way, expected):
        pipeline = job(source=put("1,1"), steps=[stop_if_told])
        interrupted(pipeline, "x")
        put("1,2")
        refusal(pipeline, "input_changed", run_id="x")
        follow(pipeline, refusal(pipeline, "input_changed", run_id="x").advice[way])
        assert rows() == expected

    @pytest.mark.parametrize("run_id", [None, "next"])
    @pytest.mark.parametrize(("way", "first"), [(0, [(1, 50)]), (2, [(1, 5), (1, 50)])])
    def test_a_partly_landed_append_stops_a_run_on_other_input(self, way, first, run_id):
        change("CREATE TABLE u (id INT, v INT CHECK (v < 10))")
        pipeline = job([table(), table(name="u")], put("1,50"))
        refusal(pipeline, "row_refused")
        put("1,5")
        follow(pipeline, refusal(pipeline, "unfinished_append", run_id=run_id).advice[way])
        assert (rows(), rows("u")) == (first, [(1, 5)])
        put("2,2")
        pipeline.run()
        assert ids("u") == [1, 2]

    @pytest.mark.parametrize("folder", [".clearwell", "elsewhere"])
    def test_a_finished_id_cannot_stand_for_another_source(self, folder):
        job(source=put("1,1")).run(run_id="today")
        other = job(source=put("2,2", name="other.csv"))
        other.working_dir = folder
        with pytest.raises(DefinitionError, match="another source"):
            other.run(run_id="today")

    def test_nor_for_another_target(self):
        job(source=put("1,1")).run(run_id="today")
        with pytest.raises(DefinitionError, match="another target"):
            job(table(name="u")).run(run_id="today")


class TestGuards:
    def test_a_cursor_cannot_feed_an_aggregate_that_overwrites(self):
        total = sql("SELECT id, sum(v) AS v FROM self GROUP BY id")
        with pytest.raises(DefinitionError, match="whole table"):
            job(table("upsert"), put("1,1"), steps=[total], cursor="v").run()
        job(table("append"), steps=[total], cursor="v").run()

    def test_an_empty_input_spoils_no_file_and_is_found_before_any_load(self):
        job("out.csv", put("1,1")).run()
        refusal(job([table(name="first"), "out.csv"], put()), "empty_input")
        assert Path("out.csv").read_text() == "id,v\n1,1\n"
        assert not query("shop.db", "SELECT 1 FROM sqlite_master WHERE name = 'first'")
        job(File("out.csv", allow_empty=True)).run()
        job(["out.csv", table("replace", "new")]).run()  # there is nothing to empty

    @pytest.mark.parametrize("target", [table("replace"), table("sync"), "out.csv"])
    def test_a_swapped_source_needs_a_flag_to_remove_most_rows(self, target):
        pipeline = job(target, put("1,1", "2,2", "3,3"))
        pipeline.run()
        swapped = {"overrides": {"source": put("1,1", name="few.csv")}}
        (advice,) = refusal(pipeline, "too_many_deletes", **swapped).advice
        assert pipeline.run(**swapped, **advice.options).manifest.loads[0].status == "done"

    @pytest.mark.parametrize("limit", [1, "40%"])
    @pytest.mark.parametrize("mode", ["replace", "sync"])
    def test_max_deleted_limits_any_load(self, mode, limit):
        target = table(mode, max_deleted=limit)
        job(target, put("1,1", "2,2", "3,3", "4,4")).run()
        refusal(job(target, put("1,1", "2,2")), "too_many_deletes")
        job(target, put("1,1", "2,2", "3,3")).run()
        assert ids() == [1, 2, 3]

    def test_a_column_that_is_no_longer_fed_is_named_and_does_not_freeze(self):
        job(table("upsert"), put("1,1,a", "2,2,b", header="id,v,note")).run()
        assert "no longer in the input" in job(table("upsert"), put("1,1")).run().summary()
        assert rows(columns="id, note") == [(1, None), (2, "b")]

    def test_a_variable_takes_the_type_of_its_default(self):
        pipeline = Pipeline(source=[{"id": 1}], variables={"full": True, "limit": 5})
        run = pipeline.run({"full": "False", "limit": "10"})
        assert run.context.variables == {"full": False, "limit": 10}


class TestRefreshAndState:
    @pytest.mark.parametrize("mode", ["append", "upsert"])
    def test_a_full_refresh_reloads_the_feed_once(self, mode):
        pipeline = job(table(mode), put("1,1", "2,2"), cursor="id", lookback=0)
        pipeline.run()
        put("1,9", "3,3")
        pipeline.run(full_refresh=True)
        put("1,9", "3,3", "4,4")
        assert pipeline.run().manifest.rows_read == 1
        assert rows() == [(1, 9), (3, 3), (4, 4)]

    def test_it_takes_away_no_row_of_another_feed(self):
        job(source=put("9,9", name="other.csv"), name="other").run()
        pipeline = job(source=put("1,1"), cursor="id")
        pipeline.run()
        refusal(pipeline, "shared_table", full_refresh=True)
        assert ids() == [1, 9]

    @pytest.mark.parametrize("subject", [["job.py"], ["shop.db", "--table=t"]])
    def test_state_is_shown_set_moved_and_reset(self, subject):
        def define(path):
            source, target = f"File({path!r}, cursor='id')", f"Table({SHOP!r}, 't', mode='append')"
            write(
                "job.py",
                f"from clearwell import *\nPipeline(source={source}, target={target}).run()",
            )

        define(put("1,1", "2,2"))
        command("run", "job.py")
        assert "id is at 2" in command("state", *subject)
        command("state", "set", *subject, "5")
        put("1,1", "2,2", "3,3", "5,5")
        command("run", "job.py")
        (feed,) = json.loads(command("state", "show", *subject, "--json"))
        define(str(Path("in.csv").rename("moved.csv")))
        new = [] if subject == ["job.py"] else [str(Path("moved.csv").absolute())]
        command("state", "move", *subject, feed["origin"], *new)
        command("run", "job.py")
        assert ids() == list("125")
        command("state", "reset", *subject)
        command("run", "job.py")
        assert ids() == list("1122355")


class TestPythonSourcesAndTargets:
    def test_a_function_commits_its_state_with_its_rows_and_is_told(self):
        log, told = [{"id": 1, "v": 1}], []

        def queue(state):
            yield from log[state.get("offset", 0) :]
            state["offset"] = len(log)

        pipeline = job(source=Incremental(queue, committed=told.append), steps=[stop_if_told])
        pipeline.run()
        log.append({"id": 2, "v": 2})
        interrupted(pipeline, "x")
        pipeline.run(dry_run=True)
        assert told == [{"offset": 1}]
        pipeline.run(), pipeline.run(run_id="x")
        assert (ids(), told[-1]) == ([1, 2], {"offset": 2})

    def test_an_extractor_is_given_the_bound_of_its_cursor(self):
        asked = []

        class Numbers(Extractor):
            async def extract_records(self, since):
                asked.append(since)
                for id in range(since or 1, 2 + len(asked)):
                    yield {"id": id, "v": 0}

        for _ in range(2):
            job(source=Incremental(Numbers(), cursor="id", lookback=0)).run()
        assert (asked, ids()) == ([None, 2], [1, 2, 3])

    def test_a_function_is_a_target_that_gets_each_new_row_once(self):
        sent = []

        def send(frame, context):
            sent.append((context.run_id, frame["id"].to_list()))

        job(send, put("1,1"), cursor="id").run(dry_run=True)
        job(send, cursor="id").run(run_id="a")
        job(send, put("1,1", "2,2"), cursor="id").run(run_id="b")
        assert sent == [("a", [1]), ("b", [2])]

    @pytest.mark.parametrize("idempotent", [False, True])
    def test_a_function_that_failed_is_called_again_only_if_that_is_safe(self, idempotent):
        calls = []

        def send(frame: pl.DataFrame):
            calls.append(frame.height)
            if len(calls) == 1:
                raise ValueError("half sent")

        pipeline = job(FunctionTarget(send, idempotent=idempotent), put("1,1"))
        refusal(pipeline, "target", run_id="x")
        if not idempotent:
            follow(pipeline, refusal(pipeline, "may_have_landed").advice[0])
        pipeline.run(run_id="x")
        assert calls == [1, 1]


def test_a_full_refresh_holds_for_the_retry_of_its_run():
    pipeline = job(source=put("1,1"), steps=[stop_if_told], cursor="id")
    pipeline.run()
    write("stop", "")
    with pytest.raises(KeyboardInterrupt):
        pipeline.run(run_id="x", full_refresh=True)
    pipeline.run(run_id="x")
    assert ids() == [1]


class TestRowsOfOthers:
    @pytest.mark.parametrize("mode", ["append", "upsert"])
    def test_a_full_refresh_needs_a_flag_to_delete_a_row_from_elsewhere(self, mode):
        pipeline = job(table(mode), put("1,1"), cursor="id")
        pipeline.run()
        change("INSERT INTO t VALUES (900, 0)")
        (advice,) = refusal(pipeline, "refresh_deletes_other_rows", full_refresh=True).advice
        assert ids() == [1, 900]
        follow(pipeline, advice)
        for lines in (["1,1", "2,2"], ["1,1", "2,2", "3,3"]):
            put(*lines), pipeline.run()
        put("3,3"), pipeline.run(full_refresh=True)
        assert ids() == [3]

    def test_or_a_row_of_other_variables(self):
        @batch_step
        def pick(batch, context):
            return [row for row in batch if row["id"] == context.get("id")]

        pipeline = job(table("upsert"), put("1,1", "2,2"), steps=[pick])
        pipeline.run({"id": 1}), pipeline.run({"id": 2})
        refusal(pipeline, "refresh_deletes_other_rows", variables={"id": 2}, full_refresh=True)
        assert ids() == [1, 2]

    def test_two_closures_are_not_one_source(self):
        def pipeline(name, last):
            def fetch():
                return [{"id": last, "v": 0}]

            return job(source=Incremental(fetch, cursor="id"), name=name)

        pipeline("eu", 5).run()
        follow(pipeline("us", 3), refusal(pipeline("us", 3), "shared_feed").advice[1])
        assert ids() == [3, 5]

    def test_the_lambdas_of_two_pipelines_each_get_every_row(self):
        mail, chat = [], []
        job(lambda rows: mail.append(len(rows)), put("1,1"), "mail", cursor="id").run()
        job(lambda rows: chat.append(len(rows)), name="chat", cursor="id").run()
        assert (mail, chat) == ([1], [1])

    def test_a_named_function_target_keeps_its_state_under_another_pipeline_name(self):
        sent = []
        target = FunctionTarget(lambda rows: sent.append(len(rows)), name="mail")
        for name in ("job", "renamed"):
            job(target, put("1,1"), name, cursor="id").run()
        assert sum(sent) == 1


class TestNoRowIsAppendedTwice:
    def test_new_code_skips_the_same_input_until_a_full_refresh(self):
        put("1,1")
        old, new = (job(steps=[derive(v=col("v") * n)], skip_unchanged=True) for n in (2, 3))
        old.run()
        assert "a full refresh" in new.run().summary()
        assert rows() == [(1, 2)]
        new.run(full_refresh=True), new.run()
        assert rows() == [(1, 3)]

    def test_another_pipeline_is_not_skipped_in_silence(self):
        job(source=put("1,1"), skip_unchanged=True).run()
        other = job(name="other", steps=[derive(v=col("v") * 2)], skip_unchanged=True)
        follow(other, refusal(other, "shared_feed").advice[1])
        other.run(), job(skip_unchanged=True).run()
        assert rows() == [(1, 1), (1, 2)]

    def test_each_set_of_variables_appends_an_input_once(self):
        for region in ("eu", "us", "eu", "us"):
            job(source=put("1,1"), skip_unchanged=True).run({"region": region})
        assert ids() == [1, 1]

    def test_the_same_bytes_under_a_new_path_are_skipped(self):
        for name, row in (("a.csv", "1,1"), ("b.csv", "1,1"), ("c.csv", "2,2")):
            job(source=put(row, name=name), skip_unchanged=True).run()
        assert ids() == [1, 2]

    @pytest.mark.parametrize(("way", "expected"), [(0, [1, 2]), (1, [1, 1, 2])])
    def test_a_cursor_that_is_added_to_an_append_stops_the_run(self, way, expected):
        job(source=put("1,1")).run()
        pipeline = job(source=put("1,1", "2,2"), cursor="id")
        follow(pipeline, refusal(pipeline, "cursor_added").advice[way])
        pipeline.run()
        assert ids() == expected

    def test_a_pattern_follows_a_file_that_has_a_new_name_each_day(self):
        def day(last):
            lines = [f"{id},0" for id in range(1, last + 1)]
            return job(source=put(*lines, name=f"orders_2024-05-0{last}.csv"), cursor="id")

        day(1).run()
        advice = refusal(day(2), "moved_or_new_feed").advice[2]
        for last in (2, 3, 3, 4):
            follow(day(last), advice)
        assert ids() == [1, 2, 3, 4]
        assert len(json.loads(command("state", "show", "shop.db", "--table=t", "--json"))) == 1


def test_setting_an_upsert_back_loads_its_rows_again():
    pipeline = job(table("upsert"), put("1,1", "2,2", "3,3"), cursor="id")
    pipeline.run()
    change("DELETE FROM t WHERE id > 1")
    command("state", "set", "shop.db", "--table=t", "2")
    pipeline.run()
    assert ids() == [1, 2, 3]


def test_the_state_of_daily_upserts_stops_growing(monkeypatch):
    monkeypatch.setattr("clearwell.engine.feeds.retention.MOST_UPSERT_FEEDS", 3)
    monkeypatch.setattr("clearwell.engine.feeds.retention.MOST_UPSERT_BYTES", 0)
    for day in (1, 2, 3, 4, 5, 6, 1, 5):
        job(table("upsert"), put(f"{day},0", name=f"{day}.csv"), cursor="id").run()
    ((state,),) = query("shop.db", "SELECT state FROM _clearwell_receipts WHERE state NOT NULL")
    remembering = ["rows" in feed["watermark"] for feed in json.loads(state)["feeds"]]
    assert (remembering, ids()) == ([False, False, False, True], [1, 2, 3, 4, 5, 6])


def test_two_functions_of_one_name_are_each_called():
    mail, chat = [], []
    targets = [lambda rows: mail.extend(rows["id"]), lambda rows: chat.extend(rows["id"])]
    for lines in (["1,1"], ["1,1", "2,2"]):
        job(targets, put(*lines), cursor="id").run()
    assert (mail, chat) == ([1, 2], [1, 2])
