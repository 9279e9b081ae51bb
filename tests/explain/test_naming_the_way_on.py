"""An error names the row as its owner knows it, and a way on that exists."""

import sqlite3

import pytest
from click.testing import CliRunner
from support.running import write

from clearwell import DefinitionError, IntColumn, Phase, Pipeline, Replication, RunFailed, Table
from clearwell.cli.main import main


def command(*arguments):
    return CliRunner().invoke(main, arguments).output


def make(path, script):
    sqlite3.connect(path).executescript(script).connection.close()


def test_a_failure_names_a_database_row_by_the_key_that_why_takes():
    make("a.db", "CREATE TABLE t (id INT PRIMARY KEY, n TEXT); INSERT INTO t VALUES (599, 'x')")
    phase = Phase("clean", columns=[IntColumn("n")])
    with pytest.raises(RunFailed, match=r"The first: a\.db:t id=599"):
        Pipeline(source=Table("sqlite:///a.db", "t"), phases=[phase]).run()
    assert "is not a number" in command("why", "id=599")


def test_a_replication_names_a_refused_row_by_its_key():
    make("a.db", "CREATE TABLE t (id INT PRIMARY KEY, n TEXT); INSERT INTO t VALUES (599, 'x')")
    make("b.db", "CREATE TABLE t (id INT PRIMARY KEY, n INT)")
    with pytest.raises(RunFailed, match="id=599"):
        Replication(source="a.db", target="b.db").run()


def test_the_state_of_a_replication_without_cursors():
    write("r.yaml", "replication: {source: a.db, target: b.db}")
    assert "clearwell cdc status" in command("state", "r.yaml")


def test_a_column_among_the_steps_and_a_source_for_a_run():
    with pytest.raises(DefinitionError, match="Put it in columns="):
        Phase("clean", [IntColumn("id")])
    with pytest.raises(DefinitionError, match=r"swapped\(source="):
        Pipeline(source="a.csv").run(source="b.csv")
