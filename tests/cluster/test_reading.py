"""Workers read a source's files apart, and the table is the one that a local run reads."""

import random
from pathlib import Path

import polars as pl
import pytest
from support.cluster import both, read_by
from support.running import write

from clearwell import Column, File, IntColumn, Phase, Pipeline
from clearwell.connectors import Batch, Source


def reading(source, **options):
    return lambda: Pipeline(source=source, phases=[Phase("clean")], **options)


@pytest.mark.parametrize("seed", range(4))
def test_files_that_drift_give_the_same_rows_ids_and_faults(dask, seed):
    draw = random.Random(seed)
    for number in range(draw.randint(13, 30)):
        names = ["id", draw.choice(["Order Date", "order_date"]), *draw.sample(["a", "b"], 1)]
        lines = [
            draw.choices([f"{n},2026-01-01,{n}", "1,2,3,4", ",,"], [9, 1, 1])[0] for n in range(5)
        ]
        year = draw.choice(["2025", "2026"]) if number else ["2024", "007"][seed % 2]
        write(
            f"in/year={year}/{number:02}.csv",
            "\n".join([",".join(names), "0,2026-01-01,0", *lines, "9,2026-01-01,9\n"]),
        )
    write("in/README.md", "Not data.")
    run = both(dask.cluster(), reading("in", error_policy="drop_row"))
    assert (run.status, read_by(run)) == ("succeeded", "workers")
    assert run.manifest.rejected
    assert run.manifest.inputs == reading("in", error_policy="drop_row")().run().manifest.inputs


def test_a_column_that_is_text_in_one_file_is_text_in_all(dask):
    write("in/a.jsonl", '{"Code": 1}\n')
    write("in/b.csv", "code,n\nA7,1\n")
    pl.DataFrame({"CODE": [3], "n": [1.5]}).write_parquet("in/c.parquet")
    run = both(dask.cluster(), reading("in"))
    assert (run.table()["Code"].to_list(), read_by(run)) == (["1", "A7", "3"], "workers")


def test_a_file_that_cannot_be_read_fails_the_run_as_it_does_locally(dask):
    write("in/a.csv", "id,name\n1,Zoe\n")
    Path("in/b.csv").write_bytes("id,name\n1,Zoë\n".encode("cp1252"))
    assert both(dask.cluster(), reading("in")).manifest.failure.code == "wrong_encoding"


def test_workers_download_their_own_files_and_a_changed_one_changes_the_checksum(dask, s3):
    for number in range(3):
        s3.put(f"in/day={number}/part[{number}].csv", f"id,n\n{number},1\n")
    s3.put("in/_SUCCESS", "")
    phases = [Phase("clean", columns=[IntColumn("n")])]
    with dask.only(1):  # which has the bucket's credentials
        first = both(dask.cluster(), lambda: Pipeline(source=s3.url("in/**"), phases=phases))
        stamped = Pipeline(source=File(s3.url("in/**"), lineage=True), phases=phases)
        same = stamped.run(cluster=dask.cluster())
        s3.put("in/day=1/part[1].csv", "id,n\n1,2\n")
        changed = stamped.run(cluster=dask.cluster())
    assert read_by(first) == read_by(same) == "workers"
    assert same.table()["LOADTIME"].n_unique() == 1
    assert first.manifest.inputs == same.manifest.inputs != changed.manifest.inputs


class Shards(Source):
    origin = "shards"

    def partitions(self, context):
        return ["a", "b"]

    worker_partitions = partitions

    def read(self, partition, context):
        context.report.notes.append("from the shards")
        yield Batch(pl.DataFrame({partition: [1, 2]}), partition, pl.Series([1, 2]))


def test_a_source_of_the_users_can_give_partitions_to_the_workers(dask):
    run = Pipeline(source=Shards()).run(cluster=dask.cluster())
    assert run.table().rows() == [(1, None), (2, None), (None, 1), (None, 2)]
    assert run.manifest.of_kind("source")[0].notes == [
        "from the shards",
        "read on the workers in 2 partitions",
    ]


@pytest.mark.parametrize("policy", ["drop_row", "collect"])
def test_files_with_no_rows_or_bad_rows_give_the_same_events(dask, policy):
    for number in range(20):
        rows = f"{number},a{number}@example.org\nx,b@example.org\n1,2,3\n0,c@example.org\n"
        write(f"in/{number:02}.csv", f"id,email\n{rows if number % 4 else ''}")
    columns = [IntColumn("id"), Column("email", sensitive=True, allowed_values=["c@example.org"])]
    phases = [Phase("clean", columns=columns)]
    run = both(dask.cluster(), lambda: Pipeline(source="in", phases=phases, error_policy=policy))
    assert read_by(run) == "workers"
    assert run.status == {"drop_row": "succeeded", "collect": "failed"}[policy]
    assert "@example.org" not in str(run.folder.events("clean").select("value").collect().rows())
