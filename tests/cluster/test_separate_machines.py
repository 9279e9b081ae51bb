"""Workers that share only a network with the driver, with MinIO as the store. One is killed."""

import polars as pl
import pytest
from support.cluster import Dask, contents, places, read_by, written_by
from support.machines import private_network
from support.remote import new_bucket, run_minio
from support.running import write

import clearwell as cw


@cw.row_step
@cw.stateless
def doubled(row):
    import os

    if row["id"] == 17 and os.path.exists(marker := os.environ.get("DIES_ONCE", "")):
        os.remove(marker)
        os.kill(os.getpid(), 9)
    return row | {"twice": row["id"] * 2}


def job(source, target=None):
    clean = cw.Phase("clean", [doubled], [cw.IntColumn("id")], error_policy="drop_row")
    return cw.Pipeline("job", source=source, phases=[clean], target=target)


@pytest.mark.extra_server
def test_a_run_outlives_a_worker_on_another_machine(tmp_path, tmp_path_factory, monkeypatch):
    outside = tmp_path_factory.mktemp("workers")
    with (
        private_network() as network,
        run_minio(network.host) as url,
        network.postgres() as database,
    ):
        bucket, dask = new_bucket(url, monkeypatch, tmp_path), Dask(outside, network.host)
        monkeypatch.setenv("CLEARWELL_HOME", bucket.url("runs"))
        monkeypatch.setenv("CLEARWELL_KEY", "a long random text")
        for number in range(6):
            rows = "id,word\nbad,x\n" + "".join(f"{number * 5 + n},w{n % 2}\n" for n in range(5))
            bucket.put(f"in/{number}.csv", rows)
            write(f"in/{number}.csv", rows)
        source, lake = bucket.url("in/*.csv"), cw.Delta(bucket.url("lake"), mode="append")
        targets = [
            lake,
            cw.Table(database.url, "t", mode="append"),
            cw.File("out", partition_by="word"),
        ]
        (marker := outside / "dies").touch()
        try:
            for _ in range(2):
                dask.add(env={"DIES_ONCE": str(marker)}, launcher=network.machine(hidden=tmp_path))
            dask.scale(2)
            run = job(source, targets).run(cluster=dask.cluster())
            assert sum(worker.poll() is not None for worker in dask.workers) == 1
            unseen = job("in/*.csv").run(cluster=dask.cluster())
        finally:
            dask.stop()
        assert {read_by(run), *places(run).values(), written_by(run)} == {"workers"}
        assert run.summary().count("written on the workers") == 3
        assert read_by(unseen) == "a worker does not see 0.csv as the driver does"
        kept = [path.stat().st_size for path in run.folder.path.glob("tables/*/rows-*")]
        assert sum(map(bool, kept)) < len(kept) / 2  # the others have not been to the driver

        local = job(source).run()
        expected = local.table()
        assert expected["twice"].to_list() == list(range(0, 60, 2))
        assert contents(run) == contents(local)
        assert database.sql("SELECT * FROM t") == expected.rows()
        assert pl.read_parquet("out").select(expected.columns).sort("id").equals(expected)
        assert cw.Pipeline(source=lake).run().table().sort("id").equals(expected)
        monkeypatch.chdir(outside)  # as on a machine that has no copy of the store
        assert cw.Run.open(run.id).table().equals(expected)
