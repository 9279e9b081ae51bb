"""Reformat values."""

from clearwell.blocks import ActionType, BaseAction, build_transformer_action, test, transformer


@transformer
def reformat(df, *args, **kwargs):
    action = build_transformer_action(
        df,
        action_type=ActionType.REFORMAT,
        arguments=["city"],
        # or trim, currency_to_num, date_format_conversion
        options={"reformat": "caps_standardization", "capitalization": "uppercase"},
    )
    return BaseAction(action).execute(df)


@test
def test_output(output, *args):
    assert len(output) > 0, "there are no rows"
