"""Runs seeded fault trials, and prints their figures.

PYTHONPATH=tests python -m trials 0-199 [--tmpfs]
"""
# ruff: noqa: T201

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

# These clients would otherwise probe cloud metadata addresses.
os.environ["SNOWFLAKE_DISABLE_PLATFORM_DETECTION"] = "true"
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

from trials.places import Servers
from trials.scenario import FAULTS, STAGES, scenario_of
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
    parser.add_argument("-v", "--verbose", action="store_true", help="show each command's output")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped
    endings, strikes, stops, start = Counter(), Counter(), Counter(), time.monotonic()
    with Servers() as servers, ExitStack() as stack:
        disk = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="clearwell-trials-")))
        if options.tmpfs:
            subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", disk], check=True)
            stack.callback(subprocess.run, ["umount", "--lazy", disk])
        for seed in options.seeds:
            (folder := disk / str(seed)).mkdir()
            trial = Trial(scenario_of(seed), folder, servers, can_fill=options.tmpfs)
            endings[_ending_of(trial, options.verbose)] += 1
            endings["with no fault inside a run"] += not trial.result.struck
            strikes.update((fault.kind, fault.stage) for fault, _ in trial.result.struck)
            stops.update(fault.kind for fault, stopped in trial.result.struck if stopped)
            shutil.rmtree(folder)
    print(f"\n| Fault | {' | '.join(STAGES)} | all | stopped the run |")
    for kind in FAULTS:
        counts = [strikes[kind, stage] for stage in STAGES]
        print(f"| {kind} | {' | '.join(map(str, [*counts, sum(counts), stops[kind]]))} |")
    print(f"{len(options.seeds)} trials in {time.monotonic() - start:.0f} s: {dict(endings)}")
    return bool(endings["WRONG"])


def _ending_of(trial, verbose):
    result, detail = trial.result, ""
    try:
        trial.run()
        ending = (
            "refused" if result.refused else "right after advice" if result.advised else "right"
        )
    except Exception:
        ending, detail, verbose = "WRONG", traceback.format_exc(limit=-1), True
    print(f"{trial.scenario.seed:3} {ending}: {trial.scenario}", flush=True)
    if verbose:
        print(*result.log, detail, sep="\n", flush=True)
    return ending


if __name__ == "__main__":
    sys.exit(main())
