"""File in S3."""

from clearwell.blocks import ConfigFileLoader, FileIO, data_exporter


@data_exporter(idempotent=True)
def export_to_s3(df, **kwargs):
    config = ConfigFileLoader(profile="default")
    access = {
        "auth": (config["AWS_ACCESS_KEY_ID"], config["AWS_SECRET_ACCESS_KEY"]),
        "region": config["AWS_REGION"],
        "endpoint_url": config["AWS_ENDPOINT"],
    }
    FileIO().export(df, "s3://your-bucket/output.csv", access=access)
