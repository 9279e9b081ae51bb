"""A cancel at the moment of commit, on real servers: the run's page says what the table has."""

from pathlib import Path

import pytest
from support.databases import on
from support.running import write
from support.serving import until

_PIPELINE = """
import time
from pathlib import Path
from clearwell import Pipeline, Table

def wait_for_the_cancel():
    if not Path("{name}.reached").exists():
        Path("{name}.reached").touch()
        time.sleep(60)

class Held(Table):
    def open(self, request):
        session = super().open(request)
        commit = session.commit

        def held(receipt):
            if "{moment}" == "before":
                wait_for_the_cancel()
            commit(receipt)
            if "{moment}" == "after":
                wait_for_the_cancel()

        session.commit = held
        return session

job = Pipeline("{name}", source=[{{"n": 1}}, {{"n": 2}}], target=Held({url!r}, "t", mode="append"))
"""


def start(app, database, moment):
    name = f"{database.kind}_{moment}"
    write(f"{name}.py", _PIPELINE.format(name=name, moment=moment, url=database.url))
    return app.start(name), Path(f"{name}.reached")


@on("postgres", "mysql")
@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_cancel_just_before_or_after_the_commit(app, database, moment):
    number, reached = start(app, database, moment)
    until(reached.exists)
    app.post(f"/api/pipeline_runs/{number}/cancel")
    if moment == "before":
        app.ended(number, "cancelled")
        assert "may have" not in app.page(f"/runs/{number}")
        assert database.rows("t") == []
        app.post(f"/api/pipeline_runs/{number}/retry")
    app.ended(number)
    assert database.rows("t") == [(1,), (2,)]


def test_a_cancel_while_postgresql_is_inside_the_commit(app, postgres):
    postgres.sql(
        "CREATE TABLE t (n bigint)",
        # PostgreSQL signals a cancel to the backend and then to its group, so it can strike twice.
        """CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        BEGIN PERFORM pg_sleep(2); EXCEPTION WHEN query_canceled THEN PERFORM pg_sleep(2); END;
        RETURN NULL;
        EXCEPTION WHEN query_canceled THEN PERFORM pg_sleep(2); RETURN NULL; END $$""",
        """CREATE CONSTRAINT TRIGGER slow AFTER INSERT ON t INITIALLY DEFERRED
        FOR EACH ROW WHEN (NEW.n = 1) EXECUTE FUNCTION slow()""",
    )
    number, _ = start(app, postgres, "during")
    sleeping = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    until(lambda: postgres.sql(sleeping))
    app.post(f"/api/pipeline_runs/{number}/cancel")
    app.ended(number)
    assert postgres.rows("t") == [(1,), (2,)]
