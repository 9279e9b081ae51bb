"""Filter rows."""

from clearwell.blocks import ActionType, BaseAction, build_transformer_action, test, transformer


@transformer
def filter_rows(df, *args, **kwargs):
    action = build_transformer_action(
        df,
        action_type=ActionType.FILTER,
        action_code="amount > 10 and city != null",
    )
    return BaseAction(action).execute(df)


@test
def test_output(output, *args):
    assert len(output) > 0, "there are no rows"
