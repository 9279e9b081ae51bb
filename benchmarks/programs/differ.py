"""Diffs two CSV files as HTML, with the `IndexedTableDiffer` of the library that is named."""

import csv
import importlib
import json
import sys
from pathlib import Path

library, *files = sys.argv[1:]
differ_class = importlib.import_module(library).IndexedTableDiffer
tables = []
for name in files:
    with open(name, newline="") as file:
        tables.append(list(csv.DictReader(file)))
differ = differ_class(*tables, "trip_id")
Path(f"{library}.html").write_text(differ.html())
Path(f"{library}.json").write_text(json.dumps(differ.counters))
