"""Empty environments outside the checkout, with Clearwell installed as a user would install it."""

import functools
import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import pytest

from support.manual import ROOT

__all__ = ["installed", "wheel"]

CONSTRAINTS = ("--constraint", ROOT / "constraints.txt")
AIRFLOW_PINS = Path(__file__).with_name("airflow-pins.txt")
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"][
    "optional-dependencies"
]


def call(*command, status=0):
    """Run a program that cannot see the checkout, and return all that it printed."""
    done = subprocess.run(
        list(map(str, command)), env=outside(), capture_output=True, encoding="utf-8", timeout=600
    )
    output = done.stdout + done.stderr
    assert status is None or done.returncode == status, output
    return output


def outside():
    """The environment's variables, without those that lead to the checkout or to its `.venv`."""
    return {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "VIRTUAL_ENV")}


@dataclass
class Environment:
    """A virtual environment."""

    folder: Path

    def program(self, name):
        scripts = sysconfig.get_path("scripts", "venv", {"base": str(self.folder)})
        return shutil.which(name, path=scripts)

    def python(self, *arguments, **options):
        return call(self.program("python"), *arguments, **options)

    def clearwell(self, *arguments, **options):
        output = call(self.program("clearwell"), *arguments, **options)
        assert "Traceback" not in output
        return output


def by_uv(folder, url, extra=None):
    """Install from a URL, which is that of a wheel or of a git repository.

    TEST_PYTHON names another Python, and TEST_LOWEST takes the oldest libraries allowed.
    """
    versions = ("--constraint", AIRFLOW_PINS) if extra == "airflow" else CONSTRAINTS
    if os.environ.get("TEST_LOWEST"):
        versions = ["--resolution", "lowest-direct", "--requirements", ROOT / "pyproject.toml"]
        versions += ["--extra", extra] if extra else []
    call("uv", "venv", "--python", os.environ.get("TEST_PYTHON", sys.executable), folder)
    call("uv", "pip", "install", "--python", folder, *versions, f"clearwell[{extra or ''}] @ {url}")
    return Environment(folder)


def by_pip(folder, requirement):
    venv.create(folder, with_pip=True)
    environment = Environment(folder)
    environment.python("-m", "pip", "install", "--no-compile", *CONSTRAINTS, requirement)
    return environment


def write_wide_decimal(path):
    """Write Parquet that only the `parquet` extra can read, and give its one value."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    digits = "1" * 45
    pq.write_table(pa.table({"big": pa.array([Decimal(digits)], pa.decimal256(50, 0))}), path)
    return digits


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    """Its URL. It is built from the source distribution, so a file that this lacks is missed."""
    folder = tmp_path_factory.mktemp("dist")
    call("uv", "build", "--out-dir", folder, ROOT)
    return next(folder.glob("*.whl")).as_uri()


@pytest.fixture(scope="session")
def installed(wheel, tmp_path_factory):
    """Gives the environment that has the wheel with one extra, or with none."""
    folder = tmp_path_factory.mktemp("environments")

    @functools.cache
    def with_extra(extra=None):
        return by_uv(folder / (extra or "bare"), wheel, extra)

    yield with_extra
    shutil.rmtree(folder)
