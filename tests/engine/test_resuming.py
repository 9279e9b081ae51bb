"""Run ids, kills, `resume`, `--from`, the ledger and pruning."""

import json
import os
import signal
from datetime import date
from pathlib import Path

import pytest
from support.running import clearwell, query, write

import clearwell as cw
from clearwell.common.errors import StoreError
from clearwell.runs.storage.store import Store

PIPELINE = """
    import os, signal
    import clearwell as cw
    from clearwell.connectors.sql.table import Table

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it

    def reached(point):
        with open("reached.log", "a") as log:
            print(point, file=log)
        if os.environ.get("DIE_AT") == point:
            os.kill(os.getpid(), int(os.environ["DIE_BY"]))

    class Watched(Table):
        def open(self, request):
            session = super().open(request)
            commit = session.commit

            def watched(receipt):
                reached("before load")
                commit(receipt)
                reached("after load")

            session.commit = watched
            return session

    @cw.batch_step
    def one(rows, context):
        reached("one")
        context.add_variable("factor", 10)
        return rows

    @cw.batch_step
    def two(rows, context):
        reached("two")
        for row in rows:
            row["n"] *= context.get("factor")
        return rows

    first = cw.Phase("first", [one], [cw.IntColumn("n", on_error="drop_row")])
    target = Watched("sqlite:///out.db", "t", mode="append")
    p = cw.Pipeline("p", source="in.csv", phases=[first, cw.Phase("second", [two])], target=target)
"""


@pytest.fixture
def project():
    write("in.csv", "n\n1\nx\n3\n")
    return write("p.py", PIPELINE)


def kill_at(point, *arguments, by=signal.SIGKILL, status=-signal.SIGKILL):
    environment = {**os.environ, "DIE_AT": point, "DIE_BY": str(int(by))}
    done = clearwell("run", "p.py", *arguments, status=status, env=environment)
    Path("reached.log").write_text("")
    return done


def loaded():
    return [n for (n,) in query("out.db", "SELECT n FROM t ORDER BY rowid")]


def steps_run():
    return [point for point in Path("reached.log").read_text().splitlines() if "load" not in point]


def edit(old, new):
    Path("p.py").write_text(Path("p.py").read_text().replace(old, new))


@pytest.mark.parametrize(
    ("point", "repeated"),
    [("one", ["one", "two"]), ("two", ["two"]), ("before load", None), ("after load", [])],
)
def test_a_killed_run_resumes_to_the_same_result(project, point, repeated):
    kill_at(point)
    assert [entry.status for entry in Store().entries()] == ["interrupted"]
    Path("in.csv").unlink()  # a resumed run needs only its checkpoints
    clearwell("resume")
    assert loaded() == [10, 30]
    assert cw.Run.open().events()["line"].to_list() == [3]
    assert steps_run() == repeated if repeated is not None else "one" not in steps_run()


def test_a_run_whose_project_has_moved_says_how_to_go_on(monkeypatch):
    Path("old").mkdir()
    monkeypatch.chdir("old")
    write("job.py", "import clearwell as cw\njob = cw.Pipeline(source='in.csv', target='out.csv')")
    clearwell("run", "job.py", "--run-id", "first", status=1)
    monkeypatch.chdir("..")
    monkeypatch.chdir(Path("old").rename("new"))
    assert "clearwell run FILE --run-id first" in clearwell("resume", status=2).stderr
    write("in.csv", "id\n1\n")
    assert "Run first succeeded" in clearwell("run", "job.py", "--run-id", "first").stdout


def test_ctrl_c_says_how_to_go_on(project):
    assert "clearwell resume" in kill_at("two", by=signal.SIGINT, status=130).stderr
    clearwell("resume")
    assert loaded() == [10, 30]


def test_a_ctrl_c_that_python_drops_still_stops_the_run():
    program = """
        import signal, time
        import clearwell as cw

        signal.signal(signal.SIGINT, signal.default_int_handler)

        class Freed:
            def __del__(self):
                signal.raise_signal(signal.SIGINT)

        def rows():
            Freed()
            for _ in range(3000):
                time.sleep(0.01)
            return [{"n": 1}]

        p = cw.Pipeline(source=rows)
    """
    assert "clearwell resume" in clearwell("run", write("p.py", program), status=130).stderr


def test_a_plain_rerun_neither_doubles_rows_nor_skips_a_new_file(project):
    kill_at("after load")
    assert "nothing was loaded again" in clearwell("run", project).stdout
    assert loaded() == [10, 30]
    kill_at("after load")
    write("in.csv", "n\n5\n")
    clearwell("run", project)
    assert loaded() == [10, 30, 10, 30, 50]


def test_resuming_a_run_that_a_rerun_made_up_for_loads_nothing(project):
    kill_at("two", "--run-id", "old")
    clearwell("run", project)
    assert "has since loaded" in clearwell("resume", "old").stdout
    assert loaded() == [10, 30]


def test_a_damaged_checkpoint_is_made_again(project):
    kill_at("two")
    next(Path(".clearwell").rglob("*first/rows-*")).write_bytes(b"PAR1")
    clearwell("resume")
    assert (steps_run(), loaded()) == (["one", "two"], [10, 30])


def test_a_checkpoint_of_other_code_is_not_resumed(project):
    kill_at("two")
    edit('"factor", 10', '"factor", 100')
    clearwell("resume")
    assert loaded() == [100, 300]


