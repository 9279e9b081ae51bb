"""Every public parameter is spelt out, typed and explained."""

import dataclasses
import functools
import inspect
import re
import typing

import griffe
import pytest
from support.public_api import parameters_of

import clearwell
from clearwell.blocks.keywords import ExportKeywords
from clearwell.connectors.api import paging
from clearwell.connectors.files.keywords import FileKeywords
from clearwell.connectors.remote.access import Access
from clearwell.engine.run_options import CommandOptions, RunOptions
from clearwell.fluent.keywords import CkanKeywords, PipelineKeywords, RunKeywords
from clearwell.model.replication import ReplicatedTableOptions
from clearwell.types import AccessOptions, PagingOptions

# What may be typed `Any`, by the last part of its owner's name. `object` would not do for these, as
# a subclass could then not narrow the type, or a reader could not use the value.
MAY_BE_ANY = {
    "a cell, whose type only a subclass knows": "cast.value fix_value.value check_value.value",
    "a row's index": "new_added_row.row_num new_deleted_row.row_num new_same_row.row_num "
    "new_changed_row.row_num",
    "a path or any source, as a subclass chooses": "load.source",
    "whatever the connector itself has given": "read.partition read_encoded.partition "
    "committed.state set_state.state resume_from_checkpoint.checkpoint "
    "save.value Batch.bookmark ReadContext.bookmark ReadContext.state ReadReport.state "
    "ReadReport.details",
    "a value of the cursor's column": "ReadContext.since ReadContext.watermark "
    "IncrementalOptions.initial",
    "the driver's own object": "Database.connection diagnose.error is_denied.error",
    "chosen by a subclass": "extract_records.*args extract_records.**kwargs from_url.**options "
    "target.**options",
    "Airflow's own options": "ClearwellOperator.**options pipeline_dag.**options",
}
ANY_ALLOWED = set(" ".join(MAY_BE_ANY.values()).split())
# The `**` parameters whose names are the user's own, and so cannot be spelt out.
OPEN_ENDED = {"derive.**columns", "with_config.**overrides", "DataException.**ignored"}

NOT_VERBS = re.compile(r"(An?|The|This|One|Each|Some|Any\w*|How|Wh\w+|As|If|Called|\w+[^su]s)\b|\W")


def sections(definition):
    return definition.docstring.parse("google", warnings=False) if definition.docstring else []


@functools.cache
def explained(definition):
    kinds = (griffe.DocstringSectionKind.parameters, griffe.DocstringSectionKind.attributes)
    return {
        entry.name
        for section in sections(definition)
        if section.kind in kinds
        for entry in section.value
        if entry.description.endswith(".")
    }


def fields_of(definition):
    """The fields of a named tuple, a typed dict or a struct, which has no `__init__` to read."""
    bases = {str(base) for base in definition.bases} if definition.is_class else set()
    if not bases & {"NamedTuple", "TypedDict", "msgspec.Struct"}:
        return []
    return [
        name for name, member in definition.attributes.items() if not member.labels & {"property"}
    ]


def test_the_whole_surface_is_read(public):
    assert {
        "clearwell.IntColumn",
        "clearwell.Pipeline.run",
        "clearwell.Extractor.start",
        "clearwell.airflow.pipeline_dag",
        "clearwell.connectors.Loader.stage",
        "clearwell.connectors.Source.read",
    } <= public.keys()
    assert "symbol" in parameters_of(public["clearwell.IntColumn"])


def test_every_parameter_is_explained_in_a_sentence(public):
    unexplained = [
        f"{name}: {parameter}"
        for name, definition in public.items()
        for parameter in (*parameters_of(definition), *fields_of(definition))
        if parameter not in explained(definition)
    ]
    assert not unexplained, "\n".join(unexplained)


def test_no_docstring_explains_a_parameter_that_is_gone(public):
    stale = [
        f"{name}: {entry.name}"
        for name, definition in public.items()
        for section in sections(definition)
        if section.kind is griffe.DocstringSectionKind.parameters
        for entry in section.value
        if entry.name not in parameters_of(definition)
    ]
    assert not stale, "\n".join(stale)


