"""Python: any code that changes a frame."""

from clearwell.blocks import test, transformer


@transformer
def transform(df, *args, **kwargs):
    # The outputs of further upstream blocks are in args, and the run's variables in kwargs.
    return df


@test
def test_output(output, *args):
    assert len(output) > 0, "there are no rows"
