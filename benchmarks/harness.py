"""Times whole processes in turn, checks that they agree, and prints ratios against targets."""

from __future__ import annotations

import json
import os
import shutil
import statistics
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

PROGRAMS = Path(__file__).parent / "programs"
"""The pipelines and the peers' scripts that are timed."""

CLEARWELL = (sys.executable, "-m", "clearwell")
CACHE = Path(os.environ.get("CLEARWELL_PEERS") or Path.home() / ".cache" / "clearwell-benchmarks")

_USUAL_RATIOS = Path(__file__).parent / "usual_ratios.json"
_REGRESSION = 1.3
"""How many times its recorded ratio a job may take before that counts as a regression."""
_ENOUGH_SECONDS = 5
"""A command is not timed again once its runs have taken this long."""

_KNOWN_PEERS = {
    "dlt": (
        "dlt[duckdb,parquet,postgres,sqlalchemy]==1.31.0",
        *("adbc-driver-postgresql", "pandas", "polars", "pymysql"),
    ),
    "phaser": ("phaser==0.3", "clevercsv", "pandas"),
}
_NO_TELEMETRY = {
    "RUNTIME__DLTHUB_TELEMETRY": "false",
    "SNOWFLAKE_DISABLE_PLATFORM_DETECTION": "true",
    "AWS_EC2_METADATA_DISABLED": "true",
}
# A child starts with its parent's peak memory, so a small process in between does the measuring.
# Given KILL_AT_BYTES it kills a process that takes more, as a container would. That needs Linux.
_STOPWATCH = """
import os, resource, subprocess, sys, time
start = time.perf_counter()
process = subprocess.Popen(sys.argv[1:], stdout=sys.stderr)
while (limit := os.environ.get("KILL_AT_BYTES")) and process.poll() is None:
    with open(f"/proc/{process.pid}/statm") as pages:
        taken, mapped = (int(n) * resource.getpagesize() for n in pages.read().split()[1:3])
    if taken > int(limit):
        process.kill()
        print(f"It was killed at {taken} bytes, of which {mapped} were files'.", file=sys.stderr)
    time.sleep(0.02)
status = process.wait()
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
peak = usage.ru_maxrss / (1 << (20 if sys.platform == "darwin" else 10))
print(time.perf_counter() - start, peak, usage.ru_utime + usage.ru_stime)
sys.exit(status)
"""


class JobFailed(Exception):
    """A program failed, or the programs' results differ."""


@dataclass(frozen=True)
class Timing:
    """The median time and CPU time of a command, and the most memory that it took."""

    seconds: float
    peak_mb: float = 0.0
    cpu_seconds: float = 0.0


def peer(name: str, *requirements: str) -> str:
    """The Python of a peer's own environment, which is installed on first use."""
    folder = CACHE / name
    python = str(folder / "bin" / "python")
    if not (folder / "complete").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        uv = ["uv", "pip", "install", "-q", "--compile-bytecode", "-p", python]
        install = uv if shutil.which("uv") else [python, "-m", "pip", "install", "-q"]
        subprocess.run([*install, *(requirements or _KNOWN_PEERS[name])], check=True)
        (folder / "complete").touch()
    return python


def cached(name: str, make: Callable[[Path], object]) -> Path:
    """An input file or folder that is kept between runs. `make` writes it on first use."""
    path = CACHE / "data" / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        make(unfinished := path.with_name(f"unfinished-{os.getpid()}-{name}"))
        unfinished.replace(path)
    return path


