"""The install script runs as a superuser for someone who is not one."""
import psycopg
import pytest

from harness.cluster import RestoredAhead

pytestmark = pytest.mark.every_version
Denied = psycopg.errors.InsufficientPrivilege
VIEWS = ["snowflake_status", "snowflake_backends", "snowflake_cluster"]


@pytest.fixture
def owner(server):
    """The owner of a database that does not have the extension yet."""
    server.psql("""CREATE ROLE owner LOGIN; CREATE ROLE app LOGIN;
                   CREATE ROLE monitor LOGIN IN ROLE pg_monitor; CREATE DATABASE shop OWNER owner""")
    return server.connect("shop", "owner")


def assert_denied(session, *statements):
    for statement in statements:
        with pytest.raises(Denied):
            session.execute(statement)


@pytest.mark.parametrize("defaults", [
    "SELECT",
    """ALTER DEFAULT PRIVILEGES GRANT ALL ON SEQUENCES TO app, PUBLIC;
       ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO app;
       ALTER DEFAULT PRIVILEGES GRANT ALL ON SCHEMAS TO app;
       ALTER DEFAULT PRIVILEGES GRANT ALL ON FUNCTIONS TO app;
       ALTER DEFAULT PRIVILEGES REVOKE ALL ON FUNCTIONS FROM PUBLIC"""], ids=["plain", "altered"])
def test_who_may_do_what(server, owner, defaults):
    server.sql(defaults, dbname="shop")
    owner.execute("CREATE EXTENSION snowflake")
    app, monitor = server.connect("shop", "app"), server.connect("shop", "monitor")
    assert app.next_id() < owner.next_id() < monitor.next_id()
    for view in VIEWS:
        monitor.execute("TABLE " + view)

    for session in [app, owner]:
        assert_denied(session, *["TABLE " + view for view in VIEWS],
                      "SELECT snowflake_private.backends()", "SELECT snowflake_advance(1)",
                      "SELECT snowflake_reset()", "SELECT snowflake_reset('1')", "SELECT snowflake_claim()",
                      "SELECT setval('snowflake_private.last_id', 1)",
                      "ALTER SYSTEM SET snowflake.node_id = 2",
                      "ALTER SEQUENCE snowflake_private.mark SET UNLOGGED",
                      "ALTER SCHEMA snowflake_private RENAME TO mine",
                      "ALTER FUNCTION snowflake_nextval() IMMUTABLE",
                      "CREATE TABLE snowflake_private.t ()")
    for session in [app, monitor]:
        assert_denied(session, "SELECT setval('snowflake_private.mark', 1)",
                      "SELECT nextval('snowflake_private.mark')")


@pytest.mark.parametrize("ahead", ["(extract(epoch FROM now()) + 3600) * 1e9", 2 ** 63 - 1])
def test_an_owners_mark_cannot_move_other_databases(server, owner, ahead):
    owner.execute(f"CREATE EXTENSION snowflake; SELECT setval('snowflake_private.mark', ({ahead})::int8)")
    with pytest.raises(RestoredAhead):
        owner.next_id()
    assert server.value("SELECT snowflake_timestamp(snowflake_nextval()) <= clock_timestamp()")


def test_traps_in_the_target_schema_are_not_sprung(server, owner):
    trap = "LANGUAGE plpgsql AS $$BEGIN RAISE 'trap sprung'; END$$"
    owner.execute(f"""
        CREATE SCHEMA "My IDs"; SET search_path = "My IDs", pg_catalog;
        CREATE FUNCTION format(text, text, text, text) RETURNS text {trap};
        CREATE FUNCTION format(text, text) RETURNS text {trap};
        CREATE FUNCTION format(text, regclass, name) RETURNS text {trap};
        CREATE FUNCTION pg_extension_config_dump(text, text) RETURNS void {trap};
        CREATE FUNCTION snowflake_min_id(text) RETURNS bigint {trap};
        CREATE FUNCTION equal(oid, regclass) RETURNS boolean {trap};
        CREATE FUNCTION equal(oid, int) RETURNS boolean {trap};
        CREATE OPERATOR = (LEFTARG = oid, RIGHTARG = regclass, FUNCTION = equal);
        CREATE OPERATOR = (LEFTARG = oid, RIGHTARG = int, FUNCTION = equal);
        CREATE OPERATOR <> (LEFTARG = oid, RIGHTARG = int, FUNCTION = equal);
        CREATE TABLE pg_depend (); CREATE TEMP TABLE pg_proc (); CREATE TEMP TABLE pg_attribute ();
        CREATE DOMAIN pg_temp.text AS int;
        CREATE EXTENSION snowflake SCHEMA "My IDs";
        CREATE TABLE t (id serial CHECK (id > 0)); SELECT snowflake_convert('t', 'id')""")
    assert owner.value("SHOW search_path") == '"My IDs", pg_catalog'
    assert owner.value("INSERT INTO t DEFAULT VALUES RETURNING id") > 10 ** 17


