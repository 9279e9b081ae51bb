"""PostgreSQL.

The driver is imported only with `DIALECT`, as a reading through SQLAlchemy shares the modules that
need none.
"""

from clearwell.common.errors import missing_extra
from clearwell.connectors import ChangeLog
from clearwell.connectors.sql.change_log import LogConnection
from clearwell.connectors.sql.dialect import Dialect


def __getattr__(name: str) -> Dialect:
    if name != "DIALECT":
        raise AttributeError(name)
    try:
        from clearwell.connectors.sql.dialects.postgres.connection import Postgres
        from clearwell.connectors.sql.dialects.postgres.loading import PostgresLoader
        from clearwell.connectors.sql.dialects.postgres.rights import PostgresRights
    except ImportError:
        raise missing_extra("postgres", "A PostgreSQL table") from None
    return Dialect(Postgres, PostgresLoader, change_log=_change_log, rights=PostgresRights)


def _change_log(connection: LogConnection) -> ChangeLog:
    from clearwell.connectors.sql.dialects.postgres.change_log.log import PostgresLog

    return PostgresLog(connection)
