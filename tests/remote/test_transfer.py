"""The functions on which `File` and the run store build."""

from pathlib import Path

import pytest

from clearwell.connectors import remote


@pytest.fixture(params=["sftp", "s3"])
def server(request):
    return request.getfixturevalue(request.param)


def access_to(server):
    return remote.Access.of(getattr(server, "access", None))


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("in/*.csv", ["in/a.csv", "in/b [1].csv"]),
        ("in/?.csv", ["in/a.csv"]),
        ("in/*/*.csv", ["in/2024/c.csv"]),
        ("in/**/*.csv", ["in/2024/01/d.csv", "in/2024/c.csv", "in/a.csv", "in/b [1].csv"]),
        ("in/b [1].csv", ["in/b [1].csv"]),
        ("*/a.csv", ["in/a.csv"]),
    ],
)
def test_a_glob_matches_as_on_a_disk(server, pattern, expected):
    for name in ("a.csv", "b [1].csv", ".partial.csv", "a.txt", "2024/c.csv", "2024/01/d.csv"):
        server.put(f"in/{name}", f"in/{name}")
    fetched = remote.download(server.url(pattern), Path("."), access_to(server))
    assert [each.path.read_text() for each in fetched] == expected
    assert [each.url for each in fetched] == [remote.shown(server.url(each)) for each in expected]


def test_progress_rises_to_the_whole(server, web):
    content = b"x" * 3_000_000
    for url in (server.put("big.csv", content), web.serve("/big.csv", content)):
        seen = []
        (fetched,) = remote.download(
            url, Path("."), access_to(server), lambda *pair, seen=seen: seen.append(pair)
        )
        assert fetched.path.read_bytes() == content
        assert len(seen) > 2
        assert seen == sorted(seen)
        assert seen[-1] == (len(content), len(content))


def test_an_upload_can_be_read_back(s3):
    Path("out.csv").write_text("a\n1\n")
    remote.upload(Path("out.csv"), s3.url("x/out.csv"))
    assert s3.get("x/out.csv") == b"a\n1\n"
