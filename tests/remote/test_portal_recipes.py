"""The manual's recipes, as they stand, against mocks of what each service documents."""

import json
import re

import pytest
from support.manual import DOCS, FENCE
from support.remote import Reply
from support.running import query

from clearwell import RunFailed


def recipe(title, web):
    page = DOCS / "reference/connectors/portals.md"
    section = page.read_text("utf-8").partition(f"\n## {title}\n")[2]
    names = {}
    exec(FENCE.search(section)[3].replace("https://data.example.org", web.url), names)
    return names["pipeline"]


def test_socrata(web):
    rows = [
        {":id": f"row-{n:04}", ":updated_at": f"2024-01-{1 + n // 100:02}T08:00:00.000Z", "n": "0"}
        for n in range(1200)
    ]

    def resource(request):
        asked = request.query
        assert (request.headers["X-App-Token"], asked["$order"]) == ("your-app-token", ":id")
        assert asked["$select"] == ":*, *"
        since = re.fullmatch(r":updated_at >= '([\d-]+)'|", asked.get("$where", ""))[1] or ""
        at, limit = int(asked.get("$offset", 0)), int(asked.get("$limit", 1000))
        return [row for row in rows if row[":updated_at"] >= since][at : at + limit]

    web.serve("/resource/abcd-1234.json", resource)
    recipe("Socrata", web).run()
    rows[0] |= {":updated_at": "2024-02-01T08:00:00.000Z", "n": "1"}
    assert recipe("Socrata", web).run().table().height == 1
    assert web.requests[-1].query["$where"] == ":updated_at >= '2024-01-12'"
    assert query("city.db", "SELECT count(*), sum(n = '1') FROM permits") == [(1200, 1)]


def test_arcgis(web):
    features = [{"attributes": {"OBJECTID": n}, "geometry": {"x": n, "y": 2}} for n in range(1, 26)]
    path = "/arcgis/rest/services/Trees/FeatureServer/0/query"

    def layer(request, most=10):
        assert request.query["orderByFields"] == "OBJECTID"
        at, count = int(request.query["resultOffset"]), int(request.query["resultRecordCount"])
        end = at + min(count, most)
        more = {"exceededTransferLimit": True} if end < len(features) else {}
        answer = {"objectIdFieldName": "OBJECTID", "features": features[at:end], **more}
        return Reply(json.dumps(answer), headers={"Content-Type": "text/plain"})

    web.serve(path, layer)
    recipe("ArcGIS", web).run()
    del features[0]
    recipe("ArcGIS", web).run()
    expected = [(n, f'{{"x":{n},"y":2}}') for n in range(2, 26)]
    assert query("city.db", "SELECT OBJECTID, geometry FROM trees ORDER BY 1") == expected
    for reply, words in [
        ({"error": {"code": 499, "message": "Token Required"}}, "Token Required"),
        ({"features": [], "exceededTransferLimit": True}, "has more pages"),
        ({"features": features[:10], "exceededTransferLimit": True}, "repeats the page"),
    ]:
        web.serve(path, layer, reply)
        with pytest.raises(RunFailed, match=words):
            recipe("ArcGIS", web).run()
    assert query("city.db", "SELECT count(*) FROM trees") == [(24,)]


def test_odata(web):
    orders = [{"Id": n, "Modified": f"2024-01-{n:02}T08:00:00Z"} for n in range(1, 26)]
    left = []

    def entity_set(request):
        if "$skiptoken" in request.query:
            assert request.target == f"/odata/Orders?$skiptoken='a+{len(left)}'"
        else:
            assert "+" not in request.target
            since = re.fullmatch(r"Modified ge (\S+Z)|", request.query.get("$filter", ""))[1] or ""
            left[:] = [order for order in orders if order["Modified"] >= since]
        page, left[:] = left[:10], left[10:]
        following = f"{web.url}/odata/Orders?$skiptoken='a+{len(left)}'"
        link = {"@odata.nextLink": following} if left else {}
        return {"@odata.context": f"{web.url}/odata/$metadata#Orders", "value": page, **link}

    web.serve("/odata/Orders", entity_set)
    recipe("OData", web).run()
    orders[0]["Modified"] = "2024-02-01T08:00:00Z"
    assert recipe("OData", web).run().table()["Id"].to_list() == [1]
    assert web.requests[-1].query == {"$filter": "Modified ge 2024-01-25T07:00:00Z"}
    assert query("city.db", "SELECT count(*) FROM orders") == [(25,)]
