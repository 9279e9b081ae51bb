"""API triggers: calling one, and managing them."""

from __future__ import annotations

from typing import Annotated, Any, Literal

import msgspec
from fastapi import APIRouter, Depends, HTTPException, Request
from fastapi.responses import HTMLResponse
from pydantic import Field

from clearwell.server.triggers import Trigger
from clearwell.server.web.dependencies import EDITS, ERRORS, Key, Project, api_router, page_router
from clearwell.server.web.replies import page
from clearwell.server.web.shapes import Body, Call, RunReply, run_reply

public = APIRouter(tags=["Triggers"], responses=ERRORS)
api = api_router("Triggers")
pages = page_router()

_CALL = {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Call"}}}}


class TriggerSettings(Body):
    """What can be changed in a trigger."""

    name: str = Field("", max_length=200, examples=["shop"])
    free_text: str = Field("", description="Variables that may hold any text, with commas between.")


class NewTrigger(TriggerSettings):
    """A trigger to make."""

    pipeline: str = Field(examples=["orders"])
    enabled: bool = True


async def _raw_body(request: Request) -> bytes:
    return await request.body()


@public.post(
    "/api/pipeline_schedules/{number}/pipeline_runs/{token}", openapi_extra={"requestBody": _CALL}
)
def call_trigger(
    service: Project,
    number: int,
    token: str,
    body: Annotated[bytes, Depends(_raw_body)],
    idempotency_key: Key = None,
) -> RunReply:
    """Queue a run of the trigger's pipeline. This needs only the trigger's own token."""
    if (trigger := service.triggers.opened_by(number, token)) is None:
        raise HTTPException(401, "There is no trigger with this number and token.")
    if not trigger.enabled:
        why = f", as the pipeline {trigger.pipeline!r} left the project" if trigger.orphaned else ""
        raise HTTPException(403, f"Trigger {number} is disabled{why}.")
    try:  # read here, so that the token comes first, and no Content-Type is needed
        call = Call.model_validate(msgspec.json.decode(body or b"{}"))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise HTTPException(400, f"The body is not JSON: {error}.") from None
    return run_reply(service.call(trigger, call.pipeline_run.variables, idempotency_key))


@api.get("/pipeline_schedules")
def list_triggers(service: Project, pipeline: str | None = None) -> dict[str, Any]:
    """List the triggers, without their tokens."""
    return {"pipeline_schedules": msgspec.to_builtins(service.triggers.all(pipeline))}


@api.post("/pipeline_schedules", dependencies=[EDITS], status_code=201)
def create_trigger(service: Project, request: Request, new: NewTrigger) -> dict[str, Any]:
    """Make a trigger. Its URL, which holds its token, is given only this once."""
    name = service.catalog.get(new.pipeline).name
    made = service.triggers.create(name, new.name, [new.free_text], new.enabled)
    return _with_url(request, *made)


@api.put("/pipeline_schedules/{number}", dependencies=[EDITS])
def edit_trigger(service: Project, number: int, settings: TriggerSettings) -> dict[str, Any]:
    """Change a trigger's name and its free-text variables. Its URL stays."""
    return _reply(service.triggers.edit(number, settings.name, [settings.free_text]))


@api.delete("/pipeline_schedules/{number}", dependencies=[EDITS], status_code=204)
def delete_trigger(service: Project, number: int) -> None:
    """Delete a trigger. Its URL stops working."""
    service.triggers.delete(number)


@api.post("/pipeline_schedules/{number}/token", dependencies=[EDITS])
def rotate_trigger(service: Project, request: Request, number: int) -> dict[str, Any]:
    """Give a trigger a new token. The old one stops working."""
    return _with_url(request, *service.triggers.rotate(number))


@api.post("/pipeline_schedules/{number}/state/{state}", dependencies=[EDITS])
def switch_trigger(
    service: Project, number: int, state: Literal["enabled", "disabled"]
) -> dict[str, Any]:
    """Enable a trigger, or disable it."""
    return _reply(service.triggers.set_enabled(number, state == "enabled"))


@pages.get("/triggers")
def triggers_page(service: Project) -> HTMLResponse:
    """Show every trigger."""
    names = list(service.catalog.pipelines)
    return page(service, "triggers", triggers=service.triggers.all(), names=names)


def _reply(trigger: Trigger, **more: str) -> dict[str, Any]:
    return {"pipeline_schedule": msgspec.to_builtins(trigger) | more}


def _with_url(request: Request, trigger: Trigger, token: str) -> dict[str, Any]:
    return _reply(trigger, token=token, url=str(request.base_url).rstrip("/") + trigger.path(token))
