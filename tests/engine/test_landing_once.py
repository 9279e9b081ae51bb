"""A load lands once, and holds the run's last data, whatever changes after it has landed."""

import json
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pytest
from polars import col
from support.running import query, write

import clearwell as cw
from clearwell.connectors.sql.session import SqlSession
from clearwell.runs.storage.store import Store

SHOP = "sqlite:///shop.db"


@pytest.fixture(autouse=True)
def files():
    numbers(1, 2, 3)
    write("names.csv", "n,name\n1,old\n")


def numbers(*values):
    write("in.csv", "n\n" + "".join(f"{value}\n" for value in values))


def table(name="t", mode="append", url=SHOP, **options):
    return cw.Table(
        url, name, mode=mode, key="n" if mode in ("upsert", "sync") else None, **options
    )


def job(*targets, source="in.csv", step=None):
    phases = [cw.Phase("clean", [step or cw.lookup("names", on="n", on_error="warn")])]
    sources = {"rows": source, "names": "names.csv"}
    return cw.Pipeline(source=sources, phases=phases, target=list(targets or [table()]))


def loaded(name="t", path="shop.db"):
    return sorted(int(n) for (n,) in query(path, f"SELECT n FROM {name}"))


@contextmanager
def stopped(*, landed=True):
    """The run inside is interrupted beside the commit of its first load."""
    commit = SqlSession.commit

    def stopping(session, receipt):
        if landed:
            commit(session, receipt)
        raise KeyboardInterrupt

    with mock.patch.object(SqlSession, "commit", stopping), pytest.raises(KeyboardInterrupt):
        yield


def damage(pattern):
    for path in Path(".clearwell").rglob(pattern):
        path.write_bytes(b"rubbish")


@pytest.mark.parametrize("landed", [True, False])
def test_a_rerun_with_an_edited_lookup_appends_once(landed):
    targets = table(), table("latest", "upsert")
    with stopped(landed=landed):
        job(*targets).run()
    write("names.csv", "n,name\n1,new\n")
    job(*targets).run()
    assert loaded() == [1, 2, 3]
    names = "SELECT t.name, latest.name FROM t JOIN latest USING (n) WHERE n = '1'"
    assert query("shop.db", names) == [("old" if landed else "new", "new")]
    assert [entry.status for entry in Store().entries()] == ["succeeded", "interrupted"]
    job(*targets).run(from_phase="clean")
    assert loaded() == [1, 2, 3]
    job(*targets).run()  # the crash is made up for, so this one is meant
    assert loaded() == [1, 1, 2, 2, 3, 3]


@pytest.mark.parametrize("lineage", [False, True])
@pytest.mark.parametrize("edited", [(1, 2, 3, 4), (1, 2, 30)], ids=["grown", "mended"])
def test_a_rerun_on_an_edit_of_what_has_landed_is_refused(edited, lineage):
    pipeline = job(source=cw.File("in.csv", lineage=lineage))
    with stopped():
        pipeline.run(run_id="dead")
    numbers(*edited)
    for _ in range(2):
        with pytest.raises(cw.RunFailed, match='run_id="dead"'):
            pipeline.run()
    pipeline.run(run_id="dead")
    assert loaded() == [1, 2, 3]
    pipeline.run()
    assert loaded() == sorted([1, 2, 3, *edited])


def test_a_rerun_on_an_edit_of_what_has_not_landed_takes_its_place():
    with stopped(landed=False):
        job().run(run_id="dead")
    numbers(1, 2, 30)
    job().run()
    run = job().run(run_id="dead")
    assert "superseded" in run.summary()
    assert "a later run" in run.why(row=1)[0].loads[0].message
    assert loaded() == [1, 2, 30]


def test_a_lookup_stays_one_beside_a_step_that_renumbers():
    pipeline = job()
    pipeline.phases = [cw.Phase("clean", [*pipeline.phases[0].steps, cw.sql("FROM self")])]
    with stopped():
        pipeline.run()
    write("names.csv", "n,name\n1,new\n")
    pipeline.run()
    assert loaded() == [1, 2, 3]


def test_a_changed_source_whose_rows_are_loaded_is_not_taken_for_a_lookup():
    pipeline = job(step=cw.sql("SELECT n FROM self UNION ALL SELECT n FROM names"))
    with stopped():
        pipeline.run()
    write("names.csv", "n\n9\n")
    with pytest.raises(cw.RunFailed, match="may repeat them"):
        pipeline.run()
    assert loaded() == [1, 1, 2, 3]


@pytest.mark.parametrize("run_id", [None, "x"])
@pytest.mark.parametrize("other", ["sqlite:///other.db", "sqlite:///elsewhere/shop.db"])
def test_targets_may_move_in_the_list(run_id, other):
    with stopped():
        job(table(), table(url=other)).run(run_id=run_id)
    job("out.csv", table(url=other), table()).run(run_id=run_id)
    assert loaded() == loaded(path=other.removeprefix("sqlite:///")) == [1, 2, 3]


def test_a_cursor_moves_with_its_target():
    source = cw.File("in.csv", cursor="n")
    job(table(), table("u"), source=source).run()
    numbers(1, 2, 3, 4)
    job(table("u"), table(), source=source).run()
    assert loaded() == loaded("u") == [1, 2, 3, 4]


