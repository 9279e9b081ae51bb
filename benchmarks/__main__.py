"""Runs the benchmarks, and prints a row for each target."""

import pkgutil
import tempfile
from importlib import import_module
from pathlib import Path

import click

from benchmarks import jobs
from benchmarks.harness import Bench


@click.command()
@click.argument("wanted", nargs=-1, metavar="[TOPIC[.JOB]]...")
@click.option("--scale", default=1.0, help="Shrink the inputs, for a trial run.")
@click.option("--repeat", default=3, help="The most times that a command is timed.")
def main(wanted: tuple[str, ...], scale: float, repeat: int) -> None:
    """Run every job, or those named. Run nothing else on the machine meanwhile."""
    topics = [module.name for module in pkgutil.iter_modules(jobs.__path__)]
    missed, ran = [], False
    print("| Job | Measured | Target | |\n|---|---|---|---|")
    for topic in topics:
        if wanted and topic not in {name.partition(".")[0] for name in wanted}:
            continue
        for name, job in vars(import_module(f"{jobs.__name__}.{topic}")).items():
            named = {topic, f"{topic}.{name.removeprefix('bench_')}"}
            if name.startswith("bench_") and (not wanted or named & set(wanted)):
                with tempfile.TemporaryDirectory() as folder:
                    job(Bench(Path(folder), scale, repeat, missed))
                ran = True
    if not ran:
        raise click.UsageError(f"There is no such job. The topics are {', '.join(topics)}.")
    raise SystemExit(1 if missed else 0)


main()
