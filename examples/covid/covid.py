"""Two files from the web into MySQL, checked for freshness, and joined in SQL and in pandas.

    python make_data.py && python -m http.server 8000 --bind 127.0.0.1 --directory data &
    MYSQL_URL=mysql://user:password@localhost/covid clearwell run covid.py

The files have the names and some of the columns of Our World in Data's COVID-19 tables. To read
them from another place, pass `--var site=https://...`.
"""

import os

from clearwell import File, Phase, Pipeline, Table, dataframe_step, fresh, infer_types, sql

DATABASE = os.environ["MYSQL_URL"]

cases = File("{site}/owid-covid-data.csv", lineage=True)
hospitals = File("{site}/covid-hospitalizations.csv", lineage=True)

# A country has one row of hospital figures for each indicator, so the join multiplies rows.
JOIN = """
SELECT self.*, hospitals.indicator, hospitals.value
FROM self
LEFT JOIN hospitals
  ON self.date = hospitals.date
 AND self.iso_code = hospitals.iso_code
 AND self.location = hospitals.entity
"""


@dataframe_step(extra_sources=["hospitals"])
def merge(frame, hospitals):
    import pandas as pd

    figures = pd.DataFrame(hospitals).rename(columns={"entity": "location"})
    figures = figures.drop(columns=["LOADTIME", "SOURCE"]).astype({"date": frame["date"].dtype})
    return frame.merge(figures, how="left", on=["date", "iso_code", "location"])


covid = Pipeline(
    "covid",
    source={"raw_cases": cases, "raw_hospitals": hospitals},
    phases=[
        Phase("cases", [infer_types(), fresh("date", days=2)], input="raw_cases"),
        Phase("hospitals", [infer_types(), fresh("date", days=2)], input="raw_hospitals"),
        Phase("joined_in_sql", [sql(JOIN)], input="cases"),
        Phase("joined_in_pandas", [merge], input="cases"),
    ],
    target=[
        Table(DATABASE, cases.table_name, mode="replace", input="cases"),
        Table(DATABASE, hospitals.table_name, mode="replace", input="hospitals"),
        Table(DATABASE, "joined_in_sql", mode="replace", input="joined_in_sql"),
        Table(DATABASE, "joined_in_pandas", mode="replace", input="joined_in_pandas"),
    ],
    variables={"site": "http://127.0.0.1:8000"},
)
