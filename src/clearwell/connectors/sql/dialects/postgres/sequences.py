"""Moves PostgreSQL's sequences past the ids that a load has brought, and never backwards."""

from __future__ import annotations

from collections.abc import Sequence

from clearwell.connectors import TargetError
from clearwell.connectors.sql.database import Database, Name
from clearwell.connectors.sql.dialects.postgres.catalog import FAMILY

# Drawing numbers cannot undo what another session draws meanwhile, as setval could. It is slower.
_DRAWN_BY_CHOICE = 10_000
MOST_DRAWN = 20_000_000
"""How far a role that may only use a sequence, and not set it, will move it."""

# Those that a column owns, as an identity does, and those that its default draws from.
SEQUENCES = f"""{FAMILY}, used (sequence, relation, position) AS (
        SELECT objid, refobjid, refobjsubid FROM pg_depend
        WHERE classid = 'pg_class'::regclass AND deptype = 'i'
            AND refclassid = 'pg_class'::regclass AND refobjid IN (SELECT oid FROM family)
        UNION SELECT d.refobjid, adrelid, adnum FROM pg_attrdef f
            JOIN pg_depend d ON d.classid = 'pg_attrdef'::regclass AND d.objid = f.oid
        WHERE d.refclassid = 'pg_class'::regclass AND adrelid IN (SELECT oid FROM family))
    SELECT DISTINCT attname, seqrelid::regclass::text, seqincrement,
        has_sequence_privilege(seqrelid, 'SELECT'), has_sequence_privilege(seqrelid, 'USAGE'),
        has_sequence_privilege(seqrelid, 'UPDATE')
    FROM used JOIN pg_sequence ON seqrelid = sequence
        JOIN pg_attribute ON attrelid = relation AND attnum = position
    WHERE atttypid IN ('smallint'::regtype, 'integer'::regtype, 'bigint'::regtype)"""


def advance_sequences(database: Database, table: Name, columns: Sequence[str]) -> None:
    """See that the next id of each of these columns is past all that the table has."""
    found = database.query(SEQUENCES, table._asdict())
    for column, sequence, step, may_read, may_use, may_set in found:
        if column not in columns:
            continue
        farthest = f"{'max' if step > 0 else 'min'}({database.quote(column)})"
        ((last_id,),) = database.query(f"SELECT {farthest} FROM {database.table(table)}")
        if last_id is None:
            continue
        values = {"sequence": sequence, "last_id": last_id}
        if may_read:
            ((value, is_drawn),) = database.query(f"SELECT last_value, is_called FROM {sequence}")
        elif may_use or may_set:
            ((value, is_drawn),) = database.query("SELECT nextval(:sequence), true", values)
        else:
            raise _denied(database, column, sequence)
        behind = (last_id - value) // step + (not is_drawn)
        if behind > _DRAWN_BY_CHOICE and may_set:
            database.query("SELECT setval(:sequence, :last_id)", values)
        elif behind > MOST_DRAWN or (behind > 0 and not (may_use or may_set)):
            raise _denied(database, column, sequence)
        elif behind > 0:
            draw = f"SELECT max(nextval(:sequence)) FROM generate_series(1, {behind})"
            database.query(draw, values)


def _denied(database: Database, column: str, sequence: str) -> TargetError:
    return TargetError(
        f"The input has values for {column!r} of {database.label}, and this role may not move its "
        "sequence past them, so a later insert could draw one again. Nothing was loaded. Leave the "
        f"column out, or run: GRANT SELECT, UPDATE ON SEQUENCE {sequence} TO "
        f"{database.address.user or 'this role'}",
        code="sequence_denied",
    )
