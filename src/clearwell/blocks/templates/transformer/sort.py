"""Sort rows."""

from clearwell.blocks import ActionType, BaseAction, build_transformer_action, test, transformer


@transformer
def sort(df, *args, **kwargs):
    action = build_transformer_action(
        df,
        action_type=ActionType.SORT,
        arguments=["city", "id"],
        options={"ascending": True},
    )
    return BaseAction(action).execute(df)


@test
def test_output(output, *args):
    assert len(output) > 0, "there are no rows"
