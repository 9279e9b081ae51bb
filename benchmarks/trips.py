"""The trips job's input: seeded, taxi-shaped rows, some with a word in an integer column."""

from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import cached

_CHUNK = 1_000_000


def trips_file(rows: int, *, bad: float = 0.01, with_id: bool = False) -> Path:
    """A CSV of 20 columns, or 21 with `trip_id`, which is made on first use."""

    def write(path: Path) -> None:
        random = np.random.default_rng(2020)
        with path.open("wb") as file:
            for start in range(0, rows, _CHUNK):
                chunk = _trips(random, min(_CHUNK, rows - start), bad)
                chunk = chunk.with_row_index("trip_id", start + 1) if with_id else chunk
                chunk.write_csv(file, include_header=not start, datetime_format="%F %T")

    return cached(f"trips-{rows}-{bad}{'-id' if with_id else ''}.csv", write)


def changed_trips_file(rows: int) -> Path:
    """The file that has `trip_id`, with a tip in every hundredth row that no row had before."""
    is_changed = pl.col("trip_id").cast(pl.Int64) % 100 == 0
    tip = pl.when(is_changed).then(pl.lit("12.5")).otherwise("tip_amount").alias("tip_amount")
    trips = pl.scan_csv(trips_file(rows, with_id=True), infer_schema=False)
    return cached(f"trips-{rows}-changed.csv", trips.with_columns(tip).sink_csv)


def _trips(random: np.random.Generator, count: int, bad: float) -> pl.DataFrame:
    def money(most: float) -> np.ndarray:
        return np.round(random.random(count) * most, 2)

    pickup = 1_585_699_200 + random.integers(0, 30 * 86_400, count)
    passengers = random.integers(1, 7, count).astype(str)
    return pl.DataFrame(
        {
            "vendor_id": random.integers(1, 3, count),
            "pickup": pl.from_epoch(pl.Series(pickup)),
            "dropoff": pl.from_epoch(pl.Series(pickup + random.integers(60, 3600, count))),
            "store_and_fwd_flag": random.choice(["N", "Y"], count, p=[0.98, 0.02]),
            "rate_code": random.integers(1, 6, count),
            "pickup_zone": random.integers(1, 266, count),
            "dropoff_zone": random.integers(1, 266, count),
            "passenger_count": np.where(random.random(count) < bad, "two", passengers),
            "trip_distance": money(20),
            "fare_amount": money(60),
            "extra": random.choice([0, 0.5, 1], count),
            "mta_tax": random.choice([0, 0.5], count),
            "tip_amount": money(10),
            "tolls_amount": random.choice([0, 6.12], count, p=[0.95, 0.05]),
            "ehail_fee": pl.Series([None], dtype=pl.Float64).new_from_index(0, count),
            "improvement_surcharge": random.choice([0, 0.3], count),
            "total_amount": money(80),
            "payment_type": random.integers(1, 5, count),
            "trip_type": random.integers(1, 3, count),
            "congestion_surcharge": random.choice([0, 2.75], count),
        }
    )
