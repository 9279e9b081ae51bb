"""What each kind of column makes of a cell."""

from datetime import UTC, date, datetime, time
from decimal import Decimal

import pytest
from support.running import events, fail, run

import clearwell as cw

pytestmark = pytest.mark.usefixtures("any_batch_size")


def source(cells):
    return [{"x": cell, "other": 1} for cell in cells]


@pytest.mark.parametrize(
    ("column", "good", "bad"),
    [
        (
            cw.IntColumn("x"),
            {
                "5.0": 5,
                "1e3": 1000,
                " 12 ": 12,
                "NULL": None,
                "12,426": 12426,
                "9007199254740993": 2**53 + 1,
            },
            ["6.7", "two", "9" * 20],
        ),
        (
            cw.FloatColumn("x", min_value=0),
            {".70": 0.7, "1,234.5": 1234.5, "1,250": 1250.0, "": None},
            ["nan", "-5", "1,23,4"],
        ),
        (
            cw.FloatColumn("x", decimal=","),
            {"2523,00": 2523.0, "1.234,5": 1234.5, "1 234,5": 1234.5},
            ["1.5"],
        ),
        (
            cw.DecimalColumn("x"),
            {"1.5": Decimal("1.5"), "1,000.255": Decimal("1000.255"), "7": 7},
            ["x"],
        ),
        (cw.DecimalColumn("x", precision=4, scale=2), {"1.500": Decimal("1.5")}, ["1.255", "100"]),
        (
            cw.FloatColumn("x", symbol="$", accounting=True, null_values="$0"),
            {
                "$1,200.5": 1200.5,
                "-$2": -2,
                "($3)": -3,
                "$ (4)": -4,
                "5-": -5,
                "6 $": 6,
                "$0": None,
            },
            ["€7", "$", "(-8)", "1$2"],
        ),
        (cw.DecimalColumn("x", symbol="%", decimal=","), {"2,5 %": Decimal("2.5")}, ["(3%)"]),
        (cw.BooleanColumn("x"), {"Yes": True, " f ": False}, ["maybe", ""]),
        (
            cw.DateColumn("x"),
            {
                "2024-01-31": date(2024, 1, 31),
                "1 Feb 2024": date(2024, 2, 1),
                "2024-02-02 00:00:00": date(2024, 2, 2),
            },
            ["2024-02-30", "2024-02-02 10:00", "soon"],
        ),
        (
            cw.DateColumn("x", date_format="%m/%d/%y"),
            {"9/24/06": date(2006, 9, 24), "1/1/69": date(1969, 1, 1)},
            ["24/9/06"],
        ),
        (
            cw.DateTimeColumn("x"),
            {
                "NULL": None,
                "": None,
                "None": None,
                "2024-01-01T10:00+02:00": datetime(2024, 1, 1, 8, tzinfo=UTC),
            },
            ["2024-01-01T10:00:60Z"],
        ),
        (
            cw.DateTimeColumn("x", default_tz="Europe/Berlin"),
            {"2024-01-01 10:00:00.5": datetime(2024, 1, 1, 9, 0, 0, 500000, UTC)},
            ["2024-03-31 02:30", "2024-10-27 02:30"],
        ),
        (cw.TimeColumn("x"), {"14:30": time(14, 30), "2:30 PM": time(14, 30)}, ["25:00"]),
        (cw.JsonColumn("x"), {'{"a":1}': '{"a":1}', "null": None}, ["{a"]),
        (
            cw.Column("x", default="?", allowed_values=["NA", "?"]),
            {" NA ": "NA", "": "?"},
            ["None"],
        ),
        (cw.Column("x", fix_value_fn="upper", blank=False), {"a": "A"}, [" ", ""]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_good_cells_are_read_and_bad_ones_reported(column, good, bad):
    result = run(source([*good, *bad]), columns=[column], error_policy="drop_row")
    assert result.table()["x"].to_list() == list(good.values())
    assert [value for (value,) in events(result, "value")] == bad


@pytest.mark.parametrize(
    ("column", "cells", "advice"),
    [
        (cw.FloatColumn("x"), ["1", "2523,00"], 'decimal=","'),
        (cw.FloatColumn("x"), ["1", "1,250"], "reads two ways"),
        (cw.IntColumn("x"), ["1", "12.426"], 'decimal=","'),
        (
            cw.IntColumn("x"),
            ["1", "1.000", "25.000"],
            "decimal=\",\" to IntColumn('x') if the point",
        ),
        (cw.DateColumn("x"), ["2024-01-01", "25/04/2024"], 'Add date_format="%d/%m/%Y" to'),
        (cw.DateTimeColumn("x"), ["2024-01-01 10:00", "2024-01-01 10:00Z"], "default_tz"),
    ],
)
def test_another_convention_stops_the_run_under_any_policy(column, cells, advice):
    failure = fail(source(cells), columns=[column], error_policy="drop_row")
    assert advice in str(failure)
    assert events(failure.run, "line", "value") == [(2, cells[1])]


@pytest.mark.parametrize("proof", ["5.0", "0.000", "1234.000", "1,234"])
@pytest.mark.parametrize("order", [1, -1])
def test_another_cell_can_show_that_a_point_marks_decimals(proof, order):
    result = run(source(["1.000", *["7"] * 5, proof][::order]), columns=[cw.IntColumn("x")])
    assert result.table()["x"].to_list()[::order][0] == 1


def test_a_number_with_a_symbol_or_in_brackets_names_the_option():
    columns = [cw.FloatColumn("x", on_error="drop_row")]
    result = run(source(["1", "2 €", "($3.00)", "4-", "a-"]), columns=columns)
    assert [
        message.partition("; to read it, add ")[2] for (message,) in events(result, "message")
    ] == [
        'symbol="€"',
        'symbol="$" and accounting=True',
        "accounting=True",
        "",
    ]


def test_true_numbers_have_no_convention():
    columns = [cw.IntColumn("x", on_error="drop_row")]
    result = run(source([Decimal("1.000"), Decimal("12.426")]), columns=columns)
    assert result.table()["x"].to_list() == [1]


def test_a_rejected_row_reports_every_column_at_its_physical_line():
    columns = [
        cw.IntColumn("a", on_error="drop_row"),
        cw.IntColumn("b"),
        cw.IntColumn("c", on_error="warn"),
    ]
    result = run('a,b,c,note\n1,2,3,"two\nlines"\n\nx,y,z,\n4,5,z,\n', columns=columns)
    assert events(result, "kind", "line", "column", "value") == [
        ("dropped", 5, "a", "x"),
        ("dropped", 5, "b", "y"),
        ("warning", 5, "c", "z"),
        ("warning", 6, "c", "z"),
    ]
    assert result.table().rows() == [(1, 2, 3, "two\nlines"), (4, 5, None, None)]


def test_a_subclass_can_override_each_stage():
    class Money(cw.FloatColumn):
        def cast(self, value):
            return super().cast(value.removeprefix("$"))

        def fix_value(self, value):
            return abs(super().fix_value(value))

        def check_value(self, value):
            super().check_value(value)
            if value == 13:
                raise self.use_exception("is unlucky")

    column = Money("x", max_value=2000, on_error="drop_row")
    result = run(source(["$-1.5", "$1,234.50", None, "$13", "$3000", "$x"]), columns=[column])
    assert result.table()["x"].to_list() == [1.5, 1234.5, None]
    assert events(result, "message") == [("is unlucky",), ("is above 2000",), ("is not a number",)]


def test_a_plain_column_trims_and_checks_mixed_values():
    column = cw.Column("x", allowed_values=[1, "y"], on_error="drop_row")
    rows = cw.Phase("clean", columns=[column]).run(source([1, "x", " y ", ""]))
    assert [row["x"] for row in rows] == [1, "y", None]


def test_a_whole_float_becomes_exactly_that_integer():
    assert run(source([2.0**60]), columns=[cw.IntColumn("x")]).table()["x"][0] == 2**60
