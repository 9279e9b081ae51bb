import json

import pytest
from support.databases import PASSWORD
from support.running import query

pytestmark = pytest.mark.xdist_group("airflow")

SPY = """
    import json
    from clearwell import Phase, Pipeline, context_step

    @context_step
    def note(context):
        with open("seen.json", "w") as file:
            json.dump(context.variables, file)

    spy = Pipeline("spy", source=[{"id": 1}], phases=[Phase("look", [note])], %s)
"""


def seen(airflow, **options):
    run = airflow.test(**options)
    assert set(run.states.values()) == {"success"}, run.log
    return json.loads((airflow.dags / "seen.json").read_text())


def test_a_slot_has_the_variables_that_it_has_on_the_server(airflow):
    airflow.write("spy.py", SPY % "schedule='@daily', timezone='Asia/Tokyo'")
    airflow.define("pipeline_dag('timed', 'spy.py')")
    assert seen(airflow, logical_date="2024-03-01T15:00:00+00:00") == {
        "execution_date": "2024-03-02T00:00:00+09:00",
        "date": "2024-03-02",
        "start": "2024-03-01",
        "end": "2024-03-02",
    }


def test_the_interval_is_that_of_the_dag(airflow):
    airflow.write("spy.py", SPY % "")
    airflow.define("""
        import pendulum
        from airflow.sdk import CronDataIntervalTimetable

        schedules = dict(
            cron="30 6 * * mon-fri",
            delta=timedelta(minutes=90),
            covering=CronDataIntervalTimetable("@monthly", "Europe/Berlin"),
            by_hand=None,
        )
        start = pendulum.datetime(2024, 1, 1, tz="Europe/Berlin")
        for name, schedule in schedules.items():
            with DAG(name, schedule=schedule, start_date=start):
                ClearwellOperator(task_id="spy", pipeline="spy.py")
    """)

    def interval(dag_id):
        variables = seen(airflow, dag_id=dag_id, logical_date="2024-04-01T04:30:00+00:00")
        return variables["start"], variables["end"]

    assert interval("cron") == ("2024-03-29T06:30:00+01:00", "2024-04-01T06:30:00+02:00")
    assert interval("delta") == ("2024-04-01T05:00:00+02:00", "2024-04-01T06:30:00+02:00")
    assert interval("covering") == ("2024-03-01", "2024-04-01")
    assert list(seen(airflow, dag_id="by_hand", logical_date=None)) == ["execution_date", "date"]


def test_params_keep_their_types_and_only_the_authors_variables_are_templates(airflow):
    airflow.write("spy.py", SPY % "variables={'own': '{{ ds }}', 'unset': 'kept'}")
    airflow.define("""
        with DAG("typed", params={"month": "01", "limit": 5, "unset": None, "note": ""}):
            @task
            def listing():
                return [{"listed": "{{ 6 * 7 }}"}]

            mapped = ClearwellOperator.partial(task_id="mapped", pipeline="spy.py")
            mapped.expand(variables=listing())
        pipeline_dag("templated", "spy.py", variables={"day": "{{ ds_nodash }}"})
    """)
    variables = seen(airflow, dag_id="typed", conf={"limit": 7, "note": "{{ 6 * 7 }}"})
    assert variables.items() >= {"month": "01", "limit": 7, "unset": "kept"}.items()
    assert variables["note"] == variables["listed"] == "{{ 6 * 7 }}"
    variables = seen(airflow, dag_id="templated", logical_date="2024-03-01T00:00:00+00:00")
    assert (variables["day"], variables["own"]) == ("20240301", "{{ ds }}")


