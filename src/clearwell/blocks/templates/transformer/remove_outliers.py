"""Remove outliers."""

from clearwell.blocks import ActionType, BaseAction, build_transformer_action, test, transformer


@transformer
def remove_outliers(df, *args, **kwargs):
    action = build_transformer_action(
        df,
        action_type=ActionType.REMOVE_OUTLIERS,
        arguments=["amount"],
    )
    return BaseAction(action).execute(df)


@test
def test_output(output, *args):
    assert len(output) > 0, "there are no rows"
