"""CKAN DataStore."""

from clearwell import Ckan
from clearwell.blocks import ConfigFileLoader, data_loader, read, test


@data_loader
def load_from_ckan(**kwargs):
    config = ConfigFileLoader(profile="default")
    resource = Ckan(
        config["CKAN_URL"], "your-dataset", "your-resource", api_key=config["CKAN_API_KEY"]
    )
    return read(resource)


@test
def test_output(output, *args):
    assert len(output) > 0, "there are no rows"
