import griffe
import pytest
from support.public_api import public_objects


@pytest.fixture(scope="session")
def public() -> dict[str, griffe.Object]:
    return public_objects()
