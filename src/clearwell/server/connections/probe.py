"""Tries a connection. This imports drivers and may hang, so it is called in a subprocess."""

from __future__ import annotations

from contextlib import closing

from clearwell.common.errors import DefinitionError
from clearwell.common.wording import plural
from clearwell.connectors.ckan.portal import Portal
from clearwell.connectors.interface.profiles import PREFIX, Profile
from clearwell.connectors.remote.access import Access
from clearwell.connectors.remote.retrying import RemoteError
from clearwell.connectors.remote.transfer import open_transport
from clearwell.connectors.sql import urls
from clearwell.connectors.sql.connecting import connect
from clearwell.server.connections.kinds import KINDS

SECONDS_TO_CONNECT = 30
_FAIL_FAST = {"timeout": 10, "retries": 0}


def probe(name: str, kind: str) -> str:
    """Log in and read a little, changing nothing. Returns what was found, or raises."""
    if KINDS[kind].is_database:
        return _probe_database(f"{PREFIX}{name}/{kind}")
    try:
        return _probe_ckan(Profile(name)) if kind == "ckan" else _probe_files(Profile(name), kind)
    except RemoteError as error:
        raise DefinitionError(str(error)) from None


def _probe_database(url: str) -> str:
    path = urls.parse(url).path
    if path and not path.exists():
        return f"There is no file {path.name} yet. The first load makes it."
    with connect(url, "read") as database:
        # SQLite reads a file only when a query needs it.
        database.query("SELECT 1" + (" FROM sqlite_master" if url.endswith("/sqlite") else ""))
    return "Connected."


def _probe_ckan(profile: Profile) -> str:
    api_key = profile.get("CKAN_API_KEY")
    with closing(Portal(profile.require("CKAN_URL"), api_key, Access.of(_FAIL_FAST))) as portal:
        # CKAN takes a wrong key for none, so only what it may do tells them apart.
        writable = portal.call("organization_list_for_user", permission="create_dataset")
    if api_key and not writable:
        raise DefinitionError("The portal answers, but this key may write to no organization.")
    allowed = f" The key may write to {plural(len(writable), 'organization')}." if api_key else ""
    return f"Connected.{allowed}"


def _probe_files(profile: Profile, kind: str) -> str:
    if kind == "s3":
        url = f"s3://{profile.require('AWS_BUCKET')}/"
        login = profile.require("AWS_ACCESS_KEY_ID"), profile.require("AWS_SECRET_ACCESS_KEY")
        where = {"region": profile.get("AWS_REGION"), "endpoint_url": profile.get("AWS_ENDPOINT")}
    else:
        url, where = f"sftp://{profile.require('SFTP_HOST')}/", {}
        login = profile.require("SFTP_USER"), profile.get("SFTP_PASSWORD") or ""
    with closing(
        open_transport(url, Access.of({**_FAIL_FAST, **where, "auth": login}))
    ) as transport:
        next(iter(transport.listing("*")), None)
    return "Connected."
