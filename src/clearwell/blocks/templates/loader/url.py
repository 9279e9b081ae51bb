"""File at a URL."""

from clearwell.blocks import FileIO, data_loader, test


@data_loader
def load_url(**kwargs):
    # {name} in the URL takes the run's variable of that name.
    return FileIO().load("https://example.com/input.csv")


@test
def test_output(output, *args):
    assert len(output) > 0, "there are no rows"
