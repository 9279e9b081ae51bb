"""Clean column names."""

from clearwell.blocks import ActionType, BaseAction, build_transformer_action, test, transformer


@transformer
def clean_column_names(df, *args, **kwargs):
    action = build_transformer_action(
        df,
        action_type=ActionType.CLEAN_COLUMN_NAME,
        arguments=df.columns,
    )
    return BaseAction(action).execute(df)


@test
def test_output(output, *args):
    assert len(output) > 0, "there are no rows"
