"""File in S3."""

from clearwell.blocks import ConfigFileLoader, FileIO, data_exporter
from clearwell.types import AccessOptions


@data_exporter(idempotent=True)
def export_to_s3(df, **kwargs):
    config = ConfigFileLoader(profile="default")
    access: AccessOptions = {
        "auth": (config.require("AWS_ACCESS_KEY_ID"), config.require("AWS_SECRET_ACCESS_KEY")),
        "region": config["AWS_REGION"],
        "endpoint_url": config["AWS_ENDPOINT"],
    }
    FileIO().export(df, "s3://your-bucket/output.csv", access=access)
