"""What MySQL's catalog says about the tables whose changes are read."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from clearwell.connectors import TableDefinition
from clearwell.connectors.sql.change_log import fingerprint
from clearwell.connectors.sql.database import Database, Name

_COLUMNS = """SELECT table_name, ordinal_position - 1, column_name, column_type, character_set_name,
    is_nullable = 'YES' AND COALESCE(column_default, 'NULL') = 'NULL' AND extra = '',
    is_nullable = 'YES'
    FROM information_schema.columns WHERE table_schema = :schema ORDER BY ordinal_position"""
_TABLES = """SELECT table_name, table_type, engine FROM information_schema.tables
    WHERE table_schema = :schema AND table_type NOT IN ('VIEW', 'SEQUENCE')"""
# MariaDB keeps a long unique value's hash in a hidden column, and MySQL an indexed expression.
_INDEXES = """SELECT table_name, index_name, column_name FROM information_schema.statistics
    WHERE table_schema = :schema
        AND (index_name = 'PRIMARY' OR index_type = 'HASH' OR column_name IS NULL)
    ORDER BY seq_in_index"""
_NAME = r"`(?:[^`]|``)*`"
_FOREIGN_KEY = re.compile(
    rf"^  CONSTRAINT {_NAME} FOREIGN KEY \((?:{_NAME},? ?)+\) REFERENCES ((?:{_NAME}\.)?{_NAME}) "
    rf"\(((?:{_NAME},? ?)+)\)(.*)$",
    re.MULTILINE,
)


class Column(NamedTuple):
    """A column of a table.

    Attributes:
        position: Its place in a row of the log, from 0.
        name: Its name.
        type: Its type, as a statement spells it.
        charset: Its character set, if it has text.
        starts_as_null: Whether a row that is given no value for it has a null.
        nullable: Whether it can hold a null.
    """

    position: int
    name: str
    type: str
    charset: str | None
    starts_as_null: bool
    nullable: bool


@dataclass
class LoggedTable:
    """A table of the source.

    Attributes:
        kind: Its kind, as the catalog names it.
        engine: Its storage engine.
        columns: Those that the catalog shows.
        key: The columns of its primary key.
        has_hidden_columns: Whether its rows in the log end with cells that belong to an index.
    """

    kind: str
    engine: str
    columns: list[Column] = field(default_factory=list)
    key: list[str] = field(default_factory=list)
    has_hidden_columns: bool = False

    def definition(self) -> TableDefinition:
        """Make the fingerprints that tell whether the table must be copied again."""
        # A new column takes the place that a hidden one has in the log's earlier rows.
        fixed = [c.name for c in self.columns if self.has_hidden_columns or not c.starts_as_null]
        parts = (fingerprint(column[:4]) for column in self.columns)
        return TableDefinition(fingerprint([self.kind, self.engine, self.key, fixed]), tuple(parts))


class Cascade(NamedTuple):
    """A foreign key by which InnoDB itself changes rows, which the binary log does not show.

    Attributes:
        parent: The table that it refers to.
        child: The table whose rows change.
        on_delete: Whether they do when a row of the parent is deleted.
        on_update_of: The parent's columns whose update changes them.
    """

    parent: Name
    child: Name
    on_delete: bool
    on_update_of: list[str]


def tables(database: Database, schema: str) -> dict[Name, LoggedTable]:
    """Look up every table of a schema."""
    found = {
        Name(schema, name): LoggedTable(kind, engine)
        for name, kind, engine in database.query(_TABLES, {"schema": schema})
    }
    for name, *facts in database.query(_COLUMNS, {"schema": schema}):
        if table := found.get(Name(schema, name)):
            table.columns.append(Column(*facts))
    for name, index, column in database.query(_INDEXES, {"schema": schema}):
        if table := found.get(Name(schema, name)):
            if index == "PRIMARY":
                table.key.append(column)
            else:
                table.has_hidden_columns = True
    return found


def cascades_into(database: Database, names: Iterable[Name]) -> list[Cascade]:
    """List the foreign keys that can change these tables, however many others lie between.

    They are read from each table's definition, as MariaDB's catalog hides their rules from a user
    who may only select.
    """
    found: list[Cascade] = []
    pending = list(names)
    seen = set(pending)
    while pending:
        child = pending.pop()
        try:
            definition = database.query(f"SHOW CREATE TABLE {database.table(child)}")[0][1]
        except database.errors as error:
            if error.args[0] == 1146:  # it has just been dropped
                continue
            raise
        for referred, columns, rules in _FOREIGN_KEY.findall(definition):
            *schema, table = _names(referred)
            parent = Name(schema[0] if schema else child.schema, table)
            acting = re.findall(r"ON (DELETE|UPDATE) (?:CASCADE|SET)", rules)
            if acting:
                updated = _names(columns) if "UPDATE" in acting else []
                found.append(Cascade(parent, child, "DELETE" in acting, updated))
                pending += {parent} - seen
                seen.add(parent)
    return found


def _names(quoted: str) -> list[str]:
    return [name[1:-1].replace("``", "`") for name in re.findall(_NAME, quoted)]
