"""The trips job's columns, by type, for every program that does the job."""

INTEGERS = (
    *("vendor_id", "rate_code", "pickup_zone", "dropoff_zone", "passenger_count"),
    *("payment_type", "trip_type"),
)
FLOATS = (
    *("trip_distance", "fare_amount", "extra", "mta_tax", "tip_amount", "tolls_amount"),
    *("ehail_fee", "improvement_surcharge", "total_amount", "congestion_surcharge"),
)
TIMES = ("pickup", "dropoff")
TEXTS = ("store_and_fwd_flag",)
