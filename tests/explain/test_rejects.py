"""Reasons, the export of rejected rows, and the way back for those that were corrected."""

import json
import random
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import openpyxl
import polars as pl
import pytest
from support.running import clearwell, fail, query, run, write

from clearwell import DropRowException, IntColumn, Phase, Pipeline, Table, check, row_step, sort_by
from clearwell.common import settings
from clearwell.runs.explain import rejects as explained
from clearwell.runs.rejected_rows import rejected_batches
from clearwell.runs.storage import event_log

ORDERS = """
    id;Net Price;note
    1;10;fine
    2;n/a;=1+1
    x;-5;'=quoted
    4;7
    5;tbc;é
"""
PIPELINE = """
    from clearwell import *

    columns = [IntColumn("id"), IntColumn("net", rename="Net Price", min_value=0)]
    orders = Pipeline(
        source=File("in.csv", delimiter=";", encoding="latin-1"),
        phases=[Phase("clean", columns=columns)],
        target=Table("sqlite:///shop.db", "orders", key="id", mode="{mode}"),
        error_policy="drop_row",
    )
"""


def first_run(mode="upsert", orders=ORDERS):
    Path("in.csv").write_bytes(Path(write("in.csv", orders)).read_text("utf-8").encode("latin-1"))
    clearwell("run", write("orders.py", PIPELINE.format(mode=mode)))


def test_reasons_are_grouped_though_messages_quote_their_row():
    @row_step
    def refuse(row):
        raise DropRowException(f"no customer {row['id']} called '{row['note']}'")

    source = "id,note\n1,a\n22,b\nx,c\n"
    reasons = fail(source, refuse, columns=[IntColumn("id")], error_policy="drop_row").run.reasons()
    assert [(each.count, each.message) for each in reasons] == [
        (2, "no customer … called …"),
        (1, "is not a number"),
    ]
    assert reasons[0].examples[1].message == "no customer 22 called 'b'"


def test_each_rejected_record_comes_once_with_its_original_cells(any_batch_size):
    columns = [IntColumn("id"), IntColumn("net", rename="Net Price", min_value=0)]
    rows = run(ORDERS, columns=columns, error_policy="drop_row").rejects()
    assert rows.select("reject_line", "id", "Net Price", "reject_text").rows() == [
        (3, "2", "n/a", None),
        (4, "x", "-5", None),
        (5, None, None, "4;7"),
        (6, "5", "tbc", None),
    ]
    assert rows["reject_reason"][1] == "id: is not a number; net: is below 0"


def test_no_rejects_still_have_columns():
    rows = run("a,b\n1,2\n").rejects()
    assert (rows.height, rows.columns[:4]) == (0, ["reject_line", "reject_reason", "a", "b"])


def test_a_corrected_csv_is_taken_as_it_is():
    first_run()
    found = json.loads(clearwell("rejects", "--out", "r.csv", "--json").stdout)
    assert (found["rejected"], found["reasons"][0]["count"]) == (4, 2)
    text = Path("r.csv").read_text("utf-8")
    assert ",'=1+1," in text
    assert ",-5," in text
    assert "may hold corrections" in clearwell("rejects", "--out", "r.csv", status=2).stderr
    text = text.replace(",n/a,", ",20,").replace(",x,-5,", ",3,30,").replace(",tbc,", ",50,")
    Path("r.csv").write_text(text, "utf-8")
    assert "has no cells" in clearwell("run", "orders.py", "--source", "r.csv").stdout
    assert query("shop.db", "SELECT * FROM orders ORDER BY id") == [
        (1, 10, "fine"),
        (2, 20, "=1+1"),
        (3, 30, "'=quoted"),
        (5, 50, "é"),
    ]


def test_a_corrected_workbook_is_taken_as_it_is():
    first_run()
    clearwell("rejects", "--out", "r.xlsx")
    book = openpyxl.load_workbook("r.xlsx")
    assert (book.active["E2"].value, book.active["E2"].data_type) == ("=1+1", "s")
    book.active["D2"] = 20
    book.save("r.xlsx")
    clearwell("run", "orders.py", "--source", "r.xlsx")
    assert query("shop.db", "SELECT * FROM orders ORDER BY id") == [
        (1, 10, "fine"),
        (2, 20, "=1+1"),
    ]


@pytest.mark.parametrize("mode", ["replace", "sync"])
def test_corrected_rejects_never_take_the_loaded_rows_away(mode):
    first_run(mode, "id;Net Price\n1;10\n2;n/a\n")
    clearwell("rejects", "--out", "r.csv")
    Path("r.csv").write_text(Path("r.csv").read_text("utf-8").replace(",n/a,", ",20,"), "utf-8")
    refused = clearwell("run", "orders.py", "--source", "r.csv", status=1)
    assert "corrected rejects" in refused.stderr
    assert query("shop.db", "SELECT * FROM orders") == [(1, 10)]


def test_each_source_gets_a_file_of_its_own():
    sources = {name: write(f"{name}.csv", f"{name}\n1\nx\n") for name in "ab"}
    phases = [Phase(f"{name}2", columns=[IntColumn(name)], input=name) for name in "ab"]
    result = Pipeline(source=sources, phases=phases, error_policy="drop_row").run()
    assert result.rejects().select("a", "b").rows() == [("x", None), (None, "x")]
    assert "Choose from 'a', 'b'" in clearwell("rejects", "-o", "r.csv", status=2).stderr
    assert "--source a=r.csv" in clearwell("rejects", "-o", "r.csv", "--source", "a").stdout


