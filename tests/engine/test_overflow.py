"""Arithmetic in an expression gives the right number, or an event for its row."""

import functools
import operator
import random
import threading
from datetime import date, datetime
from decimal import Decimal, localcontext

import polars as pl
import pytest
from polars import col
from support.running import events, fail, run

from clearwell import check, derive, filter_rows

ROWS = pl.DataFrame(
    {"a": [2, 2**62, None], "narrow": [3, 30_000_000, 1], "count": [5, 0, 1]},
    schema_overrides={"narrow": pl.Int32, "count": pl.UInt32},
)


@pytest.mark.parametrize(
    "step",
    [
        derive(b=col("a") * 4),
        derive(b=col("a") + col("a"), c=col("narrow")),
        derive(b=col("a") ** 2),
        derive(b=col("narrow") * 10**12 / 3),
        derive(b=col("a").cast(pl.Int128) * col("a") * col("a")),
        derive(b=(col("a") * 4).fill_null(0).cast(str)),
        derive(pl.all() * 4),
        derive(b=pl.sql_expr("CASE WHEN a > 0 THEN a * 4 END")),
        check(col("a") * 2 > 0),
        filter_rows(col("narrow") * 10**12 > 0),
    ],
    ids=lambda step: step.name,
)
def test_the_row_falls_under_the_policy(step):
    result = run(ROWS, step, error_policy="drop_row")
    ((kind, line, message),) = events(result, "kind", "line", "message")
    assert (kind, line, result.table().height) == ("dropped", 2, 2)
    assert "overflows the integers" in message


SHARES = pl.DataFrame({"a": [7, 7, None, 7], "b": [2, 0, 0, None]})


@pytest.mark.parametrize(
    "share",
    [
        col("a") // col("b"),
        col("a") % col("b") + 2,
        col("a").cast(pl.UInt8) // col("b").cast(pl.UInt8),
    ],
)
def test_an_integer_divided_by_zero_is_a_bad_row(share):
    result = run(SHARES, derive(share=share), error_policy="drop_row")
    assert result.table()["share"].to_list() == [3, None, None]
    ((line, message),) = events(result, "line", "message")
    assert (line, "divided by zero" in message) == (2, True)


