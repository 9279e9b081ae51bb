"""Runs in Airflow's environment, and answers calls: a line of JSON in, and a line of JSON out."""

import json
import os
import sys
import traceback
from datetime import datetime
from pathlib import Path

# All that Airflow prints goes to the log.
answers = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)

from airflow import settings  # noqa: E402
from airflow.dag_processing.bundles.manager import DagBundlesManager  # noqa: E402
from airflow.dag_processing.dagbag import BundleDagBag, sync_bag_to_db  # noqa: E402
from airflow.models import Connection, DagModel  # noqa: E402
from airflow.models.xcom import XComModel  # noqa: E402
from airflow.serialization.encoders import coerce_to_core_timetable  # noqa: E402
from airflow.timetables.base import TimeRestriction  # noqa: E402
from airflow.utils.db import initdb  # noqa: E402
from airflow.utils.session import create_session  # noqa: E402
from sqlalchemy import delete, update  # noqa: E402

DAGS = Path(settings.DAGS_FOLDER)


def migrate():
    initdb()


def reset():
    with create_session() as session:
        session.execute(delete(Connection))
        session.execute(update(DagModel).values(is_paused=True))


def connect(name, connection):
    fields = {"uri": connection} if isinstance(connection, str) else connection
    with create_session() as session:
        session.add(Connection(name, **fields))


def as_profile(connection):
    from airflow import sdk

    from clearwell.airflow.connections import profile_settings

    fields = {"uri": connection} if isinstance(connection, str) else connection
    return profile_settings(sdk.Connection(conn_id="any", **fields), "it")


def _bag():
    return BundleDagBag(dag_folder=DAGS, bundle_path=DAGS, bundle_name="dags-folder")


def _dags():
    bag = _bag()
    assert not bag.import_errors, bag.import_errors
    return bag.dags


def import_errors():
    return "".join(_bag().import_errors.values())


def register():
    DagBundlesManager().sync_bundles_to_db()
    sync_bag_to_db(_bag(), "dags-folder", None)


def evaluate(expression):
    """An expression's value, with the DAGs under their ids."""
    return eval(expression, dict(_dags()))


def slots(start, count):
    """Each DAG's first logical dates from `start`, as the scheduler would catch up on them."""
    import pendulum

    since, found = TimeRestriction(pendulum.parse(start), None, catchup=True), {}
    for name, dag in _dags().items():
        table, last = coerce_to_core_timetable(dag.timetable), None
        for _ in range(count):
            run = table.next_dagrun_info(last_automated_data_interval=last, restriction=since)
            last = run.data_interval
            found.setdefault(name, []).append(run.logical_date.isoformat())
    return found


def run_dag(dag_id=None, conf=None, **options):
    dags = _dags()
    (dag,) = [dags[dag_id]] if dag_id else dags.values()
    if options.get("logical_date"):
        options["logical_date"] = datetime.fromisoformat(options["logical_date"])
    run, tasks = dag.test(run_conf=conf, **options), {}
    with create_session() as session:
        for each in run.get_task_instances(session=session):
            name = each.task_id + (f"[{each.map_index}]" if each.map_index >= 0 else "")
            pushed = XComModel.get_many(
                run_id=run.run_id,
                dag_ids=dag.dag_id,
                task_ids=each.task_id,
                map_indexes=each.map_index,
                key="return_value",
            )
            found = session.scalars(pushed).first()
            tasks[name] = {"state": each.state, "tries": each.try_number}
            tasks[name]["xcom"] = found and XComModel.deserialize_value(found)
    return tasks


for line in sys.stdin:
    function, arguments, options = json.loads(line)
    try:
        answer = [globals()[function](*arguments, **options), None]
    except Exception:
        answer = [None, traceback.format_exc()]
    print(json.dumps(answer, default=str), file=answers, flush=True)
