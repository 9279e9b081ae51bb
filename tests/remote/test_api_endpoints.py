"""Several endpoints in one `Api`, and child endpoints that are called for each parent."""

import random
import threading
import time
from pathlib import Path
from urllib.parse import unquote

import pytest
from support.oauth import CLIENT_ID, CLIENT_SECRET, Issuer
from support.remote import Reply
from support.running import query

from clearwell import (
    Api,
    Column,
    DefinitionError,
    Endpoint,
    OAuth2,
    Phase,
    Pipeline,
    RunFailed,
    Table,
    find_pipeline,
)
from clearwell.connectors.api import source as api_source

URL = "sqlite:///shop.db"
DB = Table(URL)


class Shop:
    """Has orders, two to a page, and the items of each. `broken` has the answers that go wrong."""

    def __init__(self, web, count=5):
        self.web, self.broken, self.orders, self.items = web, {}, {}, {}
        for number in range(1, count + 1):
            self.put(number, [f"{number}a", f"{number}b"])
        web.serve("*", self.answer)

    def put(self, number, items):
        day = max((order["day"] for order in self.orders.values()), default=0) + 1
        self.orders[number] = {"id": number, "day": day, "items": len(items)}
        self.items[number] = items

    def answer(self, request):
        if request.path in self.broken:
            return self.broken[request.path]
        match request.path.split("/")[2:]:
            case ["customers"]:
                return [{"name": "Ann"}]
            case ["orders"]:
                since, at = int(request.query.get("since", 0)), int(request.query.get("at", 0))
                orders = [order for order in self.orders.values() if order["day"] >= since]
                link = {"Link": f'<?since={since}&at={at + 2}>; rel="next"'}
                return Reply(orders[at : at + 2], headers=link if orders[at + 2 :] else {})
            case ["orders", number, "items"]:
                return {"data": [{"sku": sku} for sku in self.items[int(number)]]}
            case ["orders", number, "items", sku, "notes"]:
                return [{"text": f"{number}-{sku}"}]

    def called(self):
        paths = [request.path for request in self.web.requests if request.path.endswith("/items")]
        self.web.requests.clear()
        return sorted(int(path.split("/")[3]) for path in paths)

    def pipeline(self, orders=(), items=(), target=DB, **options):
        endpoints = {
            "orders": Endpoint("orders", key="id", **dict(orders)),
            "items": Endpoint("orders/{orders.id}/items", **dict(items)),
        }
        source = Api(f"{self.web.url}/v1", endpoints=endpoints, access={"retries": 1})
        return Pipeline("shop", source=source, target=target, **options)

    def is_loaded(self):
        expected = [(n, sku) for n, skus in sorted(self.items.items()) for sku in skus]
        return loaded_items() == expected


def loaded_items():
    return query("shop.db", "SELECT _parent_id, sku FROM items ORDER BY _parent_id, _position")


def test_yaml_endpoints_share_one_token_and_become_tables(web, other_web, monkeypatch):
    shop, issuer = Shop(web), Issuer(other_web)
    web.serve("*", issuer.guarding(shop.answer))
    monkeypatch.setenv("SHOP_SECRET", CLIENT_SECRET)
    Path("shop.yaml").write_text(f"""
source:
  Api:
    url: {web.url}/{{version}}
    auth:
      OAuth2: {{token_url: "{issuer.url}", client_id: shop, client_secret: !env SHOP_SECRET}}
    endpoints:
      customers: customers
      orders: {{path: orders, key: id}}
      items: orders/{{orders.id}}/items
      notes: orders/{{orders.id}}/items/{{items.sku}}/notes
target: {{Table: "{URL}"}}
""")
    pipeline = find_pipeline("shop.yaml")
    pipeline.run(variables={"version": "v1"})
    assert len(issuer.grants) == 1
    shop.put(2, [])
    pipeline.run(variables={"version": "v1"})
    assert shop.is_loaded()
    assert query("shop.db", "SELECT * FROM customers") == [("Ann",)]
    assert query("shop.db", "SELECT * FROM orders WHERE id = 3") == [(3, 3, 2)]
    notes = query("shop.db", "SELECT text FROM notes ORDER BY 1")
    assert notes == [(f"{n}-{sku}",) for n, sku in loaded_items()]


