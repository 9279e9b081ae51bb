"""A target follows what happens to its source's rows and tables."""

import pytest
from support.change_logs import from_sources
from support.databases import on

from clearwell import Replication, RunFailed, derive, filter_rows, pseudonymize, row_step
from clearwell.common import settings
from clearwell.engine.changes import running
from clearwell.engine.run_options import Watcher

both = from_sources("postgres", "mariadb")
KEY = "0123456789abcdef"
PEOPLE = (
    "CREATE TABLE people (id int PRIMARY KEY, name varchar(20), age int)",
    "INSERT INTO people VALUES (1, 'al', 30), (2, 'bo', 40), (3, 'cy', 50)",
)
# Too long to stay in its row, and too random to be compressed.
LONG = "(SELECT string_agg(md5(CAST(n + {} AS text)), '') FROM generate_series(1, 300) n)"


def follow(source, target, **options):
    return Replication(source=source.url, target=target.url, cdc=True, **options).run()


def copied(run):
    """The tables that a run has read from a snapshot, after the first copy."""
    notes = ((load.table, note) for load in run.manifest.loads for note in load.result.notes)
    return {table for table, note in notes if note.startswith("copied from a snapshot")}


def counts(run):
    results = ((load.table, load.result) for load in run.manifest.loads)
    return {table: (r.inserted, r.updated, r.deleted) for table, r in results}


@on("sqlite", "duck", "postgres", "mysql")
def test_every_kind_of_change_reaches_every_database(source, database):
    source.sql(
        "CREATE TABLE notes (id int PRIMARY KEY, body text, stars int)",
        f"INSERT INTO notes SELECT i, {LONG.format('i')}, 0 FROM generate_series(1, 5) i",
        "CREATE TABLE visits (page text, seconds int)",
        "ALTER TABLE visits REPLICA IDENTITY FULL",
        "INSERT INTO visits VALUES ('a', 1), ('a', 1), ('a', 1), ('b', NULL), ('b', NULL)",
        "INSERT INTO visits VALUES ('c', 2)",
    )
    follow(source, database)
    source.sql(
        "UPDATE notes SET stars = 1 WHERE id = 1",
        "UPDATE notes SET id = 9 WHERE id = 2",
        "UPDATE notes SET id = 2 WHERE id = 3",
        "UPDATE notes SET id = 3, stars = 7 WHERE id = 9",
        "DELETE FROM notes WHERE id = 4",
        f"INSERT INTO notes VALUES (6, {LONG.format(6)}, 0), (7, NULL, 0)",
        "UPDATE notes SET id = 8 WHERE id = 6",
        "DELETE FROM notes WHERE id = 7",
        "DELETE FROM visits WHERE ctid IN ('(0,1)', '(0,4)')",
        "UPDATE visits SET seconds = 3 WHERE page = 'c'",
    )
    run = follow(source, database)
    assert counts(run) == {"notes": (1, 3, 1), "visits": (1, 0, 3)}
    for table in ("notes", "visits"):
        assert database.rows(table) == source.rows(table)
    source.sql("DELETE FROM visits WHERE ctid = '(0,2)'")
    assert counts(follow(source, database)) == {"visits": (0, 0, 1)}
    assert database.rows("visits") == source.rows("visits")


@both
def test_a_run_with_nothing_new_loads_nothing(source, sqlite):
    source.sql(*PEOPLE)
    follow(source, sqlite)
    for age in (31, 32):
        source.sql(f"UPDATE people SET age = {age} WHERE id = 1", "DELETE FROM people WHERE id = 2")
        follow(source, sqlite)
    run = follow(source, sqlite)
    assert (counts(run), sqlite.rows("people")) == ({}, [(1, "al", 32), (3, "cy", 50)])
    assert "in the change log" in run.summary()
    # One receipt and one summary, for the table and for the position.
    assert len(sqlite.rows("_clearwell_receipts")) == 4


@both
def test_a_dry_run_counts_and_changes_nothing(source, sqlite):
    source.sql(*PEOPLE)
    replication = Replication(source=source.url, target=sqlite.url, cdc=True)
    assert counts(replication.run(dry_run=True)) == {"people": (3, 0, 0)}
    assert (replication.remove_log(), sqlite.tables()) == ([], [])
    replication.run()
    source.sql("UPDATE people SET id = 4 WHERE id = 1", "UPDATE people SET age = 1 WHERE id = 2")
    before = sqlite.rows("people")
    assert counts(replication.run(dry_run=True)) == {"people": (1, 1, 1)}
    assert sqlite.rows("people") == before
    assert counts(replication.run()) == {"people": (1, 1, 1)}


