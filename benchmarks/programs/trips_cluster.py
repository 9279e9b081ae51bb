"""The trips from many files, for a cluster. `TRIPS_*` variables give its ends and its weight."""

import difflib
import os

from polars import col
from trips_columns import FLOATS, INTEGERS, TEXTS, TIMES

import clearwell as cw

FARES = ["standard rate", "airport flat rate", "negotiated fare", "group ride"]
SPELLINGS = {1: "standrd rate", 2: "airport flat", 3: "negociated", 4: "group-ride", 5: "std rate"}


@cw.row_step
def tip_share(row):
    if row["fare_amount"] <= 0.5:
        raise cw.DropRowException("the fare is too small")
    row["tip_share"] = row["tip_amount"] / row["fare_amount"]
    return row


@cw.row_step
@cw.stateless
def nearest_fare(row):
    written = f"{SPELLINGS[row['rate_code']]} {row['dropoff_zone']} {row['total_amount']}"
    row["fare"] = next(iter(difflib.get_close_matches(written, FARES, n=1)), None)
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
steps += [nearest_fare] if os.environ.get("TRIPS_FUZZY") else []
clean = cw.Phase("clean", steps, columns, error_policy="drop_row")
trips = cw.Pipeline("trips", source=os.environ["TRIPS_SOURCE"], phases=[clean], target=target)
