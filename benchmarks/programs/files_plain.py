"""A file to Parquet with the library that Clearwell reads it with, and no checks or lines.

files_plain.py PATH OUT
"""

import sys

import polars as pl

path, out = sys.argv[1:]

if path.endswith(".xlsx"):
    from python_calamine import load_workbook

    sheet = load_workbook(path).get_sheet_by_index(0, load_merged_cells=False)
    header, *rows = sheet.to_python(empty_as_none=True)
    columns = zip(header, zip(*rows, strict=True), strict=True)
    frame = pl.DataFrame([pl.Series(name, cells) for name, cells in columns])
elif path.endswith(".jsonl"):
    frame = pl.read_ndjson(path)
else:
    frame = pl.read_csv(path, infer_schema=False)
frame.write_parquet(out)
