"""What a seed stands for: a pipeline, the faults that it meets, and how its user tries again."""

import random
from dataclasses import dataclass

SOURCES = ["file", "glob", "http", "database", "api", "incremental"]
TARGETS = ["sqlite", "duckdb", "postgres", "mariadb", "file"]
MODES = ["create", "append", "replace", "upsert", "sync"]
FAULTS = ["kill", "ctrl-c", "full disk", "restart", "dropped download", "damage", "rival"]
STAGES = ["starting", "reading", "cleaning", "loading", "committing", "finishing"]

_RARE_TARGETS = {24: "snowflake", 49: "ckan"}
"""By the seed's remainder in 50, since their servers are slow."""


@dataclass(frozen=True)
class Fault:
    kind: str
    stage: str
    depth: float
    """How far into the stage it strikes, from 0 to 1."""


@dataclass(frozen=True)
class Scenario:
    seed: int
    source: str
    targets: tuple[str, ...]
    mode: str
    faults: tuple[Fault, ...]
    """One for each attempt, from the first."""
    retry: str
    """`rerun` with no id, `resume`, or the `same id` again."""
    before: str
    """What the targets hold: `nothing`, `rows`, or rows with a `column less`."""
    edit: str | None
    """What changes after the first fault: the `lookup`, the `source`, or the targets' `order`."""
    python_step: bool
    server: str
    """The kind of database that a `database` source is in, or that a `restart` strikes."""

    def __str__(self):
        faults = ", ".join(f"{each.kind} while {each.stage}" for each in self.faults)
        return (
            f"{self.source} to {'+'.join(self.targets)} with {self.before}, {self.mode}; {faults}; "
            f"{f'{self.edit} edited; ' if self.edit else ''}{self.retry}"
        )


def scenario_of(seed):
    chance = random.Random(seed)
    # The first fault goes round with the seed, so that any range has each kind in each stage.
    kinds = [FAULTS[seed % len(FAULTS)], *chance.sample(FAULTS, chance.choice([0, 0, 0, 1, 1, 2]))]
    stages = [STAGES[seed // len(FAULTS) % len(STAGES)], *chance.choices(STAGES, k=len(kinds) - 1)]
    source, mode = chance.choice(SOURCES), chance.choice([*MODES, "append"])
    targets = chance.sample(TARGETS, chance.choice([1, 1, 2]))
    server = chance.choice(["postgres", "mariadb"])
    before = chance.choice(["nothing", "rows", "rows", "column less"])
    edit = chance.choice([None, None, "lookup", "source", "source", "order"])
    if "dropped download" in kinds:
        source = chance.choice(["http", "api"])
    if "restart" in kinds and source != "database" and server not in targets:
        targets[0] = server
    if rare := _RARE_TARGETS.get(seed % 50):
        # The emulator never ends a dead client's transaction, as the service does.
        harmless = ["ctrl-c", "damage"] if rare == "snowflake" else ["kill", "ctrl-c", "damage"]
        kinds, stages = [chance.choice(harmless)], [chance.choice(STAGES[3:])]
        targets, before, mode = (
            [rare],
            chance.choice(["nothing", "rows"]),
            MODES[1 + seed // 50 % 4],
        )
    if source == "incremental":
        mode, before = chance.choice(["append", "upsert"]), chance.choice(["nothing", "rows"])
        targets = [each for each in targets if each != "file"] or ["sqlite"]
    if mode == "create":
        before = "nothing"
    retry = chance.choice(["rerun", "rerun", "resume", "same id"])
    if "rival" in kinds and mode in ("create", "append") and source != "incremental":
        retry = "same id"  # without one, two runs are two loads
    faults = tuple(
        Fault(kind, "reading" if kind == "dropped download" else stage, chance.random())
        for kind, stage in zip(kinds, stages, strict=True)
    )
    python_step = chance.random() < 0.3
    return Scenario(
        seed, source, tuple(targets), mode, faults, retry, before, edit, python_step, server
    )
