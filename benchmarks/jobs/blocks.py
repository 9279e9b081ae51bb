"""A loader, a transformer and an exporter, with tests, from the command line, against Mage."""

import json
import re
import shutil
from pathlib import Path

import duckdb

from benchmarks.harness import CLEARWELL, PROGRAMS, Bench, Timing, peer, remove
from benchmarks.trips import trips_file

_DECORATORS = "data_preparation.decorators"
_MAGE_MODULES = {
    "ConfigFileLoader": "io.config",
    "DuckDB": "io.duckdb",
    "get_repo_path": "settings.repo",
}
# The project's metadata.yaml turns usage statistics off. Only Mage's server looks for updates.
_NO_REPORTING = dict.fromkeys(["SENTRY_DSN", "ENABLE_NEW_RELIC", "OTEL_EXPORTER_OTLP_ENDPOINT"], "")
_TOTALS = "SELECT count(*), sum(passenger_count), sum(round(fare_amount * 100)), max(pickup) FROM"


def bench_small(bench: Bench) -> None:
    bench.faster("Three blocks, 1,000 rows into DuckDB, against Mage", *_both(bench, 1000), 3)


def bench_month(bench: Bench) -> None:
    timings = _both(bench, bench.size(50_000))
    bench.faster("Three blocks, 50,000 rows into DuckDB, against Mage", *timings, 3)


def bench_large(bench: Bench) -> None:
    """Both write Parquet with pandas, so this compares only what lies between the blocks."""
    timings = _both(bench, bench.size(500_000), export="pandas")
    bench.faster("Three blocks, 500,000 rows into Parquet by pandas, against Mage", *timings, 3)


def _both(bench: Bench, rows: int, export: str = "duckdb") -> tuple[Timing, Timing]:
    variables = {"file": str(trips_file(rows, bad=0)), "export": export, "parquet": "out.parquet"}
    env = {"TRIPS_DATABASE": str(bench.folder / "out.duckdb"), **_NO_REPORTING}
    options = {"before": lambda: remove(bench.folder, ["out.*"]), "env": env}

    def totals() -> object:
        with duckdb.connect(env["TRIPS_DATABASE"]) as database:
            table = "trips" if export == "duckdb" else f"'{bench.folder / 'out.parquet'}'"
            return database.execute(f"{_TOTALS} {table}").fetchone()

    flags = [f"--var={name}={value}" for name, value in variables.items()]
    ours = bench.time(
        *CLEARWELL, "run", PROGRAMS / "three_blocks/pipelines/trips", *flags, **options
    )
    our_totals = totals()
    mage = Path(peer("mage", "mage-ai==0.9.80", "duckdb==1.4.3")).with_name("mage")
    command = (
        mage,
        "run",
        _for_mage(bench),
        "trips",
        "--test",
        "--runtime-vars",
        json.dumps(variables),
    )
    theirs = bench.time(*command, **options)
    bench.agree(our_totals, totals())
    return ours, theirs


def _for_mage(bench: Bench) -> Path:
    """A copy of the project in which only the imports differ."""

    def imports(line: re.Match[str]) -> str:
        return "\n".join(
            f"if {name!r} not in globals():\n"  # as Mage supplies its own decorators
            f"    from mage_ai.{_MAGE_MODULES.get(name, _DECORATORS)} import {name}"
            for name in line[1].split(", ")
        )

    project = Path(shutil.copytree(PROGRAMS / "three_blocks", bench.folder / "project"))
    for file in project.glob("*/*.py"):
        file.write_text(re.sub("from clearwell.blocks import (.*)", imports, file.read_text()))
    return project
