"""The kinds of source. Each has the `code` that names it in a pipeline, and can `put` records.

All their files are in the current folder.
"""

import json
import shutil
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from support.lakes import DeltaLake, IcebergLake
from support.manual import ROOT
from support.remote import Reply
from trials import places

_PAGE = 60
_EXAMPLES = ROOT / "examples" / "connectors"


def third_party(package, name):
    """Copy an example's connector beside the pipeline, and give the code that names its class."""
    shutil.copy(_EXAMPLES / f"clearwell-{package}" / f"clearwell_{package}.py", ".")
    return f"__import__('clearwell_{package}').{name}"


def source_of(scenario, servers, database):
    kind = scenario.source.removesuffix(" by cursor")
    options = ", cursor='id'" * (kind != scenario.source)
    if kind in _TEXTS:
        return TextFile(kind, options)
    return {
        "glob": Glob,
        "partitions": Partitions,
        "http": lambda: Download(servers.web),
        "api": lambda: Api(servers.web, options),
        "endpoints": lambda: Endpoints(servers.web, options),
        "database": lambda: Database(database, database.url, options),
        "sqlalchemy": lambda: Database(database, _for_sqlalchemy(database.url), options),
        "delta": lambda: Lake(DeltaLake("incoming"), "Delta('lake/incoming'", options),
        "iceberg": lambda: Lake(IcebergLake("incoming"), "Iceberg('lake', 'incoming'", options),
        "singer": Tap,
        "inbox": Inbox,
    }[kind]()


def _for_sqlalchemy(url):
    scheme, _, rest = url.partition(":")
    return f"sqlalchemy+{scheme}+{'pymysql' if scheme == 'mysql' else 'psycopg'}:{rest}"


def _json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def _xml(records):
    order = '<order id="{id}"><amount>{amount}</amount><code>{code}</code></order>\n'
    return f"<orders>\n{''.join(map(order.format_map, records))}</orders>\n"


def _html(records):
    row = "<tr><td>{id}</td><td>{amount}</td><td>{code}</td></tr>\n"
    header = "<tr><th>id</th><th>amount</th><th>code</th></tr>\n"
    return f"<html><table>{header}{''.join(map(row.format_map, records))}</table></html>\n"


def _geojson(records):
    features = [{"type": "Feature", "geometry": None, "properties": each} for each in records]
    return json.dumps({"type": "FeatureCollection", "features": features}, indent=0)


def _fixed_width(records):
    header = {name: name for name in records[0]}
    return "".join(map("{id:<5}{amount:<8}{code:<4}\n".format_map, [header, *records]))


_TEXTS = {
    "csv": places.as_csv,
    "jsonl": _json_lines,
    "xml": _xml,
    "html": _html,
    "geojson": _geojson,
    "fwf": _fixed_width,
}


class TextFile:
    def __init__(self, ending, options):
        self.path, self.as_text = Path(f"orders.{ending}"), _TEXTS[ending]
        self.code = f"File('{self.path}'{options}{', widths=[5, 8, 4]' * (ending == 'fwf')})"

    def put(self, records):
        self.path.write_text(self.as_text(records))


class Glob:
    code = "'part-*.csv'"

    def put(self, records):
        for start in range(0, len(records), 100):
            Path(f"part-{start:03}.csv").write_text(places.as_csv(records[start : start + 100]))


class Partitions:
    code = "'incoming'"

    def put(self, records):
        shutil.rmtree("incoming", ignore_errors=True)
        rows = pa.Table.from_pylist(records)
        pq.write_to_dataset(rows, "incoming", ["code"], basename_template="{i}.parquet")


class Database:
    def __init__(self, database, url, options):
        self.database, self.code = database, f"Table({url!r}, 'incoming'{options})"
        places.create(database, "incoming", {"id": "BIGINT", "amount": "TEXT", "code": "TEXT"})

    def put(self, records):
        places.fill(self.database, "incoming", records)


class Lake:
    def __init__(self, table, call, options):
        self.table, self.code, self.records = table, f"{call}{options})", []

    def put(self, records):
        if records[: len(self.records)] != self.records:
            self.table.table().delete()
            self.records = []
        if new := records[len(self.records) :]:
            self.table.add(new)
        self.records = records


