"""Runs seeded fault trials, and prints their figures.

PYTHONPATH=tests python -m trials 0-199 [--tmpfs] [--record FILE]
"""
# ruff: noqa: T201

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections import Counter
from contextlib import ExitStack, contextmanager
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
    parser.add_argument("--record", type=Path, help="keep results here, and skip the seeds it has")
    parser.add_argument("-v", "--verbose", action="store_true", help="show each command's output")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped
    record = options.record
    results = json.loads(record.read_text()) if record and record.exists() else {}
    with Servers() as servers, _disk(options.tmpfs) as disk:
        for seed in options.seeds:
            if str(seed) not in results:
                (folder := disk / str(seed)).mkdir()
                trial = Trial(scenario_of(seed), folder, servers, can_fill=options.tmpfs)
                results[str(seed)] = _result_of(trial, options.verbose)
                shutil.rmtree(folder)
                if record:
                    record.write_text(json.dumps(results))
    asked = [results[str(seed)] for seed in options.seeds]
    _print_figures(asked)
    return any(each["ending"] == "WRONG" for each in asked)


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
        ending, detail, verbose = "WRONG", traceback.format_exc(limit=-1), True
    print(f"{trial.scenario.seed:3} {ending}: {trial.scenario}", flush=True)
    if verbose:
        print(*result.log, detail, sep="\n", flush=True)
    struck = [(fault.kind, fault.stage, stopped) for fault, stopped in result.struck]
    return {"ending": ending, "struck": struck, "seconds": time.monotonic() - start}


def _print_figures(results):
    struck = [each for result in results for each in result["struck"]]
    strikes = Counter((kind, stage) for kind, stage, _ in struck)
    stops = Counter(kind for kind, _, stopped in struck if stopped)
    print(f"\n| Fault | {' | '.join(STAGES)} | all | stopped the run |")
    for kind in FAULTS:
        counts = [strikes[kind, stage] for stage in STAGES]
        print(f"| {kind} | {' | '.join(map(str, [*counts, sum(counts), stops[kind]]))} |")
    print(
        f"{len(results)} trials in {sum(each['seconds'] for each in results):.0f} s.",
        f"In {sum(bool(each['struck']) for each in results)}, a fault struck inside a run.",
        dict(Counter(each["ending"] for each in results)),
    )


if __name__ == "__main__":
    sys.exit(main())
