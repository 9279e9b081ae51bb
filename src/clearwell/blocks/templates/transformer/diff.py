"""Add the change from the previous row."""

from clearwell.blocks import ActionType, BaseAction, build_transformer_action, test, transformer


@transformer
def diff(df, *args, **kwargs):
    action = build_transformer_action(
        df,
        action_type=ActionType.DIFF,
        arguments=["amount"],
        outputs=[{"uuid": "change"}],
    )
    return BaseAction(action).execute(df)


@test
def test_output(output, *args):
    assert len(output) > 0, "there are no rows"
