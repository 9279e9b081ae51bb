"""A marker stands in every place that takes a secret, and is then looked for everywhere."""

import json
import logging
import secrets
import traceback
from pathlib import Path

import httpx
import polars as pl
import pytest
from support.remote import Reply
from support.running import clearwell, write

from clearwell import (
    Api,
    Ckan,
    ClearwellError,
    DefinitionError,
    DropRowException,
    File,
    Phase,
    Pipeline,
    Run,
    batch_step,
    find_pipeline,
    row_step,
)
from clearwell.common.redaction import redact, secret_markers

ROWS = [{"id": 1}, {"id": 2}]
ONCE = {"retries": 0}


@pytest.fixture
def marker():
    """A new one for each test, as a process remembers the secrets that it has met."""
    return f"m{secrets.token_hex(8)}"


def all_that_is_left(start, caplog):
    """What a run raises, logs, shows and stores, but for the request that a resume needs."""
    caplog.set_level(logging.DEBUG, "clearwell")
    caplog.set_level(logging.INFO, "httpx")
    left = []
    try:
        start()
    except ClearwellError as error:
        left += traceback.format_exception(error)
    if list(Path().glob(".clearwell/runs/*/*/manifest.json")):
        run = Run.open()
        left += [run.summary(), run.report(), json.dumps(run.to_dict()), run.events().write_csv()]
    for path in Path(".clearwell").rglob("*.*"):
        if path.suffix == ".parquet":
            left.append(str(pl.read_parquet(path).rows()))
        elif path.is_file() and path.suffix != ".sealed":
            left.append(path.read_text(errors="replace"))
    return "\n".join([*left, caplog.text])


def with_login(url, login):
    return url.replace("://", f"://{login}@")


PLACES = {
    "password": lambda url, key: File(with_login(url, f"me:{key}"), access=ONCE, lineage=True),
    "token as user": lambda url, key: File(with_login(url, key), access=ONCE, lineage=True),
    "query": lambda url, key: File(f"{url}?sig={key}", access=ONCE, lineage=True),
    "token": lambda url, key: File(url, access={"token": key, **ONCE}),
    "api password": lambda url, key: Api(with_login(url, f"me:{key}"), access=ONCE, lineage=True),
    "api query": lambda url, key: Api(f"{url}?api_key={key}", access=ONCE, lineage=True),
    "api params": lambda url, key: Api(url, params={"api_key": key}, access=ONCE, lineage=True),
    "api body": lambda url, key: Api(url, body={"login": {"password": key}}, access=ONCE),
    "api token": lambda url, key: Api(url, token=key, access=ONCE),
    "api auth": lambda url, key: Api(url, auth=("me", key), access=ONCE),
    "api header": lambda url, key: Api(url, headers={"X-Api-Key": key}, access=ONCE),
    "api own header": lambda url, key: Api(url, headers={"X-Auth": key}, access=ONCE),
    "ckan": lambda url, key: Ckan(url, "set", "rows", api_key=key, access=ONCE),
}


@pytest.mark.parametrize("place", PLACES)
def test_a_sources_secret_shows_nowhere_even_if_the_server_repeats_it(place, marker, web, caplog):
    told = {"error": {"message": f"{marker} is not valid"}}
    for reply in (Reply(ROWS), Reply(told, 401), Reply(told), Reply("{", 500)):
        web.serve("*", reply)
        pipeline = Pipeline(source=PLACES[place](f"{web.url}/rows.json", marker))
        assert marker not in all_that_is_left(pipeline.run, caplog) + repr(pipeline.source)
    assert web.requests


def test_nor_does_a_secret_for_sftp_or_s3(marker, sftp, web, caplog):
    url, trust = sftp.put("a.csv", "a\n1\n"), {"known_hosts": sftp.known_hosts, **ONCE}
    bare = f"sftp://{url.rpartition('@')[2]}"
    bucket = {"endpoint_url": web.url, "region": "us-east-1", **ONCE}
    refusal = f"<Error><Code>InvalidToken</Code><Message>{marker}</Message></Error>"
    web.serve("*", Reply(refusal, 403))
    for source in (
        File(with_login(bare, f"ann:{marker}"), access=trust),
        File(bare, access={"auth": ("ann", marker), **trust}),
        File(url, access={"key_file": sftp.key_file, "key_password": marker, **trust}),
        File("s3://data/*.csv", access={"auth": ("id", marker), "token": marker, **bucket}),
    ):
        assert marker not in all_that_is_left(Pipeline(source=source).run, caplog) + repr(source)
    assert web.requests