@pytest.mark.parametrize(
    "share",
    [
        pl.when(col("b") != 0).then(col("a") // col("b")).otherwise(-1),
        pl.when(col("b").sum().over("b") != 0)
        .then(col("a") // col("b").sum().over("b"))
        .otherwise(-1),
        (col("a") // col("b")).fill_null(-1),
        pl.sql_expr("COALESCE(a // b, -1)"),
        pl.sql_expr("COALESCE(a // NULLIF(b, 0), -1)"),
    ],
)
def test_a_division_that_provides_for_zero_is_left_alone(share):
    assert run(SHARES, derive(share=share)).table()["share"].to_list() == [3, -1, -1, -1]


def test_a_sum_over_the_table_fails_the_run():
    assert "overflows" in str(fail([{"a": 2**62}] * 2, derive(total=col("a").sum())))


@pytest.mark.parametrize(
    "expression",
    [
        col("a") - col("narrow"),
        col("a").cast(pl.Int128) * 4,
        col("a") * 1.5,
        col("narrow") * pl.lit(0.1, pl.Float32),
        (col("a") + 1).hash(),
        (col("a") - 1).cast(pl.Int8, strict=False),
        (col("a") + 1) / col("count"),
        col("narrow") - col("narrow").mean(),
        col("narrow").sum().over("count"),
        pl.when(col("a") < 100).then(col("a") * 4),
        col("a").hash() % 10,
        (col("a") - 1) * float("inf"),
    ],
    ids=str,
)
def test_what_fits_is_left_alone(expression):
    assert run(ROWS, derive(b=expression)).table().equals(ROWS.with_columns(b=expression))


ROW = pl.DataFrame(
    {
        "day": [date(2026, 12, 31)],
        "at": [datetime(2026, 1, 1, 14, 30)],
        "s": ["ab"],
        "x": pl.Series([100], dtype=pl.Int8),
        "y": pl.Series([200], dtype=pl.UInt8),
        "least": pl.Series([-128], dtype=pl.Int8),
        "items": pl.Series([[2**31 - 1, 1]], dtype=pl.List(pl.Int32)),
        "price": [Decimal("1.25")],
        "rate": [Decimal("0.19")],
        "fine": pl.Series([Decimal("1000.5")], dtype=pl.Decimal(38, 18)),
    }
)
DAY, AT = col("day").dt, col("at").dt
RIGHT_NUMBERS = [
    (DAY.year() * 10000 + DAY.month() * 100 + DAY.day(), 20261231),
    (AT.hour() * 60 + AT.minute(), 870),
    (col("s").str.len_chars() - 5, -3),
    (pl.len() - 5, -4),
    (-col("least"), 128),
    (col("least").abs(), 128),
    (col("least") // -1, 128),
    (col("x") ** 3, 10**6),
    (2 ** col("y").clip(0, 40), 2**40),
    (col("x") ** 0.5, 10),
    (pl.lit(2**63, pl.UInt64) / -2, -(2**62)),
    ((col("x") > 0) * col("x") * 2, 200),
    (pl.sum_horizontal("x", "x"), 200),
    (pl.sum_horizontal(col(pl.Int8)) * 100, -2800),
    (pl.cum_sum_horizontal("x", col("x").alias("z")).struct.field("z"), 200),
    (pl.sql_expr("x * x + y"), 10200),
    (col("items").list.sum(), 2**31),
    ((col("items") * 2).list.first(), 2**32 - 2),
    (col("items").list.eval(pl.element() + 1).list.first(), 2**31),
    (col("items").list.agg(pl.element().sum()), 2**31),
    (col("items").list.to_array(2).arr.eval(pl.element() + 1).arr.first(), 2**31),
    (pl.struct("x").struct.with_fields(pl.field("x") * 2).struct.field("x"), 200),
    (col("x").map_elements(lambda x: max(x, 0), pl.Int8) * 2, 200),
    (col("price") * col("rate"), Decimal("0.2375")),
    (col("price") * Decimal("0.195"), Decimal("0.24375")),
    (col("price").dot("rate"), Decimal("0.2375")),
    (col("fine") * col("fine"), Decimal("1001000.25")),
    (col("price") / 3, Decimal("0.416666666666666667")),
    (functools.reduce(operator.add, [col("x")] * 100), 10_000),
]


@pytest.mark.parametrize(("expression", "expected"), RIGHT_NUMBERS)
def test_operands_are_widened(expression, expected):
    result = run(ROW, derive(out=expression))
    assert (result.table()[0, -1], result.events().height) == (expected, 0)


def test_results_have_types_that_suit_a_target():
    step = derive(cents=(col("price") / 3).round(2), bucket=col("s").hash() % 10 + 1)
    assert run(ROW, step).table().dtypes[-2:] == [pl.Decimal(38, 2), pl.Decimal(38, 0)]


def test_running_totals_and_differences_are_widened():
    rows = pl.DataFrame({"n": [2**32 - 1, 1]}, schema={"n": pl.UInt32})
    n = col("n")
    step = derive(a=n.sum(), b=n.cum_sum(), c=n.rolling_sum(2), d=n.diff(), e=(n + 1).product())
    assert run(rows, step).table().row(1) == (1, 2**32, 2**32, 2**32, 2 - 2**32, 2**33)


def test_a_product_with_more_places_than_fit_is_an_event():
    rows = pl.DataFrame({"a": [Decimal("1e-18"), Decimal(2)]})
    result = run(rows, derive(b=col("a") * col("a")), error_policy="drop_row")
    assert (result.table()["b"].to_list(), events(result, "line")) == ([4], [(1,)])


def test_a_warned_row_keeps_its_value_in_the_wider_type():
    result = run(ROWS, derive(narrow=col("narrow") * 10**12), error_policy="warn")
    assert result.table()["narrow"].to_list() == [3 * 10**12, 30_000_000, 10**12]


def test_a_function_that_cannot_be_pickled_still_runs():
    lock = threading.Lock()
    step = derive(b=col("count").map_elements(lambda n: max(n, lock.locked()), pl.Int64) - 1)
    assert run(ROWS, step).table()["b"].to_list() == [4, -1, 0]


INTEGERS = {
    **{f"Int{bits}": (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for bits in (8, 16, 32, 64)},
    **{f"UInt{bits}": (0, 2**bits - 1) for bits in (8, 16, 32, 64)},
}


def random_formula(rng, names, operators, depth):
    """A function that works alike on a dict of expressions and on a dict of Python's numbers."""
    if depth == 0:
        return operator.itemgetter(rng.choice(names))
    left, right = (random_formula(rng, names, operators, rng.randrange(depth)) for _ in range(2))
    apply, constant = rng.choice(operators), rng.choice([None, None, 3, -7, 1000])
    return lambda row: apply(left(row), constant or right(row))


@pytest.mark.parametrize("seed", range(41))
def test_arithmetic_is_pythons_or_an_event(seed):
    rng = random.Random(seed)
    operators = [operator.add, operator.sub, operator.mul, lambda a, _: -a, lambda a, _: abs(a)]
    columns = {}
    for name in rng.sample(sorted(INTEGERS), 3):
        low, high = INTEGERS[name]
        values = [rng.choice([low, high, 1, rng.randint(low, high)]) for _ in range(6)]
        small = [rng.randint(0, 20) for _ in range(4)]
        columns[name] = pl.Series(small + values, dtype=getattr(pl, name))
    if seed % 2:
        for scale in (2, 3):
            values = [Decimal(rng.randint(-999, 999)).scaleb(-scale) for _ in range(10)]
            columns[f"decimal{scale}"] = pl.Series(values, dtype=pl.Decimal(9, scale))
    else:
        operators += [lambda a, _: a**2, lambda a, b: a // (b * 2 + 1), lambda a, _: a % -7]
    rows = pl.DataFrame(columns).with_row_index("position")
    formula = random_formula(rng, list(columns), operators, 3)
    step = derive(out=formula({name: col(name) for name in columns}))
    result = run(rows, step, error_policy="drop_row")
    with localcontext(prec=200):
        for row in result.table().iter_rows(named=True):
            assert row["out"] == formula(row)
    assert result.table()["position"].to_list()[:4] == [0, 1, 2, 3]  # small numbers always fit
    assert result.table().height + result.events().height == rows.height


@pytest.mark.parametrize(
    ("condition", "words"),
    [
        (col("x") < 0, "x < 0"),
        ((col("x") * 2 < col("y")) & col("s").is_null(), "((x * 2) < y) and (s is null)"),
        (col("s").is_in(["a", "b"]), "s is in ['a', 'b']"),
        (col("day") < date(2020, 1, 1), "day < 2020-01-01"),
        (col("x").is_between(1, 5), "x is between 1 and 5"),
        (DAY.weekday() > col("x").sqrt(), "on day, x"),
    ],
    ids=range(6),
)
def test_a_check_with_no_message_words_its_condition(condition, words):
    result = run(ROW, check(condition, on_error="warn"))
    assert events(result, "message") == [(f"fails the check {words}",)]
