"""A dry run says what each target would take, and changes nothing."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support.running import clearwell, query, write

from clearwell import File, Pipeline, Table

PIPELINE = """
    from clearwell import *

    orders = Pipeline(
        source="in.csv",
        phases=[Phase("clean", columns=[IntColumn("id")])],
        target=[Table("sqlite:///shop.db", "orders", key="id", mode="sync"), "out.csv"],
    )
"""


def dump():
    with closing(sqlite3.connect("shop.db")) as connection:
        return list(connection.iterdump()), Path("out.csv").read_text()


def test_it_reports_what_the_real_run_then_does():
    write("in.csv", "id,v\n1,a\n2,b\n3,c\n")
    clearwell("run", write("orders.py", PIPELINE))
    before = dump()
    write("in.csv", "id,v,extra\n1,a,\n2,B,\n4,d,x\n5,e,\n")
    shown = " ".join(clearwell("run", "orders.py", "--dry-run").stdout.split())
    assert "would insert 2, update 1, delete 1; 1 unchanged" in shown
    assert "extra" in shown
    assert "out.csv would write 4" in shown
    assert "no target was changed" in shown
    assert "would be loaded" in clearwell("why", 2).stdout
    assert dump() == before
    assert "2 inserted, 1 updated, 1 deleted, 1 unchanged" in clearwell("run", "orders.py").stdout


def test_a_limit_is_a_dry_run_on_the_first_rows():
    write("in.csv", "id\n1\n2\nbad\n")
    shown = clearwell("run", write("orders.py", PIPELINE), "--limit", 2).stdout
    assert "would insert 2" in shown
    assert "only the first 2 rows" in shown
    assert sorted(path.name for path in Path().glob("[!._]*")) == ["in.csv", "orders.py"]


def test_it_moves_no_cursor():
    source = File(write("in.csv", "id\n1\n2\n"), cursor="id")
    pipeline = Pipeline(source=source, target=Table("sqlite:///shop.db", "t", mode="append"))
    pipeline.run()
    write("in.csv", "id\n1\n2\n3\n")
    assert pipeline.run(dry_run=True).manifest.loads[0].result.inserted == 1
    pipeline.run()
    assert query("shop.db", "SELECT count(*) FROM t") == [(3,)]


def test_it_calls_no_function_that_saves():
    class Saving(Pipeline):
        def save(self, results, destination):
            pytest.fail("a dry run saved")

    assert "would write 1" in Saving(source=[{"a": 1}]).run(dry_run=True).summary()
