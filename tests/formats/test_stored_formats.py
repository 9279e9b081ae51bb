"""What each earlier version wrote must open whole, and its unfinished work must go on."""

import gzip
import re
import runpy
import shutil
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
import pytest
from formats.store_formats import KEY, STORED, VERSIONS, store_runs
from support.running import clearwell, events, query

from clearwell import Run
from clearwell.jobs.description import describe
from clearwell.runs.storage.store import Store
from clearwell.server.database import Database
from clearwell.server.planner import Planner
from clearwell.server.queue import Queue
from clearwell.server.triggers import Triggers

ORDERS = [(1, 10), (3, 30), (3, 31), (4, 40)]


@pytest.fixture(scope="module", params=[*VERSIONS, "this version"])
def stored(request, tmp_path_factory):
    if request.param in VERSIONS:
        return STORED / request.param / "runs"
    store_runs(folder := tmp_path_factory.mktemp("formats") / "set")
    return folder


@pytest.fixture
def project(stored, monkeypatch):
    shutil.copytree(stored, ".", dirs_exist_ok=True)
    monkeypatch.setenv("CLEARWELL_HOME", "home")
    monkeypatch.setenv("CLEARWELL_KEY", KEY)
    return runpy.run_path("project.py")


def table(name):
    return sorted(query("shop.sqlite", f"SELECT * FROM {name}"))


def test_a_finished_run_explains_itself(project):
    run = Run.open("finished")
    assert (run.status, run.manifest.variables) == ("succeeded", {"month": "01"})
    assert run.table().rows() == [(1, 10), (3, 30)]
    assert run.table("source")["net"].to_list() == ["10", "n/a", "30"]
    assert events(run, "kind", "line", "column", "value") == [("dropped", 3, "net", "n/a")]
    assert run.rejects()["id"].to_list() == ["2"]
    assert "2 kept, 1 dropped" in run.summary()
    assert "n/a" in str(run.why(3))
    assert "n/a" in run.report()
    assert project["orders"].run({"month": "01"}, "finished").already_done


def test_an_unfinished_run_resumes_and_repeats_no_append(project):
    assert (table("orders"), table("latest")) == (ORDERS, ORDERS[:2])
    clearwell("resume")
    assert (table("orders"), table("latest")) == (ORDERS, [(1, 10), (3, 31), (4, 40)])
    assert events(Run.open("unfinished"), "line", "value") == [(4, "lost")]


def test_a_plain_rerun_finishes_it_too(project):
    assert project["orders"].run({"month": "02"}).id == "unfinished"
    assert table("orders") == ORDERS


@pytest.mark.parametrize("lost", ["home/runs/ledger.sqlite", "home/runs/*/*/manifest.json"])
def test_the_ledger_and_the_folders_each_list_the_runs(project, lost):
    for path in Path().glob(lost):
        path.unlink()
    assert [(each.run_id, each.status, each.rejected) for each in Store().entries()] == [
        ("unfinished", "interrupted", 1),
        ("finished", "succeeded", 1),
        ("first", "succeeded", 0),
    ]


def test_the_receipts_hold_without_the_folders(project):
    shutil.rmtree("home")
    loads = project["orders"].run({"month": "01"}, "finished").manifest.loads
    assert [(each.result.repeated, each.result.inserted) for each in loads] == [(True, 2)] * 2
    assert table("orders") == ORDERS


def test_a_cursor_goes_on_from_where_it_stood(project):
    with open("readings.csv", "a") as file:
        file.write("c,2\nd,3\n")
    assert project["readings"].run().table()["sensor"].to_list() == ["c", "d"]
    assert [sensor for sensor, _ in table("readings")] == ["a", "b", "c", "d"]


def test_the_server_keeps_its_queue_schedule_and_triggers(project):
    database = Database(Path("home"))
    queue = Queue(database)
    now = datetime(2026, 3, 3, 12, tzinfo=UTC)
    assert queue.paused() == {"orders"}
    queue.update(queue.get("readings", "slot-20260302-000000"), status="succeeded")
    Planner(queue).plan_slots(describe(project["readings"], "project.py"), now)
    assert [(job.run_id, job.cause, job.status) for job in queue.select("1 ORDER BY id")] == [
        ("finished", "manual", "succeeded"),
        ("unfinished", "api", "queued"),
        ("slot-20260302-000000", "schedule", "succeeded"),
        ("slot-20260303-000000", "schedule", "queued"),
    ]
    assert queue.get("orders", "unfinished").order.variables == {"month": "02"}
    trigger = Triggers(database).opened_by(1, Path("token.txt").read_text())
    assert (trigger.pipeline, trigger.name, trigger.free_text) == ("orders", "shop", ["note"])


def test_no_set_holds_a_path_of_the_machine_that_made_it():
    for path in filter(Path.is_file, STORED.rglob("*")):
        content = path.read_bytes()
        if path.suffix == ".parquet":
            content += pl.read_parquet(path).write_json().encode()
        elif path.suffix == ".gz":
            content = gzip.decompress(content)
        found = re.search(rb"(?<!\w)(/(tmp|home|root|Users|var|private)/|[A-Z]:\\\\)", content)
        assert not found, path
