"""Each other source, target and load mode against a hand-written script, on awkward shapes.

These have no target, and guard against regressions.
"""

import re
import sqlite3
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import duckdb
import polars as pl

import clearwell as cw
from benchmarks.harness import CLEARWELL, PROGRAMS, Bench, Timing, peer, remove
from benchmarks.tables import shape
from clearwell.tables import json

sys.path.append(str(Path(__file__).parents[2] / "tests"))
from support import databases

_SOURCES = [
    ("sqlite", "trips"),
    ("sqlite", "500 columns"),
    ("mysql", "trips"),
    ("mysql", "long text"),
    ("postgres", "mostly null"),
    ("duckdb", "non-ASCII"),
    ("parquet", "500 columns"),
    ("json", "non-ASCII"),
    ("jsonl", "nested"),
    ("csv.zst", "long text"),
    ("csv.zip", "mostly null"),
    ("1,000 jsonl", "trips"),
    ("1,000 parquet", "trips"),
    ("HTTP", "non-ASCII"),
    ("Api", "nested"),
]
_TARGETS = [
    ("csv", "500 columns"),
    ("csv", "long text"),
    ("jsonl", "mostly null"),
    ("json", "non-ASCII"),
    ("parquet", "nested"),
    ("xlsx", "trips"),
]
_MODES = [("append", "non-ASCII"), ("upsert", "trips"), ("sync", "mostly null")]
_PLAIN = (
    *(f"polars=={pl.__version__}", f"duckdb=={duckdb.__version__}", "pyarrow", "xlsxwriter"),
    *("adbc-driver-sqlite", "adbc-driver-postgresql", "connectorx", "pymysql", "httpx"),
)
_PAGE_ROWS = 500


def bench_sources(bench: Bench) -> None:
    with _databases(bench.folder) as servers, _web(bench.folder) as site:
        for kind, name in _SOURCES:
            rows = shape(name, bench.size)
            if kind in servers:
                source = _filled(bench.folder, servers[kind], rows)
            else:
                source = _saved(bench.folder, site, kind, rows)
            ours = _ours(bench, source, "ours.parquet")
            plain = _by_hand(bench, source, "plain.parquet")
            bench.agree(*(_digest(bench.folder / f"{each}.parquet") for each in ("ours", "plain")))
            bench.as_usual(f"From {kind} ({name}), against a script", ours, plain)


def bench_targets(bench: Bench) -> None:
    for suffix, name in _TARGETS:
        rows = shape(name, bench.size)
        (rows.head(bench.size(10_000)) if suffix == "xlsx" else rows).write_parquet(
            source := bench.folder / "rows.parquet"
        )
        ours = _ours(bench, source, f"ours.{suffix}")
        plain = _by_hand(bench, source, f"plain.{suffix}")
        bench.agree(*(_digest(bench.folder / f"{each}.{suffix}") for each in ("ours", "plain")))
        bench.as_usual(f"To {suffix} ({name}), against a script", ours, plain)


