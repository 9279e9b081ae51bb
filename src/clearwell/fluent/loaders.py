"""CKANDatastoreLoader, which is another spelling of the target `Ckan`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Unpack

from clearwell.common.errors import DefinitionError
from clearwell.common.options import listed, one_of
from clearwell.connectors.ckan.connector import Ckan
from clearwell.connectors.interface.target import Target
from clearwell.fluent.keywords import (
    CkanKeywords,
)

_MODE_OF_METHOD = {"insert": "append", "upsert": "upsert"}


class CKANDatastoreLoader:
    """Load the rows into a resource on a CKAN portal.

    Args:
        package_id: The name or id of the data set.
        resource_name: The resource's exact name. It is made if the data set lacks it.
        fields: The `id` and `type` of each field, as `BaseSchema.serialize_to_ckan_fields` gives
            them.
        method: Whether to "insert" every row, or to "upsert" by `key_fields`.
        key_fields: The fields that identify a row.
        ckan_root_url: The portal's address, or `profile:NAME`. By default it is the variable
            `CKAN_URL`.
        ckan_api_key: An API token. By default it is the variable `CKAN_API_KEY`.
        **options: Any other options of `Ckan`.
    """

    place = Ckan

    def __init__(
        self,
        package_id: str,
        resource_name: str,
        fields: Sequence[Mapping[str, Any]] | None = None,
        method: Literal["insert", "upsert"] = "upsert",
        key_fields: str | Sequence[str] | None = None,
        ckan_root_url: str | None = None,
        ckan_api_key: str | None = None,
        **options: Unpack[CkanKeywords],
    ) -> None:
        mode = _MODE_OF_METHOD[one_of("method", method, _MODE_OF_METHOD)]
        if mode == "upsert" and not key_fields:
            raise DefinitionError("An upsert needs key_fields. Name them, or pass method='insert'.")
        self.names = [field["id"] for field in fields or ()]
        key = [spelt_as(name, self.names) for name in listed(key_fields)]
        self._place = ckan_root_url, package_id, resource_name
        self._options: dict[str, Any] = {
            "api_key": ckan_api_key,
            "mode": mode,
            "key": key or None,
            "fields": fields,
        }
        self._options |= options

    def target(self, chunk_size: int | None) -> Target:
        """The target that does the loading."""
        chunks: dict[str, Any] = {"chunk_rows": chunk_size} if chunk_size else {}
        return Ckan(*self._place, **(chunks | self._options))


def spelt_as(name: str, names: Sequence[str]) -> str:
    """`name` in capitals if that is how `names` has it, as after `capitalize=True`."""
    return name.upper() if name not in names and name.upper() in names else name
