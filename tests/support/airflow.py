"""A real Airflow on SQLite, in an environment of its own that has this checkout on its path.

Import `airflow` and `airflow_home` into a folder's conftest.py. `CLEARWELL_AIRFLOW_PINS` names
another list of versions to try.
"""

import hashlib
import json
import os
import secrets
import shutil
import subprocess
import tomllib
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest

import clearwell
from support.databases import _serving, free_port
from support.environments import environment
from support.running import write

PINS = Path(os.environ.get("CLEARWELL_AIRFLOW_PINS", Path(__file__).with_name("airflow-pins.txt")))
DRIVER = Path(__file__).with_name("airflow_driver.py")

_HEADER = """
from datetime import datetime, timedelta
from airflow.sdk import DAG, task
from clearwell import *
from clearwell.airflow import ClearwellOperator, pipeline_dag
"""


def _python():
    project = tomllib.loads(Path(__file__).parents[2].joinpath("pyproject.toml").read_text())
    project, extras = project["project"], ("airflow", "duckdb", "mysql", "postgres")
    needed = [*project["dependencies"]]
    needed += [each for extra in extras for each in project["optional-dependencies"][extra]]
    digest = hashlib.sha256(f"{needed}{PINS.read_text()}".encode()).hexdigest()[:12]
    return environment(f"airflow-{digest}", "--constraint", PINS, *needed)


class Airflow:
    """One installation. Airflow takes seconds to start, so one process does most of the work."""

    def __init__(self, home):
        self.python = _python()
        self.home, self.dags, self.port = home, home / "dags", free_port()
        self.output = home / "driver.log"
        settings = {
            "core__load_examples": "False",
            "core__parallelism": "2",
            "core__execution_api_server_url": f"http://127.0.0.1:{self.port}/execution/",
            "core__simple_auth_manager_all_admins": "True",
            "api__host": "127.0.0.1",
            "api__port": str(self.port),
            "api_auth__jwt_secret": secrets.token_hex(64),
            "metrics__statsd_on": "False",
            "metrics__otel_on": "False",
            "traces__otel_on": "False",
            "sentry__sentry_on": "False",
            "workers__min_heartbeat_interval": "2",
        }
        self.environment = {
            **{name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")},
            **{f"AIRFLOW__{name.upper()}": value for name, value in settings.items()},
            "AIRFLOW_HOME": str(home),
            "PYTHONPATH": str(Path(clearwell.__file__).parents[1]),
            "SCARF_ANALYTICS": "false",
            "DO_NOT_TRACK": "1",
        }
        self.environment.pop("CLEARWELL_HOME", None)
        self.dags.mkdir()
        with self.output.open("ab") as output:
            self._driver = subprocess.Popen(
                [self.python, "-P", "-u", DRIVER],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=output,
                cwd=home,
                env=self.environment,
                text=True,
            )
        self.call("migrate")

    def close(self):
        self._driver.communicate(timeout=120)

    def call(self, function, *arguments, **options):
        """The result of one of the driver's functions."""
        print(json.dumps([function, arguments, options]), file=self._driver.stdin, flush=True)
        answer = self._driver.stdout.readline()
        assert answer, self.output.read_text()
        result, error = json.loads(answer)
        assert not error, error
        return result

    def write(self, name, text):
        """Put a file in the folder of DAGs."""
        return write(self.dags / name, text)

    def define(self, code):
        """Write the DAG file, after the usual imports."""
        path = self.write("dag.py", code)
        path.write_text(_HEADER + path.read_text())

    def connect(self, name, connection):
        """Add a connection to Airflow's database, from a URI or a dict."""
        self.call("connect", name, connection)

    def test(self, **options):
        """Run the file's DAG as `airflow dags test` does, and give its tasks and its log."""
        before = self.output.stat().st_size
        tasks = self.call("run_dag", **options)
        return SimpleNamespace(
            tasks={name: SimpleNamespace(**task) for name, task in tasks.items()},
            states={name: task["state"] for name, task in tasks.items()},
            log=self.output.read_bytes()[before:].decode(),
        )

    def command(self, *arguments, **variables):
        """Run the command `airflow`, with these further variables in its environment."""
        return subprocess.run(
            [self.python.with_name("airflow"), *arguments],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=self.home,
            env=self.environment | variables,
            text=True,
            timeout=600,
        )

    @contextmanager
    def scheduling(self):
        """Run the API server and the scheduler, and give a client of the API."""
        self.call("register")
        url, program = f"http://127.0.0.1:{self.port}", self.python.with_name("airflow")
        options = {"cwd": self.home, "env": self.environment}

        def answer():
            return httpx.get(f"{url}/api/v2/version").raise_for_status()

        with ExitStack() as stack:
            # The scheduler's own server of logs would listen on every address.
            for command in (["api-server"], ["scheduler", "--skip-serve-logs"]):
                log = self.home / f"{command[0]}.log"
                stack.enter_context(_serving([program, *command], answer, log, **options))
            token = httpx.get(f"{url}/auth/token", timeout=120).json()["access_token"]
            login = {"Authorization": f"Bearer {token}"}
            with httpx.Client(base_url=f"{url}/api/v2", headers=login, timeout=120) as client:
                yield client


@pytest.fixture(scope="session")
def airflow_home(tmp_path_factory):
    installation = Airflow(tmp_path_factory.mktemp("airflow"))
    yield installation
    installation.close()


@pytest.fixture
def airflow(airflow_home):
    """Airflow with no DAG files, connections or runs of Clearwell's."""
    for folder in (airflow_home.dags, airflow_home.home / ".clearwell"):
        shutil.rmtree(folder, ignore_errors=True)
    airflow_home.dags.mkdir()
    airflow_home.call("reset")
    return airflow_home
