"""MySQL and MariaDB.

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
        from clearwell.connectors.sql.dialects.mysql.connection import MySQL
        from clearwell.connectors.sql.dialects.mysql.loading import MySQLLoader
        from clearwell.connectors.sql.dialects.mysql.rights import MySQLRights
    except ImportError:
        raise missing_extra("mysql", "A MySQL table") from None
    return Dialect(MySQL, MySQLLoader, change_log=_change_log, rights=MySQLRights)


def _change_log(connection: LogConnection) -> ChangeLog:
    from clearwell.connectors.sql.dialects.mysql.change_log.log import MySQLLog

    return MySQLLog(connection)
