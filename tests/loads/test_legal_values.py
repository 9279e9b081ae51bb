"""Every legal value is copied exactly or refused by name, between any two kinds of database."""

import json
import re
import struct
from contextlib import closing
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import polars as pl
import pytest
from support.databases import on
from support.legal_values import CATALOGS, POSTGRES_SETUP
from support.running import fail, run

from clearwell import Pipeline, Query, RunFailed, Table
from clearwell.common import settings

REAL = ("sqlite", "duck", "postgres", "mysql")
UTC_SESSION = {
    "postgres": "SET TimeZone = 'UTC'",
    "duck": "SET TimeZone = 'UTC'",
    "mysql": "SET time_zone = '+00:00'",
    "sqlite": "SELECT 1",
}
UNSTORABLE = {
    "postgres": r"\x00|\.\d{9}",
    "mysql": r"^-?inf|^nan|\.\d{9}",
    "sqlite": r"^nan|\.\d{9}",
    "duck": "$^",
}
"""The only values that a new table of each kind may refuse."""
AS_JSON = {"[1.5, nan, -inf]": [1.5, "NaN", "-Infinity"]}
"""JSON has no such numbers. Any other array that JSON cannot spell is a string in it."""


def create(database, table):
    columns = [f"c{n} {declared}" for n, (declared, _, _) in enumerate(CATALOGS[database.kind])]
    database.sql(f"CREATE TABLE {table} (id int PRIMARY KEY, {', '.join(columns)})")


def fill(database):
    """Make the table `original`, through the database's own driver."""
    catalog = CATALOGS[database.kind]
    database.sql("SELECT 1", *(POSTGRES_SETUP if database.kind == "postgres" else ()))
    create(database, "original")
    marks = ", ".join(
        ["%s" if database.kind in ("postgres", "mysql") else "?"] * (len(catalog) + 1)
    )
    with closing(database.connect()) as connection:
        cursor = connection.cursor()
        cursor.execute(UTC_SESSION[database.kind])
        for row in range(max(len(values) for _, _, values in catalog)):
            cells = [values[row] if row < len(values) else None for _, _, values in catalog]
            cursor.execute(f"INSERT INTO original VALUES ({marks})", [100 + row, *cells])


def stored(database, table, pick):
    picks = (pick(f"c{n}", *entry[:2]) for n, entry in enumerate(CATALOGS[database.kind]))
    query = f"SELECT {', '.join(picks)} FROM {table} ORDER BY id"
    return database.sql(UTC_SESSION[database.kind], query)


def exactly(kind):
    """Select each value in a form that the driver gives whole."""

    def pick(column, declared, family):
        if kind == "sqlite" or family == "bytes" or declared == "boolean":
            return column
        if kind == "mysql":
            as_number = {"single": f"{column} * 1e0", "double": column, "number": column}
            return (
                f"{column} + 0"
                if declared[:3] == "bit"
                else as_number.get(family, f"CAST({column} AS CHAR)")
            )
        value = f"to_json({column})" if family == "json" else column
        return f"CAST({value} AS text)"

    return pick


def canonical(value, family):
    """One form for a value of a family, whichever type or spelling it has."""
    if value is None or family in ("text", None):
        return value if value is None else str(value)
    if family == "bytes":
        return bytes(value)
    if family == "number":
        number = Decimal(int(value) if isinstance(value, bool) else str(value))
        return number if number.is_finite() else str(number)
    if family in ("single", "double"):
        return (
            struct.pack(
                "f" if family == "single" else "d", float(value) + 0.0 if value == value else 0.0
            )
            if "nan" not in str(value).lower()
            else "nan"
        )
    if family == "json":
        return json.loads(str(value), parse_float=Decimal)
    if isinstance(value, timedelta):
        value = (datetime.min + value).time()
    if isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone(UTC)
    text = value.isoformat() if isinstance(value, date | time) else value
    text = re.sub(r" \(BC\)(.*)", r"\1 BC", text.replace("T", " "))
    text = re.sub(r"\+00(:00)?", "", text)
    return re.sub(r"(\.\d*[1-9])0*|\.0*", lambda fraction: fraction[1] or "", text)


def differences(catalog, expected, actual):
    return [
        (family, wanted, got)
        for row, copy in zip(expected, actual, strict=True)
        for (_, family, _), wanted, got in zip(catalog, row, copy, strict=True)
        if canonical(wanted, family) != canonical(got, family)
    ]


@pytest.fixture(params=["one batch", "a batch for each row"])
def batch_size(request, monkeypatch):
    if request.param != "one batch":
        monkeypatch.setattr(settings, "BATCH_BYTES", 8)
        monkeypatch.setattr(settings, "BATCH_CELLS", 1)


