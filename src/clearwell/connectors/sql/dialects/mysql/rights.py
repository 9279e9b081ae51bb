"""Finds a MySQL user's rights by statements that cannot change anything.

Its catalog does not show the rights that come from roles. But the server checks rights first, so a
statement that matches no row, or that has a deliberate mistake, shows whether it was allowed.
"""

from __future__ import annotations

import secrets
from collections.abc import Iterator, Sequence
from functools import cached_property

import pymysql

from clearwell.connectors import Finding
from clearwell.connectors.sql.database import Name
from clearwell.connectors.sql.rights import Right, Rights

_DENIED = {1044, 1142, 1143}
_READ_ONLY = {1290, 1792, 1836}
_SAME_COLUMN_TWICE = "(a INT, a INT)"


class MySQLRights(Rights):
    """The rights of the connected user, with those of its active roles."""

    can_tell = True
    _is_read_only = False

    def missing(self, right: Right, table: Name, columns: Sequence[str] = ()) -> list[str]:
        database = self.database
        name, schema = database.table(table), f"{database.quote(str(table.schema))}.*"
        unused = Name(table.schema, f"_clearwell_check_{secrets.token_hex(8)}")
        if right == "TEMPORARY":
            statement = f"CREATE TEMPORARY TABLE {database.table(unused)} {_SAME_COLUMN_TWICE}"
            return self._grants({"CREATE TEMPORARY TABLES": [statement]}, schema)
        scope = name if database.columns(table) else schema  # only a table that exists takes one
        if right == "CREATE" and table.table.startswith("_clearwell"):
            return self._grants({right: [f"CREATE TABLE {name} {_SAME_COLUMN_TWICE}"]}, scope)
        if right == "CREATE":  # a new table is filled under another name, and then renamed
            hidden = database.table(unused)
            statements = {
                "CREATE": [f"CREATE TABLE {hidden} {_SAME_COLUMN_TWICE}"],
                "INSERT": [f"INSERT INTO {hidden} VALUES ()"],
                "ALTER": [f"ALTER TABLE {hidden} DROP COLUMN a"],
                "DROP": [f"DROP TABLE {hidden}"],
            }
            return self._grants(statements, schema)
        if right == "ALTER":
            return self._grants({right: [f"ALTER TABLE {name} DROP COLUMN {unused.table}"]}, name)
        return self._grants({right: self._for_no_rows(right, table, columns)}, scope)

    def other_findings(self, table: Name, columns: Sequence[str] | None) -> Iterator[Finding]:
        if self._is_read_only:
            problem = (
                f"{self.database.label} is read-only, as a replica is. Load into the primary, or "
                "turn read_only off."
            )
            yield Finding("problem", problem, "read_only")

    def _for_no_rows(self, right: Right, table: Name, columns: Sequence[str]) -> list[str]:
        """Write statements that need the right and match no row. One that is allowed will do."""
        database, name = self.database, self.database.table(table)
        if right == "DELETE":
            return [f"DELETE FROM {name} WHERE 0"]
        stored = [column.name for column in database.columns(table) if not column.computed]
        statements = []
        for chosen in [columns] if columns else [[each] for each in stored or ["a"]]:
            quoted = list(map(database.quote, chosen))
            listed, nulls = ", ".join(quoted), ", ".join(["NULL"] * len(quoted))
            changes = ", ".join(f"{column} = NULL" for column in quoted)
            by_right = {
                "SELECT": f"SELECT {listed} FROM {name}",
                "INSERT": f"INSERT INTO {name} ({listed}) SELECT {nulls} FROM DUAL",
                "UPDATE": f"UPDATE {name} SET {changes}",
            }
            statements.append(f"{by_right[right]} WHERE 0")
        return statements

    def _grants(self, statements: dict[str, list[str]], scope: str) -> list[str]:
        denied = [right for right, tried in statements.items() if all(map(self._is_denied, tried))]
        return [f"GRANT {', '.join(denied)} ON {scope} TO {self._user}"] if denied else []

    def _is_denied(self, statement: str) -> bool:
        try:
            self.database.query(statement)
        except pymysql.Error as error:
            if self.database.diagnose(error)[0] == "transient":
                raise
            self._is_read_only |= error.args[0] in _READ_ONLY
            return error.args[0] in _DENIED
        return False

    @cached_property
    def _user(self) -> str:
        user, _, host = self.database.query("SELECT CURRENT_USER()")[0][0].rpartition("@")
        return f"{self.database.quote(user)}@{self.database.quote(host)}"
