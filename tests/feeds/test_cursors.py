"""Cursors and `skip_unchanged`."""

import shutil
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.databases import on
from support.running import events, query, write

import clearwell.engine.feeds.watermark
from clearwell import Column, DateColumn, File, Phase, Pipeline, RunFailed, Table
from clearwell.common.errors import DefinitionError, TargetError
from clearwell.connectors import Batch, IncrementalOptions, OpenTransaction
from clearwell.connectors.interface.source import Source
from clearwell.runs.storage.folder import RunFolder
from clearwell.tables.values import to_frame


class Rows(Source):
    """Gives each record as a batch of its own."""

    origin = "rows"

    def __init__(self, records, **options):
        self.records, self.incremental = records, IncrementalOptions.of(**options)

    def read(self, partition, context):
        return (Batch(to_frame([record]), "rows") for record in self.records)


class Flaky(Table):
    def open(self, request):
        if not request.dry_run:
            raise TargetError("It is down.")
        return super().open(request)


def table(name="t", kind=Table, **options):
    return kind("sqlite:///out.db", name, **{"mode": "append", **options})


def load(text, target=None, run_id=None, **options):
    source = File(write("in.csv", "id,at\n" + text.replace(" ", "\n") + "\n"), **options)
    return Pipeline(source=source, target=target or table()).run(run_id=run_id)


def ids(name="t"):
    return "".join(each for (each,) in query("out.db", f"SELECT id FROM {name}"))


def test_ties_at_the_last_value_are_neither_lost_nor_repeated(any_batch_size):
    load("a,9 b,10", cursor="at")
    run = load("a,9 b,10 c,10 b,10 d,11", cursor="at")
    assert ids() == "abcbd"
    assert run.manifest.tables["source"].notes == [
        "read on from at 10; 2 rows had been loaded before"
    ]


def test_a_run_with_nothing_new_says_so():
    load("a,1", cursor="at")
    assert load("a,1", cursor="at").manifest.notes == ["Skipped: in.csv has no new rows."]


def test_late_rows_within_the_lookback_are_loaded_once():
    text = "a,2024-01-01 b,2024-01-10"
    for more in ("", " c,2024-01-08", " d,2024-01-11T06:00", " e,2024-01-09", ""):
        load(text := text + more, cursor="at", lookback="3d")
    assert ids() == "abcde"


def warnings(run):
    return " ".join(message for (message,) in events(run, "message"))


def test_a_row_below_the_lookback_is_reported_and_an_upsert_can_go_back_for_it():
    target = table(mode="upsert", key="id")
    load("a,1 b,10", target, cursor="at", lookback=0)
    run = load("a,1 b,10 c,5", target, cursor="at", lookback=0)
    assert "1 row came late" in warnings(run)
    assert "2 rows had been loaded" in run.manifest.tables["source"].notes[0]
    load("a,1 b,10 c,5", target, cursor="at", lookback=5)
    assert ids() == "abc"


@pytest.mark.parametrize("spell", ["{}", "2024-01-{:02}", "2024-01-01T10:{:02}:00Z"])
def test_a_late_row_loads_from_a_source_that_sheds_its_oldest(spell, any_batch_size):
    def window(first, last, *late):
        rows = [f"r,{spell.format(at)}" for at in range(first, last)]
        return load(" ".join([*rows, *(f"L,{spell.format(at)}" for at in late)]), cursor="at")

    for run in (window(1, 11), window(4, 14), window(7, 17, 9, 12), window(8, 18, 9, 12)):
        assert not warnings(run)
    assert sorted(ids()) == ["L"] * 2 + ["r"] * 17


def test_a_late_row_loads_from_a_source_that_gives_each_row_once():
    load("a,1 b,2 c,3", cursor="at")
    load("d,4 e,2 f,3", cursor="at")
    assert ids() == "abcdef"


