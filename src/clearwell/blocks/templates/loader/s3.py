"""File in S3."""

from clearwell.blocks import ConfigFileLoader, FileIO, data_loader, test
from clearwell.types import AccessOptions


@data_loader
def load_from_s3(**kwargs):
    config = ConfigFileLoader(profile="default")
    access: AccessOptions = {
        "auth": (config.require("AWS_ACCESS_KEY_ID"), config.require("AWS_SECRET_ACCESS_KEY")),
        "region": config["AWS_REGION"],
        "endpoint_url": config["AWS_ENDPOINT"],
    }
    return FileIO().load("s3://your-bucket/input.csv", access=access)


@test
def test_output(output, *args):
    assert len(output) > 0, "there are no rows"