def test_every_docstring_starts_with_a_verb(public):
    others = [
        name
        for name, definition in public.items()
        if not definition.docstring or NOT_VERBS.match(definition.docstring.value)
    ]
    assert not others, "\n".join(others)


def test_no_parameter_is_any_without_need(public):
    untyped = {
        f"{definition.name}.{parameter}"
        for definition in public.values()
        for parameter, annotation in parameters_of(definition).items()
        if "Any" in annotation.split(" | ") or annotation == "None"
    }
    assert not untyped - ANY_ALLOWED, "\n".join(untyped - ANY_ALLOWED)
    assert not ANY_ALLOWED - untyped, "\n".join(ANY_ALLOWED - untyped)


def test_no_option_hides_in_keywords(public):
    allowed = OPEN_ENDED | ANY_ALLOWED
    hidden = [
        name
        for name, definition in public.items()
        for parameter, annotation in parameters_of(definition).items()
        if parameter.startswith("**")
        and not (annotation.startswith("Unpack[") or annotation.endswith(".kwargs"))
        and not any(f"{each.name}.{parameter}" in allowed for each in lineage(definition))
    ]
    assert not hidden, "\n".join(hidden)


def lineage(definition):
    return [definition, *definition.mro()] if definition.is_class else [definition]


def keyword_types(function):
    parameters = inspect.signature(function).parameters.values()
    return {each.name: each.annotation for each in parameters if each.kind is each.KEYWORD_ONLY}


def key_types(typed_dict):
    return {name: kind.__forward_arg__ for name, kind in typed_dict.__annotations__.items()}


@pytest.mark.parametrize(
    ("typed_dict", "function", "left_out"),
    [
        (FileKeywords, clearwell.File, ""),
        (CkanKeywords, clearwell.Ckan, "fields"),
        (PipelineKeywords, clearwell.Pipeline, "source phases target"),
        (RunKeywords, clearwell.Pipeline.run, ""),
        (ReplicatedTableOptions, clearwell.ReplicatedTable, ""),
        (AccessOptions, Access, ""),
        (
            ExportKeywords,
            clearwell.Table,
            "schema mode key input cursor lookback skip_unchanged lineage",
        ),
    ],
)
def test_options_that_are_passed_on_are_those_of_their_receiver(typed_dict, function, left_out):
    wanted = {k: v for k, v in keyword_types(function).items() if k not in left_out.split()}
    assert wanted
    assert {name: key_types(typed_dict).get(name) for name in wanted} == wanted


def test_paging_options_are_those_of_the_styles():
    fields = {each.name for style in paging._STYLES.values() for each in dataclasses.fields(style)}
    assert PagingOptions.__annotations__.keys() == {"style", *fields}
    assert set(typing.get_args(paging.PagingStyle)) == paging._STYLES.keys()


def test_run_takes_every_run_option_and_offers_only_the_public_ones():
    public = {"variables", "run_id", *keyword_types(clearwell.Pipeline.run)}
    every = {each.name for each in dataclasses.fields(RunOptions)}
    assert public == every - CommandOptions.__annotations__.keys()
    with pytest.raises(clearwell.DefinitionError, match="no option 'xyzzy'") as refusal:
        clearwell.Pipeline(source=[]).run(xyzzy=1)
    assert "'dry_run'" in str(refusal.value)
    assert "watcher" not in str(refusal.value)


@pytest.mark.parametrize(
    ("kind", "option", "message"),
    [
        (clearwell.IntColumn, "nul", "IntColumn has no option 'nul'. Did you mean 'null'"),
        (clearwell.DecimalColumn, "scales", "Did you mean 'scale'"),
        (clearwell.DateColumn, "format", "Did you mean 'date_format'"),
        (clearwell.BooleanColumn, "blank", "To refuse such cells, pass null=False"),
    ],
)
def test_a_wrong_option_is_still_explained_at_run_time(kind, option, message):
    with pytest.raises(clearwell.DefinitionError, match=message):
        kind("n", **{option: 1})
