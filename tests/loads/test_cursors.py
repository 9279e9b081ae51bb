"""A cursor on a database: late commits, indexes, and one snapshot for several tables."""

import random
import secrets
import threading
from contextlib import closing, contextmanager
from datetime import UTC, date, datetime, timedelta, timezone

import polars as pl
import pytest
from support.databases import PASSWORD, on, postgres_database, run_postgres
from support.running import rows, run

from clearwell import Phase, Pipeline, Query, Run, RunFailed, Table, check
from clearwell.connectors.sql import reading
from clearwell.connectors.sql.connecting import connect
from clearwell.engine.feeds import watermark

REAL = ("sqlite", "duck", "postgres", "mysql")
START = datetime(2024, 5, 1, 12)


@pytest.fixture
def no_overlap(monkeypatch):
    """Leave it to the open transactions alone to hold the watermark back."""
    monkeypatch.setattr(watermark, "OVERLAP", timedelta(0))
    monkeypatch.setattr(watermark, "OVERLAP_ROWS", 1)
    monkeypatch.setattr("clearwell.connectors.sql.dialects.postgres.transactions.WAIT_SECONDS", 0)


@contextmanager
def session(database, *statements):
    with closing(database.connect()) as connection:
        cursor = connection.cursor()
        for statement in statements:
            cursor.execute(statement)
        yield cursor


def reader_url(database, *rights):
    """The URL of a new role that may read the tables that are there."""
    role, name = f"reader_{secrets.token_hex(4)}", database.url.rpartition("/")[2]
    if database.kind == "postgres":
        database.sql(
            f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'",
            f"GRANT SELECT ON ALL TABLES IN SCHEMA public TO {role}",
        )
    else:
        user = f"{role}@'127.0.0.1'"
        database.sql(
            f"CREATE USER {user} IDENTIFIED BY '{PASSWORD}'",
            f"GRANT SELECT ON {name}.* TO {user}",
            *(f"GRANT {right} ON *.* TO {user}" for right in rights),
        )
    return database.url.replace("etl:", f"{role}:")


def events_table(database):
    serial = "SERIAL" if database.kind == "postgres" else "INT AUTO_INCREMENT"
    clock = (
        "TIMESTAMP DEFAULT now()" if database.kind == "postgres" else "DATETIME(6) DEFAULT now(6)"
    )
    database.sql(f"CREATE TABLE events (id {serial} PRIMARY KEY, made {clock}, v TEXT)")


def insert(value):
    return f"INSERT INTO events (v) VALUES ('{value}')"


def open_ids(url):
    with connect(url, "read") as database:
        found = database.open_transactions()
    return found and {transaction.id: transaction.has_written for transaction in found}


def loses_no_late_commit(database, sqlite, cursor, mode, by):
    events_table(database)
    url = database.url if database.through_pool else reader_url(database, "PROCESS")
    source = Table(url, "events", cursor=cursor)
    if by == "query":
        source = Query(url, "SELECT * FROM events", cursor=cursor)
    target = Table(sqlite.url, "copy", mode=mode, key="id" if mode == "upsert" else None)
    job = Pipeline("copy", source=source, target=target)
    database.sql(insert("a"), insert("b"))
    job.run()
    with session(database, "BEGIN", insert("late")) as late:
        for value in "cde":
            database.sql(insert(value), insert(value * 2))
            job.run()
        late.execute("COMMIT")
    job.run()
    database.sql(insert("f"))
    job.run()
    assert sorted(sqlite.sql("SELECT id, v FROM copy")) == sorted(
        database.sql("SELECT id, v FROM events")
    )


@on("postgres", "mysql")
@pytest.mark.parametrize(
    ("cursor", "mode", "by"),
    [
        ("id", "append", "table"),
        ("made", "append", "query"),
        ("id", "upsert", "query"),
        ("made", "upsert", "table"),
    ],
)
def test_a_transaction_that_outlasts_several_runs_is_loaded(
    database, sqlite, no_overlap, cursor, mode, by
):
    database.through_pool = False
    loses_no_late_commit(database, sqlite, cursor, mode, by)


@on("postgres", "mysql")
def test_a_first_append_does_not_pass_a_long_transaction(database, sqlite, no_overlap, monkeypatch):
    monkeypatch.setattr(watermark, "MOST_REMEMBERED", 3)
    monkeypatch.setattr(watermark, "_BRIEF", timedelta(0))
    events_table(database)
    source = Table(reader_url(database, "PROCESS"), "events", cursor="id")
    job = Pipeline("copy", source=source, target=Table(sqlite.url, "copy", mode="append"))
    with session(database, "BEGIN", insert("late")) as late:
        database.sql(*map(insert, "abcde"))
        with pytest.raises(RunFailed, match="Run again once it has ended"):
            job.run(run_id="first")
        late.execute("COMMIT")
    job.run(run_id="first")
    assert len(sqlite.rows("copy")) == 6


