from clearwell.blocks import ActionType, BaseAction, build_transformer_action, test, transformer

NAMES = {
    "VendorID": "vendor_id",
    "lpep_pickup_datetime": "picked_up",
    "lpep_dropoff_datetime": "dropped_off",
    "PULocationID": "from_zone",
    "DOLocationID": "to_zone",
}


@transformer
def clean_trips(trips, year, month):
    unused = build_transformer_action(trips, ActionType.REMOVE, ["extra", "ehail_fee"])
    trips = BaseAction(unused).execute(trips).rename(columns=NAMES)
    # A meter with a wrong clock puts a trip in the file of another month.
    started = trips["picked_up"].dt
    return trips[(started.year == int(year)) & (started.month == int(month))]


@test
def ends_follow_starts(output):
    assert (output["dropped_off"] >= output["picked_up"]).all(), "a trip ends before it starts"
