"""The trips job: type every column, set bad rows aside, add a column, and replace a table."""

from polars import col
from trips_columns import FLOATS, INTEGERS, TEXTS, TIMES

import clearwell as cw

columns = [
    *map(cw.IntColumn, INTEGERS),
    *map(cw.FloatColumn, FLOATS),
    *map(cw.DateTimeColumn, TIMES),
    *map(cw.Column, TEXTS),
]
clean = cw.Phase(
    "clean",
    columns=columns,
    steps=[cw.derive(before_tip=col("total_amount") - col("tip_amount"))],
    error_policy="drop_row",
)
trips = cw.Pipeline(
    "trips", source="{file}", phases=[clean], target=cw.Table("{url}", "trips", mode="replace")
)
