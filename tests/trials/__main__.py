"""Runs seeded fault trials, and prints their figures.

PYTHONPATH=tests python -m trials 0-199 [--tmpfs] [--jobs N] [--record FILE]
"""
# ruff: noqa: T201

import argparse
import json
import multiprocessing
import os
import queue
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from pathlib import Path

# These clients would otherwise probe cloud metadata addresses.
os.environ["SNOWFLAKE_DISABLE_PLATFORM_DETECTION"] = "true"
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

from support import forking
from trials.places import Servers
from trials.scenario import FAULTS, STAGES, needs_slow_server, scenario_of
from trials.trial import Trial


def seeds_in(text):
    ranges = [part.partition("-") for part in text.split(",")]
    return [seed for low, _, high in ranges for seed in range(int(low), int(high or low) + 1)]


def main():
    parser = argparse.ArgumentParser(description="Runs seeded fault trials.")
    parser.add_argument("seeds", type=seeds_in, help="such as 0-199, or 7,12")
    parser.add_argument(
        "--tmpfs",
        action="store_true",
        help="mount a small file system to fill, which needs root, in place of a limit on files",
    )
    parser.add_argument(
        "--jobs",
        type=int,
        default=1,
        help="how many to run at once, each job with its own servers; trials mostly wait",
    )
    parser.add_argument("--record", type=Path, help="keep results here, and skip the seeds it has")
    parser.add_argument("-v", "--verbose", action="store_true", help="show each command's output")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped
    record = options.record
    results = json.loads(record.read_text()) if record and record.exists() else {}
    start, seeds = time.monotonic(), [seed for seed in options.seeds if str(seed) not in results]
    for seed, result in _results_of(seeds, options):
        results[str(seed)] = result
        if record:
            record.write_text(json.dumps(results))
    _print_figures({seed: results[str(seed)] for seed in options.seeds})
    cpu_seconds, seconds = sum(os.times()[:4]), time.monotonic() - start
    print(f"{len(seeds)} were run now, in {seconds:.0f} s, and {cpu_seconds:.0f} s of CPU in all.")
    return any(results[str(seed)]["ending"] == "WRONG" for seed in options.seeds)


def _results_of(seeds, options):
    """Run the trials in several jobs. Only the first starts the slow servers."""
    processes = multiprocessing.get_context("fork")
    slow = [seed for seed in seeds if needs_slow_server(seed)]
    shared, results = processes.Queue(), processes.Queue()
    jobs = [
        processes.Process(target=_work, args=[[] if number else slow, shared, results, options])
        for number in range(options.jobs)
    ]
    for job in jobs:
        job.start()
    for seed in [*(seed for seed in seeds if seed not in slow), *[None] * len(jobs)]:
        shared.put(seed)
    try:
        while any(job.is_alive() for job in jobs) or not results.empty():
            with suppress(queue.Empty):
                yield results.get(timeout=1)
    finally:
        shared.cancel_join_thread()
        for job in jobs:
            job.terminate()
            job.join()


def _work(own_seeds, shared, results, options):
    with Servers() as servers, _disk(options.tmpfs) as disk:
        servers.callback(forking.stop)
        for seed in chain(own_seeds, iter(shared.get, None)):
            (folder := disk / str(seed)).mkdir()
            trial = Trial(scenario_of(seed), folder, servers, can_fill=options.tmpfs)
            results.put((seed, _result_of(trial, options.verbose)))
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _disk(tmpfs):
    with tempfile.TemporaryDirectory(prefix="clearwell-trials-") as name, ExitStack() as stack:
        if tmpfs:
            subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", name], check=True)
            stack.callback(subprocess.run, ["umount", "--lazy", name])
        yield Path(name)


def _result_of(trial, verbose):
    result, detail, start = trial.result, "", time.monotonic()
    try:
        trial.run()
        ending = (
            "refused" if result.refused else "right after advice" if result.advised else "right"
        )
    except Exception:
        ending, detail, verbose = "WRONG", traceback.format_exc(limit=-3), True
    lines = [
        f"{trial.scenario.seed:3} {ending}: {trial.scenario}",
        *[*result.log, detail] * verbose,
    ]
    print("\n".join(lines), flush=True)
    struck = [(fault.kind, fault.stage, stopped) for fault, stopped in result.struck]
    return {"ending": ending, "struck": struck, "seconds": time.monotonic() - start}


def _print_figures(by_seed):
    results, scenarios = list(by_seed.values()), list(map(scenario_of, by_seed))
    struck = [each for result in results for each in result["struck"]]
    strikes = Counter((kind, stage) for kind, stage, _ in struck)
    stops = Counter(kind for kind, _, stopped in struck if stopped)
    print(f"\n| Fault | {' | '.join(STAGES)} | all | stopped the run |")
    for kind in FAULTS:
        counts = [strikes[kind, stage] for stage in STAGES]
        print(f"| {kind} | {' | '.join(map(str, [*counts, sum(counts), stops[kind]]))} |")
    print("Targets:", dict(Counter(kind for each in scenarios for kind in each.targets)))
    for trait in ("source", "mode", "shape", "before"):
        print(f"{trait.title()}:", dict(Counter(getattr(each, trait) for each in scenarios)))
    print(
        f"In {sum(bool(each['struck']) for each in results)} of {len(results)} trials,",
        "a fault struck inside a run.",
        dict(Counter(each["ending"] for each in results)),
    )


if __name__ == "__main__":
    sys.exit(main())
