"""The disk that a pipeline's runs take is bounded, and what is still needed is kept."""

from datetime import timedelta
from pathlib import Path

import pytest
from support.running import write

import clearwell as cw
from clearwell.common import settings
from clearwell.jobs.backfill import missing, plan_backfill
from clearwell.jobs.description import describe
from clearwell.runs import pruning
from clearwell.runs.null_counts import null_counts
from clearwell.runs.storage.manifest import LoadRecord
from clearwell.runs.storage.store import Store


def pipeline(**options):
    phases = [cw.Phase("clean", columns=[cw.IntColumn("id")])]
    target = cw.Table("sqlite:///out.db", "t", key="id")
    return cw.Pipeline("p", source="{file}.csv", phases=phases, target=target, **options)


def run(run_id, file="good", keep=5):
    write("good.csv", "id\n1\n2\n")
    write("bad.csv", "id\n1\nx\n")
    try:
        pipeline(keep_runs=keep).run({"file": file}, run_id=run_id)
    except cw.RunFailed:
        assert file != "good"
    pruning.prune(Store(), "p", keep)


def with_rows():
    return {path.parents[2].name for path in Path(".clearwell/runs/p").glob("*/tables/*/rows-*")}


def folders():
    return {path.name for path in Path(".clearwell/runs/p").iterdir() if path.is_dir()}


def edit(run_id, change):
    store = Store()
    folder = store.get("p", run_id)
    change(folder.manifest)
    folder.save()
    store.ledger.put(folder.manifest)


def test_only_the_latest_failures_keep_their_rows_and_all_keep_their_reasons():
    run("good")
    for number in range(4):
        run(f"bad{number}", "bad")
    for number in range(3):
        run(f"absent{number}", "absent")
    assert with_rows() == {"good", "bad2", "bad3"}
    oldest = cw.Run.open("bad0")
    assert oldest.rejects()["id"].to_list() == ["x"]
    assert "have been pruned" in oldest.report()
    write("bad.csv", "id\n7\n")
    assert pipeline().run({"file": "bad"}, run_id="bad0").table()["id"].to_list() == [7]


@pytest.mark.parametrize(
    ("statuses", "kept"),
    [
        (["done", "pending"], True),
        (["started", "pending"], True),
        (["started"], False),
        (["pending", "pending"], False),
    ],
)
def test_a_killed_run_that_has_partly_landed_keeps_its_rows(statuses, kept, monkeypatch):
    def kill(manifest):
        manifest.status, manifest.finished_at = "running", None
        (load,) = manifest.loads
        fields = {name: getattr(load, name) for name in LoadRecord.__struct_fields__}
        manifest.loads = [LoadRecord(**fields | {"status": status}) for status in statuses]

    write("own.csv", "id\n1\n")
    run("killed", "own")
    edit("killed", kill)
    left = Path(".clearwell/runs/p/killed/scratch/download")
    left.parent.mkdir()
    left.touch()
    for number in range(2):
        run(f"bad{number}", "bad")
    assert ("killed" in with_rows()) == kept == left.exists()
    monkeypatch.setenv("CLEARWELL_HISTORY_RUNS", "1")
    monkeypatch.setattr(pruning, "HISTORY_DAYS", 0)
    run("last")
    assert ("killed" in folders()) == kept
    run("made up for it", "own")
    assert "killed" not in with_rows()


def test_an_old_run_that_is_retried_keeps_its_tables():
    run("old", "late", keep=1)
    run("new", keep=1)
    write("late.csv", "id\n3\n")
    run("old", "late", keep=1)
    assert with_rows() == {"old"}


@pytest.mark.parametrize(("keep", "kept"), [(5, {"r2"}), (2, {"r1", "r2"})])
def test_large_runs_keep_fewer_tables_unless_keep_runs_is_set(keep, kept, monkeypatch):
    monkeypatch.setattr(pruning, "KEEP_TABLE_BYTES", 1000)
    for number in range(3):
        run(f"r{number}", keep=keep)
    assert with_rows() == kept


def test_a_damaged_run_is_pruned_like_any_other():
    run("damaged", "bad", keep=1)
    for path in Path(".clearwell/runs/p/damaged").glob("tables/*/rows-*"):
        path.write_text("nonsense")
    run("next", "bad", keep=1)
    assert with_rows() == {"next"}


def test_old_folders_go_and_a_backfill_still_knows_their_parts(monkeypatch):
    monkeypatch.setenv("CLEARWELL_HISTORY_RUNS", "2")
    described = describe(pipeline(), "p.py")
    labelled = plan_backfill(described, {"file": "a,b"}, label="again")
    for name in "abc":
        write(f"{name}.csv", "id\n1\n")
    run(labelled[0].run_id, "a", keep=1)
    for name in "cd":
        run(name, name, keep=1)  # there is no d.csv
    for number in range(2):
        run(f"r{number}", keep=1)
    assert len(folders()) == 5  # none is a week old

    def age(manifest):
        manifest.finished_at -= timedelta(days=8)

    for run_id in folders():
        edit(run_id, age)
    run("r2", "absent", keep=1)
    left = {path.name.partition(".")[0] for path in Path(".clearwell/runs/p").iterdir()}
    assert left == {"r1", "r2", "completed"}
    Path(".clearwell/runs/ledger.sqlite").unlink()
    to_do = missing(described, plan_backfill(described, {"file": "a,b,c,d"}))
    assert [part.variables["file"] for part in to_do] == ["b", "d"]
    assert missing(described, labelled) == labelled[1:]


def test_the_rejects_of_old_runs_are_bounded_too(monkeypatch):
    monkeypatch.setattr(pruning, "HISTORY_BYTES", 1000)
    monkeypatch.setattr(pruning, "HISTORY_MINIMUM", 3)
    for number in range(5):
        run(f"bad{number}", "bad")
    assert folders() == {"bad2", "bad3", "bad4"}


def test_a_pruned_run_keeps_the_rows_with_events_and_its_counts_of_nulls(monkeypatch):
    monkeypatch.setattr(settings, "BATCH_BYTES", 600)
    for name, bad in (("a", (7, 150)), ("b", (8, 299)), ("c", ())):
        rows = (f"{'x' if n in bad else n},{name}{n},{n % 3 or ''}" for n in range(300))
        write(f"in/{name}.csv", "\n".join(["id,label,rest", *rows, ""]))
    phases = [cw.Phase("clean", columns=[cw.IntColumn("id", on_error="drop_row")])]
    twice = cw.Pipeline("p", source="in/*.csv", phases=phases, target="out.csv", keep_runs=1)
    twice.run(run_id="first")
    twice.run(run_id="second")

    folder = Store().get("p", "first")
    source, clean = folder.manifest.of_kind("source", "phase")
    assert source.pruned
    kept = folder.raw_rows(source.name).collect()
    assert kept["label"].to_list() == ["a7", "a150", "b8", "b299"]
    assert null_counts(folder, source) == {"id": 0, "label": 0, "rest": 300}
    assert null_counts(folder, clean) == {"id": 0, "label": 0, "rest": 299}
