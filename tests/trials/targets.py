"""The kinds of target: the `code` that names each in a pipeline, and ways in that bypass Clearwell.

All their files are in the current folder.
"""

import csv
import json
from contextlib import closing
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from support.lakes import DeltaLake, IcebergLake
from trials import oracle, places
from trials.sources import third_party

DATABASES = ("sqlite", "duckdb", "postgres", "mariadb", "snowflake")
LAKES = {"delta": DeltaLake, "iceberg": IcebergLake}


def target_of(kind, scenario, servers, databases):
    mode = scenario.mode
    if kind in DATABASES:
        if scenario.shape == "child tables":
            child = "orders__items" + "_records" * scenario.source.startswith("endpoints")
            return ChildTables(kind, mode, databases[kind], child)
        return (Twins if scenario.shape else Table)(kind, mode, databases[kind])
    if kind in LAKES:
        return Lake(kind, mode, partitioned=not scenario.is_filled_by_hand and scenario.seed % 2)
    if kind == "ckan":
        return Ckan(servers.ckan, mode)
    return {"file": CsvFile, "partitions": Partitions, "jsonstore": lambda: JsonStore(mode)}[kind]()


class Target:
    """A subclass has `read`, which gives dicts, or None if there is no table."""

    is_atomic = True

    def __init__(self, kind, mode):
        self.kind, self.mode = kind, mode
        self.key = "id" if mode in ("upsert", "sync", "history") else None
        self.options = f"mode={mode!r}, key={self.key!r}"
        if mode == "replace groups":
            self.options = "replace_by='code'"

    def rows(self):
        if (rows := self.read()) is None:
            return None
        return oracle.in_order(oracle.as_versions(rows) if self.mode == "history" else rows)

    def halfway(self, old, new):
        """What else, by the manual, a load that was stopped may leave."""
        return []

    def leftovers(self):
        return set()


class Table(Target):
    def __init__(self, kind, mode, database, name="orders", beside=("incoming",)):
        super().__init__(kind, mode)
        self.database, self.name, self.known = database, name, {name, *beside}
        self.code = f"Table({database.url!r}, {name!r}, {self.options})"

    def put(self, rows):
        types = {name: places.TYPES[name] for name in rows[0]}
        places.create(self.database, self.name, types, self.key)
        places.fill(self.database, self.name, rows)

    def read(self, name=None):
        with closing(self.database.connect()) as connection:
            # DuckDB opens its file once for all the connections that overlap.
            if (name or self.name) not in self.database.tables():
                return None
            (cursor := connection.cursor()).execute(f"SELECT * FROM {name or self.name}")
            names = [column[0].lower() for column in cursor.description]
            return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]

    def leftovers(self):
        return set(self.database.tables()) - self.known - {"_clearwell_receipts"}


class _WithCompanion(Table):
    """A table that must land together with another."""

    def read_both(self, companion):
        """Read until the first holds still, since a dead client's COMMIT may be under way."""
        while True:
            rows, others = Table.read(self), Table.read(self, companion)
            if rows == Table.read(self):
                return rows, others and oracle.in_order(others)


class ChildTables(_WithCompanion):
    def __init__(self, kind, mode, database, child):
        super().__init__(kind, mode, database, beside=["incoming", child])
        self.child = child
        self.code = f"Table({database.url!r}, 'orders', mode={mode!r}, key='id', child_tables=True)"

    def read(self):
        rows, children = self.read_both(self.child)
        oracle.require_children(rows, children)
        return rows


class Twins(_WithCompanion):
    def __init__(self, kind, mode, database):
        super().__init__(kind, mode, database, beside=["incoming", "twin"])
        self.twin = Table(kind, mode, database, "twin")
        self.code += f", {self.twin.code}"

    def put(self, rows):
        super().put(rows)
        self.twin.put(rows)

    def read(self):
        rows, twins = self.read_both("twin")
        oracle.require_one_of(twins, [rows and oracle.in_order(rows)], "In the twin table")
        return rows


class Lake(Target):
    def __init__(self, kind, mode, name="orders", partitioned=False):
        super().__init__(kind, mode)
        self.table, partitions = LAKES[kind](name), ", partition_by='code'" * partitioned
        self.code = f"{kind.title()}('lake', {name!r}, {self.options}{partitions})"

    def put(self, rows):
        self.table.add(rows)

    def read(self):
        if self.kind == "delta":
            is_there = any(self.table.folder.glob("_delta_log/0*.json"))
            return self.table.frame().to_dicts() if is_there else None
        if not Path("lake/catalog.db").exists() or not self.table.exists():
            return None
        return self.table.table().scan().to_arrow().to_pylist()

    def halfway(self, old, new):
        """In Delta, a new column is committed just before the rows."""
        return [oracle.with_columns(old, new[0])] if self.kind == "delta" else []


class CsvFile(Target):
    path, code = Path("out/orders.csv"), "'out/orders.csv'"

    def __init__(self):
        super().__init__("file", "replace")
        self.path.parent.mkdir(exist_ok=True)

    def put(self, rows):
        self.path.write_text(places.as_csv(rows))

    def read(self):
        if not self.path.exists():
            return None
        return list(csv.DictReader(self.path.read_text().splitlines()))

    def leftovers(self):
        # A hidden one, which a kill has left, is swept only after two days.
        return {each.name for each in self.path.parent.glob("[!.]*")} - {self.path.name}


class Parquet(Target):
    def __init__(self, path):
        super().__init__("folder", "replace")
        self.path = Path(path)

    def read(self):
        return pq.read_table(self.path).to_pylist() if self.path.exists() else None


class Partitions(Parquet):
    code = "File('parts/orders', partition_by='code')"

    def __init__(self):
        super().__init__("parts/orders")

    def put(self, rows):
        pq.write_to_dataset(pa.Table.from_pylist(rows), self.path, ["code"])

    def halfway(self, old, new):
        """Between its two renames there is no folder."""
        return [None]

    def leftovers(self):
        return {each.name for each in self.path.parent.glob("[!.]*")} - {self.path.name}


class JsonStore(Target):
    """The example of a target from another package."""

    path = Path("orders.store")

    def __init__(self, mode):
        super().__init__("jsonstore", mode)
        store = third_party("jsonstore", "JsonStore")
        self.code = f"{store}('jsonstore://{self.path}', {self.options})"

    def put(self, rows):
        self.path.write_text(json.dumps({"rows": rows, "receipts": []}))

    def read(self):
        if not self.path.exists():
            return None
        rows = json.loads(self.path.read_text())["rows"]
        return oracle.with_columns(rows, set().union(*rows))


class Ckan(Target):
    is_atomic = False

    def __init__(self, portal, mode):
        super().__init__("ckan", mode)
        self.portal = portal = portal.with_new_package()
        self.code = (
            f"Ckan({portal.url!r}, {portal.package!r}, 'orders', api_key={portal.api_key!r}, "
            f"{self.options}, chunk_rows=100)"
        )

    def put(self, rows):
        key = {"primary_key": [self.key]} if self.key else {}
        types = {name: kind.lower() for name, kind in places.TYPES.items()}
        self.portal.create("orders", types, rows, **key)

    def read(self):
        if not any(each.get("datastore_active") for each in self.portal.resources()):
            return None
        return self.portal.rows("orders")

    def leftovers(self):
        return {each["id"] for each in self.portal.resources()[1:]}
