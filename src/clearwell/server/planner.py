"""Queues the runs that are due: a schedule's slots, and those that follow other pipelines."""

from __future__ import annotations

from datetime import UTC, datetime

import msgspec
import xxhash

from clearwell.jobs.description import PipelineDescription
from clearwell.jobs.run_request import RunRequest
from clearwell.model.schedule import Schedule, time_variables
from clearwell.runs.storage.ledger import variables_key
from clearwell.server import tokens
from clearwell.server.catalog import store_at
from clearwell.server.history import RunRecord
from clearwell.server.queue import Queue

_CATCHING_UP = 100
"""How many of a pipeline's runs wait at once while it catches up."""

_UPSTREAM_RUNS_SEARCHED = 1_000
_SLOT = "slot-"


class Planner:
    """Queues runs that are due. Each has an id made from its cause, so none is queued twice."""

    def __init__(self, queue: Queue) -> None:
        self._queue, self._database = queue, queue.database

    def plan_slots(self, pipeline: PipelineDescription, now: datetime) -> None:
        """Queue the slots that have come by `now`: all of them to catch up, or else the last."""
        if (schedule := pipeline.operation.slots) is None:
            return
        name, rule = pipeline.name, _schedule_rule(schedule)
        mark = self._mark(name, rule, now)
        if (slot := schedule.after(mark)) > now:
            return
        paused = name in self._queue.paused()
        with self._database.transaction():
            if pipeline.catches_up:
                for _ in range(0 if paused else _CATCHING_UP - self._queue.count("queued", name)):
                    if slot > now:
                        break
                    self._queue.add(name, _slot_request(schedule, slot), "schedule")
                    mark, slot = slot, schedule.after(slot)
            else:
                # A slot that has not even begun makes another needless.
                behind = (
                    "pipeline = ? AND status = 'queued' AND cause = 'schedule' AND failures = 0"
                )
                if not paused and self._queue.select(behind, name):
                    return
                mark = schedule.latest(now)
                if not paused and not self._queue.get(name, _slot_request(schedule, mark).run_id):
                    self._queue.add(name, _slot_request(schedule, mark), "schedule")
            query = "UPDATE marks SET moment = ? WHERE pipeline = ? AND rule = ?"
            self._database.run(query, mark.timestamp(), name, rule)

    def plan_followers(
        self, pipeline: PipelineDescription, upstreams: list[PipelineDescription], now: datetime
    ) -> None:
        """Queue a run for each set of like successes of the pipelines that this one follows."""
        for upstream in upstreams:
            since = self._mark(pipeline.name, f"after {upstream.name}", now)
            store = store_at(upstream.working_dir)
            entries = store.entries(
                _UPSTREAM_RUNS_SEARCHED, pipeline=upstream.name, status="succeeded", dry_run=False
            )
            recent = [
                entry.run_id
                for entry in entries
                if datetime.fromisoformat(entry.started_at) >= since
            ]
            unseen = self._database.run(
                """SELECT value FROM json_each(?) WHERE NOT EXISTS (SELECT 1 FROM arrivals
                WHERE pipeline = ? AND upstream = ? AND run_id = value) ORDER BY key DESC""",
                *(msgspec.json.encode(recent).decode(), pipeline.name, upstream.name),
            )
            for (run_id,) in unseen:
                job = self._queue.get(upstream.name, run_id)
                request = RunRecord(upstream.name, run_id, store, job, None).request(self._queue)
                with self._database.transaction():
                    self._arrive(pipeline, upstream.name, request)

    def forget_old_rules(self, pipeline: PipelineDescription) -> None:
        """Drop the marks of rules that it no longer has, so that one put back starts afresh."""
        operation = pipeline.operation
        rules = [f"after {name}" for name in operation.after]
        rules += [_schedule_rule(operation.slots)] if operation.slots else []
        for (rule,) in self._database.run(
            "SELECT rule FROM marks WHERE pipeline = ?", pipeline.name
        ):
            if rule not in rules:
                query = "DELETE FROM marks WHERE pipeline = ? AND rule = ?"
                self._database.run(query, pipeline.name, rule)

    def _mark(self, pipeline: str, rule: str, now: datetime) -> datetime:
        """A rule holds from the moment when it is first seen."""
        query = "SELECT moment FROM marks WHERE pipeline = ? AND rule = ?"
        for (moment,) in self._database.run(query, pipeline, rule):
            return datetime.fromtimestamp(moment, UTC)
        self._database.run("INSERT INTO marks VALUES (?, ?, ?)", pipeline, rule, now.timestamp())
        return now

    def _arrive(self, pipeline: PipelineDescription, upstream: str, request: RunRequest) -> None:
        # Slots of different schedules never have the same times, yet must be able to match.
        timed = request.run_id.startswith((_SLOT, f"after-{_SLOT}"))
        likeness = tokens.hashed(variables_key({} if timed else request.variables))
        self._database.run(
            "INSERT INTO arrivals VALUES (?, ?, ?, ?, 1)",
            *(pipeline.name, upstream, request.run_id, likeness),
        )
        like = "pipeline = ? AND likeness = ? AND waiting", pipeline.name, likeness
        arrived = self._database.run(f"SELECT upstream FROM arrivals WHERE {like[0]}", *like[1:])
        if {row[0] for row in arrived} >= set(pipeline.operation.after):
            self._database.run(f"UPDATE arrivals SET waiting = 0 WHERE {like[0]}", *like[1:])
            digest = xxhash.xxh3_64_hexdigest(f"{upstream}/{request.run_id}".encode())
            follower = RunRequest(
                run_id=f"after-{_SLOT if timed else ''}{digest}",
                variables=request.variables,
                untrusted=request.untrusted,
            )
            self._queue.add(pipeline.name, follower, "after")


def _schedule_rule(schedule: Schedule) -> str:
    return f"schedule {schedule.text} {schedule.timezone}"


def _slot_request(schedule: Schedule, slot: datetime) -> RunRequest:
    start, end = (bound.astimezone(schedule.zone) for bound in (schedule.before(slot), slot))
    return RunRequest(
        run_id=f"{_SLOT}{slot:%Y%m%d-%H%M%S}", variables=time_variables(end, start, end)
    )
