"""A name that Polars would read as a pattern gets `_` after it, wherever a column gets it."""

import json
import sqlite3
from contextlib import closing

import pandas as pd
import polars as pl
import pytest
from support.running import run, write

import clearwell as cw

ROW = {"^x$": "a", "*": "b", "x": "c"}
NAMES = ["^x$_", "*_", "x"]


def in_parquet():
    pl.DataFrame([ROW]).write_parquet("in.parquet")
    return "in.parquet"


def in_sqlite():
    with closing(sqlite3.connect("in.db")) as database:
        database.execute("""CREATE TABLE t AS SELECT 'a' AS "^x$", 'b' AS "*", 'c' AS x""")
    return cw.Table("sqlite:///in.db", "t")


SOURCES = {
    "csv": lambda: "^x$,*,x\na,b,c\n",
    "json": lambda: write("in.json", json.dumps([ROW])),
    "jsonl": lambda: write("in.jsonl", f"{json.dumps(ROW)}\n"),
    "parquet": in_parquet,
    "sqlite": in_sqlite,
    "records": lambda: [ROW],
    "polars": lambda: pl.DataFrame([ROW]),
    "pandas": lambda: pd.DataFrame([ROW]),
}
STEPS = {
    "row": cw.row_step(lambda row: {"^x$": "a", "*": "b", "x": row["x"]}),
    "batch": cw.batch_step(lambda rows: [ROW]),
    "frame": cw.frame_step(lambda rows: pl.DataFrame([ROW])),
    "pandas": cw.dataframe_step(lambda rows: pd.DataFrame([ROW])),
    "sql": cw.sql("""SELECT 'a' AS "^x$", 'b' AS "*", x FROM self"""),
}


@pytest.mark.parametrize("source", SOURCES)
def test_from_a_source(source):
    columns = [cw.Column("^x$", fix_value_fn="upper"), cw.Column("*", allowed_values=["b"])]
    target = cw.Table("sqlite:///out.db", "t", key="*_")
    summary = run(SOURCES[source](), cw.sort_by("^x$_"), columns=columns, target=target).summary()
    assert summary.count("column *_ stands for *,") == summary.count("^x$_ stands for") == 1
    assert "blank or repeated" not in summary
    assert run(target).table().to_dicts() == [dict(zip(NAMES, "Abc", strict=True))]


@pytest.mark.parametrize("step", STEPS)
def test_from_a_step(step):
    done = run([{"x": "c"}], STEPS[step], cw.check_unique("*_"))
    assert done.table().to_dicts() == [dict(zip(NAMES, "abc", strict=True))]
    assert "column *_ stands for *," in done.summary()


def test_with_nested_values_and_a_name_that_is_taken():
    assert run(write("in.jsonl", '{"^x$": {"a": 1}}\n')).table().rows() == [('{"a":1}',)]
    assert run(pl.DataFrame({"*": [1], "*_": [2]})).table().columns == ["*__", "*_"]
