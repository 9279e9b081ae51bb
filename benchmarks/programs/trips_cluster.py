"""The trips from many files, for a cluster. `TRIPS_SOURCE` and `TRIPS_TARGET` give its ends."""

import os

from polars import col
from trips_columns import FLOATS, INTEGERS, TEXTS, TIMES

import clearwell as cw


@cw.row_step
def tip_share(row):
    if row["fare_amount"] <= 0.5:
        raise cw.DropRowException("the fare is too small")
    row["tip_share"] = row["tip_amount"] / row["fare_amount"]
    return row


kind, _, place = os.environ["TRIPS_TARGET"].partition(" ")
target = {
    "parquet": lambda: cw.File(place, partition_by="payment_type"),
    "delta": lambda: cw.Delta(place, mode="replace"),
    "postgres": lambda: cw.Table(place, "trips", mode="replace"),
}[kind]()
columns = [
    *map(cw.IntColumn, INTEGERS),
    *map(cw.FloatColumn, FLOATS),
    *map(cw.DateTimeColumn, TIMES),
    *map(cw.Column, TEXTS),
]
steps = [cw.derive(before_tip=col("total_amount") - col("tip_amount")), tip_share]
clean = cw.Phase("clean", steps, columns, error_policy="drop_row")
trips = cw.Pipeline("trips", source=os.environ["TRIPS_SOURCE"], phases=[clean], target=target)
