"""Database URLs: which dialect one names, and the one that a profile stands for."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, unquote_plus, urlencode, urlsplit

from clearwell.common.errors import suggest
from clearwell.common.redaction import conceal, may_be_secret, redact, redact_by_form
from clearwell.connectors import PROFILE_PREFIX, DefinitionError, Profile, profile_of, url_origin
from clearwell.connectors.sql import schemes

KINDS = {name: scheme.kind for name, scheme in schemes.BUILT_IN.items()}
"""The dialect of each built-in scheme."""

_SECRET_OPTIONS = ("token", "private_key_file_pwd", "ssl_key_password", "sslpassword")
_ODBC_OPTION = re.compile(r"\s*([^=;]+?)\s*=\s*(\{(?:[^}]|\}\})*\}|[^;]*)")
_SCHEMA_OPTION = re.compile(r"(?<=[?&])schema=[^&]*&?")
_CONNECTION_OPTION = re.compile(
    r"(?i)^(driver|uid|charset|encrypt|app(lication_?name)?)$|ssl|cert|timeout|token"
)
"""The options that say how to connect, and not to what."""
_THIS_MACHINE = ("127.0.0.1", "::1")
# These are not misspellings of a built-in name, however like one they look.
_OTHER_DATABASES = {
    *("sqlserver", "db2", "bigquery", "redshift", "clickhouse", "trino"),
    *("databricks", "mongodb", "cockroachdb"),
}

# The settings of a profile that are not called what the URL's part or the driver's option is.
_SYNONYMS = {
    "dbname": "database",
    "default_db": "database",
    "account": "host",
    "default_wh": "warehouse",
    "default_schema": "schema",
    "private_key_path": "private_key_file",
    "private_key_passphrase": "private_key_file_pwd",
    "timeout": "network_timeout",
}


@dataclass(frozen=True)
class Address:
    """Hold the parts of a database's URL.

    Attributes:
        kind: The kind of database, such as "postgres".
        database: Its name, or the path of its file.
        host: The server's name.
        port: The server's port, if the URL gives one.
        user: The user to sign in as.
        password: That user's password.
        options: The URL's other parameters, for the driver.
        schema: The schema of the tables that name none.
    """

    kind: str
    database: str
    host: str | None = None
    port: int | None = None
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    options: dict[str, str] = field(default_factory=dict, repr=False)
    schema: str | None = None

    @property
    def scheme(self) -> schemes.Scheme:
        """What is known of its kind of database."""
        return schemes.find(self.kind) or schemes.Scheme(self.kind)

    @property
    def path(self) -> Path | None:
        """The database's file, if it is one."""
        return Path(self.database).expanduser() if self.scheme.in_file else None

    @property
    def origin(self) -> str:
        """Where it is, in one spelling and without the login or the options, which may change."""
        if self.path:
            return f"{self.kind}:///{os.path.abspath(self.path)}"
        host, port, database = self.host, self.port, self.database
        if self.kind == "postgres":  # as libpq settles them
            host = self.options.get("host") or host or os.environ.get("PGHOST")
            port = _number(self.options.get("port") or port or os.environ.get("PGPORT"))
            database = self.options.get("dbname") or database or os.environ.get("PGDATABASE", "")
            database = database or self.user or ""
        elif self.kind == "snowflake":
            host = (host or "").removesuffix(".snowflakecomputing.com")
            database = database.upper()
        host = "localhost" if host in _THIS_MACHINE else host
        port = None if port == self.scheme.default_port else port
        server = ":".join(str(part) for part in (host, port) if part)
        schema = None if self.schema == self.scheme.default_schema else self.schema
        return "/".join(filter(None, [f"{self.kind}://{server}", database, schema]))


