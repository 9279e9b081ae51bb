"""The trips through typed columns and steps of three weights. `CLEARWELL_STEPS` picks them."""

import difflib
import hashlib
import hmac
import math
import os

from trips_columns import FLOATS, INTEGERS, TEXTS, TIMES

import clearwell as cw

KEY = b"benchmark"
FARES = ["standard rate", "airport flat rate", "negotiated fare", "group ride"]
SPELLINGS = {1: "standrd rate", 2: "airport flat", 3: "negociated", 4: "group-ride", 5: "std rate"}


@cw.row_step
def pseudonym(row):
    trip = f"{row['vendor_id']}/{row['pickup']}/{row['pickup_zone']}"
    row["trip"] = hmac.new(KEY, trip.encode(), hashlib.sha256).hexdigest()[:16]
    return row


@cw.row_step
def log_fare(row):
    if row["fare_amount"] <= 0.5:
        raise cw.DropRowException("the fare is too small")
    row["log_fare"] = math.log(row["fare_amount"])
    return row


@cw.row_step
def nearest_fare(row):
    written = f"{SPELLINGS[row['rate_code']]} {row['dropoff_zone']}"
    row["fare"] = next(iter(difflib.get_close_matches(written, FARES, n=1)), None)
    return row


STEPS = {"none": [], "light": [pseudonym, log_fare], "heavy": [pseudonym, log_fare, nearest_fare]}
columns = [
    *map(cw.IntColumn, INTEGERS),
    *map(cw.FloatColumn, FLOATS),
    *map(cw.DateTimeColumn, TIMES),
    *map(cw.Column, TEXTS),
]
clean = cw.Phase("clean", STEPS[os.environ["CLEARWELL_STEPS"]], columns, error_policy="drop_row")
trips = cw.Pipeline("trips", source="trips/*.csv", phases=[clean], target="out.parquet")
