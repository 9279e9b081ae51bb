"""Python: any code that sends rows."""

import logging

from clearwell.blocks import data_exporter


@data_exporter
def export(df, **kwargs):
    # After a failure, this is called again only by `clearwell resume --resend`.
    logging.warning("Nothing sends these rows yet:\n%s", df.head())
