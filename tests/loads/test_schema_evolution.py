"""A table that Clearwell made follows its input without loss, and no other table is retyped."""

from datetime import UTC, date, datetime
from decimal import Decimal

import polars as pl
import pytest
from support.databases import on
from support.running import fail, run

from clearwell import Pipeline, Table

REAL = ("sqlite", "duck", "postgres", "mysql")
DAY, NOON = date(2026, 1, 2), datetime(2026, 1, 2, 12)


def load(database, *rows, dry_run=False, **options):
    target = Table(database.url, "shop", **{"key": "id", **options})
    source = rows[0] if isinstance(rows[0], pl.DataFrame) else list(rows)
    return Pipeline(source=source, target=target).run(dry_run=dry_run).manifest.loads[0].result


def refusal(database, *rows, **options):
    return fail(list(rows), target=Table(database.url, "shop", **{"key": "id", **options}))


def read(database):
    return sorted(Pipeline(source=Table(database.url, "shop")).run().table().rows())


@on(*REAL, "snowflake", "mysql8")
def test_numbers_widen_dates_become_timestamps_and_an_empty_column_gets_a_type(database):
    old = {"id": 1, "price": 10, "net": Decimal("2.5"), "whole": 3, "at": DAY, "late": None}
    new = {"id": 2, "price": 10.5, "net": Decimal("2.55"), "whole": Decimal("0.1"), "at": NOON}
    load(database, old)
    rows = [old | {"at": datetime(2026, 1, 2)}, new | {"late": 7}]
    foreseen, before = load(database, *rows, dry_run=True), read(database)
    assert before == [tuple(old.values())]
    result = load(database, *rows)
    assert (result.inserted, result.updated, result.unchanged) == (1, 0, 1)
    assert (foreseen.inserted, foreseen.updated, foreseen.notes) == (1, 0, result.notes)
    assert [note.split()[1].lower() for note in result.notes] == list(old)[1:]
    assert read(database) == [tuple(row.values()) for row in rows]
    again = load(database, *rows)
    assert (again.unchanged, again.notes) == (2, [])


@on(*REAL)
def test_a_key_widens_and_the_table_keeps_its_indexes_and_its_mark(database):
    load(database, {"id": DAY, "n": 1})
    database.sql("CREATE UNIQUE INDEX by_n ON shop (n)")
    result = load(database, {"id": datetime(2026, 1, 2), "n": 1}, {"id": NOON, "n": 2})
    assert (result.inserted, result.unchanged) == (1, 1)
    load(database, {"id": NOON, "n": 2.5})
    assert read(database) == [(datetime(2026, 1, 2), 1), (NOON, 2.5)]
    assert "line 1" in str(refusal(database, {"id": datetime(2027, 1, 1), "n": 2.5}))


def test_values_that_fit_change_no_type(sqlite):
    load(sqlite, {"id": 1, "n": 1})
    assert load(sqlite, {"id": 2.0, "n": "5"}, {"id": 3.0, "n": None}).notes == []
    assert read(sqlite) == [(1, 1), (2, 5), (3, None)]


@on(*REAL)
def test_integers_that_a_float_would_round_become_decimals(database):
    load(database, {"id": 1, "n": 2**53 + 1})
    load(database, {"id": 2, "n": 0.5})
    assert read(database) == [(1, 2**53 + 1), (2, Decimal("0.5"))]


@on(*REAL, "snowflake")
def test_numbers_become_text_only_when_that_is_allowed(database):
    load(database, {"id": 1, "zip": 10115})
    rows = [{"id": 2, "zip": "10.5"}, {"id": 3, "zip": "SW1A"}]
    error = refusal(database, *rows)
    assert "line 2" in str(error)
    assert read(database) == [(1, 10115)]
    load(database, *rows, **error.advice[0].options)
    assert read(database) == [(1, "10115"), (2, "10.5"), (3, "SW1A")]


def test_an_infinite_date_loads_beside_a_new_column(postgres, any_batch_size):
    load(postgres, {"id": 0, "day": DAY})
    text = "id,day,note\n1,2026-01-03,a\n2,infinity,b\n3,2026-01-04,c\n"
    run(text, target=Table(postgres.url, "shop", mode="append"))
    days = postgres.sql("SELECT day::text FROM shop WHERE id > 0 ORDER BY id")
    assert days == [("2026-01-03",), ("infinity",), ("2026-01-04",)]


def test_a_time_is_given_no_zone(sqlite):
    load(sqlite, {"id": 1, "at": NOON})
    error = refusal(sqlite, {"id": 2, "at": NOON.replace(tzinfo=UTC)})
    assert (error.code, error.advice[0].options) == ("column_type", {"allow_text": ["at"]})


