"""Drop duplicate rows."""

from clearwell.blocks import ActionType, BaseAction, build_transformer_action, test, transformer


@transformer
def drop_duplicates(df, *args, **kwargs):
    action = build_transformer_action(
        df,
        action_type=ActionType.DROP_DUPLICATE,
        arguments=["city"],  # with none, whole rows are compared
        options={"keep": "first"},
    )
    return BaseAction(action).execute(df)


@test
def test_output(output, *args):
    assert len(output) > 0, "there are no rows"
