"""Asks a portal whether a token may edit a data set, and changes nothing there."""

from __future__ import annotations

from clearwell.connectors import Finding
from clearwell.connectors.ckan.portal import Portal
from clearwell.connectors.ckan.resource import find, show_package
from clearwell.connectors.remote.retrying import RemoteError


def check_editing(portal: Portal, package: str | None, name: str) -> Finding:
    """Check the right to edit the resource's data set. CKAN takes a wrong token for none."""
    resource = find(portal, package, name)
    data_set = resource.package() if resource else show_package(portal, str(package))
    organizations = portal.call("organization_list_for_user", permission="update_dataset")
    if data_set.get("owner_org") in [organization["id"] for organization in organizations]:
        return Finding("ok", "The token may edit the data set.")
    if resource and resource.has_table:  # the user may be a collaborator on this one data set
        try:
            resource.write("datastore_upsert", method="insert", records=[], dry_run=True)
        except RemoteError as error:
            if error.status != 403:
                raise
        else:
            return Finding("ok", "The token may edit the data set.")
    elif not data_set.get("owner_org"):
        return Finding(
            "unchecked", "Only a load shows who may edit a data set with no organization."
        )
    problem = (
        f"The token is not that of an editor of the organization that has {data_set['name']!r}. "
        "Check that it has not expired, and have its user made an editor."
    )
    return Finding("problem", problem, "right_missing")
