"""The trips job in dlt, at its fastest: Polars cleans, and hands it Arrow batches.

trips_dlt.py FILE duckdb|sqlite PATH
"""

import sys

import dlt
import polars as pl
from trips_polars import clean

file, database, path = sys.argv[1:]


@dlt.resource(name="trips", write_disposition="replace")
def trips():
    for batch in clean(pl.scan_csv(file, infer_schema=False)).collect_batches(chunk_size=100_000):
        yield batch.to_arrow()


if database == "duckdb":
    destination = dlt.destinations.duckdb(path)
else:
    destination = dlt.destinations.sqlalchemy(f"sqlite:///{path}")
dlt.pipeline("trips", destination=destination, dataset_name="main", pipelines_dir="dlt").run(trips)