def test_another_whole_file_still_replaces_the_rows():
    first_run("replace", "id;Net Price\n1;10\n2;n/a\n3;30\n")
    clearwell("run", "orders.py", "--source", write("next.csv", "id;Net Price\n4;40\n5;50\n"))
    assert query("shop.db", "SELECT * FROM orders ORDER BY id") == [(4, 40), (5, 50)]


@pytest.mark.parametrize(
    "source",
    [
        "n,reject_reason\n1,late\nbad,fraud\n",
        '{"n":1,"reject_reason":"late"}\n{"n":"bad","reject_reason":"fraud"}\n',
    ],
)
def test_a_corrected_record_comes_back_with_all_its_cells(source):
    name = write("in.jsonl" if "{" in source else "in.csv", source)
    run(name, columns=[IntColumn("n")], error_policy="drop_row")
    clearwell("rejects", "--out", "r.csv")
    Path("r.csv").write_text(Path("r.csv").read_text("utf-8").replace("bad", "2"), "utf-8")
    assert run("r.csv", columns=[IntColumn("n")]).table().to_dicts() == [
        {"n": 2, "reject_reason": "fraud"}
    ]


def test_rejects_saved_in_another_encoding_get_advice_that_works():
    run("n,name\n1,Al\nbad,Zoë\n", columns=[IntColumn("n")], error_policy="drop_row")
    clearwell("rejects", "--out", "r.csv")
    Path("r.csv").write_text(Path("r.csv").read_text("utf-8-sig"), "cp1252")
    message = str(fail("r.csv"))
    assert "r.csv line 2 is not UTF-8" in message
    assert 'Save it again as "CSV UTF-8"' in message
    assert "encoding=" not in message


def test_values_are_grouped_by_how_often_they_occur_under_the_owners_header(any_batch_size):
    cells = ["tbc", "n/a", "1", "n/a", "?", "n/a", "tbc"]
    columns = [IntColumn("net", rename="Net Price", on_error="drop_row")]
    (reason,) = run("\n".join(["Net Price", *cells]), columns=columns).reasons()
    assert (reason.column, reason.header, reason.count) == ("net", "Net Price", 6)
    counted = [(common.value, common.count, common.line) for common in reason.values]
    assert counted == [("n/a", 3, 3), ("tbc", 2, 2), ("?", 1, 6)]


def test_counts_stay_exact_when_there_are_too_many_values_to_keep(monkeypatch):
    monkeypatch.setattr(explained, "_MOST_COUNTED", 3)
    monkeypatch.setattr(event_log, "_CELLS_OF_EVENT", 10**9)
    monkeypatch.setattr(settings, "BATCH_CELLS", 40)
    cells = [
        "a",
        "a",
        "b",
        "b",
        "c",
        "c",
        "late",
        *(f"x{n}" for n in range(60)),
        *["late"] * 90,
        "1",
    ]
    result = run(pl.DataFrame({"n": cells}), columns=[IntColumn("n", on_error="drop_row")])
    (reason,) = result.reasons()
    assert len(list(result.path.glob("tables/*/events-*"))) > 3
    assert (reason.count, reason.values[0].value, reason.values[0].count) == (157, "late", 91)


@pytest.mark.parametrize("seed", range(3))
def test_batches_of_any_size_give_the_same_rejects(seed, monkeypatch):
    chooser = random.Random(seed)
    for name in "abc":
        lines = [chooser.choice([f"{n},{n}", f"x{n},{n}", f"{n},y", f"{n}"]) for n in range(40)]
        write(f"in-{name}.csv", "\n".join(["id,n", "0,0", "1,1", *lines, "2,2\n"]))
    steps = [sort_by("n", descending=True), check(pl.col("id") % 3 > 0)]
    result = run(
        "in-*.csv", *steps, columns=[IntColumn("id"), IntColumn("n")], error_policy="drop_row"
    )
    whole = result.rejects()
    monkeypatch.setattr(settings, "BATCH_CELLS", 100)
    assert len(list(rejected_batches(result.folder))) > 5
    assert result.rejects().equals(whole)
    assert whole.height == result.manifest.rejected
    counts = explained.file_counts(result.folder)
    assert [file.read for file in counts] == [43] * 3
    assert {file.name: file.rejected for file in counts} == Counter(whole["reject_source"])


@pytest.mark.parametrize(("sensitive", "name"), [(False, "id=907"), (True, "line 2")])
def test_a_databases_row_is_named_by_its_key_unless_that_is_sensitive(sensitive, name):
    with closing(sqlite3.connect("in.db")) as database:
        database.executescript(
            "CREATE TABLE t (id INTEGER PRIMARY KEY, n TEXT);"
            "INSERT INTO t VALUES (5, '1'), (907, 'n/a')"
        )
    columns = [IntColumn("id", sensitive=sensitive), IntColumn("n", on_error="drop_row")]
    result = run(Table("sqlite:///in.db", "t"), columns=columns)
    assert result.reasons()[0].examples[0].place == name
    assert result.why(2)[0].title == f"in.db:t {name}"
