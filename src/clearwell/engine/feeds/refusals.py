"""The errors by which an incremental reading stops, where going on could double rows."""

from __future__ import annotations

from clearwell.common.advice import Advice
from clearwell.common.errors import TargetError
from clearwell.engine.feeds.matching import Feed
from clearwell.engine.feeds.state import FeedState


def edited_or_new(feed: Feed, column: str, shown_value: str) -> TargetError:
    """Say that, among the rows with one cursor value, edited ones cannot be told from new ones."""
    return TargetError(
        f"Among the rows of {feed.source.source.label} with {column} {shown_value}, some that "
        f"{feed.target.target.label} has are gone, and others are unknown. Without a key, an "
        "edited row cannot be told from a new one. Nothing was loaded.",
        code="edited_or_new_rows",
        advice=[
            Advice("To load the feed again from its start", {"full_refresh": True}, "run"),
            Advice("To append all of the unknown rows", {"resend": True}, "run"),
            Advice("To tell them apart from then on", {"cursor": {"column": column, "key": "..."}}),
        ],
    )


def out_of_step(feed: Feed, state: FeedState) -> TargetError:
    """Say that an append is further ahead than another target of a source with its own state."""
    return TargetError(
        f"{feed.target.target.label} has had more of {feed.source.source.label} than another "
        "target has, so reading for that one would double its rows. Nothing was loaded.",
        code="feeds_out_of_step",
        advice=[
            Advice("If that run is unfinished", command="resume", arguments=(state.run_id,)),
            Advice(
                "If the source can give all of its rows again, to replace those of every target",
                {"full_refresh": True},
                "run",
            ),
        ],
    )
