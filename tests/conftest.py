import logging
import os

import pytest
from hypothesis import HealthCheck, settings
from support import forking

import clearwell.common.settings

# These clients would otherwise probe cloud metadata addresses, or send telemetry.
os.environ["SNOWFLAKE_DISABLE_PLATFORM_DETECTION"] = "true"
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CLEARWELL_HOME", raising=False)


@pytest.fixture(autouse=True)
def with_logging_restored():
    """A command that is called in this process takes the library's logger for its own."""
    logger = logging.getLogger("clearwell")
    handlers, propagate, level = list(logger.handlers), logger.propagate, logger.level
    yield
    logger.handlers, logger.propagate = handlers, propagate
    logger.setLevel(level)


@pytest.fixture(params=["one batch", "tiny batches"])
def any_batch_size(request, monkeypatch):
    """Runs a test again with batches of a few rows that spill to disk: no result may differ."""
    if request.param == "tiny batches":
        monkeypatch.setattr(clearwell.common.settings, "BATCH_BYTES", 24)
        monkeypatch.setattr(clearwell.common.settings, "BATCH_CELLS", 16)
        monkeypatch.setattr(clearwell.common.settings, "PYTHON_CELLS", 8)
        monkeypatch.setattr(clearwell.common.settings, "SPOOL_BYTES", 200)


def pytest_addoption(parser):
    parser.addoption(
        "--require-servers", action="store_true", help="fail a test that would skip for want of one"
    )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--require-servers"):
        reason = str(report.longrepr)
        # The sample files are not the project's, so no machine can be made to have them.
        if "CLEARWELL_SAMPLES" not in reason and "The contract does not apply" not in reason:
            report.outcome, report.longrepr = "failed", f"This test may not be skipped: {reason}"
    return report


EXTRA_SERVERS = ("dbt", "mysql8", "pgbouncer", "minio", "azurite", "ckan_2_10", "tap_postgres")
SLOW_SERVERS = ("airflow", "ckan", "dask", "snowflake")
"""These need no installing by hand, but their tests would double the time of the others."""


def pytest_configure(config):
    config.addinivalue_line("markers", "extra_server: uses a slow server, so `dev servers` runs it")


def pytest_unconfigure():
    forking.stop()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark each test that takes an extra server's fixture, or has its name as a parameter."""
    for item in items:
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        names = {*item.fixturenames, *(value for value in parameters if isinstance(value, str))}
        if names.intersection(SLOW_SERVERS):
            item.add_marker(pytest.mark.extra_server)
        for server in names.intersection(EXTRA_SERVERS):
            item.add_marker(pytest.mark.extra_server)
            item.add_marker(pytest.mark.xdist_group(server))  # so that it starts only once
