"""What a trial runs, a pipeline or a replication: its definition, its input and its right results.

Each works in the current folder. An edition of the input is `old`, `first` or `edited`.
"""

from pathlib import Path

from trials import oracle, places, targets
from trials.sources import source_of

_SMALL_BATCHES = """
from clearwell.common import settings
settings.BATCH_BYTES, settings.BATCH_CELLS = {}, 1280
"""
_BATCH_BYTES = {"csv": 1024, "csv by cursor": 1024, "glob": 1024, "http": 1024, "singer": 8192}
"""So that every source gives a few batches."""

_PIPELINE = """
from polars import col
from clearwell import Api, Ckan, Column, Delta, File, Iceberg, IntColumn, Phase, Pipeline, Singer
from clearwell import Endpoint, Table, batch_step, derive, lookup, row_step

@row_step
def twice_by_row(row):
    return {{**row, "twice": 2 * row["amount"] + {fraction}}}

@batch_step
def twice_by_batch(rows):
    return [{{**row, "twice": 2 * row["amount"] + {fraction}}} for row in rows]

twice = derive(twice=col("amount") * 2 + {fraction})
columns = [IntColumn("id"), IntColumn("amount", on_error="drop_row"), Column("code")]
phases = [Phase("clean", columns=columns{cleaning}), Phase("enrich", [{steps}])]
job = Pipeline("job", source={{{sources}}}, phases=phases, target=[{targets}]{options})
"""

_REPLICATION = """
from polars import col
from clearwell import ReplicatedTable, Replication, derive

options = {{"stepped": ReplicatedTable(steps=[derive(twice=col("amount") * 2)]), {options}}}
job = Replication("job", source={source!r}, target={target!r}, table_options=options, cdc={cdc})
"""


class _Job:
    """A subclass has `targets`, and can `write` its definition and `put` its input."""

    def __init__(self, scenario, preamble):
        self.scenario = scenario
        self.preamble = preamble + _SMALL_BATCHES.format(_BATCH_BYTES.get(scenario.source, 4096))
        self.editions = [("first", "first")]
        """Those of the source and the lookup that any attempt may have read."""

    def edit(self):
        if self.scenario.edit == "order":
            self.targets.reverse()
            self.write()
        elif self.scenario.edit:
            edited = ("edited", "first") if self.scenario.edit == "source" else ("first", "edited")
            self.editions.append(edited)
            self.put(*edited)

    def results(self, target):
        """Each thing that the target may hold once a load has landed. The newest come last."""
        old = self.old(target)
        results = [self.loaded(target, old, *edition) for edition in self.editions]
        if target.mode == "history" and self.editions[1:] and not self.has_cursor(target):
            results.append(self.loaded(target, results[0], *self.editions[1]))
        return results

    def require_in_step(self):
        """Check what holds between the targets."""


def job_of(scenario, servers, preamble):
    kinds = {"replication": ReplicationJob, "change capture": ChangeCaptureJob}
    return kinds.get(scenario.source, PipelineJob)(scenario, servers, preamble)


class PipelineJob(_Job):
    def __init__(self, scenario, servers, preamble=""):
        super().__init__(scenario, preamble)
        kinds = {*scenario.targets, *[scenario.server] * scenario.reads_server}
        databases = {
            kind: servers.empty_database(kind, Path.cwd())
            for kind in kinds.intersection(targets.DATABASES)
        }
        self.source = source_of(scenario, servers, databases.get(scenario.server))
        self.targets = [
            targets.target_of(kind, scenario, servers, databases) for kind in scenario.targets
        ]
        self.records = oracle.growing_records if scenario.grows else oracle.records
        self.fraction = 0.5 if scenario.before == "a narrower run" else 0
        self.catches_up = scenario.grows

    def set_up(self, run):
        """Give the targets their old rows. `run` runs the job as it stands."""
        if self.scenario.is_filled_by_hand:
            for target in self.targets:
                target.put([row | {"amount": int(row["amount"])} for row in self._old_rows()])
        elif self.scenario.before != "nothing":
            self.write(is_narrow=bool(self.fraction))
            self.put("old", "old")
            run()
        self.write()
        self.put("first", "first")

    def write(self, is_narrow=False):
        scenario = self.scenario
        # A sync can see that a row step leaves the key alone, but not that a batch step does.
        in_python = "twice_by_row" if scenario.mode in ("sync", "history") else "twice_by_batch"
        steps = [in_python if scenario.python_step else "twice"]
        names_its_tables = scenario.source.startswith(("singer", "endpoints"))
        sources = [f"'{'system' if names_its_tables else 'orders'}': {self.source.code}"]
        if not is_narrow:
            steps.insert(0, "lookup('names', on='code')")
            sources.append("'names': 'names.csv'")
        code = _PIPELINE.format(
            fraction=0 if is_narrow else self.fraction,
            cleaning=", other_columns='drop'" * (scenario.source == "geojson"),
            steps=", ".join(steps),
            sources=", ".join(sources),
            targets=", ".join(target.code for target in self.targets),
            options=", one_transaction=True" * (scenario.shape == "one transaction"),
        )
        Path("job.py").write_text(self.preamble + code)

    def put(self, source, lookup):
        records = self.records(source)
        if self.scenario.shape == "child tables":
            records = [{**record, "items": oracle.items_of(record)} for record in records]
        self.source.put(records)
        names = [{"code": code, "name": name} for code, name in oracle.names(lookup).items()]
        Path("names.csv").write_text(places.as_csv(names))

    def _old_rows(self):
        rows = oracle.cleaned(self.records("old"), None if self.fraction else oracle.names("old"))
        if self.scenario.before == "a column less":
            return [{name: row[name] for name in list(row)[:-1]} for row in rows]
        return rows

    def has_cursor(self, target):
        return self.scenario.grows and self.scenario.source != "singer"

    def old(self, target):
        if self.scenario.before == "nothing":
            return None
        return oracle.after_load(None, target.mode, self._old_rows())

    def loaded(self, target, old, source, lookup):
        records = self.records(source)
        # A tap's state waits for its rejected rows, unless reading again would double the others.
        reads_again = self.scenario.source == "singer" and target.mode != "append"
        taken = len(self.records("old")) if old and self.scenario.grows and not reads_again else 0
        rows = oracle.cleaned(records[taken:], oracle.names(lookup), self.fraction)
        return oracle.after_load(old, target.mode, rows, [record["id"] for record in records])


