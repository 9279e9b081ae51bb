import pandas as pd

from clearwell.blocks import ConfigFileLoader, data_loader, test


@data_loader
def load_trips(year, month):
    site = ConfigFileLoader()["TRIPS_URL"]
    return pd.read_csv(
        f"{site}/green_tripdata_{int(year)}-{int(month):02}.csv.gz",
        dtype={"VendorID": "Int64", "passenger_count": "Int64"},
        parse_dates=["lpep_pickup_datetime", "lpep_dropoff_datetime"],
    )


@test
def has_trips(output):
    assert len(output) > 0, "the month's file has no trips"
