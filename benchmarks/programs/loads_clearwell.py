"""The trips job as a replace, and as an upsert on `trip_id`."""

import trips_clearwell as job

import clearwell as cw

keyed = cw.Phase(
    "clean",
    columns=[cw.IntColumn("trip_id"), *job.columns],
    steps=job.clean.steps,
    error_policy="drop_row",
)
replace = cw.Pipeline("replace", source="{file}", phases=[job.clean], target=job.trips.target)
upsert = cw.Pipeline(
    "upsert", source="{file}", phases=[keyed], target=cw.Table("{url}", "trips", key="trip_id")
)
