"""The state of a pipeline's feeds, and a full refresh."""

from __future__ import annotations

from typing import Any, Literal

import msgspec
from pydantic import Field

from clearwell.jobs.description import PipelineDescription
from clearwell.server import feeds
from clearwell.server.errors import ConflictError
from clearwell.server.isolation import call_in_subprocess
from clearwell.server.service import Service
from clearwell.server.web.dependencies import EDITS, FoundPipeline, Project, api_router
from clearwell.server.web.replies import render
from clearwell.server.web.shapes import Body, Call, RunReply, run_reply

api = api_router("Feeds", dependencies=[EDITS])

_RUNS_SEARCHED = 20


class FeedChange(Body):
    """A change to one feed's state."""

    action: Literal["set", "reset", "move"] = Field(examples=["set"])
    target: int = Field(description="The target's position, from 0.", examples=[0])
    origin: str = Field(description="The feed's origin, as it is listed.", examples=["ORIGIN"])
    value: str = Field(
        "", description="The new watermark, or the origin to move to.", examples=["2024-01-31"]
    )


@api.get("/pipelines/{name:path}/feeds")
def list_feeds(service: Project, pipeline: FoundPipeline) -> dict[str, Any]:
    """List the feeds into each target, for the variables of the last successful run."""
    return _ask_targets(service, pipeline, feeds.read_feeds)


@api.post("/pipelines/{name:path}/feeds")
def change_feed(service: Project, pipeline: FoundPipeline, change: FeedChange) -> dict[str, Any]:
    """Set a feed's watermark, forget its state, or move that to another origin."""
    if any(job.status == "running" for job in service.queue.unfinished(pipeline.name)):
        raise ConflictError(f"{pipeline.name} is running. Let it end first.")
    return _ask_targets(service, pipeline, feeds.change_feed, change.model_dump())


@api.post("/pipelines/{name:path}/full_refresh")
def full_refresh(service: Project, pipeline: FoundPipeline, call: Call | None = None) -> RunReply:
    """Queue a run that loads each feed whole, in place of the rows that it loaded before."""
    variables = (call or Call()).pipeline_run.variables
    return run_reply(service.run(pipeline.name, variables, full_refresh=True))


def _ask_targets(
    service: Service, pipeline: PipelineDescription, function: Any, *arguments: Any
) -> dict[str, Any]:
    recent = service.history.latest(_RUNS_SEARCHED, pipeline=pipeline.name)
    last = next((record for record in recent if record.status == "succeeded"), None)
    variables = last.request(service.queue).variables if last else {}
    targets = call_in_subprocess(
        function,
        list[feeds.TargetFeeds],
        *(pipeline.path, pipeline.name, variables, *arguments),
        seconds=feeds.SECONDS_FOR_STATE,
    )
    shown = last.variables if last else {}
    html = render("pipeline/feeds", pipeline=pipeline, targets=targets, variables=shown)
    return {"targets": msgspec.to_builtins(targets), "variables": shown, "html": html}
