import pytest
from support.ckan import ckan, ckan_server  # noqa: F401
from support.databases import *  # noqa: F403
from support.remote import no_waiting, other_web, s3, s3_server, sftp, web  # noqa: F401

import clearwell.engine.loading.load


@pytest.fixture(autouse=True)
def quick_retries(no_waiting, monkeypatch):  # noqa: F811
    monkeypatch.setattr(clearwell.engine.loading.load, "_FIRST_WAIT_SECONDS", 0.001)
