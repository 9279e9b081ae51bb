import pytest

from support.remote import no_waiting, other_web, s3, s3_server, sftp, web  # noqa: F401


@pytest.fixture(autouse=True)
def quick_retries(no_waiting):  # noqa: F811
    pass
