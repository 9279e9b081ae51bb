"""`clearwell backfill`, with no server."""

import json
from pathlib import Path

import pytest
from support.running import clearwell, query, write
from support.serving import loaded, pipeline, reads

from clearwell import DefinitionError, Delta, Iceberg, Phase, Pipeline, Query, Table, row_step, sql
from clearwell.jobs.backfill import intervals, missing, plan_backfill
from clearwell.jobs.description import describe
from clearwell.jobs.run_request import Mailbox, RunRequest

MONTHLY = """
    from clearwell import Pipeline, Table
    Pipeline("p", source="{month}.csv", target=Table("sqlite:///out.db", "p", mode="append"),
             on_failure=%r).run()
"""


def parts(values=None, target=None, **dates):
    source = "{date}-{shop}-{year}-{month}-{password}-{url}.csv"
    described = describe(Pipeline("p", source=source, target=target), "p.py")
    return plan_backfill(described, values or {}, **dates)


def test_run_again_it_does_only_what_is_missing(webhook):
    write("p.py", MONTHLY % webhook.url)
    for month in ("01", "03"):
        write(f"{month}.csv", f"month\nm{month}\n")
    first = clearwell("backfill", "p.py", "--var", "month=01..03", status=1)
    assert "3 runs: 1 failed, 2 succeeded." in first.stdout
    assert "02.csv" in first.stdout
    assert [post["variables"] for post in webhook.posts] == [{"month": "02"}]

    write("02.csv", "month\nm02\n")
    second = json.loads(clearwell("backfill", "p.py", "--var", "month=01,02,03", "--json").stdout)
    assert [each["status"] for each in second] == ["already done", "succeeded", "already done"]
    assert loaded("p") == ["m01", "m02", "m03"]


def test_a_part_gets_the_retries_of_its_pipeline():
    pipeline("p", retries=1, retry_delay=0)
    Path("p.crash").touch()
    done = clearwell("backfill", "p.py", "--start=2024-01-01", "--end=2024-01-01", status=1)
    assert "left with status 9" in done.stdout
    (first, _), (second, _) = reads("p")
    assert first == second


def test_values_and_dates_are_combined_under_ids_that_never_vary():
    options = {"start": "2024-02-28", "end": "2024-03-01"}
    orders = parts({"shop": "a, b"}, **options)
    assert [(each.variables["date"], each.variables["shop"]) for each in orders] == [
        (day, shop) for day in ("2024-02-28", "2024-02-29", "2024-03-01") for shop in "ab"
    ]
    ids = {each.run_id for each in orders}
    assert len(ids) == 6
    assert ids > {each.run_id for each in parts({"shop": "b"}, **options)}
    assert not ids & {each.run_id for each in parts({"shop": "b"}, label="fix", **options)}


def test_intervals_leave_no_gap_and_do_not_overlap():
    months = intervals("2023-12-01", "2024-02-01", "1mo", "UTC")
    assert [each["end"] for each in months] == ["2024-01-01", "2024-02-01", "2024-03-01"]
    hours = intervals("2026-10-25", "2026-10-25", "1h", "Europe/Berlin")
    assert len({each["start"] for each in hours}) == 25
    assert [each["end"] for each in hours[:-1]] == [each["start"] for each in hours[1:]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Say what to backfill"),
        ({"start": "2024-01-01"}, "both a start and an end"),
        ({"start": "1/2/24", "end": "2024-01-01"}, "2024-01-31"),
        ({"start": "2024-02-01", "end": "2024-01-01"}, "before the start"),
        ({"start": "2024-01-31", "end": "2024-05-01", "every": "1mo"}, "Not every month"),
        ({"start": "2024-01-01", "end": "2025-01-01", "every": "1m"}, "at most 10,000"),
        ({"values": {"a": "1..999999999"}}, "at most 10,000"),
        ({"values": {"a": "1,,2"}}, "empty value"),
    ],
)
def test_a_wrong_range_is_refused(options, message):
    with pytest.raises(DefinitionError, match=message):
        parts(**options)


@pytest.mark.parametrize(
    "target", ["out.csv", "out-{year}.csv", Table("sqlite:///a.db", "t", mode="replace")]
)
def test_parts_that_would_replace_each_other_are_refused_before_any_runs(target):
    with pytest.raises(DefinitionError, match="would remove the others' rows"):
        parts({"year": "2024", "month": "01,02"}, target)


def test_the_parts_of_a_history_close_none_of_each_others_keys():
    write("eu.csv", "id\n1\n")
    write("us.csv", "id\n2\n")
    target = "{Table: {url: 'sqlite:///t.db', name: t, mode: history, key: id}}"
    write("p.yaml", f"source: '{{region}}.csv'\ntarget: {target}\n")
    clearwell("backfill", "p.yaml", "--var", "region=eu,us")
    assert query("t.db", "SELECT count(*), count(valid_to) FROM t") == [(2, 0)]


def test_each_part_may_replace_a_place_of_its_own():
    write("in.csv", "a\n1\n")
    write("p.yaml", "source: in.csv\ntarget: out-{date:%Y-%m}.csv\n")
    clearwell("backfill", "p.yaml", "--start=2024-01-01", "--end=2024-02-01", "--every=1mo")
    assert sorted(map(str, Path().glob("out-*"))) == ["out-2024-01.csv", "out-2024-02.csv"]


