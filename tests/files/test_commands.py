import json
from datetime import date
from pathlib import Path

import polars as pl
import pytest
from click.testing import CliRunner
from support.databases import on
from support.remote import Reply
from support.running import clearwell, query, write

from clearwell.cli.main import main
from clearwell.connectors import Batch, Lineage, Source
from clearwell.connectors.interface import registry
from clearwell.discovery import find_pipeline

ORDERS = """
    Orders of May
    Order ID;Zip;Placed;Net (EUR)
    1;01001;03.05.2024;1.234,5
    2;75001;25.05.2024;7
"""


def call(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def run_draft(name):
    return find_pipeline(Path(name), None).run()


@on("sqlite", "duck", "postgres", "mysql")
def test_load_infers_types_and_names_the_table(database):
    output = call("load", write("May-Orders.csv", ORDERS), database.url)
    assert "has decimal commas" in output
    first, _ = sorted(database.sql("SELECT * FROM may_orders"))
    assert (*first[:2], str(first[2]), first[3]) == (1, "01001", "2024-05-03", 1234.5)


@on("sqlite", "duck", "postgres", "mysql")
def test_no_column_overwrites_another(database):
    long = "x" * 70
    call("load", write("t.csv", f"id,ID,id,,{long}a,{long}b\na,b,c,d,e,f\n"), database.url)
    assert database.sql("SELECT * FROM t") == [tuple("abcdef")]


def test_load_does_not_double_rows_unless_told_how():
    clearwell("load", write("o.csv", ORDERS), "shop.db", "--key", "Order ID")
    assert "2 unchanged" in call("load", "o.csv", "shop.db", "--key", "Order ID")
    assert "append" in call("load", "o.csv", "shop.db", status=1)
    assert query("shop.db", "SELECT count(*) FROM o") == [(2,)]


def test_load_copies_a_table_or_a_query_with_its_types(postgres, duck):
    postgres.sql(
        "CREATE TABLE t (zip text, day date)", "INSERT INTO t VALUES ('123', '2024-01-31')"
    )
    call("load", postgres.url, duck.url, "--source-table", "t")
    assert duck.sql("SELECT * FROM t") == [("123", date(2024, 1, 31))]
    call("load", postgres.url, "out.csv", "--query", "SELECT zip FROM t")
    assert Path("out.csv").read_text() == "zip\n123\n"
    call("load", postgres.url, "out.csv", "--query", "SELECT zip FROM t", "--lineage")
    assert Path("out.csv").read_text().startswith("zip,LOADTIME,SOURCE\n123,")


@on("sqlite", "duck", "postgres", "mysql")
def test_headers_that_a_database_would_confuse_stay_apart(database):
    long = "é" * 20 + "x" * 50
    write("o.csv", f"id,ID,,id,{long}1,{long}2\n1,2,3,4,5,6\n")
    call("load", "o.csv", database.url)
    assert database.sql("SELECT * FROM o") == [(1, 2, 3, 4, 5, 6)]


def test_load_reads_every_page_of_an_api_and_never_just_the_first(web):
    more = web.serve("/more", [{"day": "2024-02-01"}])
    url = web.serve(
        "/days", Reply([{"day": "2024-01-31"}], headers={"Link": f'<{more}>; rel="next"'})
    )
    assert "--paging link" in call("load", url, "shop.db", status=1)
    assert "inferred 1 date" in call("load", url, "shop.db", "--paging", "link")
    assert query("shop.db", "SELECT day FROM days") == [("2024-01-31",), ("2024-02-01",)]


def test_load_spells_out_the_flags_that_a_file_needs():
    write("o.csv", "id,kg\n,(kg)\n1,2\n2,3\n3\nTotal,5\n")
    output = call("load", "o.csv", "shop.db", status=1)
    assert "set such rows aside, pass --error-policy drop_row." in output
    assert "--skip-lines 2 --pad-rows --skip-footer 1" in output
    call("load", "o.csv", "shop.db", "--skip-lines=2", "--pad-rows", "--skip-footer=1", "--text=id")
    assert query("shop.db", "SELECT * FROM o") == [("1", 2), ("2", 3), ("3", None)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a.db", "b.db"], "either --source-table or --query"),
        (["a.db", "b.db", "--query=SELECT 1"], "--table"),
        (["a.csv", "shop"], "neither a database nor a file"),
        (["a.csv", "b.csv", "--mode=append"], "replaced whole"),
        (["a.csv", "db2://etl:hunter2@127.0.0.1/x"], "db2://"),
    ],
)
def test_a_wrong_call_of_load(arguments, message):
    output = call("load", *arguments, status=2)
    assert message in output
    assert "hunter2" not in output


