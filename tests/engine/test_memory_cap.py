"""The memory cap: where it comes from, what follows it, and what it refuses."""

import os
from pathlib import Path

import duckdb
import polars as pl
import pytest
from support.running import clearwell, fail, run

from clearwell import (
    DefinitionError,
    FunctionTarget,
    Pipeline,
    Query,
    batch_step,
    dataframe_step,
    drop_duplicate_rows,
    frame_step,
    sort_by,
    sql,
)
from clearwell.cli import allocators
from clearwell.common import memory, settings


@pytest.fixture(autouse=True)
def without_a_cap(monkeypatch):
    monkeypatch.setenv(memory.VARIABLE, "")
    monkeypatch.setattr(memory, "_OWN_GROUPS", Path("cgroup").absolute())
    monkeypatch.setattr(memory, "_GROUPS", Path("groups").absolute())
    yield
    monkeypatch.undo()
    settings.follow_memory_cap()


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("250MB", 250_000_000),
        ("250 mb", 250_000_000),
        ("1.5G", 1_500_000_000),
        ("512Mi", 512 << 20),
        ("2GiB", 2 << 30),
        ("300000000", 300_000_000),
    ],
)
def test_sizes_are_read_as_containers_write_them(text, size):
    assert memory.parse_cap(text) == size


@pytest.mark.parametrize("text", ["lots", "-1GB", "250", "100MB", "1e9", "2 GB; x"])
def test_a_cap_that_cannot_be_meant_is_refused_before_a_run(text, monkeypatch):
    monkeypatch.setenv(memory.VARIABLE, text)
    with pytest.raises(DefinitionError, match="The memory cap cannot be"):
        run([{"id": 1}])


@pytest.mark.parametrize(
    ("own", "files", "expected"),
    [
        ("0::/", {"memory.max": "300000000"}, 300_000_000),
        ("0::/", {"memory.max": "max"}, None),
        ("0::/jobs/a", {"jobs/a/memory.max": "max", "jobs/memory.max": "400000000"}, 400_000_000),
        ("4:memory:/docker/abc", {"memory/memory.limit_in_bytes": "500000000"}, 500_000_000),
        ("4:memory:/", {"memory/memory.limit_in_bytes": "9223372036854771712"}, None),
    ],
)
def test_the_limit_of_a_container_is_the_default(own, files, expected, monkeypatch):
    Path("cgroup").write_text(f"1:cpu:/\n{own}\n")
    for name, text in files.items():
        Path("groups", name).parent.mkdir(parents=True, exist_ok=True)
        Path("groups", name).write_text(f"{text}\n")
    assert memory.cap() == expected
    monkeypatch.setenv(memory.VARIABLE, "1GB")
    assert memory.cap() == 1_000_000_000


def numbers(count):
    ids = pl.int_range(count).alias("id")
    return pl.select(ids, group=ids * 7919 % 1000, note=pl.format("note {}", ids % 50_000))


def test_a_cap_makes_smaller_batches_and_the_same_result(monkeypatch):
    numbers(150_000).write_csv("in.csv")
    steps = [drop_duplicate_rows("note"), sort_by("group"), sql("SELECT * FROM self", key="id")]
    free = run("in.csv", *steps)
    monkeypatch.setenv(memory.VARIABLE, "200MB")
    capped = run("in.csv", *steps)
    assert capped.table().equals(free.table())
    assert len(capped.manifest.tables["source"].parts) > 3
    assert len(free.manifest.tables["source"].parts) == 1


def test_a_cap_keeps_the_blocks_of_a_wide_file_apart(monkeypatch):
    row = ",".join(["123456789"] * 500)
    Path("in.csv").write_text("\n".join([",".join(f"c{n}" for n in range(500)), *[row] * 660]))
    monkeypatch.setenv(memory.VARIABLE, "200MB")
    assert len(run("in.csv").manifest.tables["source"].parts) > 2


def test_long_records_from_python_come_in_smaller_batches(monkeypatch):
    monkeypatch.setenv(memory.VARIABLE, "200MB")
    records = [{"id": n, "body": "x" * 100_000} for n in range(100)]
    heights = []
    target = FunctionTarget(lambda rows: heights.append(rows.height), in_batches=True)
    Pipeline(source=lambda: iter(records), target=target).run()
    assert sum(heights) == 100
    assert max(heights) * 100_000 <= settings.BATCH_MEMORY


def eager(table: pl.DataFrame):
    return table


@pytest.mark.parametrize(
    "step", [batch_step(lambda rows: rows), dataframe_step(lambda rows: rows), frame_step(eager)]
)
def test_a_step_that_cannot_hold_its_table_says_so_first(step, monkeypatch):
    monkeypatch.setenv(memory.VARIABLE, "200MB")
    monkeypatch.setattr(memory, "FIXED_BYTES", 199_000_000)
    failure = fail(numbers(30_000), step)
    assert failure.code == "over_memory_cap"
    assert "holds its whole table in memory" in str(failure)
    assert "30,000 rows, and the memory cap is 200 MB" in str(failure)


def test_a_table_that_only_just_fits_is_taken_with_a_warning(monkeypatch, caplog):
    monkeypatch.setenv(memory.VARIABLE, "200MB")
    monkeypatch.setattr(memory, "FIXED_BYTES", 197_000_000)
    received = []
    Pipeline(source=numbers(30_000), target=received.append).run()
    assert [rows.height for rows in received] == [30_000]
    assert "The run may run out of memory" in caplog.text


def test_the_flag_sets_the_cap():
    numbers(3).write_csv("in.csv")
    done = clearwell("load", "in.csv", "out.csv", "--max-memory", "1MB", status=2)
    assert "a run needs at least 200 MB" in done.stderr
    clearwell("load", "in.csv", "out.csv", "--max-memory", "250MB", new_python=True)
    assert Path("out.csv").read_text() == Path("in.csv").read_text()


@pytest.mark.parametrize(("cap", "limit"), [("300MiB", "100.0 MiB"), ("2.5GB", "1.8 GiB")])
def test_a_duckdb_database_gets_a_part_of_the_cap(cap, limit, monkeypatch):
    monkeypatch.setenv(memory.VARIABLE, cap)
    duckdb.connect("shop.duckdb").close()
    source = Query("duckdb:///shop.duckdb", "SELECT current_setting('memory_limit') AS most")
    assert Pipeline("limit", source=source).run().table()["most"].to_list() == [limit]


def test_the_allocator_is_set_even_where_a_parent_has_imported_polars(monkeypatch):
    monkeypatch.setenv("_RJEM_MALLOC_CONF", "dirty_decay_ms:500")
    monkeypatch.setattr(os, "cpu_count", lambda: 4)
    allocators.tune()
    allocators.tune()
    assert os.environ["_RJEM_MALLOC_CONF"] == "narenas:2,tcache_max:4096,dirty_decay_ms:500"