def test_from_reuses_earlier_phases_and_repeats_no_append(project):
    clearwell("run", project)
    Path("reached.log").unlink()
    edit('row["n"] *=', 'row["n"] +=')
    clearwell("run", project, "--from", "second")
    assert steps_run() == ["two"]
    assert cw.Run.open().table()["n"].to_list() == [11, 13]
    assert loaded() == [10, 30]
    assert "Did you mean 'second'" in clearwell("run", project, "--from", "secnd", status=2).stderr


def appending(**options):
    phase = cw.Phase("clean", columns=[cw.IntColumn("n")])
    target = cw.Table("sqlite:///out.db", "t", mode="append")
    return cw.Pipeline(source="in.csv", phases=[phase], target=target, **options)


def test_the_run_id_is_the_idempotency_key():
    write("in.csv", "n\nx\n")
    with pytest.raises(cw.RunFailed):
        appending().run({"day": date(2026, 1, 1)}, "slot 1/a")
    write("in.csv", "n\n1\n")  # a run that failed on its data reads its source again
    assert not appending().run({"day": date(2026, 1, 1)}, "slot 1/a").already_done
    assert appending().run({"day": date(2026, 1, 1)}, "slot 1/a").already_done
    assert loaded() == [1]
    with pytest.raises(cw.DefinitionError, match="another run id"):
        appending().run({"day": date(2026, 1, 2)}, "slot 1/a")


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(b"rubbish" * 99)])
def test_the_ledger_is_rebuilt_from_the_folders(damage):
    write("in.csv", "n\n1\n")
    ids = [appending().run().id for _ in range(2)]
    damage(Path(".clearwell/runs/ledger.sqlite"))
    assert [entry.run_id for entry in Store().entries()] == ids[::-1]


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[:-3000],
        lambda content: content.replace(b"rows_read", b"rows_reae"),
        lambda content: content.replace(b"succeeded", b"succeede\xff"),
    ],
    ids=["in an index", "in its schema", "in a text"],
)
def test_a_ledger_that_is_damaged_in_one_place_stops_no_run(damage):
    write("in.csv", "n\n1\n")
    ids, ledger = [appending().run().id], Path(".clearwell/runs/ledger.sqlite")
    ledger.write_bytes(damage(ledger.read_bytes()))
    Store().ledger.put(cw.Run.open(ids[0]).manifest)
    ids.append(appending().run().id)
    assert [entry.run_id for entry in Store().entries()] == ids[::-1]


def test_pruning_keeps_events_and_the_raw_rows_that_they_concern():
    write("in.csv", "n,note\n1,a\nx,b\n")
    old, new = (appending(keep_runs=1, error_policy="drop_row").run().id for _ in range(2))
    assert cw.Run.open(new).table().height == 1
    pruned = cw.Run.open(old)
    assert "1 dropped" in pruned.summary()
    assert pruned.folder.raw_rows("source").select("n", "note").collect().rows() == [("x", "b")]
    with pytest.raises(StoreError, match="pruned"):
        pruned.table()


def test_commands_report_as_text_and_as_json(project):
    summary = clearwell("run", project, "--var", "month=01", "--run-id", "r1").stdout
    assert "2 kept, 1 dropped" in summary
    assert 'line 3  n  "x"  is not a number' in summary
    (entry,) = json.loads(clearwell("runs", "--json").stdout)
    assert (entry["run_id"], entry["variables"], entry["rejected"]) == ("r1", {"month": "01"}, 1)
    assert json.loads(clearwell("show", "--json").stdout)["tables"]["first"]["rows"] == 2
    assert "Did you mean 'r1'" in clearwell("show", "r11", status=2).stderr
    assert "no file" in clearwell("run", project, "--source", "gone.csv", status=1).stderr


def test_a_file_that_runs_its_pipeline_itself_is_run_once(project):
    write(project, PIPELINE + "    p.run()\n")
    clearwell("run", project)
    assert loaded() == [10, 30]


def test_a_file_and_a_table_are_written_again_from_mended_input():
    query("out.db", "CREATE TABLE t (n INTEGER CHECK (n > 0))")
    pipeline = appending()
    pipeline.target = ["out.csv", cw.Table("sqlite:///other.db", "u"), pipeline.target]
    write("in.csv", "n\n1\n-2\n")
    with pytest.raises(cw.RunFailed):
        pipeline.run(run_id="x")
    write("in.csv", "n\n1\n2\n")
    pipeline.run(run_id="x")
    assert loaded() == [1, 2]
    assert Path("out.csv").read_text() == "n\n1\n2\n"
    assert query("other.db", "SELECT n FROM u") == [(1,), (2,)]


def test_a_file_of_the_same_name_in_another_folder_is_another_target():
    class Failing(cw.File):
        def open(self, request):
            raise OSError

    write("in.csv", "n\n1\n")
    pipeline = appending()
    table = pipeline.target
    pipeline.target = [write("a/out.csv", ""), Failing("last.csv")]
    with pytest.raises(cw.RunFailed):
        pipeline.run(run_id="x")
    pipeline.target = [write("b/out.csv", ""), table]
    pipeline.run(run_id="x")
    assert Path("b/out.csv").read_text() == "n\n1\n"
