"""Remove rows, by their index labels."""

from clearwell.blocks import (
    ActionType,
    Axis,
    BaseAction,
    build_transformer_action,
    test,
    transformer,
)


@transformer
def remove_rows(df, *args, **kwargs):
    action = build_transformer_action(
        df,
        action_type=ActionType.REMOVE,
        options={"rows": [0]},
        axis=Axis.ROW,
    )
    return BaseAction(action).execute(df)


@test
def test_output(output, *args):
    assert len(output) > 0, "there are no rows"