def test_a_triggers_value_cannot_leave_its_folder_unless_the_author_passes_it_on(airflow):
    for folder in ("in", "other"):
        airflow.write(f"{folder}/orders.csv", "id\n1\n")
    airflow.define("""
        pipeline = Pipeline(source="{file}")
        with DAG("steered", params={"file": "in/orders.csv"}):
            ClearwellOperator(task_id="plain", pipeline=pipeline)
            ClearwellOperator.partial(task_id="mapped", pipeline=pipeline).expand(variables=[{}])
            passed_on = {"file": "{{ params.file }}"}
            ClearwellOperator(task_id="free", pipeline=pipeline, variables=passed_on)
    """)
    assert set(airflow.test(conf={"file": "in/orders.csv"}).states.values()) == {"success"}
    states = airflow.test(conf={"file": "other/orders.csv"}).states
    assert states == {"plain": "failed", "mapped[0]": "failed", "free": "success"}


def test_connections_are_targets_and_their_secrets_stay_out_of_sight(airflow, mysql, postgres):
    awkward = "p@ss/w{or}d#1 %41"
    mysql.sql(
        f"CREATE OR REPLACE USER loader@'127.0.0.1' IDENTIFIED BY '{awkward}'",
        "GRANT ALL ON *.* TO loader@'127.0.0.1'",
    )
    port, database = mysql.url.rpartition(":")[2].split("/")
    login = {"conn_type": "mysql", "host": "127.0.0.1", "port": int(port), "schema": database}
    login |= {"login": "loader", "extra": json.dumps({"charset": "utf8", "cursor": "SSCursor"})}
    airflow.connect("good", login | {"password": awkward})
    airflow.connect("wrong", login | {"password": "not-the-password"})
    airflow.connect("postgres", f"{postgres.url}?sslmode=disable")
    airflow.connect("file", {"conn_type": "sqlite", "host": str(airflow.dags / "file.db")})
    airflow.connect("bucket", "aws://")
    airflow.define("""
        with DAG("connected", default_args={"retries": 1}):
            for name in ("good", "wrong", "postgres", "file", "bucket", "absent"):
                target = Table(f"profile:{name}", "orders")
                pipeline = Pipeline(name, source=[{"id": 1}], target=target)
                ClearwellOperator(task_id=name, pipeline=pipeline)
    """)
    run = airflow.test()
    assert {name for name, state in run.states.items() if state == "failed"} == {
        *("wrong", "bucket", "absent")
    }
    assert mysql.rows("orders") == postgres.rows("orders") == [(1,)]
    assert query(airflow.dags / "file.db", "SELECT id FROM orders") == [(1,)]
    assert "Access denied" in run.tasks["wrong"].xcom["error"]
    assert "whose type is 'aws'" in run.log
    assert "the Airflow connection 'absent', which is not defined" in run.log
    kept = [path.read_bytes() for path in airflow.home.glob(".clearwell/**/*") if path.is_file()]
    assert kept
    seen = b"".join([*kept, run.log.encode(), repr(run.tasks).encode()])
    for secret in (awkward, "p%40ss", "not-the-password", PASSWORD):
        assert secret.encode() not in seen


def test_a_written_profile_holds_unless_the_task_names_a_connection_for_it(airflow):
    airflow.write("io_config.yaml", "shop:\n  SQLITE_DATABASE: written.db\n")
    airflow.connect("shop", {"conn_type": "sqlite", "host": "connected.db"})
    airflow.define("""
        choices = {"plain": {}, "named": {"shop": "shop"}, "typo": {"shop": "shpo"}}
        with DAG("chosen"):
            for name, chosen in choices.items():
                target = Table("profile:shop", "t")
                pipeline = Pipeline(name, source=[{"task": name}], target=target)
                ClearwellOperator(task_id=name, pipeline=pipeline, connections=chosen)
    """)
    assert airflow.test().states == {"plain": "success", "named": "success", "typo": "failed"}
    assert query(airflow.dags / "written.db", "SELECT task FROM t") == [("plain",)]
    assert query(airflow.dags / "connected.db", "SELECT task FROM t") == [("named",)]


