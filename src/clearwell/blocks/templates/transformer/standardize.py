"""Scale numbers to mean 0 and deviation 1."""

from clearwell.blocks import ActionType, BaseAction, build_transformer_action, test, transformer


@transformer
def standardize(df, *args, **kwargs):
    action = build_transformer_action(
        df,
        action_type=ActionType.STANDARDIZE,
        arguments=["amount"],
    )
    return BaseAction(action).execute(df)


@test
def test_output(output, *args):
    assert len(output) > 0, "there are no rows"
