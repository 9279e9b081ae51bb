"""`clearwell load` in dlt, at its fastest: it is handed Arrow, and infers no types of its own.

load_dlt.py csv|postgres SOURCE OUT
"""

import sys

import dlt

kind, source, out = sys.argv[1:]


@dlt.resource(name="trips", write_disposition="replace")
def trips():
    if kind == "csv":
        import polars as pl

        rows = pl.scan_csv(source, try_parse_dates=True)
        for batch in rows.collect_batches(chunk_size=100_000):
            yield batch.to_arrow()
    else:
        from adbc_driver_postgresql import dbapi

        with dbapi.connect(source) as connection, connection.cursor() as cursor:
            cursor.execute("SELECT * FROM trips")
            yield from cursor.fetch_record_batch()


destination = dlt.destinations.duckdb(out)
dlt.pipeline("trips", destination=destination, dataset_name="main", pipelines_dir="dlt").run(trips)