@dataclass(frozen=True)
class SqlAlchemyAddress(Address):
    """The address of a database that is read through SQLAlchemy.

    Attributes:
        url: The URL as SQLAlchemy takes it.
    """

    url: str = field(default="", repr=False)

    @property
    def backend(self) -> str:
        """SQLAlchemy's name for the kind of database, without the driver."""
        return _scheme(self.url)

    @property
    def scheme(self) -> schemes.Scheme:
        known = schemes.THROUGH_SQLALCHEMY.get(self.backend) or schemes.BUILT_IN.get(self.backend)
        like = known or schemes.Scheme(self.kind)
        return like._replace(kind=self.kind, has_schemas=True, through_sqlalchemy=True)

    @property
    def origin(self) -> str:
        # Many dialects name the server or the database in an option, such as `service_name`.
        identifying = {
            name: value
            for name, value in self.options.items()
            if not _CONNECTION_OPTION.search(name)
        }
        place = super().origin.partition("://")[2]
        return url_origin(f"{self.kind}://", identifying).replace("://", f"://{place}", 1)


def is_database_url(text: object) -> bool:
    """Tell whether `text` is the URL of a database of a known kind. A profile may be anything."""
    return isinstance(text, str) and "://" in text and schemes.find(_scheme(text)) is not None


def has_backslash_escapes(url: str) -> bool:
    """Tell whether a backslash escapes a quote in the text literals of a URL's database."""
    try:
        return parse(url).scheme.backslash_escapes
    except DefinitionError:  # the reading reports it
        return False


def check_url(url: str) -> None:
    """Raise `DefinitionError` for what no profile or variable could turn into a database's URL."""
    if not isinstance(url, str):
        raise DefinitionError(
            f"A database is given as a URL, such as sqlite:///shop.db, not {url!r}."
        )
    if url.startswith(PROFILE_PREFIX) or "{" in url.partition("://")[0] or is_database_url(url):
        return
    hint = unknown_scheme_hint(_scheme(url)) if "://" in url else "A file is sqlite:///shop.db."
    raise DefinitionError(
        f"{redact(url)} is not the URL of a database that is known. {hint}", code="unknown_database"
    )


def unknown_scheme_hint(scheme: str) -> str:
    """Say what to do about a scheme that no dialect has."""
    known = [*KINDS, "mssql", "oracle", *schemes.registered_names()]
    nearest = [] if scheme in _OTHER_DATABASES else get_close_matches(scheme, known, 1, 0.75)
    if nearest:
        return f"Did you mean {nearest[0]!r}?"
    return (
        f"Clearwell has no dialect for {scheme}://, only for {', '.join(known)}. "
        f"If SQLAlchemy has one, sqlalchemy+{scheme}:// reads the database as a source. "
        f"Another package can add one, in the entry-point group {schemes.DIALECTS}."
    )


def short_name(url: str) -> str:
    """Say what the summary calls the database, without opening a profile."""
    if url.startswith(PROFILE_PREFIX) or not is_database_url(url):
        return redact(url).removeprefix(PROFILE_PREFIX)
    try:
        address = parse(url)
    except DefinitionError:  # such as one whose port is a variable, still to be filled in
        return KINDS.get(_scheme(url), _scheme(url))
    return address.path.name if address.path else address.database or address.host or address.kind


def origin_of(url: str) -> str:
    """Say where the database and its default schema are, whichever way the URL spells that."""
    try:
        return parse(url).origin
    except DefinitionError:  # such as one that still has a variable in it
        return redact_by_form(url)


def database_origin(url: str) -> str:
    """Say where the database is, as `origin_of` does, but without the schema."""
    try:
        return replace(parse(url), schema=None).origin
    except DefinitionError:
        return redact_by_form(url)


