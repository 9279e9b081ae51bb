"""The trips job into CKAN, as a plain client does it: read, convert, and post chunks of 250."""

import csv
import os
import sys

import httpx

file, url, package = sys.argv[1:]
WHOLE = "vendor_id rate_code pickup_zone dropoff_zone passenger_count payment_type trip_type"
TYPES = {"pickup": "timestamp", "dropoff": "timestamp", "store_and_fwd_flag": "text"}
TYPES |= dict.fromkeys(WHOLE.split(), "int8")
client = httpx.Client(headers={"Authorization": os.environ["CKAN_API_KEY"]}, timeout=60)


def call(action, **data):
    return (
        client.post(f"{url}/api/3/action/{action}", json=data).raise_for_status().json()["result"]
    )


with open(file, newline="") as opened:
    reader = csv.DictReader(opened)
    types = {name: TYPES.get(name, "float8") for name in reader.fieldnames}
    readers = {name: {"int8": int, "float8": float}.get(kind, str) for name, kind in types.items()}
    records = []
    for row in reader:
        try:
            record = {name: readers[name](cell) if cell else None for name, cell in row.items()}
        except ValueError:
            continue
        records.append(record | {"before_tip": record["total_amount"] - record["tip_amount"]})

fields = [{"id": name, "type": kind} for name, kind in (types | {"before_tip": "float8"}).items()]
made = call("datastore_create", resource={"package_id": package, "name": "trips"}, fields=fields)
for start in range(0, len(records), 250):
    chunk = records[start : start + 250]
    call("datastore_upsert", resource_id=made["resource_id"], records=chunk, method="insert")
