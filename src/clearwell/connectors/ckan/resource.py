"""A resource on a portal: how it is found and made, and what its table holds."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import polars as pl

from clearwell.common import settings
from clearwell.connectors.ckan.portal import Portal, complaint_about
from clearwell.connectors.remote.retrying import RemoteError, with_retries

ROW_ID = "_id"

_IDS_IN_DELETE = 5000
_KEY_IN_REFUSAL = re.compile(r'fields "(.*)" are missing but needed as key')


@dataclass
class Resource:
    """A resource, as the portal showed it."""

    portal: Portal
    shown: dict[str, Any]
    shown_package: dict[str, Any] | None = None

    @property
    def id(self) -> str:
        """Its id, which is also its table's name."""
        return str(self.shown["id"])

    @property
    def has_table(self) -> bool:
        """Whether it is in the DataStore."""
        return bool(self.shown.get("datastore_active"))

    def package(self) -> dict[str, Any]:
        """Describe its data set."""
        if self.shown_package is None:
            self.shown_package = show_package(self.portal, self.shown["package_id"])
        return self.shown_package

    def info(self) -> dict[str, Any] | None:
        """Give its table's fields and true count, or None if it has no table."""
        try:
            return dict(self.portal.call("datastore_info", id=self.id))
        except RemoteError as error:
            if error.status == 404:
                return None
            raise

    def count(self) -> int:
        """Count its rows. A search's total may be stale."""
        info = self.info()
        return int(info["meta"]["count"]) if info else 0

    def unique_key(self, names: Sequence[str]) -> list[str]:
        """Find those of `names` in its key. CKAN tells only by refusing a row without them."""
        try:
            self.write("datastore_upsert", method="upsert", records=[{}], dry_run=True)
        except RemoteError as error:
            if error.status != 409:
                raise
            if named := _KEY_IN_REFUSAL.search(complaint_about("key", error)):
                return [n for n in names if f", {' '.join(n.split())}, " in f", {named[1]}, "]
        return []

    def write(self, action: str, **data: Any) -> Any:
        """Do one of the DataStore's actions that can safely be repeated."""
        return self.portal.call(action, **self.arguments(), **data)

    def arguments(self) -> dict[str, Any]:
        """Give the arguments of every write. Counting the rows after each would be slow."""
        return {"resource_id": self.id, "force": True, "calculate_record_count": False}

    def delete_rows(self, ids: pl.Series) -> None:
        """Delete these rows. Without a filter, CKAN would drop the table."""
        for start in range(0, len(ids), _IDS_IN_DELETE):
            some = ids.slice(start, _IDS_IN_DELETE).to_list()
            self.write("datastore_delete", filters={ROW_ID: some})

    def row_ids(self, start: int = 0) -> pl.Series:
        """List the ids of its rows, from the row numbered `start`."""
        pages = (page[ROW_ID] for page in self.pages([], start))
        return pl.concat([pl.Series(ROW_ID, dtype=pl.Int64), *pages])

    def pages(
        self, names: Sequence[str], start: int = 0, filters: dict[str, Any] | None = None
    ) -> Iterator[pl.DataFrame]:
        """Yield the row ids and these fields, as text, in order from the row numbered `start`.

        The portal cuts a page short without saying so. Each page therefore starts with the last
        row of the one before, which also shows if rows have shifted in between.
        """
        schema = pl.Schema({ROW_ID: pl.Int64(), **dict.fromkeys(names, pl.String())})
        query = {
            "resource_id": self.id,
            "fields": list(schema),
            "filters": filters or {},
            "sort": ROW_ID,
            "limit": max(2, settings.batch_rows(len(schema))),
            "records_format": "csv",  # the others pass numbers through floats
            "include_total": False,
        }
        last = None
        while True:
            text = self.portal.call("datastore_search", **query, offset=start)["records"]
            page = pl.DataFrame(schema=schema)
            if text:
                page = pl.read_csv(text.encode(), has_header=False, schema=schema)
            if last is not None and page[ROW_ID].first() != last:
                raise RemoteError(f"Resource {self.id} changed while it was read.", transient=True)
            fresh = page if last is None else page.slice(1)
            if fresh.is_empty():
                return
            yield fresh
            start, last = start + page.height - 1, page[ROW_ID].last()


def find(portal: Portal, package: str | None, name: str) -> Resource | None:
    """Find the data set's resource with exactly this name or id, or without a data set by id."""
    if package is None:
        return Resource(
            portal, _show(portal, "resource_show", name, f"resource with the id {name!r}")
        )
    return named_in(portal, show_package(portal, package), name)


def named_in(portal: Portal, package: dict[str, Any], name: str) -> Resource | None:
    """Find the resource with exactly this name or id in a data set that has been shown."""
    found = _named(package, name)
    tables = [resource for resource in found if resource.get("datastore_active")]
    if len(tables) > 1:
        raise RemoteError(
            f"{len(tables)} resources of {package['name']!r} are called {name!r}. Give the id of "
            f"one as the resource: {', '.join(resource['id'] for resource in tables)}."
        )
    # One that was made for a table which never followed is taken up, not made again.
    found = (
        tables
        or [resource for resource in found if resource.get("url_type") == "datastore"]
        or found
    )
    return Resource(portal, found[0], package) if found else None


def names_in(portal: Portal, package: str) -> list[str]:
    """List the names of the data set's resources."""
    return [
        resource.get("name") or resource["id"]
        for resource in show_package(portal, package)["resources"]
    ]


def create(portal: Portal, package: str, name: str) -> Resource:
    """Make a resource of this name, with no table as yet."""

    def attempt() -> None:
        # CKAN chooses the id, since to send one twice damages the data set. So look first.
        if not _named(show_package(portal, package), name):
            about = {"name": name, "url_type": "datastore", "format": "CSV"}
            made.append(portal.once("resource_create", package_id=package, **about)["id"])

    made: list[str] = []
    with_retries(attempt, portal.access.retries)
    resource = find(portal, package, name)
    if resource is None:
        raise RemoteError(f"{package!r} was edited while {name!r} was made.", transient=True)
    if made and made[0] != resource.id:  # another machine was quicker
        remove(portal, made[0])
    return resource


def remove(portal: Portal, resource_id: str) -> None:
    """Take back a resource that was made in vain, if the portal allows."""
    with suppress(RemoteError):
        portal.once("resource_delete", id=resource_id)


def show_package(portal: Portal, package: str) -> dict[str, Any]:
    """Describe the data set with this name or id."""
    return _show(portal, "package_show", package, f"data set {package!r}")


def _named(package: dict[str, Any], name: str) -> list[dict[str, Any]]:
    return [
        resource
        for resource in package["resources"]
        if name in (resource.get("name"), resource["id"])
    ]


def _show(portal: Portal, action: str, key: str, what: str) -> dict[str, Any]:
    try:
        return dict(portal.call(action, id=key))
    except RemoteError as error:
        if error.status == 404 and error.server_error is not None:
            raise RemoteError(
                f"The portal has no {what}. Take it from the address of its page."
            ) from None
        raise
