"""Jedi, which Jupyter and many editors use, completes the public names and their options."""

import jedi
import pytest
from support.public_api import MODULES, SOURCE, parameters_of, public_names

PROJECT = jedi.Project(SOURCE)


@pytest.fixture(autouse=True)
def _own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(jedi.settings, "cache_directory", tmp_path_factory.getbasetemp() / "jedi")


def script(code):
    return jedi.Script(code, project=PROJECT, environment=jedi.InterpreterEnvironment())


def completions(code):
    return {each.name for each in script(code).complete()}


def test_every_public_name_is_completed():
    offered = {
        f"clearwell{module}.{name}"
        for module in MODULES
        for name in completions(f"from clearwell{module} import ")
    }
    assert public_names().keys() - offered == set()


def test_every_option_is_completed(public):
    callables = {
        name: definition
        for name, definition in public.items()
        if definition.parent.is_module
        and "cached" not in definition.labels  # `functools.cache` hides a signature
    }
    imports = ", ".join(f"clearwell{module}" for module in MODULES)
    program = script("\n".join([f"import {imports}", *(f"{name}()" for name in callables)]))
    missing = []
    for line, (name, definition) in enumerate(callables.items(), 2):
        signatures = program.get_signatures(line, len(name) + 1)
        offered = {each.name for signature in signatures for each in signature.params}
        wanted = {each for each in parameters_of(definition) if not each.startswith("*")}
        missing += [f"{name}: {each}" for each in wanted - offered]
    assert not missing, "\n".join(missing)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("IntColumn('n', sy", "symbol="),
        ("Table('sqlite:///a', schema_ch", "schema_changes="),
        ("Pipeline().run(dry", "dry_run="),
        ("Pipeline().run().rej", "rejects"),
        ("Pipeline().run().table().hei", "height"),
        ("batch_step(check_s", "check_size="),
        ("drop_duplicate_rows(col", "columns="),
    ],
)
def test_it_follows_a_program(code, expected):
    name = code.partition("(")[0]
    assert expected in completions(f"from clearwell import {name}\n{code}")
