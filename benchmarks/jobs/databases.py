"""The trips job into PostgreSQL and MySQL, on servers with their default, durable settings."""

import sys
from functools import partial
from pathlib import Path

import polars as pl

from benchmarks.harness import CLEARWELL, PROGRAMS, Bench, Timing, peer
from benchmarks.trips import trips_file

sys.path.append(str(Path(__file__).parents[2] / "tests"))
from support import databases

_TOTALS = "SELECT count(*), sum(passenger_count), sum(round(before_tip * 100)) FROM {}.trips"


def bench_postgres_new_table(bench: Bench) -> None:
    file = trips_file(bench.size(1_000_000))
    with databases.run_postgres() as port:
        server = databases.postgres_database(port, "postgres")
        bench.time(*_ours(file, server.url, "replace"), repeat=1)  # the server makes its logs
        ours, dlt = (
            bench.time(*program(file, server.url, "replace"), before=partial(server.sql, *drop))
            for program, drop in (
                (_ours, ("DROP TABLE trips", "CHECKPOINT")),
                (_dlt, ("DROP SCHEMA IF EXISTS dlt CASCADE", "CHECKPOINT")),
            )
        )
        bench.agree(*(server.sql(_TOTALS.format(schema)) for schema in ("public", "dlt")))

        # The server's own part of a replace during which readers keep the old rows.
        psql = ("psql", server.url, "--single-transaction", "--set=ON_ERROR_STOP=1")
        bench.time(*psql, "-c", r"\copy trips TO rows (FORMAT binary)", repeat=1)
        replace = ("-c", "DELETE FROM trips", "-c", r"\copy trips FROM rows (FORMAT binary)")
        settle = partial(server.sql, "VACUUM ANALYZE", "CHECKPOINT")
        limit = bench.time(*psql, *replace, before=settle)
        again = bench.time(*_ours(file, server.url, "replace"), before=settle)
    bench.faster("1 million rows into a new PostgreSQL table, against dlt with ADBC", ours, dlt, 2)
    bench.within("Replacing them, against psql's DELETE and binary COPY alone", again, limit, 1.5)


def bench_postgres_replace(bench: Bench) -> None:
    file = trips_file(bench.size(1_000_000))
    ours, dlt = _into_postgres(bench, [file, file], "replace")
    bench.faster("Replacing 1 million rows in PostgreSQL, against dlt with ADBC", ours, dlt, 2)


def bench_postgres_upsert(bench: Bench) -> None:
    old, new = trips_file(bench.size(1_000_000), with_id=True), bench.folder / "changed.csv"
    changed = pl.col("trip_id").cast(pl.Int64) % 100 == 0
    tip = pl.when(changed).then(pl.lit("12.5")).otherwise("tip_amount").alias("tip_amount")
    pl.scan_csv(old, infer_schema=False).with_columns(tip).sink_csv(new)
    ours, dlt = _into_postgres(bench, [old, new], "upsert")
    bench.faster("Upserting them with 1% changed, against dlt's merge", ours, dlt, 2)


def bench_mysql(bench: Bench) -> None:
    file = trips_file(bench.size(1_000_000))
    with databases.run_mysql() as port:
        server = databases.mysql_database(port, None)

        def timed(name: str, *command: object, repeat: int | None = None) -> Timing:
            fresh = (f"DROP DATABASE IF EXISTS {name}", f"CREATE DATABASE {name}")
            return bench.time(*command, before=lambda: server.sql(*fresh), repeat=repeat)

        def url(name: str) -> str:
            return databases.mysql_database(port, name).url

        ours = timed("ours", *_ours(file, url("ours"), "replace"))
        dlt = timed("dlt", *_dlt(file, url("dlt"), "replace"), repeat=1)
        script = PROGRAMS / "loads_pandas.py"
        pandas = timed("pandas", peer("dlt"), script, file, url("pandas"), repeat=1)
        bench.agree(*(server.sql(_TOTALS.format(name)) for name in ("ours", "dlt", "pandas")))
    bench.faster("1 million rows into a new MariaDB table, against dlt", ours, dlt, 6)
    bench.faster("The same, against pandas to_sql", ours, pandas, 6)


def _into_postgres(bench: Bench, files: list[Path], mode: str) -> tuple[Timing, Timing]:
    """Each program fills its own table from the first file. Its load of the second is timed."""
    with databases.run_postgres() as port:
        server = databases.postgres_database(port, "postgres")
        timings = []
        for program in (_ours, _dlt):  # both first, so that neither pays for the server's new logs
            bench.time(*program(files[0], server.url, mode), repeat=1)
        for program, schema in ((_ours, "public"), (_dlt, "dlt")):

            def settle(schema: str = schema) -> None:
                if mode == "upsert":  # so that every repeat finds the same rows changed
                    server.sql(f"UPDATE {schema}.trips SET tip_amount = 0 WHERE trip_id % 100 = 0")
                server.sql("VACUUM ANALYZE", "CHECKPOINT")

            timings.append(bench.time(*program(files[1], server.url, mode), before=settle))
        bench.agree(*(server.sql(_TOTALS.format(schema)) for schema in ("public", "dlt")))
    return timings[0], timings[1]


def _ours(file: Path, url: str, mode: str) -> tuple[object, ...]:
    variables = ("--var", f"file={file}", "--var", f"url={url}")
    return (*CLEARWELL, "run", f"{PROGRAMS / 'loads_clearwell.py'}:{mode}", *variables)


def _dlt(file: Path, url: str, mode: str) -> tuple[object, ...]:
    return (peer("dlt"), PROGRAMS / "loads_dlt.py", file, url, mode)
