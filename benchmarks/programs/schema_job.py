"""A blotter through a marshmallow schema. Arguments: `clearwell` or `bare`, and the CSV file.

The bare loop only reads and loads. Clearwell also keeps its checkpoints and writes the result.
"""

import csv
import sys
from datetime import datetime
from pathlib import Path

from marshmallow import Schema, ValidationError, fields, post_load, pre_load

way, path = sys.argv[1:]
if way == "clearwell":
    from clearwell import fluent


class Report(fluent.BaseSchema if way == "clearwell" else Schema):
    report_name = fields.String()
    ccr = fields.Integer()
    section = fields.String()
    description = fields.String()
    arrest_date = fields.DateTime(format="%m/%d/%Y", load_only=True)
    arrest_time = fields.DateTime(format="%H:%M")
    address = fields.String(allow_none=True)
    neighborhood = fields.String(allow_none=True)
    zone = fields.Integer(allow_none=True)
    age = fields.Integer(allow_none=True)
    gender = fields.String(allow_none=True)

    @pre_load
    def forget_unknown_zone(self, report, **kwargs):
        if report["zone"].lower() == "n/a":
            report["zone"] = None
        return report

    @post_load
    def put_date_with_time(self, report, **kwargs):
        day, time = report["arrest_date"], report["arrest_time"].time()
        report["arrest_time"] = str(datetime.combine(day, time))
        return report


if way == "clearwell":
    pipeline = fluent.Pipeline("blotter", error_policy="drop_row")
    pipeline.connect(fluent.FileConnector, path).extract(fluent.CSVExtractor).schema(Report)
    pipeline.load("ours.parquet").run()
else:
    schema, count, zones = Report(), 0, 0
    with open(path, newline="") as file:
        for row in csv.DictReader(file):
            try:
                report = schema.load({name: cell or None for name, cell in row.items()})
            except ValidationError:
                continue
            count, zones = count + 1, zones + (report["zone"] or 0)
    Path("bare.txt").write_text(f"{count} {zones}")
