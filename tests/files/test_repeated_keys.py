"""A key with two values in an API's answer, which is judged as it is in a file."""

import pytest
from support.files import faults, read, values
from support.remote import Reply

from clearwell import Api, Pipeline, RunFailed

RECORDS = '[{"a":1,"a":2},{"a":0.10000000000000000001},{"a":[{"b":1,"b":true}]},{"a":4,"a":4}]'


def ask(web, answer, **options):
    source = Api(web.serve("/a", Reply(answer.encode())), **options)
    return Pipeline(source=source, error_policy="drop_row").run()


@pytest.mark.parametrize("wrapping", ["%s", '{"data":%s,"at":"10:00"}'])
def test_in_a_record_it_is_a_row_error_that_keeps_both_values(web, wrapping):
    run, from_file = ask(web, wrapping % RECORDS), read(RECORDS, "in.json", "drop_row")
    assert faults(run) == faults(from_file)
    assert list(faults(run)) == [1, 3]
    assert run.events()["value"].to_list() == ['{"a":1,"a":2}', '{"a":[{"b":1,"b":true}]}']
    assert values(run) == values(from_file)


def test_so_it_is_in_a_document_that_is_too_large_to_hold(monkeypatch):
    whole = read(RECORDS, "in.json", "drop_row")
    monkeypatch.setattr("clearwell.common.settings.DOCUMENT_BYTES", 10)
    streamed = read(f'{{"data":{RECORDS}}}', "in.json", "drop_row")
    assert "too large to hold" in streamed.summary()
    assert (faults(streamed), values(streamed)) == (faults(whole), values(whole))


@pytest.mark.parametrize(
    ("answer", "records"),
    [('{"data":[{"a":1}],"data":[{"a":2}]}', None), ('[{"a":1,"a":2}]', "[].{b: a}")],
)
def test_anywhere_else_it_fails_the_run(web, answer, records):
    with pytest.raises(RunFailed, match="has two values for"):
        ask(web, answer, records=records)