def test_postgres_dates_other_roles_transactions_by_waiting_for_the_older_ones(postgres):
    events_table(postgres)
    with (
        connect(reader_url(postgres), "read") as ours,
        session(postgres, "BEGIN", insert("old")) as old,
        session(postgres) as new,
    ):
        steps = [(new, "BEGIN"), (new, insert("new")), (old, "COMMIT")]
        later = threading.Timer(0.3, lambda: [each.execute(step) for each, step in steps])
        later.start()
        ages = [transaction.age for transaction in ours.open_transactions()]
        later.join()
    assert ages
    assert all(timedelta(0) < age < timedelta(seconds=10) for age in ages)


@on("mysql8", "pgbouncer")
def test_late_commits_on_the_extra_servers(database, sqlite, no_overlap):
    database.through_pool = database.kind == "postgres"  # which knows only one role
    loses_no_late_commit(database, sqlite, "made", "append", "table")


def test_postgres_tells_an_ordinary_role_which_transactions_matter(postgres, postgres_server):
    events_table(postgres)
    url = reader_url(postgres)
    elsewhere = postgres_database(postgres_server, "postgres")
    with session(elsewhere, "BEGIN", "SELECT txid_current()"), connect(url, "read") as ours:
        ours.begin_snapshot()
        assert open_ids(url) == []
    with session(postgres, "BEGIN", "SELECT * FROM events") as other:
        ((name, has_written),) = open_ids(url).items()
        assert not has_written
        other.execute("SELECT nextval('events_id_seq')")
        assert open_ids(url)[name]


def test_a_prepared_transaction_is_waited_for(sqlite, no_overlap):
    with run_postgres("max-prepared-transactions=2", "fsync=off") as port:
        database = postgres_database(port, "postgres")
        events_table(database)
        url = reader_url(database)
        target = Table(sqlite.url, "copy", mode="append")
        job = Pipeline("copy", source=Table(url, "events", cursor="id"), target=target)
        database.sql(insert("a"))
        job.run()
        with session(database, "BEGIN", insert("late")) as late:
            for step in ("SELECT 1", "SELECT 1", "PREPARE TRANSACTION 'late'", "SELECT 1"):
                late.execute(step)
                database.sql(insert("b"), insert("c"))
                job.run()
        assert open_ids(url.removesuffix("postgres") + "template1") == []
        database.sql("COMMIT PREPARED 'late'")
        job.run()
    assert [row[0] for row in sqlite.rows("copy")] == list(range(1, 11))


def test_mysql_says_when_it_cannot_tell(mysql, sqlite):
    events_table(mysql)
    mysql.sql(insert("a"))
    assert open_ids(mysql.url) == []
    source = Table(reader_url(mysql), "events", cursor="made")
    job = Pipeline("copy", source=source, target=Table(sqlite.url, "copy", key="id"))
    job.run()
    mysql.sql(insert("b"))
    assert "cannot tell of late rows" in str(job.run().manifest.tables["source"].notes)
    mysql.sql("SET GLOBAL read_only = 1")
    try:
        assert open_ids(mysql.url) is None
    finally:
        mysql.sql("SET GLOBAL read_only = 0")


@pytest.fixture
def queries(monkeypatch):
    """The plan and the row count of each reading."""
    seen, select = [], reading.SqlSource.cursor_filter

    def explaining(self, database, columns, context):
        where, bindings = select(self, database, columns, context)
        explain = "EXPLAIN QUERY PLAN" if database.address.kind == "sqlite" else "EXPLAIN"
        plan = database.query(f"{explain} SELECT * FROM big{where}", bindings)
        ((count,),) = database.query(f"SELECT count(*) FROM big{where}", bindings)
        seen.append((str(plan), count))
        return where, bindings

    monkeypatch.setattr(reading.SqlSource, "cursor_filter", explaining)
    return seen


