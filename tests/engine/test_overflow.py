"""An integer that wraps around in an expression is a fault of its row, and never a result."""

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
        derive(b=col("narrow") * 100),
        derive(b=col("narrow") * 100 / 3),
        derive(b=col("count") - 1),
        derive(b=pl.sql_expr("CASE WHEN a > 0 THEN a * 4 END")),
        check(col("a") * 2 > 0),
        filter_rows(col("narrow") * 100 > 0),
    ],
    ids=lambda step: step.name,
)
def test_the_row_falls_under_the_policy(step):
    result = run(ROWS, step, error_policy="drop_row")
    ((kind, line, message),) = events(result, "kind", "line", "message")
    assert (kind, line, result.table().height) == ("dropped", 2, 2)
    assert "overflows the integers" in message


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
    ],
    ids=str,
)
def test_what_fits_is_left_alone(expression):
    assert run(ROWS, derive(b=expression)).table().equals(ROWS.with_columns(b=expression))
