"""Secrets are known by their names, and are neither shown nor stored in the clear."""

import hmac
import io
import json
import pickle
import random
import secrets
from pathlib import Path

import pytest

from clearwell import DefinitionError, Phase, Pipeline, row_step
from clearwell.common.errors import StoreError
from clearwell.common.redacted_output import RedactingWriter, redacted_output
from clearwell.common.redaction import (
    conceal,
    conceal_named,
    may_be_secret,
    names_secret,
    redact,
    redact_values,
    secret_markers,
)
from clearwell.runs.storage.sealed import Seal

CREDENTIALS = """password dbPassword accessToken DB_PASSWORD_PROD pwd Pwd PGPASSWORD dbpassword
    APIKey X-Api-Key api_key_2 clientSecret AWS_SECRET_ACCESS_KEY db.pass password1""".split()  # noqa: SIM905
DOUBTFUL = ["stripe_key", "StripeKeyLive", "TOKEN_PROD", "customer_key", "password_file", "auth"]
ORDINARY = ["month", "bypass", "secretary", "monkey", "author", "sort_key", "key_column", "path"]


@pytest.fixture
def marker():
    return f"m7{secrets.token_hex(8)}"


@pytest.mark.parametrize("name", CREDENTIALS + DOUBTFUL + ORDINARY)
def test_a_secret_is_known_by_its_name(name):
    assert names_secret(name) == (name in CREDENTIALS)
    assert may_be_secret(name) == (name not in ORDINARY)
    assert name in ORDINARY or any(text in name.lower() for text in secret_markers())


@pytest.mark.parametrize("name", ["dbPassword", "stripe_key"])
def test_no_file_of_a_run_holds_a_secret_variable(name, marker):
    @row_step
    def keeps_it(row, context):
        context.add_variable("copy", context.get(name))
        context.add_warning("keeps_it", row, f"sent {context.get(name)}")
        return row

    run = Pipeline(source=[{"a": 1}], phases=[Phase("p", [keeps_it])]).run({name: marker})
    assert "sent ***" in run.summary()
    assert marker not in run.report()
    files = [path for path in Path().rglob("*") if path.is_file()]
    assert {"request.sealed", "state.sealed"} <= {path.name for path in files}
    assert [path for path in files if marker.encode() in path.read_bytes()] == []


def test_a_doubtful_name_still_tells_runs_apart():
    shown = redact_values({"customer_key": "17"})
    assert shown != redact_values({"customer_key": "18"})
    assert shown == redact_values(shown)
    pipeline = Pipeline(source=[{"a": 1}])
    pipeline.run({"customer_key": "17"}, run_id="r")
    with pytest.raises(DefinitionError, match="another run id"):
        pipeline.run({"customer_key": "18"}, run_id="r")


def test_the_shells_folder_is_no_password():
    conceal_named({"PWD": "/srv/pipelines", "TOKEN_FILE": "/run/token.txt"})
    assert redact("/srv/pipelines /run/token.txt") == "/srv/pipelines /run/token.txt"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("Server=db;Uid=etl;Pwd=h2;", "Server=db;Uid=etl;Pwd=***;"),
        ("Uid=etl;PWD={a;b c};Port=1", "Uid=etl;PWD=***;Port=1"),
        ("options=dbPassword=$ecret x", "options=dbPassword=*** x"),
        ('{"accessToken": "a b"}', '{"accessToken": ***}'),
        ("stripe_key=sk_live_51Habcdef", "stripe_key=***"),
        ("Authorization: Bearer abc.def", "Authorization: Bearer ***"),
        ("key='customer_number', pass --var token=... or password=<yours>", None),
    ],
)
def test_a_secret_is_known_by_its_form(text, shown):
    assert redact(text) == (shown or text)


def test_printed_output_loses_a_secret_however_it_is_split(marker):
    conceal(marker)
    text, chooser = f"one {marker}\nhttps://me:pw@db.invalid/a\rlast {marker}", random.Random(0)
    for _ in range(50):
        writer = RedactingWriter(stream := io.StringIO())
        cuts = [0, *sorted(chooser.sample(range(len(text)), 6)), len(text)]
        for start, end in zip(cuts, cuts[1:], strict=False):  # noqa: RUF007
            writer.write(text[start:end])
            writer.flush()
        writer.finish()
        assert stream.getvalue() == "one ***\nhttps://me:***@db.invalid/a\rlast ***"


def test_print_is_redacted_inside_the_block(marker, capsys):
    conceal(f"-----BEGIN-----\n{marker}\n")
    with redacted_output():
        print("key:", marker, end="")  # noqa: T201
    assert capsys.readouterr().out == "key: ***"


def test_variables_are_encrypted_one_by_one(marker, monkeypatch):
    seal = Seal(Path("seal.key"))
    variables = {
        "month": "2024-01",
        "pwd": "x9",
        "licence": marker,
        "db": {"url": f"postgres://me:{marker}@db.invalid/a"},
        "odd": {"$encrypted": "text"},
    }
    stored = json.loads(json.dumps(seal.encrypt_variables(variables, declared=["licence"])))
    assert [name for name in stored if stored[name] == variables[name]] == ["month"]
    assert marker not in str(stored)
    assert seal.decrypt_variables(stored) == variables
    assert seal.decrypt_variables({"pwd": "stored in the clear"}) == {"pwd": "stored in the clear"}
    monkeypatch.setenv("CLEARWELL_KEY", "another")
    with pytest.raises(StoreError, match="another key"):
        seal.decrypt_variables(stored)


def test_a_file_that_was_only_signed_still_opens(monkeypatch):
    monkeypatch.setenv("CLEARWELL_KEY", "k")
    payload = pickle.dumps({"password": "old"})
    content = hmac.digest(b"k", payload, "sha256") + payload
    assert Seal(Path("seal.key")).loads(content) == {"password": "old"}


@pytest.mark.parametrize(
    ("target", "value"),
    [
        ("out/{x}.csv", "../escaped"),
        ("out/{x}.csv", "a/../../escaped"),
        ("out/{x}.csv", "..\\escaped"),
        ("out/{x}/escaped.csv", ".."),
        ("out/{x}{x}/escaped.csv", "."),
        ("out/.{x}.csv", "./escaped"),
    ],
)
def test_a_variable_cannot_leave_the_targets_folder(target, value):
    with pytest.raises(DefinitionError, match="lead out of the folder"):
        Pipeline(source=[{"a": 1}], target=target).run({"x": value})
    assert not Path("escaped.csv").exists()


def test_a_variable_may_name_a_subfolder_or_start_the_path():
    Path("out/eu").mkdir(parents=True)
    Pipeline(source=[{"a": 1}], target="out/{x}.csv").run({"x": "eu/a..b"})
    Pipeline(source=[{"a": 1}], target="{x}/b.csv").run({"x": "out/eu/.."})
    assert {path.name for path in Path("out").rglob("*.csv")} == {"a..b.csv", "b.csv"}


def test_an_alert_or_a_report_has_no_digest_from_which_to_guess_a_pin():
    heard = []
    run = Pipeline(source=[{"id": 1}], on_success=heard.append).run({"pin": "4711"})
    digest = run.manifest.variables["pin"].removeprefix("***")
    assert len(digest) == 12
    assert heard[0].variables == {"pin": "***"}
    assert "pin = ***" in run.report()
    assert digest not in run.report() + heard[0].text
