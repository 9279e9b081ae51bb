"""A value from the log is the very value that a snapshot gives."""

import re

import pytest
from support.change_logs import from_sources

from clearwell.connectors import FollowedTable, Image, IncrementalOptions, ReadContext, TableName
from clearwell.connectors.places import as_catalog
from clearwell.tables.schema import concat
from clearwell.tables.values import to_text

POSTGRES = {
    "smallint": ["-32768"],
    "bigint": ["9223372036854775807"],
    "real": ["'NaN'", "1.1", "'-Infinity'", "3.4028235e38", "1e-45"],
    "float8": ["0.1", "'-0'", "5e-324", "'Infinity'", "1.7976931348623157e308"],
    "numeric": ["1.50", "1e-30", "'NaN'", "1e45"],
    "numeric(7,2)": ["-12345.6", "'NaN'"],
    "numeric(60,20)": ["1.5"],
    "boolean": ["true", "false"],
    "text": ["''", r"E'é\n\\ 🙂'"],
    "char(4)": ["'a '"],
    "varchar(3)": ["'a '"],
    '"char"': ["'a'"],
    "name": ["'a'"],
    "bytea": [r"'\x00ff'", "''"],
    "date": ["'0001-01-01'", "'0044-03-15 BC'", "'12345-01-01'", "'infinity'"],
    "timestamp": ["'2024-02-29 10:00:00.5'", "'0099-01-01'", "'-infinity'", "'0044-03-15 BC'"],
    "timestamptz": ["'2024-01-01 10:00:00.000001+05:30'", "'1800-01-01'", "'20000-01-01'"],
    "time": ["'10:00:00.25'", "'24:00'"],
    "timetz": ["'10:00+02'"],
    "interval": ["'1 year -2 days 3.5 seconds'"],
    "uuid": ["'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'"],
    "json": ["""'{"b":  1.0, "a": null}'""", "'null'"],
    "jsonb": ["""'{"b":  1.0, "a": [1e3]}'"""],
    "xml": ["'<a>1</a>'"],
    "inet": ["'10.0.0.1'"],
    "money": ["1234.5"],
    "bit(3)": ["'101'"],
    "point": ["'(1.1,2)'"],
    "tstzrange": ["'[2024-01-01,2024-02-01)'"],
    "int[]": ["'{1,NULL}'", "'[0:1]={1,2}'", "'{{1},{2}}'"],
    "text[]": ["""'{"a b",NULL,"NULL"}'"""],
    "timestamptz[]": ["'{2024-01-01}'"],
    "jsonb[]": ["""ARRAY['{"a": 1}'::jsonb]"""],
    "mood": ["'glad'"],
    "mood[]": ["'{glad}'"],
    "positive": ["3"],
    "pair": ["ROW(1, 'a b')"],
    "oid": ["7"],
}
MYSQL = {
    "tinyint": ["-128"],
    "tinyint unsigned": ["255"],
    "boolean": ["1", "0", "7"],
    "smallint": ["-2"],
    "mediumint": ["-8388608", "8388607"],
    "mediumint unsigned": ["16777215"],
    "int(8) unsigned zerofill": ["4294967295", "1"],
    "bigint": ["-9223372036854775808"],
    "bigint unsigned": ["18446744073709551615"],
    "float": ["1.1", "-3.4e38"],
    "double": ["0.1", "5e-324"],
    "float(7,3)": ["1.1"],
    "double(9,2)": ["-1.15"],
    "decimal(10,0)": ["-1234567890", "0"],
    "decimal(20,10)": ["-0.0000000001", "1234567890.0123456789"],
    "decimal(4,4)": ["0.5", "-0.9999"],
    "decimal(65,30)": ["1.5", "-12345678901234567890123456789012345.1"],
    "decimal(50,2)": ["1.5", "1e45"],
    "bit(1)": ["1"],
    "bit(64)": ["18446744073709551615"],
    "bit(11)": ["1025"],
    "year": ["2155", "0"],
    "date": ["'9999-12-31'", "'0000-00-00'", "'2024-00-00'"],
    "datetime": ["'1000-01-01 23:59:59'", "'0000-00-00'"],
    "datetime(1)": ["'2024-02-29 10:00:00.5'", "'2024-02-00 10:00:00.5'"],
    "datetime(6)": ["'2024-02-29 10:00:00.000001'"],
    "timestamp(2) NULL": ["'2024-01-02 03:04:05.1'", "'0000-00-00'", "'2024-01-02'"],
    "timestamp(3) NULL": ["'2038-01-18 03:14:07.999'", "'0000-00-00'"],
    "time": ["'10:00:01'", "'-838:59:59'"],
    "time(2)": ["'10:00:01.25'", "'-00:00:00.01'"],
    "time(4)": ["'-01:00:00.0001'"],
    "time(6)": ["'23:59:59.999999'", "'-100:00:00.5'"],
    "char(3) CHARSET utf8mb4": ["'🙂 '", "''"],
    "char(100) CHARSET utf8mb4": ["'é'"],
    "varchar(300) CHARSET utf8mb4": ["REPEAT('é', 300)", "'a '"],
    "varchar(9) CHARSET latin1": ["'é€'", "'plain'"],
    "varchar(9) CHARSET utf16": ["'a🙂'"],
    "char(4) CHARSET cp1251": ["'да'"],
    "tinytext": ["'a'"],
    "mediumtext": ["REPEAT('a', 70000)"],
    "binary(4)": ["x'0100'"],
    "varbinary(4)": ["x'00ff00'"],
    "longblob": ["x'ff'"],
    "enum('a','it''s','é')": ["'it''s'", "'é'", "'none'"],
    "set('a','b','c','d','e','f','g','h','i')": ["'i,a'", "''"],
    "point": ["POINT(1, 2)"],
    "json": [
        r"""'{"bb": [1, -70000, 5000000000, true, null], "a": "é\\n\\u0001\\"/", "c": {}}'""",
        "'[1.0, 0.1, 1e14, 1e15, 1.5e16, 123456789012345678.0, 1e-7, 1.5e-15, 1e-16, -0.0, 1e300]'",
        "'18446744073709551615'",
        "'null'",
        "JSON_ARRAY(REPEAT('a', 70000), 70000, 1)",
        "JSON_ARRAY(-1.50, 0.5, DATE '2024-01-02')",
        "JSON_ARRAY(TIME '-10:00:01', TIMESTAMP '2024-01-02 03:04:05')",
    ],
}
MARIADB = {
    "uuid": ["'123e4567-e89b-12d3-a456-426655440000'", "'a0eebc99-9c0b-7ef8-bb6d-6bb9bd380a11'"],
    "inet6": ["'2001:db8::'"],
    "inet4": ["'10.0.0.0'"],
}