class Inbox:
    """The example of a queue, which moves each file away once it is told that the rows landed."""

    def __init__(self):
        self.code, self.sent = f"{third_party('inbox', 'Inbox')}('inbox://inbox')", 0
        Path("inbox").mkdir()

    def put(self, records):
        for start in range(self.sent, len(records), 100):
            Path(f"inbox/{start:03}.jsonl").write_text(_json_lines(records[start : start + 100]))
        self.sent = len(records)


class Download:
    """A file on a web server."""

    def __init__(self, web):
        self.code = repr(web.serve("/orders.csv", self._answer))
        self.drop(0)

    def put(self, records):
        self.records = records

    def drop(self, times, at=0):
        """Cut the next so many answers short, at a share of their length."""
        self.drops, self.cut_at, self.has_dropped = times, at, False

    def _answer(self, request):
        return self._perhaps_cut(places.as_csv(self.records), {})

    def _perhaps_cut(self, body, headers):
        if self.drops <= 0:
            return Reply(body, headers=headers)
        self.drops, self.has_dropped = self.drops - 1, True
        return Reply(body[: int(self.cut_at * len(body))], headers=headers, length=len(body))


class Api(Download):
    """Pages that link to each other. Under a cursor, it leaves out the old records itself."""

    def __init__(self, web, options):
        options += ", since_param='since'" * bool(options)
        self.code = f"Api({web.serve('/orders', self._answer)!r}{options})"
        self.drop(0)

    def _answer(self, request):
        start, since = (int(request.query.get(name, 0)) for name in ("start", "since"))
        records = [each for each in self.records if each["id"] >= since]
        headers = {"Content-Type": "application/json"}
        if start + _PAGE < len(records):
            headers["Link"] = f'</orders?since={since}&start={start + _PAGE}>; rel="next"'
        body = json.dumps(records[start : start + _PAGE])
        is_reached = start + _PAGE > self.cut_at * len(records)
        return self._perhaps_cut(body, headers) if is_reached else Reply(body, headers=headers)


class Endpoints(Api):
    """As `Api`, but each order's items are fetched by a call of their own."""

    def __init__(self, web, options):
        super().__init__(web, options)
        web.serve("/items", lambda request: self.items[int(request.query["order"])])
        options += ", since_param='since'" * bool(options)
        orders, items = f"Endpoint('orders', key='id'{options})", "'items?order={orders.id}'"
        self.code = f"Api({web.url!r}, endpoints={{'orders': {orders}, 'items': {items}}})"

    def put(self, records):
        self.items = {record["id"]: record.pop("items") for record in records}
        self.records = records


# As real taps do, it sends the record on its bookmark again, and its state on the way.
_TAP = """
import json, os, sys
properties = {"id": {"type": "integer"}, "amount": {"type": "string"}, "code": {"type": "string"}}
records = json.load(open("system.json"))
if "items" in records[0]:
    properties["items"] = {"type": "array"}
stream = {"stream": "orders", "schema": {"properties": properties}}
if "--discover" in sys.argv:
    sys.exit(print(json.dumps({"streams": [{**stream, "replication_key": "id"}]})))
state = json.load(open(sys.argv[sys.argv.index("--state") + 1])) if "--state" in sys.argv else {}
messages = [{"type": "SCHEMA", **stream, "key_properties": []}]
for record in records[state.get("bookmarks", {}).get("orders", {}).get("id", 0) :]:
    messages.append({"type": "RECORD", "stream": "orders", "record": record})
    if record["id"] % 25 == 0 or record is records[-1]:
        messages.append({"type": "STATE", "value": {"bookmarks": {"orders": {"id": record["id"]}}}})
text = "".join(json.dumps(message) + "\\n" for message in messages)
if os.path.exists("cut"):
    print(text[: int(float(open("cut").read()) * len(text))], end="", flush=True)
    os.rename("cut", "was cut")
    os.kill(os.getpid(), 9)
print(text, end="")
"""


class Tap:
    code = f"Singer([{sys.executable!r}, '-S', 'tap_orders.py'])"

    def __init__(self):
        Path("tap_orders.py").write_text(_TAP)

    def put(self, records):
        Path("system.json").write_text(json.dumps(records))

    def drop(self, times, at=0):
        """Have the tap die once, when it has sent a share of its messages."""
        Path("was cut").unlink(missing_ok=True)
        Path("cut").write_text(str(at)) if times else Path("cut").unlink(missing_ok=True)

    @property
    def has_dropped(self):
        return Path("was cut").exists()