@on("sqlite", "postgres", "mysql")
@pytest.mark.parametrize("cursor", ["id", "made", "zoned"])
def test_a_later_run_uses_the_index_even_with_an_old_rejected_row(
    database, tmp_path, no_overlap, queries, cursor
):
    made = pl.lit(START) + pl.duration(minutes=pl.int_range(20_000))
    frame = pl.select(id=pl.int_range(20_000), made=made, zoned=made.dt.replace_time_zone("UTC"))
    Pipeline("fill", source=frame, target=Table(database.url, "big")).run()
    analyze = {"postgres": ["ANALYZE big"], "mysql": ["ANALYZE TABLE big"], "sqlite": []}
    database.sql(f"CREATE INDEX by_cursor ON big ({cursor})", *analyze[database.kind])
    target = Table(f"sqlite:///{tmp_path}/out.db", "copy", mode="append")

    def load(bad_id):
        phase = Phase("clean", [check(pl.col("id") != bad_id, "is bad")], error_policy="drop_row")
        source = Table(database.url, "big", cursor=cursor)
        return Pipeline("copy", source=source, phases=[phase], target=target).run()

    load(7)
    assert load(-1).table()["id"].to_list() == [7]
    plan, count = queries[-1]
    assert count < 10
    assert "by_cursor" in plan
    assert not any(scan in plan for scan in ("Seq Scan", "SCAN big", "'ALL'"))


@pytest.mark.parametrize("declared", ["TEXT", "TIMESTAMP"])
@pytest.mark.parametrize("zoned", [False, True])
def test_sqlite_finds_new_times_however_they_are_spelt(
    sqlite, tmp_path, no_overlap, declared, zoned
):
    rng, moment = random.Random(5), START.replace(tzinfo=UTC if zoned else None)
    sqlite.sql(f"CREATE TABLE t (id INTEGER PRIMARY KEY, made {declared})")
    target = Table(f"sqlite:///{tmp_path}/out.db", "copy", key="id")
    job = Pipeline("copy", source=Table(sqlite.url, "t", cursor="made"), target=target)
    for _ in range(8):
        for _ in range(4):
            moment += timedelta(minutes=rng.choice([1, 60, 720]))
            offset = timezone(timedelta(hours=rng.randint(-12, 14)))
            local = moment.astimezone(offset) if zoned else moment
            text = local.isoformat(rng.choice(" T"), rng.choice(["seconds", "milliseconds"]))
            sqlite.sql(f"INSERT INTO t (made) VALUES ('{text}')")
        assert job.run().table().height == 4


@on(*REAL)
def test_the_primary_key_tells_an_edited_row_from_a_new_one(database, tmp_path):
    database.sql(
        "CREATE TABLE t (a INT, b INT, day DATE, v TEXT, PRIMARY KEY (b, a))",
        "INSERT INTO t VALUES (1, 1, '2024-01-01', 'x')",
    )
    target = Table(f"sqlite:///{tmp_path}/out.db", "copy", mode="append")
    job = Pipeline("copy", source=Table(database.url, "t", cursor="day"), target=target)
    job.run()
    database.sql("UPDATE t SET v = 'edited'", "INSERT INTO t VALUES (2, 1, '2024-01-01', 'y')")
    assert job.run().table()["a"].to_list() == [2]


@on("sqlite", "postgres", "mysql", "mysql8", "pgbouncer")
def test_the_tables_of_one_run_come_from_one_snapshot(database, monkeypatch):
    if database.kind == "sqlite":
        database.sql("PRAGMA journal_mode = WAL")
    database.sql("CREATE TABLE orders (id INT)", "CREATE TABLE items (id INT)")
    read = reading.SqlSource.read

    def writing_after(self, partition, context):
        yield from read(self, partition, context)
        database.sql("INSERT INTO orders VALUES (1)", "INSERT INTO items VALUES (1)")

    monkeypatch.setattr(reading.SqlSource, "read", writing_after)
    respelt = database.url.replace("postgresql:", "postgres:").replace("mysql:", "mariadb:")
    sources = {
        "orders": Table(database.url, "orders"),
        "items": Query(respelt, "SELECT * FROM items"),
    }
    result = Pipeline(
        "both", source=sources, phases=[Phase(f"all_{name}", input=name) for name in sources]
    ).run()
    assert (result.table("orders").height, result.table("items").height) == (0, 0)


@on(*REAL)
def test_a_reading_that_is_cut_short_leaves_the_snapshot_usable(database, monkeypatch):
    monkeypatch.setattr("clearwell.common.settings.BATCH_BYTES", 4000)
    Pipeline(
        "fill", source=pl.select(id=pl.int_range(50_000)), target=Table(database.url, "t")
    ).run()
    sources = {"first": Table(database.url, "t"), "second": Query(database.url, "SELECT 1 AS one")}
    result = Pipeline(
        "both", source=sources, phases=[Phase("q", input="second"), Phase("p", input="first")]
    ).run(limit=5)
    assert (result.table("first").height, result.table("second").height) == (5, 1)