def test_a_mistyped_key_sends_no_rows_to_the_written_profile(airflow):
    airflow.write("io_config.yaml", "shop:\n  SQLITE_DATABASE: written.db\nshops: {}\n")
    airflow.define("""
        keys = {"typo": "shpo", "url": "profile:shop", "listed": "shops", "unlike": "portal"}
        with DAG("mistyped"):
            for name, key in keys.items():
                target = Table("profile:shop", "t", mode="append")
                pipeline = Pipeline(name, source=[{"task": name}], target=target)
                ClearwellOperator(task_id=name, pipeline=pipeline, connections={key: "live"})
    """)
    run = airflow.test()
    assert {name for name, state in run.states.items() if state == "failed"} == {"typo", "url"}
    loaded = query(airflow.dags / "written.db", "SELECT task FROM t ORDER BY task")
    assert loaded == [("listed",), ("unlike",)]
    assert "connections= has 'shpo' but not 'shop'" in run.log
    assert "not from Airflow: connections= has only 'portal'" in run.log


def test_blocks_take_a_connection_in_place_of_their_profile(airflow, mysql):
    airflow.connect("live", mysql.url)
    airflow.write("io_config.yaml", "default:\n  SQLITE_DATABASE: trial.db\n")
    airflow.write("orders/blocks.yaml", "retries: 1\nblocks: {load: [], save: [load]}\n")
    airflow.write("orders/load.py", "@data_loader\ndef load(date):\n    return [{'day': date}]\n")
    airflow.write(
        "orders/save.py",
        """
        from clearwell.blocks import ConfigFileLoader, MySQL

        @data_exporter
        def save(rows):
            MySQL.with_config(ConfigFileLoader()).export(rows, None, "days", if_exists="append")
        """,
    )
    airflow.define("pipeline_dag('blocks', 'orders', connections={'default': 'live'})")
    run = airflow.test(logical_date="2024-03-01T00:00:00+00:00")
    assert run.states == {"orders": "success"}, run.log
    assert mysql.rows("days") == [("2024-03-01",)]


def test_a_connection_is_sought_again_only_if_a_secrets_backend_may_have_been_down(airflow):
    airflow.define("""
        orders = Pipeline(source=[{"id": 1}], target=Table("profile:shop", "t"), retries=1)
        pipeline_dag("absent", orders, default_args={"retry_delay": timedelta()})
    """)
    assert airflow.test().tasks["pipeline"].tries == 1
    backend = airflow.write("connections.json", '{"other": "sqlite://"}')
    assert airflow.test(conn_file_path=str(backend)).tasks["pipeline"].tries == 2


@pytest.mark.parametrize(
    ("connection", "settings"),
    [
        (
            'mysql://u:p@db/shop?ssl={"ca": "/ca.pem"}',
            "MYSQL_HOST=db MYSQL_USER=u MYSQL_PASSWORD=p MYSQL_DATABASE=shop "
            "MYSQL_SSL_CA=/ca.pem MYSQL_SSL_MODE=verify_ca",
        ),
        (
            "snowflake://u:p@/public?account=ab1&region=eu&database=shop&private_key_file=/k.p8",
            "SNOWFLAKE_USER=u SNOWFLAKE_SCHEMA=public SNOWFLAKE_ACCOUNT=ab1.eu "
            "SNOWFLAKE_DATABASE=shop SNOWFLAKE_PRIVATE_KEY_FILE=/k.p8 "
            "SNOWFLAKE_PRIVATE_KEY_PASSPHRASE=p",
        ),
        ("ckan://:key@portal.test/data", "CKAN_URL=https://portal.test/data CKAN_API_KEY=key"),
        ("http://portal.test:8443/https", "CKAN_URL=https://portal.test:8443"),
        (
            {"conn_type": "http", "host": "https://portal.test/data", "password": "key"},
            "CKAN_URL=https://portal.test/data CKAN_API_KEY=key",
        ),
    ],
)
def test_a_connections_fields_mean_what_they_do_to_airflows_hooks(airflow, connection, settings):
    expected = dict(each.split("=") for each in settings.split())
    assert airflow.call("as_profile", connection) == expected
