"""Later runs spare what is not theirs, and say what they cannot follow."""

import re
from pathlib import Path

import polars as pl
import pytest

from clearwell import Replication, RunFailed, pseudonymize
from clearwell.common import settings


def make_orders(database):
    database.sql(
        "CREATE TABLE orders (id int PRIMARY KEY, total int)", "INSERT INTO orders VALUES (1, 5)"
    )


@pytest.mark.parametrize("lost_row", [False, True])
def test_swapped_ends_neither_add_to_the_source_nor_claim_it(sqlite, duck, lost_row):
    make_orders(sqlite)
    sqlite.sql("INSERT INTO orders VALUES (2, 7)")
    Replication(source=sqlite.url, target=duck.url).run()
    sqlite.sql(f"DELETE FROM orders WHERE id = 2 AND {lost_row}")
    before = sqlite.rows("orders")
    with pytest.raises(RunFailed, match="did not come from this source"):
        Replication(source=duck.url, target=sqlite.url).run()
    assert (sqlite.tables(), sqlite.rows("orders")) == (["orders"], before)


@pytest.mark.parametrize("stranger", ["by hand", "no parquet", "other source"])
def test_a_file_from_elsewhere_is_not_overwritten_unasked(sqlite, duck, stranger):
    make_orders(sqlite)
    replication, path = Replication(source=sqlite.url, target="lake"), Path("lake/orders.parquet")
    replication.run()
    if stranger == "by hand":
        pl.DataFrame({"mine": [1]}).write_parquet(path)
    elif stranger == "no parquet":
        path.write_bytes(b"mine\xff\xff\xff\x7fPAR1")
    else:
        make_orders(duck)
        Replication(source=duck.url, target="lake").run(allow_deletes=True)
    before = path.read_bytes()
    with pytest.raises(RunFailed, match="did not come from this source"):
        replication.run()
    assert path.read_bytes() == before
    replication.run(allow_deletes=True)
    sqlite.sql("UPDATE orders SET total = 6")
    Replication(source=sqlite.url, target="lake", working_dir="on another machine").run()
    assert pl.read_parquet(path).rows() == [(1, 6)]


@pytest.mark.parametrize(
    ("columns", "rows"),
    [
        ("id int, total int, PRIMARY KEY (id, total)", [(1, 5), (1, 6)]),
        ("id int, total int", [(1, 5), (1, 5)]),
        ("code int PRIMARY KEY, total int", [(1, 5), (2, 6)]),
        ("total int, tax int", [(5, 1), (6, 1)]),
    ],
)
def test_a_changed_key_stops_with_the_statement_that_mends_it(duck, sqlite, columns, rows):
    make_orders(duck)
    replication = Replication(source=duck.url, target=sqlite.url)
    replication.run()
    duck.sql(f"CREATE OR REPLACE TABLE orders ({columns})")
    duck.sql(*(f"INSERT INTO orders VALUES {row}" for row in rows))
    with pytest.raises(RunFailed, match=r"was made with the key \(id\)") as caught:
        replication.run()
    assert sqlite.rows("orders") == [(1, 5)]
    sqlite.sql(re.search(r"DROP TABLE \S+", str(caught.value))[0])
    replication.run()
    assert sqlite.rows("orders") == rows


def test_a_dropped_table_is_named_and_kept(sqlite, duck):
    make_orders(sqlite)
    sqlite.sql("CREATE TABLE kept (id int)", "CREATE TABLE unwanted (id int)")
    Replication(source=sqlite.url, target=duck.url).run()
    sqlite.sql("DROP TABLE orders")
    run = Replication(source=sqlite.url, target=duck.url, exclude="unwanted").run()
    assert "No longer in the source, and left as they are in the target: orders." in run.summary()
    assert duck.rows("orders") == [(1, 5)]


def test_tables_that_refer_to_each_other_land_in_whichever_order_suits(sqlite, postgres):
    for database in (sqlite, postgres):
        database.sql(*(f"CREATE TABLE {name} (id int PRIMARY KEY, other int)" for name in "ab"))
    postgres.sql(
        "ALTER TABLE a ADD CONSTRAINT a_to_b FOREIGN KEY (other) REFERENCES b",
        "ALTER TABLE b ADD FOREIGN KEY (other) REFERENCES a",
    )
    replication = Replication(source=sqlite.url, target=postgres.url)
    for child, parent in ("ab", "ba"):
        for change in (
            [f"INSERT INTO {parent} VALUES (1, NULL)", f"INSERT INTO {child} VALUES (1, 1)"],
            ["DELETE FROM a", "DELETE FROM b"],
        ):
            sqlite.sql(*change)
            replication.run()
            assert [*map(postgres.rows, "ab")] == [*map(sqlite.rows, "ab")]
    sqlite.sql(*(f"INSERT INTO {name} VALUES (1, 1)" for name in "ab"))
    with pytest.raises(RunFailed, match="a and b refer to each other"):
        replication.run()
    postgres.sql("ALTER TABLE a DROP CONSTRAINT a_to_b")
    replication.run()
    assert postgres.rows("a") == postgres.rows("b") == [(1, 1)]