@pytest.mark.parametrize("policy", ["collect", "drop_row", "stop_now"])
@pytest.mark.parametrize("how", ["raises", "drops", "warns", "batch", "source"])
def test_a_librarys_error_in_your_own_code_shows_no_token(how, policy, marker, web, caplog):
    def call(*_):
        httpx.get(f"{web.url}/lookup", params={"sig": marker}, trust_env=False).raise_for_status()

    def caught(row, context):
        try:
            call()
        except httpx.HTTPError as error:
            if how == "drops":
                raise DropRowException(str(error)) from error
            context.add_warning("caught", row, error)
        return row

    steps = {"raises": row_step(call), "batch": batch_step(call)}
    pipeline = Pipeline(
        source=call if how == "source" else ROWS,
        phases=[Phase("ask", [steps.get(how, row_step(caught))])],
        error_policy=policy,
    )
    left = all_that_is_left(pipeline.run, caplog)
    assert "/lookup?sig=***" in left
    assert marker not in left


@pytest.mark.parametrize("home", ["environment", "variable", "default", "nested"])
def test_a_setting_that_is_named_as_a_secret_shows_nowhere(home, marker, monkeypatch, caplog):
    @row_step
    def log_in(row):
        raise ValueError(f"{marker} was refused")

    if home == "environment":
        monkeypatch.setenv("SHOP_API_KEY", marker)
    variables = {"variable": {"token": marker}, "nested": {"db": {"password": marker}}}.get(home)
    defaults = {"client_secret": marker} if home == "default" else None
    pipeline = Pipeline(source=ROWS, phases=[Phase("ask", [log_in])], variables=defaults)
    left = all_that_is_left(lambda: pipeline.run(variables), caplog)
    assert "*** was refused" in left
    assert marker not in left


def test_a_line_of_code_is_quoted_without_its_password(marker):
    step = f"row_step(lambda row: int(password='{marker}'))"
    pipeline = "Pipeline(source=[dict(a=1)], phases=[Phase('p', [step])])"
    write(
        "job.py",
        f"from clearwell import Phase, Pipeline, row_step\nstep = {step}\njob = {pipeline}\n",
    )
    done = clearwell("-v", "run", "job.py", status=1)
    shown = done.stdout + done.stderr + json.dumps(Run.open().to_dict()) + Run.open().report()
    assert "int(password=***)" in shown
    assert marker not in shown


@pytest.mark.parametrize(
    "text",
    [
        "source: {Table: {url: 'postgress://me:KEY@db.invalid/shop', name: t}}",
        "source: {File: {path: a.csv, header: 'https://me:KEY@feed.invalid'}}",
        "source: {Api: {url: 'https://feed.invalid', auth: 'me:KEY'}}",
        "source: {Api: {url: 'https://feed.invalid', headers: 'Authorization: Bearer KEY'}}",
        "source: {Api: 'https://me:KEY@feed.invalid', token: x}",
        "source: a.csv\non_failure: htps://chat.invalid/hooks/KEY",
    ],
)
def test_a_mistake_in_yaml_quotes_no_secret(text, marker):
    with pytest.raises(DefinitionError) as caught:
        find_pipeline(write("p.yaml", text.replace("KEY", marker)))
    assert marker not in str(caught.value)


def test_a_run_id_tells_apart_variables_that_the_manifest_hides():
    pipeline, url = Pipeline(source=ROWS), "https://feed.invalid/a?month="
    pipeline.run({"url": f"{url}1", "token": "old"}, run_id="r")
    assert pipeline.run({"url": f"{url}1", "token": "new"}, run_id="r").already_done
    with pytest.raises(DefinitionError, match="other values where those are hidden"):
        pipeline.run({"url": f"{url}2", "token": "old"}, run_id="r")


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("host=a password=hunter2 user=b", "host=a password=*** user=b"),
        ("{'Authorization': 'Bearer abc', 'n': 1}", "{'Authorization': ***, 'n': 1}"),
        ('DB_PASS = "a b"', "DB_PASS = ***"),
        ("https://ghp_abc@git.invalid/a", "https://***@git.invalid/a"),
        ("bypass=true key='id'. For a token, use token=.", None),
    ],
)
def test_what_is_hidden_by_its_form(text, shown):
    assert redact(text) == (shown or text)
    assert any(each in text.lower() for each in secret_markers())
