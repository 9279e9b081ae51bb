"""`naming="snake_case"`."""

import _sqlite3
import ctypes
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from support.databases import on
from support.running import query, write

from clearwell import DefinitionError, File, Pipeline, Replication, RunFailed, Table
from clearwell.cli.main import main
from clearwell.tables.snake_case import snake_case

NAMES = {
    "Order ID": "order_id",
    "customerName": "customer_name",
    "HTTPStatus": "http_status",
    "userIDs": "user_ids",
    "Order": "order_",
    "2024 Sales": "_2024_sales",
    "Price ($)": "price_dollar",
    "Price (%)": "price_pct",
    "Größe, Čas": "grosse_cas",
    "Имя файла й": "имя_файла_й",
    "住所": "住所",
    "_kept__as_it_is": "_kept__as_it_is",
    "???": "_a3aedb26",
    "word " * 20: "word_word_word_word_word_word_word_word_word_word_word_cddee0ee",
}


def load(*arguments, status=0):
    done = CliRunner().invoke(main, ["load", "Sales Data.csv", "w.db", *arguments])
    assert done.exit_code == status, done.output
    return done.output


def test_names_are_these_for_good():
    assert {name: snake_case(name) for name in NAMES} == NAMES


@settings(max_examples=200)
@given(st.text() | st.text(st.sampled_from("aB1_ -é%İ\u0301"), max_size=90))
def test_a_name_is_short_and_plain_and_stays_as_it_is(name):
    snake = snake_case(name)
    assert snake_case(snake) == snake == snake.lower()
    assert 0 < len(snake.encode()) <= 63
    assert snake.isidentifier()


def keywords_of(database):
    if database.kind != "sqlite":
        listing = {
            "postgres": "SELECT word FROM pg_get_keywords()",
            "duck": "SELECT keyword_name FROM duckdb_keywords()",
            "mysql": "SELECT word FROM information_schema.keywords",
        }
        return [word for (word,) in database.sql(listing[database.kind])]
    library, words = ctypes.CDLL(getattr(_sqlite3, "__file__", None)), []
    for number in range(library.sqlite3_keyword_count()):
        start, length = ctypes.c_char_p(), ctypes.c_int()
        library.sqlite3_keyword_name(number, ctypes.byref(start), ctypes.byref(length))
        words.append(start.value[: length.value].decode())
    return words


@on("sqlite", "duck", "postgres", "mysql")
def test_no_name_needs_quotes_not_even_one_of_the_databases_keywords(database):
    words = [word.upper() for word in keywords_of(database) if word.isidentifier()]
    assert len(words) > 100
    names = list({snake_case(name): name for name in [*words, "xmin", *NAMES]}.values())
    target = Table(database.url, "Select", naming="snake_case")
    Pipeline(source=[dict.fromkeys(names, 7)], target=target).run()
    failing = []
    with closing(database.connect()) as connection:
        for name in map(snake_case, names):
            try:
                (cursor := connection.cursor()).execute(
                    f"SELECT {name}, {name} + 1 FROM select_ WHERE {name} = 7"
                )
                assert list(map(tuple, cursor.fetchall())) == [(7, 8)]
            except Exception:
                failing.append(name)
    assert failing == []


@on("sqlite", "duck", "postgres", "mysql", "snowflake")
def test_keys_and_cursors_go_by_the_old_names_on_later_runs(database):
    def run(text):
        source = File(write("in.csv", text), cursor="Updated At")
        target = Table(database.url, "My Orders", key="Order ID", naming="snake_case")
        return Pipeline(source=source, target=target).run()

    run("Order ID,Updated At,Net (€),Note\n1,2024-01-01,5,a\n2,2024-01-02,6,b\n")
    later = run("Order ID,Updated At,NET €,Group\n2,2024-01-03,7,y\n")
    assert "no longer in the input, and so null in the rows of this load: note" in later.summary()
    assert run(Path("in.csv").read_text("utf-8")).table().is_empty()
    assert database.sql("SELECT order_id, net_euro, note, group_ FROM my_orders ORDER BY 1") == [
        *(("1", "5", "a", None), ("2", "7", None, "y"))
    ]


def test_inference_keeps_the_type_that_the_renamed_column_has():
    for code in ("01234", "12345"):
        write("Sales Data.csv", f"Zip #,n\n{code},1\n")
        output = load("--naming", "snake_case", "--mode", "append")
    assert "Zip #" not in output
    assert query("w.db", "SELECT zip_num FROM sales_data") == [("01234",), ("12345",)]


def test_two_columns_with_one_name_are_refused_until_one_is_renamed():
    write("Sales Data.csv", "Net (old),net-old\n1,2\n")
    output = load("--naming", "snake_case", status=1)
    assert "'Net (old)' and 'net-old' would both be 'net_old'" in output
    assert "--rename net-old=net_old_2" in output.replace("'", "")
    load("--naming", "snake_case", "--rename", "net-old=net_old_2")
    assert query("w.db", "SELECT net_old, net_old_2 FROM sales_data") == [(1, 2)]


@pytest.mark.parametrize("namings", [("keep", "snake_case"), ("snake_case", "keep")])
def test_a_change_of_naming_does_not_split_a_column_in_two(namings):
    def run(naming):
        target = Table("sqlite:///w.db", "t", mode="append", naming=naming)
        Pipeline(source=[{"Order ID": 1}], target=target).run()

    run(namings[0])
    with pytest.raises(RunFailed) as failure:
        run(namings[1])
    assert failure.value.code == "naming_changed"
    assert query("w.db", "SELECT * FROM t") == [(1,)]


@on("duck", "postgres")
def test_a_replication_is_renamed_kept_in_step_and_verified(database):
    def change(script):
        with closing(sqlite3.connect("shop.db")) as connection:
            connection.executescript(script)

    change("""CREATE TABLE "Order" ("OrderID" INTEGER PRIMARY KEY, "Ship To" TEXT);
        INSERT INTO "Order" VALUES (1, 'a'), (2, 'b')""")
    command = ["replicate", "shop.db", database.url, "--naming", "snake_case"]
    assert CliRunner().invoke(main, command).exit_code == 0
    change("""DELETE FROM "Order" WHERE "OrderID" = 1; UPDATE "Order" SET "Ship To" = 'c'""")
    assert CliRunner().invoke(main, [*command, "--verify"]).exit_code == 1
    assert CliRunner().invoke(main, command).exit_code == 0
    assert database.sql("SELECT order_id, ship_to FROM order_") == [(2, "c")]
    assert CliRunner().invoke(main, [*command, "--verify"]).exit_code == 0

    change('CREATE TABLE a_b (n INT); CREATE TABLE "A B" (n INT)')
    assert "would be one table with" in CliRunner().invoke(main, command).output
    with pytest.raises(DefinitionError, match="for databases"):
        Replication(source="shop.db", target="lake/", naming="snake_case").run()


def test_postgres_to_postgres_is_renamed_too(postgres):
    postgres.sql(
        'CREATE TABLE "Items" ("Line ID" int PRIMARY KEY)', 'INSERT INTO "Items" VALUES (1)'
    )
    for _ in range(2):
        target = f"{postgres.url}?schema=raw"
        Replication(source=postgres.url, target=target, tables="Items", naming="snake_case").run()
    assert postgres.sql("SELECT line_id FROM raw.items") == [(1,)]


def test_a_second_source_table_is_refused():
    output = load("--source-table", "a", "--source-table", "b", status=2)
    assert "it takes one table" in output
