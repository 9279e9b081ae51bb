"""The orders job as a chain around a marshmallow schema."""

from marshmallow import fields, post_load

from clearwell import File, fluent


class Order(fluent.BaseSchema):
    id = fields.Integer()
    customer = fields.String()
    placed = fields.Date()
    quantity = fields.Integer()
    price = fields.Float()
    net = fields.Float(dump_only=True)

    @post_load
    def add_net(self, order):
        order["net"] = order["quantity"] * order["price"]


chain = (
    fluent.Pipeline("chain", "Orders", error_policy="drop_row")
    .connect(fluent.FileConnector, "orders.csv")
    .extract(fluent.CSVExtractor)
    .schema(Order)
    .load(File("out.parquet"))
)

if __name__ == "__main__":
    chain.run()
