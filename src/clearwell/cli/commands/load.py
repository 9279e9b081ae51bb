"""`clearwell load`."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from typing import Any

import click

import clearwell
from clearwell.cli import connector_flags
from clearwell.cli.options import (
    alert_options,
    feed_options,
    json_option,
    key_option,
    load_options,
    max_memory_option,
    naming_option,
    pairs,
    retry_options,
    working_dir_option,
)
from clearwell.cli.running import run_and_report
from clearwell.common.events import KIND_OF_POLICY
from clearwell.common.redaction import redact
from clearwell.connectors import MODES, IncrementalOptions, Target
from clearwell.connectors.files import formats
from clearwell.connectors.files.file import File
from clearwell.connectors.interface.url_attribute import scheme_of
from clearwell.connectors.lakes.schemes import lake_class
from clearwell.connectors.resolving import registered_source, registered_target
from clearwell.connectors.sql.schemes import OF_OTHER_CONNECTORS
from clearwell.connectors.sql.urls import check_url
from clearwell.inference.step import infer_types
from clearwell.phase import Phase
from clearwell.pipeline import Pipeline

_TARGET_OPTIONS = ("mode", "key", "keep", "replace_by", "max_deleted", "allow_empty")
_NAMING_OPTIONS = ("naming", "rename")
_TABLE_OPTIONS = ("schema_changes", "allow_text", "allow_cascade", "child_tables", *_NAMING_OPTIONS)
_LAKE_OPTIONS = ("schema_changes", "allow_text", "partition_by", *_NAMING_OPTIONS)
_RUN_OPTIONS = (
    *("run_id", "dry_run", "full_refresh", "new_feed", "moved_from", "add_rows"),
    *("resend", "allow_deletes", "use_saved", "reread"),
)
_FLAGS = {
    *connector_flags.FILE_FLAG_NAMES,
    *_TARGET_OPTIONS,
    *_TABLE_OPTIONS,
    *_LAKE_OPTIONS,
    *("lookback", "paging", "error_policy", "decimal", "date_format"),
}
"""The options of a definition that advice can name as this command's flags."""


def _only_table(
    context: click.Context, option: click.Parameter, given: Sequence[str]
) -> str | None:
    if len(given) > 1:
        raise click.BadParameter(
            "it takes one table. For several, use `clearwell replicate` with --tables."
        )
    return next(iter(given), None)


