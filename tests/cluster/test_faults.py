"""Workers and drivers that die, tasks that run twice, and clusters that cannot do the work."""

import os
import shutil
import socket
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from support.cluster import Dask, attempt, both, contents, places, until
from support.running import clearwell, query, write

from clearwell import DefinitionError, Pipeline, Run, find_pipeline
from clearwell.cluster import Cluster, connection, shared_storage
from clearwell.common.errors import ClusterError

# Each row is logged as a worker takes it. `dies` and `waits` are files that name a row.
_JOB = """
    import os
    import time

    import clearwell.common.settings
    from clearwell import IntColumn, Phase, Pipeline, Table, row_step, stateless

    clearwell.common.settings.PYTHON_CELLS = 24
    HERE = os.path.dirname(os.path.abspath(__file__))

    @row_step
    @stateless
    def square(row):
        n = row["n"]
        with open(f"{HERE}/seen", "a") as log:
            log.write(f"{n}\\n")
        if os.path.exists(marker := f"{HERE}/dies-{n}"):
            if not os.path.getsize(marker):
                os.remove(marker)
            time.sleep(1)  # so that the driver has the results of this worker's earlier tasks
            os.kill(os.getpid(), 9)
        while os.path.exists(f"{HERE}/waits-{n}"):
            time.sleep(0.05)
        row["square"] = n * n
        return row

    clean = Phase("clean", [square], [IntColumn("n")])
    target = Table("sqlite:///out.db", "out", mode="append")
    job = Pipeline("job", source="in.csv", phases=[clean], target=target)
"""
_SQUARES = [(n, n * n) for n in range(12)]


@pytest.fixture
def job(small_parts):
    write("in.csv", "n\n" + "".join(f"{n}\n" for n in range(12)))
    return find_pipeline(write("job.py", _JOB))


def seen():
    return Counter(map(int, Path("seen").read_text().split())) if Path("seen").exists() else {}


def test_a_worker_killed_in_mid_task_costs_only_that_task(dask, job):
    write("dies-7", "")
    run = job.run(cluster=dask.cluster())
    assert query("out.db", "SELECT * FROM out") == _SQUARES
    assert places(run)["square"] == "workers"
    assert [n for n, times in sorted(seen().items()) if times > 1] == [6, 7]
    assert sum(worker.poll() is not None for worker in dask.workers) == 1


def test_a_task_that_kills_worker_after_worker_fails_the_run_and_a_resume_keeps_the_rest(dask, job):
    write("dies-10", "always")
    dask.scale(3)
    failed = attempt(job, cluster=dask.cluster(), run_id="once")
    assert "2 workers died on one task" in failed.manifest.failure.message
    assert failed.manifest.failure.retryable
    os.remove("dies-10")
    run = job.run(cluster=dask.cluster(), run_id="once")
    assert query("out.db", "SELECT * FROM out") == _SQUARES
    assert "of them in an earlier attempt" in run.summary()


@pytest.mark.parametrize("goes_on", ["on the cluster", "locally"])
def test_a_killed_driver_is_resumed(dask, job, goes_on):
    write("waits-9", "")
    options = ["--cluster", dask.address]
    with subprocess.Popen([sys.executable, "-m", "clearwell", "run", "job.py", *options]) as driver:
        until(lambda: len(list(Path(".clearwell").glob("runs/*/*/shared/*/*.done"))) == 3)
        driver.kill()
    os.remove("waits-9")
    if goes_on == "locally":
        clearwell("resume")
    else:
        assert "4 parts, 3 of them in an earlier attempt" in clearwell("resume", *options).stdout
        assert all(seen()[n] == 1 for n in range(9))
    assert query("out.db", "SELECT * FROM out") == _SQUARES
    assert not Run.open().folder.shared.exists()


def test_a_task_that_runs_twice_changes_nothing(dask, job, monkeypatch):
    def twice(self, function, *arguments):
        submit(self, function, *arguments).result()
        return submit(self, function, *arguments)

    submit, job.target = Cluster.submit, None
    monkeypatch.setattr(Cluster, "submit", twice)
    both(dask.cluster(), lambda: job)
    assert set(seen().values()) == {3}


