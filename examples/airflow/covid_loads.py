"""Two files from the web into MySQL, one after the other, and then their join.

Nothing here knows of Airflow: `clearwell serve` runs the same file, with `warehouse` taken from
io_config.yaml. ../covid/make_data.py writes files to read.
"""

import os

from clearwell import File, Phase, Pipeline, Table, fresh, infer_types, sql

WAREHOUSE = "profile:warehouse"
SITE = os.environ.get("COVID_SITE", "http://127.0.0.1:8000")


def download(file, **options):
    source = File(f"{SITE}/{file}", lineage=True)
    return Pipeline(
        source.table_name,
        source=source,
        phases=[Phase("typed", [infer_types(), fresh("date", days=2)])],
        target=Table(WAREHOUSE, mode="replace"),
        retries=1,
        retry_delay="5m",
        **options,
    )


cases = download("owid-covid-data.csv", schedule="@daily")
hospitals = download("covid-hospitalizations.csv", after=cases)

JOIN = """
SELECT self.*, hospitals.indicator, hospitals.value
FROM self
LEFT JOIN hospitals
  ON self.date = hospitals.date
 AND self.iso_code = hospitals.iso_code
 AND self.location = hospitals.entity
"""

joined = Pipeline(
    "covid_joined",
    source={"cases": Table(WAREHOUSE, cases.name), "hospitals": Table(WAREHOUSE, hospitals.name)},
    phases=[Phase("joined", [sql(JOIN)], input="cases")],
    target=Table(WAREHOUSE, "covid_joined", mode="replace"),
    after=hospitals,
)
