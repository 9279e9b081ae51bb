"""Each kind of step: what it gives, and how it accounts for rows."""

import gc
import sys
from datetime import date, timedelta

import polars as pl
import pytest
from polars import col
from support.running import events, fail, rows, run, write

import clearwell as cw

pytestmark = pytest.mark.usefixtures("any_batch_size")

PEOPLE = "id,name\n1,ann\n2,bob\n3,cy\n4,di\n5,ed\n"
ID = [cw.IntColumn("id")]


flag_all = cw.check(col("id") < 0, on_error="warn")


def test_a_row_step_that_raises_has_its_edits_discarded():
    @cw.row_step
    def shout(row):
        row["name"] = row["name"].upper()
        if row["id"] == 2:
            raise cw.WarningException("too loud")
        if row["id"] == 3:
            raise cw.DropRowException("gone")
        return row

    result = run(PEOPLE, shout, columns=ID)
    assert result.table()["name"].to_list() == ["ANN", "bob", "DI", "ED"]
    assert events(result, "kind", "line", "message") == [
        ("warning", 3, "too loud"),
        ("dropped", 4, "gone"),
    ]


def test_a_fault_in_a_step_shows_the_line_of_code_and_the_row():
    @cw.row_step
    def invert(row):
        row["inverse"] = 1 / (row["id"] - 4)
        return row

    ((line, value, message),) = events(
        fail(PEOPLE, invert, columns=ID).run, "line", "value", "message"
    )
    assert (line, value) == (5, '{"id":4,"name":"di"}')
    assert message.startswith("ZeroDivisionError: division by zero (test_steps.py:")
    assert 'row["inverse"] = 1 / (row["id"] - 4)' in message


def test_returning_none_is_a_mistake_under_any_policy():
    with pytest.raises(cw.DefinitionError, match="returned None"):
        run(PEOPLE, cw.row_step(lambda row: None), error_policy="drop_row")


def test_types_and_keys_that_appear_late_lose_nothing():
    @cw.row_step
    def late(row):
        return {"id": 4.5, "new": {"a": 1}} if row["id"] == 5 else row

    seen = []
    run(PEOPLE, late, cw.row_step(lambda row: seen.append(dict(row)) or row), columns=ID)
    assert seen[0] == {"id": 1.0, "name": "ann", "new": None}
    assert seen[-1] == {"id": 4.5, "name": None, "new": {"a": 1}}


def test_python_steps_do_not_interleave():
    calls = []
    first = cw.row_step(lambda row: calls.append("first") or row)
    second = cw.row_step(lambda row: calls.append("second") or row)
    run(PEOPLE, first, second)
    assert calls == ["first"] * 5 + ["second"] * 5


def test_a_batch_step_keeps_lines_and_accounts_for_what_it_removes_and_adds():
    @cw.batch_step
    def rework(batch, context):
        context.add_dropped_row("rework", batch[0], "first")
        return [*reversed(batch[2:]), {"id": 9, "name": "new"}]

    result = run(PEOPLE, rework, flag_all, columns=ID)
    assert result.table()["id"].to_list() == [5, 4, 3, 9]
    assert events(result, "kind", "line") == [
        ("dropped", 2),
        ("filtered", 3),
        *[("warning", line) for line in (6, 5, 4, None)],
    ]


@pytest.mark.parametrize("pass_row_nums", [False, True])
def test_pandas_keeps_lines_big_integers_and_dates(pass_row_nums):
    @cw.dataframe_step(pass_row_nums=pass_row_nums)
    def recent(frame):
        return frame[frame["day"].dt.year > 2000]

    columns = [*ID, cw.DateColumn("day")]
    result = run(
        "id,day\n1,1999-01-01\n9007199254740993,2024-01-01\n,2024-01-02\n", recent, columns=columns
    )
    assert rows(result) == [
        {"id": 9007199254740993, "day": date(2024, 1, 1)},
        {"id": None, "day": date(2024, 1, 2)},
    ]
    assert events(result, "kind", "line") == [("filtered", 2)]