def table_origin(url: str, schema: str | None, name: str | None) -> str:
    """Say where a table is, whether its schema is in the URL, in its name or given apart."""
    try:
        address = parse(url)
    except DefinitionError:
        return " ".join(filter(None, (redact_by_form(url), schema, name)))
    if name and not schema and address.scheme.has_schemas and all(name.partition(".")):
        schema, _, name = name.partition(".")
    schema, address = schema or address.schema, replace(address, schema=None)
    if address.kind == "mysql" and schema:  # its schemas are its databases
        address, schema = replace(address, database=schema), None
    elif address.kind == "snowflake" and schema:
        schema = schema.upper()
    schema = None if schema == address.scheme.default_schema else schema
    return " ".join(filter(None, (address.origin, schema, name)))


def exact_table_origin(url: str, schema: str | None, name: str) -> str:
    """Say where a table is as `table_origin` does, where a dot is always a part of `name`."""
    return f"{table_origin(url, schema, None)} {name}"


def parse(url: str) -> Address:
    """Split a URL, or the one that `profile:NAME` or `profile:NAME/KIND` stands for."""
    if profile := profile_of(url):
        url = database_url(profile, url.partition("/")[2] or None)
    check_url(url)
    if (scheme := schemes.find(_scheme(url))) is None:
        raise DefinitionError(f"{redact(url)} still has a variable in it.")
    if scheme.through_sqlalchemy:
        return _sqlalchemy_address(url)
    kind, rest = scheme.kind, url.partition("://")[2]
    if scheme.in_file:
        if not rest.startswith("/") or rest in ("/", "/:memory:"):
            raise DefinitionError(
                f"{redact(url)} names no file. Write {kind}:///relative.db or {kind}:////absolute.db."
            )
        return Address(kind, rest[1:])
    return _server_address(kind, url)


def _sqlalchemy_address(given: str) -> SqlAlchemyAddress:
    scheme, _, rest = given.partition("://")
    driver = scheme.lower().removeprefix(schemes.SQLALCHEMY).removeprefix("+")
    if not (backend := driver.partition("+")[0]):
        raise DefinitionError("Write SQLAlchemy's own URL after it, as in sqlalchemy+trino://host.")
    kind = backend if backend in schemes.THROUGH_SQLALCHEMY else f"{schemes.SQLALCHEMY}+{backend}"
    if backend in schemes.BUILT_IN and schemes.BUILT_IN[backend].in_file:
        path = parse(f"{backend}://{rest}").database
        return SqlAlchemyAddress(kind, path, url=f"{driver}:///{os.path.expanduser(path)}")
    address = _server_address(kind, f"{backend.replace('_', '')}://{rest}")
    # An ODBC connection string is a list of options, in which braces quote a value.
    listed = _ODBC_OPTION.findall(unquote_plus(address.options.pop("odbc_connect", "")))
    options = address.options | {name.lower(): value.strip("{}") for name, value in listed}
    for name, value in options.items():
        conceal(value if may_be_secret(name) else None)
    if kind in schemes.THROUGH_SQLALCHEMY:  # their drivers have no such option
        rest = _SCHEMA_OPTION.sub("", rest).rstrip("?&")
    parts: dict[str, Any] = vars(address) | {"options": options, "url": f"{driver}://{rest}"}
    return SqlAlchemyAddress(**parts)


def _server_address(kind: str, url: str) -> Address:
    try:
        parts = urlsplit(url)
        port = parts.port
        if "@" in parts.path + parts.fragment:
            raise ValueError
    except ValueError:  # its message may quote a piece of the password
        raise DefinitionError(
            f"The {kind} URL cannot be read. Its port must be a number, and in its password "
            "each / ? # [ ] must be percent-encoded: %2F %3F %23 %5B %5D."
        ) from None
    options = dict(parse_qsl(parts.query.replace("+", "%2B")))
    user, password, host = (
        part and unquote(part) for part in (parts.username, parts.password, parts.hostname)
    )
    password = options.pop("password", password)
    for secret in (password, *(options.get(name) for name in _SECRET_OPTIONS)):
        conceal(secret)
    database, _, schema = (unquote(part) for part in parts.path[1:].partition("/"))
    user, schema = options.pop("user", user), options.pop("schema", schema)
    return Address(kind, database, host, port, user, password, options, schema or None)


