"""The trips job into a CKAN resource."""

from trips_clearwell import clean

import clearwell as cw

target = cw.Ckan("{url}", "{package}", "trips", mode="replace")
trips = cw.Pipeline("trips", source="{file}", phases=[clean], target=target)
