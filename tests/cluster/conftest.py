import pytest
from support.cluster import dask, scheduler  # noqa: F401
from support.databases import postgres, postgres_server  # noqa: F401
from support.remote import s3, s3_server  # noqa: F401

import clearwell.common.settings


@pytest.fixture
def small_parts(monkeypatch):
    """A step in Python gets three rows at a time."""
    monkeypatch.setattr(clearwell.common.settings, "PYTHON_CELLS", 24)
