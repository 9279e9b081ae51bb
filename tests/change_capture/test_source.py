"""What is asked of the source, what is kept there, and what happens when its log is gone."""

import json
import re
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner
from support.change_logs import from_sources
from support.manual import ROOT

from clearwell import DefinitionError, Replication, RunFailed, row_step
from clearwell.cli.main import main
from clearwell.engine.changes import follower, running
from clearwell.engine.run_options import Watcher

both = from_sources("postgres", "mariadb")
PEOPLE = ("CREATE TABLE people (id int PRIMARY KEY)", "INSERT INTO people VALUES (1), (2)")
SLOTS = "FROM pg_replication_slots WHERE database = current_database()"


def failure(replication, **options):
    with pytest.raises(RunFailed) as failed:
        replication.run(**options)
    return failed.value


def mending_sql(error):
    return re.findall(r"(?:ALTER|GRANT|CREATE|SET) [^;\n]*;", str(error))


def test_a_server_without_a_log_is_told_what_to_set(postgres, mysql, sqlite):
    error = failure(Replication(source=postgres.url, target=sqlite.url, cdc=True))
    assert mending_sql(error) == ["ALTER SYSTEM SET wal_level = logical;"]
    error = failure(Replication(source=mysql.url, target=sqlite.url, cdc=True))
    assert (error.code, "log_bin" in str(error)) == ("change_log_settings", True)


@from_sources("postgres", "mariadb", "mysql8")
def test_the_printed_sql_gives_a_reader_what_it_lacks(source, sqlite):
    name = source.url.rpartition("/")[2]
    user = f"{name} LOGIN PASSWORD" if source.kind == "postgres" else f"{name} IDENTIFIED BY"
    source.sql(*PEOPLE, f"CREATE USER {user} 'pw'", f"GRANT SELECT ON people TO {name}")
    url = re.sub("//.*@", f"//{name}:pw@", source.url)
    replication = Replication(source=url, target=sqlite.url, cdc=True)
    for _ in range(1 if "MariaDB" in source.sql("SELECT version()")[0][0] else 2):
        source.sql(*mending_sql(failure(replication)))
    replication.run()
    source.sql("DELETE FROM people WHERE id = 1")
    replication.run()
    assert sqlite.rows("people") == [(2,)]


@from_sources("mariadb")
def test_a_replica_that_does_not_log_what_it_receives_is_refused(source, sqlite):
    replication = Replication(source=source.url, target=sqlite.url, cdc=True)
    # Only the thread that applies changes is started, so it connects to nothing.
    source.sql(*PEOPLE, "CHANGE MASTER TO MASTER_HOST = '127.0.0.1'", "START SLAVE SQL_THREAD")
    try:
        error = failure(replication)
    finally:
        source.sql("STOP SLAVE", "RESET SLAVE ALL")
    assert (error.code, "log_slave_updates" in str(error)) == ("change_log_settings", True)


def test_a_first_or_failed_run_says_how_to_free_the_log(source, sqlite):
    source.sql("CREATE TABLE visits (page int)")
    replication = Replication(source=source.url, target=sqlite.url, cdc=True)
    error = failure(replication)
    assert "clearwell cdc remove" in error.run.summary()
    source.sql(*mending_sql(error))
    told = ["clearwell cdc remove" in replication.run().summary() for _ in range(2)]
    assert told == [True, False]


def test_a_table_with_no_replica_identity_is_never_published(source, sqlite):
    source.sql(*PEOPLE, "CREATE TABLE visits (page int)", "INSERT INTO visits VALUES (1)")
    replication = Replication(source=source.url, target=sqlite.url, cdc=True)
    error = failure(replication)
    source.sql("UPDATE visits SET page = 2")
    assert (sqlite.rows("people"), sqlite.rows("visits")) == ([(1,), (2,)], [])
    source.sql(*mending_sql(error))
    replication.run()
    assert sqlite.rows("visits") == [(2,)]
    source.sql("ALTER TABLE people DROP CONSTRAINT people_pkey", "UPDATE visits SET page = 3")
    assert "people" in str(failure(replication))
    source.sql("UPDATE people SET id = 5")
    assert sqlite.rows("visits") == [(3,)]


