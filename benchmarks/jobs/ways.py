"""Async steps against Nodestream, and a marshmallow schema against a bare loop."""

import csv
import json
import random
import sys

import polars as pl

from benchmarks.harness import PROGRAMS, Bench, peer


def bench_records(bench: Bench) -> None:
    count = bench.size(200_000)
    nodestream = peer("nodestream", "nodestream==0.16.2")
    ours = bench.time(sys.executable, PROGRAMS / "records_clearwell.py", count, "ours.jsonl")
    theirs = bench.time(nodestream, PROGRAMS / "records_nodestream.py", count, "theirs.jsonl")
    texts = [(bench.folder / name).read_text() for name in ("ours.jsonl", "theirs.jsonl")]
    bench.agree(*([json.loads(line) for line in text.splitlines()] for text in texts))
    what = "200,000 records through an extractor, two transformers and a filter, against Nodestream"
    bench.faster(what, ours, theirs, 10)


def bench_schema(bench: Bench) -> None:
    _write_blotter(bench, bench.size(200_000))
    ours, bare = (
        bench.time(sys.executable, PROGRAMS / "schema_job.py", way, "blotter.csv")
        for way in ("clearwell", "bare")
    )
    loaded = pl.read_parquet(bench.folder / "ours.parquet")
    bench.agree(f"{loaded.height} {loaded['zone'].sum()}", (bench.folder / "bare.txt").read_text())
    bench.within("200,000 rows through a marshmallow schema, against a bare loop", ours, bare, 1.3)


def _write_blotter(bench: Bench, count: int) -> None:
    """Made-up reports, of which one in a hundred has a zone that the schema refuses."""
    draw = random.Random(0)
    reports = [
        {
            "report_name": draw.choice(["ARREST", "OFFENSE"]),
            "ccr": 26_000_000 + number,
            "section": f"{draw.randrange(9000)}(a)",
            "description": draw.choice(["Theft of a bicycle", "Burglary, of a garage"]),
            "arrest_date": f"{draw.randint(1, 12):02}/{draw.randint(1, 28):02}/2026",
            "arrest_time": f"{draw.randrange(24):02}:{draw.randrange(60):02}",
            "address": f"{draw.randrange(99)}00 block Mill Lane",
            "neighborhood": draw.choice(["Riverside", "Hilltop", ""]),
            "zone": "OSC" if number % 100 == 0 else draw.choice([*"123456", "N/A"]),
            "age": draw.choice(["", draw.randint(18, 80)]),
            "gender": draw.choice(["", "F", "M"]),
        }
        for number in range(count)
    ]
    with (bench.folder / "blotter.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(reports[0]))
        writer.writeheader()
        writer.writerows(reports)
