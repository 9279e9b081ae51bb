"""The Python path hands a step only the columns that it touches, and nobody can tell."""

import polars as pl
import pytest
from support.translation import compare, define, untranslated

from clearwell import row_step
from clearwell.engine.phases.touched import touched_columns
from clearwell.model.step import Callee

FRAME = pl.DataFrame({"a": [1, 2, None], "b": ["x", None, "z"], "c": [[1], [2], [3]], "d": 0.5})


@pytest.mark.parametrize(
    ("body", "touched"),
    [
        ("pass", ""),
        ("row['e'] = row['a'] + 1", "ae"),
        ("row['c'].append(row.get('a'))", "ac"),
        ("row.setdefault('e', 'f' in row)", "ef"),
        ("if row['a'] == 1: del row['b']", "ab"),
        ("if row['a'] == 2: row['e'] = row.pop('b')", "abe"),
        ("context.add_warning('step', row, 'seen')", ""),
        ("row['a'] = row.pop('a')", None),
        ("row['e'] = len(row)", None),
        ("other = row; other['a'] = 0", None),
        ("row = {'a': row['a']}", None),
        ("if row['a'] == 1: return {'a': 1}", None),
        ("row['e'] = eval('row[\"d\"]')", None),
        ("row['e'] = locals()['row']['d']", None),
        ("for key in 'ab': row[key] = None", None),
    ],
)
@pytest.mark.parametrize("policy", ["warn", "drop_row"])
def test_the_columns_that_a_step_touches(body, touched, policy):
    function = define(f"def step(row, context):\n    {body}\n    return row\n")["step"]
    found = touched_columns(Callee(function, {"context": None}, "row"))
    assert found == (None if touched is None else set(touched))
    with untranslated():
        compare(row_step(function), FRAME, policy)
