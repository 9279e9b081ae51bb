"""The trips through typed columns and three row steps, saved as CSV. One text for both libraries.

Usage: row_steps.py phaser|clearwell STEPS FILE, where STEPS is a key of `WAYS`.
"""

import sys
from collections import Counter
from importlib import import_module
from pathlib import Path

from trips_columns import FLOATS, INTEGERS, TEXTS, TIMES

library, way, file = sys.argv[1:]
lib = import_module(library)

PAYMENTS = {1: "card", 2: "cash", 3: "no charge"}
CALLS = Counter()


def add_minutes(row):
    minutes = (row["dropoff"] - row["pickup"]).total_seconds() / 60
    if minutes < 2:
        raise lib.DropRowException("the trip took under two minutes")
    row["minutes"] = round(minutes, 1)
    return row


def add_tip_share(row):
    fare = row["fare_amount"]
    row["tip_share"] = round(row["tip_amount"] / fare, 3) if fare > 0 else None
    return row


def name_codes(row):
    row["payment"] = PAYMENTS.get(row["payment_type"], "other")
    row["forwarded"] = row["store_and_fwd_flag"].strip().upper() == "Y"
    return row


# The same three, each with a side effect that keeps it in Python.


def counted_minutes(row):
    CALLS["minutes"] += 1
    minutes = (row["dropoff"] - row["pickup"]).total_seconds() / 60
    if minutes < 2:
        raise lib.DropRowException("the trip took under two minutes")
    row["minutes"] = round(minutes, 1)
    return row


def counted_tip_share(row):
    CALLS["tips"] += 1
    fare = row["fare_amount"]
    row["tip_share"] = round(row["tip_amount"] / fare, 3) if fare > 0 else None
    return row


def counted_codes(row):
    CALLS["codes"] += 1
    row["payment"] = PAYMENTS.get(row["payment_type"], "other")
    row["forwarded"] = row["store_and_fwd_flag"].strip().upper() == "Y"
    return row


def accented(row):
    """It is translated, but changing the case of text beyond ASCII sends every row to Python."""
    row["note"] = f"é {row['store_and_fwd_flag']} {row['fare_amount']:.2f}".upper()
    return row


def as_expressions():
    from polars import col, when

    minutes = (col("dropoff") - col("pickup")).dt.total_seconds() / 60
    fare = col("fare_amount")
    return [
        lib.check(minutes >= 2, "the trip took under two minutes", on_error="drop_row"),
        lib.derive(minutes=minutes.round(1)),
        lib.derive(tip_share=when(fare > 0).then((col("tip_amount") / fare).round(3))),
        lib.derive(
            payment=col("payment_type").replace_strict(PAYMENTS, default="other"),
            forwarded=col("store_and_fwd_flag").str.strip_chars().str.to_uppercase() == "Y",
        ),
    ]


WAYS = {
    "plain": lambda: map(lib.row_step, (add_minutes, add_tip_share, name_codes)),
    "counted": lambda: map(lib.row_step, (counted_minutes, counted_tip_share, counted_codes)),
    "accented": lambda: [lib.row_step(accented)],
    "derive": as_expressions,
}
# Without the format, Phaser would guess at each cell, which is much slower.
stamps = {"date_format_code" if library == "phaser" else "datetime_format": "%Y-%m-%d %H:%M:%S"}
columns = [
    *map(lib.IntColumn, INTEGERS),
    *map(lib.FloatColumn, FLOATS),
    *(lib.DateTimeColumn(name, **stamps) for name in TIMES),
    *map(lib.Column, TEXTS),
]
clean = lib.Phase(name="clean", columns=columns, steps=list(WAYS[way]()))
Path("out").mkdir()
lib.Pipeline(source=Path(file), phases=[clean], working_dir=Path("out")).run()
