"""File on an SFTP server."""

from clearwell.blocks import ConfigFileLoader, FileIO, data_loader, test
from clearwell.types import AccessOptions


@data_loader
def load_from_sftp(**kwargs):
    config = ConfigFileLoader(profile="default")
    access: AccessOptions = {"auth": (config.require("SFTP_USER"), config.require("SFTP_PASSWORD"))}
    return FileIO().load("sftp://example.com/input.csv", access=access)


@test
def test_output(output, *args):
    assert len(output) > 0, "there are no rows"