def database_url(profile: Profile, kind: str | None = None, **overrides: str | None) -> str:
    """Make the URL of the profile's database of this kind, or of its only one.

    `overrides` replace parts of it, such as `database` and `schema`.
    """
    kind = _only_kind(profile) if kind is None else kind
    if (scheme := schemes.find(kind)) is None:
        raise DefinitionError(
            f"No kind of database is called {kind!r}. {unknown_scheme_hint(kind)}",
            code="unknown_database",
        )
    kind = scheme.kind
    prefix = f"{kind.upper()}_"
    if f"{prefix}URL" in profile.keys():  # noqa: SIM118
        url = profile.require(f"{prefix}URL")
        return f"{kind}+{url}" if kind == schemes.SQLALCHEMY and _scheme(url) != kind else url
    if scheme.in_file:
        file = Path(profile.require(f"{prefix}DATABASE")).expanduser()
        return f"{kind}:///{profile.path.parent / file}"
    profile.require(prefix + ("ACCOUNT" if kind == "snowflake" else "HOST"))
    settings = {}
    for key in profile.keys():  # noqa: SIM118
        if key.startswith(prefix) and (value := profile.get(key)) is not None:
            name = key.removeprefix(prefix).lower()
            settings["server" if key == "SNOWFLAKE_HOST" else _SYNONYMS.get(name, name)] = value
    settings |= {name: value for name, value in overrides.items() if value}
    user, password, database = (
        quote(settings.pop(name, ""), safe="") for name in ("user", "password", "database")
    )
    host, port = settings.pop("host"), settings.pop("port", None)
    host = f"[{host}]" if ":" in host else quote(host, safe="")
    if server := settings.pop("server", None):  # the URL's own host is Snowflake's account
        settings["host"] = server
    login = f"{user}:{password}@" if password else f"{user}@" if user else ""
    query = f"?{urlencode(settings, quote_via=quote)}" if settings else ""
    return f"{kind}://{login}{host}{f':{port}' if port else ''}/{database}{query}"


def typed_options(options: Mapping[str, str], known: Collection[str] = ()) -> dict[str, Any]:
    """Turn a URL's options into a driver's keywords, which must be among any that are `known`."""
    typed: dict[str, Any] = {}
    for name, value in options.items():
        if known and name not in known:
            raise DefinitionError(f"The URL's option {name!r} is not known. {suggest(name, known)}")
        if name.endswith(("timeout", "port", "packet")) and value.isdigit():
            typed[name] = int(value)
        elif name.endswith(("password", "pwd", "token", "passcode")):
            typed[name] = value
        else:
            switches = {"true": True, "false": False, "1": True, "0": False}
            typed[name] = switches.get(value.lower(), value)
    return typed


def _only_kind(profile: Profile) -> str:
    def present(kinds: Iterable[str]) -> list[str]:
        keys = profile.keys()
        return [kind for kind in kinds if any(key.startswith(f"{kind.upper()}_") for key in keys)]

    kinds = present(dict.fromkeys(KINDS.values())) or present(schemes.registered_names())
    kinds = kinds or present(schemes.THROUGH_SQLALCHEMY)
    if not kinds:
        raise DefinitionError(
            f"There is no database in {profile!r}. Add one, such as POSTGRES_HOST."
        )
    if len(kinds) > 1:
        raise DefinitionError(
            f"There are several databases in {profile!r}: {', '.join(kinds)}. "
            f"Name one, as in profile:{profile.name}/{kinds[0]}."
        )
    return kinds[0]


def _scheme(url: str) -> str:
    """The scheme, without the driver that SQLAlchemy's URLs add to it."""
    return url.partition("://")[0].partition("+")[0].lower()


def _number(port: str | int | None) -> Any:
    return int(port) if str(port).isdecimal() else port  # type: ignore[arg-type]
