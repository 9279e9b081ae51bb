"""Finds a feed's state among those of its table, and stops where that is in doubt."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from fnmatch import fnmatchcase

from clearwell.common.advice import Advice
from clearwell.common.digests import digest, without_directory
from clearwell.common.errors import DefinitionError, TargetError, suggest
from clearwell.engine.feeds import legacy
from clearwell.engine.feeds.state import FeedState, TableState
from clearwell.engine.feeds.stored_watermark import Watermark
from clearwell.model.plan import Plan, SourceNode, TargetNode
from clearwell.tables.names import fold

UNCLAIMED = "pipeline:"
"""Stands before a pipeline's name in place of the origin, which older state did not record."""

_NUMBERS = re.compile(r"\d+(?:[-_]\d+)*(?=[^/\\]*$)")
"""A date or a serial number in the last part of an address."""


@dataclass(frozen=True)
class Feed:
    """One source of a pipeline going into one of its targets."""

    pipeline: str
    source: SourceNode
    target: TargetNode

    @property
    def origin(self) -> str:
        """What its state is kept under."""
        return self.source.feed.origin

    @property
    def project_key(self) -> str:
        """Its source and target as seen from the current folder, if the target lies in that."""
        address = self.target.target.address
        if os.getcwd() + os.sep not in address:
            return ""
        return digest([without_directory(self.origin), without_directory(address)])

    @property
    def appends(self) -> bool:
        """Whether a row that is loaded again would be doubled."""
        return not self.target.target.mode.repeatable

    @property
    def has_anonymous_target(self) -> bool:
        """Whether another pipeline's target of the same address may well be another function."""
        return self.target.target.is_anonymous

    def has_origin_of(self, state: FeedState) -> bool:
        """Tell whether `state` is of this origin and this table of the pipeline."""
        moved_together = bool(state.project_key) and state.project_key == self.project_key
        return state.input == self.target.sender and (state.origin == self.origin or moved_together)


def feeds_of(plan: Plan, node: TargetNode) -> list[Feed]:
    """List a target's feeds: first from the source of its rows, then each other incremental one."""
    root, used = plan.source_of_rows(node.table), plan.sources_of(node.table)
    return [
        Feed(plan.name, source, node)
        for source in sorted(plan.sources, key=lambda source: source.name != root)
        if source.name == root or (source.name in used and source.is_incremental)
    ]


def take_state(
    table: TableState, feed: Feed, *, moved_from: str | None = None, new_feed: bool = False
) -> FeedState | None:
    """Take the feed's state out of `table`, and return it.

    Args:
        table: The table's state, which is changed.
        feed: The feed.
        moved_from: The origin, or a pattern of origins, whose state it takes over if it has none.
        new_feed: Whether it leaves alone the state that another pipeline has for its origin.
    """
    same_origin = [state for state in table.feeds if feed.has_origin_of(state)]
    own = [state for state in same_origin if state.pipeline == feed.pipeline]
    source, column = feed.source, feed.source.source.incremental.column
    if not own and source.source.incremental:
        name = feed.pipeline + feed.target.sender
        if claimed := legacy.claim(table, name, source.name, source.feed.scope, column):
            return claimed
    found = own or ([] if new_feed or feed.has_anonymous_target else same_origin)
    if not found and moved_from and source.is_incremental:
        return take_by_origin(table, moved_from, feed)
    if found:
        table.feeds.remove(found[-1])
    return found[-1] if found else None


