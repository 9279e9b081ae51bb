"""A police blotter, from a URL into CKAN. The reports in blotter.csv are made up.

python -m http.server --bind 127.0.0.1 8000 &
export CKAN_URL=... CKAN_API_KEY=...
clearwell run blotter.py --var url=http://127.0.0.1:8000/blotter.csv --var package=YOUR-DATA-SET
"""

from datetime import datetime

from marshmallow import fields, post_load, pre_load

from clearwell import fluent


class Report(fluent.BaseSchema):
    report_name = fields.String()
    ccr = fields.Integer()
    section = fields.String()
    description = fields.String()
    arrest_date = fields.Date(format="%m/%d/%Y", load_only=True)
    arrest_time = fields.DateTime(format="%H:%M")
    address = fields.String(allow_none=True)
    neighborhood = fields.String(allow_none=True)
    zone = fields.Integer(allow_none=True)
    age = fields.Integer(allow_none=True)
    gender = fields.String(allow_none=True)

    @pre_load
    def forget_unknown_zone(self, report):
        if (report["zone"] or "").upper() == "N/A":
            report["zone"] = None

    @post_load
    def put_date_with_time(self, report):
        report["arrest_time"] = datetime.combine(
            report["arrest_date"], report["arrest_time"].time()
        )


blotter = (
    # A zone such as OSC is no number. Its row is set aside, and `clearwell rejects` shows it.
    fluent.Pipeline("blotter", "Police blotter", error_policy="drop_row")
    .connect(fluent.RemoteFileConnector, "{url}")
    .extract(fluent.CSVExtractor)
    .schema(Report)
    .load(
        fluent.CKANDatastoreLoader,
        package_id="{package}",
        resource_name="Incidents",
        fields=Report().serialize_to_ckan_fields(capitalize=True),
        method="upsert",
        key_fields=["ccr", "section"],
    )
)
