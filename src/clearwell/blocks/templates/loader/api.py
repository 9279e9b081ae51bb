"""JSON API."""

from clearwell import Api
from clearwell.blocks import data_loader, read, test


@data_loader
def load_from_api(**kwargs):
    return read(Api("https://example.com/api/items"))


@test
def test_output(output, *args):
    assert len(output) > 0, "there are no rows"