@pytest.mark.parametrize(
    ("source", "loss"),
    [
        ("postgres", "slot"),
        ("postgres", "publication"),
        ("postgres", "restored target"),
        ("mariadb", "purge"),
        ("mariadb", "reset"),
    ],
    indirect=["source"],
)
def test_a_lost_log_is_an_error_that_offers_a_full_refresh(source, sqlite, loss, tmp_path):
    source.sql(*PEOPLE)
    replication = Replication(source=source.url, target=sqlite.url, cdc=True)
    replication.run()
    backup, name = (tmp_path / "test.db").read_bytes(), replication.log_status().name
    source.sql("DELETE FROM people WHERE id = 1")
    if loss == "restored target":
        replication.run()
        (tmp_path / "test.db").write_bytes(backup)
    elif loss == "purge":
        files = source.sql("FLUSH BINARY LOGS", "SHOW BINARY LOGS")
        while len(source.sql(f"PURGE BINARY LOGS TO '{files[-1][0]}'", "SHOW BINARY LOGS")) > 1:
            time.sleep(0.05)
    elif loss == "reset":
        time.sleep(1)  # a file is known by the second in which it was begun
        number = int(source.sql("SHOW MASTER STATUS")[0][0].rpartition(".")[2])
        source.sql(
            f"RESET MASTER TO {number}",
            "CREATE TABLE padding AS SELECT REPEAT('x', 99999) x",
            "DROP TABLE padding",
        )
    else:
        drop = f"SELECT pg_drop_replication_slot('{name}')"
        source.sql(drop if loss == "slot" else f"DROP PUBLICATION {name}")
    for _ in range(2):
        error = failure(replication)
        assert (error.code, error.advice[0].options) == ("log_lost", {"full_refresh": True})
    assert sqlite.rows("people") == [(1,), (2,)]
    replication.run(full_refresh=True)
    source.sql("INSERT INTO people VALUES (3)")
    replication.run()
    assert sqlite.rows("people") == [(2,), (3,)]


@both
def test_an_interrupted_first_copy_keeps_its_finished_tables(source, sqlite):
    @row_step
    def stop_once(row):
        if Path("stop").exists():
            raise KeyboardInterrupt
        return row

    source.sql(*PEOPLE, "CREATE TABLE pets (id int PRIMARY KEY)", "INSERT INTO pets VALUES (1)")
    if source.kind == "postgres":
        source.sql("ALTER TABLE pets REPLICA IDENTITY FULL")
    options = {"table_options": {"pets": {"steps": [stop_once]}}, "cdc": True}
    replication = Replication(source=source.url, target=sqlite.url, **options)
    Path("stop").touch()
    with pytest.raises(KeyboardInterrupt):
        replication.run()
    Path("stop").unlink()
    source.sql("INSERT INTO people VALUES (3)", "INSERT INTO pets VALUES (2)")
    people, pets = (load.result for load in replication.run().manifest.loads)
    assert (people.inserted, people.unchanged, pets.inserted) == (1, 0, 2)


@both
def test_a_batch_that_one_table_refuses_changes_no_table(source, postgres):
    source.sql(*PEOPLE, "CREATE TABLE pets (id int PRIMARY KEY)")
    replication = Replication(source=source.url, target=postgres.url, cdc=True)
    replication.run()
    postgres.sql("ALTER TABLE pets ADD CONSTRAINT small CHECK (id < 5)")
    source.sql("DELETE FROM people", "INSERT INTO pets VALUES (9)")
    assert "pets" in str(failure(replication))
    assert postgres.rows("people") == [(1,), (2,)]
    postgres.sql("ALTER TABLE pets DROP CONSTRAINT small")
    replication.run()
    assert (postgres.rows("people"), postgres.rows("pets")) == ([], [(9,)])


