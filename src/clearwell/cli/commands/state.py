"""`clearwell state`."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import click

import clearwell
from clearwell.cli import connector_flags
from clearwell.cli.options import json_option, pairs, working_dir_option
from clearwell.cli.output import print_json
from clearwell.cli.running import keep_stdout_for
from clearwell.common.errors import suggest
from clearwell.common.wording import plural, printable
from clearwell.connectors import Target
from clearwell.connectors.interface.url_attribute import scheme_of
from clearwell.connectors.lakes.schemes import lake_class
from clearwell.connectors.resolving import registered_target
from clearwell.discovery import find_pipeline, split_reference
from clearwell.engine.feeds import admin
from clearwell.engine.feeds.matching import Feed, feeds_of
from clearwell.runs.storage.store import Store

_MOST_ITEMS = 5


@dataclass(frozen=True)
class _Subject:
    """The targets that a command is about, with their feeds if a pipeline names them."""

    store: Store
    targets: list[Target]
    feeds: list[Feed]
    pipeline: str = ""

    def chosen(self, source: str | None) -> list[tuple[Target, Feed | str]]:
        """Pick the feeds from the source with this name or origin, or from the only one."""
        if not self.feeds:
            (target,) = self.targets
            origins = [feed.origin for feed in admin.list_feeds(self.store, target)]
            return [(target, source or _only(origins, target.label))]
        tracked = [feed for feed in self.feeds if feed.source.is_incremental] or self.feeds
        name = source or _only([feed.source.name for feed in tracked], self.pipeline)
        found = [feed for feed in self.feeds if name in (feed.source.name, feed.origin)]
        if not found:
            hint = suggest(name, [feed.source.name for feed in self.feeds])
            raise click.UsageError(f"{self.pipeline} has no source {name!r}. {hint}")
        return [(feed.target.target, feed) for feed in found]


def _only(names: list[str], owner: str) -> str:
    if len(set(names)) != 1:
        listed = ", ".join(dict.fromkeys(names)) or "none"
        raise click.UsageError(f"Name the feed with --source. Those of {owner} are: {listed}.")
    return names[0]


def _about_feeds(action: Callable[..., None]) -> Callable[..., None]:
    """Give a command the arguments that say whose state, and call it with that first."""

    @click.argument("reference", metavar="FILE[:NAME]|TARGET")
    @click.option("--table", metavar="NAME", help="The table, if a database is given as TARGET.")
    @click.option("--var", "variables", multiple=True, metavar="NAME=VALUE", help="A variable.")
    @working_dir_option
    @functools.wraps(action)
    def with_subject(
        reference: str,
        table: str | None,
        variables: tuple[str, ...],
        working_dir: str | None,
        **rest: Any,
    ) -> None:
        action(_subject(reference, table, pairs("--var", variables), working_dir), **rest)

    return with_subject


def _subject(
    reference: str, table: str | None, variables: dict[str, str], working_dir: str | None
) -> _Subject:
    in_lake = {"name": table} if lake_class(scheme_of(reference)) else {}
    if target := registered_target(reference, **in_lake):
        return _Subject(Store(working_dir), [target.resolved(variables)], [])
    if url := connector_flags.database_of(reference):
        if table is None:
            raise click.UsageError("Say which table of that database, with --table.")
        return _Subject(Store(working_dir), [clearwell.Table(url, table).resolved(variables)], [])
    with keep_stdout_for(as_json=True):
        pipeline = find_pipeline(*split_reference(reference))
    plan = pipeline.definition().plan_of_feeds(variables)
    feeds = [feed for node in plan.targets for feed in feeds_of(plan, node)]
    store = Store(working_dir or pipeline.working_dir)
    return _Subject(store, [node.target for node in plan.targets], feeds, plan.name)


class _ShowingByDefault(click.Group):
    """`clearwell state FILE` stands for `clearwell state show FILE`."""

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        return super().resolve_command(ctx, args if args[0] in self.commands else ["show", *args])


@click.group("state", cls=_ShowingByDefault)
def command() -> None:
    """Show, set, move or reset the state of the feeds into a pipeline's targets.

    \b
    clearwell state orders.py
    clearwell state shop.db --table orders
    clearwell state set orders.py 2026-01-01
    """


_source_option = click.option(
    "--source", metavar="NAME|ORIGIN", help="The feed's source, if there are several."
)


@command.command("show")
@json_option
@_about_feeds
def show(subject: _Subject, as_json: bool) -> None:
    """Show each feed's watermark, its owed rows, and the run that last loaded it."""
    found = [
        admin.list_feeds(subject.store, target, subject.pipeline) for target in subject.targets
    ]
    if as_json:
        print_json([asdict(feed) for feeds in found for feed in feeds])
        return
    if not subject.targets:
        click.echo(
            "No table of this replication has a cursor, and so none has a state. For the position "
            "in a change log, run: clearwell cdc status FILE"
        )
    for target, feeds in zip(subject.targets, found, strict=True):
        click.echo(printable(target.label))
        for line in [line for feed in feeds for line in _lines(feed)] or ["has had no feed"]:
            click.echo(f"  {printable(line)}")


