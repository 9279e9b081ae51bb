"""With Airflow's scheduler and API server, where each try is a process and tasks can be cleared."""

import time

import pytest

pytestmark = pytest.mark.xdist_group("airflow")

DAG = """
    import os, pathlib, shutil, signal

    HERE = pathlib.Path(__file__).parent

    def die_once_it_has_landed(context, result):
        if context["ti"].try_number == 1:
            shutil.rmtree(HERE / "disk")
            os.kill(os.getpid(), signal.SIGKILL)

    targets = [
        Table("profile:shop", "history", mode="append"),
        Table("profile:shop", "latest", mode="replace"),
    ]
    orders = Pipeline(source="orders.csv", target=targets, working_dir=HERE / "disk")
    files = Pipeline(source="{name}.csv", target=Table("profile:shop", "files", mode="append"))

    @task
    def listing():
        return [{"name": name} for name in (HERE / "listing").read_text().split()]

    with DAG("cleared", default_args={"retries": 1, "retry_delay": timedelta()}):
        ClearwellOperator(task_id="orders", pipeline=orders, post_execute=die_once_it_has_landed)
        ClearwellOperator.partial(task_id="files", pipeline=files).expand(variables=listing())

    one_slot = dict(start_date=datetime(2020, 1, 1), end_date=datetime(2020, 6, 1))
    with DAG("refilled", schedule="@yearly", **one_slot):
        ClearwellOperator(task_id="orders", pipeline=orders, working_dir=HERE / "other disk")
"""


def finished(api, dag_id):
    """The tasks of the DAG's one run, once it has ended."""
    deadline = time.monotonic() + 600
    while time.monotonic() < deadline:
        runs = api.get(f"/dags/{dag_id}/dagRuns").raise_for_status().json()["dag_runs"]
        if runs and runs[0]["state"] in ("success", "failed"):
            tasks = api.get(f"/dags/{dag_id}/dagRuns/~/taskInstances").json()["task_instances"]
            return {each["task_id"]: (each["state"], each["try_number"]) for each in tasks}
        time.sleep(0.5)
    raise AssertionError(f"{dag_id} did not finish")


def log_of(airflow, dag_id, attempt):
    (path,) = airflow.home.glob(f"logs/dag_id={dag_id}/*/task_id=orders/**/attempt={attempt}.log")
    return path.read_text()


def test_a_kill_a_retry_a_clearing_and_a_backfill(airflow, mysql):
    airflow.connect("shop", mysql.url)
    airflow.define(DAG)
    for name, text in [("orders.csv", "id\n1\n"), ("a.csv", "id\na\n"), ("b.csv", "id\nb\n")]:
        airflow.write(name, text)
    airflow.write("listing", "b")

    with airflow.scheduling() as api:
        api.patch("/dags/cleared", json={"is_paused": False}).raise_for_status()
        start = {"logical_date": None, "dag_run_id": "once"}
        api.post("/dags/cleared/dagRuns", json=start).raise_for_status()
        assert finished(api, "cleared")["orders"] == ("success", 2)
        assert mysql.rows("history") == mysql.rows("latest") == [("1",)]

        airflow.write("orders.csv", "id\n1\n2\n")
        airflow.write("listing", "a b")
        api.post("/dags/cleared/dagRuns/once/clear", json={"dry_run": False}).raise_for_status()
        assert finished(api, "cleared")["orders"] == ("success", 3)
        assert mysql.rows("history") == [("1",)]
        assert mysql.rows("latest") == [("1",), ("2",)]
        assert "history was skipped" in log_of(airflow, "cleared", 3)
        assert mysql.rows("files") == [("a",), ("b",)]

        days = {"from_date": "2020-01-01T00:00:00Z", "to_date": "2020-01-02T00:00:00Z"}
        api.post("/backfills", json={"dag_id": "refilled", **days}).raise_for_status()
        api.patch("/dags/refilled", json={"is_paused": False}).raise_for_status()
        assert finished(api, "refilled") == {"orders": ("failed", 1)}
        assert "one part of a backfill" in log_of(airflow, "refilled", 1)
