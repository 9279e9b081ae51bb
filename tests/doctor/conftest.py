import json

import pytest
from click.testing import CliRunner
from support.ckan import ckan, ckan_server  # noqa: F401
from support.databases import *  # noqa: F403
from support.remote import minio, minio_server, s3, s3_server, sftp, web  # noqa: F401
from support.taps import tap  # noqa: F401

from clearwell.cli.main import main


@pytest.fixture
def doctor():
    """Calls the command in this process, and gives its findings. Its status must go with them."""

    def call(*arguments):
        done = CliRunner().invoke(main, ["doctor", *arguments, "--json"], catch_exceptions=False)
        report = json.loads(done.stdout)
        has_problem = any(finding["status"] == "problem" for finding in report["findings"])
        assert (done.exit_code, report["ok"]) == (int(has_problem), not has_problem)
        return report["findings"]

    return call