def bench_modes(bench: Bench) -> None:
    """The table has the first 99% of the rows. The input has the last 99%, with 1% changed."""
    with _databases(bench.folder) as servers:
        for mode, name in _MODES:
            rows = shape(name, lambda count: bench.size(count // 3))
            changed = pl.when(pl.col("id") % 100 > 0).then(pl.nth(1)).name.keep()
            new = rows.with_columns(changed).slice(rows.height // 100)
            new.write_parquet(source := bench.folder / "rows.parquet")
            key = [] if mode == "append" else ["id"]
            for kind, server in servers.items():
                timings, results = [], []
                for program in (_ours, _by_hand):
                    url = _filled(bench.folder, server, rows.head(-rows.height // 100), key)
                    timings.append(program(bench, source, url, mode))
                    results.append(_digest(cw.Table(url, "t"), bench.folder))
                bench.agree(*results)
                bench.as_usual(f"{mode} on {kind} ({name}), against a script", *timings, wall=True)


def _ours(bench: Bench, source: object, target: str, mode: str = "") -> Timing:
    if "/pages/" in str(source):
        variables = (f"--var=source={source}", f"--var=target={target}")
        return bench.time(*CLEARWELL, "run", PROGRAMS / "places_api.py", *variables, repeat=1)
    flags = ["--table=t", f"--mode={mode}", *["--key=id"] * (mode != "append")] if mode else []
    flags += ["--source-table=t"] if re.match("(?!http)[a-z]+://", str(source)) else ["--all-text"]
    return bench.time(*CLEARWELL, "load", source, target, *flags, repeat=1)


def _by_hand(bench: Bench, source: object, target: str, mode: str = "") -> Timing:
    script = (peer("plain", *_PLAIN), PROGRAMS / "places_plain.py")
    return bench.time(*script, source, target, mode, repeat=1)


def _digest(place: Path | cw.Table, folder: Path | None = None) -> int:
    """A hash of the rows in any order, with nested values as JSON and numbers as floats."""
    source = cw.File(place) if isinstance(place, Path) else place
    rows = cw.Pipeline(source=source, working_dir=(folder or place.parent) / "runs").run().table()

    def plain(values: pl.Series) -> pl.Series:
        if values.dtype.is_nested():
            return pl.Series(values.name, map(json.dumps, values.to_list()), pl.String)
        return values.cast(pl.Float64) if values.dtype.is_numeric() else values

    return int(pl.DataFrame(map(plain, rows)).hash_rows().sum())


def _saved(folder: Path, site: str, kind: str, rows: pl.DataFrame) -> str:
    """Save `rows` in files of this kind, and return their path or URL."""
    remove(folder, ["rows*", "pages"])
    (pages := folder / "pages").mkdir()
    if kind == "Api":
        for at, page in enumerate(rows.iter_slices(_PAGE_ROWS)):
            page.write_json(pages / f"{at}.json")
        return f"{site}/pages/0.json"
    if kind.startswith("1,000"):
        suffix = kind.split()[1]
        for at, part in enumerate(rows.iter_slices(max(rows.height // 1000, 1))):
            (part.write_ndjson if suffix == "jsonl" else part.write_parquet)(
                pages / f"{at:04}.{suffix}"
            )
        return f"pages/*.{suffix}"
    name = "rows.csv" if kind == "HTTP" else f"rows.{kind}"
    cw.Pipeline(source=rows, target=folder / name, working_dir=folder / "runs").run()
    return f"{site}/{name}" if kind == "HTTP" else name


def _filled(folder: Path, server: databases.Db, rows: pl.DataFrame, key: Sequence[str] = ()) -> str:
    """The URL of `server`, once `rows` are its table `t`."""
    server.sql("DROP TABLE IF EXISTS t")
    target = cw.Table(server.url, "t", key=key)
    cw.Pipeline(source=rows, target=target, working_dir=folder / "runs").run()
    return server.url


@contextmanager
def _databases(folder: Path) -> Iterator[dict[str, databases.Db]]:
    lite, duck = folder / "t.db", folder / "t.duckdb"
    with databases.run_postgres() as postgres, databases.run_mysql() as mysql:
        databases.mysql_database(mysql, None).sql("CREATE DATABASE places")
        yield {
            "sqlite": databases.Db("sqlite", f"sqlite:///{lite}", partial(sqlite3.connect, lite)),
            "duckdb": databases.Db("duck", f"duckdb:///{duck}", partial(duckdb.connect, duck)),
            "postgres": databases.postgres_database(postgres, "postgres"),
            "mysql": databases.mysql_database(mysql, "places"),
        }


class _Pages(SimpleHTTPRequestHandler):
    """Serves files, and links each numbered page to the next."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def end_headers(self) -> None:
        if number := re.fullmatch(r"/pages/(\d+)\.json", self.path):
            following = f"pages/{int(number[1]) + 1}.json"
            if Path(self.directory, following).exists():
                self.send_header("Link", f'<http://{self.headers["Host"]}/{following}>; rel="next"')
        super().end_headers()

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def _web(folder: Path) -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Pages, directory=str(folder))) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