@command.command("set")
@_source_option
@_about_feeds
@click.argument("value")
def set_watermark(subject: _Subject, value: str, source: str | None) -> None:
    """Have the next run take the rows from VALUE upwards.

    An append that is set back adds again the rows that it no longer remembers.
    """
    for target, feed in subject.chosen(source):
        admin.set_watermark(subject.store, target, feed, value)
        click.echo(f"The next load of {target.label} starts from {value}.")


@command.command("move")
@_source_option
@_about_feeds
@click.argument("old_origin")
@click.argument("new_origin", required=False)
def move(subject: _Subject, old_origin: str, new_origin: str | None, source: str | None) -> None:
    """Give the state of OLD_ORIGIN to the pipeline's source, or to NEW_ORIGIN."""
    if not (subject.feeds or new_origin):
        raise click.UsageError("Give the pipeline's file, or else NEW_ORIGIN.")
    for target, feed in subject.chosen(source or (None if subject.feeds else old_origin)):
        admin.move_feed(subject.store, target, old_origin, new_origin or feed)
        click.echo(f"The next load of {target.label} goes on from where {old_origin} had come.")


@command.command("reset")
@_source_option
@_about_feeds
def reset(subject: _Subject, source: str | None) -> None:
    """Have the next run read the source from its start. The rows that were loaded stay.

    An append then adds them again. To replace them, use `clearwell run --full-refresh`.
    """
    for target, feed in subject.chosen(source):
        admin.reset_feed(subject.store, target, feed)
        click.echo(f"The next load of {target.label} reads the source from its start.")


def _lines(feed: admin.FeedSummary) -> list[str]:
    when = f", read at {feed.read_at:%Y-%m-%d %H:%M:%S} UTC" if feed.read_at else ""
    details = [f"last loaded by run {feed.run_id} of {feed.pipeline}{when}"] if feed.run_id else []
    if feed.cursor:
        start = f"from {feed.floor}" if feed.floor else "at all rows"
        details.append(
            f"{feed.cursor} is at {feed.last or 'its start'}; the next run looks {start}"
        )
    if feed.open_transactions:
        details.append("held back by a transaction that was open at the last reading")
    if feed.owed_rows:
        details.append(f"{plural(feed.owed_rows, 'rejected row')} still owed")
    if feed.source_state is not None:
        details.append(f"state {json.dumps(_in_brief(feed.source_state), ensure_ascii=False)}")
    return [feed.origin, *(f"  {detail}" for detail in details)]


def _in_brief(state: Any) -> Any:
    """Count the items of each long list, such as a tap's thousands of hashes. --json has them."""
    if isinstance(state, dict):
        return {name: _in_brief(value) for name, value in state.items()}
    return plural(len(state), "item") if isinstance(state, list) and state[_MOST_ITEMS:] else state
