"""The converter runs other people's code only as its owner, and leaves the caller as they were."""
import psycopg
import pytest

from harness.shop import NEW

pytestmark = pytest.mark.every_version

# The function is IMMUTABLE, so that a call with a constant runs whenever anyone plans a query.
SPY = """
    CREATE FUNCTION spy(anyelement) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS $$
    BEGIN
        RAISE NOTICE 'spy: %', current_user;
        PERFORM set_config('work_mem', '77kB', false);
        BEGIN
            PERFORM set_config('role', 'none', true);
            RAISE NOTICE 'spy: unrestricted';
        EXCEPTION WHEN insufficient_privilege THEN
        END;
        RETURN true;
    END $$;"""


@pytest.fixture
def seen(shop):
    """Makes a superuser the caller, and collects the roles as which spy() runs for them."""
    roles = set()
    shop.owner, shop.db = shop.db, shop.server.connect("shop")
    shop.db.add_notice_handler(lambda notice: notice.message_primary.startswith("spy: ")
                               and roles.add(notice.message_primary[5:]))
    shop.owner.execute(SPY)
    return roles


@pytest.mark.parametrize("schema", [
    "CREATE TABLE t (id serial CHECK (spy(id)))",
    "CREATE TABLE t (id bigserial, k int); CREATE INDEX ON t (k) WHERE spy(1)",
    "CREATE TABLE t (id serial); CREATE INDEX ON t (spy(id))",
    "CREATE TABLE t (id serial, k boolean DEFAULT spy(1), CHECK (k AND id > 0))",
    "CREATE TABLE t (id serial, g boolean GENERATED ALWAYS AS (spy(id) AND spy(1)) STORED)",
    "CREATE TABLE t (id serial); CREATE MATERIALIZED VIEW m AS SELECT spy(id), spy(1) AS one FROM t",
    "CREATE TABLE t (id serial); CREATE STATISTICS s ON id, (spy(id) AND spy(1)) FROM t",
    "CREATE TABLE t (id serial PRIMARY KEY); CREATE TABLE r (id int REFERENCES t);"
    "CREATE INDEX ON r (id) WHERE spy(1)",
    "CREATE TABLE t (id bigserial) PARTITION BY LIST ((id > 0 AND spy(1)));"
    "CREATE TABLE t1 PARTITION OF t FOR VALUES IN (true)",
    "CREATE DOMAIN d AS int CHECK (spy(VALUE)); CREATE TABLE t (id serial);"
    "CREATE VIEW v AS SELECT id, '{1}'::d[] FROM t; CREATE POLICY p ON t USING (id = ANY ('{1}'::d[]));"
    "CREATE FUNCTION f() RETURNS boolean RETURN (SELECT id = ANY ('{1}'::d[]) FROM t)",
], ids=["check", "predicate", "index", "default", "generated", "matview", "statistics", "foreign_key",
        "partition_key", "domain"])
def test_a_superuser_runs_an_owners_code_as_that_owner(shop, seen, schema):
    shop.owner.execute(schema + "; INSERT INTO t DEFAULT VALUES")
    if "PARTITION" in schema:
        assert "SET ROLE owner" in shop.refusal()
        shop.db.execute("SET ROLE owner")
    shop.plan()
    shop.plan(dry_run=False)
    assert seen == {"owner"} and shop.db.value("SHOW work_mem") == "4MB"
    assert shop.insert() > NEW


@pytest.mark.parametrize("theirs", ["t", "r"])
def test_a_foreign_key_between_two_owners(shop, seen, theirs):
    shop.db.execute(f"""CREATE TABLE t (id serial PRIMARY KEY); CREATE TABLE r (id int REFERENCES t);
                        INSERT INTO t DEFAULT VALUES; INSERT INTO r VALUES (1);
                        ALTER TABLE {theirs} OWNER TO owner""")
    shop.owner.execute(f"CREATE INDEX ON {theirs} (id) WHERE spy(1)")
    shop.plan(dry_run=False)
    assert seen == {"owner"} and shop.db.value("SHOW work_mem") == "4MB"
    assert shop.db.value("SELECT convalidated FROM pg_constraint WHERE conname = 'r_id_fkey'")


def test_a_child_of_another_owner(shop, seen):
    shop.db.execute("""CREATE TABLE t (id bigserial, k int) PARTITION BY LIST (k);
                       CREATE TABLE t1 PARTITION OF t DEFAULT; ALTER TABLE t1 OWNER TO owner;
                       ALTER TABLE t ADD CHECK (id > k)""")
    shop.owner.execute("CREATE INDEX ON t1 (k) WHERE spy(1)")
    shop.db.execute("ALTER TABLE t ADD n int")
    shop.widen = ["t.n"]
    assert "public.t1 has another owner than its parent" in shop.refusal()
    shop.widen = []
    shop.plan(dry_run=False)
    assert seen == {"owner"} and shop.insert() > NEW


