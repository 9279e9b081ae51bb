"""Add the previous row's value."""

from clearwell.blocks import ActionType, BaseAction, build_transformer_action, test, transformer


@transformer
def shift(df, *args, **kwargs):
    action = build_transformer_action(
        df,
        action_type=ActionType.SHIFT_DOWN,  # or SHIFT_UP
        arguments=["amount"],
        outputs=[{"uuid": "previous_amount"}],
    )
    return BaseAction(action).execute(df)


@test
def test_output(output, *args):
    assert len(output) > 0, "there are no rows"