@pytest.mark.parametrize("options", [{}, {"mode": "upsert", "key": "at"}])
def test_a_row_below_the_default_overlap_stops_the_run(monkeypatch, options):
    monkeypatch.setattr(clearwell.engine.feeds.watermark, "OVERLAP_ROWS", 100)
    rows = [f"r,{at * 0.37:.2f}" for at in range(3000)]
    load(" ".join(rows), table(**options), cursor="at")
    for _ in range(2):
        with pytest.raises(RunFailed, match="gained 1 row with at below 1073") as failed:
            load(" ".join([*rows, "late,700", "near,1100"]), table(**options), cursor="at")
    assert ids() == "r" * 3000
    job = Pipeline(source=File("in.csv", cursor="at"), target=table(**options))
    job.run(**failed.value.advice[0].options)
    job.run()
    assert sorted(ids()) == sorted("r" * 3000 + "latenear")


def test_a_row_below_the_first_value_is_not_late():
    for text in ("a,1 b,10", "a,1 b,10 c,2 d,11"):
        load(text, cursor={"column": "at", "initial": 5})
    assert ids() == "bd"


def test_an_append_waits_for_a_transaction_that_outlasts_what_it_can_remember(monkeypatch):
    monkeypatch.setattr(clearwell.engine.feeds.watermark, "MOST_REMEMBERED", 3)

    def run(values, *transactions):
        class Busy(Rows):
            def read(self, partition, context):
                context.report.open_transactions = list(map(OpenTransaction, transactions))
                return super().read(partition, context)

        records = [{"id": str(at), "at": at} for at in values]
        Pipeline(source=Busy(records, cursor="at", lookback=0), target=table()).run()

    run([1])
    run([1, 3], "slow")
    with pytest.raises(RunFailed, match="Transaction slow"):
        run([1, 3, 4, 5, 6], "slow")
    run([1, 2, 3, 4, 5, 6])
    assert sorted(ids()) == list("123456")


@on("sqlite", "duck", "postgres", "mysql")
def test_a_late_row_loads_from_a_table_that_leaves_out_old_rows_itself(database):
    database.sql("CREATE TABLE src (id INTEGER)")
    job = Pipeline(
        source=Table(database.url, "src", cursor="id"),
        target=Table(database.url, "dst", mode="append"),
    )
    for rows in ("(1), (5), (6)", "(7)", "(2), (8)", "(9)"):
        database.sql(f"INSERT INTO src VALUES {rows}")
        job.run()
    assert [n for (n,) in database.sql("SELECT id FROM dst ORDER BY id")] == [1, 2, 5, 6, 7, 8, 9]


def test_a_longer_lookback_repeats_no_append():
    load("a,1 b,10", cursor="at")
    load("a,1 b,10 c,11", cursor="at", lookback=100)
    assert ids() == "abc"


def test_a_row_can_change_back_under_an_upsert():
    for value in "xyx":
        source = Rows([{"id": "a", "v": value, "at": 1}], cursor="at")
        Pipeline(source=source, target=table(mode="upsert", key="id")).run()
        assert query("out.db", "SELECT v FROM t") == [(value,)]


def test_empty_unreadable_and_future_values_do_not_mislead_the_cursor():
    text = "a,2024-01-01 b, c,soon d,9999-01-01"
    for more in ("", " e,2024-01-02", " f,2024-01-03 g,", ""):
        load(text := text + more, cursor="at")
    assert ids() == "abcdefg"


@pytest.mark.parametrize(
    ("values", "cursor"),
    [
        ([2**62, 2**62 + 1], "at"),
        ([0.5, 1], "at"),
        ([0.1 + 0.2, 1e15], "at"),
        ([Decimal("1.10"), Decimal("1.2")], "at"),
        ([date(2024, 1, 1), date(2024, 1, 2)], "at"),
        ([datetime(2024, 1, 1, tzinfo=UTC), datetime(2024, 1, 1, 0, 0, 0, 1, UTC)], "at"),
        (["2024-01-01T12:00:00+05:00", "2024-01-01T08:00:00Z"], "AT"),
        (["2024-01-01T08:00:00.123456789Z", "2024-01-01T08:00:00.223456789Z"], "at"),
        (["31/01/2024", "01/02/2024"], DateColumn("at", date_format="%d/%m/%Y")),
        (["01HA", "01HB"], Column("at")),
    ],
)
def test_values_are_ordered_by_what_they_mean(values, cursor):
    records = [{"id": name, "at": value} for name, value in zip("ab", values, strict=True)]
    taken = [
        Pipeline(source=Rows(some, cursor=cursor), target=table()).run().manifest.rows_read
        for some in (records[:1], records, records)
    ]
    assert taken == [1, 1, 0]


