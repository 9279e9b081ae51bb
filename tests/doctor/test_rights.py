"""With each right taken away in turn, the doctor's verdict is what a real run then does."""

import re
import secrets
from contextlib import ExitStack

import pytest
from support.change_logs import new_database, run_logging
from support.databases import PASSWORD, on
from support.running import write

from clearwell import File, Pipeline, Query, Replication, RunFailed, Table
from clearwell.doctor.pipelines import check_pipeline

RECEIPTS = "_clearwell_receipts"
ROW_RIGHTS = ("SELECT", "INSERT", "UPDATE", "DELETE")
MODES = {
    "replace": {"mode": "replace"},
    "insert only": {"key": "id", "update": False},
    "sync": {"mode": "sync", "key": "id"},
    "history": {"mode": "history", "key": "id"},
}


class Role:
    """A new user of a database, with no rights."""

    def __init__(self, database):
        self.database, self.name = database, f"user_{secrets.token_hex(4)}"
        self.is_postgres = database.kind == "postgres"
        self.url = database.url.replace("//etl:", f"//{self.name}:")
        self.own = database.url.rpartition("/")[2]
        if self.is_postgres:
            self.sql = self.name
            database.sql(
                f"CREATE ROLE {self.name} LOGIN PASSWORD '{PASSWORD}'",
                f"REVOKE TEMPORARY ON DATABASE {self.own} FROM PUBLIC",
                "REVOKE ALL ON SCHEMA public FROM PUBLIC",
            )
        else:
            self.sql = f"{self.name}@'127.0.0.1'"
            database.sql(f"CREATE USER {self.sql} IDENTIFIED BY '{PASSWORD}'")
            self.grant(f"EXECUTE ON {self.own}.*")  # so that it may connect to the database

    @property
    def general(self):
        """The rights that are on no table."""
        if self.is_postgres:
            return [f"TEMPORARY ON DATABASE {self.own}", "USAGE ON SCHEMA public"]
        return [f"CREATE TEMPORARY TABLES ON {self.own}.*"]

    @property
    def for_new_tables(self):
        if self.is_postgres:
            return [*self.general, "CREATE ON SCHEMA public"]
        rights = (*ROW_RIGHTS, "CREATE", "ALTER", "DROP")
        return [*self.general, *(f"{right} ON {self.own}.*" for right in rights)]

    def on_table(self, table):
        rights = [f"{right} ON {table}" for right in ROW_RIGHTS]
        return [*self.general, *rights, *(f"{right} ON {RECEIPTS}" for right in ROW_RIGHTS[:3])]

    def grant(self, *rights):
        self.database.sql(*(f"GRANT {right} TO {self.sql}" for right in rights))

    def revoke(self, right):
        self.database.sql(f"REVOKE {right} FROM {self.sql}")


def examine(pipeline):
    found = [entry.finding for entry in check_pipeline(pipeline, {}, 60)]
    assert PASSWORD not in str(found)
    return [[each for each in found if each.status == status] for status in ("problem", "warning")]


def succeeds(pipeline):
    try:
        pipeline.run()
    except RunFailed:
        return False
    return True


def follow_advice(database, findings):
    statements = re.findall(r"^    (.*?);", "\n".join(each.message for each in findings), re.M)
    assert statements, findings
    database.sql(*statements)


def loading(url, table="t", **options):
    """Each call brings a row that stays, one that changes and one that replaces another."""
    day = secrets.randbelow(10**6) + 10
    write("in.csv", f"id,name\n1,same\n2,n{day}\n{day},new\n")
    return Pipeline("p", source="in.csv", target=Table(url, table, **options))


@on("postgres", "mysql")
@pytest.mark.parametrize("mode", MODES)
def test_each_right_on_an_existing_table(database, mode):
    loading(database.url, **MODES[mode]).run()
    role = Role(database)
    role.grant(*role.on_table("t"))
    needed = 0
    for right in role.on_table("t"):
        role.revoke(right)
        pipeline = loading(role.url, **MODES[mode])
        before = database.rows("t"), database.rows(RECEIPTS), database.tables()
        problems, _ = examine(pipeline)
        assert (database.rows("t"), database.rows(RECEIPTS), database.tables()) == before
        assert succeeds(pipeline) == (not problems), (right, problems)
        needed += bool(problems)
        follow_advice(database, problems) if problems else role.grant(right)
    assert needed >= 5
    assert succeeds(loading(role.url, **MODES[mode]))


@on("postgres", "mysql", "mysql8")
@pytest.mark.parametrize("mode", ["sync", "history"])
def test_each_right_for_a_new_table(database, mode):
    role = Role(database)
    role.grant(*role.for_new_tables)
    for number, right in enumerate(role.for_new_tables):
        role.revoke(right)
        pipeline, before = loading(role.url, f"t{number}", **MODES[mode]), database.tables()
        problems, warnings = examine(pipeline)
        assert database.tables() == before
        assert succeeds(pipeline) == (not problems), (right, problems)
        if not problems:
            second = loading(role.url, f"t{number}", **MODES[mode])
            assert succeeds(second) == (not warnings), (right, warnings)
        follow_advice(database, problems + warnings) if problems + warnings else role.grant(right)


@on("postgres", "mysql", "mysql8")
def test_all_missing_rights_are_reported_at_once(database):
    loading(database.url, **MODES["sync"]).run()
    role = Role(database)
    role.grant("SELECT ON t", f"SELECT ON {RECEIPTS}")
    pipeline = loading(role.url, **MODES["sync"])
    problems, _ = examine(pipeline)
    assert len(problems) >= 6
    follow_advice(database, problems)
    assert succeeds(pipeline)


