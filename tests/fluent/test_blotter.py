"""A police blotter from a URL into a real CKAN."""

from pathlib import Path

from marshmallow import fields, post_load, pre_load
from support.running import SAMPLES, clearwell, events, needs_samples

from clearwell import Run, fluent

EXAMPLE = Path(__file__).parents[2] / "examples" / "blotter"


def test_the_example_loads_once_and_reports_the_zone_that_is_no_number(ckan, web, monkeypatch):
    monkeypatch.setenv("CKAN_URL", ckan.url)
    monkeypatch.setenv("CKAN_API_KEY", ckan.api_key)
    url = web.serve("/blotter.csv", (EXAMPLE / "blotter.csv").read_bytes())
    for _ in range(2):
        variables = "--var", f"url={url}", "--var", f"package={ckan.package}"
        clearwell("run", EXAMPLE / "blotter.py", *variables)
    loaded = ckan.rows("Incidents")
    assert len(loaded) == 6
    assert (loaded[0]["CCR"], loaded[0]["ARREST_TIME"]) == (26000101, "2026-03-02T07:45:00.000")
    assert loaded[2]["ZONE"] is None
    assert "ARREST_DATE" not in loaded[0]
    assert events(Run.open(), "line", "column", "value") == [(7, "zone", "OSC")]


@needs_samples
def test_a_published_blotter_is_inserted_by_a_schema_for_marshmallow_2(ckan, web):
    class Report(fluent.BaseSchema):
        ccr = fields.Integer()
        arrest_date = fields.DateTime(format="%m/%d/%Y", load_only=True)
        arrest_time = fields.DateTime(format="%H:%M")
        age = fields.Integer(allow_none=True)

        @pre_load
        def unchanged(self, report):
            return report

        @post_load
        def as_text(self, report):
            report["arrest_time"] = f"{report['arrest_date']:%F} {report['arrest_time']:%T}"

    ckan.create("Incidents of 2015", [{"id": "other", "type": "text"}])
    url = web.serve("/b.csv", (SAMPLES / "blotter" / "arrest_blotter_mock.csv").read_bytes())
    pipeline = fluent.Pipeline("blotter", "Blotter").connect(fluent.RemoteFileConnector, url)
    pipeline.extract(fluent.CSVExtractor).schema(Report).load(
        fluent.CKANDatastoreLoader,
        fields=Report().serialize_to_ckan_fields(capitalize=True),
        ckan_root_url=ckan.url,
        ckan_api_key=ckan.api_key,
        package_id=ckan.package,
        resource_name="Incidents",
        method="insert",
    ).run()
    assert ckan.fields("Incidents") == {
        "CCR": "numeric",
        "ARREST_TIME": "timestamp",
        "AGE": "numeric",
    }
    loaded = ckan.rows("Incidents")
    assert (len(loaded), loaded[0]["ARREST_TIME"]) == (10, "2016-01-25T06:02:00.000")
    assert ckan.rows("Incidents of 2015") == []
