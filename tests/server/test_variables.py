"""What a variable that came by API can and cannot do."""

import os
from urllib.parse import urlsplit

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from clearwell import PhaserError
from clearwell.model.untrusted import distrusting
from clearwell.model.variables import fill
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
    with pytest.raises(PhaserError, match="came by API"):
        from_api(template, x=value)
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
    except PhaserError:
        return
    assert os.path.dirname(os.path.normpath(path)) == "in"
    assert urlsplit(url).hostname == "h.invalid"


@pytest.mark.parametrize(
    "value", ["1 or 1=1", "x'y", "a--", "a;b", "../a", ".a", "@a", "a\n", ["ok", {"k": "a b"}]]
)
def test_by_default_it_is_one_word(value):
    with pytest.raises(PhaserError, match="one word"):
        check_words({"x": value}, (), "")
    check_words({"x": value}, ["x"], "")


def test_usual_values_are_words():
    values = ["01", "2024-01-31T10:00:00+02:00", "-1.5", "Zürich", "a_b.csv", "", 3, None, [True]]
    check_words({f"v{at}": value for at, value in enumerate(values)}, (), "")
