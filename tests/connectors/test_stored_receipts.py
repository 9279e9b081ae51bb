"""A target that keeps no receipts has them kept in the run store, and loses nothing by that."""

import json
import sqlite3
from contextlib import closing

import pytest
from support.running import write

from clearwell import File, Pipeline, RunFailed, Table
from clearwell.connectors import APPEND, LoadResult, LoadSession, Target


class Recorder(Target):
    guarantee, modes, keeps_receipts, address = "idempotent", (APPEND,), False, "recorder"

    def __init__(self, *, locks_first=False, rejects_misfits=False):
        super().__init__()
        self.calls, self.locks_first, self.rejects_misfits = [], locks_first, rejects_misfits

    def open(self, request):
        return RecordingSession(self.calls, self.locks_first)


class RecordingSession(LoadSession):
    def __init__(self, calls, locks_first):
        self.calls, self.locks_first = calls, locks_first

    def misfits(self, batch):
        return [("name", batch["name"].str.len_chars() > 3, "is too long")]

    def write(self, batch):
        self.calls += batch["name"].to_list()

    def lock(self):
        self.calls.append("lock")

    def apply(self, mode, options):
        return LoadResult()

    def commit(self, receipt):
        self.calls.append("commit")

    def abort(self):
        pass


def load(target):
    write("in.csv", "id,name\n1,ann\n2,bernard\n")
    return Pipeline("job", source=File("in.csv"), target=target).run()


def test_its_misfits_are_rejected():
    target = Recorder(rejects_misfits=True)
    load(target)
    assert target.calls == ["ann", "lock", "commit"]


def test_it_is_locked_before_the_first_write_if_it_asks():
    target = Recorder(locks_first=True)
    load(target)
    assert target.calls == ["lock", "ann", "bernard", "commit"]


def test_state_of_a_newer_format_is_the_targets_fault_and_is_not_retried():
    target = Table("sqlite:///out.db", "t", mode="append")
    load(target)
    with closing(sqlite3.connect("out.db")) as database, database:
        newer = json.dumps({"format": 99})
        database.execute("UPDATE _clearwell_receipts SET state = ? WHERE state NOT NULL", [newer])
    with pytest.raises(RunFailed, match=r"^A newer Clearwell") as raised:
        load(target)
    assert not raised.value.run.manifest.failure.retryable
