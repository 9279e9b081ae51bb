"""Reading through SQLAlchemy, by several drivers on real servers."""

import subprocess
import sys
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest
from click.testing import CliRunner
from polars.testing import assert_frame_equal
from support.databases import PASSWORD
from support.running import fail, run, write

from clearwell import DefinitionError, Pipeline, Query, Replication, Table, find_pipeline
from clearwell.cli.main import main
from clearwell.connectors.sql.connecting import connect
from clearwell.connectors.sql.dialects.sqlalchemy import engines, reading
from clearwell.engine.feeds import watermark
from clearwell.testing import SourceContract

SERVERS = {
    "postgresql+psycopg": "postgres",
    "postgresql+psycopg2": "postgres",
    "postgresql+pg8000": "postgres",
    "mysql+pymysql": "mysql",
    "mysql+mysqlconnector": "mysql",
    "sqlite": "sqlite",
}
POSTGRES, MYSQL = ([name for name in SERVERS if SERVERS[name] == k] for k in ("postgres", "mysql"))


def through(driver, database):
    return f"sqlalchemy+{driver}://{database.url.partition('://')[2]}"


@pytest.fixture(params=SERVERS)
def server(request):
    """A database whose `through` is its URL by way of SQLAlchemy."""
    database = request.getfixturevalue(SERVERS[request.param])
    database.through = through(request.param, database)
    return database


def by(*drivers):
    return pytest.mark.parametrize("server", drivers, indirect=True)


@pytest.fixture
def unknown_kind(monkeypatch):
    """Have every database read as one of which nothing is known."""
    monkeypatch.setattr(engines, "_BACKENDS", {})


@pytest.fixture
def no_overlap(monkeypatch):
    monkeypatch.setattr(watermark, "OVERLAP", timedelta(0))
    monkeypatch.setattr(watermark, "OVERLAP_ROWS", 1)
    monkeypatch.setattr("clearwell.connectors.sql.dialects.postgres.transactions.WAIT_SECONDS", 0)


class People:
    def __init__(self, server, by_query):
        self.server, self.by_query = server, by_query
        text = "TEXT CHARACTER SET utf8mb4" if server.kind == "mysql" else "TEXT"
        server.sql(f"CREATE TABLE people (id INTEGER PRIMARY KEY, name {text})")

    def add(self, rows):
        Pipeline("add", source=rows, target=Table(self.server.url, "people", mode="append")).run()

    def source(self):
        if self.by_query:
            return Query(self.server.through, "SELECT * FROM people", cursor="id")
        return Table(self.server.through, "people", cursor="id")


@by("postgresql+pg8000")
class TestTable(SourceContract):
    @pytest.fixture
    def upstream(self, server):
        return People(server, by_query=False)


@by("sqlite")
class TestQuery(SourceContract):
    @pytest.fixture
    def upstream(self, server):
        return People(server, by_query=True)


# Each type, with an ordinary value and one at its edge.
POSTGRES_VALUES = {
    "bigint": ("1", "-9223372036854775808"),
    "boolean": ("true", "false"),
    "real": ("0.1", "'NaN'"),
    "float8": ("0.1", "1.7976931348623157e308"),
    "numeric(38,10)": ("0", "9999999999999999999999999999.0000000001"),
    "numeric": ("1.5", "0.000000000000000000000000000001"),
    "numeric(60,0)": ("1", "1e50"),
    "numeric(5,2)": ("1.5", "'NaN'"),
    "text": ("'100% :a'", "''"),
    "bytea": (r"'\x00ff'", "''"),
    "date": ("'2024-02-29'", "'infinity'"),
    "time": ("'23:59:59.999999'", "'24:00:00'"),
    "timetz": ("'01:02:03+05:30'", "'00:00:00+00'"),
    "timestamp": ("'2024-02-29 01:02:03.000004'", "'9999-12-31 23:59:59.999999'"),
    "timestamp(0)": ("'2024-02-29 01:02:03'", "'0044-03-15 00:00:00 BC'"),
    "timestamptz": ("'2024-02-29 01:02:03+05:30'", "'0001-01-01 00:00:00+00'"),
    "timestamptz(0)": ("'2024-02-29 01:02:03+05:30'", "'12000-01-01 00:00:00+00'"),
    "interval": ("'1 month 2 days'", "'-0.000001 seconds'"),
    "jsonb": ("'{\"a\": 0.12345678901234567890123}'", "'null'"),
    "uuid": ("'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'", "NULL"),
    "int[]": ("'{1,NULL}'", "'[0:1]={1,2}'"),
    "point": ("'(1,2)'", "NULL"),
    "money": ("'1.25'", "NULL"),
}
MYSQL_VALUES = {
    "bigint": ("1", "-9223372036854775808"),
    "bigint unsigned": ("1", "18446744073709551615"),
    "boolean": ("1", "0"),
    "float": ("0.1", "1.2345678"),
    "double": ("0.1", "1.7976931348623157e308"),
    "decimal(38,10)": ("0", "9999999999999999999999999999.0000000001"),
    "decimal(65,0)": ("1", "1" + "0" * 50),
    "text": ("'100% :a'", "''"),
    "longblob": ("x'00ff'", "''"),
    "varbinary(4)": ("x'00ff'", "'abc'"),
    "bit(9)": ("b'100000001'", "b'0'"),
    "year": ("2024", "1901"),
    "date": ("'2024-02-29'", "'2024-00-00'"),
    "time(6)": ("'23:59:59.999999'", "'-838:59:59'"),
    "datetime(6)": ("'2024-02-29 01:02:03.000004'", "'9999-12-31 23:59:59.999999'"),
    "timestamp(6) NULL": ("'2024-02-29 01:02:03.5'", "NULL"),
    "enum('a','b')": ("'a'", "'b'"),
    "set('a','b')": ("'a,b'", "''"),
}