def test_init_drafts_a_pipeline_that_runs():
    write("orders.csv", ORDERS + "    3;10115;26.05.2024;n/a\n    Summe;;;1.241,5\n")
    assert "clearwell run orders.py" in call("init", "orders.csv")
    draft = Path("orders.py").read_text()
    for line in (
        'File("orders.csv")',
        "# Line 6 looks like a row of totals",
        'IntColumn("order_id", null=False)',
        'DateColumn("placed", date_format="%d.%m.%Y")',
        'FloatColumn("net_eur", rename="Net (EUR)", decimal=",", null_values=["n/a"])',
        'Table("sqlite:///orders.db", "orders", key="order_id")',
    ):
        assert line in draft
    clearwell("run", "orders.py")
    assert query("orders.db", "SELECT zip, net_eur FROM orders ORDER BY order_id") == [
        ("01001", 1234.5),
        ("75001", 7),
        ("10115", None),
    ]
    assert "--force" in call("init", "orders.csv", status=2)
    assert json.loads(call("init", "orders.csv", "--force", "--json"))["key"] == ["Order ID"]


@pytest.mark.parametrize(
    ("rows", "flag"),
    [
        ("Shell,380\nBP,240\nTotal,200\n", "--skip-footer 1"),
        ("Goods,100\nServices,50\nTotal revenue,150\nCosts,70\n", "--totals skip"),
        ("box,kg\nshoe,42\nboot,44\n", "--skip-lines 2"),
    ],
)
def test_a_draft_skips_no_row_that_is_in_doubt(rows, flag):
    output = call("init", write("o.csv", "item,n\n" + rows))
    assert "1 row will be set aside" in output
    assert flag in output
    run = run_draft("o.py")
    assert run.table().height == rows.count("\n") - 1
    assert run.events()["kind"].to_list() == ["dropped"]
    assert "set aside" not in call("init", "o.csv", "--force", *flag.split())


def test_a_draft_replaces_no_table_in_a_database_that_you_named():
    call("load", write("theirs.csv", "town\nUlm\n"), "shop.db", "--table", "towns")
    call("init", write("towns.csv", "town\nMoss\nMoss\n"), "--target", "shop.db")
    assert "replace" in clearwell("run", "towns.py", status=1).stderr
    assert query("shop.db", "SELECT * FROM towns") == [("Ulm",)]


def test_a_draft_keeps_any_header_as_text():
    header = '"x"")\nimport os",a b,A_B,it\'s,%,{v},\\,coding: utf-7,net,net!'
    write("csv.csv", header + "\n" + ",".join("abcdefghij") + "\nshort\n" + "z," * 9 + "z\n")
    call("init", "csv.csv")
    run = run_draft("csv_pipeline.py")
    assert run.table().row(0) == tuple("abcdefghij")
    assert run.events()["kind"].to_list() == ["dropped"]


def test_a_draft_is_not_named_after_an_installed_library(monkeypatch):
    call("init", write("duckdb.csv", "town\nUlm\n"))
    assert [path.name for path in Path().glob("*.py")] == ["duckdb_pipeline.py"]

    monkeypatch.syspath_prepend(Path.cwd())  # as under `python -m clearwell`
    call("init", write("towns.csv", "town\nUlm\n"))
    assert "towns.py is there already" in call("init", "towns.csv", status=2)


