"""What a seed stands for: a job, the faults that it meets, and how its user tries again."""

import random
from dataclasses import dataclass, replace

WHOLE_SOURCES = ["csv", "glob", "http", "database", "api", "sqlalchemy", "delta", "iceberg"]
WHOLE_SOURCES += ["jsonl", "xml", "html", "geojson", "fwf", "partitions"]
GROWING_SOURCES = [
    f"{kind} by cursor" for kind in ("csv", "api", "database", "sqlalchemy", "delta")
]
GROWING_SOURCES += ["singer", "inbox"]
SERVERS = ["postgres", "mariadb"]
DATABASES = ["sqlite", "duckdb", *SERVERS]
LAKES = ["delta", "iceberg"]
FILES = ["file", "partitions"]
TARGETS = [*DATABASES, *LAKES, *FILES, "jsonstore"]
MODES = ["create", "append", "replace", "upsert", "sync", "history", "replace groups"]
FAULTS = ["kill", "ctrl-c", "full disk", "restart", "dropped download", "damage", "rival"]
STAGES = ["starting", "reading", "cleaning", "loading", "committing", "finishing"]

_RARE_TARGETS = {24: "snowflake", 49: "ckan"}
"""By the seed's remainder in 50, since their servers are slow."""
_ENDPOINTS = ["endpoints", "endpoints by cursor"]
_DOWNLOADS = ["http", "api", "api by cursor", "singer", *_ENDPOINTS]
_NESTED_SOURCES = ["jsonl", "api", "api by cursor", "singer", "inbox", *_ENDPOINTS]
_BY_HAND = ["rows", "a column less"]
_BY_A_RUN = ["an earlier run", "a narrower run"]


@dataclass(frozen=True)
class Fault:
    kind: str
    stage: str
    depth: float
    """How far into the stage it strikes, from 0 to 1."""
    load: int = 0
    """In which of the run's loads it strikes, if its stage is part of a load."""


@dataclass(frozen=True)
class Scenario:
    seed: int
    source: str
    """A kind of source, `replication` or `change capture`."""
    targets: tuple[str, ...]
    mode: str
    before: str
    """What the targets hold: `nothing`, a user's table with `rows` or with `a column less`, or what
    `an earlier run` has loaded. `a narrower run` left a column less, and a narrower type."""
    edit: str | None
    """What changes after the first fault: the `lookup`, the `source`, or the targets' `order`."""
    server: str
    """The kind of database that a source is in, or that a `restart` strikes."""
    shape: str = ""
    """Whether a database gets `child tables`, or two tables in `one transaction`."""
    python_step: bool = False
    faults: tuple[Fault, ...] = ()
    """One for each attempt, from the first."""
    retry: str = "rerun"
    """`rerun` with no id, `resume`, or the `same id` again."""

    @property
    def grows(self):
        return _grows(self.source)

    @property
    def reads_server(self):
        return self.source.startswith(("database", "sqlalchemy", "replication", "change capture"))

    @property
    def is_filled_by_hand(self):
        return self.before in _BY_HAND

    def __str__(self):
        faults = ", ".join(f"{each.kind} while {each.stage}" for each in self.faults)
        return (
            f"{self.source} to {'+'.join(self.targets)} with {self.before}, "
            f"{', '.join(filter(None, [self.mode, self.shape]))}; {faults}; "
            f"{f'{self.edit} edited; ' if self.edit else ''}{self.retry}"
        )


def _grows(source):
    return source in GROWING_SOURCES or source.endswith("by cursor")


def needs_slow_server(seed):
    return seed % 50 in _RARE_TARGETS


