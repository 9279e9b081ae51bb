"""The sensors example, killed during its extraction."""

import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support.running import query

EXAMPLE = Path(__file__).parents[2] / "examples" / "sensors"
RESUME_WITH_A_SHORT_LEASE = """
from clearwell.cli.main import main
from clearwell.runs.storage import lease
lease.LASTS_SECONDS = 8
main(["resume"])
"""


def kill_after_some_checkpoints():
    command = [sys.executable, "-m", "clearwell", "run", "sensors.yaml"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            while not any(Path(".clearwell").rglob("rows-000002.parquet")):
                assert process.poll() is None
                time.sleep(0.01)
        finally:
            process.kill()


@pytest.mark.parametrize("store", ["local", "s3"])
def test_each_reading_lands_once(store, request, monkeypatch):
    shutil.copytree(EXAMPLE, ".", dirs_exist_ok=True)
    monkeypatch.setenv("SECONDS_PER_PAGE", "0.03")
    if store == "s3":
        monkeypatch.setenv("CLEARWELL_HOME", request.getfixturevalue("s3").url("runs"))
        monkeypatch.setenv("CLEARWELL_KEY", "a key for tests")
    kill_after_some_checkpoints()
    if store == "s3":
        shutil.rmtree(".clearwell")
    summary = subprocess.check_output([sys.executable, "-c", RESUME_WITH_A_SHORT_LEASE], text=True)
    assert int(re.search(r"went on after ([\d,]+) rows", summary)[1].replace(",", "")) >= 400
    counts = "SELECT count(*), count(DISTINCT station * 100 + hour), max(station) FROM readings"
    assert query("sensors.db", counts) == [(5970, 5970, 2999)]
