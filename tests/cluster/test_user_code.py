"""A project's code reaches workers that have never seen it, and again after each edit."""

import sys

import pytest
from support.cluster import places
from support.running import clearwell, write

from clearwell import Run, find_pipeline

_HELPERS = """
    import hashlib
    import os

    from tools import LABEL

    def unrelated():
        return os.getcwd()

    def tag(text):
        return f"{LABEL} VERSION {hashlib.md5(text.encode()).hexdigest()[:2]}"
"""
_STEPS = """
    import tools.helpers
    from clearwell import row_step, stateless

    @stateless
    @row_step
    def tagged(row):
        row["tag"] = tools.helpers.tag(row["n"])
        return row
"""
_JOBS = {
    "job.py": """
        from clearwell import Phase, Pipeline
        from own_steps import tagged

        job = Pipeline(source="in.csv", phases=[Phase("clean", [tagged])])
    """,
    "job.yaml": """
        source: in.csv
        phases:
          - name: clean
            steps: [{implementation: own_steps:tagged}]
    """,
}


@pytest.fixture(autouse=True)
def project(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    write("in.csv", "n\n1\n")
    write("project/tools/__init__.py", "LABEL = 'tag'")
    write("project/tools/helpers.py", _HELPERS)
    write("project/own_steps.py", _STEPS)
    yield
    for name in "tools", "tools.helpers", "own_steps":
        sys.modules.pop(name, None)


@pytest.mark.parametrize("file", _JOBS)
def test_edited_modules_reach_a_long_lived_cluster(dask, file):
    write(f"project/{file}", _JOBS[file])
    for version in "one", "second":
        write("project/tools/helpers.py", _HELPERS.replace("VERSION", version))
        clearwell("run", f"project/{file}", "--cluster", dask.address)
        assert places(Run.open()) == {"tagged": "workers"}
        assert Run.open().table()["tag"].to_list() == [f"tag {version} c4"]


@pytest.mark.parametrize(
    ("line", "error"),
    [("open('in.csv').close()", "FileNotFoundError"), ("import own_steps", "ModuleNotFoundError")],
)
def test_what_only_the_driver_has_sets_no_row_aside(dask, line, error):
    write("project/own_steps.py", _STEPS.replace("return row", f"{line}; return row"))
    run = find_pipeline(write("project/job.py", _JOBS["job.py"])).run(cluster=dask.cluster())
    assert places(run) == {"tagged": f"it met {error} on a worker"}
    assert run.table().height == 1


def test_local_time_stays_on_the_driver_if_a_worker_is_in_another_zone(dask):
    line = "import datetime; row['at'] = datetime.datetime.fromtimestamp(0); return row"
    write("project/own_steps.py", _STEPS.replace("return row", line))
    pipeline, cluster = find_pipeline(write("project/job.py", _JOBS["job.py"])), dask.cluster()
    assert places(pipeline.run(cluster=cluster)) == {"tagged": "workers"}
    with dask.only(1, env={"TZ": "XYZ-5:17"}):  # it joins after the connection was made
        assert places(pipeline.run(cluster=cluster)) == {
            "tagged": "a worker is in another time zone or locale"
        }
