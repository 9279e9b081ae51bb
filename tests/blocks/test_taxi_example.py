"""The taxi example from the command line: months of trips from gzip URLs into a warehouse."""

import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import duckdb
import pytest
from support.blocks import point_at_emulator
from support.databases import PASSWORD
from support.remote import Reply
from support.running import clearwell

EXAMPLE = Path(__file__).parents[2] / "examples" / "taxi"
BY_MONTH = "SELECT month(picked_up), count(*) FROM green_trips GROUP BY 1 ORDER BY 1"


@pytest.fixture(autouse=True)
def _site(in_empty_folder, web, monkeypatch):
    shutil.copytree(EXAMPLE, "taxi")
    subprocess.run([sys.executable, "taxi/make_trips.py", "site"], check=True)
    for file in Path("site").iterdir():
        web.serve(f"/{file.name}", file.read_bytes())
    monkeypatch.setenv("TRIPS_URL", web.url)


def test_months_are_appended_to_duckdb_once_each(web):
    assert "498 kept, 2 filtered" in clearwell("run", "taxi", "--run-id", "january").stdout
    clearwell("run", "taxi", "--run-id", "january")
    name = "green_tripdata_2024-02.csv.gz"
    web.serve(f"/{name}", Reply(status=404), Path("site", name).read_bytes())
    assert "404" in clearwell("run", "taxi", "--var", "month=02", status=1).stderr
    clearwell("resume")
    with duckdb.connect("taxi/taxi.duckdb") as database:
        assert database.sql(BY_MONTH).fetchall() == [(1, 498), (2, 498)]


def test_a_month_is_appended_to_snowflake(snowflake, monkeypatch):
    url = urlsplit(snowflake.url)
    login = {"ACCOUNT": "test", "USER": "etl", "PASSWORD": PASSWORD}
    for key, value in (login | {"DATABASE": url.path.split("/")[1]}).items():
        monkeypatch.setenv(f"SNOWFLAKE_{key}", value)
    point_at_emulator(Path("taxi/io_config.yaml"), snowflake)
    clearwell("run", "taxi", "--var", "month=03", "--var", "warehouse=snowflake")
    assert snowflake.sql(BY_MONTH) == [(3, 498)]