@both
def test_tables_are_followed_through_changes_of_schema(source, postgres):
    source.sql(*PEOPLE, "CREATE TABLE pets (id int PRIMARY KEY)", "INSERT INTO pets VALUES (1)")
    follow(source, postgres)
    widen = (
        "ALTER age TYPE decimal(6,1)" if source.kind == "postgres" else "MODIFY age decimal(6,1)"
    )
    steps = [
        (["ALTER TABLE people ADD COLUMN town varchar(9)"], set()),
        (
            [
                "UPDATE people SET age = 1",
                "ALTER TABLE people ADD pet int",
                "UPDATE people SET pet = 1 WHERE id = 1",
            ],
            set(),
        ),
        (["CREATE INDEX by_age ON people (age)", "DELETE FROM people WHERE id = 3"], set()),
        (["ALTER TABLE people ADD COLUMN score int DEFAULT 5"], {"people"}),
        ([f"ALTER TABLE people {widen}", "UPDATE people SET age = 2.5 WHERE id = 1"], {"people"}),
        (["TRUNCATE pets", "INSERT INTO pets VALUES (2)", "UPDATE people SET age = 3"], {"pets"}),
        (["CREATE TABLE toys (id int PRIMARY KEY)", "INSERT INTO toys VALUES (1)"], {"toys"}),
        (["DELETE FROM pets", "INSERT INTO toys VALUES (2)"], set()),
        (["INSERT INTO pets VALUES (3)"], set()),
    ]
    for statements, expected in steps:
        source.sql(*statements)
        assert copied(follow(source, postgres)) == expected, statements
        for table in source.tables():
            assert postgres.rows(table) == source.rows(table), statements
    source.sql("UPDATE people SET name = 'x'", "ALTER TABLE people DROP name", "DROP TABLE toys")
    assert "toys is no longer among" in follow(source, postgres).summary()
    assert postgres.sql("SELECT DISTINCT name FROM people") == [(None,)]


@both
@pytest.mark.parametrize("deletes", ["mark", "history"])
def test_deleted_rows_can_be_kept(source, postgres, deletes):
    source.sql(*PEOPLE)
    replication = Replication(source=source.url, target=postgres.url, cdc=True, deletes=deletes)
    is_gone = "_deleted" if deletes == "mark" else "valid_to IS NOT NULL"
    for statements in (
        [],
        ["DELETE FROM people WHERE id < 3", "UPDATE people SET age = 51"],
        ["INSERT INTO people VALUES (1, 'al', 31)"],
        ["TRUNCATE people", "INSERT INTO people VALUES (1, 'al', 31)"],
    ):
        source.sql(*statements, "SELECT 1")
        replication.run()
        replication.verify()
    kept = [(1, 31, False), (2, 40, True), (3, 51, True)]
    earlier = [(1, 30, True), (3, 50, True)] * (deletes == "history")
    assert sorted(postgres.sql(f"SELECT id, age, {is_gone} FROM people")) == sorted(kept + earlier)


@both
def test_steps_and_left_out_columns_hold_for_changes(source, sqlite, duck):
    import polars as pl

    source.sql(*PEOPLE, "ALTER TABLE people ADD secret int")
    steps = [
        pseudonymize("name", key=KEY),
        filter_rows(pl.col("age") <= 60),
        derive(next=pl.col("age") + 1),
    ]
    options = {"table_options": {"people": {"steps": steps}}, "exclude_columns": "people.secret"}
    follow(source, sqlite, **options)
    source.sql(
        "UPDATE people SET age = 61 WHERE id = 1",
        "UPDATE people SET name = 'di', secret = 1 WHERE id = 2",
        "DELETE FROM people WHERE id = 3",
    )
    assert not copied(follow(source, sqlite, **options))
    Replication(source=source.url, target=duck.url, **options).run()
    assert sqlite.rows("people") == duck.rows("people")
    source.sql("DELETE FROM people")
    follow(source, sqlite, **options)
    assert sqlite.rows("people") == []