def to_do(job, values, **options):
    described = describe(job, "p.py")
    return [
        part.variables for part in missing(described, plan_backfill(described, values, **options))
    ]


def test_any_successful_run_of_the_same_variables_counts():
    job = Pipeline("p", source="{month}.csv", variables={"month": 9, "full": False})
    for month in (1, 2, 3):
        write(f"{month}.csv", "a\n1\n")
    job.run({"month": 1})
    job.run({"month": "2"}, run_id="by-hand")
    job.run({"month": 3}, dry_run=True)
    assert to_do(job, {"month": "1..3"}) == [{"month": "3"}]
    assert to_do(job, {"month": "01"}) == []
    assert len(to_do(job, {"month": "1..3"}, label="fix")) == 3
    assert len(to_do(job, {"month": "1..3", "full": "true"})) == 3
    with pytest.raises(DefinitionError, match="a whole number"):
        to_do(job, {"month": "1,may"})


def test_a_run_with_no_variables_counts_for_the_default_that_it_had():
    write("1.csv", "a\n1\n")
    Pipeline("p", source="{month}.csv", variables={"month": 1}).run()
    edited = Pipeline("p", source="{month}.csv", variables={"month": 2})
    assert to_do(edited, {"month": "1,2"}) == [{"month": "2"}]


def test_a_day_that_was_run_by_hand_or_by_its_schedule_counts():
    job = Pipeline("p", source="{date}.csv")
    for day in ("2024-01-01", "2024-01-02"):
        write(f"{day}.csv", "a\n1\n")
    job.run({"date": "2024-01-01"})
    at_six = "2024-01-02T06:00:00+00:00"
    job.run({"date": "2024-01-02", "execution_date": at_six, "start": "", "end": at_six})
    (left,) = to_do(job, {}, start="2024-01-01", end="2024-01-03")
    assert left["date"] == "2024-01-03"


@row_step
def plain(row):
    return row


@row_step
def curious(row, context):
    return row


def test_a_variable_that_the_pipeline_never_uses_is_refused():
    def job(*steps):
        source = Query("sqlite:///a.db", "select * from t where month = {month}")
        return Pipeline("p", source=source, phases=[Phase("c", list(steps))])

    with pytest.raises(DefinitionError, match=r"never uses the variable 'mnth'.*mean 'month'"):
        to_do(job(plain), {"mnth": "1,2"})
    with pytest.raises(DefinitionError, match="never uses a date"):
        to_do(job(), {}, start="2024-01-01", end="2024-01-02")
    assert to_do(job(), {"month": "1", "password": "hunter2"})
    assert to_do(job(curious), {"mnth": "1"})
    assert to_do(job(sql("select * from self where shop = $shop")), {"shop": "a", "month": "1"})


@pytest.mark.parametrize(
    "target", [Delta("lake/t", mode="append"), Iceberg("lake", "a.t", mode="append")]
)
def test_an_unused_variable_is_refused_with_a_lake_as_the_target(target):
    with pytest.raises(DefinitionError, match="never uses the variable 'mnth'"):
        to_do(Pipeline("p", source="{month}.csv", target=target), {"mnth": "1,2"})


def test_no_secret_is_in_a_run_id():
    def run_id(password):
        values = {"month": "1", "password": password, "url": f"ftp://me:{password}@host/a"}
        return parts(values)[0].run_id

    assert run_id("hunter2") == run_id("changed")
    assert "hunter2" not in run_id("hunter2")
    with pytest.raises(DefinitionError, match="more than a password"):
        parts({"password": "a,b"})


def test_a_part_that_an_earlier_release_made_keeps_its_id():
    job = Pipeline("p", source="{month}.csv", variables={"password": ""})
    values, old_id = {"month": "1", "password": "hunter2"}, "backfill-fix-1-hunter2-4b540bbb04f1"
    with pytest.raises(Exception, match=r"1\.csv"):
        job.run(values, run_id=old_id)
    (part,) = plan_backfill(describe(job, "p.py"), values, label="fix")
    assert part.run_id == old_id
    write("1.csv", "a\n1\n")
    job.run(values, run_id=old_id)
    assert to_do(job, values, label="fix") == []
    assert parts({"month": "01"})[0].run_id == "backfill-01-d137eda415f0"


def test_a_secret_reaches_its_run_but_no_file(tmp_path, monkeypatch):
    request = RunRequest(run_id="r", variables={"a": "1", "pin": "zq9xk2"})
    mailbox = Mailbox(tmp_path)
    for name, value in mailbox.put_request(request, ["pin"]).items():
        monkeypatch.setenv(name, value)
    assert mailbox.get(RunRequest).variables == {"a": "1"}
    assert mailbox.take_request() == request

    write("in.csv", "a\n1\n")
    write(
        "p.py",
        """
        from clearwell import Phase, Pipeline, context_step
        @context_step
        def tell(context):
            print("it is", context.get("password"), len(context.get("password")))
        job = Pipeline("p", source="in.csv", phases=[Phase("c", [tell])])
        """,
    )
    assert "hunter2" not in clearwell("backfill", "p.py", "--var", "password=hunter2zq9xk").stdout
    (log,) = Path(".clearwell/logs").glob("*/*")
    assert "it is *** 12" in log.read_text()