@dataclass
class Bench:
    """What a job is given. Its commands run in `folder`, which is emptied before each job."""

    folder: Path
    scale: float = 1.0
    repeat: int = 3
    missed: list[str] = field(default_factory=list)
    records: bool = False

    def size(self, rows: int) -> int:
        """`rows`, or fewer in a trial run."""
        return max(100, int(rows * self.scale))

    def time(
        self,
        *command: object,
        repeat: int | None = None,
        before: Callable[[], object] | None = None,
        env: dict[str, str] | None = None,
    ) -> Timing:
        """Run `command` a few times, each after `before`, with a new store of runs.

        Without `repeat`, a slow command is run fewer times. Of two runs, the quicker counts.
        """
        results: list[tuple[float, ...]] = []
        for _ in range(min(repeat or self.repeat, self.repeat)):
            shutil.rmtree(self.folder / ".clearwell", ignore_errors=True)
            if before:
                before()
            done = subprocess.run(
                [sys.executable, "-S", "-c", _STOPWATCH, *map(str, command)],
                cwd=self.folder,
                env={**os.environ, **_NO_TELEMETRY, **(env or {})},
                capture_output=True,
                text=True,
            )
            if done.returncode:
                raise JobFailed(f"{' '.join(map(str, command))} failed:\n{done.stderr[-3000:]}")
            results.append(tuple(map(float, done.stdout.split())))
            if repeat is None and sum(result[0] for result in results) >= _ENOUGH_SECONDS:
                break
        seconds, peaks, cpu = zip(*results, strict=True)
        return Timing(statistics.median_low(seconds), max(peaks), statistics.median_low(cpu))

    def agree(self, *results: object) -> None:
        """Stop unless every program got the same result."""
        if any(result != results[0] for result in results):
            raise JobFailed(f"The results differ: {str(results)[:3000]}")

    def faster(self, what: str, ours: Timing, theirs: Timing, target: float) -> None:
        """Report a target of being so many times faster than a peer."""
        ratio = theirs.seconds / ours.seconds
        figures = f"{ratio:.2f}x faster ({ours.seconds:.2f} s against {theirs.seconds:.2f} s)"
        self._report(what, figures, f"{target:g}x", ratio >= target)

    def within(self, what: str, ours: Timing, baseline: Timing, target: float) -> None:
        """Report a target of taking at most so many times a baseline's time."""
        ratio = ours.seconds / baseline.seconds
        figures = f"{ratio:.2f}x the time ({ours.seconds:.2f} s against {baseline.seconds:.2f} s)"
        self._report(what, figures, f"at most {target:g}x", ratio <= target)

    def as_usual(self, what: str, ours: Timing, baseline: Timing, *, wall: bool = False) -> None:
        """Report a ratio that has no target, but must stay near the one that was recorded.

        It compares CPU time, which varies so little that one run is enough. Where a server does
        much of the work, pass `wall`.
        """
        mine, theirs = (each.seconds if wall else each.cpu_seconds for each in (ours, baseline))
        ratio, usual = mine / theirs, json.loads(_USUAL_RATIOS.read_text())
        if self.records:
            usual[what] = round(ratio, 2)
            _USUAL_RATIOS.write_text(json.dumps(usual, indent=2, sort_keys=True) + "\n")
        clock = "time" if wall else "CPU time"
        figures = f"{ratio:.2f}x the {clock} ({mine:.2f} s against {theirs:.2f} s)"
        bound = usual.get(what, 0) * _REGRESSION
        rule = f"a regression past {bound:.2f}x" if bound else "none is recorded"
        self._report(what, figures, rule, ratio <= bound)

    def under(self, what: str, value: float, limit: float, unit: str) -> None:
        """Report a target on a figure of its own, such as memory."""
        self._report(what, f"{value:,.2f} {unit}", f"under {limit:,g} {unit}", value <= limit)

    def _report(self, what: str, figures: str, target: str, met: bool) -> None:
        print(f"| {what} | {figures} | {target} | {'met' if met else 'MISSED'} |", flush=True)
        if not met:
            self.missed.append(what)


def remove(folder: Path, patterns: Sequence[str]) -> None:
    """Delete what an earlier run of a program left."""
    for path in (path for pattern in patterns for path in folder.glob(pattern)):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