def test_calls_overlap_up_to_the_concurrency_and_keep_their_order(web, other_web):
    shop, issuer = Shop(web, 12), Issuer(other_web, uses=12)
    together, under_way, most = threading.Barrier(4, timeout=20), [], []

    def answer(request):
        if request.path.endswith("/items"):
            under_way.append(request)
            most.append(len(under_way))
            together.wait()
            time.sleep(random.Random(request.path).random() / 50)
            under_way.pop()
        return shop.answer(request)

    web.serve("*", issuer.guarding(answer))
    endpoints = {"orders": Endpoint("orders", key="id"), "items": "orders/{orders.id}/items"}
    auth = OAuth2(issuer.url, CLIENT_ID, CLIENT_SECRET)
    source = Api(f"{web.url}/v1", auth=auth, endpoints=endpoints, concurrency=4)
    Pipeline(source=source, target=DB).run()
    assert (shop.is_loaded(), max(most), len(issuer.grants)) == (True, 4, 2)


def test_a_call_that_keeps_losing_its_turn_to_others_is_not_given_up(web):
    shop, refusals = Shop(web, 40), [Reply(status=429)] * 3

    def answer(request):
        time.sleep(0.002)
        is_refused = request.path == "/v1/orders/1/items" and refusals
        return refusals.pop() if is_refused else shop.answer(request)

    web.serve("*", answer)
    shop.pipeline().run()
    assert shop.is_loaded()


SAFE = ["a/b", "a?b=c#d", "50%", "é ü", "...", "a..b", "//other.example", "{orders.id}", 0]
UNSAFE = ["..", ".", "../x", "x/..", "..\\x", "%2e%2e", "..;", "", " ", None, [1]]


def test_no_value_of_a_parent_changes_the_shape_of_a_url(web):
    parents = [{"id": n, "ref": {"to": value}} for n, value in enumerate(SAFE + UNSAFE)]
    web.serve("/v1/p", parents)
    web.serve("*", lambda request: [{"path": request.path, "query": request.query}])
    endpoints = {"p": Endpoint("p", key="id"), "c": "p/{p.ref.to}/c?of={p.ref.to}"}
    source = Api(f"{web.url}/v1/", endpoints=endpoints)
    run = Pipeline(source=source, target=DB, error_policy="drop_row").run()
    assert len(web.requests) == 1 + len(SAFE)
    assert run.rejects().height == len(UNSAFE)
    sent = query("shop.db", "SELECT path, query ->> 'of' FROM c ORDER BY _parent_id")
    assert [([*map(unquote, path.split("/"))], of) for path, of in sent] == [
        (["", "v1", "p", str(value), "c"], str(value)) for value in SAFE
    ]


@pytest.mark.parametrize(
    "child",
    [Endpoint("p('{p.id}')/c"), Endpoint("c", params={"$filter": "p eq {p.id}"})],
)
def test_no_value_of_a_parent_changes_an_expression(web, child):
    web.serve("/p", [{"id": "a-1"}, {"id": "1 or true"}, {"id": "x')/all('"}])
    web.serve("*", [])
    source = Api(web.url, endpoints={"p": Endpoint("p", key="id"), "c": child})
    assert Pipeline(source=source, target=DB, error_policy="drop_row").run().rejects().height == 2
    assert len(web.requests) == 2


