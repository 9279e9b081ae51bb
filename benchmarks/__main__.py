"""Runs the benchmarks, and prints a row for each target."""

import pkgutil
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from fnmatch import fnmatch
from importlib import import_module
from pathlib import Path

import click

from benchmarks import jobs
from benchmarks.harness import Bench, JobFailed

_TOPICS = [module.name for module in pkgutil.iter_modules(jobs.__path__)]


@click.command()
@click.argument("wanted", nargs=-1, metavar="[TOPIC[.JOB]]...")
@click.option("--skip", multiple=True, metavar="TOPIC[.JOB]", help="Leave these jobs out.")
@click.option("--scale", default=1.0, help="Shrink the inputs, for a trial run.")
@click.option("--repeat", default=3, help="The most times that a command is timed.")
@click.option("--record", is_flag=True, help="Keep the ratios that guard against regressions.")
def main(
    wanted: tuple[str, ...], skip: tuple[str, ...], scale: float, repeat: int, record: bool
) -> None:
    """Run every job, or those named. A name may have a *, as in '*.*memory'.

    Run nothing else on the machine meanwhile.
    """
    if record and scale != 1:
        raise click.UsageError("Ratios are recorded at full size, so leave out --scale.")
    chosen = {name: job for name, job in _jobs(wanted or ("*",)) if not _is_named(name, skip)}
    if not chosen:
        raise click.UsageError(f"There is no such job. The topics are {', '.join(_TOPICS)}.")
    missed: list[str] = []
    print("| Job | Measured | Target | |\n|---|---|---|---|")
    for name, job in chosen.items():
        start = time.perf_counter()
        try:
            with tempfile.TemporaryDirectory() as folder:
                job(Bench(Path(folder), scale, repeat, missed, record))
        except Exception as error:
            print(error if type(error) is JobFailed else traceback.format_exc(), file=sys.stderr)
            print(f"| `{name}` | It did not finish | | FAILED |", flush=True)
            missed.append(name)
        print(f"{name} took {time.perf_counter() - start:.0f} s", file=sys.stderr)
    raise SystemExit(1 if missed else 0)


def _jobs(wanted: tuple[str, ...]) -> Iterator[tuple[str, Callable[[Bench], None]]]:
    """Yield the jobs that are named. Other topics are not imported, nor are their libraries."""
    for topic in _TOPICS:
        if any(fnmatch(topic, pattern.partition(".")[0]) for pattern in wanted):
            for function, job in vars(import_module(f"{jobs.__name__}.{topic}")).items():
                name = f"{topic}.{function.removeprefix('bench_')}"
                if function.startswith("bench_") and _is_named(name, wanted):
                    yield name, job


def _is_named(job: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatch(job, pattern if "." in pattern else f"{pattern}.*") for pattern in patterns)


main()