def take_by_origin(table: TableState, origin: str, feed: Feed | None = None) -> FeedState | None:
    """Take out of `table` the state that is kept under an origin, and return it.

    Args:
        table: The table's state, which is changed.
        origin: The origin, or a pattern with `*`, which stands for the latest that it matches.
        feed: The feed that is to have the state, if that is known.

    Raises:
        DefinitionError: If the table has state for other origins only.
    """
    states = [state for state in table.feeds if not feed or state.input == feed.target.sender]
    found = [state for state in states if state.origin == origin] or [
        state
        for state in states
        if "*" in origin and state.is_incremental and fnmatchcase(state.origin, origin)
    ]
    if found:
        table.feeds.remove(found[-1])
        return found[-1]
    for pipeline, name, scope, watermark in legacy.unclaimed_cursors(table):
        if UNCLAIMED + pipeline == origin and (not feed or scope == feed.source.feed.scope):
            return legacy.claim(table, pipeline, name, scope, watermark.column)
    if not table.feeds and not table.unclaimed:  # such as a target that has only just been added
        return None
    known = suggest(origin, [state.origin for state in table.feeds])
    label = feed.target.target.label if feed else "The target"
    raise DefinitionError(f"{label} has had no feed from {origin}. {known}", code="unknown_feed")


@dataclass(frozen=True)
class SimilarFeed:
    """Another feed of the table, which a feed without state could be under a new address."""

    origin: str
    pipeline: str
    watermark: Watermark | None


def similar_feeds(table: TableState, feed: Feed, own_origins: set[str]) -> list[SimilarFeed]:
    """List the feeds that are read as this one is, apart from those of the run's other sources."""
    column, template = feed.source.source.incremental.column, feed.source.feed.template
    found = [
        SimilarFeed(state.origin, state.pipeline, state.watermark)
        for state in table.feeds
        if state.is_incremental and state.input == feed.target.sender
        if state.origin not in own_origins and state.template != template
    ]
    found += [
        SimilarFeed(UNCLAIMED + pipeline, pipeline, watermark)
        for pipeline, _, _, watermark in legacy.unclaimed_cursors(table)
        if pipeline != feed.pipeline + feed.target.sender
    ]
    wanted = column and fold(column)
    return [
        similar
        for similar in found
        if wanted == (similar.watermark and fold(similar.watermark.column))
    ]


def moved_or_new(feed: Feed, similar: SimilarFeed) -> TargetError:
    """Make the refusal to append all of a source that may be a known one under a new address."""
    advice = [
        Advice("If it is that source at a new address", {"moved_from": similar.origin}, "run"),
        Advice("If it is another source", {"new_feed": True}, "run"),
    ]
    pattern = _NUMBERS.sub("*", feed.origin)
    if pattern == _NUMBERS.sub("*", similar.origin):
        advice.append(Advice("If its name changes every time", {"moved_from": pattern}, "run"))
    return TargetError(
        f"{feed.target.target.label} has been loaded from {similar.origin}, and never from "
        f"{feed.origin}. If those are the same source, reading it all would double its rows. "
        "Nothing was loaded.",
        code="moved_or_new_feed",
        advice=advice,
    )


def shared_feed(feed: Feed, state: FeedState) -> TargetError:
    """Make the refusal to go by the state of a pipeline with another name and other code."""
    return TargetError(
        f"The pipeline {state.pipeline!r} has loaded {feed.target.target.label} from "
        f"{feed.origin}, with other code than {feed.pipeline!r} has. If they are two pipelines, "
        "this one would miss the rows that the other has read. Nothing was loaded.",
        code="shared_feed",
        advice=[
            Advice("If it is that pipeline, renamed", {"moved_from": state.origin}, "run"),
            Advice("To read it all, with a state of its own", {"new_feed": True}, "run"),
        ],
    )


def cursor_added(feed: Feed) -> TargetError:
    """Make the refusal to append all of a source that has been loaded without its cursor."""
    return TargetError(
        f"{feed.target.target.label} was last loaded from {feed.origin} without a cursor, so it "
        "is not known which rows it has. Reading them all could double them. Nothing was loaded.",
        code="cursor_added",
        advice=[
            Advice("To replace its rows with the source's", {"full_refresh": True}, "run"),
            Advice("If the source has only new rows", {"new_feed": True}, "run"),
            Advice(
                "To start from the first value that is new",
                command="state set",
                arguments=("PIPELINE_FILE", "VALUE"),
            ),
        ],
    )
