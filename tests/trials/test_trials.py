"""A few of the seeded fault trials, and proof that they can find a fault."""

from pathlib import Path

import pytest
from trials import process
from trials.oracle import Wrong
from trials.places import Servers
from trials.scenario import FAULTS, MODES, STAGES, TARGETS, Fault, Scenario, scenario_of
from trials.trial import Trial

import clearwell

QUICK = [22, 114, 179, 206, 223, 278, 296, 309, 336]


@pytest.fixture(scope="module")
def servers():
    with Servers() as started:
        yield started


@pytest.mark.parametrize("seed", QUICK)
def test_a_trial_ends_with_the_right_rows(seed, servers, tmp_path):
    trial = Trial(scenario_of(seed), tmp_path, servers)
    try:
        result = trial.run()
    finally:
        print(trial.scenario, *trial.result.log, sep="\n")  # noqa: T201
    assert result.struck or trial.scenario.faults[0].stage in STAGES[-2:]  # it may end first
    assert not result.refused


def test_each_stage_begins_at_a_function_that_exists():
    """If one were renamed, the faults of its stage would never strike."""
    package = Path(clearwell.__file__).parent
    for file, function, _ in [process.LAST_CALL, *(start for start, _ in process._STAGES.values())]:
        sources = (path.read_text() for path in package.glob(f"engine/**/{file}"))
        assert any(f"def {function}(" in source for source in sources), function


def test_those_trials_have_every_fault_stage_target_and_mode():
    scenarios = list(map(scenario_of, QUICK))
    assert {kind for each in scenarios for kind in each.targets} >= set(TARGETS)
    assert {each.mode for each in scenarios} >= set(MODES)
    firsts = [each.faults[0] for each in scenarios]
    assert {each.kind for each in firsts} == set(FAULTS)
    assert {each.stage for each in firsts} == set(STAGES)


# Each of these takes a safeguard out of the product, and has the process die where that matters.
PREAMBLE = """
import contextlib, os, pathlib, secrets, sys
from clearwell.connectors.sql import changes, loader, receipts, session
from clearwell.engine.loading import precommit_checks

def dying_once_after(function):
    def dying(*arguments, **options):
        result = function(*arguments, **options)
        if not pathlib.Path("died").exists() and "old" not in sys.argv:
            pathlib.Path("died").touch()
            os.kill(os.getpid(), 9)
        return result
    return dying
"""
NO_RECEIPTS = """
receipts.Receipts.relevant_to = lambda *_: []
receipts.Receipts.id_of = lambda *_: secrets.token_hex(16)
session.SqlSession.commit = dying_once_after(session.SqlSession.commit)
"""
NO_TRANSACTION = """
loader.Loader.transaction = lambda *_, **__: contextlib.nullcontext()
changes.Changes.delete = dying_once_after(changes.Changes.delete)
"""
NO_SPARING = """
precommit_checks.protected_keys = lambda *_: precommit_checks.ProtectedKeys()
"""
NO_SHARED_TRANSACTION = """
loader.Loader.transaction = lambda *_, **__: contextlib.nullcontext()
session.SqlSession.apply = dying_once_after(session.SqlSession.apply)
"""


@pytest.mark.parametrize(
    ("sabotage", "mode", "shape", "finding"),
    [
        (NO_RECEIPTS, "append", "", "at the end, it has 664 rows"),
        (NO_TRANSACTION, "replace", "", "after kill, it has 0 rows"),
        (NO_SPARING, "sync", "", "it has 282 rows"),
        (NO_SPARING, "history", "", r"Surplus: .*'id': '51'.*'closed'"),
        (NO_SHARED_TRANSACTION, "upsert", "child tables", "For its parents' children"),
        (NO_SHARED_TRANSACTION, "upsert", "one transaction", "In the twin table"),
    ],
    ids=["doubled rows", "half a load", "lost rows", "closed versions", "orphans", "one of two"],
)
def test_the_oracle_finds_a_broken_promise(sabotage, mode, shape, finding, servers, tmp_path):
    before = "an earlier run" if shape or mode == "history" else "rows"
    faults = (Fault("kill", "finishing", 0.0),)
    scenario = Scenario(0, "jsonl", ("sqlite",), mode, before, None, "", shape, faults=faults)
    with pytest.raises(Wrong, match=finding):
        Trial(scenario, tmp_path, servers, preamble=PREAMBLE + sabotage).run()


def test_the_oracle_finds_half_a_batch_of_changes(servers, tmp_path):
    job = ("change capture", ("sqlite",), "", "an earlier run", None, "postgres")
    scenario = Scenario(0, *job, faults=(Fault("kill", "finishing", 0.0),))
    with pytest.raises(Wrong, match="Only some of the tables"):
        Trial(scenario, tmp_path, servers, preamble=PREAMBLE + NO_SHARED_TRANSACTION).run()