def test_a_follower_moves_the_slot_while_its_tables_are_idle(source, sqlite, monkeypatch):
    class Until(Watcher):
        goal, deadline = None, time.monotonic() + 60

        def noted(self, status):
            assert time.monotonic() < self.deadline
            if self.goal is None:
                source.sql("INSERT INTO other VALUES (1)")
                ((self.goal,),) = source.sql("SELECT pg_current_wal_lsn()")
            elif source.sql(f"SELECT 1 {SLOTS} AND confirmed_flush_lsn >= '{self.goal}'"):
                raise KeyboardInterrupt

    monkeypatch.setattr(follower, "IDLE_SECONDS", 0)
    monkeypatch.setattr(running, "REPORT_SECONDS", 0)
    source.sql(*PEOPLE, "CREATE TABLE other (n int)")
    options = {"tables": "people", "cdc": True, "follow": True}
    run = Replication(source=source.url, target=sqlite.url, **options).run(watcher=Until())
    assert run.status == "succeeded"


def test_the_commands_show_and_remove_the_slot(source):
    def clearwell(*words):
        result = CliRunner().invoke(main, words)
        assert result.exit_code == 0, result.output
        return result.stdout

    source.sql(*PEOPLE)
    Path("copy.yaml").write_text(
        f"replication: {{source: '{source.url}', target: copy.db, cdc: true}}"
    )
    assert "2 inserted" in clearwell("replicate", source.url, "copy.db", "--cdc")
    source.sql("INSERT INTO people VALUES (3)")
    status = json.loads(clearwell("cdc", "status", "copy.yaml", "--json"))
    assert 0 < status["behind_bytes"] <= status["held_bytes"]
    assert "1 inserted" in clearwell("run", "copy.yaml")
    missed = CliRunner().invoke(main, ["cdc", "remove", source.url, "elsewhere.db"])
    assert status["name"] in missed.output
    assert clearwell("cdc", "remove", source.url, "copy.db").count(status["name"]) == 2
    assert source.sql(f"SELECT 1 {SLOTS} UNION SELECT 1 FROM pg_publication") == []


def test_what_cannot_keep_the_promise_is_refused(source, sqlite):
    source.sql(*PEOPLE)
    for places, code in (
        ({"source": source.url, "target": "lake/"}, "no_shared_transaction"),
        ({"source": sqlite.url, "target": source.url}, "no_change_log"),
    ):
        with pytest.raises(DefinitionError) as refused:
            Replication(**places, cdc=True).run()
        assert refused.value.code == code
    assert source.sql("SELECT 1 FROM pg_publication") == []


def test_the_guides_example_runs(source):
    guide = (ROOT / "docs/guides/change-capture.md").read_text("utf-8")
    (example,) = re.findall(r"(?s)```py\n(.*?)```", guide)
    source.sql(
        "CREATE TABLE customers (id int PRIMARY KEY, email text, password text)",
        "INSERT INTO customers VALUES (1, 'ada@example.com', 'hunter2')",
    )
    for statement in ("SELECT 1", "DELETE FROM customers"):
        source.sql(statement)
        exec(example, {"SHOP_URL": source.url, "HASH_KEY": "0123456789abcdef"})
    with closing(sqlite3.connect("warehouse.db")) as copy:
        ((_, email, is_deleted),) = copy.execute("SELECT * FROM customers")
    assert (len(email), is_deleted) == (64, 1)


@pytest.mark.parametrize("limit", ["WHERE (id < 3)", "(id)"])
def test_a_filter_that_is_added_to_the_publication_is_refused(source, sqlite, limit):
    source.sql(*PEOPLE, "ALTER TABLE people ADD name text")
    replication = Replication(source=source.url, target=sqlite.url, cdc=True)
    replication.run()
    source.sql(f"ALTER PUBLICATION {replication.log_status().name} SET TABLE people {limit}")
    source.sql("INSERT INTO people VALUES (3, 'Cy')")
    error = failure(replication)
    assert error.code == "publication_filtered"
    source.sql(re.search("ALTER PUBLICATION.*;", str(error))[0])
    replication.run()
    source.sql("INSERT INTO people VALUES (4, 'Di')")
    replication.run()
    assert sqlite.rows("people") == source.rows("people")
