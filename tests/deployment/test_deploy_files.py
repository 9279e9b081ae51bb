"""What can be checked of deploy/ quickly. check_builds.py has the rest."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import hcl2
import pytest
import yaml
from support.running import write
from support.serving import serving

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def compose_config(**variables):
    command = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    if not shutil.which(command[0]):
        pytest.skip("Docker Compose is not installed")
    empty = Path(write("empty.env", "")).absolute()  # in place of any deploy/.env
    command += ["--env-file", empty, "-f", DEPLOY / "compose.yaml", "--profile", "airflow"]
    environment = {"PATH": os.environ["PATH"], **variables}
    return subprocess.run([*command, "config"], env=environment, capture_output=True, text=True)


def new_secrets():
    lines = subprocess.check_output([sys.executable, DEPLOY / "new-secrets"], text=True).split()
    return dict(line.split("=", 1) for line in lines)


def test_compose_takes_the_file_and_opens_ports_on_loopback_only():
    done = compose_config(**new_secrets())
    assert done.returncode == 0, done.stderr
    services = yaml.safe_load(done.stdout)["services"]
    assert {name for name in services if not services[name].get("profiles")} == {
        *("clearwell", "mysql")
    }
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert len(ports) == 2
    assert all("127.0.0.1" in str(port) for port in ports)


def test_compose_has_no_default_for_any_secret():
    secrets = new_secrets()
    for name in secrets:
        done = compose_config(**secrets | {name: ""})
        assert done.returncode != 0
        assert "docs/guides/production.md" in done.stderr


@pytest.mark.parametrize("name", ["Dockerfile", "airflow.Dockerfile"])
def test_an_image_copies_only_what_is_there_and_let_through(name):
    allowed = re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.M)
    copies = re.findall(r"^COPY (?!--from)(?:--\S+ )?(.*) \S+$", (DEPLOY / name).read_text(), re.M)
    copied = {each for line in copies for each in line.split()}
    assert {"pyproject.toml", "README.md", "LICENSE", "src"} <= copied <= set(allowed)
    assert all((ROOT / each).exists() for each in copied)


def test_the_images_are_not_root_and_have_the_airflow_that_is_tested():
    assert re.findall(r"^USER (\d+)", (DEPLOY / "Dockerfile").read_text(), re.M) == ["10001"]
    image = (DEPLOY / "airflow.Dockerfile").read_text()
    assert "\nUSER" not in image
    pins = (ROOT / "tests" / "support" / "airflow-pins.txt").read_text().split()
    assert f"apache-airflow=={re.search(r'FROM apache/airflow:([0-9.]+)', image)[1]}" in pins


def test_the_sample_project_is_served_and_its_dag_file_is_no_problem(mysql, monkeypatch):
    shutil.copytree(DEPLOY / "project", "project")
    monkeypatch.setenv("WAREHOUSE_URL", mysql.url)
    with serving("--read-only", folder="project") as server:
        listing = server.get("/api/pipelines")
        assert ([each["name"] for each in listing["pipelines"]], bool(listing["problems"])) == (
            ["orders"],
            False,
        )
        server.ended(server.start("orders"))
    assert [row[0] for row in mysql.rows("orders")] == [1001, 1002]


def test_systemd_takes_the_units(tmp_path):
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd is not installed")
    for unit in (DEPLOY / "systemd").iterdir():  # it checks that the program is there
        text = unit.read_text().replace("/opt/clearwell/bin/clearwell", sys.executable)
        (tmp_path / unit.name).write_text(text)
    units = ["./clearwell.service", "./clearwell-run@orders.py.timer"]
    units += ["./clearwell-run@orders.py.service"]
    done = subprocess.run(["systemd-analyze", "verify", *units], capture_output=True, text=True)
    # An unknown key is only a warning.
    assert (done.returncode, re.findall(".*clearwell.*", done.stderr)) == (0, [])


def test_the_database_is_private_and_encrypted_and_has_no_password_in_a_file():
    text = "\n".join(path.read_text() for path in (DEPLOY / "terraform").glob("*.tf"))
    module = hcl2.loads(text)
    resources = {
        (kind.strip('"'), name.strip('"')): body
        for block in module["resource"]
        for kind, named in block.items()
        for name, body in named.items()
    }
    instance = resources["aws_db_instance", "this"]
    assert instance["publicly_accessible"] is False
    assert instance["storage_encrypted"] is instance["manage_master_user_password"] is True
    assert not re.search(r"\b(password|cidr\w*)\s*=", text)
    assert "require_secure_transport" in str(resources["aws_db_parameter_group", "this"])

    declared = {name.strip('"') for block in module["variable"] for name in block}
    assert set(re.findall(r"\bvar\.(\w+)", text)) == declared
    assert set(re.findall(r"\b(aws_\w+)\.(\w+)", text)) <= set(resources)