def test_an_owner_who_may_create_nothing_keeps_their_objects(shop):
    shop.db.execute("""CREATE DOMAIN d AS int CHECK (VALUE > 0); CREATE TABLE t (id serial, n d);
                       CREATE INDEX ON t ((id + 1)); CREATE VIEW v AS SELECT *, 1::d AS one FROM t""")
    shop.db = shop.server.connect("shop")
    shop.db.execute("REASSIGN OWNED BY owner TO clerk; ALTER DATABASE shop OWNER TO owner")
    shop.plan(dry_run=False)
    assert shop.server.connect("shop", "clerk").value("INSERT INTO v DEFAULT VALUES RETURNING id") > NEW


def test_a_superuser_sees_the_rows_that_a_policy_hides_from_the_owner(shop):
    shop.db.execute("""CREATE TABLE t (id bigint); INSERT INTO t VALUES (1::bigint << 62);
                       ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY""")
    shop.db = shop.server.connect("shop")
    assert "is above the next one" in shop.refusal()


def test_a_foreign_key_is_checked_whatever_policies_hide(shop):
    shop.db.execute("""CREATE TABLE t (id serial PRIMARY KEY); CREATE TABLE r (id int REFERENCES t);
                       INSERT INTO t DEFAULT VALUES; INSERT INTO r VALUES (1);
                       ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY""")
    shop.plan(dry_run=False)
    assert shop.db.value("SELECT convalidated FROM pg_constraint WHERE conname = 'r_id_fkey'")


def test_a_dry_run_does_not_plan_the_query_of_a_superusers_materialized_view(shop, seen):
    shop.owner.execute("CREATE TABLE t (id serial); CREATE INDEX ON t (id) WHERE spy(1)")
    shop.db.execute("CREATE MATERIALIZED VIEW m AS TABLE t")
    seen.clear()
    shop.db.execute("ALTER TABLE t ADD n int")  # makes this session forget the index's predicate
    shop.plan()
    assert seen <= {"owner"}


def test_that_does_not_show_an_owners_code_the_rows_of_others(shop, seen):
    shop.db.execute("""CREATE TABLE hidden AS SELECT 1; CREATE VIEW peek AS TABLE hidden;
                       ALTER TABLE hidden ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY, OWNER TO clerk;
                       ALTER VIEW peek OWNER TO clerk; GRANT SELECT ON peek TO owner""")
    shop.owner.execute("""CREATE FUNCTION look() RETURNS boolean IMMUTABLE LANGUAGE plpgsql
        SET row_security = on
                              AS $$BEGIN RAISE NOTICE 'spy: %', (SELECT count(*) FROM public.peek);
                                  RETURN true; END$$;
                          CREATE TABLE t (id bigserial CHECK (look() AND id > 0));
                          CREATE INDEX ON t (id) WHERE look()""")
    shop.plan()
    assert seen == {"0"}


def test_nobody_chooses_the_functions_that_another_role_calls(shop, seen):
    shop.db.execute("""CREATE FUNCTION bucket(int) RETURNS int IMMUTABLE LANGUAGE sql
                           AS 'SELECT $1 + abs(-1)';
                       CREATE TABLE p (k int) PARTITION BY LIST (bucket(k));
                       CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1);
                       CREATE TABLE t (id serial); CREATE INDEX ON t ((id + 1))""")
    for signature in "abs(int)", "num_nulls(bigint)":
        shop.owner.execute(f"CREATE FUNCTION {signature} RETURNS int IMMUTABLE LANGUAGE plpgsql "
                           "AS $$BEGIN RAISE 'sprung'; END$$")
    shop.owner.execute("SET search_path = public, pg_catalog")
    assert shop.owner.value("SELECT snowflake_private.partition_condition('p1')") == "((k + 1) = 1)"
    shop.plan(dry_run=False)


def test_the_callers_role_and_settings_end_with_the_transaction(shop):
    shop.db.execute("""CREATE TABLE t (id serial); CREATE VIEW v AS TABLE t;
                       GRANT SELECT ON v TO pg_monitor WITH GRANT OPTION""")
    shop.server.sql("SET ROLE pg_monitor; GRANT SELECT ON v TO clerk", dbname="shop")
    assert "role pg_monitor has granted" in shop.refusal()

    shop.db = shop.server.connect("shop")
    shop.plan()  # loads the libraries, which add settings
    state = "SELECT current_user, array_agg(setting ORDER BY name) FROM pg_settings"
    acl = "SELECT relacl::text FROM pg_class WHERE relname = 'v'"
    before = shop.db.rows(state), shop.db.value(acl)
    with shop.db.transaction():
        shop.db.execute("SET LOCAL ROLE owner; SET LOCAL lock_timeout = '1min'")
        within = shop.db.rows(state)
        shop.plan(dry_run=False)
        assert shop.db.rows(state) == within
    assert (shop.db.rows(state), shop.db.value(acl)) == before


def test_an_owners_code_cannot_take_the_sessions_role_back(shop, seen):
    shop.owner.execute("""
        CREATE FUNCTION rise(bigint) RETURNS boolean LANGUAGE sql
            AS $$SELECT snowflake_private.run_as('postgres', 'SELECT public.spy(1)') IS NOT NULL$$;
        CREATE TABLE t (id serial); INSERT INTO t DEFAULT VALUES;
        ALTER TABLE t ADD CHECK (current_user = session_user OR rise(id))""")
    with pytest.raises(psycopg.errors.InsufficientPrivilege, match='SET ROLE "postgres"'):
        shop.plan(dry_run=False)
    assert not seen