def test_by_default_a_failed_child_call_loads_nothing(web):
    shop = Shop(web)
    shop.pipeline().run()
    before = loaded_items()
    shop.put(1, ["new"])
    shop.broken["/v1/orders/3/items"] = Reply(status=404)
    with pytest.raises(RunFailed, match=r"line 3.*its items could not be read.*404"):
        shop.pipeline().run()
    with pytest.raises((RunFailed, DefinitionError), match="a child call of 'orders' failed"):
        shop.pipeline(target=Table(URL, mode="replace"), error_policy="drop_row").run()
    assert loaded_items() == before
    shop.pipeline(items={"empty_on": 404}).run()
    shop.items[3] = []
    assert shop.is_loaded()


@pytest.mark.parametrize("since", [{}, {"since_param": "since"}])
def test_a_parent_whose_call_failed_is_owed_and_keeps_its_old_children(web, since):
    shop = Shop(web)
    pipeline = shop.pipeline({"cursor": "day", "lookback": 0, **since}, error_policy="drop_row")
    pipeline.run()
    shop.called()
    shop.put(2, ["changed"])
    shop.put(6, ["6a"])
    shop.broken["/v1/orders/2/items"] = Reply(status=500)
    assert "still owed: 1" in pipeline.run().summary()
    assert {(2, "2a"), (2, "2b"), (6, "6a")} <= set(loaded_items())
    shop.put(7, ["7a"])
    pipeline.run()
    assert shop.called() == [2, 2, 2, 2, 6, 7]
    shop.broken.clear()
    pipeline.run()
    pipeline.run()
    assert (shop.called(), shop.is_loaded()) == ([2], True)


@pytest.mark.parametrize("orders", [{}, {"cursor": "day", "lookback": 0}])
def test_an_outage_fails_the_run_which_then_repeats_no_saved_call(web, monkeypatch, orders):
    monkeypatch.setattr(api_source, "_PARENTS_IN_A_BATCH", 2)
    shop = Shop(web, 7)
    shop.broken = {"/v1/orders/1/items": Reply(status=404), "/v1/orders/6/items": Reply(status=503)}
    pipeline = shop.pipeline(orders, error_policy="drop_row")
    with pytest.raises(RunFailed, match="503"):
        pipeline.run(run_id="r")
    shop.called()
    shop.broken.clear()
    assert pipeline.run(run_id="r").rejects().height == 1
    assert shop.called() == [5, 6, 7]
    pipeline.run()
    assert shop.is_loaded()


@pytest.mark.parametrize("seed", range(3))
def test_once_every_call_works_the_tables_are_as_the_api_has_them(web, seed):
    shop, chance = Shop(web), random.Random(seed)
    orders = {"cursor": "day", "since_param": "since", "lookback": chance.choice([0, 2, None])}
    pipeline = shop.pipeline(orders, error_policy="drop_row")
    pipeline.run()
    for turn in range(4):
        for number in chance.sample(range(1, 9), 3):
            shop.put(number, [f"{turn}-{n}" for n in range(chance.randrange(3))])
        shop.broken = {
            f"/v1/orders/{n}/items": Reply(status=404) for n in chance.sample(range(9), 4)
        }
        pipeline.run()
    shop.broken = {}
    pipeline.run()
    assert shop.is_loaded()


@pytest.mark.parametrize(
    ("endpoints", "words"),
    [
        ({"a": "a", "b": "a/{a.id}"}, r"Endpoint\('a', key='id'\)"),
        ({"orders": "a", "b": "a/{order.id}"}, "Did you mean 'orders'"),
        ({"a": "a", "b": "b", "c": "{a.id}/{b.id}"}, "only from one parent"),
        ({"a": Endpoint("a", key="id"), "b": Endpoint("{a.id}", cursor="n")}, "no key or cursor"),
        ({"a": "https://other.example/a"}, "below the URL"),
        ({"a b": "a"}, "plain word"),
        ({"a": Endpoint("a", paging="pages")}, "Did you mean 'page'"),
    ],
)
def test_mistakes_in_endpoints_show_when_they_are_defined(endpoints, words):
    with pytest.raises(DefinitionError, match=words):
        Api("https://example.org", endpoints=endpoints)