def test_a_draft_holds_no_credentials(web, postgres, monkeypatch):
    url = web.serve("/orders.csv", "id,n\n1,2\n") + "?token=hunter2"
    assert "Set ORDERS_SOURCE_URL" in call("init", url, "--target", postgres.url)
    assert "://" not in Path("orders.py").read_text()
    monkeypatch.setenv("ORDERS_SOURCE_URL", url)
    monkeypatch.setenv("ORDERS_TARGET_URL", postgres.url)
    run_draft("orders.py")
    assert postgres.sql("SELECT * FROM orders") == [(1, 2)]


def test_init_shows_what_it_found_and_how_to_settle_a_doubt():
    write("o.csv", 'Sales\n\nid,people,day,note\n1,"1,250",03/04/2024,\n2,,04/05/2024,\n')
    output = call("init", "o.csv")
    assert "people  Column         1  1,250" in output
    assert "Skipped lines 1-2 above the header" in output
    assert 'For decimal commas, pass --decimal ","' in output
    assert "If the day comes first, pass --date-format %d/%m/%Y" in output
    assert "# Always empty" in Path("o.py").read_text()
    output = call("init", "o.csv", "--force", "--decimal", ".", "--date-format", "%d/%m/%Y")
    assert "two ways" not in output
    assert run_draft("o.py").table()["people"].to_list() == [1250, None]


def test_init_declares_amounts_with_their_symbols():
    write("o.csv", 'net,share,mixed,call\n"$1,200.50",5%,$1,(555) 12\n($3.00),n/a,€2,(555) 13\n')
    call("init", "o.csv")
    assert run_draft("o.py").table().rows() == [
        (1200.5, 5, "$1", "(555) 12"),
        (-3, None, "€2", "(555) 13"),
    ]


def test_what_a_pipelines_file_prints_stays_out_of_the_states_json():
    write(
        "p.py",
        """
        from clearwell import Pipeline, Table
        print("connecting")
        p = Pipeline("p", source="a.csv", target=Table("sqlite:///out.db", "t"))
        """,
    )
    assert json.loads(clearwell("state", "p.py", "--json").stdout) == []


def test_load_words_the_advice_in_its_notes_as_flags():
    write("in.csv", 'id,people\n1,"1,250"\n')
    assert 'For decimal points, pass --decimal ".".' in call("load", "in.csv", "t.db")


def test_a_misspelt_variable_does_not_leave_the_default_in_force():
    write("in.jsonl", '{"id": 1}')
    write("job.yaml", 'source: in.jsonl\ntarget: "{env}.csv"\nvariables: {env: prod}\n')
    assert "Did you mean 'env'?" in call("run", "job.yaml", "--var", "evn=dev", status=2)
    call("run", "job.yaml", "--var", "env=dev", "--var", "ticket=7")
    assert [path.name for path in Path().glob("*.csv")] == ["dev.csv"]


def test_the_list_of_commands_is_not_cut_short():
    assert "..." not in call("--help").partition("Commands:")[2]


def test_lineage_reaches_another_packages_source_or_is_refused(monkeypatch):
    class Plain(Source):
        origin = "acme://in"

        def __init__(self, url):
            self.lineage = None

        def read(self, partition, context):
            batch = Batch(pl.DataFrame({"id": [1]}), "in")
            yield self.lineage.add(batch, context, "in") if self.lineage else batch

    class Traced(Plain):
        def __init__(self, url, lineage=False):
            self.lineage = Lineage.of(lineage)

    sources = {"plain": Plain, "traced": Traced}
    monkeypatch.setattr(registry, "registered", lambda group, scheme: sources.get(scheme))
    assert "take no --lineage" in call("load", "plain://in", "out.csv", "--lineage", status=2)
    call("load", "traced://in", "out.csv", "--lineage")
    assert Path("out.csv").read_text().startswith("id,LOADTIME,SOURCE")
