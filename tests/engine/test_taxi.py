"""The main job on a real file, against an independent reading of it."""

import csv
from collections import Counter

from support.running import SAMPLES, clearwell, needs_samples, query, write

PIPELINE = """
    from polars import col
    import clearwell as cw

    zones = cw.Phase("known_zones", input="zones", columns=[cw.IntColumn("LocationID")])
    trips = cw.Phase(
        "clean",
        input="trips",
        error_policy="drop_row",
        columns=[
            cw.DateTimeColumn("pickup", rename="lpep_pickup_datetime", null=False),
            cw.IntColumn("zone_id", rename="PULocationID"),
            cw.IntColumn("passenger_count", min_value=1),
            cw.FloatColumn("trip_distance"),
            cw.DecimalColumn("total_amount", scale=2, min_value=0),
        ],
        steps=[
            cw.check(col("trip_distance") > 0, "went nowhere"),
            cw.lookup("known_zones", on={"zone_id": "LocationID"}, columns=["Borough"]),
        ],
    )
    sources = {
        "trips": "{taxi}/green_tripdata_2020-04_sample.csv",
        "zones": "{taxi}/taxi_zone_lookup.csv",
    }
    target = cw.Table("sqlite:///taxi.db", "trips")
    taxi = cw.Pipeline(source=sources, phases=[zones, trips], target=target)
"""


def read(name):
    with (SAMPLES / "taxi" / name).open(newline="") as file:
        return list(csv.DictReader(file))


@needs_samples
def test_trips_are_typed_checked_joined_and_loaded():
    borough = {zone["LocationID"]: zone["Borough"] for zone in read("taxi_zone_lookup.csv")}
    trips = read("green_tripdata_2020-04_sample.csv")
    good = [
        trip
        for trip in trips
        if trip["passenger_count"] != "0"
        and float(trip["total_amount"]) >= 0
        and float(trip["trip_distance"]) > 0
    ]
    summary = clearwell(
        "run", write("taxi.py", PIPELINE), "--var", f"taxi={SAMPLES / 'taxi'}"
    ).stdout
    assert f"{len(good)} kept, {len(trips) - len(good)} dropped" in summary
    counts = dict(query("taxi.db", "SELECT Borough, count(*) FROM trips GROUP BY 1"))
    assert counts == Counter(borough[trip["PULocationID"]] for trip in good)
