"""A disk that takes no more gives a clear error, and what dead runs leave on it is swept."""

import os
import resource
from pathlib import Path
from unittest import mock

import polars as pl
from support.running import clearwell, fail, run, write


def test_a_disk_that_is_full_before_the_run_has_a_folder():
    def allow_no_bytes():
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

    arguments = "load", write("in.csv", "n\n1\n"), "out.csv"
    assert "File too large" in clearwell(*arguments, status=1, preexec_fn=allow_no_bytes).stderr
    clearwell(*arguments)
    assert Path(".clearwell/.gitignore").read_text() == "*\n"


def test_a_full_disk_that_polars_reports_can_be_retried():
    said = "parquet: File out of specification: underlying IO error: No space left (os error 28)"
    error = pl.exceptions.ComputeError(said)
    with mock.patch.object(pl.DataFrame, "write_parquet", side_effect=error):
        failure = fail([{"n": 1}]).run.manifest.failure
    assert failure.retryable
    assert failure.message.startswith("The run could not use its files")


def test_what_a_kill_left_beside_an_output_is_swept_once_it_is_old():
    old, recent = (Path(write(f".{mark}.out.csv.tmp", "n\n")) for mark in ("0a", "0b"))
    os.utime(old, (0, 0))
    run([{"n": 1}], target="out.csv")
    assert (old.exists(), recent.exists()) == (False, True)
