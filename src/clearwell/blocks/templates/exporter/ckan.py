"""CKAN DataStore."""

from clearwell import Ckan
from clearwell.blocks import ConfigFileLoader, data_exporter, write


@data_exporter(idempotent=True)
def export_to_ckan(df, **kwargs):
    config = ConfigFileLoader(profile="default")
    resource = Ckan(
        config["CKAN_URL"],
        "your-dataset",
        "your-resource",
        api_key=config["CKAN_API_KEY"],
        key="id",
    )
    write(df, resource)