@pytest.mark.parametrize(
    "make",
    [
        lambda key: cw.frame_step(lambda frame: frame.filter(col("id") > 3), key=key),
        lambda key: cw.sql("SELECT * FROM self WHERE id > 3", key=key),
    ],
)
def test_frame_and_sql_steps_renumber_unless_they_have_a_key(make):
    keyed = run(PEOPLE, make("id"), flag_all, columns=ID)
    assert [line for (line,) in events(keyed, "line")] == [2, 3, 4, 5, 6]
    renumbered = run(PEOPLE, make(None), columns=ID)
    assert rows(renumbered) == rows(keyed) == [{"id": 4, "name": "di"}, {"id": 5, "name": "ed"}]
    assert "3 filtered" in renumbered.summary()
    assert "renumbered" in renumbered.summary()


def test_an_expression_across_rows_sees_the_whole_table():
    result = run(PEOPLE, cw.derive(off=col("id") - col("id").mean(), n=pl.len(), one=1), columns=ID)
    assert result.table().select("off", "n", "one").rows() == [(x - 3.0, 5, 1) for x in range(1, 6)]


def test_a_row_on_which_an_expression_fails_is_an_event():
    result = run("n\n1\nx\n3\n", cw.derive(n=col("n").cast(pl.Int64)), error_policy="drop_row")
    assert result.table()["n"].to_list() == [1, 3]
    assert events(result, "kind", "line") == [("dropped", 3)]


def test_a_check_on_the_table_fails_the_run():
    assert "too few" in str(fail(PEOPLE, cw.check(pl.len() > 5, "too few")))


def test_the_last_duplicate_wins_and_is_named():
    result = run("k,v\na,1\nb,2\na,3\n,4\n,5\n", cw.drop_duplicate_rows("k"), cw.sort_by("k"))
    assert result.table().rows() == [("a", "3"), ("b", "2"), (None, "5")]
    assert events(result, "line", "message")[0] == (2, "is a duplicate of line 4, which was kept")


def test_check_unique_names_the_earlier_line():
    failure = fail("k,v\nA,1\n,2\n,3\n a,4\n", cw.check_unique("k", ignore_case=True))
    assert events(failure.run) == [("error", 5, "k", " a", "is not unique: line 2 has it too")]


def test_flattening_keeps_a_column_only_for_values_that_are_not_objects():
    records = [{"a": {"b": {"c": 1}}, "m": {"x": 1}}, {"a": None, "m": "text"}, {"a": {"d": [1]}}]
    assert rows(run(records, cw.flatten_all)) == [
        {"a__b__c": 1, "a__d": None, "m": None, "m__x": 1},
        {"a__b__c": None, "a__d": None, "m": "text", "m__x": None},
        {"a__b__c": None, "a__d": "[1]", "m": None, "m__x": None},
    ]


def join(zones, **options):
    step = cw.lookup("zones", on={"id": "zone"}, **options)
    sources = {"people": write("people.csv", PEOPLE), "zones": write("zones.csv", zones)}
    return cw.Pipeline(source=sources, phases=[cw.Phase("join", [step], ID)]).run()


def test_a_lookup_reports_unmatched_rows():
    result = join("zone,town\n1,X\n2,Y\n2,Y\n4,Z\n5,Z\n", on_error="drop_row")
    assert result.table()["town"].to_list() == ["X", "Y", "Z", "Z"]
    assert events(result) == [("dropped", 4, "id", "3", "is not in zones")]


def test_a_lookup_multiplies_rows_only_when_asked():
    zones = "zone,town\n1,X\n1,Y\n"
    with pytest.raises(cw.RunFailed, match=r"zones\.csv line 2 and zones\.csv line 3"):
        join(zones, on_error="warn")
    assert join(zones, on_error="warn", many=True).table()["town"].to_list()[:3] == ["X", "Y", None]


