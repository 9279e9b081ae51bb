"""Nested records from an API into a parent and two child tables, against dlt's REST source."""

import json
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from benchmarks.harness import CLEARWELL, PROGRAMS, Bench, peer, remove

sys.path.append(str(Path(__file__).parents[2] / "tests"))
from support import databases

_PAGE_SIZE = 1000
_LATENCY_SECONDS = 0.02
_TOTALS = """SELECT (SELECT count(*) FROM {0}.orders), (SELECT count(*) FROM {0}.orders__tags),
    count(*), sum(quantity), sum(round(price * 100)) FROM {0}.orders__items"""


def bench_nested_api(bench: Bench) -> None:
    import duckdb

    with _serving(bench.size(200_000)) as url:
        ours = bench.time(
            *_load(url, "ours.duckdb"), before=lambda: remove(bench.folder, ["ours.duckdb"])
        )
        dlt = bench.time(
            peer("dlt"),
            PROGRAMS / "child_tables_dlt.py",
            url,
            before=lambda: remove(bench.folder, ["theirs.duckdb", "dlt"]),
        )
    totals = []
    for file, schema in (("ours.duckdb", "main"), ("theirs.duckdb", "shop")):
        with duckdb.connect(bench.folder / file) as connection:
            totals.append(connection.execute(_TOTALS.format(schema)).fetchall())
    bench.agree(*totals)
    bench.faster("200,000 nested records into three DuckDB tables, against dlt", ours, dlt, 2)


def bench_memory(bench: Bench) -> None:
    """Into PostgreSQL, as DuckDB's own memory would count as the process's.

    The first load makes the tables, and the two that are measured merge into them.
    """
    peaks = []
    with databases.run_postgres() as port:
        server = databases.postgres_database(port, "postgres")
        for count in map(bench.size, (20_000, 200_000, 2_000_000)):
            with _serving(count, latency=0) as url:
                peaks.append(bench.time(*_load(url, server.url), repeat=1).peak_mb)
            bench.agree(server.sql(_TOTALS.format("public"))[0][0], count)
    _, small, large = peaks
    what = f"Memory for ten times the nested records ({small:.0f} MB, then {large:.0f} MB)"
    bench.under(what, large / small, 1.25, "times")


def _load(url: str, target: str) -> tuple[str, ...]:
    return (*CLEARWELL, "load", url, target, "--paging", "link", "--key", "id", "--child-tables")


def _order(number: int) -> dict[str, object]:
    items = [
        {"sku": f"S-{number * 7 + line}", "quantity": 1 + line, "price": (number + line) * 1.25}
        for line in range(number % 7)
    ]
    return {
        "id": "ID",
        "placed_at": f"2024-03-{1 + number % 28:02}T{number % 24:02}:15:00Z",
        "status": ("open", "paid", "shipped")[number % 3],
        "customer": {"name": f"Customer {number}", "country": ("NO", "DE", "US")[number % 3]},
        "items": items,
        "tags": ["gift", "rush"][: number % 3],
    }


@contextmanager
def _serving(count: int, latency: float = _LATENCY_SECONDS) -> Iterator[str]:
    """Serve orders in linked pages. They differ only by id, so that the server takes little CPU."""
    orders = [json.dumps(_order(number)).replace('"ID"', "%d") for number in range(_PAGE_SIZE)]

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            start = int(self.path.partition("?after=")[2] or 0)
            ids = range(start, min(start + _PAGE_SIZE, count))
            body = (f"[{','.join(orders[: len(ids)])}]" % tuple(ids)).encode()
            time.sleep(latency)
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            if ids.stop < count:
                self.send_header("Link", f'<{url}?after={ids.stop}>; rel="next"')
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        url = f"http://127.0.0.1:{server.server_port}/orders"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield url
        finally:
            server.shutdown()
