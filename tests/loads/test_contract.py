import pytest
from support.contract import TargetContract

from clearwell import Table


class SqlPlace:
    def __init__(self, database):
        self.database = database

    def target(self, **options):
        return Table(self.database.url, "people", **options)

    def rows(self):
        return self.database.rows("people")


class TestDatabases(TargetContract):
    @pytest.fixture
    def place(self, database):
        return SqlPlace(database)
