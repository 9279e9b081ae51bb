"""MySQL or MariaDB."""

from clearwell.blocks import ConfigFileLoader, MySQL, data_loader, test


@data_loader
def load_from_mysql(**kwargs):
    # :name in the query is bound to the run's variable of that name.
    with MySQL.with_config(ConfigFileLoader(profile="default")) as database:
        return database.load("SELECT * FROM your_table")


@test
def test_output(output, *args):
    assert len(output) > 0, "there are no rows"