@pytest.mark.parametrize(
    ("text", "options", "advice"),
    [
        ("a,03/04/2024", {"cursor": "at"}, "format"),
        ("a,x1", {"cursor": "at"}, "not a number, date or time"),
        ("a,1", {"cursor": "att"}, "Did you mean 'at'"),
        ("a,1", {"cursor": "at", "lookback": "1d"}, "lookback cannot be"),
        ("a,1 b,1 c,1", {"cursor": "at"}, "finer column"),
        ("a,1", {"cursor": "at", "target": table(mode="replace")}, "only a part"),
        ("a,1", {"cursor": "at", "target": table(mode="sync", key="id")}, "only a part"),
    ],
)
def test_a_cursor_that_cannot_work_is_refused(text, options, advice, monkeypatch):
    monkeypatch.setattr(clearwell.engine.feeds.watermark, "MOST_REMEMBERED", 2)
    with pytest.raises((RunFailed, DefinitionError), match=advice):
        load(text, **options)


@settings(max_examples=12)
@given(st.lists(st.lists(st.tuples(st.sampled_from("ab"), st.integers(-3, 2)), max_size=4)))
def test_every_row_within_the_lookback_lands_exactly_once(days):
    shutil.rmtree(".clearwell", ignore_errors=True)
    Path("out.db").unlink(missing_ok=True)
    records = [{"id": "a", "at": 0}]
    for arrivals in [[], *days[:4]]:
        last = max(record["at"] for record in records)
        records += [{"id": name, "at": last + step} for name, step in arrivals]
        Pipeline(source=Rows(records[::-1], cursor="at", lookback=3), target=table()).run()
    assert sorted(query("out.db", "SELECT id, at FROM t")) == sorted(
        (record["id"], record["at"]) for record in records
    )


@on("sqlite", "duck", "postgres", "mysql")
def test_the_cursor_lives_and_dies_with_the_table(database):
    database.sql("CREATE TABLE src (id INTEGER, seen TIMESTAMP NULL)")
    job = Pipeline(
        source=Table(database.url, "src", cursor="seen"),
        target=Table(database.url, "dst", mode="append"),
    )
    for rows in ("(1, '2024-01-01 10:00:00'), (2, NULL)", "(3, '2024-01-01 10:00:00'), (4, NULL)"):
        database.sql(f"INSERT INTO src VALUES {rows}")
        job.run()
        shutil.rmtree(".clearwell")
    assert database.sql("SELECT id FROM dst ORDER BY id") == [(1,), (2,), (3,), (4,)]
    database.sql("DROP TABLE dst")
    assert job.run().manifest.rows_read == 4


def test_a_failed_run_or_a_dry_one_does_not_move_the_cursor_and_repeats_nothing_of_a_later():
    load("a,1", cursor="at")
    write("in.csv", "id,at\na,1\nz,9\n")
    Pipeline(source=File("in.csv", cursor="at"), target=table()).run(dry_run=True)
    with pytest.raises(RunFailed):
        load("a,1 b,2", table(kind=Flaky), "stale", cursor="at")
    load("a,1 b,2 c,3", run_id="later", cursor="at")
    load("a,1 b,2 c,3", run_id="stale", cursor="at")
    assert ids() == "abc"


@pytest.mark.parametrize("options", [{"cursor": "at"}, {"skip_unchanged": True}])
def test_a_target_that_fell_behind_catches_up_alone(options):
    with pytest.raises(RunFailed):
        load("a,1 b,2", [table(), table("u", Flaky)], "first", **options)
    load("a,1 b,2", [table(), table("u")], "second", **options)
    assert (ids(), ids("u")) == ("ab", "ab")


