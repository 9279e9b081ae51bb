"""Add each group's total."""

from clearwell.blocks import ActionType, BaseAction, build_transformer_action, test, transformer


@transformer
def aggregate(df, *args, **kwargs):
    action = build_transformer_action(
        df,
        # or AVERAGE, MEDIAN, MIN, MAX, FIRST, LAST, COUNT, COUNT_DISTINCT
        action_type=ActionType.SUM,
        arguments=["amount"],
        options={"groupby_columns": ["city"]},
        outputs=[{"uuid": "city_total"}],
    )
    return BaseAction(action).execute(df)


@test
def test_output(output, *args):
    assert len(output) > 0, "there are no rows"