def scenario_of(seed):
    chance = random.Random(seed)
    # The first fault goes round with the seed, so that any range has each kind in each stage.
    kinds = [FAULTS[seed % len(FAULTS)], *chance.sample(FAULTS, chance.choice([0, 0, 0, 1, 1, 2]))]
    stages = [STAGES[seed // len(FAULTS) % len(STAGES)], *chance.choices(STAGES, k=len(kinds) - 1)]
    if needs_slow_server(seed):
        job = _into_slow_server(seed, chance)
        # The emulator never ends a dead client's transaction, as the service does.
        harmless = ["ctrl-c", "damage", *["kill"] * (job.targets == ("ckan",))]
        kinds, stages = [chance.choice(harmless)], [chance.choice(STAGES[3:])]
    elif "dropped download" not in kinds and chance.random() < 0.25:
        job = chance.choice([_replication, _change_capture])(seed, chance, kinds)
    else:
        job = _pipeline(seed, chance, kinds)
    retry = chance.choice(["rerun", "rerun", "resume", "same id"])
    if "rival" in kinds and job.mode in ("create", "append") and not job.grows:
        retry = "same id"  # without one, two runs are two loads
    is_first_copy = (job.source, job.before) == ("change capture", "nothing")
    loads = 5 if job.source == "replication" else 4 if is_first_copy else len(job.targets)
    faults = tuple(
        Fault(
            kind,
            "reading" if kind == "dropped download" else stage,
            chance.random(),
            0 if number else chance.randrange(loads),  # a retry may have fewer loads left
        )
        for number, (kind, stage) in enumerate(zip(kinds, stages, strict=True))
    )
    return replace(job, faults=faults, retry=retry)


def _into_slow_server(seed, chance):
    source, target = chance.choice(WHOLE_SOURCES), _RARE_TARGETS[seed % 50]
    before, edit = chance.choice(["nothing", "rows"]), chance.choice([None, "lookup", "source"])
    mode = MODES[1 + seed // 50 % 4]
    return Scenario(seed, source, (target,), mode, before, edit, chance.choice(SERVERS))


def _replication(seed, chance, faults):
    server = chance.choice(SERVERS if "restart" in faults else [*SERVERS, "sqlite"])
    target = chance.choice([*DATABASES, *LAKES, "folder"])
    before, edit = chance.choice(["nothing", *_BY_A_RUN]), chance.choice([None, "source"])
    return Scenario(seed, "replication", (target,), "five modes", before, edit, server)


def _change_capture(seed, chance, faults):
    server, target = chance.choice(SERVERS), chance.choice(DATABASES)
    before, edit = chance.choice(["nothing", *_BY_A_RUN * 2]), chance.choice([None, "source"])
    return Scenario(seed, "change capture", (target,), "three modes", before, edit, server)


def _pipeline(seed, chance, faults):
    shape = chance.choice(["child tables", "one transaction", *[""] * 8])
    sources = _NESTED_SOURCES if shape == "child tables" else WHOLE_SOURCES + GROWING_SOURCES
    if "dropped download" in faults:
        sources = [each for each in sources if each in _DOWNLOADS]
    source, server = chance.choice(sources), chance.choice(SERVERS)
    grows = _grows(source)
    modes = ["append", "append", "upsert", "history"] if grows else [*MODES, "append"]
    mode = chance.choice([each for each in modes if not shape or each in MODES[:5]])
    if (shape, mode, grows) == ("child tables", "append", False):
        mode = "upsert"  # the table has a key, and the input repeats some of its old rows
    kinds = DATABASES if shape else TARGETS
    unfit = FILES * grows + ["jsonstore"] * (mode not in MODES[:5])
    count = 1 if shape == "one transaction" else chance.choice([1, 1, 2])
    targets = chance.sample([each for each in kinds if each not in unfit], count)
    # Only a run can leave a cursor, a history or a record of child tables.
    needs_run = grows or mode == "history" or shape == "child tables"
    before = chance.choice(["nothing", *_BY_A_RUN, *([] if needs_run else ["rows", *_BY_HAND])])
    edit = chance.choice([None, None, "lookup", "source", "source", "order"])
    if source == "singer":  # it sends its last record again, which must be the same row
        edit = "source" if edit == "lookup" else edit
        before = "an earlier run" if before == "a narrower run" else before
    job = Scenario(
        seed,
        source,
        tuple(targets),
        mode,
        "nothing" if mode == "create" else before,
        edit,
        server,
        shape,
        python_step=chance.random() < 0.3,
    )
    if "restart" in faults and not job.reads_server and server not in targets:
        return replace(job, targets=(server, *targets[1:]))
    return job
