from clearwell.blocks import transformer


@transformer
def clean(df, **kwargs):
    return df.assign(before_tip=df["total_amount"] - df["tip_amount"])
