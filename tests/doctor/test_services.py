import pytest
from support.remote import Reply
from support.running import write

from clearwell import Api, Ckan, File, OAuth2, Pipeline, RunFailed, Singer, Table
from clearwell.doctor.pipelines import check_pipeline

ROWS = [{"id": 1}]


def found(status, source=ROWS, target="out.csv", **options):
    entries = check_pipeline(Pipeline(source=source, target=target, **options), {}, 60)
    return [entry.finding.message for entry in entries if entry.finding.status == status]


def test_an_api_is_asked_for_one_page_of_each_endpoint(web):
    web.serve("/a", Reply(ROWS, headers={"Link": f'<{web.url}/a?page=2>; rel="next"'}))
    web.serve("/b", Reply(status=403))
    api = Api(web.url, token="t0ken-t0ken", endpoints={"a": "a", "b": "b"})
    (problem,) = found("problem", api, Table("sqlite:///a.db"))
    assert "403" in problem
    assert [request.target for request in web.requests] == ["/a", "/b"]


def test_a_refresh_token_is_not_used_up(web):
    api = Api(web.url, auth=OAuth2(f"{web.url}/token", "id", refresh_token="r3fresh-t0ken"))
    assert "refresh token" in found("unchecked", api)[0]
    assert web.requests == []


def test_files_on_the_web_and_by_sftp(web, sftp):
    (sftp.root / "a.csv").write_text("id\n1\n")
    good = [web.serve("/a.csv", b"id\n1\n"), File(sftp.url("*.csv"), access=sftp.access)]
    bad = [f"{web.url}/b.csv", File(sftp.url("b.csv"), access=sftp.access)]
    assert [len(found("problem", source)) for source in (*good, *bad)] == [0, 0, 1, 1]


@pytest.mark.parametrize("server", ["s3", "minio"])
def test_a_bucket_is_left_as_it_was(request, monkeypatch, server):
    bucket = request.getfixturevalue(server)
    ends = bucket.put("in.csv", b"id\n1\n"), bucket.url("out/a.csv")
    (problem,) = found("problem", *ends, working_dir=bucket.url("runs"))
    assert "CLEARWELL_KEY" in problem
    assert bucket.keys() == ["in.csv"]
    assert len(found("problem", bucket.url("none.csv"), "s3://no-such-bucket/a.csv")) == 2
    if server == "minio":
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not-the-secret")
        assert len(found("problem", *ends)) == 2


def test_a_tap_is_only_asked_for_its_catalog(tap):
    tap.stream("users", ROWS)
    assert found("unchecked", Singer(tap.command), Table("sqlite:///a.db"))
    with pytest.raises(FileNotFoundError):
        tap.given_state  # noqa: B018
    for absent in (Singer("tap-absent"), Singer("tap-absent", catalog=False, streams=["a"])):
        (problem,) = found("problem", absent, Table("sqlite:///a.db"))
        assert "tap-absent" in problem


def test_a_portal_takes_rows_from_just_those_who_pass(ckan):
    write("in.csv", "id\n1\n")
    tokens = [ckan.token_of_new_user(role) for role in ("member", "editor", None)]
    for token, may_edit in zip(["wrong", *tokens], (False, False, True, True), strict=True):
        target = Ckan(ckan.url, ckan.package, "t", api_key=token, key="id")
        assert (not found("problem", "in.csv", target)) == may_edit
        if may_edit:
            Pipeline(source="in.csv", target=target).run()
        else:
            assert ckan.resources() == []
            with pytest.raises(RunFailed):
                Pipeline(source="in.csv", target=target).run()
    assert not found("problem", Ckan(ckan.url, ckan.package, "t"))
    assert found("problem", Ckan(ckan.url, ckan.package, "u"))