def test_a_step_that_makes_the_key_needs_whole_rows_and_its_rejects_are_kept(source, sqlite):
    @row_step
    def spell(row):
        return {"id": f"p{row['id']}", "share": 100 // row["age"]}

    options = {"table_options": {"people": {"steps": [spell]}}, "error_policy": "drop_row"}
    source.sql(*PEOPLE)
    with pytest.raises(RunFailed, match='"people" REPLICA IDENTITY FULL;'):
        follow(source, sqlite, **options)
    source.sql("ALTER TABLE people REPLICA IDENTITY FULL")
    follow(source, sqlite, **options)
    source.sql("UPDATE people SET age = 0 WHERE id = 1", "DELETE FROM people WHERE id = 2")
    run = follow(source, sqlite, **options)
    assert sqlite.rows("people") == [("p3", 2)]
    assert run.rejects()["name"].to_list() == ["al"]
    source.sql("UPDATE people SET age = 10 WHERE id = 1")
    run = follow(source, sqlite, **options)
    assert (sqlite.rows("people"), run.rejects().height) == ([("p1", 10), ("p3", 2)], 0)


def test_a_step_gets_a_long_value_that_an_update_left_alone(source, sqlite):
    import polars as pl

    source.sql(
        "CREATE TABLE notes (id int PRIMARY KEY, body text, stars int)",
        f"INSERT INTO notes VALUES (1, {LONG.format(1)}, 0)",
    )
    steps = [derive(body=pl.col("body").str.len_chars() + pl.col("stars"))]
    for stars in (1, 2):
        source.sql(f"UPDATE notes SET stars = {stars}")
        follow(source, sqlite, table_options={"notes": {"steps": steps}})
    assert sqlite.rows("notes") == [(1, 9602, 2)]


def test_partitions_are_one_table(source, sqlite):
    source.sql(
        "CREATE TABLE sales (id int, n int, PRIMARY KEY (id)) PARTITION BY RANGE (id)",
        "CREATE TABLE low PARTITION OF sales FOR VALUES FROM (0) TO (10)",
        "INSERT INTO sales VALUES (1, 1), (2, 2)",
    )
    follow(source, sqlite)
    steps = [
        (
            [
                "CREATE TABLE mid PARTITION OF sales FOR VALUES FROM (10) TO (20)",
                "UPDATE sales SET id = 11 WHERE id = 1",
            ],
            False,
        ),
        (
            [
                "CREATE TABLE high (n int, id int NOT NULL); INSERT INTO high VALUES (5, 25); "
                "ALTER TABLE sales ATTACH PARTITION high FOR VALUES FROM (20) TO (30)"
            ],
            True,
        ),
        (
            [
                "UPDATE sales SET id = 26, n = 0 WHERE id = 2",
                "UPDATE sales SET id = 2 WHERE id = 26",
                "UPDATE sales SET n = n + 1",
            ],
            False,
        ),
        (["TRUNCATE low"], True),
        (["DROP TABLE mid"], True),
    ]
    for statements, is_copied in steps:
        source.sql(*statements)
        assert bool(copied(follow(source, sqlite))) == is_copied, statements
        assert sqlite.rows("sales") == source.rows("sales")


def test_keys_that_repeat_for_a_moment_are_followed(source, sqlite):
    source.sql(
        "CREATE TABLE places (id int PRIMARY KEY DEFERRABLE, name text)",
        "ALTER TABLE places REPLICA IDENTITY FULL",
        "INSERT INTO places VALUES (1, 'a'), (2, 'b'), (3, 'c')",
    )
    follow(source, sqlite)
    source.sql("UPDATE places SET id = id + 1")
    follow(source, sqlite)
    assert sqlite.rows("places") == [(2, "a"), (3, "b"), (4, "c")]


@both
def test_a_transaction_larger_than_memory_lands_whole(source, sqlite, monkeypatch):
    rows = ", ".join(f"({number}, 'n{number % 7}', 0)" for number in range(4, 3000))
    source.sql(*PEOPLE, "CREATE TABLE names (name varchar(20))")
    if source.kind == "postgres":
        source.sql("ALTER TABLE names REPLICA IDENTITY FULL")
    follow(source, sqlite)
    source.sql(
        "BEGIN",
        f"INSERT INTO people VALUES {rows}",
        "INSERT INTO names SELECT name FROM people",
        "UPDATE people SET id = -id, age = 1 WHERE id % 3 = 0",
        "DELETE FROM people WHERE id % 5 = 0",
        "DELETE FROM names WHERE name = 'n1'",
        "COMMIT",
    )
    monkeypatch.setattr(settings, "BATCH_BYTES", 30_000)
    monkeypatch.setattr(settings, "SPOOL_BYTES", 40_000)
    assert not copied(follow(source, sqlite))
    for table in ("people", "names"):
        assert sqlite.rows(table) == source.rows(table)


@from_sources("mariadb")
def test_what_the_binary_log_does_not_spell_out_is_copied(source, sqlite):
    source.sql(
        *PEOPLE,
        "CREATE TABLE pets (id int PRIMARY KEY, owner int REFERENCES people (id) "
        "ON DELETE CASCADE ON UPDATE CASCADE)",
        "INSERT INTO pets VALUES (1, 1), (2, 2), (3, 3)",
    )
    follow(source, sqlite, tables="pets")
    steps = [
        (["UPDATE people SET age = 1"], False),
        (["DELETE FROM people WHERE id = 1"], True),
        (["UPDATE people SET id = 5 WHERE id = 2"], True),
        (["SET binlog_format = STATEMENT", "UPDATE pets SET owner = 3"], True),
        (["SET binlog_row_image = MINIMAL", "UPDATE pets SET owner = 5"], True),
        (
            ["XA START 'x'", "DELETE FROM pets", "XA END 'x'", "XA PREPARE 'x'", "XA ROLLBACK 'x'"],
            True,
        ),
        (["FLUSH BINARY LOGS", "DELETE FROM pets WHERE id = 2", "FLUSH BINARY LOGS"], False),
    ]
    for statements, is_copied in steps:
        source.sql(*statements)
        assert bool(copied(follow(source, sqlite, tables="pets"))) == is_copied, statements
        assert sqlite.rows("pets") == source.rows("pets")


@from_sources("mariadb", "mysql8")
def test_a_new_column_does_not_get_the_hidden_value_of_an_index(source, sqlite):
    is_mariadb = "MariaDB" in source.sql("SELECT version()")[0][0]
    index = "UNIQUE (body)" if is_mariadb else "INDEX ((length(body)))"
    source.sql(f"CREATE TABLE notes (id int PRIMARY KEY, body text, {index})")
    follow(source, sqlite)
    source.sql("INSERT INTO notes VALUES (1, 'a')", "ALTER TABLE notes ADD stars bigint")
    follow(source, sqlite)
    assert sqlite.rows("notes") == [(1, "a", None)]


@from_sources("mariadb")
def test_a_follower_notices_that_the_primary_key_is_gone(source, sqlite, monkeypatch):
    steps = ["DROP INDEX `PRIMARY` ON people", "INSERT INTO people VALUES (1, 'di', 20)"]

    class Changing(Watcher):
        def noted(self, status):
            if not steps:
                raise KeyboardInterrupt
            source.sql(steps.pop(0))

    monkeypatch.setattr(running, "REPORT_SECONDS", 0)
    source.sql(*PEOPLE)
    replication = Replication(source=source.url, target=sqlite.url, cdc=True, follow=True)
    with pytest.raises(RunFailed, match="UNIQUE"):  # and the new row does not replace the old
        replication.run(watcher=Changing())
    sqlite.sql("DROP TABLE people")
    follow(source, sqlite)
    assert sqlite.rows("people") == source.rows("people")


def test_numbers_that_the_target_has_as_text_still_find_their_rows(source, sqlite):
    tables = {"keyed": "PRIMARY KEY", "plain": ""}
    for table, key in tables.items():
        source.sql(
            f"CREATE TABLE {table} (x numeric {key}, n int)",
            f"ALTER TABLE {table} REPLICA IDENTITY FULL",
            f"INSERT INTO {table} VALUES (1.5, 1), (3, 2), (4, 3), ('NaN', 4)",
        )
    follow(source, sqlite)
    for table in tables:
        source.sql(f"DELETE FROM {table} WHERE n < 3", f"UPDATE {table} SET n = 5 WHERE n = 3")
    follow(source, sqlite)
    for table in tables:
        assert sqlite.rows(table) == [("4", 5), ("NaN", 4)]


def test_generated_columns_leave_the_source_able_to_write(source, sqlite):
    source.sql(
        "CREATE TABLE words (word text, loud text GENERATED ALWAYS AS (upper(word)) STORED)",
        "ALTER TABLE words REPLICA IDENTITY FULL",
        "INSERT INTO words VALUES ('a'), ('b')",
    )
    follow(source, sqlite)
    source.sql("UPDATE words SET word = 'c' WHERE word = 'a'", "DELETE FROM words WHERE word = 'b'")
    assert not copied(follow(source, sqlite))
    assert sqlite.rows("words") == [("c", "C")]


@pytest.mark.parametrize("damage", ["DROP TABLE people", "DELETE FROM people"])
def test_a_copy_that_was_emptied_is_made_again(source, sqlite, damage):
    source.sql(*PEOPLE)
    follow(source, sqlite)
    sqlite.sql(damage)
    source.sql("UPDATE people SET age = 1 WHERE id = 1")
    follow(source, sqlite)
    assert sqlite.rows("people") == source.rows("people")


def test_so_do_numbers_that_come_as_text_in_another_spelling(source, sqlite):
    source.sql("CREATE TABLE t (x numeric PRIMARY KEY)", "INSERT INTO t VALUES (1.5), (3)")
    options = {"table_options": {"t": {"allow_text": ["x"]}}, "cdc": True}
    replication = Replication(source=source.url, target=sqlite.url, **options)
    replication.run()
    source.sql("INSERT INTO t VALUES ('NaN')")
    replication.run()
    source.sql("DELETE FROM t WHERE x != 1.5")
    replication.run()
    assert [float(x) for (x,) in sqlite.rows("t")] == [1.5]