@pytest.mark.parametrize("run_id", [None, "x"])
def test_cursors_that_a_crash_has_parted_come_into_step(run_id):
    pipeline = job(table(), table("u"), source=cw.File("in.csv", cursor="n"))
    pipeline.run()
    numbers(1, 2, 3, 4)
    with stopped():
        pipeline.run(run_id=run_id)
    damage("rows-*")
    for values in ((1, 2, 3, 4, 4, 5), (1, 2, 3, 4, 4, 5, 5, 6)):
        numbers(*values)
        pipeline.run(run_id=run_id if len(values) == 6 else None)
    assert loaded() == loaded("u") == list(values)
    assert "no new rows" in pipeline.run().summary()


def test_a_target_can_join_a_pipeline_that_appends_by_a_cursor():
    source = cw.File("in.csv", cursor="n")
    job(table(), source=source).run()
    numbers(1, 2, 3, 3, 4)
    job(table(), table("u"), source=source).run()
    assert loaded() == loaded("u") == [1, 2, 3, 3, 4]


def test_two_inputs_to_one_table_each_land_once():
    targets = [table(), table("T", input="names")]
    with stopped():
        job(*targets).run()
    job(*targets[::-1]).run()
    assert loaded() == [1, 1, 2, 3]


@pytest.mark.parametrize("mode", ["create", "replace", "upsert", "sync"])
def test_a_table_is_loaded_again_from_data_that_is_made_again(mode):
    with stopped():
        job(table(mode=mode)).run(run_id="x")
    damage("rows-*")
    numbers(1, 2, 3, 4)
    job(table(mode=mode)).run(run_id="x")
    assert loaded() == [1, 2, 3, 4]


def test_so_it_is_after_a_change_of_code():
    with stopped():
        job(table(mode="replace")).run(run_id="x")
    job(table(mode="replace"), step=cw.derive(n=col("n") + "0")).run(run_id="x")
    assert loaded() == [10, 20, 30]


def test_mode_create_does_not_replace_the_rows_of_others():
    with stopped():
        job(table(mode="create")).run(run_id="x")
    cw.Pipeline("other", source=[{"n": "9"}], target=table()).run()
    with pytest.raises(cw.RunFailed, match="newer data"):
        job(table(mode="create"), step=cw.derive(n=col("n") + "0")).run(run_id="x")
    assert loaded() == [1, 2, 3, 9]


def test_an_append_of_other_input_is_neither_kept_nor_repeated_unasked():
    with stopped():
        job().run(run_id="x")
    damage("rows-*")
    numbers(7, 8)
    with pytest.raises(cw.RunFailed, match="resend=True"):
        job().run(run_id="x")
    assert loaded() == [1, 2, 3]
    job().run(run_id="x", resend=True)
    assert loaded() == [1, 2, 3, 7, 8]


def test_a_landed_append_is_remembered_through_an_attempt_that_read_nothing():
    with stopped():
        job().run(run_id="x")
    damage("rows-*")
    Path("in.csv").unlink()
    with pytest.raises(cw.RunFailed, match="no file"):
        job().run(run_id="x")
    numbers(1, 2, 3)
    job().run()
    assert loaded() == [1, 2, 3]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda path: path.write_text(path.read_text()[:99]),
        lambda path: path.write_text(path.read_text().replace("loads", "l")),
        Path.unlink,
    ],
)
@pytest.mark.parametrize("ledger_too", [False, True])
def test_a_damaged_manifest_stops_a_rerun_that_could_double_rows(spoil, ledger_too):
    with stopped():
        job().run(run_id="x")
    spoil(Store().path_of("pipeline", "x") / "manifest.json")
    if ledger_too:
        damage("ledger.sqlite")
    with pytest.raises(cw.RunFailed, match=r"no readable manifest.*--run-id"):
        job().run()
    job(table("u", "upsert")).run()
    assert loaded() == loaded("u") == [1, 2, 3]


def test_looking_up_a_run_that_has_lost_its_manifest_says_how_to_go_on():
    with stopped():
        job().run(run_id="x")
    (Store().path_of("pipeline", "x") / "manifest.json").unlink()
    with pytest.raises(cw.ClearwellError, match=r"no readable manifest.*--run-id"):
        cw.Run.open("x")


def test_lost_events_do_not_let_a_sync_delete_a_rejected_row():
    phase = cw.Phase("clean", columns=[cw.IntColumn("v", on_error="drop_row")])
    pipeline = cw.Pipeline(source="in.csv", phases=[phase], target=table(mode="sync"))
    write("in.csv", "n,v\n1,1\n2,2\n3,3\n")
    pipeline.run()
    write("in.csv", "n,v\n1,1\n2,x\n")
    with stopped(landed=False):
        pipeline.run(run_id="x")
    (events,) = (Store().path_of("pipeline", "x")).rglob("events-*")
    events.unlink()
    run = pipeline.run(run_id="x")
    assert (loaded(), run.events()["line"].to_list()) == ([1, 2], [3])
    assert json.loads((run.path / "manifest.json").read_text())["status"] == "succeeded"
