"""A trial's source and targets: how its pipeline names them, and ways in that bypass Clearwell."""

import csv
import io
import json
import sqlite3
from contextlib import ExitStack
from functools import cached_property

from support import databases
from support.ckan import run_ckan
from support.remote import Reply, web_server
from trials.oracle import COLUMNS, in_order

_TYPES = {"id": "BIGINT", "amount": "BIGINT", "code": "TEXT", "name": "TEXT", "twice": "BIGINT"}
_PAGE = 60


class Servers(ExitStack):
    """Each is started when it is first needed. They lose nothing committed if they crash."""

    @cached_property
    def postgres(self):
        return self.enter_context(databases.run_postgres("fsync=off"))

    @cached_property
    def mariadb(self):
        settings = ["innodb-flush-log-at-trx-commit=2", "innodb-log-file-size=16M", "debug-no-sync"]
        return self.enter_context(databases.run_mysql(*settings, "innodb-buffer-pool-size=32M"))

    @cached_property
    def snowflake(self):
        return self.enter_context(databases._run_snowflake())

    @cached_property
    def ckan(self):
        return self.enter_context(run_ckan())

    @cached_property
    def web(self):
        return self.enter_context(web_server())

    def empty_database(self, kind, folder):
        if kind == "sqlite":
            path = folder / "shop.db"
            return databases.Db(kind, "sqlite:///shop.db", lambda: _sqlite(path))
        if kind == "duckdb":
            import duckdb

            path = folder / "shop.duckdb"
            return databases.Db("duck", "duckdb:///shop.duckdb", lambda: duckdb.connect(path))
        if kind == "snowflake":
            return databases.snowflake_database(self.snowflake)
        if kind == "mariadb":
            server = databases.mysql_database(self.mariadb, None)
            server.sql("DROP DATABASE IF EXISTS shop", "CREATE DATABASE shop")
            return databases.mysql_database(self.mariadb, "shop")
        database = databases.postgres_database(self.postgres, "postgres")
        database.sql("DROP SCHEMA public CASCADE", "CREATE SCHEMA public")
        return database


def _sqlite(path):
    return sqlite3.connect(path, 120, isolation_level=None)


def as_csv(header, rows):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([header, *rows])
    return text.getvalue()


def _fill(database, table, columns, rows, *constraints):
    values = ", ".join(repr(tuple(row)) for row in rows)
    database.sql(
        f"DROP TABLE IF EXISTS {table}",
        f"CREATE TABLE {table} ({', '.join([*columns, *constraints])})",
        f"INSERT INTO {table} VALUES {values}",
    )


class Source:
    """`code` is what the pipeline has for it. While `drops` is above 0, downloads are cut short."""

    def __init__(self, kind, folder, servers, database):
        self.kind, self.folder, self.database = kind, folder, database
        self.drops = self.dropped = self.cut_at = 0
        if kind == "http":
            self.code = repr(servers.web.serve("/orders.csv", self._download))
        elif kind == "api":
            self.code = f"Api({servers.web.serve('/orders', self._page)!r})"
        elif kind == "database":
            self.code = f"Table({database.url!r}, 'incoming')"
        else:
            files = {"glob": "'part-*.csv'", "incremental": "File('orders.csv', cursor='id')"}
            self.code = files.get(kind, "'orders.csv'")

    def put(self, records):
        self.records = records
        header, rows = list(records[0]), [each.values() for each in records]
        if self.kind == "database":
            _fill(self.database, "incoming", ["id BIGINT", "amount TEXT", "code TEXT"], rows)
        elif self.kind == "glob":
            for start in range(0, len(rows), 100):
                part = as_csv(header, rows[start : start + 100])
                (self.folder / f"part-{start:03}.csv").write_text(part)
        elif self.kind != "api":
            self.text = as_csv(header, rows)
            if self.kind != "http":
                (self.folder / "orders.csv").write_text(self.text)

    def _download(self, request):
        return self._perhaps_cut(self.text, {})

    def _page(self, request):
        start = int(request.query.get("start", 0))
        headers = {"Content-Type": "application/json"}
        if start + _PAGE < len(self.records):
            headers["Link"] = f'</orders?start={start + _PAGE}>; rel="next"'
        body = json.dumps(self.records[start : start + _PAGE])
        is_reached = start + _PAGE > self.cut_at * len(self.records)
        return self._perhaps_cut(body, headers) if is_reached else Reply(body, headers=headers)

    def _perhaps_cut(self, body, headers):
        if self.drops <= 0:
            return Reply(body, headers=headers)
        self.drops, self.dropped = self.drops - 1, self.dropped + 1
        return Reply(body[: int(self.cut_at * len(body))], headers=headers, length=len(body))


class TableTarget:
    is_atomic = True

    def __init__(self, kind, database, mode):
        self.kind, self.database, self.mode = kind, database, mode
        self.key = "id" if mode in ("upsert", "sync") else None
        self.code = f"Table({database.url!r}, 'orders', mode={mode!r}, key={self.key!r})"

    def put(self, rows):
        columns = [f"{name} {_TYPES[name]}" for name in COLUMNS[: len(rows[0])]]
        _fill(self.database, "orders", columns, rows, *["PRIMARY KEY (id)"] * bool(self.key))

    def rows(self):
        if "orders" not in self.database.tables():
            return None
        return in_order(self.database.sql("SELECT * FROM orders"))

    def leftovers(self):
        return set(self.database.tables()) - {"orders", "incoming", "_clearwell_receipts"}


class FileTarget:
    kind, mode, is_atomic, code = "file", "replace", True, "'out/orders.csv'"

    def __init__(self, folder):
        self.path = folder / "out" / "orders.csv"
        self.path.parent.mkdir()

    def put(self, rows):
        self.path.write_text(as_csv(COLUMNS[: len(rows[0])], rows))

    def rows(self):
        if not self.path.exists():
            return None
        return in_order(list(csv.reader(self.path.read_text().splitlines()))[1:])

    def leftovers(self):
        # A hidden one, which a kill has left, is swept only after two days.
        return {each.name for each in self.path.parent.glob("[!.]*")} - {self.path.name}


class CkanTarget:
    kind, is_atomic = "ckan", False

    def __init__(self, portal, mode):
        self.portal = portal = portal.with_new_package()
        self.mode, self.key = mode, "id" if mode in ("upsert", "sync") else None
        self.code = (
            f"Ckan({portal.url!r}, {portal.package!r}, 'orders', api_key={portal.api_key!r}, "
            f"mode={mode!r}, key={self.key!r}, chunk_rows=100)"
        )

    def put(self, rows):
        records = [dict(zip(COLUMNS, row, strict=True)) for row in rows]
        key = {"primary_key": [self.key]} if self.key else {}
        types = {name: kind.lower() for name, kind in _TYPES.items()}
        self.portal.create("orders", types, records, **key)

    def rows(self):
        if not any(each.get("datastore_active") for each in self.portal.resources()):
            return None
        return in_order(map(dict.values, self.portal.rows("orders")))

    def leftovers(self):
        return {each["id"] for each in self.portal.resources()[1:]}
