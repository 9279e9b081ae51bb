"""Writes three months of made-up trips into a folder. Each has two that belong to another year."""

import csv
import gzip
import random
import sys
from datetime import datetime, timedelta
from pathlib import Path

TRIPS = 500
HEADER = (
    "VendorID,lpep_pickup_datetime,lpep_dropoff_datetime,PULocationID,DOLocationID,"
    "passenger_count,trip_distance,fare_amount,extra,ehail_fee"
)


def trips(month):
    chance = random.Random(month)
    for number in range(TRIPS):
        start = datetime(2009 if number in (7, 70) else 2024, month, 1)
        start += timedelta(minutes=chance.randrange(28 * 24 * 60))
        miles = round(chance.uniform(0.3, 12), 2)
        end = start + timedelta(minutes=round(4 * miles))
        zones = chance.sample(range(1, 264), 2)
        riders = chance.choice([1, 1, 2, 4, None])
        yield (
            chance.choice([1, 2]),
            start,
            end,
            *zones,
            riders,
            miles,
            3 + round(3 * miles),
            1,
            None,
        )


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(exist_ok=True)
    for month in (1, 2, 3):
        with gzip.open(folder / f"green_tripdata_2024-{month:02}.csv.gz", "wt", newline="") as file:
            csv.writer(file).writerows([HEADER.split(","), *trips(month)])
