"""A simple schema is loaded without marshmallow's machinery, to the result that it gives."""

from hypothesis import given, settings
from hypothesis import strategies as st
from marshmallow import ValidationError, fields, post_load, pre_load, validate, validates

from clearwell import fluent
from clearwell.fluent.loading import load_function


class Visit(fluent.BaseSchema):
    count = fields.Integer(required=True, data_key="n")
    share = fields.Float(allow_none=True, attribute="part")
    name = fields.String(load_default="nobody", validate=validate.Length(max=3))
    day = fields.Date(format="%d/%m/%Y", allow_none=True)

    @pre_load
    def forget_dash(self, visit):
        visit["calls"].append("before")
        if visit.get("share") == "-":
            visit["share"] = None

    @post_load
    def refuse_seven(self, visit):
        if visit["count"] == 7:
            raise ValidationError("is unlucky", "count")


def cells(*usual):
    return st.sampled_from([*usual * 6, None, "", " 1_0 ", "nan", "-", "long text", 1.5, True])


VISITS = st.fixed_dictionaries(
    {"n": cells("1", "7"), "share": cells("0.5"), "day": cells("31/01/2024")},
    optional={"name": cells("Ann")},
)


@settings(max_examples=300)
@given(VISITS)
def test_values_errors_and_calls_of_hooks_are_the_same(visit):
    def outcome(load):
        calls = []
        try:
            return load(visit | {"calls": calls}), calls
        except ValidationError as error:
            return error.normalized_messages(), calls

    schema = Visit()
    assert load_function(schema) != schema.load
    assert outcome(load_function(schema)) == outcome(schema.load)


def test_a_schema_with_checks_of_its_own_is_left_to_marshmallow():
    class Checked(Visit):
        @validates("count")
        def is_small(self, value, **kwargs):
            raise ValidationError("is large")

    schema = Checked()
    assert load_function(schema) == schema.load