def table_of(database, values, rows):
    columns = ", ".join(f"c{n} {kind}" for n, kind in enumerate(values))
    tuples = [", ".join(pair[row] for pair in values.values()) for row in range(rows)]
    tuples.append(", ".join(["NULL"] * len(values)))
    database.sql(f"CREATE TABLE t ({columns})", *(f"INSERT INTO t VALUES ({r})" for r in tuples))


@by(*POSTGRES, *MYSQL)
@pytest.mark.parametrize("rows", [1, 2], ids=["ordinary", "edges"])
def test_each_type_is_read_as_the_built_in_dialect_reads_it(server, rows):
    table_of(server, POSTGRES_VALUES if server.kind == "postgres" else MYSQL_VALUES, rows)
    expected = run(Table(server.url, "t")).table()
    assert_frame_equal(run(Table(server.through, "t")).table(), expected, check_exact=True)
    # A driver does not tell every size and sign of a query's columns, so only values are compared.
    assert repr(
        run(Query(server.through, "SELECT * FROM t;")).table().cast(expected.schema).rows()
    ) == repr(expected.rows())


@by("postgresql+psycopg2", "mysql+pymysql", "sqlite")
def test_a_database_of_an_unknown_kind_is_read_by_its_declared_types(server, unknown_kind):
    values = {"bigint": ["9007199254740993"], "decimal(12,2)": ["0.1"], "date": ["'2024-02-29'"]}
    values |= {"time": ["'01:02:03'"], "text": ["'é'"], "boolean": ["true"]}
    del values["time" if server.kind == "mysql" else "text"]  # its drivers give a length of time
    table_of(server, values, 1)
    expected = run(Table(server.url, "t")).table()
    assert_frame_equal(run(Table(server.through, "t")).table(), expected, check_dtypes=False)
    server.sql("DELETE FROM t")
    assert run(Table(server.through, "t")).table().dtypes[:3] == expected.dtypes[:3]


def test_names_and_parameters_stay_text(server):
    name = 'a%b :c "d'
    Pipeline("make", source=[{name: "x"}, {name: "' :y"}], target=Table(server.url, name)).run()
    assert run(Table(server.through, name)).table().to_dict(as_series=False) == {
        name: ["x", "' :y"]
    }
    sql = "SELECT ' :a 5%' AS t, 1 AS n FROM (SELECT 1 AS one) q WHERE 'x' != :a AND one IN (:ids)"
    sql += " AND one NOT IN (:none) -- :b"
    query = Query(server.through, sql, {"a": "'; --", "ids": [1, 2], "none": []})
    assert run(query).table().rows() == [(" :a 5%", 1)]


@by(*POSTGRES, "mysql+pymysql", "sqlite")  # SQLAlchemy does not stream with mysql-connector
def test_rows_are_streamed_and_a_reading_can_be_given_up(server, monkeypatch):
    """The last of this query's million rows fails, so to fetch them all first would fail too."""
    Pipeline("make", source=[{"n": n} for n in range(999)], target=Table(server.url, "t")).run()
    is_last = "CASE WHEN a.n = 998 AND b.n = 998 THEN 1 ELSE 0 END"
    query = f"SELECT abs(-9223372036854775807 - {is_last}) AS n FROM t a, t b"
    monkeypatch.setattr(reading, "_CELLS_IN_PYTHON", 800)
    with connect(server.through, "read") as database:
        database.begin_snapshot()
        with closing(database.read(query).batches) as batches:
            assert [next(batches).height <= 100 for _ in range(3)] == [True] * 3


@by(*MYSQL)
@pytest.mark.parametrize("limit", ["", " LIMIT 5"])
def test_a_query_keeps_its_order(server, limit):
    server.sql("CREATE TABLE t (n DECIMAL(2,1))", "INSERT INTO t VALUES (1), (3), (2)")
    query = Query(server.through, f"SELECT n FROM t ORDER BY n DESC{limit}")
    assert run(query).table()["n"].to_list() == [3, 2, 1]


def test_a_query_cannot_write(server):
    server.sql("CREATE TABLE t (n INT)", "INSERT INTO t VALUES (1)")
    fail(Query(server.through, "DELETE FROM t RETURNING n"))
    assert server.rows("t") == [(1,)]