def test_targets_that_have_drifted_apart_never_double_an_append():
    targets = [table(), table("u")]
    with pytest.raises(RunFailed):
        load("a,1", [table(), table("u", Flaky)], "first", cursor="at")
    load("a,1 b,2", targets, "second", cursor="at")
    load("a,1 b,2", targets, "first", cursor="at")
    load("a,1 b,2", targets, "third", cursor="at")
    assert (ids(), ids("u")) == ("ab", "ab")


def test_a_source_with_variables_says_how_its_cursor_is_kept():
    def run(region, cursor):
        source = File("{region}.csv", cursor=cursor)
        Pipeline(source=source, target=table()).run(variables={"region": region})

    write("eu.csv", "id,at\na,9\n")
    write("us.csv", "id,at\nb,1\n")
    with pytest.raises(DefinitionError, match=r"'per': \['region'\]"):
        run("eu", "at")
    for region in ("eu", "us", "eu", "us"):
        run(region, {"column": "at", "per": "region"})
    assert ids() == "ab"


def test_lineage_and_a_new_empty_column_do_not_make_a_row_new():
    load("a,1", cursor="at", lineage=True)
    write("in.csv", "at,extra,id\n1,,a\n1,x,b\n")
    Pipeline(source=File("in.csv", cursor="at", lineage=True), target=table()).run()
    assert ids() == "ab"


def test_only_the_input_that_was_last_loaded_is_skipped():
    notes = [
        load(text, run_id=str(n), skip_unchanged=True).manifest.notes
        for n, text in enumerate(["a,1", "a,1", "b,2", "a,1"])
    ]
    assert ids() == "aba"
    assert notes == [[], ["Skipped: in.csv is unchanged since run 0."], [], []]


def test_records_in_another_order_are_unchanged():
    records = [{"id": "a"}, {"id": "b"}]
    for some in (records, records[::-1], [*records, *records]):
        Pipeline(source=Rows(some, skip_unchanged=True), target=table()).run()
    assert ids() == "ababab"


def test_skipped_runs_do_not_push_out_the_last_real_one():
    write("in.csv", "id\na\n")
    source = File("in.csv", skip_unchanged=True)
    pipeline = Pipeline(source=source, target="out.csv", keep_runs=1)
    runs = [pipeline.run() for _ in range(3)]
    assert runs[2].manifest.notes
    assert not RunFolder(runs[0].folder.path).manifest.tables["source"].pruned


def test_a_change_in_any_source_is_loaded():
    def run():
        sources = {"main": File("in.csv", skip_unchanged=True), "codes": "codes.csv"}
        phase = Phase("clean", extra_sources=["codes"])
        return Pipeline(source=sources, phases=[phase], target="out.csv").run().manifest.notes

    write("in.csv", "id\na\n")
    write("codes.csv", "code\n1\n")
    assert (bool(run()), bool(run())) == (False, True)
    write("codes.csv", "code\n2\n")
    assert (bool(run()), bool(run())) == (False, True)


def test_a_file_target_is_written_again_if_it_has_gone():
    load("a,1", "out.csv", skip_unchanged=True)
    assert load("a,1", "out.csv", skip_unchanged=True).manifest.notes
    Path("out.csv").unlink()
    load("a,1", "out.csv", skip_unchanged=True)
    assert Path("out.csv").read_text() == "id,at\na,1\n"


@pytest.mark.parametrize("mode", ["upsert", "append"])
def test_a_table_that_is_made_again_with_rows_is_reloaded_if_that_doubles_none(postgres, mode):
    target = Table(postgres.url, "t", mode=mode, key="id" if mode == "upsert" else None)
    load("a,1 b,2", target, cursor="at")
    postgres.sql("DROP TABLE t", "CREATE TABLE t (id TEXT, at TEXT)")
    postgres.sql("INSERT INTO t VALUES ('a', '1')")
    load("a,1 b,2 c,3", target, cursor="at")
    assert load("a,1 b,2 c,3", target, cursor="at").manifest.rows_read == 0
    loaded = "".join(id for (id,) in postgres.sql("SELECT id FROM t ORDER BY id"))
    assert loaded == ("abc" if mode == "upsert" else "ac")
