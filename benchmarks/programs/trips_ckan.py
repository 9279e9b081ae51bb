"""The trips job into a CKAN resource."""

from trips_clearwell import clean

from clearwell import Pipeline
from clearwell.connectors.ckan import Ckan

target = Ckan("{url}", "{package}", "trips", mode="replace")
trips = Pipeline("trips", source="{file}", phases=[clean], target=target)
