"""Sources that give other rows have other origins, as a shared watermark would lose rows."""

import sqlite3
from contextlib import closing

import pytest
from support.running import query

from clearwell import Pipeline, Query, Table
from clearwell.connectors import url_origin


@pytest.mark.parametrize("name", ["st", "se", "sp", "sv", "expires"])
def test_a_part_of_a_signature_is_an_ordinary_parameter_in_an_unsigned_url(name):
    url = f"https://example.org/rows?{name}="
    assert url_origin(url + "1") != url_origin(url + "2")
    assert url_origin(url + "1&sig=a") == url_origin(url + "2&sig=b")
    assert url_origin(url + "1&X-Amz-Signature=a") == url_origin(url + "2&X-Amz-Signature=b")


@pytest.mark.parametrize(
    ("name", "reads"),
    [
        ("st", [("state = :st", "PA"), ("state = :st", "NY")]),
        ("query", [("state = :query", "PA"), ("state != :query", "PA")]),
    ],
)
def test_no_name_of_a_parameter_makes_two_queries_one_feed(name, reads):
    with closing(sqlite3.connect("in.db")) as database:
        database.executescript(
            "CREATE TABLE t (id INTEGER, state TEXT); INSERT INTO t VALUES (1, 'NY'), (90000, 'PA')"
        )
    for number, (where, value) in enumerate(reads):
        sql = f"SELECT * FROM t WHERE {where}"
        source = Query("sqlite:///in.db", sql, {name: value}, cursor="id")
        target = Table("sqlite:///out.db", "t", key="id")
        Pipeline(f"job{number}", source=source, target=target).run()
    assert query("out.db", "SELECT id FROM t ORDER BY id") == [(1,), (90000,)]