@pytest.mark.parametrize("planted", [
    "CREATE SCHEMA snowflake_private CREATE TABLE t ()",
    "CREATE FUNCTION snowflake_nextval() RETURNS bigint RETURN 1",
    "CREATE TABLE snowflake_status ()"])
def test_a_planted_object_is_not_adopted(owner, planted):
    owner.execute(planted)
    with pytest.raises(psycopg.Error, match="already exists"):
        owner.execute("CREATE EXTENSION snowflake")


def test_an_empty_private_schema_is_replaced_and_not_adopted(owner):
    owner.execute("CREATE SCHEMA snowflake_private; CREATE EXTENSION snowflake")
    assert owner.next_id() > 0
    assert_denied(owner, "CREATE TABLE snowflake_private.t ()", "DROP SCHEMA snowflake_private CASCADE")


def test_a_restore_by_a_role_that_does_not_own_the_database(server, owner):
    owner.execute("CREATE EXTENSION snowflake; CREATE TABLE t AS SELECT snowflake_nextval() id")
    server.tool("pg_dump", "-Fc", "-f", server.home / "dump", dbname="shop")
    server.psql("CREATE DATABASE copy; GRANT CREATE ON DATABASE copy TO app")
    server.sql("GRANT CREATE ON SCHEMA public TO app", dbname="copy")
    server.tool("pg_restore", "-1", "-O", "-d", "copy", server.home / "dump", user="app")
    assert server.connect("copy", "app").value("SELECT snowflake_nextval() > id FROM t")


def test_the_converters_helpers_alter_only_what_the_caller_owns(server, owner):
    owner.execute("""CREATE EXTENSION snowflake;
                     CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY, plain int,
                                     twice int GENERATED ALWAYS AS (id * 2) STORED)""")
    assert_denied(server.connect("shop", "app"),
                  "SELECT snowflake_private.alter_types('', '{t}', '{twice}', '{1}')",
                  "SELECT snowflake_private.lock_object('pg_class'::regclass, 't'::regclass, 0, true)",
                  "SELECT snowflake_private.value_range('owner'::regrole, 't', 'id', '')",
                  "SELECT snowflake_private.run_as('owner', 'SELECT 1')",
                  "SELECT snowflake_private.trial('SELECT 1', '{}', 0, 'owner'::regrole)",
                  "SELECT snowflake_private.run_steps('{SELECT}', ARRAY['owner'::regrole::oid], '{x}', "
                  "'{}', '{}', '{}', '{}')",
                  "SELECT snowflake_private.release_sequence('t_id_seq')")
    owner.execute("INSERT INTO t DEFAULT VALUES")
    for call, message in [("alter_types('', '{t}', '{plain}', '{1}')", "not a generated column"),
                          ("alter_types('', '{t}', '{twice}', '{random()}')", "not immutable"),
                          ("alter_types('', '{t}', '{twice}', ARRAY['1, 2'])", "one expression"),
                          ("alter_types('', '{t}', '{twice}', '{*}')", "one expression"),
                          ("rename_inherited(0, '')", "not be empty"),
                          ("alter_types('', '{t}', '{twice}', '{id * 3}')", "would differ"),
                          ("alter_types('', '{t}', '{twice}', '{}')", "same length"),
                          ("alter_types('TRUNCATE t', '{t}', '{twice}', '{1}')", "only alter the types"),
                          ("set_expression('t', 'twice', '1')", "does not exist"),
                          ("rename_inherited(0, 'x')", "no inherited"),
                          ("release_sequence('t_id_seq')", "not left over"),
                          ("release_sequence('t')", "not left over"),
                          ("trial('SELECT 1', '[]', 0, 0)", "JSON object"),
                          ("copy_id(0, 1672531200000, true)", "not a generator"),
                          ("expression_bound('L', 1, true, 0, now())", "do not fit"),
                          ("expression_bound('A', 1, true, 0, now(), 1)", "do not fit"),
                          ("certainly('b', 3, 0, 0, now(), interval '1 day')", "do not fit")]:
        with pytest.raises(psycopg.Error, match=message):
            owner.execute("SELECT snowflake_private." + call)


def test_dropping_the_extension_leaves_nothing(server, owner):
    before = server.dump(dbname="shop")
    owner.execute("CREATE EXTENSION snowflake; SELECT snowflake_nextval(); DROP EXTENSION snowflake")
    assert server.dump(dbname="shop") == before
