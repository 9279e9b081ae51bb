"""From a URL to an open database, whose driver's errors come out as Clearwell's."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

from clearwell.common.redaction import redact
from clearwell.connectors import (
    ConnectorError,
    DefinitionError,
    RowRefused,
    SourceError,
    TargetError,
)
from clearwell.connectors.sql import schemes, urls
from clearwell.connectors.sql.database import Access, BulkRowError, Database
from clearwell.connectors.sql.dialect import Dialect


def dialect_of(address: urls.Address) -> Dialect:
    """Find the dialect of the address's kind of database. Only now is its driver imported."""
    kind = address.kind
    if address.scheme.through_sqlalchemy:
        kind = schemes.SQLALCHEMY
    elif kind not in schemes.BUILT_IN:
        return schemes.load_registered(kind)  # type: ignore[no-any-return]
    return import_module(f"{__package__}.dialects.{kind}").DIALECT  # type: ignore[no-any-return]


def require_writable(address: urls.Address) -> None:
    """Raise `DefinitionError` for a database that can only be read."""
    if address.scheme.through_sqlalchemy:
        raise DefinitionError(
            f"{address.origin} is reached through SQLAlchemy, so it can only be a source. "
            f"A target is one of {', '.join(dict.fromkeys(urls.KINDS.values()))}.",
            code="source_only",
        )


@contextmanager
def connect(
    url: str,
    access: Access = "write",
    label: str | None = None,
    failure: type[ConnectorError] | None = None,
) -> Iterator[Database]:
    """Open the database at a URL or a profile. Errors are `failure`, or the one for `access`."""
    address, label = urls.parse(url), label or urls.short_name(url)
    if access != "read":
        require_writable(address)
    dialect = dialect_of(address).database
    failure = failure or (SourceError if access == "read" else TargetError)
    if address.path and access == "read" and not address.path.is_file():
        raise failure(f"{label}: there is no database at {address.path.absolute()}.")
    if address.path and access == "write":
        address.path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with dialect.connect(address, access) as database:
            database.label = label
            yield database
    except dialect.errors as error:
        raise as_connector_error(dialect, error, label, failure) from None


def as_connector_error(
    dialect: type[Database], error: Exception, label: str, failure: type[ConnectorError]
) -> ConnectorError:
    """Turn one of the driver's errors into a `failure` that says whether a retry can help."""
    cause, message = dialect.diagnose(error)
    return failure(f"{label}: {sentence(message)}", transient=cause == "transient")


def sentence(message: str) -> str:
    """Put a driver's message on one line, without credentials."""
    line = redact(" ".join(message.split())).rstrip(".")
    return line if line.endswith("?") else f"{line}."


def refusal_for(database: Database, error: Exception, index: int | None = None) -> RowRefused:
    """Word a driver's error about a value or a constraint, with the row if that is known."""
    if index is None and isinstance(error, BulkRowError):
        index = error.index
    words = sentence(database.diagnose(error)[1])
    problem = f"The database said: {words} Fix the input, or change the table's constraint."
    return RowRefused(problem) if index is None else RowRefused(problem, index)


@contextmanager
def translating_errors(database: Database, label: str) -> Iterator[None]:
    """Raise the driver's errors as Clearwell's, and as those of the table with this label."""
    database.label = label
    try:
        yield
    except database.errors as error:
        if database.diagnose(error)[0] == "row":
            raise refusal_for(database, error) from None
        raise as_connector_error(type(database), error, database.label, TargetError) from None
