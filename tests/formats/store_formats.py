"""Stores what this version writes, for later versions to be tested on.

    pytest tests/formats/store_formats.py

It makes `tests/formats/stored/VERSION` anew. Run it just before each release, once `__version__`
is set, and never change the set of a version that has been released.
"""

import contextlib
import os
import runpy
import shutil
import sqlite3
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from unittest import mock

import pytest
from formats import dumps, features
from formats.interrupting import interrupted_at_commit
from formats.receipts import Project

import clearwell
from clearwell.common import settings
from clearwell.jobs.description import describe
from clearwell.jobs.run_request import RunRequest
from clearwell.runs.storage.store import Store
from clearwell.server.database import Database
from clearwell.server.planner import Planner
from clearwell.server.queue import Queue
from clearwell.server.triggers import Triggers

HERE = Path(__file__).resolve().parent
STORED = HERE / "stored"
VERSIONS = sorted(path.name for path in STORED.iterdir() if path.is_dir())
TARGETS = ["sqlite", "duck", "postgres", "mysql", "ckan"]
KEY = "the key of the stored runs"


def test_store_runs():
    store_runs(_emptied("runs"))


def test_store_interrupted_runs():
    store_interrupted_runs(_emptied("interrupted"))


def test_store_features():
    with _project_kept_in(_emptied("features"), "features_project.py") as project:
        features.make_runs(project)


@pytest.mark.parametrize("kind", TARGETS)
def test_store_receipts(kind, request):
    server = dumps.for_fixture(kind, request.getfixturevalue(kind))
    with features.in_the_same_place():
        Project(server.target).make_first_loads()
    folder = STORED / clearwell.__version__ / "receipts"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / server.file_name).write_text(server.dump())


def _emptied(name):
    shutil.rmtree(folder := STORED / clearwell.__version__ / name, ignore_errors=True)
    return folder


def store_runs(destination):
    """Make a project with finished runs, a half-landed one and a server's state."""
    with _project_kept_in(destination, "project.py") as project:
        _make_runs(project["orders"], project["readings"])
        _make_server_state(project["readings"])


def store_interrupted_runs(destination):
    """Make a project whose second runs have landed nothing, and one with a file as its target."""
    with _project_kept_in(destination, "interrupted_project.py") as project:
        for name in ("in_phase", "in_phase_with_cursor", "at_commit", "at_commit_with_cursor"):
            first_rows = "1,10\n2,20\n"
            Path(f"{name}.csv").write_text(f"id,net\n{first_rows}")
            project[name].run(run_id=f"{name}-1")
            old_rows = first_rows if "cursor" in name else ""
            Path(f"{name}.csv").write_text(f"id,net\n{old_rows}3,30\n4,n/a\n5,50\n")
            if "commit" in name:
                interruption = interrupted_at_commit("shop.sqlite", lands=False)
            else:
                Path("stop").touch()
                interruption = pytest.raises(KeyboardInterrupt)
            with interruption:
                project[name].run(run_id=f"{name}-2")
            Path("stop").unlink(missing_ok=True)
        Path("prices.csv").write_text("id,net\n1,10\n")
        project["export"].run(run_id="export-1")


@contextlib.contextmanager
def _project_kept_in(destination, definitions):
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        features.in_the_same_place(),
        mock.patch.dict(os.environ, CLEARWELL_KEY=KEY, CLEARWELL_HOME="home"),
    ):
        yield runpy.run_path(shutil.copy(HERE / definitions, "project.py"))
        _forget_this_machine()
        passing = shutil.ignore_patterns("*.lock", ".gitignore", "*-wal", "*-shm", "__pycache__")
        shutil.copytree(folder, destination, ignore=passing)


def _make_runs(orders, readings):
    Path("readings.csv").write_text("sensor,taken\na,1\nb,2\n")
    readings.run(run_id="first")
    Path("orders.csv").write_text("id,net\n1,10\n2,n/a\n3,30\n")
    orders.run({"month": "01"}, "finished")
    Path("orders.csv").write_text("id,net\n3,31\n4,40\n5,lost\n")
    with interrupted_at_commit("shop.sqlite", lands=True):
        orders.run({"month": "02"}, "unfinished")


def _make_server_state(scheduled):
    database = Database(settings.home())
    queue = Queue(database)
    done = queue.add("orders", RunRequest(run_id="finished", variables={"month": "01"}), "manual")
    queue.update(done, status="succeeded")
    queue.add("orders", RunRequest(run_id="unfinished", variables={"month": "02"}), "api")
    queue.set_paused("orders", True)
    for day in (1, 2):
        now = datetime(2026, 3, day, 12, tzinfo=UTC)
        Planner(queue).plan_slots(describe(scheduled, "project.py"), now)
    Path("token.txt").write_text(Triggers(database).create("orders", "shop", ["note"])[1])


def _forget_this_machine():
    store = Store()
    for entry in store.entries():
        folder = store.find(entry.run_id, entry.pipeline)
        folder.manifest.directory, folder.manifest.definition = ".", "project.py"
        for load in folder.manifest.loads:
            load.paths = [os.path.relpath(path, os.path.realpath(".")) for path in load.paths]
        folder.save()
    for path in Path().rglob("_delta_log/*.json"):  # the history names the table's real path
        path.write_text(path.read_text().replace(os.readlink(features.HERE), features.HERE))
    for path in Path().rglob("*.sqlite"):
        with contextlib.closing(sqlite3.connect(path)) as connection:
            connection.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