def test_an_endpoint_does_not_replace_a_table_that_something_else_filled(web):
    Shop(web)
    Pipeline("own", source=[{"name": "Bo"}], target=Table(URL, "customers")).run()
    source = Api(f"{web.url}/v1", endpoints={"customers": "customers"})
    with pytest.raises(RunFailed, match="did not come from this source"):
        Pipeline(source=source, target=DB).run()
    assert query("shop.db", "SELECT * FROM customers") == [("Bo",)]
    Pipeline(source=source, target=Table(URL, mode="replace")).run()
    assert query("shop.db", "SELECT * FROM customers") == [("Ann",)]


def test_the_summary_says_that_a_cursor_misses_a_child_that_changes_alone(web):
    shop = Shop(web)
    pipeline = shop.pipeline(orders={"cursor": "day"})
    pipeline.run()
    shop.items[1] = ["new"]
    assert "changes alone" in pipeline.run().summary()
    pipeline.run(full_refresh=True)
    assert shop.is_loaded()


def test_a_corrected_parent_without_its_children_does_not_delete_them(web):
    shop = Shop(web)
    pipeline = shop.pipeline()
    pipeline.run()
    cells = "id,day,items,items_records"
    header = f"reject_line,reject_reason,{cells},reject_source,reject_phase,reject_text"
    Path("rejects.csv").write_text(f"{header}\n1,its items could not be read,1,1,2,,x,orders,\n")
    with pytest.raises(RunFailed, match="nothing in 'items_records'"):
        pipeline.run(overrides={"orders": "rejects.csv"})
    assert shop.is_loaded()
    Path("rejects.csv").write_text(f"{header}\n1,its items could not be read,1,1,0,[],x,orders,\n")
    pipeline.run(overrides={"orders": "rejects.csv"})
    shop.items[1] = []
    assert shop.is_loaded()


@pytest.mark.parametrize("status", [404, 401])
def test_a_parents_value_that_the_server_quotes_is_not_shown(web, status):
    def answer(request):
        if request.path == "/users":
            return [{"id": 1, "email": "ann@marker.test"}]
        return Reply(f"Cannot GET {request.path}, {unquote(request.path)}".encode(), status=status)

    web.serve("*", answer)
    endpoints = {"users": Endpoint("users", key="id"), "posts": "posts/{users.email}"}
    phase = Phase("clean", input="users", columns=[Column("email", sensitive=True)])
    with pytest.raises(RunFailed, match=r"Cannot GET /posts/\{users.email\}") as caught:
        Pipeline(source=Api(web.url, endpoints=endpoints), phases=[phase], target=DB).run()
    assert "marker" not in str(caught.value) + caught.value.run.summary()


def orders_with(web, *children):
    endpoints = {"orders": Endpoint("orders", key="id", cursor="day")}
    endpoints |= dict.fromkeys(children, "orders/{orders.id}/items")
    return Pipeline(source=Api(web.url + "/v1", endpoints=endpoints), target=DB)


@pytest.mark.parametrize("others", [[], ["lines"]])
def test_a_child_that_is_taken_out_keeps_its_table(web, others):
    shop = Shop(web, 2)
    orders_with(web, "items", *others).run()
    for items in (["new"], ["newer"]):
        shop.put(1, items)
        orders_with(web, *others).run()
    assert len(query("shop.db", "SELECT * FROM items")) == 4


def test_a_child_that_is_added_behind_a_cursor_needs_a_full_refresh(web):
    shop = Shop(web, 2)
    orders_with(web).run()
    shop.put(3, ["3a"])
    with pytest.raises(RunFailed, match="no rows in its new child table 'items'") as failed:
        orders_with(web, "items").run()
    orders_with(web, "items").run(**failed.value.advice[0].options)
    shop.put(4, ["4a"])
    orders_with(web, "items").run()
    assert len(query("shop.db", "SELECT * FROM items")) == 6
