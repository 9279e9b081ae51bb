"""The trips job into a real CKAN, each time into a new data set."""

import sys
from pathlib import Path

from benchmarks.harness import CLEARWELL, PROGRAMS, Bench
from benchmarks.trips import trips_file

sys.path.append(str(Path(__file__).parents[2] / "tests"))
from support.ckan import run_ckan


def bench_insert(bench: Bench) -> None:
    file = trips_file(bench.size(50_000))
    with run_ckan() as portal:
        ours, theirs = portal.with_new_package(), portal.with_new_package()
        once = {"repeat": 1, "env": {"CKAN_API_KEY": portal.api_key, "CKAN_URL": portal.url}}
        variables = (f"file={file}", f"url={portal.url}", f"package={ours.package}")
        clearwell = bench.time(
            *(*CLEARWELL, "run", PROGRAMS / "trips_ckan.py"),
            *(f"--var={each}" for each in variables),
            **once,
        )
        plain = bench.time(
            sys.executable,
            PROGRAMS / "trips_ckan_plain.py",
            file,
            portal.url,
            theirs.package,
            **once,
        )
        bench.agree(True, ours.rows("trips") == theirs.rows("trips"))
    bench.faster("50,000 rows into CKAN, against posting chunks of 250", clearwell, plain, 1.5)
