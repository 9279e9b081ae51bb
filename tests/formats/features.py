"""The surroundings of `features_project.py`, and the runs of it that are stored.

Feeds, and Iceberg's own files, record addresses. So that those are the same on every machine, the
project's folder is known as `/proc/self/cwd`, and its servers by names that lead to the test's own.
"""

import json
import os
import socket
import sqlite3
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from unittest import mock
from urllib.parse import urlsplit

import pytest
from support.change_logs import run_logging
from support.databases import mysql_database
from support.oauth import Issuer
from support.remote import Reply, web_server
from support.taps import SmallTap

from clearwell import RunFailed
from clearwell.common import settings
from clearwell.jobs.backfill import plan_backfill
from clearwell.jobs.description import describe
from clearwell.jobs.run_request import RunRequest
from clearwell.runs.storage import completed
from clearwell.runs.storage.store import Store
from clearwell.server.backfills import Backfills
from clearwell.server.corrections import Corrections
from clearwell.server.database import Database
from clearwell.server.history import History
from clearwell.server.queue import Queue

HERE = "/proc/self/cwd"
ACCOUNTS = "CREATE TABLE accounts (id INT PRIMARY KEY, note TEXT)"


@contextmanager
def in_the_same_place():
    if not os.path.exists(HERE):
        pytest.skip(f"this system has no {HERE}")
    with mock.patch("os.getcwd", return_value=HERE):
        yield


@contextmanager
def _known_as(name, port):
    connect = socket.create_connection

    def to_own_server(address, *arguments, **options):
        assert address[0] in (name, "127.0.0.1")
        return connect(("127.0.0.1", port), *arguments, **options)

    with mock.patch("socket.create_connection", to_own_server):
        yield


class Tickets:
    """An API of `count` tickets, two to a page, that fails from the ticket `broken_at` on."""

    def __init__(self, web):
        self.issuer, self.count, self.broken_at, self.asked = Issuer(web), 0, None, []
        web.serve("/tickets", self.issuer.guarding(self._page))

    def _page(self, request):
        first = max(int(request.query.get(name, 1)) for name in ("since", "from"))
        self.asked.append(first)
        if self.broken_at and first >= self.broken_at:
            return Reply(status=400)
        link = {"Link": f'</tickets?from={first + 2}>; rel="next"'}
        page = [{"id": number} for number in range(first, min(first + 2, self.count + 1))]
        return Reply(page, headers=link if first + 2 <= self.count else {})


@contextmanager
def tickets_api():
    with web_server() as web, _known_as("api.invalid", urlsplit(web.url).port):
        yield Tickets(web)


@contextmanager
def logging_database():
    """An empty database in a new MariaDB, and the path of its first binary log."""
    with run_logging("mariadb") as port, _known_as("db.invalid", port):
        mysql_database(port, None).sql("CREATE DATABASE shop", "RESET MASTER")
        database = mysql_database(port, "shop")
        yield database, Path(database.sql("SELECT @@datadir")[0][0], "binlog.000001")


def write_json(name, *records):
    Path(name).write_text(json.dumps(records))


def in_app(script):
    with closing(sqlite3.connect("app.sqlite", isolation_level=None)) as app:
        app.executescript(script)


def tap_with(*ids):
    SmallTap().stream("people", [{"id": id, "name": "x"} for id in ids], replication_key="id")


def server_state():
    queue = Queue(Database(settings.home()))
    history = History(queue, mock.Mock(pipelines={}))
    return queue, Backfills(queue, history), Corrections(queue, history), history


def make_runs(project):
    Path("sales.csv").write_text("id,net\n1,10\n")
    for run_id in ("first", "second"):
        for name in ("delta", "iceberg", "owed"):
            project[name].run(run_id=run_id)
        Path("sales.csv").write_text("id,net\n1,10\n2,n/a\n3,30\n")
    for price in (10, 11):
        write_json("prices.json", {"id": 1, "price": price, "note": None}, {"id": 2, "price": 20})
        project["history"].run()
    project["export"].run()
    write_json(
        "orders.json", {"id": 1, "items": [{"sku": "A"}]}, {"id": 2, "items": [{"sku": "B"}]}
    )
    project["children"].run()
    tap_with(1, 2)
    project["singer"].run()
    Path("tap_small.py").unlink()
    in_app("""
        CREATE TABLE users (id INTEGER PRIMARY KEY); INSERT INTO users VALUES (1), (2);
        CREATE TABLE visits (id INTEGER); INSERT INTO visits VALUES (1), (2);
    """)
    project["replica"].run(run_id="replica-1")
    project["to_folder"].run()
    _interrupt_api(project["api"])
    _follow_log(project["follower"])
    _use_server(project["monthly"])


def _interrupt_api(pipeline):
    with tickets_api() as api:
        api.count = 2
        pipeline.run()
        api.count, api.broken_at = 9, 8
        with suppress(RunFailed):
            pipeline.run(run_id="interrupted")
        Path("refresh_token.txt").write_text(api.issuer._refresh_token)


def _follow_log(replication):
    with logging_database() as (database, log):
        database.sql(ACCOUNTS, "INSERT INTO accounts VALUES (1, 'a'), (2, 'b'), (3, 'c')")
        replication.run()
        database.sql("DELETE FROM accounts WHERE id = 1")
        replication.run()
        database.sql("UPDATE accounts SET note = 'not yet read' WHERE id = 2", "FLUSH BINARY LOGS")
        Path(log.name).write_bytes(log.read_bytes())


def _use_server(pipeline):
    pipeline.run({"month": "01"}, "pruned")
    completed.remember(Store(), "monthly", {"pruned"})
    pipeline.run({"month": "02"}, "corrected")
    queue, backfills, corrections, history = server_state()
    description = describe(pipeline, "project.py")
    backfills.start(description, plan_backfill(description, {"month": "01..03"}), "a quarter")
    secret = {"month": "04", "api_token": "a-secret-token"}
    queue.add("monthly", RunRequest(run_id="with-secret", variables=secret), "api")
    rejected = corrections.open(history.find("corrected"), None)
    rejected.correct({("sales.csv", 3): {"net": "20"}})
