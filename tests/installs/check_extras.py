"""Each extra, installed alone, has every library that its features need.

These need a package index, so only `python3 dev installs` runs them.
"""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from support.databases import on
from support.installing import EXTRAS, by_uv, call, outside, write_wide_decimal
from support.manual import DOCS, ROOT, program
from support.oauth import CLIENT_ID, CLIENT_SECRET, Issuer
from support.remote import Reply
from support.running import write
from support.serving import until

from clearwell import __version__

TYPED = """
    id,city,net,day,at,zoned,clock,ok,big,tags
    1,Köln,1.5,2024-01-31,2024-01-31T10:00:00,2024-01-31T10:00:00Z,10:30,true,1.10,"[1]"
    2,,,,,,,,,
"""
ROUND_TRIP = """
    import sys
    from clearwell import *

    typed = Phase("typed", [infer_types()], [DecimalColumn("big"), JsonColumn("tags")])
    for mode in ("replace", "upsert", "sync"):
        target = Table(sys.argv[1], "things", mode=mode, key="id")
        sent = Pipeline(mode, source="in.csv", phases=[typed], target=target).run().table()
    for source in (Table(sys.argv[1], "things"), Query(sys.argv[1], "SELECT * FROM things")):
        back = Pipeline("back", source=source).run().table()
        assert min(back.rows())[:5] == sent.row(0)[:5] and len(back) == 2, back.rows()
"""


def follow(environment, page):
    environment.python(write("page.py", program(DOCS / "guides" / f"{page}.md")))


@on("duck", "postgres", "mysql", "snowflake")
def test_a_database(installed, database):
    write("in.csv", TYPED)
    environment = installed("duckdb" if database.kind == "duck" else database.kind)
    environment.python(write("job.py", ROUND_TRIP), database.url)


def test_duckdb_runs_sql_steps_and_blocks(installed):
    write("in.csv", TYPED)
    steps = "[infer_types: {}, sql: 'SELECT *, now() AS seen FROM self']"
    write("job.yaml", f"{{source: in.csv, phases: [{{name: q, steps: {steps}}}], target: out.csv}}")
    installed("duckdb").clearwell("run", "job.yaml")
    assert "Köln" in Path("out.csv").read_text("utf-8")
    write("job/blocks.yaml", "blocks: {one: [], two: [one]}")
    write("job/one.py", "@data_loader\ndef one():\n    return [{'n': 1}]\n")
    write("job/two.sql", "SELECT n + 1 AS n FROM {{ df_1 }}")
    installed("duckdb").clearwell("run", "job")


def test_excel(installed):
    environment = installed("excel")
    environment.clearwell("load", write("in.csv", TYPED), "out.xlsx")
    environment.clearwell("load", "out.xlsx", "back.csv")
    assert "1,Köln,1.5,2024-01-31" in Path("back.csv").read_text("utf-8")
    environment.clearwell("rejects", "--out", "rejects.xlsx")


def test_html(installed):
    write("in.html", "<table><tr><th>id<th>city<tr><td>1<td>Lyon</table>")
    installed("html").clearwell("load", "in.html", "out.csv")
    assert Path("out.csv").read_text() == "id,city\n1,Lyon\n"


def test_parquet(installed):
    digits = write_wide_decimal("in.parquet")
    installed("parquet").clearwell("load", "in.parquet", "out.csv")
    assert Path("out.csv").read_text() == f"big\n{digits}\n"


@pytest.mark.parametrize("extra", ["delta", "iceberg"])
def test_a_lake(installed, extra):
    environment, lake = installed(extra), f"{extra}://lake"
    for _ in range(2):
        environment.clearwell("load", write("in.csv", TYPED), lake, "--table", "t", "--key", "id")
    environment.clearwell("load", lake, "out.csv", "--source-table", "t")
    assert "Köln" in Path("out.csv").read_text(encoding="utf-8")


def test_testing(installed):
    contract = """
        import json

        import pytest
        from clearwell import File
        from clearwell.testing import SourceContract

        class Lines:
            def add(self, rows):
                with open("rows.jsonl", "a") as file:
                    file.writelines(json.dumps(row) + "\\n" for row in rows)

            def source(self):
                return File("rows.jsonl")

        class TestLines(SourceContract):
            @pytest.fixture
            def upstream(self):
                return Lines()
    """
    output = installed("testing").python("-m", "pytest", write("test_lines.py", contract))
    assert " passed" in output


