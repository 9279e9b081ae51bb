"""The server: how soon a trigger is answered and done, a burst, the pages, and idle memory."""

import re
import shutil
import sqlite3
import statistics
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import timedelta
from pathlib import Path

import httpx
import msgspec

from benchmarks.harness import CLEARWELL, PROGRAMS, Bench
from benchmarks.trips import trips_file
from clearwell.jobs.run_request import RunRequest
from clearwell.runs.storage.store import Store
from clearwell.server.database import Database
from clearwell.server.queue import Queue

_APPEND = """
from clearwell import Pipeline, Table
target = Table("sqlite:///out.db", "calls", mode="append")
calls = Pipeline("calls", source=lambda context: [{"n": context.get("n")}], target=target)
"""


def bench_trigger(bench: Bench) -> None:
    shutil.copytree(PROGRAMS / "served_blocks", bench.folder / "blocks")
    shutil.copy(trips_file(1000), bench.folder / "trips.csv")
    with serving(bench) as (client, pid):
        url, answers, totals = trigger_for(client, "blocks"), [], []
        for _ in range(5):
            start = time.perf_counter()
            number = call(client, url)
            answers.append(time.perf_counter() - start)
            bench.agree(end_of(client, number), "completed")
            totals.append(time.perf_counter() - start)
        bench.under("A trigger's answer, slowest of 5", max(answers) * 1000, 50, "ms")
        bench.under("From the call to the end of three blocks", statistics.median(totals), 2, "s")
        bench.under("The server's memory, idle", _megabytes(pid), 200, "MB")
    bench.agree(_query(bench, "SELECT count(*) FROM trips"), [(5000,)])


def bench_burst(bench: Bench) -> None:
    count = max(10, int(200 * bench.scale))
    (bench.folder / "calls.py").write_text(_APPEND)
    with serving(bench) as (client, _), ThreadPoolExecutor(16) as threads:
        url, start = trigger_for(client, "calls"), time.perf_counter()
        numbers = list(threads.map(lambda n: call(client, url, n=n), range(count)))
        each = (time.perf_counter() - start) / count * 1000
        ends = [end_of(client, number, 0.5) for number in sorted(numbers)]
        bench.agree(ends, ["completed"] * count)
    bench.agree(_query(bench, "SELECT n FROM calls ORDER BY n"), [(n,) for n in range(count)])
    bench.under(f"A burst of {count} triggers, each run once: time per answer", each, 50, "ms")


def bench_pages(bench: Bench) -> None:
    """Times each page in Chromium, from asking for it to its `load` event."""
    from playwright.sync_api import sync_playwright

    rows, runs = bench.size(10_000_000), bench.size(10_000)
    for name in ("trips_clearwell.py", "trips_columns.py"):
        shutil.copy(PROGRAMS / name, bench.folder)
    variables = (f"--var=file={trips_file(rows)}", "--var=url=duckdb:///ours.db")
    bench.time(*CLEARWELL, "run", "trips_clearwell.py", "--run-id=big", *variables, repeat=1)
    _copy_record(bench.folder / ".clearwell", runs)
    lists = ["/", "/pipelines/trips", "/runs", "/runs?status=failed", f"/runs?offset={runs - 50}"]
    tabs = ["overview", "log", "rows", "rows&search=two", f"why&line={rows // 2}", "diff", "tables"]
    with serving(bench) as (client, pid), sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(str(client.base_url.join(f"/login?token={client.headers['authorization'][7:]}")))
        for path in (
            *lists,
            "/edit?path=trips_clearwell.py",
            *(f"/runs/big?tab={t}" for t in tabs),
        ):
            start = time.perf_counter()
            bench.agree(page.goto(str(client.base_url.join(path))).status, 200)
            what = f"`{path}`, with {runs:,} runs and one of {rows:,} rows"
            bench.under(what, time.perf_counter() - start, 0.5, "s")
            if page.locator(".pending").count():
                page.locator(".pending").wait_for(state="detached", timeout=300_000)
                print(f"| Its view, which comes later | {time.perf_counter() - start:.2f} s | | |")
        page.close()
        time.sleep(3)
        bench.under("The server's memory, idle after those pages", _megabytes(pid), 200, "MB")


@contextmanager
def serving(bench: Bench) -> Iterator[tuple[httpx.Client, int]]:
    command = [*CLEARWELL, "serve", bench.folder, "--port=0"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as server:
        try:
            link = next(line for line in server.stdout if "token=" in line)
            url, token = re.search(r"(http\S+)/login\?token=(\w+)", link).groups()
            headers = {"Authorization": f"Bearer {token}"}
            with httpx.Client(base_url=url, headers=headers, timeout=60, trust_env=False) as client:
                yield client, server.pid
        finally:
            server.terminate()


def trigger_for(client: httpx.Client, pipeline: str) -> str:
    reply = client.post("/api/pipeline_schedules", json={"pipeline": pipeline})
    return reply.raise_for_status().json()["pipeline_schedule"]["url"]


def call(client: httpx.Client, url: str, **variables: int) -> int:
    reply = client.post(url, json={"pipeline_run": {"variables": variables}})
    return reply.raise_for_status().json()["pipeline_run"]["id"]


def end_of(client: httpx.Client, number: int, pause: float = 0.02) -> str:
    while True:
        status = client.get(f"/api/pipeline_runs/{number}").json()["pipeline_run"]["status"]
        if status not in ("initial", "running"):
            return status
        time.sleep(pause)


def _query(bench: Bench, statement: str) -> list[tuple[int]]:
    with closing(sqlite3.connect(bench.folder / "out.db")) as connection:
        return connection.execute(statement).fetchall()


def _megabytes(pid: int) -> float:
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def _copy_record(home: Path, count: int) -> None:
    """Put `count` older runs on record, each with its folder, its manifest and its job."""
    store, queue = Store(home), Queue(Database(home))
    manifest = store.find().manifest
    with queue.database.transaction():
        for number in range(count):
            status = "succeeded" if number % 20 else "failed"
            start = manifest.started_at - timedelta(minutes=count - number)
            copy = msgspec.structs.replace(
                manifest, run_id=f"r{number}", status=status, started_at=start
            )
            folder = store.path_of(copy.pipeline, copy.run_id)
            folder.mkdir()
            (folder / "manifest.json").write_bytes(msgspec.json.encode(copy))
            job = queue.add(copy.pipeline, RunRequest(run_id=copy.run_id), "api")
            queue.update(job, status=status, created_at=start.timestamp())
    (store.root / "ledger.sqlite").unlink()
    store.entries(1)  # rebuilds it
