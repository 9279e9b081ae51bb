"""Later runs go on from what lakes, histories, taps, APIs and replications have stored."""

import runpy
import shutil
from pathlib import Path

import polars as pl
import pytest
from formats import features
from formats.store_formats import KEY, STORED
from support.running import query

from clearwell import Delta, Iceberg, Pipeline, Run, RunFailed
from clearwell.jobs.backfill import missing, plan_backfill
from clearwell.jobs.description import describe

pytestmark = pytest.mark.usefixtures("project")


@pytest.fixture(params=sorted(STORED.glob("*/features")), ids=lambda path: path.parent.name)
def project(request, monkeypatch):
    shutil.copytree(request.param, ".", dirs_exist_ok=True)
    monkeypatch.setenv("CLEARWELL_HOME", "home")
    monkeypatch.setenv("CLEARWELL_KEY", KEY)
    with features.in_the_same_place():
        yield runpy.run_path("project.py")


def table(name, columns="*", database="shop.sqlite"):
    return sorted(query(database, f"SELECT {columns} FROM {name}"))


@pytest.mark.parametrize("name", ["delta", "iceberg", "owed"])
def test_a_cursor_keeps_its_receipts_its_watermark_and_its_rejected_row(project, name):
    def rows():
        if name == "owed":
            return table("owed")
        catalog = "sqlite:///catalog.sqlite"
        lake = Delta("delta") if name == "delta" else Iceberg(catalog, "sales", warehouse="iceberg")
        return sorted(Pipeline(source=lake).run().table().rows())

    shutil.rmtree("home")
    Path("sales.csv").write_text("id,net\n1,10\n2,20\n3,30\n4,40\n")
    project[name].run(run_id="first")
    assert rows() == [(1, 10), (3, 30)]
    project[name].run()
    assert rows() == [(1, 10), (2, 20), (3, 30), (4, 40)]


def test_a_history_goes_on_and_its_table_still_follows_its_input(project):
    features.write_json("prices.json", {"id": 1, "price": 11.5, "note": 7}, {"id": 2, "price": 20})
    project["history"].run()
    assert table("prices", "id, price, note, valid_to IS NULL") == [
        (1, 10, None, 0),
        (1, 11, None, 0),
        (1, 11.5, 7, 1),
        (2, 20, None, 1),
    ]
    times = table("prices WHERE id = 1", "valid_from, valid_to")
    assert [end for _, end in times[:-1]] == [start for start, _ in times[1:]]


def test_a_parent_remembers_its_child_table(project):
    features.write_json("orders.json", {"id": 1})
    project["children"].run()
    assert table("orders__items") == [(2, 0, "B")]


def test_a_file_target_remembers_its_input(project):
    before = Path("export.csv").stat().st_ino
    project["export"].run()
    assert Path("export.csv").stat().st_ino == before


def test_a_tap_gets_its_bookmark_and_the_record_on_it_is_not_repeated(project):
    features.tap_with(1, 2, 3)
    project["singer"].run()
    assert '"at": 2' in Path("given_state.json").read_text()
    assert table("people", "id") == [(1,), (2,), (3,)]


def test_an_api_goes_on_from_its_last_saved_page_with_its_rotated_token(project):
    with features.tickets_api() as api:
        api.count, api.issuer._refresh_token = 9, Path("refresh_token.txt").read_text()
        project["api"].run(run_id="interrupted")
        assert min(api.asked) == 7
        api.count = 10
        project["api"].run()
    assert table("tickets") == [(number,) for number in range(1, 11)]


def test_a_replication_knows_its_tables_and_files_for_its_own(project):
    assert "2 inserted" in Run.open("replica-1").summary()
    features.in_app("DELETE FROM users WHERE id = 1; UPDATE visits SET id = 3 WHERE id = 1")
    project["replica"].run()
    assert table("users", database="replica.sqlite") == [(2,)]
    assert table("visits", database="replica.sqlite") == [(1,), (2,), (3,)]
    project["to_folder"].run()
    assert pl.read_parquet("copy/users.parquet").rows() == [(2,)]


def test_a_change_log_is_read_on_from_its_position(project):
    with features.logging_database() as (database, log):
        # The rows are not those that the log leads to, so a new copy would not pass for it.
        database.sql(features.ACCOUNTS, "INSERT INTO accounts VALUES (3, 'c')", "FLUSH BINARY LOGS")
        database.sql("INSERT INTO accounts VALUES (4, 'd')")
        with pytest.raises(RunFailed) as in_another_log:
            project["follower"].run()
        assert in_another_log.value.code == "log_lost"
        shutil.copyfile(log.name, log)
        project["follower"].run()
    assert table("accounts", "id, note, _deleted", "follower.sqlite") == [
        (1, "a", 1),
        (2, "not yet read", 0),
        (3, "c", 0),
        (4, "d", 0),
    ]


def test_the_server_keeps_its_backfills_corrections_and_secrets(project):
    queue, backfills, corrections, history = features.server_state()
    (backfill,) = backfills.latest("monthly")
    assert (backfill.title, backfill.counts) == ("a quarter", {"succeeded": 2, "queued": 1})
    assert (
        queue.request_of(queue.get("monthly", "with-secret")).variables["api_token"]
        == "a-secret-token"
    )
    corrected = corrections.open(history.find("corrected"), None).corrections()
    assert {key: row.cells for key, row in corrected.items()} == {("sales.csv", 3): {"net": "20"}}


def test_a_backfill_knows_the_work_of_a_run_that_has_been_deleted(project):
    shutil.rmtree("home/runs/monthly/pruned")
    Path("home/runs/ledger.sqlite").unlink()
    description = describe(project["monthly"], "project.py")
    left = missing(description, plan_backfill(description, {"month": "01..03"}))
    assert [request.variables["month"] for request in left] == ["03"]
