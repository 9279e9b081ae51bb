"""Dumps a database or a CKAN data set as text, and restores it, without going through Clearwell."""

import json
import re
import subprocess
from contextlib import closing
from dataclasses import replace
from urllib.parse import urlsplit

from clearwell import Ckan, Table

_END_OF_STATEMENT = ";\n"
# A dump stands for the database that was loaded, and not for one whose tables were made again.
_WITH_NEW_TABLE_IDS = """
    UPDATE _clearwell_receipts SET result = replace(
        result,
        '"table_id":"' || (result::json ->> 'table_id'),
        '"table_id":"' || (result::json ->> 'table')::regclass::oid
    ) WHERE result::json ->> 'table_id' IS NOT NULL
"""
_STATE_TABLE, _STATE_TABLE_ID = "Clearwell state", "THE ID OF THE STATE TABLE"


def for_fixture(kind, server):
    """Wrap what the fixture called `kind` gives."""
    return PortalDump(server) if kind == "ckan" else DatabaseDump(server)


class DatabaseDump:
    def __init__(self, database):
        self.database, self.file_name = database, f"{database.kind}.sql"

    def target(self, name, **options):
        return Table(self.database.url, name, **options)

    def rows(self, name):
        rows = self.database.sql(f"SELECT id, note FROM {name}")
        return sorted((int(key), note) for key, note in rows)

    def change(self, name, key, note):
        self.database.sql(f"UPDATE {name} SET note = '{note}' WHERE id = '{key}'")

    def restore(self, text):
        self.database.sql(*filter(str.strip, text.split(_END_OF_STATEMENT)))
        if self.database.kind == "postgres":
            self.database.sql(_WITH_NEW_TABLE_IDS)

    def dump(self):
        return getattr(self, f"_dump_{self.database.kind}")()

    def _dump_sqlite(self):
        with closing(self.database.connect()) as connection:
            return "".join(f"{statement}\n" for statement in connection.iterdump())

    def _dump_duck(self):
        statements = []
        for name, definition in self.database.sql("SELECT table_name, sql FROM duckdb_tables()"):
            statements.append(definition)
            literals = "coalesce('''' || replace(COLUMNS(*)::TEXT, '''', '''''') || '''', 'NULL')"
            for row in self.database.sql(f"SELECT {literals} FROM {name}"):
                statements.append(f"INSERT INTO {name} VALUES ({', '.join(row)});")
        statements += [sql for (sql,) in self.database.sql("SELECT sql FROM duckdb_indexes()")]
        return "".join(f"{statement}\n" for statement in statements)

    def _dump_postgres(self):
        command = ["pg_dump", "--inserts", "--no-owner", "--no-privileges", self.database.url]
        text = subprocess.check_output(command, text=True)
        return re.sub(r"(?m)^(--.*|\\.*|SET .*|)\n", "", text)

    def _dump_mysql(self):
        url = urlsplit(self.database.url)
        command = ["mariadb-dump", "--no-defaults", "--compact", "--skip-extended-insert"]
        command += [f"-h{url.hostname}", f"-P{url.port}", f"-u{url.username}", f"-p{url.password}"]
        text = subprocess.check_output([*command, url.path[1:]], text=True)
        return re.sub(r"(?m)^/\*.*\n", "", text)


class PortalDump:
    file_name = "ckan.json"

    def __init__(self, portal):
        self.portal = portal

    def target(self, name, **options):
        portal = self.portal
        return Ckan(portal.url, portal.package, name, api_key=portal.api_key, **options)

    def rows(self, name):
        return sorted((int(row["id"]), row["note"]) for row in self.portal.rows(name))

    def change(self, name, key, note):
        resource_id, records = self.portal.resource(name)["id"], [{"id": str(key), "note": note}]
        self.portal.action("datastore_upsert", resource_id=resource_id, records=records)

    def restore(self, text):
        if states := json.loads(text).get(_STATE_TABLE):
            private = self.portal.with_new_package()
            private.action("package_patch", id=private.package, private=True)
            text = text.replace(_STATE_TABLE_ID, _created(private, _STATE_TABLE, states))
        for name, resource in json.loads(text).items():
            if name != _STATE_TABLE:
                resource_id = _created(self.portal, name, resource)
                self.portal.action("resource_patch", id=resource_id, **resource["extras"])

    def dump(self):
        """The data set, and the private table that its receipts point to."""
        resources = {}
        for resource in self.portal.resources():
            key = ["id"] if resource["name"].endswith("_upsert") else []
            resources[resource["name"]] = _table(self.portal, resource["name"], key) | {
                "extras": {k: v for k, v in resource.items() if k.startswith("clearwell")},
            }
        owner = self.portal.action("package_show", id=self.portal.package)["owner_org"]
        private = replace(self.portal, package=f"clearwell-state-{owner}")
        resources[_STATE_TABLE] = _table(private, _STATE_TABLE, ["version", "part"])
        text = json.dumps(resources, indent=1) + "\n"
        return text.replace(private.resource(_STATE_TABLE)["id"], _STATE_TABLE_ID)


def _table(portal, name, key):
    return {"fields": portal.fields(name), "key": key, "rows": portal.rows(name)}


def _created(portal, name, table):
    key = {"primary_key": table["key"]} if table["key"] else {}
    return portal.create(name, table["fields"], table["rows"], **key)