def test_a_verification_compares_numbers_beside_a_nan_as_numbers(postgres, monkeypatch):
    monkeypatch.setattr(settings, "BATCH_BYTES", 64)
    postgres.sql(
        'CREATE TABLE t (id int PRIMARY KEY, n numeric, "N" text)',
        "INSERT INTO t VALUES (1, 1.5, '1.5')",
    )
    replication = Replication(source=postgres.url, target=f"{postgres.url}?schema=raw")
    replication.run()
    postgres.sql("INSERT INTO t VALUES (2, 2.125, ''), (3, 100, ''), (4, 'NaN', '')")
    replication.run()
    postgres.sql("UPDATE raw.t SET n = n * 1.000")
    replication.verify()
    postgres.sql("UPDATE t SET \"N\" = '1.50' WHERE id = 1", "UPDATE t SET n = 0 WHERE id = 4")
    with pytest.raises(RunFailed) as caught:
        replication.verify()
    assert "different, by id: '1'; '4'\n" in f"{caught.value.run.summary()}\n"


def test_a_verification_sees_the_columns_that_only_the_copy_has(sqlite, duck):
    make_orders(sqlite)
    replication = Replication(source=sqlite.url, target=duck.url)
    replication.run()
    duck.sql("ALTER TABLE orders ADD mine int DEFAULT 1", "ALTER TABLE orders ADD unused int")
    summary = replication.verify().summary()
    assert "values in 'mine', a column that the source lacks" in summary
    assert "unused" not in summary
    hiding = Replication(source=sqlite.url, target=duck.url, exclude_columns="orders.total")
    with pytest.raises(RunFailed) as caught:
        hiding.verify()
    assert "still has values in 'total'" in caught.value.run.summary()
    hiding.run()
    hiding.verify()


def test_a_column_that_is_left_out_is_emptied_whoever_had_filled_it(sqlite, duck):
    make_orders(sqlite)
    make_orders(duck)
    replication = Replication(source=sqlite.url, target=duck.url, exclude_columns="orders.total")
    replication.run(allow_deletes=True)
    assert duck.rows("orders") == [(1, None)]


def test_what_is_hidden_in_a_table_does_not_leak_through_its_heirs(postgres, sqlite):
    postgres.sql(
        "CREATE TABLE people (id int, ssn text)",
        "CREATE TABLE staff () INHERITS (people)",
        "CREATE TABLE chiefs () INHERITS (staff)",
        "INSERT INTO chiefs VALUES (1, 'secret')",
    )
    ends = {"source": postgres.url, "target": sqlite.url, "exclude": "staff"}
    hashing = {"people": {"steps": [pseudonymize("ssn", key="k" * 32)]}}
    with pytest.raises(RunFailed, match="chiefs inherits from people"):
        Replication(**ends, table_options=hashing).run()
    Replication(**ends, exclude_columns="people.ssn").run()
    assert sqlite.rows("chiefs") == [(1,)]


def test_a_column_that_is_left_out_behind_a_cursor_does_not_stay_in_old_rows(sqlite, duck):
    sqlite.sql("CREATE TABLE t (id INTEGER PRIMARY KEY, ssn TEXT)", "INSERT INTO t VALUES (1, 'a')")
    ends = {"source": sqlite.url, "target": duck.url, "table_options": {"t": {"cursor": "id"}}}
    Replication(**ends).run()
    sqlite.sql("INSERT INTO t VALUES (2, 'b')")
    hiding = Replication(**ends, exclude_columns="t.ssn")
    with pytest.raises(RunFailed, match="would keep their values in 'ssn'"):
        hiding.run()
    hiding.run(full_refresh=True)
    sqlite.sql("INSERT INTO t VALUES (3, 'c')")
    hiding.run()
    assert duck.rows("t") == [(1, None), (2, None), (3, None)]
