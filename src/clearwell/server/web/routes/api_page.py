"""The API's page, with an example of each call. It is made from the OpenAPI description."""

from __future__ import annotations

import json
import re
import shlex
from collections import defaultdict
from typing import Any, NamedTuple

from fastapi import Request
from fastapi.responses import HTMLResponse

from clearwell.server.web.dependencies import Project, page_router
from clearwell.server.web.replies import page

pages = page_router()

_PUBLIC = ("health", "call_trigger")
_SUBJECTS = ("Runs", "Pipelines", "Triggers", "Backfills", "Rejected rows")
_UPLOADS = ("upload_file", "upload_corrections")


class Endpoint(NamedTuple):
    """One call, as the page shows it."""

    method: str
    path: str
    description: str
    options: list[tuple[str, str, str]]
    """The name of each parameter or field, where it goes, and what it takes."""
    example: str


@pages.get("/api-guide")
def api_page(service: Project, request: Request) -> HTMLResponse:
    """Show each endpoint under its subject."""
    described, base = request.app.openapi(), str(request.base_url).rstrip("/")
    subjects: dict[str, list[Endpoint]] = defaultdict(list, {name: [] for name in _SUBJECTS})
    for path, methods in described["paths"].items():
        for method, operation in methods.items():
            fields = _fields(operation, described["components"]["schemas"])
            endpoint = _endpoint(base, method.upper(), path, operation, fields)
            subjects[operation["tags"][0]].append(endpoint)
    return page(service, "api", subjects=subjects)


def _fields(operation: dict[str, Any], schemas: dict[str, Any]) -> dict[str, Any]:
    named = re.search(r'schemas/([\w-]+)"', json.dumps(operation.get("requestBody")))
    return dict(schemas[named[1]]["properties"]) if named else {}


def _endpoint(
    base: str, method: str, path: str, operation: dict[str, Any], fields: dict[str, Any]
) -> Endpoint:
    parameters = [given for given in operation.get("parameters", ()) if given["in"] != "path"]
    options = [(given["name"], given["in"], _meaning(given["schema"])) for given in parameters]
    options += [(name, "body", _meaning(schema)) for name, schema in fields.items()]
    path = re.sub(r"\{(\w+)\}", lambda part: part[1].upper(), path)
    query = "&".join(f"{given['name']}=VALUE" for given in parameters if given["required"])
    url = shlex.quote(f"{base}{path}?{query}".rstrip("?"))
    lines = [f"curl {url}" if method == "GET" else f"curl -X {method} {url}"]
    if not operation["operationId"].startswith(_PUBLIC):
        lines.append('-H "Authorization: Bearer $CLEARWELL_TOKEN"')
    if body := {
        name: schema["examples"][0] for name, schema in fields.items() if "examples" in schema
    }:
        lines.append(f"--json {shlex.quote(json.dumps(body))}")
    if operation["operationId"].startswith(_UPLOADS):
        lines.append("--data-binary @orders.csv")
    return Endpoint(method, path, operation["description"], options, " \\\n  ".join(lines))


def _meaning(schema: dict[str, Any]) -> str:
    kind = schema.get("anyOf", [schema])[0]
    takes = " or ".join(kind["enum"]) if "enum" in kind else kind.get("type", "object")
    default = schema.get("default")
    usual = f", by default {json.dumps(default)}" if default not in (None, "", {}) else ""
    return f"{takes}{usual}. {schema.get('description', '')}"