def copies_exactly(database, by_query):
    fill(database)
    create(database, "twin")
    source = Table(database.url, "original")
    if by_query and database.kind != "mysql":
        source = Query(database.url, "SELECT * FROM original")
    Pipeline(source=source, target=Table(database.url, "twin")).run()
    original, twin = (
        stored(database, name, exactly(database.kind)) for name in ("original", "twin")
    )
    assert differences(CATALOGS[database.kind], original, twin) == []
    if not by_query:
        again = Pipeline(source=source, target=Table(database.url, "twin", key="id")).run()
        assert again.manifest.loads[0].result.unchanged == len(original)


@on(*REAL)
def test_like_columns_are_copied_exactly(database, batch_size):
    copies_exactly(database, by_query=settings.BATCH_CELLS == 1)


@on("mysql8", "pgbouncer")
def test_like_columns_on_the_extra_servers(database):
    copies_exactly(database, by_query=False)


def copied_values(target, table):
    """Read a table through its driver, with JSON as text and times to the nanosecond."""
    with closing(target.connect()) as connection:
        cursor = connection.cursor()
        cursor.execute(UTC_SESSION[target.kind])
        cursor.execute(f"SELECT * FROM {table} LIMIT 0")
        as_text = {"3802", "TIMESTAMP_NS", "TIMESTAMP WITH TIME ZONE"}
        picks = [
            f"CAST({name} AS text)" if str(code) in as_text else name
            for name, code, *_ in cursor.description[1:]
        ]
        cursor.execute(f"SELECT {', '.join(picks)} FROM {table} ORDER BY id")
        return cursor.fetchall()


def failure_of(job):
    try:
        job.run()
    except RunFailed as failure:
        return str(failure)
    return None


def keeps_or_names_each_value(source, target):
    catalog, pick = CATALOGS[source.kind], exactly(source.kind)
    job = Pipeline(source=Table(source.url, "original"), target=Table(target.url, "copied"))
    while message := failure_of(job):
        named = re.search(r"line (\d+)\b.*Its column 'c(\d+)'", message)
        assert named, message
        # An update may move a row, so the line is looked up anew each time.
        key = source.sql("SELECT id FROM original")[int(named[1]) - 1][0]
        refused = stored(source, "original", pick)[key - 100][int(named[2])]
        assert re.search(UNSTORABLE[target.kind], str(refused).lower()), message
        source.sql(f"UPDATE original SET c{named[2]} = NULL WHERE id = {key}")
    found = differences(catalog, stored(source, "original", pick), copied_values(target, "copied"))
    assert [
        (wanted, got)
        for family, wanted, got in found
        if family or json.loads(got) != AS_JSON.get(wanted, wanted)
    ] == []


@on(*REAL)
@pytest.mark.parametrize("into", REAL)
def test_a_new_table_keeps_each_value_or_names_its_row(database, into, request):
    fill(database)
    keeps_or_names_each_value(database, request.getfixturevalue(into))


def test_a_new_table_in_mysql_8_keeps_each_value(postgres, mysql8):
    fill(postgres)
    keeps_or_names_each_value(postgres, mysql8)


CHANGED = {
    "postgres": [
        ("money", "$1,234.50", "1.005"),
        ("positive_price", "1.25", "1.005"),
        ("positive_price[]", [1.25], [1.005]),
        ("varchar(3)[]", ["abc"], ["abc  "]),
        ("numeric(5,2)[]", "{1.25}", "{1.005}"),
        ("numeric(5,-2)", "1200", "1234"),
        ("numeric(60,40)", 1e-40, 1e-41),
        ("timestamp(0)[]", ["2024-01-01 00:00:01"], ["2024-01-01 00:00:00.6"]),
        ("timestamp[]", [None], ["2024-01-01 00:00:00+02"]),
        ("date[]", [["2024-03-04"]], [["03/04/2024"]]),
        ("real[]", [0.1], [0.123456789012]),
        ("interval(0)", timedelta(seconds=2), timedelta(seconds=1.6)),
        ("interval day", "2 days", "36 hours"),
        ("name", "x" * 63, "x" * 64),
        ('"char"', "a", "abc"),
        ("timetz", "10:00+02", "10:00"),
        ("jsonb", '{"a": "\\\\u0000"}', '{"a": "\\u0000"}'),
        ("jsonb", '{"a": 1, "b": 2}', '{"a": 1, "a": 2}'),
    ],
    "mysql": [
        ("enum('low','mid','high')", "mid", "2"),
        ("enum('0','1','5')", 5, 2),
        ("set('a','b','c')", "a,c", "5"),
        ("year", "1999", "1999.6"),
        ("year", 0, 24),
        ("char(5)", " a", "a  "),
        ("binary(4)", b"abcd", b"ab"),
        ("decimal(50,2)", "1.25", "1.005"),
    ],
    "duck": [
        ("integer[]", [1], [1.6]),
        ("bignum", "12", "1.6"),
        ("decimal(5,2)[][]", [[1.25]], [[1.005]]),
    ],
    "sqlite": [("string", "7", "007"), ("uuid", "a1", "1e5"), ("json", "[1.10]", "1" * 25)],
}


