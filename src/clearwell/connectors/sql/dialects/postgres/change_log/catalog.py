"""What PostgreSQL's catalog says about the tables whose changes are read."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from clearwell.connectors import FollowedTable, TableDefinition
from clearwell.connectors.sql.change_log import fingerprint
from clearwell.connectors.sql.database import Database, Name

# A partition that was made in place has its columns written by the same command as its row type.
# One that was attached has not, and may have brought rows that the log never showed.
_TABLES = """
    WITH RECURSIVE family (root, oid) AS (
        SELECT c.oid, c.oid FROM pg_class c JOIN pg_namespace s ON s.oid = c.relnamespace
        WHERE c.relkind IN ('r', 'p') AND NOT c.relispartition AND c.relpersistence != 't'
            AND s.nspname NOT IN ('pg_catalog', 'information_schema')
        UNION ALL SELECT root, inhrelid FROM family JOIN pg_inherits ON inhparent = family.oid
            JOIN pg_class part ON part.oid = inhrelid AND part.relispartition)
    SELECT s.nspname, r.relname, CAST(json_agg(json_build_array(
        CAST(c.oid AS bigint), cs.nspname, c.relname, c.relkind,
        c.relpersistence, c.relreplident, CAST(c.relfilenode AS bigint),
        ARRAY(SELECT a.attname FROM pg_index i JOIN pg_attribute a
                ON a.attrelid = c.oid
                AND a.attnum = ANY ((CAST(i.indkey AS int2[]))[:i.indnkeyatts - 1])
            WHERE i.indrelid = c.oid AND i.indimmediate AND i.indisvalid AND CASE c.relreplident
                WHEN 'i' THEN i.indisreplident WHEN 'n' THEN false ELSE i.indisprimary END
            ORDER BY 1),
        (SELECT CAST(p.oid AS bigint) FROM pg_publication_rel p JOIN pg_publication n
            ON n.oid = p.prpubid WHERE p.prrelid = c.oid AND n.pubname = :publication),
        c.relispartition AND EXISTS (SELECT 1 FROM pg_inherits i JOIN pg_type t ON t.oid = c.reltype
            JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0
            WHERE i.inhrelid = c.oid AND i.xmin = t.xmin AND a.xmin = t.xmin AND a.cmin = t.cmin),
        ARRAY(SELECT attnum FROM pg_attribute WHERE attrelid = c.oid AND atthasmissing ORDER BY 1),
        CASE WHEN c.oid = r.oid THEN ARRAY(
            SELECT json_build_array(a.attnum, a.attname, CAST(a.atttypid AS bigint),
                format_type(a.atttypid, a.atttypmod), CAST(a.xmin AS text),
                a.attstorage IN ('x', 'e'), a.attgenerated = 'v',
                CASE WHEN a.attgenerated != '' THEN (SELECT pg_get_expr(adbin, adrelid)
                    FROM pg_attrdef WHERE adrelid = c.oid AND adnum = a.attnum) END,
                CASE WHEN a.attgenerated != '' THEN ARRAY(SELECT d.refobjsubid FROM pg_depend d
                    WHERE d.refobjid = c.oid AND d.refobjsubid NOT IN (0, a.attnum) AND (
                        (d.objid = c.oid AND d.objsubid = a.attnum) OR d.objid = (SELECT oid
                        FROM pg_attrdef WHERE adrelid = c.oid AND adnum = a.attnum))) ELSE '{}' END,
                CASE WHEN a.atttypid >= 16384 THEN ARRAY(SELECT e.oid || ' ' || e.enumlabel
                    FROM pg_type t JOIN pg_enum e
                        ON e.enumtypid IN (t.oid, t.typelem, t.typbasetype)
                    WHERE t.oid = a.atttypid ORDER BY e.oid) ELSE '{}' END)
            FROM pg_attribute a WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
            ORDER BY a.attnum) ELSE '{}' END) ORDER BY c.oid != r.oid, c.oid) AS text)
    FROM family JOIN pg_class r ON r.oid = family.root JOIN pg_namespace s ON s.oid = r.relnamespace
        JOIN pg_class c ON c.oid = family.oid JOIN pg_namespace cs ON cs.oid = c.relnamespace
    GROUP BY 1, 2"""


class Column(NamedTuple):
    """A column of a table.

    Attributes:
        number: Its number, which no other column of the table ever has.
        name: Its name.
        type_id: The oid of its type.
        type: Its type, as a statement spells it.
        revision: The transaction that last altered it.
        may_be_toasted: Whether its long values are stored apart from their rows.
        is_virtual: Whether it is generated when it is read.
        expression: What generates it, if anything. The log has no values of such a column.
        inputs: The numbers of the columns in that expression.
        labels: The oid and the text of each label, if it is an enum.
    """

    number: int
    name: str
    type_id: int
    type: str
    revision: str
    may_be_toasted: bool
    is_virtual: bool
    expression: str | None
    inputs: list[int]
    labels: list[str]


class Relation(NamedTuple):
    """A table, or one of its partitions, as `_TABLES` lists it.

    Only the table has `columns`. `filled_columns` are the numbers of those that were added with a
    default, which gave every row a value without a word in the log.
    """

    oid: int
    schema: str
    name: str
    kind: str
    persistence: str
    replica_identity: str
    file: int
    identity_columns: list[str]
    publication_entry: int | None
    was_made_in_place: bool
    filled_columns: list[int]
    columns: list[Column]

    @property
    def logs_whole_rows(self) -> bool:
        """Whether its replica identity is FULL."""
        return self.replica_identity == "f"


@dataclass(frozen=True)
class Family:
    """A table with all of its partitions."""

    relations: list[Relation]

    @property
    def root(self) -> Relation:
        """The table itself."""
        return self.relations[0]

    @property
    def leaves(self) -> list[Relation]:
        """The relations that hold rows."""
        return [relation for relation in self.relations if relation.kind != "p"]

    @property
    def published(self) -> list[Relation]:
        """The relations to put in the publication.

        A new partition of a published table is published at once. Without a primary key to inherit
        it would have no replica identity, and the source would refuse to update its rows.
        """
        has_primary_key = self.root.identity_columns and self.root.replica_identity != "i"
        return [self.root] if has_primary_key else self.leaves

    def definition(self) -> TableDefinition:
        """Make the fingerprints that tell whether the table must be copied again."""
        columns = self.root.columns
        fixed = [
            [relation.publication_entry for relation in self.published],
            [relation.oid for relation in self.relations if not relation.was_made_in_place],
            [(leaf.oid, leaf.filled_columns) for leaf in self.leaves if leaf.filled_columns],
            [self.root.replica_identity, self.root.identity_columns],
            [(column.number, column.expression) for column in columns if column.expression],
        ]
        parts: list[object] = [relation.oid for relation in self.relations]
        parts += [(column.number, column.name, column.type_id) for column in columns]
        parts += [label for column in columns for label in column.labels]
        return TableDefinition(
            fingerprint(fixed),
            tuple(map(fingerprint, parts)),
            storage=fingerprint([leaf.file for leaf in self.leaves]),
            revision=fingerprint([column.revision for column in columns]),
        )

    def obstacle(self, table: FollowedTable, database: Database) -> str | None:
        """Say why the log would not show all of the table's changes, or why it would do harm."""

        def run_advice(relations: list[Relation], change: str) -> str:
            names = (database.table(Name(each.schema, each.name)) for each in relations)
            return "Run: " + " ".join(f"ALTER TABLE {name} {change};" for name in names)

        if any(leaf.kind != "r" for leaf in self.leaves):
            return "One of its partitions is a foreign table, whose changes are not in the log."
        if unlogged := [leaf for leaf in self.leaves if leaf.persistence != "p"]:
            return f"It is unlogged. {run_advice(unlogged, 'SET LOGGED')}"
        partial = [leaf for leaf in self.leaves if not leaf.logs_whole_rows]
        why = self._why_whole_rows(table)
        if not why:
            why = "its replica identity is not its primary key"
            partial = [leaf for leaf in partial if set(leaf.identity_columns) != set(table.key)]
        virtual = [column.name for column in self.root.columns if column.is_virtual]
        if virtual and (partial or any(leaf.logs_whole_rows for leaf in self.leaves)):
            return (
                "PostgreSQL refuses the updates and deletes of a published table that has both "
                f"REPLICA IDENTITY FULL and a virtual column, as {virtual[0]} is. Make the column "
                "STORED. Or leave it out, and have a primary key as the replica identity."
            )
        if partial:
            remedy = run_advice(partial, "REPLICA IDENTITY FULL")
            return f"The log must have its rows as they were before a change, as {why}. {remedy}"
        return None

    def _why_whole_rows(self, table: FollowedTable) -> str | None:
        if not table.key:
            return "it has no primary key"
        if table.needs_whole_rows:
            return "its steps or its key option decide which row of the target they are"
        toasted = {column.number for column in self.root.columns if column.may_be_toasted}
        for column in self.root.columns:
            is_needed = column.name in table.key or toasted.intersection(column.inputs)
            if column.expression and column.name in table.columns and is_needed:
                return f"its column {column.name} is generated from them"
        return None


def families(database: Database, publication: str) -> dict[Name, Family]:
    """Look up every table of the database, in one statement and so at one moment."""
    decode = msgspec.json.Decoder(list[Relation]).decode
    rows = database.query(_TABLES, {"publication": publication})
    return {Name(schema, name): Family(decode(relations)) for schema, name, relations in rows}