def test_a_damaged_shared_file_fails_one_attempt_only(dask, job, monkeypatch):
    def damaged(self, run, keys):
        adopt(self, run, keys)
        next(iter(keys)).write_bytes(b"damaged")

    adopt = shared_storage._SharedFolder.adopt
    with monkeypatch.context() as patch:
        patch.setattr(shared_storage._SharedFolder, "adopt", damaged)
        failed = attempt(job, cluster=dask.cluster(), run_id="once")
    assert "is damaged. Resume the run" in failed.manifest.failure.message
    job.run(cluster=dask.cluster(), run_id="once")
    assert query("out.db", "SELECT * FROM out") == _SQUARES


def test_workers_share_s3_and_no_folder(dask, job, s3, monkeypatch):
    monkeypatch.setenv("CLEARWELL_KEY", "a long random text")
    job.target = None
    local = job.run()
    job.working_dir = s3.url("runs")
    no_login = dask.only(1, env={"AWS_ACCESS_KEY_ID": ""})
    with (
        no_login,
        pytest.raises(DefinitionError, match=r"cannot use s3://.* credentials of their"),
    ):
        job.run(cluster=dask.cluster())
    with dask.only(1):
        run = job.run(cluster=dask.cluster())
        assert set(places(run).values()) == {"workers"}
        assert contents(run) == contents(local)
        left = [key for key in s3.keys() if run.id in key and "/shared/" in key]  # noqa: SIM118
        assert len(left) == len(run.manifest.tables["clean"].parts)
        job.context.add_variable("part", "")
        outcomes = dask.cluster().backfill(job, {"part": "a"})
    assert [outcome.error for _, outcome in outcomes] == [None]
    shutil.rmtree(".clearwell")
    assert Run.open(outcomes[0][0].run_id, working_dir=s3.url("runs")).table().height == 12


def test_a_folder_that_workers_cannot_see_is_explained_before_any_work(dask, job, monkeypatch):
    # As on another machine, where the same path is another folder, the driver's file is not there.
    monkeypatch.setattr(shared_storage._SharedFolder, "put", lambda self, name, content: None)
    told = r"The worker tcp://127.0.0.1:\d+ does not share the folder .*--working-dir"
    job.context.add_variable("part", "")
    with pytest.raises(DefinitionError, match=told):
        job.run(cluster=dask.cluster())
    with pytest.raises(DefinitionError, match=told):
        dask.cluster().backfill(job, {"part": "a"})


def test_a_cluster_that_cannot_do_the_work_says_why(tmp_path, job, monkeypatch):
    other = Dask(tmp_path)
    try:
        with pytest.raises(ClusterError, match="has had no workers"):
            Cluster(other.client, timeout=0.2)
        other.scale(1, "import clearwell; clearwell.__version__ = '0.0.1'")
        with pytest.raises(
            DefinitionError, match=r"has clearwell 0.0.1 .* Install the same version"
        ):
            other.cluster()
        bare = other.only(1, "sys.modules['clearwell'] = None")
        with bare, pytest.raises(DefinitionError, match="cannot run Clearwell"):
            other.cluster()
        other.scale(1)
        write("dies-0", "")
        monkeypatch.setattr(connection, "_SECONDS_OF_SILENCE", 0.2)
        monkeypatch.setattr(connection, "_MINUTES_WITHOUT_WORKERS", 0)
        with Cluster(other.address, timeout=3) as cluster:
            assert "has had no workers" in attempt(job, cluster=cluster).manifest.failure.message
            other.client.close()
            other.scheduler.kill()
            assert "scheduler has gone" in attempt(job, cluster=cluster).manifest.failure.message
    finally:
        other.stop()


def test_a_wrong_address_is_explained():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(ClusterError, match="No Dask scheduler answers at"):
            Cluster(f"tcp://127.0.0.1:{deaf.getsockname()[1]}", timeout=0.2)
        with pytest.raises(DefinitionError, match="needs certificates"):
            Cluster(f"tls://127.0.0.1:{deaf.getsockname()[1]}", timeout=0.2)
    for wrong in "", "carrier-pigeon://127.0.0.1:1":
        with pytest.raises(DefinitionError, match="address"):
            Cluster(wrong)
    with pytest.raises(DefinitionError, match="cluster takes a Cluster"):
        Pipeline(source=[{"n": 1}]).run(cluster="tcp://127.0.0.1:1")