@from_sources("postgres", "mariadb", "mysql8")
@pytest.mark.parametrize("rows", ["the first", "all"])
def test_the_log_gives_what_a_snapshot_gives(source, rows, tmp_path):
    """One extreme value turns its whole column into text, so the usual ones are tried alone too."""
    types, settings, computed = POSTGRES, ["SET TimeZone = 'Asia/Tokyo'"], ["STORED"]
    if source.kind == "postgres":
        source.sql(
            "CREATE TYPE mood AS ENUM ('glad')",
            "CREATE DOMAIN positive AS int CHECK (VALUE > 0)",
            "CREATE TYPE pair AS (a int, b text)",
            f"ALTER DATABASE {source.url.rpartition('/')[2]} SET TimeZone = 'America/Lima'",
            f"ALTER DATABASE {source.url.rpartition('/')[2]} SET DateStyle = 'German'",
        )
    else:
        is_mariadb = "MariaDB" in source.sql("SELECT version()")[0][0]
        types, settings = MYSQL | (MARIADB if is_mariadb else {}), ["SET sql_mode = ''"]
        computed += ["VIRTUAL"]
    names = [re.sub(r"\W+", "_", f"c{at} {kind}")[:30] for at, kind in enumerate(types)]
    columns = [f"{name} {kind}" for name, kind in zip(names, types, strict=True)]
    columns += [f"as_{how} decimal(9,2) GENERATED ALWAYS AS (id * 1.5) {how}" for how in computed]
    source.sql(f"CREATE TABLE t (id int PRIMARY KEY, {', '.join(columns)})")
    inserts = [
        f"INSERT INTO t (id, {', '.join(names)}) VALUES ({row}, "
        f"{', '.join(values[row] if row < len(values) else 'NULL' for values in types.values())})"
        for row in (range(7) if rows == "all" else (0, 7))
    ]
    catalog, table = as_catalog(source.url), TableName("t")
    with catalog.change_log(f"values_{source.url.rpartition('/')[2]}") as log:
        log.definitions()
        with catalog.open() as opened:
            info = opened.describe(table)
        log.follow([FollowedTable(table, info.key, info.columns, False)], dry_run=False)
        log.start(None)
        since = log.end()
        source.sql(*settings, *inserts)
        with log.snapshot() as (until, opened):
            reading = opened.source(table, info.columns, IncrementalOptions())
            context = ReadContext(None, tmp_path)
            parts = reading.partitions(context)
            expected = concat([b.rows for part in parts for b in reading.read(part, context)])
        (changes,) = (b.changes[table] for b in log.read(since, until, ()) if b.changes)
        assert log.no_rows(table).columns == expected.columns
    assert set(changes.images) == {Image.NEW}
    assert dict(changes.rows.schema) == dict(expected.schema)
    found, wanted = ({c.name: to_text(c).to_list() for c in f} for f in (changes.rows, expected))
    assert {name: cells for name, cells in found.items() if cells != wanted[name]} == {
        name: cells for name, cells in wanted.items() if cells != found[name]
    }
