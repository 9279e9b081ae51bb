"""Workers stage a load's rows, and the target ends up as after a local run."""

from pathlib import Path

import polars as pl
import pytest
from support.cluster import attempt, written_by
from support.running import write

from clearwell import Delta, File, IntColumn, Phase, Pipeline, Table


def deliver(ids, word="old", extra=""):
    """Write three files with these ids, in this order."""
    for number in range(3):
        rows = "".join(f"{n},{n % 2},{word}{n}{extra and ',x'}\n" for n in ids[number * 4 :][:4])
        write(f"in/{number}.csv", f"id,half,word{extra}\n{rows}")


def job(target, **options):
    clean = Phase("clean", columns=[IntColumn("id"), IntColumn("half")], error_policy="drop_row")
    return Pipeline("job", source="in/*.csv", phases=[clean], target=target, **options)


def counts(run):
    result = run.manifest.loads[0].result
    return result.inserted, result.updated, result.deleted, result.unchanged


_DAYS = [
    ([9, 3, 7, 1, 0, 2, 4, 6, 8, 5, 11, 10], "old", ""),
    ([20, 3, 7, 1, 0, 2, 4, 21, 21, 5, 23, 22], "new", ""),
    ([30, 3, 7, 1, 0, 2, 4, 31, 32, 5, 33, 34], "new", ",note"),
]
_MODES = [
    {"mode": "append"},
    {"mode": "replace"},
    {"replace_by": "half"},
    {"mode": "sync", "key": "id", "keep": "last"},
    {"mode": "history", "key": "id"},
]
_CHANGING = "the table's columns may change, which depends on all the rows"


@pytest.mark.parametrize("options", _MODES, ids=str)
def test_postgres_takes_the_workers_rows_in_order(dask, postgres, options):
    places = []
    for day in _DAYS:
        deliver(*day)
        local = job(Table(postgres.url, "near", **options)).run()
        spread = job(Table(postgres.url, "afar", **options)).run(cluster=dask.cluster())
        assert counts(spread) == counts(local)
        order = "ORDER BY id, word" if "key" in options else ""
        near, afar = (
            postgres.sql(f"SELECT id, half, word FROM {t} {order}") for t in ("near", "afar")
        )
        assert afar == near
        places.append(written_by(spread))
    assert places == ["workers", "workers", _CHANGING]
    assert not [name for name in postgres.tables() if "worker" in name]


def test_tables_of_one_transaction_land_together_or_not_at_all(dask, postgres):
    deliver(*_DAYS[0])
    postgres.sql("CREATE TABLE b (id bigint CHECK (id != 5), half bigint, word text)")
    targets = [Table(postgres.url, name, mode="append") for name in "ab"]
    failed = attempt(job(targets, one_transaction=True), cluster=dask.cluster(), run_id="once")
    assert "refused 2.csv line 3" in failed.manifest.failure.message
    assert postgres.tables() == ["b"]
    postgres.sql("ALTER TABLE b DROP CONSTRAINT b_id_check")
    run = job(targets, one_transaction=True).run(cluster=dask.cluster(), run_id="once")
    assert (written_by(run), len(postgres.rows("a")), len(postgres.rows("b"))) == (
        "workers",
        12,
        12,
    )


def test_a_value_that_does_not_fit_is_named_and_a_dead_loads_tables_are_dropped(dask, postgres):
    deliver(*_DAYS[0])
    postgres.sql("CREATE TABLE t (id bigint, half bigint, word varchar(4))")
    postgres.sql("CREATE TABLE _clearwell_worker_1_ab ()", "CREATE TABLE _clearwell_worker_2_ab ()")
    with postgres.connect() as living_load:
        living_load.execute("SELECT pg_advisory_lock(2)")
        failed = attempt(job(Table(postgres.url, "t", mode="append")), cluster=dask.cluster())
    assert "refused 2.csv line 4" in failed.manifest.failure.message
    assert postgres.tables() == ["_clearwell_worker_2_ab", "t"]


def test_a_role_that_may_create_no_table_is_loaded_by_the_driver(dask, postgres):
    deliver(*_DAYS[0])
    job(Table(postgres.url, "t", mode="append")).run()
    role = postgres.url.rpartition("/")[2]
    postgres.sql(
        f"CREATE ROLE {role} LOGIN PASSWORD 'open-sesame'",
        "REVOKE CREATE ON SCHEMA public FROM PUBLIC",
        f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}",
    )
    url = f"postgresql://{role}:open-sesame@{postgres.url.partition('@')[2]}"
    run = job(Table(url, "t", mode="append")).run(cluster=dask.cluster())
    assert "permission denied" in written_by(run)
    assert len(postgres.rows("t")) == 24


@pytest.mark.parametrize("options", _MODES[:4], ids=str)
def test_delta_takes_the_workers_files(dask, options):
    places = []
    for day in _DAYS:
        deliver(*day)
        local = job(Delta("near", partition_by="half", **options)).run()
        spread = job(Delta("afar", partition_by="half", **options)).run(cluster=dask.cluster())
        assert counts(spread) == counts(local)
        near, afar = (pl.read_delta(name).sort(pl.all()) for name in ("near", "afar"))
        assert afar.equals(near)
        places.append(written_by(spread))
    later = (
        "its rows must be compared with those that the table has" if "key" in options else "workers"
    )
    assert places == ["workers", later, _CHANGING]


def test_a_partitioned_folder_is_replaced_whole_and_keeps_the_order(dask):
    for day in _DAYS:
        deliver(*day)
        local = job(File("near", partition_by="half")).run()
        spread = job(File("afar", partition_by="half")).run(cluster=dask.cluster())
        assert (written_by(spread), counts(spread)) == ("workers", counts(local))
        assert pl.read_parquet("afar").equals(pl.read_parquet("near"))
    assert not list(Path().glob(".*afar*"))


def test_other_targets_and_dry_runs_are_written_by_the_driver(dask):
    deliver(*_DAYS[0])
    run = job("out.csv").run(cluster=dask.cluster())
    assert "written on the driver: this kind of target takes its rows from one" in run.summary()
    assert pl.read_csv("out.csv").height == 12
    run = job(Delta("lake")).run(cluster=dask.cluster(), dry_run=True)
    assert (written_by(run), Path("lake").exists()) == ("this is a dry run", False)


@pytest.mark.parametrize("kind", ["postgres", "delta"])
def test_a_task_whose_rows_are_all_taken_out_stages_nothing(dask, postgres, kind):
    deliver([1, 1, 1, 1, 2, 2, 2, 2, 1, 2, 3, 4])
    options = {"key": "id", "keep": "last"}
    target = Table(postgres.url, "t", **options) if kind == "postgres" else Delta("t", **options)
    run = job(target).run(cluster=dask.cluster())
    assert written_by(run) == "workers"
    assert sorted(Pipeline(source=target).run().table()["id"]) == [1, 2, 3, 4]