def test_pandas(installed):
    environment = installed("pandas")
    environment.clearwell("new", "shop", "-t", "project")
    environment.clearwell("new", "shop/orders")
    environment.clearwell("new", "shop/orders/keep", "-t", "exporter/sqlite", "--upstream", "load")
    environment.clearwell("run", "shop/orders")
    script = """
        from clearwell import *
        steps = [infer_types(), dataframe_step(lambda df: df.dropna())]
        assert len(Phase("both", steps).run("in.csv")) == 1
    """
    write("in.csv", TYPED)
    environment.python(write("job.py", script))


def test_fluent(installed):
    follow(installed("fluent"), "from-wprdc")


def test_s3(installed, s3, monkeypatch):
    monkeypatch.setenv("CLEARWELL_HOME", s3.url("runs"))
    monkeypatch.setenv("CLEARWELL_KEY", "a long and random text")
    installed("s3").clearwell("load", s3.put("in.csv", "id\n1\n"), s3.url("out.csv"))
    assert s3.get("out.csv") == b"id\n1\n"
    assert "succeeded" in installed("s3").clearwell("runs")


@pytest.mark.parametrize(("extra", "scheme"), [("azure", "az"), ("google", "gs")])
def test_another_cloud(installed, extra, scheme, web, monkeypatch):
    headers = {"ETag": '"1"', "Last-Modified": "Wed, 01 May 2024 12:00:00 GMT"}
    web.serve("*", Reply("id\n1\n", headers=headers))
    for name in ("AZURE_STORAGE_ENDPOINT", "GOOGLE_BASE_URL"):
        monkeypatch.setenv(name, web.url)
    for name in ("AZURE_STORAGE_TOKEN", "GOOGLE_BEARER_TOKEN"):
        monkeypatch.setenv(name, "a-token")
    installed(extra).clearwell("load", f"{scheme}://data/in.csv", "out.csv")
    assert Path("out.csv").read_text() == "id\n1\n"


def test_sqlalchemy(installed):
    clearwell = installed("sqlalchemy").clearwell
    clearwell("load", write("t.csv", "id\n1\n"), "a.db")
    clearwell("load", "sqlalchemy+sqlite:///a.db", "out.csv", "--source-table", "t")
    assert Path("out.csv").read_text() == "id\n1\n"


@pytest.fixture
def sftp_environment(installed):
    return installed("sftp")  # before `sftp` moves the home folder, and the installer's cache in it


def test_sftp(sftp_environment, sftp):
    write(Path.home() / ".ssh" / "known_hosts", sftp.known_hosts.read_text())
    sftp_environment.clearwell("load", sftp.put("in.csv", "id\n1\n"), "out.csv")
    assert Path("out.csv").read_text() == "id\n1\n"


@contextmanager
def serving(environment):
    """Start the server in the current folder, and give a client that has logged in."""
    token = os.urandom(16).hex()
    with subprocess.Popen(
        [environment.program("clearwell"), "serve", "--port", "0"],
        env=outside() | {"CLEARWELL_TOKEN": token},
        stdout=subprocess.PIPE,
        text=True,
    ) as server:
        try:
            url = next(line.split()[3] for line in server.stdout if line.startswith("Log in at"))
            with httpx.Client(base_url=url, trust_env=False, timeout=120) as client:
                client.get("/login", params={"token": token}, follow_redirects=True)
                client.headers["Authorization"] = f"Bearer {token}"
                yield client
        finally:
            server.terminate()


@pytest.fixture
def job():
    write("in.csv", "id\n1\n")
    return write("job.yaml", "{source: in.csv, target: out.csv}")


def test_server(installed, job):
    installed("server").clearwell("new", "blocks")
    with serving(installed("server")) as client:
        queued = client.post("/api/pipelines/job/pipeline_runs", json={})
        assert queued.is_success, queued.text
        run = f"/api/pipeline_runs/{queued.json()['pipeline_run']['id']}"
        until(lambda: client.get(run).json()["pipeline_run"]["status"] == "completed")
        for path in ("/", "/runs", "/pipelines/job", "/vs/loader.js"):
            assert client.get(path).status_code == 200, path
        assert "prometheus" in client.get("/metrics").text
    assert Path("out.csv").read_text() == "id\n1\n"


def test_prometheus(installed, job):
    environment = installed("server,prometheus")  # it is the server that has the metrics
    environment.clearwell("run", job)
    with serving(environment) as client:
        until(lambda: 'pipeline="job"' in client.get("/metrics").raise_for_status().text)


def test_openlineage(installed, job, web, monkeypatch):
    environment = installed("openlineage")
    web.serve("*", "")
    monkeypatch.setenv("OPENLINEAGE_URL", web.url)
    environment.clearwell("run", job)
    assert [json.loads(sent.body)["eventType"] for sent in web.requests] == ["START", "COMPLETE"]


