"""Follows a busy database through kills of Clearwell and crashes of either server."""

import random
import tempfile
import threading
import time
from collections import Counter
from contextlib import closing

from log_trial.workload import HISTORY, Workload, digests
from support import forking

from clearwell import Replication

_PATIENCE_SECONDS = 240


def replicate(source, target, folder, follow):
    options = {"exclude": HISTORY, "cdc": True, "follow": follow, "working_dir": folder}
    Replication(source=source, target=target, **options).run()


class Trial:
    """One trial. The seed fixes each thread's choices, though not how the threads interleave.

    Args:
        source: An empty database with a change log.
        target: An empty PostgreSQL database.
        servers: The servers that may be crashed, by what to call them.
        seed: Any number.
        tell: Is given a line about each round.
    """

    def __init__(self, source, target, servers, seed, tell=lambda line: None):
        self._source, self._target, self._servers, self._tell = source, target, servers, tell
        self._random = random.Random(seed)
        self._workload = Workload(source, self._random)
        self._ticks_with_all_tables = set()
        self._ticks, self._seconds_to_commit = set(), 1
        self.counts = Counter()

    def run(self, kills, crash_every):
        """Kill the follower so often, and crash a server in every so many of those rounds."""
        workload, stop = self._workload, threading.Event()
        jobs = [(workload.keep_writing, 0.3)] * 3 + [(workload.keep_altering, 0.7)]
        threads = [
            threading.Thread(target=job, args=(random.Random(self._random.random()), stop, pause))
            for job, pause in jobs
        ]
        with tempfile.TemporaryDirectory() as folder:
            try:
                for thread in threads:
                    thread.start()
                for number in range(1, kills + 1):
                    self._round(folder, self._servers and number % crash_every == 0)
                    self._tell(f"kill {number}: at tick {self._check()} of {workload.commits}")
            finally:
                stop.set()
                for thread in threads:
                    thread.join()
            replicate(self._source.url, self._target.url, folder, follow=False)
        for table in [*workload.tables, "clock"]:
            assert _rows(self._source, table) == _rows(self._target, table), table
        self.counts.update(commits=workload.commits, alterations=workload.alterations)
        self.counts.update(tables=len(workload.tables) + 1, states_seen=len(self._ticks))
        return self.counts

    def _round(self, folder, crashes):
        follower = forking.start(replicate, self._source.url, self._target.url, folder, True)
        try:
            # Kills are spread over the time up to a first commit, and over that of the next batch.
            if crashes or self._random.random() < 0.25:
                began = time.monotonic()
                self._await_progress(follower)
                self._seconds_to_commit = min(time.monotonic() - began, 3)
                time.sleep(self._random.uniform(0, self._seconds_to_commit / 3))
            else:
                time.sleep(self._random.uniform(0, self._seconds_to_commit))
            if crashes:
                names = sorted(self._servers)
                name = names[self.counts["crashes"] % len(names)]
                self._servers[name].crash()
                self._servers[name].start()
                self.counts.update(["crashes", f"crashes of the {name}"])
                self._await_progress(follower)  # it must find its own way back
            assert follower.is_alive(), "the follower has ended by itself"
        finally:
            follower.kill()
            follower.join()
        self.counts["kills"] += 1

    def _await_progress(self, follower):
        before, deadline = self._check(), time.monotonic() + _PATIENCE_SECONDS
        while self._tick() == before:
            assert follower.is_alive(), "the follower has ended by itself"
            assert time.monotonic() < deadline, "the follower is stuck"
            time.sleep(0.1)
        self._check()

    def _tick(self):
        has_clock = "clock" in self._target.tables()
        return self._target.sql("SELECT tick FROM clock")[0][0] if has_clock else None

    def _check(self):
        """Assert that the target is in a state that the source once had, and give its tick."""
        with closing(self._target.connect()) as connection:
            cursor = connection.cursor()
            while (tables := self._begin_reading(cursor)) is None:
                cursor.execute("ROLLBACK")
            if "clock" not in tables:
                return None
            tick = cursor.execute("SELECT tick FROM clock").fetchone()[0]
            found = digests(cursor, sorted(tables - {"clock"}))
        states = self._workload.states_at(tick)
        if len(self._ticks_with_all_tables) < 2:  # the first copy lands a table at a time
            if any(state.keys() == found.keys() for state in states):
                self._ticks_with_all_tables.add(tick)
            states = [{table: state.get(table) for table in found} for state in states]
        wrong = [t for t in {*found, *states[0]} if found.get(t) != states[0].get(t)]
        assert found in states, f"at tick {tick}, the source never had such {sorted(wrong)}"
        # A follower starts a batch again if the schema changes under it, so that must pause.
        if tick not in self._ticks:
            self._workload.alterations_allowed = self._workload.alterations + 2
        self._ticks.add(tick)
        self.counts["checks"] += 1
        return tick

    def _begin_reading(self, cursor):
        """Take a snapshot and list its tables. Locks come first, as a rewrite would empty one."""
        import psycopg

        tables = {table for table in self._target.tables() if not table.startswith("_clearwell")}
        cursor.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
        try:
            if tables:
                cursor.execute(f"LOCK {', '.join(tables)} IN ACCESS SHARE MODE NOWAIT")
        except psycopg.errors.LockNotAvailable:
            time.sleep(0.02)
            return None
        cursor.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
        seen = {table for (table,) in cursor.fetchall() if not table.startswith("_clearwell")}
        return tables if seen == tables else None


def _rows(database, table):
    """Count a table's rows by their values, as the database's own driver gives them."""
    with closing(database.connect()) as connection:
        cursor = connection.cursor()
        cursor.execute(f"SELECT * FROM {table}")
        names = [column[0] for column in cursor.description]
        return Counter(
            frozenset(pair for pair in zip(names, row, strict=True) if pair[1] is not None)
            for row in cursor.fetchall()
        )
