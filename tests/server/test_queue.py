"""What becomes of queued runs, on a real server."""

import os
import signal
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest
from support.running import clearwell, write
from support.serving import loaded, pipeline, reads, serving, until

from clearwell.jobs.run_request import RunRequest
from clearwell.server import queue
from clearwell.server.database import Database
from clearwell.server.errors import QueueFullError


def gone(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    return False


def wait_until_followed(upstream):
    """Only runs that start once the scheduler has seen a follower are followed."""
    query = "SELECT 1 FROM marks WHERE rule = ?"
    with closing(sqlite3.connect(".clearwell/server/state.sqlite")) as state:
        until(lambda: state.execute(query, [f"after {upstream}"]).fetchall())


def test_retries_continue_one_run_and_only_the_last_failure_alerts(webhook):
    pipeline("p", retries=1, retry_delay="1h", on_failure=webhook.url)
    Path("p.crash").touch()
    with serving() as server:
        number = server.start("p", month="01")
        waiting = until(lambda: (run := server.run(number))["error"] and run)
        assert (waiting["status"], webhook.posts) == ("initial", [])
        assert "left with status 9" in waiting["error"]

        Path("p.crash").rename("p.fail")
        server.post(f"/api/pipeline_runs/{number}/retry")  # cuts the hour short
        assert "the feed is down" in server.ended(number, "failed")["error"]
        assert until(lambda: webhook.posts)[0]["run_id"] == waiting["run_id"]

        Path("p.fail").unlink()
        server.post(f"/api/pipeline_runs/{number}/retry")
        assert server.ended(number)["error"] is None
        assert server.owner.post(f"/api/pipeline_runs/{number}/retry").status_code == 409
    assert [run for run, _ in reads("p")] == [waiting["run_id"]] * 3
    assert (loaded("p"), len(webhook.posts)) == (["01"], 1)


def test_limits_pause_cancel_and_time_out():
    pipeline("p", max_concurrent=1)
    pipeline("slow", timeout=1)
    Path("p.hold").touch()
    Path("slow.hold").touch()
    with serving("--workers=3") as server:
        first, second = (server.start("p", month=month) for month in "12")
        assert "time-out of 1s" in server.ended(server.start("slow"), "failed")["error"]
        ((_, pid),) = until(lambda: reads("p"))
        assert [server.run(each)["status"] for each in (first, second)] == ["running", "initial"]

        server.post("/api/pipelines/p/state/paused")
        third = server.call(server.trigger("p"), month="3").json()["pipeline_run"]["id"]
        for number in (second, first):
            server.post(f"/api/pipeline_runs/{number}/cancel")
            server.ended(number, "cancelled")
        assert gone(pid)
        Path("p.hold").unlink()
        server.ended(server.start("p", month="4"))
        assert server.run(third)["status"] == "initial"
        server.post("/api/pipelines/p/state/active")
        server.ended(third)
    assert loaded("p") == ["3", "4"]


def test_the_queue_survives_sigkill_and_each_run_lands_once():
    pipeline("p")
    Path("p.hold").touch()
    with serving("--workers=2") as server:
        numbers = [server.start("p", month=month) for month in "123"]
        until(lambda: len(reads("p")) == 2)
        server.kill()
        (survivor, _), (victim, pid) = reads("p")
        os.kill(pid, signal.SIGKILL)
        with serving("--workers=2") as restarted:
            until(lambda: len(reads("p")) == 3)
            Path("p.hold").unlink()
            for number in numbers:
                restarted.ended(number)
    runs = [run for run, _ in reads("p")]
    assert (runs.count(survivor), runs.count(victim), len(runs)) == (1, 2, 4)
    assert loaded("p") == ["1", "2", "3"]


def test_a_stopped_server_leaves_no_process_and_its_runs_go_on_later():
    pipeline("p")
    Path("p.hold").touch()
    with serving() as server:
        number = server.start("p", month="1")
        ((_, pid),) = until(lambda: reads("p"))
        server.process.terminate()
        assert server.process.wait(120) == 0
        assert gone(pid)
    with serving() as server:
        server.ended(number)
    assert loaded("p") == ["1"]


def test_two_servers_run_each_slot_once_and_one_takes_over_from_the_other():
    pipeline("p", schedule="1s")
    with serving() as first, serving() as second:
        until(lambda: len(second.runs("p", status="completed")) >= 2)
        first.kill()
        killed = f"slot-{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}"
        until(lambda: second.runs("p", status="completed")[0]["run_id"] > killed)
    slots = [run for run, _ in reads("p")]
    assert slots == sorted(set(slots))
    assert len(set(loaded("p", "run"))) == len(loaded("p", "run")) >= 3


def test_a_pipeline_follows_others_with_their_variables():
    pipeline("a")
    pipeline("b", working_dir="elsewhere")
    pipeline("both", after=["a", "b"])
    with serving() as server:
        wait_until_followed("b")
        for month in "12":
            server.ended(server.start("a", month=month))
        assert server.runs("both") == []
        clearwell("run", "b.py", "--var", "month=2")
        (run,) = until(lambda: server.runs("both"))
        assert server.ended(run["id"])["cause"] == "after"
        assert [each["cause"] for each in server.runs("b")] == ["command"]
    assert loaded("both") == ["2"]


def test_a_follower_gets_the_variables_of_a_commands_run_that_the_server_retried():
    pipeline("a")
    pipeline("b", after="a")
    Path("a.fail").touch()
    with serving() as server:
        server.ended(server.start("a", month="1"), "failed")
        wait_until_followed("a")
        clearwell("run", "a.py", "--var", "month=2", "--run-id", "by-hand", status=1)
        Path("a.fail").unlink()
        server.post("/api/pipeline_runs/by-hand/retry")
        (run,) = until(lambda: server.runs("b"))
        server.ended(run["id"])
    assert loaded("b") == ["2"]


def test_a_slot_does_not_run_after_an_upstream_that_failed():
    pipeline("a")
    pipeline("b", schedule="1s", after="a")
    Path("a.fail").touch()
    with serving() as server:
        number = server.ended(server.start("a"), "failed")["id"]
        assert "runs after 'a'" in until(lambda: server.runs("b", status="failed"))[0]["error"]
        assert reads("b") == []
        Path("a.fail").unlink()
        server.post(f"/api/pipeline_runs/{number}/retry")
        until(lambda: server.runs("b", status="completed"))


def test_a_broken_file_harms_nothing_else_and_is_seen_when_mended():
    pipeline("good")
    write("typo.py", "from clearwell import Pipeline\nPipeline(\n")
    write("dies.py", "import os\nimport clearwell\nos._exit(3)\nclearwell.Pipeline()\n")
    write("script.py", "open('script.ran', 'w')\n")
    write(
        "imports.py",
        "from clearwell import Pipeline\nfrom good import good\nx = Pipeline('x', after=good)",
    )
    with serving() as server:
        until(lambda: len(server.get("/api/pipelines")["problems"]) == 2)
        listed = server.get("/api/pipelines")
        assert "status 3" in listed["problems"]["dies.py"]
        assert "line 2" in listed["problems"]["typo.py"]
        assert [each["path"] for each in listed["pipelines"]] == ["good.py", "imports.py"]
        server.ended(server.start("good"))

        pipeline("typo")
        server.ended(server.start("typo"))
        write("typo.py", "from clearwell import Pipeline\nPipeline(\n")
        assert "line 2" in server.ended(server.start("typo"), "failed")["error"]
    assert not Path("script.ran").exists()


def test_a_full_queue_takes_no_more_but_still_knows_what_it_has(monkeypatch):
    monkeypatch.setattr(queue, "MOST_QUEUED", 2)
    jobs = queue.Queue(Database(Path("home")))
    first = jobs.add("p", RunRequest(run_id="1"), "api")
    with pytest.raises(QueueFullError):
        jobs.renew("p", [RunRequest(run_id="2"), RunRequest(run_id="3")], "backfill")
    jobs.add("p", RunRequest(run_id="2"), "api")
    with pytest.raises(QueueFullError):
        jobs.add("p", RunRequest(run_id="3"), "api")
    assert jobs.add("p", RunRequest(run_id="1"), "api") == first