def test_opentelemetry(installed, job, web, monkeypatch):
    environment = installed("opentelemetry")
    web.serve("*", "")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", web.url)
    environment.clearwell("run", job)
    bodies = {sent.path: sent.body for sent in web.requests}
    assert b"run job" in bodies["/v1/traces"]
    assert b"clearwell.rows" in bodies["/v1/metrics"]


def test_oauth(installed, web):
    issuer = Issuer(web)
    url = web.serve("/rows", issuer.guarding([{"id": 1}]))
    script = f"""
        from clearwell import Api, OAuth2, Pipeline
        auth = OAuth2({issuer.url!r}, {CLIENT_ID!r}, {CLIENT_SECRET!r})
        Pipeline(source=Api({url!r}, auth=auth), target="out.csv").run()
    """
    installed("oauth").python(write("job.py", script))
    assert Path("out.csv").read_text() == "id\n1\n"


def test_dbt(installed):
    write("in.csv", "id\n1\n")
    write("job.yaml", "{source: in.csv, target: {Table: {url: 'sqlite:///a.db', name: people}}}")
    installed("dbt").clearwell("run", "job.yaml")
    installed("dbt").clearwell("dbt", "job.yaml")
    assert "name: people" in Path("models/sources.yml").read_text()


def test_airflow(installed, monkeypatch):
    environment, home = installed("airflow"), Path.cwd()
    monkeypatch.setenv("AIRFLOW_HOME", str(home))
    monkeypatch.setenv("AIRFLOW__CORE__LOAD_EXAMPLES", "False")
    monkeypatch.setenv("SCARF_ANALYTICS", "false")
    dag = f"""
        from clearwell import Pipeline
        from clearwell.airflow import pipeline_dag
        job = Pipeline("job", source=[{{"id": 1}}], target={str(home / "out.csv")!r})
        dag = pipeline_dag("shop", [job])
    """
    write("dags/shop.py", dag)
    call(environment.program("airflow"), "db", "migrate")
    call(environment.program("airflow"), "dags", "test", "shop")
    assert Path("out.csv").read_text() == "id\n1\n"


def test_dask(installed):
    write("in.csv", "n\n" + "1\n" * 9)
    job = """
        from clearwell import *
        step = row_step(lambda row: {"n": "".join(sorted(row["n"] * 2))})
        job = Pipeline(source="in.csv", phases=[Phase("twice", [step])], target="out-{part}.csv")
    """
    script = """
        import subprocess, sys
        from distributed import LocalCluster

        if __name__ == "__main__":
            pages = dict.fromkeys(["dashboard_address", "worker_dashboard_address"], "127.0.0.1:0")
            with LocalCluster(n_workers=1, host="127.0.0.1", **pages) as cluster:
                for call in ("run job.py --var part=a", "backfill job.py --var part=b"):
                    words = [*call.split(), "--cluster", cluster.scheduler_address]
                    subprocess.check_call([sys.executable, "-m", "clearwell", *words])
    """
    write("job.py", job)
    installed("dask").python(write("on_a_cluster.py", script))
    assert [Path(f"out-{part}.csv").read_text() for part in "ab"] == ["n\n" + "11\n" * 9] * 2


def test_all(installed):
    follow(installed("all"), "blocks")


FOR_USERS = sorted(EXTRAS.keys() - {"dev", "docs"})


def test_each_extra_has_a_check_here():
    checks = Path(__file__).read_text(encoding="utf-8").partition("FOR_USERS")[0]
    assert [extra for extra in FOR_USERS if f'{extra}"' not in checks] == []


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is not a git checkout")
@pytest.mark.parametrize("extra", [None, *FOR_USERS])
def test_a_git_url_installs_just_what_the_wheel_does(installed, extra, tmp_path):
    """So the checks above hold for it too. This fails while the package has uncommitted changes."""

    def contents(environment):
        libraries = next(environment.folder.rglob("site-packages"))
        (record,) = libraries.glob("clearwell-*.dist-info/RECORD")
        own = {line for line in record.read_text().splitlines() if line.startswith("clearwell/")}
        return own | {path.name for path in libraries.glob("*.dist-info")}

    from_git = by_uv(tmp_path / "environment", f"git+{ROOT.as_uri()}", extra)
    assert contents(from_git) == contents(installed(extra))
    assert __version__ in from_git.clearwell("--version")
    shutil.rmtree(from_git.folder)
