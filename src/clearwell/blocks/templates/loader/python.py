"""Python: any code that returns rows."""

import pandas as pd

from clearwell.blocks import data_loader, test


@data_loader
def load(**kwargs):
    # The run's variables arrive in kwargs.
    return pd.DataFrame(
        {
            "id": [1, 2, 3, 4],
            "city": ["Lyon", "Graz", "Lyon", "Turin"],
            "amount": [12.5, 8.0, None, 21.0],
        }
    )


@test
def test_output(output, *args):
    assert len(output) > 0, "there are no rows"
