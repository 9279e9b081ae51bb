"""Ckan: a resource in a portal's DataStore, as a source or a target."""

from __future__ import annotations

import copy
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, Self

from clearwell.common.options import ColumnNames, named_options, one_of, whole_number
from clearwell.common.redaction import conceal, redact_by_form
from clearwell.common.variables import fill
from clearwell.connectors import (
    APPEND,
    CREATE,
    HISTORY,
    PROFILE_PREFIX,
    REPLACE,
    SYNC,
    UPSERT,
    Batch,
    Cursor,
    DefinitionError,
    Finding,
    IncrementalOptions,
    Keep,
    Lineage,
    LoadRequest,
    LoadSession,
    Lookback,
    ModeName,
    ReadContext,
    Source,
    SourceError,
    Target,
    TargetError,
    env_var,
    profile_of,
)
from clearwell.connectors.remote import urls
from clearwell.connectors.remote.access import Access
from clearwell.connectors.remote.access_options import AccessOptions
from clearwell.connectors.remote.retrying import RemoteError, failing_as
from clearwell.tables.names import table_name

if TYPE_CHECKING:
    from clearwell.connectors.ckan.portal import Portal


class Ckan(Source, Target):
    """Read or load the DataStore table of a resource on a CKAN portal.

    Args:
        url: The portal's address, or `profile:NAME`. By default, the variable `CKAN_URL`.
        package: The data set's name or id. A resource's id needs none.
        resource: The resource's exact name, or its id. A load makes one that is missing.
        api_key: An API token. By default `CKAN_API_KEY`, from the profile or the environment.
        mode: What a load does to the rows that are there, as for `Table`.
        key: The columns that identify a row.
        keep: Which of the rows that share a key is loaded, the "first" or the "last". Without it, a
            repeated key is an error.
        replace_by: With mode `replace`, the columns of the groups to replace.
        groups_from: The columns of an earlier table that also name groups.
        fields: The order, `type` and data dictionary `info` of fields that are to be made.
        new_columns: "add" or "refuse" a column that neither the resource nor `fields` has. By
            default it is added only if the data set is private.
        allow_empty: Whether an input with no rows may take away all of the resource's.
        max_deleted: The most rows that a load may take away: a count, or a share such as "10%".
        force: Whether to write to the table of a resource that is an upload or a link.
        chunk_rows: The most rows to send in one call.
        state_package: The private data set in which to keep cursors. By default, one is made for
            the organization.
        input: The name of the table to load. By default, the pipeline's last.
        access: The time-out, retries and certificates, as a dict of `AccessOptions`.
        cursor: For a source, the column by which later runs take only the new rows.
        lookback: For a source, how far below the cursor's last value to look for late rows.
        skip_unchanged: For a source, whether to skip a run whose rows are as last loaded.
        lineage: For a source, whether to add `LOADTIME` and `SOURCE`, or two names for them.
    """

    modes = (CREATE, APPEND, REPLACE, UPSERT, SYNC, HISTORY)
    replaces_groups = True
    streams = False

    @named_options
    def __init__(
        self,
        url: str | None = None,
        package: str | None = None,
        resource: str | None = None,
        *,
        api_key: str | None = None,
        mode: ModeName | None = None,
        key: ColumnNames = None,
        keep: Keep | None = None,
        replace_by: ColumnNames = None,
        groups_from: ColumnNames = None,
        fields: Sequence[Mapping[str, Any]] | None = None,
        new_columns: Literal["add", "refuse"] | None = None,
        allow_empty: bool = False,
        max_deleted: float | str | None = None,
        force: bool = False,
        chunk_rows: int = 5000,
        state_package: str | None = None,
        input: str | None = None,
        access: AccessOptions | None = None,
        cursor: Cursor | None = None,
        lookback: Lookback | None = None,
        skip_unchanged: bool = False,
        lineage: bool | tuple[str, str] = False,
    ) -> None:
        if not resource:
            raise DefinitionError("Ckan needs resource=: its name, with package=, or else its id.")
        if url is not None and not (urls.is_web(url) or url.startswith((PROFILE_PREFIX, "{"))):
            raise DefinitionError(
                f"Ckan takes a portal's URL or profile:NAME, not {urls.shown(url)!r}."
            )
        whole_number("chunk_rows", chunk_rows)
        self.url, self.package, self.resource, self.api_key = url, package, resource, api_key
        Target.__init__(
            self,
            mode=mode,
            key=key,
            keep=keep,
            replace_by=replace_by,
            groups_from=groups_from,
            allow_empty=allow_empty,
            max_deleted=max_deleted,
            input=input,
        )
        self.fields = list(fields or ())
        self.new_columns = new_columns and one_of("new_columns", new_columns, ("refuse", "add"))
        self.force, self.chunk_rows, self.state_package = force, chunk_rows, state_package
        self.access = Access.of(access)
        self.incremental = IncrementalOptions.of(cursor, lookback, skip_unchanged)
        self.lineage = Lineage.of(lineage)
        self.guarantee = "idempotent" if self.mode.repeatable or key else "at least once"
        if not all(isinstance(field, Mapping) and "id" in field for field in self.fields):
            raise DefinitionError(
                "fields is a list of dicts, such as {'id': 'zone', 'type': 'text'}."
            )

    def __repr__(self) -> str:
        return f"Ckan({self.url and urls.shown(self.url)!r}, {self.package!r}, {self.resource!r})"

    @property
    def label(self) -> str:
        return f"{self.package or 'ckan'}/{self.resource}"

    @property
    def address(self) -> str:
        url = self.url or ""
        with suppress(DefinitionError):  # which `check` or `read` raises in good time
            url = urls.shown(self._login(writing=False)[0])
        return f"{redact_by_form(url)} {self.label}"

    @property
    def origin(self) -> str:
        return self.address

    @property
    def table_name(self) -> str:
        """The name for a table that is given none."""
        return table_name(self.resource) or "data"

    def resolved(self, variables: Mapping[str, Any]) -> Self:
        resolved = copy.copy(self)
        resolved.url = self.url and fill(self.url, variables)
        resolved.package = self.package and fill(self.package, variables)
        resolved.resource = fill(self.resource, variables)
        return resolved

    def read(self, partition: Any, context: ReadContext) -> Iterator[Batch]:
        from clearwell.connectors.ckan.reading import read

        with failing_as(SourceError), closing(self._portal(writing=False)) as portal:
            for batch in read(portal, self.package, self.resource, self.label, context):
                source = f"{portal.address}/dataset/{self.label}"
                yield self.lineage.add(batch, context, source) if self.lineage else batch

    def check_reading(self, context: ReadContext) -> Iterator[Finding]:
        with closing(self.read(None, context)) as batches:  # type: ignore[type-var]
            outline = next(batches)  # which has the columns, and no rows
        yield Finding("ok", "The resource can be read.", columns=outline.rows.columns)

    def check_loading(self, request: LoadRequest) -> Iterator[Finding]:
        from clearwell.connectors.ckan.rights import check_editing

        with failing_as(TargetError), closing(self._portal(writing=True)) as portal:
            yield check_editing(portal, self.package, self.resource)

    def check(self) -> None:
        from clearwell.connectors.ckan.resource import find

        if self.incremental:
            raise DefinitionError(
                f"The target {self.label} has cursor= or skip_unchanged=. Give them to the source."
            )
        hasty = copy.copy(self)
        hasty.access = replace(self.access, retries=0)  # the engine tries a check again itself
        with failing_as(TargetError), closing(hasty._portal(writing=True)) as portal:
            try:
                find(portal, self.package, self.resource)
            except RemoteError as error:
                if not error.wait:  # a busy portal is for the load to wait for
                    raise

    def open(self, request: LoadRequest) -> LoadSession:
        from clearwell.connectors.ckan.layout import TargetOptions
        from clearwell.connectors.ckan.session import CkanSession

        options = {name: getattr(self, name) for name in TargetOptions.__annotations__}
        return CkanSession(TargetOptions(**options), self._portal(writing=True), request)

    def _portal(self, *, writing: bool) -> Portal:
        from clearwell.connectors.ckan.portal import Portal

        return Portal(*self._login(writing=writing), self.access)

    def _login(self, *, writing: bool) -> tuple[str, str | None]:
        """Find the portal's root URL, and the token that may go to it."""
        if profile := profile_of(self.url or ""):
            url: str | None = profile.require("CKAN_URL")
            api_key = self.api_key or profile.get("CKAN_API_KEY")
        else:
            usual = env_var("CKAN_URL")
            url = self.url or usual
            # That key is for one portal, and must not go to another whose open data is read.
            is_its = urls.split(usual)[0] == urls.split(url)[0] if usual and url else writing
            api_key = self.api_key or (env_var("CKAN_API_KEY") if is_its else None)
        if not url:
            raise DefinitionError("Ckan needs the portal's URL. Pass it, or set CKAN_URL.")
        if writing and not api_key:
            raise DefinitionError(
                f"{self.label} needs an API token. Pass api_key=, or set CKAN_API_KEY, which goes "
                "only to the portal in CKAN_URL if that is set."
            )
        conceal(api_key)
        return re.sub(r"/+(api(/3)?(/action)?/*)?$", "", url), api_key