def test_extras_flow_between_phases():
    @cw.row_step(extra_sources=["towns"], extra_outputs=["seen"])
    def note(row, towns, seen):
        seen[row["name"]] = towns.get(row["id"])
        return row

    @cw.row_step(extra_sources=["seen"])
    def use(row, seen):
        return {"town": seen[row["name"]]}

    first = cw.Phase(
        "first",
        [note],
        extra_sources=[cw.ExtraMapping("towns")],
        extra_outputs=[cw.ExtraMapping("seen")],
    )
    pipeline = cw.Pipeline(
        source=write("in.csv", PEOPLE), phases=[first, cw.Phase("second", [use])]
    )
    pipeline.init_source("towns", write("towns.csv", "key,value\n2,Oslo\n"))
    result = pipeline.run()
    assert result.table()["town"].to_list() == [None, "Oslo", None, None, None]
    assert rows(result, "seen")[1] == {"key": "bob", "value": "Oslo"}


def test_a_column_that_a_step_would_have_added_is_not_missed_when_there_are_no_rows():
    add = cw.row_step(lambda row: row | {"new": 1})
    later = (add, cw.derive(twice=col("new") * 2), cw.sort_by("twice"))
    assert run("id\n", *later).table().height == 0
    assert run(PEOPLE, cw.filter_rows(lambda row: False), *later).table().height == 0
    failure = fail(PEOPLE, cw.row_step(lambda row: row | {"new": 1 / 0}), *later[1:])
    assert "5 rows in error" in str(failure)


def test_sql_gives_integers_for_sums_and_durations_for_intervals():
    step = cw.sql("SELECT sum(id) AS total, INTERVAL 36 HOUR AS wait FROM self")
    table = run(PEOPLE, step, columns=ID).table()
    assert table.rows() == [(15, timedelta(hours=36))]
    assert table.schema["total"] == pl.Int64


@pytest.mark.parametrize(
    "query",
    [
        "WITH self AS (FROM self WHERE id > 3) SELECT id FROM self",
        "WITH source AS (FROM source WHERE id > '3') SELECT id::INT FROM source",
        "WITH late AS (FROM self WHERE id > 3), self AS (FROM late) SELECT id FROM self",
        "SELECT id FROM self WHERE id > (WITH self AS (SELECT 3) FROM self)",
        "WITH RECURSIVE n AS (SELECT 4 AS id UNION ALL SELECT id + 1 FROM n WHERE id < 5) FROM n",
    ],
)
def test_a_with_clause_hides_a_table_only_where_sql_says_so(query):
    assert run(PEOPLE, cw.sql(query), columns=ID).table().rows() == [(4,), (5,)]


@pytest.mark.parametrize(
    ("define", "advice"),
    [
        (lambda: cw.sort_by([]), "sort_by needs a column"),
        (lambda: cw.check_unique([]), "check_unique needs a column"),
        (lambda: cw.sort_by(["id", "name"], descending=[True]), "for each column"),
        (lambda: cw.sort_by(["id", "name"], descending="no"), "True or False"),
        (lambda: cw.lookup("zones", "id", columns={"a": "c", "b": "c"}), "two columns one name"),
    ],
)
def test_a_step_that_cannot_work_is_refused_when_it_is_defined(define, advice):
    with pytest.raises(cw.DefinitionError, match=advice):
        define()


def test_values_of_several_types_are_not_sorted_as_text():
    assert "have no order" in str(fail([{"a": 10}, {"a": "x"}, {"a": 9}], cw.sort_by("a")))


def test_a_step_that_exits_fails_the_run():
    assert "SystemExit" in str(fail(PEOPLE, cw.row_step(lambda row: sys.exit(0))))


def test_a_run_gives_the_program_its_garbage_collector_back():
    def threshold(records):
        return [{"threshold": gc.get_threshold()[0]}]

    before = gc.get_threshold()
    gc.set_threshold(500)
    try:
        assert rows(run([{"a": 1}], cw.batch_step(threshold)))[0]["threshold"] > 500
        assert gc.get_threshold()[0] == 500
    finally:
        gc.set_threshold(*before)
