from clearwell.blocks import test, transformer


@transformer
def clean(trips, **kwargs):
    trips = trips.drop(columns=["extra", "ehail_fee"]).rename(columns={"vendor_id": "vendor"})
    return trips[(trips["dropoff"].dt.month == 4) & (trips["trip_distance"] > 0.2)]


@test
def has_rows(output, *args):
    assert len(output) > 0