@click.command("load")
@click.argument("source")
@click.argument("target")
@click.option("--table", metavar="NAME", help="The table to load.  [default: named after SOURCE]")
@click.option("--schema", metavar="NAME", help="That table's schema.")
@click.option(
    "--mode", type=click.Choice(list(MODES)), help="[default: upsert with a key, else create]"
)
@key_option
@click.option(
    "--keep",
    type=click.Choice(["first", "last"]),
    help="Which of the rows that share a key to load.  [default: they are errors]",
)
@click.option(
    "--replace-by", multiple=True, metavar="COLUMN", help="Replace only the input's groups."
)
@click.option(
    "--partition-by", multiple=True, metavar="COLUMN", help="What partitions a new lake table."
)
@click.option("--max-deleted", metavar="N|N%", help="The most rows that the load may take away.")
@click.option("--allow-empty", is_flag=True, help="Let an empty SOURCE empty TARGET.")
@click.option("--allow-cascade", is_flag=True, help="Let a deletion reach other tables' rows.")
@click.option(
    "--schema-changes",
    type=click.Choice(["evolve", "freeze", "reject"]),
    help="What happens when the rows no longer fit the table.  [default: evolve]",
)
@click.option(
    "--allow-text", multiple=True, metavar="COLUMN", help="A column that may be widened to text."
)
@click.option(
    "--child-tables",
    metavar="[DEPTH]",
    is_flag=False,
    flag_value="true",
    type=json.loads,
    help="Load arrays as tables of their own, which needs --key. For more options give JSON, such "
    'as {"keep_json": ["tags"]}.',
)
@naming_option
@click.option(
    "--rename",
    multiple=True,
    metavar="COLUMN=NAME",
    callback=lambda context, option, given: pairs("--rename", given),
    help="Store a column under this name.",
)
@click.option(
    "--source-table",
    multiple=True,
    metavar="NAME",
    callback=_only_table,
    help="The table to read from a database.",
)
@click.option("--query", metavar="SQL", help="The query to read from a database.")
@click.option(
    "--paging",
    metavar="STYLE",
    type=lambda text: json.loads(text) if text.startswith("{") else text,
    help="Read SOURCE as an API that pages by link, offset, page, cursor or none. For the style's "
    'options give JSON, such as {"style": "link", "next": "links.next"}.',
)
@click.option(
    "--resource", metavar="[PACKAGE/]NAME", help="The resource to read from a CKAN portal."
)
@click.option("--cursor", metavar="COLUMN", help="Load only the rows that are new by this column.")
@click.option("--lookback", metavar="LENGTH", help="How late a row may be, such as 3d or 500.")
@click.option("--initial", metavar="VALUE", help="The cursor's first value.")
@click.option("--skip-unchanged", is_flag=True, help="Do nothing if SOURCE is as last loaded.")
@connector_flags.reading_flags
@click.option("--text", multiple=True, metavar="COLUMN", help="A column to keep as text.")
@click.option("--all-text", is_flag=True, help="Infer no types.")
@click.option("--drop-bad-rows", is_flag=True, help="Set bad rows aside, and load the others.")
@click.option(
    "--error-policy", type=click.Choice(list(KIND_OF_POLICY)), help="What a bad row does."
)
@click.option("--run-id", metavar="ID", help="Continue this run, or do nothing if it succeeded.")
@click.option("--dry-run", is_flag=True, help="Report what TARGET would take, and change nothing.")
@alert_options
@feed_options
@load_options
@retry_options
@max_memory_option
@working_dir_option
@json_option
def command(source: str, target: str, as_json: bool, **flags: Any) -> None:
    """Load a file, a table or an API into a database or a file, with inferred types.

    \b
    clearwell load orders.csv shop.duckdb
    clearwell load 'exports/*.xlsx' postgresql://localhost/shop --table orders --key id
    clearwell load orders.csv delta://lake/orders --key id
    clearwell load postgresql://localhost/shop copy.duckdb --source-table orders
    """
    origin = _source(source, flags)
    name = flags["table"] or origin.table_name
    # Parquet and databases say what is text, and a code such as 12345 must stay so.
    if isinstance(origin, File):
        is_typed = "parquet" in (origin.options.format, formats.by_name(origin.label))
    else:
        is_typed = not flags["paging"]
    step = infer_types(exclude=flags["text"], **connector_flags.inference_options(flags))
    pipeline = Pipeline(
        f"load_{name or 'query'}",
        source=origin,
        phases=[] if is_typed or flags["all_text"] else [Phase("types", [step])],
        target=_target(target, name, flags),
        error_policy="drop_row" if flags["drop_bad_rows"] else flags["error_policy"],
        working_dir=flags["working_dir"],
        on_success=flags["on_success"],
        on_failure=flags["on_failure"],
    )
    run_and_report(pipeline, as_json, _FLAGS, **{name: flags[name] for name in _RUN_OPTIONS})


