import runpy
from datetime import date, timedelta
from pathlib import Path

import pytest

from clearwell import RunFailed

EXAMPLE = Path(__file__).parents[2] / "examples" / "covid"


@pytest.fixture
def run_on_data_until(web, mysql, monkeypatch):
    monkeypatch.setenv("MYSQL_URL", mysql.url)

    def run(last):
        runpy.run_path(f"{EXAMPLE}/make_data.py")["make"](Path("data"), last)
        for path in Path("data").iterdir():
            web.serve(f"/{path.name}", path.read_bytes())
        return runpy.run_path(f"{EXAMPLE}/covid.py")["covid"].run({"site": web.url})

    return run


def test_two_urls_are_loaded_with_lineage_and_joined_both_ways(run_on_data_until, web, mysql):
    run_on_data_until(date.today())
    lineage = "SELECT count(*), count(DISTINCT LOADTIME), max(SOURCE) FROM owid_covid_data"
    assert mysql.sql(lineage) == [(20, 1, f"{web.url}/owid-covid-data.csv")]
    assert mysql.sql("SELECT max(date) FROM covid_hospitalizations") == [(date.today(),)]
    joined = "SELECT iso_code, date(date), new_cases, indicator, value FROM {} ORDER BY 1, 2, 4"
    in_sql = mysql.sql(joined.format("joined_in_sql"))
    assert len(in_sql) == 10 + 10 * 2
    assert in_sql[-1][:3] == ("PRT", date.today(), 40)
    assert in_sql == mysql.sql(joined.format("joined_in_pandas"))


def test_stale_data_loads_nothing(run_on_data_until, mysql):
    with pytest.raises(RunFailed, match="The data is stale"):
        run_on_data_until(date.today() - timedelta(3))
    assert "owid_covid_data" not in mysql.tables()
