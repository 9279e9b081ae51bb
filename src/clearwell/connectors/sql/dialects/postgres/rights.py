"""Looks up a PostgreSQL role's rights in the catalog, which takes no lock and fires no trigger."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property

from clearwell.connectors import Finding
from clearwell.connectors.sql.database import Name
from clearwell.connectors.sql.dialects.postgres.connection import THE_TABLE
from clearwell.connectors.sql.dialects.postgres.sequences import SEQUENCES
from clearwell.connectors.sql.rights import Right, Rights

_ON_SCHEMA = "SELECT has_schema_privilege(oid, :right) FROM pg_namespace WHERE nspname = :schema"
_IDENTITIES = f"SELECT attname FROM pg_attribute WHERE attrelid = {THE_TABLE} AND attidentity != ''"


class PostgresRights(Rights):
    """The rights of `current_user`, with those that it inherits."""

    can_tell = True

    def missing(self, right: Right, table: Name, columns: Sequence[str] = ()) -> list[str]:
        if right == "TEMPORARY":
            return self._missing_on_database(right)
        if right == "CREATE":
            return self._missing_on_schema(right, table)
        name = self.database.table(table)
        if right == "ALTER":
            is_allowed = self._holds("pg_has_role(relowner, 'USAGE')", table)
            return [] if is_allowed else [f"ALTER TABLE {name} OWNER TO {self._role}"]
        if right == "DELETE":
            is_allowed = self._holds("has_table_privilege(oid, 'DELETE')", table)
        elif columns:
            each = f"has_column_privilege(pg_class.oid, attname, '{right}')"
            test = f"""(SELECT bool_and({each}) FROM pg_attribute
                WHERE attrelid = pg_class.oid AND attname IN (:columns))"""
            is_allowed = self._holds(test, table, columns)
        else:
            is_allowed = self._holds(f"has_any_column_privilege(oid, '{right}')", table)
        grants = [] if is_allowed else [f"GRANT {right} ON {name} TO {self._role}"]
        # Every use of a table needs this too, and every load and reading selects.
        return (self._missing_on_schema("USAGE", table) if right == "SELECT" else []) + grants

    def other_findings(self, table: Name, columns: Sequence[str] | None) -> Iterator[Finding]:
        database = self.database
        if database.query("SHOW transaction_read_only") == [("on",)]:
            problem = (
                f"{database.label} is read-only, as a standby is, or as a role or a database with "
                "default_transaction_read_only is. Load into the primary, or turn that setting off."
            )
            yield Finding("problem", problem, "read_only")
        identities = {name for (name,) in database.query(_IDENTITIES, table._asdict())}
        for column, sequence, _, may_read, *may_draw in database.query(SEQUENCES, table._asdict()):
            is_given = None if columns is None else column in columns
            if any(may_draw) or (is_given is False and column in identities):
                continue
            # An identity draws its own values. Given ones need only be compared, unless they are
            # past the sequence.
            fails_if_given, fails_if_not = not may_read, column not in identities
            fails = (fails_if_given or is_given is False) and (fails_if_not or is_given)
            yield Finding(
                "problem" if fails else "warning",
                f"The role {self._role} may not use the sequence of {column!r}, which a load draws "
                "from, or moves past the input's values. Have an administrator run:\n"
                f"    GRANT SELECT, UPDATE ON SEQUENCE {sequence} TO {self._role};",
                "right_missing",
            )

    @cached_property
    def _role(self) -> str:
        return str(self.database.query("SELECT quote_ident(current_user)")[0][0])

    def _holds(self, test: str, table: Name, columns: Sequence[str] = ()) -> bool:
        """Try a test on the table's row of pg_class. A role owns a table that it will make."""
        values = {**table._asdict(), "columns": list(columns)}
        query = f"SELECT {test} FROM pg_class WHERE oid = {THE_TABLE}"
        return self.database.query(query, values) != [(False,)]

    def _missing_on_schema(self, right: str, table: Name) -> list[str]:
        found = self.database.query(_ON_SCHEMA, {"schema": table.schema, "right": right})
        if not found:
            return self._missing_on_database(right) if right == "CREATE" else []
        schema = self.database.quote(str(table.schema))
        return [] if found[0][0] else [f"GRANT {right} ON SCHEMA {schema} TO {self._role}"]

    def _missing_on_database(self, right: str) -> list[str]:
        ((name, is_allowed),) = self.database.query(
            "SELECT quote_ident(current_database()), "
            "has_database_privilege(current_database(), :right)",
            {"right": right},
        )
        return [] if is_allowed else [f"GRANT {right} ON DATABASE {name} TO {self._role}"]