@pytest.mark.parametrize(
    ("server", "cursor"),
    [
        ("postgresql+psycopg2", "id"),
        ("postgresql+pg8000", "made"),
        *zip(MYSQL, ["made", "id"], strict=True),
    ],
    indirect=["server"],
)
def test_a_transaction_that_outlasts_several_runs_is_loaded(server, sqlite, no_overlap, cursor):
    serial, clock = ("SERIAL", "TIMESTAMPTZ DEFAULT now()")
    if server.kind == "mysql":
        serial, clock = "INT AUTO_INCREMENT", "DATETIME(6) DEFAULT now(6)"
    server.sql(f"CREATE TABLE events (id {serial} PRIMARY KEY, made {clock}, v TEXT)")
    insert = "INSERT INTO events (v) VALUES ('v')"
    source = Table(server.through, "events", cursor=cursor)
    if cursor == "made":
        source = Query(server.through, "SELECT * FROM events", cursor=cursor)
    job = Pipeline("copy", source=source, target=Table(sqlite.url, "copy", mode="append"))
    server.sql(insert, insert)
    job.run()
    with closing(server.connect()) as late:
        for statement in ("BEGIN", insert):
            late.cursor().execute(statement)
        for _ in range(2):
            server.sql(insert, insert)
            job.run()
        late.cursor().execute("COMMIT")
    job.run()
    assert sqlite.sql("SELECT id FROM copy ORDER BY id") == [(n,) for n in range(1, 8)]


@by("postgresql+pg8000", "sqlite")
@pytest.mark.parametrize("kind", [Table, Query])
def test_the_database_leaves_out_old_rows(server, unknown_kind, no_overlap, kind, monkeypatch):
    server.sql("CREATE TABLE t (id INT)", "INSERT INTO t VALUES (1), (2), (3), (4), (5)")
    source = kind(server.through, "t" if kind is Table else "SELECT * FROM t", cursor="id")
    job = Pipeline("copy", source=source, target=Table("sqlite:///copy.db", "t", mode="append"))
    job.run()
    server.sql("INSERT INTO t VALUES (6)")
    fetched, typed_column = [], reading.typed_column
    monkeypatch.setattr(
        reading, "typed_column", lambda *a: fetched.append(a[1]) or typed_column(*a)
    )
    second = job.run()
    assert (second.table()["id"].to_list(), "would be missed" in second.summary()) == ([6], True)
    assert min(fetched[-1]) > 3


@by("postgresql+pg8000", "mysql+mysqlconnector", "sqlite")
def test_a_database_is_replicated_with_its_keys(server, duck):
    server.sql(
        "CREATE TABLE a (id INT PRIMARY KEY, d DATE)",
        "CREATE TABLE b (v TEXT)",
        "CREATE VIEW c AS SELECT * FROM a",
        "INSERT INTO a VALUES (1, '2024-01-31'), (2, NULL)",
    )
    replication = Replication("copy", source=server.through, target=duck.url)
    replication.run()
    server.sql("DELETE FROM a WHERE id = 2", "INSERT INTO b VALUES ('x')")
    replication.run()
    assert [name for name in duck.tables() if name[0] != "_"] == ["a", "b"]
    assert (str(duck.rows("a")[0][1]), len(duck.rows("a")), duck.rows("b")) == (
        "2024-01-31",
        1,
        [("x",)],
    )
    with connect(server.through, "read") as database:
        assert database.enforced_key(database.locate("a")) == ["id"]


@by("postgresql+pg8000")
def test_yaml_the_command_and_a_profile_lead_there(server):
    server.sql("CREATE TABLE t (n INT)", "INSERT INTO t VALUES (1)")
    write("io_config.yaml", f"old:\n  SQLALCHEMY_URL: {server.through.partition('+')[2]}\n")
    write("p.yaml", "source: {Table: {url: 'profile:old', name: t}}\ntarget: a.csv\n")
    find_pipeline("p.yaml").run()
    done = CliRunner().invoke(main, ["load", server.through, "b.csv", "--source-table", "t"])
    assert done.exit_code == 0, done.output
    assert Path("a.csv").read_text() == Path("b.csv").read_text() == "n\n1\n"


@by("postgresql+pg8000", "mysql+mysqlconnector")
def test_failures_are_named_and_show_no_password(server):
    assert "there is no table" in str(fail(Table(server.through, "absent")))
    assert "absent" in str(fail(Query(server.through, "SELECT * FROM absent")))
    message = str(fail(Table(server.through.replace(PASSWORD, "not-the-password"), "t")))
    assert "etl" in message
    assert "not-the-password" not in message


def test_it_is_only_a_source():
    with pytest.raises(DefinitionError, match="can only be a source"):
        run([{"a": 1}], target=Table("sqlalchemy+sqlite:///a.db", "t"))
    assert "there is no database" in str(fail(Table("sqlalchemy+sqlite:///a.db", "t")))
    assert not Path("a.db").exists()


def test_it_needs_none_of_the_built_in_dialects_drivers():
    package = "clearwell.connectors.sql.dialects.sqlalchemy"
    program = f"import sys, {package}.postgres, {package}.mysql\n"
    program += "assert not {'psycopg', 'pymysql'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