@pytest.mark.parametrize(
    "spellings",
    [
        [
            ("postgresql://a:b@DB:5432/shop", "sales.t", None),
            ("postgres://c@db/shop?sslmode=require", "t", "sales"),
            ("postgresql+psycopg://db/shop?schema=sales", "t", None),
            ("postgresql:///?host=db&port=5432&dbname=shop", "sales.t", None),
        ],
        [
            ("mysql://a@127.0.0.1:3306/shop", "t", None),
            ("mariadb://a@localhost/other", "shop.t", None),
        ],
        [("duckdb:///a.duckdb", "t", None), ("duckdb:///./a.duckdb", "main.t", None)],
        [
            ("snowflake://u@acct/shop", "t", None),
            ("snowflake://u@acct.snowflakecomputing.com/SHOP/public", "t", None),
        ],
    ],
)
def test_spellings_of_one_table_have_one_origin(spellings):
    origins = {Table(url, name, schema=schema).origin for url, name, schema in spellings}
    assert len(origins) == 1
    assert Table(spellings[0][0], "t", schema="other").origin not in origins


CURSORS = {
    "number": [1, 2, 3],
    "date": [date(2024, 1, day) for day in (1, 2, 3)],
    "zoned": [datetime(2024, 1, 1, hour, tzinfo=UTC) for hour in (1, 2, 3)],
}


@on(*REAL)
@pytest.mark.parametrize(
    ("kind", "by"), [("number", "table"), ("zoned", "table"), ("date", "query")]
)
def test_a_cursor_is_pushed_down_and_loses_no_tie(database, monkeypatch, no_overlap, kind, by):
    early, last, late = CURSORS[kind]
    feed = Table(database.url, "feed", mode="append")
    source = Table(database.url, "feed", cursor="at")
    if by == "query":
        source = Query(
            database.url, "SELECT id, feed.at FROM feed WHERE id > :n", {"n": 0}, cursor="at"
        )
    job = Pipeline("copy", source=source, target=Table(database.url, "copy", mode="append"))
    run([{"id": 1, "at": early}, {"id": 2, "at": last}], target=feed)
    job.run()
    run([{"id": 3, "at": last}, {"id": 4, "at": late}], target=feed)
    fetched, read = [], type(source).read

    def counting(self, partition, context):
        for batch in read(self, partition, context):
            fetched.extend(batch.rows["id"])
            yield batch

    monkeypatch.setattr(type(source), "read", counting)
    assert [row["id"] for row in rows(job.run())] == [3, 4]
    assert fetched == [2, 3, 4]
    assert Run.open().table()["at"].to_list() == [last, late]
    assert [row[0] for row in database.rows("copy")] == [1, 2, 3, 4]
    database.sql("DROP TABLE copy")
    job.run()
    assert len(database.rows("copy")) == 4


@pytest.mark.parametrize(("column", "zero"), [("NOT NULL", None), ("NULL", "0000-00-00 00:00:00")])
def test_a_new_mysql_row_with_a_zero_date_is_read(mysql, sqlite, no_overlap, column, zero):
    mysql.sql(f"CREATE TABLE t (id INT, made DATETIME {column})")
    mysql.sql("INSERT INTO t VALUES (1, '2024-01-01')")
    target = Table(sqlite.url, "copy", key="id", allow_text="made")
    job = Pipeline("copy", source=Table(mysql.url, "t", cursor="made"), target=target)
    job.run()
    mysql.sql("INSERT INTO t VALUES (2, '0000-00-00')")
    later = job.run()
    assert later.table().rows() == [(2, zero)]
    assert ("0000-00-00 in 'made' was read as null" in later.summary()) == (zero is None)


def test_an_infinite_time_does_not_move_the_watermark(postgres, sqlite, no_overlap):
    postgres.sql("CREATE TABLE t (id INT, made timestamptz)")
    target = Table(sqlite.url, "copy", mode="append")
    job = Pipeline("copy", source=Table(postgres.url, "t", cursor="made"), target=target)
    for number, made in enumerate(["2024-01-01", "infinity", "2024-01-02", "2024-01-03"]):
        postgres.sql(f"INSERT INTO t VALUES ({number}, '{made}')")
        job.run()
    assert [row[0] for row in sqlite.rows("copy")] == [0, 1, 2, 3]
