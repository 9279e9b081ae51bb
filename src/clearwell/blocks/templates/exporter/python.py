"""Python: any code that sends rows."""

from clearwell.blocks import data_exporter


@data_exporter
def export(df, **kwargs):
    # After a failure, this is called again only by `clearwell resume --resend`.
    print(df.head())
