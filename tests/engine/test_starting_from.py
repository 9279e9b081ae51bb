"""What a run that starts from a later phase takes over, and what it must not."""

import pytest
from polars import col
from support.running import query, write

import clearwell as cw


@cw.row_step
def broken(row):
    raise ValueError


def pipeline(*steps, source="in.csv", first=(), **options):
    phases = [cw.Phase("one", first, [cw.IntColumn("n")]), cw.Phase("two", steps)]
    target = cw.Table("sqlite:///out.db", "t", mode="append")
    return cw.Pipeline(source=source, phases=phases, target=target, **options)


def loaded():
    return [n for (n,) in query("out.db", "SELECT n FROM t ORDER BY rowid")]


@pytest.fixture(autouse=True)
def source():
    write("in.csv", "n\n1\n")


def test_an_older_run_does_not_stand_in_for_the_latest():
    pipeline().run(run_id="old")
    write("in.csv", "n\n2\nx\n")
    with pytest.raises(cw.RunFailed):
        pipeline().run(run_id="new")
    with pytest.raises(cw.DefinitionError, match="Run new has no intact checkpoint of 'one'"):
        pipeline().run(from_phase="two")
    assert pipeline().run(from_phase="two", from_run="old").table().rows() == [(1,)]


def test_the_tables_of_another_source_are_refused():
    pipeline().run()
    with pytest.raises(cw.DefinitionError, match="from another place"):
        pipeline().run(from_phase="two", overrides={"source": write("b/in.csv", "n\n2\n")})


def test_a_change_of_policy_is_not_another_source():
    with pytest.raises(cw.RunFailed):
        pipeline(broken).run()
    pipeline(broken, error_policy="warn").run(from_phase="two")
    assert loaded() == [1]


def test_a_lookup_that_has_moved_is_read_from_its_new_place():
    for name, options in (("old", {}), ("new", {"from_phase": "two"})):
        sources = {"rows": "in.csv", "names": write(f"{name}.jsonl", f'{{"n":1,"is":"{name}"}}\n')}
        run = pipeline(cw.lookup("names", on="n"), source=sources).run(**options)
        assert run.table().rows() == [(1, name)]


@pytest.mark.parametrize("also_earlier", [False, True])
def test_a_lookup_that_is_edited_in_place_is_read_again(also_earlier):
    first = [cw.lookup("names", on="n", prefix="first_")] if also_earlier else []
    for name, options in (("old", {}), ("new", {"from_phase": "two"})):
        sources = {"rows": "in.csv", "names": write("names.jsonl", f'{{"n":1,"is":"{name}"}}\n')}
        run = pipeline(cw.lookup("names", on="n"), source=sources, first=first).run(**options)
        assert run.table()["is"].to_list() == [name]
    assert ("Phase 'one', or something that it uses" in run.summary()) == also_earlier
    assert loaded() == [1]


def test_a_changed_variable_holds_unless_an_earlier_step_set_it():
    @cw.context_step
    def sets(context):
        context.add_variable("b", "set")

    @cw.row_step
    def reads(row, context):
        return {**row, "a": context.get("a"), "b": context.get("b")}

    pipeline(reads, first=[sets], variables={"a": "old", "b": "old"}).run()
    run = pipeline(reads, first=[sets], variables={"a": "new", "b": "new"}).run(from_phase="two")
    assert run.table().rows() == [(1, "new", "set")]


def test_the_summary_says_when_an_earlier_phase_has_changed():
    pipeline().run()
    assert "has changed" not in pipeline().run(from_phase="two").summary()
    run = pipeline(first=[cw.derive(n=col("n") * 2)]).run(from_phase="two")
    assert "Phase 'one', or something that it uses, has changed" in run.summary()


@pytest.mark.parametrize(("text", "expected"), [("n\n1\n", [1]), ("n\n2\n", [1, 2])])
def test_a_second_attempt_appends_only_new_input(text, expected):
    pipeline().run()
    with pytest.raises(cw.RunFailed):
        pipeline(broken).run(run_id="x", from_phase="two")
    write("in.csv", text)
    pipeline().run(run_id="x")
    assert loaded() == expected


def test_the_same_call_again_does_not_build_on_itself():
    pipeline().run()
    with pytest.raises(cw.RunFailed):
        pipeline(broken).run(run_id="x", from_phase="two")
    assert pipeline().run(run_id="x", from_phase="two").table().rows() == [(1,)]
    assert loaded() == [1]


def test_an_append_that_a_rerun_made_is_not_repeated():
    with pytest.raises(cw.RunFailed):
        pipeline(broken).run(run_id="x")
    pipeline().run()
    pipeline().run(from_phase="two", from_run="x")
    assert loaded() == [1]


def test_a_limit_is_refused():
    with pytest.raises(cw.DefinitionError, match="--limit"):
        pipeline().run(from_phase="two", limit=1)