@on(*REAL)
def test_a_table_that_the_user_has_made_in_place_of_ours_is_not_retyped(database):
    load(database, {"id": 1, "price": 10, "late": None})
    whole = "INTEGER" if database.kind == "sqlite" else "BIGINT"
    database.sql("DROP TABLE shop", f"CREATE TABLE shop (id {whole}, price {whole}, late TEXT)")
    assert "did not make" in str(refusal(database, {"id": 2, "price": 10.5}, allow_text="price"))
    load(database, {"id": 2, "price": 10, "late": 7})
    assert database.rows("shop") == [(2, 10, "7")]


@on("sqlite", "duck", "postgres")
def test_a_load_that_fails_takes_its_change_of_type_with_it(database):
    load(database, {"id": 1, "n": 1})
    assert "line 2" in str(refusal(database, *[{"id": 2, "n": 0.5}] * 2, key=None, mode="append"))
    assert Pipeline(source=Table(database.url, "shop")).run().table()["n"].dtype == pl.Int64


def test_a_view_outlives_the_change_in_sqlite_and_is_named_in_postgres(sqlite, postgres):
    for database in (sqlite, postgres):
        load(database, {"id": 1, "n": 1})
        database.sql("CREATE VIEW total AS SELECT sum(n) FROM shop")
    load(sqlite, {"id": 2, "n": 0.5})
    assert sqlite.sql("SELECT * FROM total") == [(1.5,)]
    error = refusal(postgres, {"id": 2, "n": 0.5})
    assert error.code == "cannot_retype"
    assert "view total" in str(error)


def test_a_frozen_schema_takes_neither_a_column_nor_a_type(sqlite):
    load(sqlite, {"id": 1, "n": 1})
    for row in ({"id": 2, "n": 0.5}, {"id": 2, "n": 1, "note": "x"}):
        error = refusal(sqlite, row, schema_changes="freeze")
        assert error.advice[0].options == {"schema_changes": "evolve"}
    assert sqlite.rows("shop") == [(1, 1)]


@on("sqlite", "postgres", "mysql")
def test_an_input_with_no_rows_changes_no_column(database):
    load(database, {"id": 1, "n": 1})
    empty = pl.DataFrame(schema={"id": pl.Int64, "n": pl.Datetime, "other": pl.String})
    assert load(database, empty).notes == []
    assert database.rows("shop") == [(1, 1)]


def test_a_table_made_from_a_header_gets_its_types_from_the_first_rows(sqlite):
    run("id,n\n", target=Table(sqlite.url, "shop", key="id"))
    load(sqlite, {"id": 1, "n": 2.5})
    load(sqlite, {"id": 2, "n": 3})
    assert sqlite.rows("shop") == [(1, 2.5), (2, 3.0)]


def test_text_that_has_had_values_stays_text(sqlite):
    for value in ("A1", None, 7):
        load(sqlite, {"id": 1, "code": value})
    assert sqlite.rows("shop") == [(1, "7")]


@on(*REAL)
@pytest.mark.parametrize("is_ours", [True, False])
def test_a_table_without_the_mark_is_ours_if_its_old_receipt_and_definition_say_so(
    database, is_ours
):
    load(database, {"id": 1, "n": 1})
    whole = "INTEGER" if database.kind == "sqlite" else "BIGINT"
    definition = f'("id" {whole}, "n" {whole}{"" if is_ours else " DEFAULT 0"}, PRIMARY KEY ("id"))'
    options = " COLLATE utf8mb4_nopad_bin" if database.kind == "mysql" else ""
    database.sql(
        "DROP TABLE shop",
        f'CREATE TABLE "shop" {definition}{options}',
        "DELETE FROM _clearwell_receipts WHERE table_name IS NULL",
        """UPDATE _clearwell_receipts SET state = NULL, result = '{"inserted": 1}'""",
    )
    if is_ours:
        load(database, {"id": 2, "n": 0.5})
        load(database, {"id": 2.5, "n": 1})
        assert read(database) == [(2, 0.5), (2.5, 1)]
    else:
        assert "did not make" in str(refusal(database, {"id": 2, "n": 0.5}))


def test_snowflake_does_not_make_a_table_again_without_its_policy(snowflake, monkeypatch):
    from clearwell.connectors.sql.database import Database

    load(snowflake, {"id": 1, "price": 10})
    query = Database.query

    def with_policy(self, sql, *values):  # the emulator has no policies
        return [("HIDE_PRICES",)] if "policy_references" in sql else query(self, sql, *values)

    monkeypatch.setattr(Database, "query", with_policy)
    assert "policy HIDE_PRICES" in str(refusal(snowflake, {"id": 2, "price": 10.5}))
    assert read(snowflake) == [(1, 10)]