def _source(place: str, flags: dict[str, Any]) -> Any:
    options = connector_flags.take_file_options(flags)
    tracking = {
        name: flags[name] for name in ("cursor", "lookback", "skip_unchanged") if flags[name]
    }
    if flags["initial"]:
        tracking["cursor"] = {"column": flags["cursor"] or "", "initial": flags["initial"]}
    if lake := lake_class(scheme_of(place)):
        _refuse_file_options(options, "lakes")
        if flags["query"]:
            raise click.UsageError("A lake runs no --query. Name its table with --source-table.")
        return lake.from_url(place, name=flags["source_table"], **options, **tracking)
    if registered := registered_source(place):
        _refuse_file_options(options, "other packages' sources")
        if options:
            registered = _with_lineage(place)
        registered.incremental = IncrementalOptions.of(**tracking) or registered.incremental
        return registered
    table, query = flags["source_table"], flags["query"]
    if sum(bool(flags[name]) for name in ("source_table", "query", "paging", "resource")) > 1:
        raise click.UsageError("Give only one of --source-table, --query, --paging and --resource.")
    if flags["paging"]:
        _refuse_file_options(options.keys() - {"records"}, "APIs")
        return clearwell.Api(place, paging=flags["paging"], **options, **tracking)
    if flags["resource"]:
        _refuse_file_options(options, "portals")
        first, _, rest = flags["resource"].partition("/")
        package, name = (first, rest) if rest else (None, first)
        return clearwell.Ckan(place, package, name, **options, **tracking)
    if (url := connector_flags.database_of(place)) is None:
        if table or query:
            _refuse_unknown_database(place)
            raise click.UsageError(
                f"{redact(place)} is not a database, so it has no table or query."
            )
        return File(place, **options, **tracking)
    if not (table or query):
        raise click.UsageError("Say what to read, with either --source-table or --query.")
    _refuse_file_options(options, "databases")
    kind = clearwell.Table if table else clearwell.Query
    return kind(url, table or query, **options, **tracking)


def _with_lineage(place: str) -> Any:
    """Make another package's source, which is known to be sound without this option."""
    try:
        return registered_source(place, lineage=True)
    except TypeError:
        raise click.UsageError(f"{scheme_of(place)}:// sources take no --lineage.") from None


def _refuse_unknown_database(place: str) -> None:
    scheme, mark, _ = place.partition("://")
    if mark and scheme.lower() not in OF_OTHER_CONNECTORS:
        check_url(place)


def _refuse_file_options(names: Iterable[str], kind: str) -> None:
    if for_files := sorted(set(names) - {"lineage"}):
        raise click.UsageError(f"--{for_files[0].replace('_', '-')} is for files, not {kind}.")


def _target(place: str, name: str | None, flags: dict[str, Any]) -> Target:
    options = {option: flags[option] for option in _TARGET_OPTIONS if flags[option]}
    if str(options.get("max_deleted")).isdecimal():
        options["max_deleted"] = int(options["max_deleted"])
    if lake := lake_class(scheme_of(place)):
        return lake.from_url(place, **options, **_lake_options(flags))
    if flags["partition_by"]:
        raise click.UsageError("--partition-by is for a Delta or Iceberg table.")
    for option in _TABLE_OPTIONS:
        if flags[option] and connector_flags.database_of(place) is None:
            raise click.UsageError(f"--{option.replace('_', '-')} is for a database's table.")
    if registered := registered_target(place, **options):
        return registered
    if (url := connector_flags.database_of(place)) is None:
        _refuse_unknown_database(place)
        if not any(formats.split(File(place).label)[1:]):
            raise click.UsageError(
                f"{redact(place)} is neither a database nor a file of a known format. "
                "Give a URL, or a name such as shop.db, shop.duckdb or orders.parquet."
            )
        if any(map(flags.get, ("key", "keep", "table", "schema", "replace_by"))) or flags[
            "mode"
        ] not in (
            None,
            "replace",
        ):
            raise click.UsageError(
                "A file is replaced whole: it takes no --table, --schema, --mode or --key."
            )
        options.pop("mode", None)
        return File(place, **options)
    if name is None:
        raise click.UsageError("A query has no name, so give its table one with --table.")
    options |= {option: flags[option] for option in _TABLE_OPTIONS if flags[option]}
    if flags["child_tables"] and not flags["key"]:
        raise click.UsageError("--child-tables needs --key, the column that identifies a parent.")
    options["child_tables"] = flags["child_tables"]  # which may be 0
    target: Target = clearwell.Table(url, name, schema=flags["schema"], **options)
    return target


def _lake_options(flags: dict[str, Any]) -> dict[str, Any]:
    for option in ("schema", *_TABLE_OPTIONS):
        if flags[option] and option not in _LAKE_OPTIONS:
            raise click.UsageError(f"--{option.replace('_', '-')} is not for a lake's table.")
    given = {option: flags[option] for option in _LAKE_OPTIONS if flags[option]}
    return {"name": flags["table"], **given}
