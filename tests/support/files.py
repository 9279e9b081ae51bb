"""Short ways to read a file through a pipeline."""

from pathlib import Path

import pytest

from clearwell import File, Pipeline, RunFailed
from clearwell.tables.identity import LINE, SOURCE
from clearwell.tables.values import to_rows


def read(content, name="in.csv", policy=None, **options):
    """Run a pipeline with no phases. `content` is text, bytes, or None if the file is there."""
    if content is not None:
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    source = File(name, **options)
    return Pipeline(source=source, target="out.parquet", error_policy=policy).run()


def refusal(content, name="in.csv", **options):
    """The message of a reading that must fail even where bad rows may be dropped."""
    Path("out.parquet").unlink(missing_ok=True)
    with pytest.raises(RunFailed) as caught:
        read(content, name, "drop_row", **options)
    assert not Path("out.parquet").exists()
    return str(caught.value)


def cells(run):
    """The header, and then the rows."""
    table = run.table()
    return [tuple(table.columns), *table.rows()]


def values(run, table="source"):
    """The rows as Python steps see them, with nested values nested."""
    return to_rows(run.folder.checkpoint(table).lazy().collect())


def places(run):
    """The file and line of each row."""
    return run.folder.checkpoint("source").lazy().select(SOURCE, LINE).collect().rows()


def lines(run):
    return [line for _, line in places(run)]


def faults(run):
    """The message for each line that was set aside."""
    return dict(run.events().select("line", "message").rows())
