"""What a variable that came by API can and cannot do."""

import os
from urllib.parse import urlsplit

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from support.running import write

from clearwell import DefinitionError, find_pipeline
from clearwell.common.untrusted import distrusting
from clearwell.common.variables import fill
from clearwell.server.triggers import check_words


def from_api(template, **variables):
    with distrusting(variables):
        return fill(template, variables)


@pytest.mark.parametrize(
    ("template", "value"),
    [
        ("data/{x}.csv", "../secret"),
        ("data/{x}/a.csv", ".."),
        ("data/{x}.csv", "a\\b"),
        ("data/{x}.csv", "*"),
        ("{x}", "/etc/a.csv"),
        ("{x}", ".env"),
        ("{x}", "profile:prod"),
        ("{x}/a.csv", "~"),
        ("{x}/a.csv", ""),
        ("https://{x}/a.csv", "other.invalid"),
        ("https://feed.invalid{x}/a.csv", "@other.invalid"),
        ("https://feed.invalid:{x}/a.csv", 22),
        ("https://feed.invalid/a/{x}", "%2e%2e"),
        ("https://feed.invalid/a?month={x}", "1&admin=1"),
        ("{x}://feed.invalid/a", "sftp"),
        ("postgresql:///shop?host={x}", "other"),
        ("profile:{x}", "prod"),
    ],
)
def test_it_cannot_steer_a_path_or_url(template, value):
    with pytest.raises(DefinitionError, match="came by API"):
        from_api(template, x=value)
    if ".." not in str(value):  # no variable may leave its folder, wherever it came from
        assert str(value) in fill(template, {"x": value})


def test_it_can_name_a_file():
    assert from_api("data/{city} {n}.csv", city="São Paulo", n=1) == "data/São Paulo 1.csv"
    assert from_api("https://a.invalid/{d:%Y/%m}?t={d}", d="2024-03-04T05:06") == (
        "https://a.invalid/2024/03?t=2024-03-04T05:06"
    )


@given(st.text("./\\:@a~%", max_size=4), st.text("./\\:@a~%", max_size=4))
@example("a", "a")
def test_whatever_is_let_through_stays_in_its_folder_and_on_its_host(a, b):
    try:
        path, url = (from_api(each, a=a, b=b) for each in ("in/{a}{b}", "http://h.invalid/{a}{b}"))
    except DefinitionError:
        return
    assert os.path.dirname(os.path.normpath(path)) == "in"
    assert urlsplit(url).hostname == "h.invalid"


@pytest.mark.parametrize(
    "value", ["1 or 1=1", "x'y", "a--", "a;b", "../a", ".a", "@a", "a\n", ["ok", {"k": "a b"}]]
)
def test_by_default_it_is_one_word(value):
    with pytest.raises(DefinitionError, match="one word"):
        check_words({"x": value}, (), "")
    check_words({"x": value}, ["x"], "")


def test_usual_values_are_words():
    values = ["01", "2024-01-31T10:00:00+02:00", "-1.5", "Zürich", "a_b.csv", "", 3, None, [True]]
    check_words({f"v{at}": value for at, value in enumerate(values)}, (), "")


def block_from_api(*lines, value="other"):
    """Run a loader that makes `text` of the variable `x`. It connects to nothing."""
    body = "\n    ".join(["HOSTS = {'other': 'a.invalid'}", *lines, "return [{'text': text}]"])
    write("p/load.py", f"@data_loader\ndef load(**kwargs):\n    {body}\n")
    pipeline = find_pipeline(write("p/blocks.yaml", "blocks: {load: []}"))
    assert pipeline.run({"x": value}).table().height == 1
    with distrusting(["x"]):
        return pipeline.run({"x": value}).table().item()


@pytest.mark.parametrize(
    "lines",
    [
        ["""text = f"https://{kwargs['x']}/a.csv" """],
        ["x = kwargs.get('x', 'a').lower()", "host = x", "text = f'https://{host}.feed.invalid'"],
        ["BASE = 'https://feed.invalid'", "text = BASE + kwargs['x'] + '/a'"],
        ["text = 'https://{1}/{0}'.format('a.csv', kwargs['x'])"],
        ["text = 'postgresql://me:pw@%s/%s' % (kwargs['x'], 'shop')"],
        ["x = kwargs['x']", "text = f'SELECT {x} FROM people'"],
        ["x = kwargs['x']", """text = f"select * from t where a = 'b' and c = {x}" """],
        ["text = 'DELETE FROM {table}'.format(table=kwargs['x'])"],
        ["def address(host): return f'https://{host}/a'", "text = address(kwargs['x'])"],
        ["for name in [kwargs['x']]: text = f'SELECT {name} FROM people'"],
    ],
)
def test_in_a_blocks_own_text_it_names_no_host_column_or_table(lines):
    with pytest.raises(DefinitionError, match=r"load\.py:\d+: The variable 'x' came by API"):
        block_from_api(*lines)


def test_nor_does_it_in_a_module_that_the_block_imports(monkeypatch, tmp_path):
    write("queries.py", "def of(column):\n    return f'SELECT {column} FROM people'\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(DefinitionError, match=r"queries\.py:2: The variable 'x' came by API"):
        block_from_api("import queries", "text = queries.of(kwargs['x'])")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("https://feed.invalid/{x}/trips_{x}.csv?kind={x}", "other"),
        ("https://{HOSTS[x]}/a.csv", "other"),
        ("SELECT * FROM trips_{x} WHERE kind = '{x}'", "other"),
        ("SELECT * FROM trips WHERE year = {x}", "2024"),
        ("selected: {x}", "other"),
    ],
)
def test_in_a_blocks_own_text_it_can_be_a_value(text, value):
    assert block_from_api("x = kwargs['x']", f'text = f"{text}"', value=value)
