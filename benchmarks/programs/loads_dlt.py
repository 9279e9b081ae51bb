"""The trips job in dlt, into a server: fed Arrow, with Parquet and ADBC for PostgreSQL.

loads_dlt.py FILE URL replace|upsert
"""

import sys

import dlt
import polars as pl
from trips_polars import clean

file, url, mode = sys.argv[1:]
merge = {"write_disposition": "merge", "primary_key": "trip_id"}


@dlt.resource(name="trips", **(merge if mode == "upsert" else {"write_disposition": "replace"}))
def trips():
    rows = clean(pl.scan_csv(file, infer_schema=False))
    if mode == "upsert":
        rows = rows.cast({"trip_id": pl.Int64})
    for batch in rows.collect_batches(chunk_size=100_000):
        yield batch.to_arrow()


if url.startswith("postgresql"):
    destination = dlt.destinations.postgres(url)
else:
    destination = dlt.destinations.sqlalchemy(url.replace("mysql:", "mysql+pymysql:"))
pipeline = dlt.pipeline("trips", destination=destination, dataset_name="dlt", pipelines_dir="dlt")
pipeline.run(trips, loader_file_format="parquet")