class ReplicationJob(_Job):
    """Five tables, each copied in another way."""

    MODES = {
        "keyed": "sync",
        "keyless": "replace",
        "log": "append",
        "stepped": "sync",
        "versions": "history",
    }
    catches_up, follows_log = True, False

    def __init__(self, scenario, servers, preamble=""):
        super().__init__(scenario, preamble)
        (kind,), modes = scenario.targets, self.MODES
        self.database = servers.empty_database(scenario.server, Path.cwd(), "app")
        self.options = "'log': ReplicatedTable(cursor='id'), " * ("log" in modes)
        self.options += "'versions': ReplicatedTable(mode='history')"
        if kind == "folder":
            self.url, self.options = "copy/", ""
            self.targets = [targets.Parquet(f"copy/{name}.parquet") for name in modes]
        elif kind in targets.LAKES:
            self.url = f"{kind}://lake"
            self.targets = [targets.Lake(kind, mode, name) for name, mode in modes.items()]
        else:
            copy = servers.empty_database(kind, Path.cwd())
            self.url = copy.url
            self.targets = [targets.Table(kind, modes[name], copy, name, modes) for name in modes]
        self.names = dict(zip(self.targets, modes, strict=True))

    def set_up(self, run):
        self.write()
        lacking = "name" if self.scenario.before == "a narrower run" else None
        types = {
            name: kind for name, kind in places.TYPES.items() if name not in (lacking, "twice")
        }
        for name, mode in self.MODES.items():
            places.create(self.database, name, types, "id" if mode in ("sync", "history") else None)
            if self.follows_log and (self.scenario.server, mode) == ("postgres", "replace"):
                self.database.sql(f"ALTER TABLE {name} REPLICA IDENTITY FULL")
        if self.scenario.before != "nothing":
            self.put("old", "old")
            run()
        for name in self.MODES if lacking else ():
            self.database.sql(f"ALTER TABLE {name} ADD COLUMN name TEXT")
        self.put("first", "first")

    def write(self):
        code = _REPLICATION.format(
            source=self.database.url, target=self.url, options=self.options, cdc=self.follows_log
        )
        Path("job.py").write_text(self.preamble + code)

    def put(self, source, lookup):
        for name in self.MODES:
            rows = self._rows(name, source)
            places.fill(self.database, name, [_without(row, "twice") for row in rows])

    def _rows(self, name, edition):
        """The rows that the copy of a table gets."""
        records = oracle.growing_records if name == "log" else oracle.records
        is_narrow = edition == "old" and self.scenario.before == "a narrower run"
        rows = oracle.cleaned(records(edition), None if is_narrow else oracle.names("first"))
        return rows if name == "stepped" else [_without(row, "twice") for row in rows]

    def has_cursor(self, target):
        return target.mode == "append"

    def old(self, target):
        if self.scenario.before == "nothing":
            return None
        return oracle.after_load(None, target.mode, self._rows(self.names[target], "old"))

    def loaded(self, target, old, source, lookup):
        rows = self._rows(self.names[target], source)
        taken = len(old) if old and self.has_cursor(target) else 0
        return oracle.after_load(old, target.mode, rows[taken:])


class ChangeCaptureJob(ReplicationJob):
    """Four tables that follow the source's log."""

    MODES = {name: mode for name, mode in ReplicationJob.MODES.items() if mode != "append"}
    follows_log = True

    def require_in_step(self):
        """After the first copy, the tables move on together."""
        last, found = None, [target.rows() for target in self.targets]
        while found != last:  # a dead client's COMMIT may be under way
            last, found = found, [target.rows() for target in self.targets]
        are_old = {rows == self.old(each) for each, rows in zip(self.targets, found, strict=True)}
        if self.scenario.before != "nothing" and len(are_old) > 1:
            raise oracle.Wrong("Only some of the tables have had the changes")


def _without(row, column):
    return {name: cell for name, cell in row.items() if name != column}
