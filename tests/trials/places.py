"""The servers of the trials, and ways to fill them that bypass Clearwell."""

import csv
import io
import sqlite3
from contextlib import ExitStack
from functools import cached_property

from support import databases
from support.ckan import run_ckan
from support.remote import web_server

TYPES = {"id": "BIGINT", "amount": "BIGINT", "code": "TEXT", "name": "TEXT", "twice": "BIGINT"}


class Servers(ExitStack):
    """Each is started when it is first needed. They lose nothing committed if they crash."""

    @cached_property
    def postgres(self):
        return self.enter_context(databases.run_postgres("fsync=off", "wal_level=logical"))

    @cached_property
    def mariadb(self):
        settings = ["innodb-flush-log-at-trx-commit=2", "innodb-log-file-size=16M", "debug-no-sync"]
        settings += ["innodb-buffer-pool-size=32M", "log-bin=binlog", "binlog-format=ROW"]
        return self.enter_context(databases.run_mysql(*settings, "server-id=1"))

    @cached_property
    def snowflake(self):
        return self.enter_context(databases._run_snowflake())

    @cached_property
    def ckan(self):
        return self.enter_context(run_ckan())

    @cached_property
    def web(self):
        return self.enter_context(web_server())

    def empty_database(self, kind, folder, name="shop"):
        if kind == "sqlite":
            path = folder / f"{name}.db"
            return databases.Db(kind, f"sqlite:///{name}.db", lambda: _sqlite(path))
        if kind == "duckdb":
            import duckdb

            path = folder / "shop.duckdb"
            return databases.Db("duck", "duckdb:///shop.duckdb", lambda: duckdb.connect(path))
        if kind == "snowflake":
            return databases.snowflake_database(self.snowflake)
        if kind == "mariadb":
            server = databases.mysql_database(self.mariadb, None)
            server.sql(f"DROP DATABASE IF EXISTS {name}", f"CREATE DATABASE {name}")
            return databases.mysql_database(self.mariadb, name)
        database = databases.postgres_database(self.postgres, "postgres")
        if name != "shop":
            if not database.sql(f"SELECT 1 FROM pg_database WHERE datname = '{name}'"):
                database.sql(f"CREATE DATABASE {name}")
            database = databases.postgres_database(self.postgres, name)
            database.sql("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots")
            for (publication,) in database.sql("SELECT pubname FROM pg_publication"):
                database.sql(f"DROP PUBLICATION {publication}")
        database.sql("DROP SCHEMA public CASCADE", "CREATE SCHEMA public")
        return database


def _sqlite(path):
    return sqlite3.connect(path, 120, isolation_level=None)


def as_csv(rows):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([rows[0], *map(dict.values, rows)])
    return text.getvalue()


def create(database, table, types, key=None):
    columns = [f"{name} {kind}" for name, kind in types.items()]
    columns += [f"PRIMARY KEY ({key})"] if key else []
    database.sql(f"CREATE TABLE {table} ({', '.join(columns)})")


def fill(database, table, rows):
    """Make these the table's rows."""
    values = ", ".join(repr(tuple(row.values())) for row in rows)
    insert = f"INSERT INTO {table} ({', '.join(rows[0])}) VALUES {values}"
    database.sql(f"DELETE FROM {table}", insert)