@on(*REAL)
def test_a_value_that_the_database_would_change_by_itself_is_refused(database):
    database.sql("SELECT 1", *(POSTGRES_SETUP if database.kind == "postgres" else ()))
    for number, (declared, good, bad) in enumerate(CHANGED[database.kind]):
        database.sql(f"CREATE TABLE t{number} (v {declared})")
        target = Table(database.url, f"t{number}")
        assert "line 2" in str(fail([{"v": good}, {"v": bad}], target=target)), declared


def test_the_json_type_of_mysql_8_refuses_a_number_that_it_would_round(mysql8):
    mysql8.sql("CREATE TABLE t (v JSON)")
    rows = [{"v": "[0.9009999999999999]"}, {"v": "[12345678901234567890123]"}]
    assert "line 2" in str(fail(rows, target=Table(mysql8.url, "t")))
    run(rows[:1], target=Table(mysql8.url, "t"))
    assert mysql8.rows("t") == [("[0.9009999999999999]",)]


@on("mysql", "mysql8")
def test_a_mysql_query_gives_floats_whole_and_in_its_order(database):
    database.sql("CREATE TABLE t (f FLOAT)", "INSERT INTO t VALUES (1234567), (16777215), (0.1)")
    for query in ("SELECT f, f FROM t ORDER BY f DESC;", "SELECT f FROM t ORDER BY f DESC LIMIT 3"):
        values = run(Query(database.url, query)).table()["f"]
        assert values.equals(pl.Series([16777215, 1234567, 0.1], dtype=pl.Float32))


def test_floats_are_whole_where_mysql_prepares_no_statements(mysql):
    mysql.sql("CREATE TABLE t (f FLOAT)", "INSERT INTO t VALUES (1234567)")
    mysql.sql("SET GLOBAL max_prepared_stmt_count = 0")
    try:
        assert run(Table(mysql.url, "t")).table().item() == 1234567
    finally:
        mysql.sql("SET GLOBAL max_prepared_stmt_count = DEFAULT")


@on("postgres", "duck", "sqlite")
def test_a_later_run_may_bring_the_first_infinite_value(postgres, database, batch_size):
    postgres.sql("CREATE TABLE t (id int, d date, z timestamptz, n numeric(5,2))")
    job = Pipeline(
        source=Table(postgres.url, "t"), target=Table(database.url, "copy", mode="replace")
    )
    postgres.sql("INSERT INTO t VALUES (1, '2024-01-01', '2024-01-01 00:00:00.5+00', 1.5)")
    job.run()
    postgres.sql("INSERT INTO t VALUES (2, 'infinity', '-infinity', NULL), (3, NULL, NULL, 2)")
    job.run()
    query = "SELECT CAST(d AS text), CAST(z AS text) FROM copy ORDER BY id"
    copied = database.sql(UTC_SESSION[database.kind], query)
    assert [[canonical(cell, "moment") for cell in row] for row in copied] == [
        ["2024-01-01", "2024-01-01 00:00:00.5"],
        ["infinity", "-infinity"],
        [None, None],
    ]


def test_a_primary_key_that_mysql_8_has_added_is_not_data(mysql8):
    mysql8.sql(
        "SET sql_generate_invisible_primary_key = 1",
        "CREATE TABLE t (a INT, b INT INVISIBLE)",
        "INSERT INTO t (a, b) VALUES (1, 2)",
    )
    assert run(Table(mysql8.url, "t")).table().to_dicts() == [{"a": 1, "b": 2}]


def test_json_and_arrays_can_be_compared_in_a_new_postgres_table(postgres):
    run(
        Query(postgres.url, "SELECT '{}'::jsonb AS j, ARRAY[1] AS a"),
        target=Table(postgres.url, "t"),
    )
    assert postgres.sql("SELECT DISTINCT * FROM t") == [({}, [1])]


def test_the_settings_of_a_postgres_database_change_no_value(postgres):
    name = postgres.url.rpartition("/")[2]
    settings = ["extra_float_digits = -5", "DateStyle = 'SQL, DMY'", "IntervalStyle = sql_standard"]
    postgres.sql(*(f"ALTER DATABASE {name} SET {setting}" for setting in settings))
    query = "SELECT ARRAY[1 / 3::float8], daterange('2024-03-04', NULL), interval '-1 day -2 hours'"
    assert run(Query(postgres.url, query)).table().rows() == [
        ("[0.3333333333333333]", "[2024-03-04,)", "-1 days -02:00:00")
    ]
