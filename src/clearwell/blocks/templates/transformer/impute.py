"""Fill in missing values."""

from clearwell.blocks import ActionType, BaseAction, build_transformer_action, test, transformer


@transformer
def impute(df, *args, **kwargs):
    action = build_transformer_action(
        df,
        action_type=ActionType.IMPUTE,
        arguments=["amount"],
        # or average, mode, sequential, random, and with a "value", constant or column
        options={"strategy": "median"},
    )
    return BaseAction(action).execute(df)


@test
def test_output(output, *args):
    assert len(output) > 0, "there are no rows"