@on("postgres", "mysql")
def test_a_new_column_needs_the_right_to_alter(database):
    loading(database.url, key="id").run()
    role = Role(database)
    role.grant(*role.on_table("t"))
    pipeline = loading(role.url, key="id")
    problems, (warning,) = examine(pipeline)
    assert not problems
    assert "may not alter" in warning.message
    write("in.csv", "id,name,city\n1,a,Oslo\n")
    problems, _ = examine(pipeline)
    assert "lacks the input's 'city'" in problems[0].message
    assert not succeeds(pipeline)
    follow_advice(database, problems)
    assert succeeds(pipeline)


@on("postgres", "mysql")
@pytest.mark.parametrize("columns", ["id", "id, name"])
def test_rights_on_single_columns_count(database, columns):
    database.sql("CREATE TABLE t (id VARCHAR(9), name TEXT, note TEXT)")
    loading(database.url, mode="append").run()
    role = Role(database)
    role.grant(*(right for right in role.on_table("t") if right != "INSERT ON t"))
    role.grant(f"INSERT ({columns}) ON t")
    pipeline = loading(role.url, mode="append")
    assert (not examine(pipeline)[0]) == succeeds(pipeline) == ("name" in columns)


@pytest.mark.parametrize("column", ["id SERIAL", "id INT, n SERIAL"])
def test_a_sequence_needs_a_right_too(postgres, column):
    postgres.sql(f"CREATE TABLE t ({column}, name TEXT)")
    loading(postgres.url, mode="append").run()
    role = Role(postgres)
    role.grant(*role.on_table("t"))
    pipeline = loading(role.url, mode="append")
    problems, _ = examine(pipeline)
    assert not succeeds(pipeline)
    follow_advice(postgres, problems)
    assert succeeds(pipeline)


def test_a_read_only_database(postgres):
    postgres.sql(f"ALTER DATABASE {Role(postgres).own} SET default_transaction_read_only = on")
    assert [each.code for each in examine(loading(postgres.url))[0]] == ["read_only"]
    assert not succeeds(loading(postgres.url))


def test_no_trigger_fires(postgres):
    postgres.sql(
        "CREATE TABLE t (id INT, name TEXT)",
        "CREATE SEQUENCE calls",
        "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS "
        "$$ BEGIN PERFORM nextval('calls'); RETURN NULL; END $$",
        "CREATE TRIGGER g AFTER INSERT OR UPDATE OR DELETE ON t EXECUTE FUNCTION f()",
    )
    assert examine(loading(postgres.url, **MODES["sync"])) == [[], []]
    assert postgres.sql("SELECT is_called FROM calls") == [(False,)]


@on("postgres", "mysql")
@pytest.mark.parametrize(
    "read", [lambda url: Table(url, "t"), lambda url: Query(url, "SELECT * FROM t")]
)
def test_a_source_needs_select(database, read):
    database.sql("CREATE TABLE t (id INT)", "INSERT INTO t VALUES (1)")
    role = Role(database)
    role.grant(*role.general, "INSERT ON t")
    pipeline = Pipeline("p", source=read(role.url), target=File("out.csv"))
    assert examine(pipeline)[0]
    assert not succeeds(pipeline)
    role.grant("SELECT ON t")
    assert not examine(pipeline)[0]
    assert succeeds(pipeline)


def test_a_query_that_cannot_be_a_subquery_passes(mysql):
    assert not examine(Pipeline("p", source=Query(mysql.url, "SHOW TABLES")))[0]


@on("postgres", "mysql")
def test_a_wrong_password(database):
    pipeline = loading(database.url.replace(PASSWORD, "not-the-password"))
    (problem,) = examine(pipeline)[0]
    assert "not-the-password" not in problem.message


def test_each_table_of_a_replication_is_checked(postgres):
    postgres.sql(*(f"CREATE TABLE {name} (id INT PRIMARY KEY)" for name in "abc"))
    role = Role(postgres)
    role.grant(*role.general, "SELECT ON b")
    copy = Replication(source=role.url, target="sqlite:///copy.db")
    problems, _ = examine(copy)
    assert len(problems) == 2
    assert not succeeds(copy)
    follow_advice(postgres, problems)
    assert not examine(copy)[0]
    assert succeeds(copy)


@on("postgres", "mysql")
def test_a_server_without_a_change_log(database):
    database.sql("CREATE TABLE t (id INT PRIMARY KEY)")
    (problem,) = examine(Replication(source=database.url, target="sqlite:///c.db", cdc=True))[0]
    assert re.search("wal_level = logical|Set log_bin", problem.message)


@pytest.mark.parametrize("kind", ["postgres", "mariadb", "mysql8"])
def test_the_rights_of_a_change_log(kind, tmp_path):
    with ExitStack() as stack:
        source = new_database(kind, stack.enter_context(run_logging(kind)))
        source.sql("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
        role = Role(source)
        role.grant(*role.general, "SELECT ON t")
        copy = Replication(source=role.url, target="sqlite:///copy.db", cdc=True)
        problems, _ = examine(copy)
        assert not list(tmp_path.iterdir())
        assert not succeeds(copy)
        follow_advice(source, problems)
        assert not examine(copy)[0]
        if kind == "postgres":
            assert source.sql("SELECT * FROM pg_replication_slots") == []
        assert succeeds(copy)
        assert not examine(copy)[0]
        if kind == "postgres":
            source.sql("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots")
        else:
            source.sql(f"RESET {'MASTER' if kind == 'mariadb' else 'BINARY LOGS AND GTIDS'} TO 7")
        assert [each.code for each in examine(copy)[0]] == ["log_lost"]
        assert not succeeds(copy)
