"""From a real build of each release: its data directory, its SQL, its dumps and its registry records."""
import hashlib

import psycopg
import pytest

from harness.cluster import HOUR, INSTALL, RestoredAhead, node_of
from harness.copies import copied, halves_used, promoted
from harness.process import ROOT, WORK, need
from harness.stores import registry_settings

# Everything about the extension's objects that is not an OID.
OBJECTS = """
    SELECT pg_describe_object(classid, objid, 0), d.description, initprivs::text,
           coalesce(p.proacl, c.relacl, n.nspacl)::text, c.relpersistence,
           CASE WHEN p.oid IS NOT NULL THEN pg_get_functiondef(p.oid) ELSE pg_get_viewdef(c.oid) END
    FROM pg_depend
    LEFT JOIN pg_description d ON (d.classoid, d.objoid) = (classid, objid)
    LEFT JOIN pg_init_privs i ON (i.classoid, i.objoid) = (classid, objid)
    LEFT JOIN pg_proc p ON (p.tableoid, p.oid) = (classid, objid)
    LEFT JOIN pg_class c ON (c.tableoid, c.oid) = (classid, objid)
    LEFT JOIN pg_namespace n ON (n.tableoid, n.oid) = (classid, objid)
    WHERE refobjid = (SELECT oid FROM pg_extension WHERE extname = 'snowflake') AND deptype = 'e'
    ORDER BY 1"""

SHOP = """
    CREATE TABLE t (id bigint PRIMARY KEY DEFAULT snowflake_nextval(), n int);
    INSERT INTO t (n) SELECT generate_series(1, 1000);
    CREATE INDEX by_node ON t (snowflake_node(id));
    CREATE VIEW health AS SELECT node_ids, ids_issued FROM snowflake_status;
    CREATE VIEW dated AS SELECT *, snowflake_timestamp(id) FROM t;
    CREATE PROCEDURE mend() BEGIN ATOMIC SELECT snowflake_reset(); END"""

RELEASES = ["1.0.0", "1.1.0", "1.2.0"]


def build_of(release):
    need(release)
    return f"released-{release}"


@pytest.fixture(params=RELEASES)
def release(request):
    return request.param


@pytest.fixture
def old(start, release):
    server = start(install=build_of(release))
    assert server.value("SELECT extversion FROM pg_extension WHERE extname = 'snowflake'") == release
    server.psql(SHOP)
    return server


def assert_shop_works(db):
    assert db.value("INSERT INTO t DEFAULT VALUES RETURNING id > (SELECT max(id) FROM t)")
    assert db.value("SELECT node_ids FROM health") == "1"
    assert db.value("SELECT count(*) FROM dated WHERE snowflake_timestamp > '2024-01-01' AND n > 0") == 1000


def test_the_released_scripts_are_frozen():
    assert {script.stem.removeprefix("snowflake--"): hashlib.sha256(script.read_bytes()).hexdigest()
            for script in (ROOT / "sql/released").glob("*.sql")} == {
        "1.0.0": "5638fc983c0f64d0388ed109fbfc234e5934e1aacf5bf584355704635bf9ac32",
        "1.0.0--1.1.0": "0c3d76a1c14d835373d3b48d69e6f24299a9eb2621ec7a062b14fa414b706e33",
        "1.1.0--1.2.0": "645ade4fe286a3f8237af659d41911d665c9cb686f615f28201aed990bc3d02e",
        "1.2.0": "655b06208f0a2272f26030f45e92a192c38eceab732defa0714e3a214e68f6ae"}


def test_the_released_scripts_equal_those_of_the_release_build(release):
    (directory,) = (WORK / build_of(release)).glob("usr/share/postgresql/*/extension")
    scripts = list((ROOT / "sql/released").glob(f"*--{release}.sql"))
    assert scripts and all(script.read_bytes() == (directory / script.name).read_bytes()
                           for script in scripts)


def test_a_chained_install_equals_the_released_one(old, release, server):
    server.psql(f"""DROP EXTENSION snowflake; CREATE DATABASE chained;
                    CREATE EXTENSION snowflake VERSION '{release}'""")
    server.sql(f"CREATE EXTENSION snowflake VERSION '1.0.0'; ALTER EXTENSION snowflake UPDATE TO '{release}'",
               dbname="chained")
    assert server.sql(OBJECTS) == server.sql(OBJECTS, dbname="chained") == old.sql(OBJECTS)


@pytest.mark.every_version
def test_versions_before_1_2_0_need_a_superuser(server):
    server.psql("CREATE ROLE app LOGIN; CREATE DATABASE shop OWNER app")
    admin, app = server.connect("shop"), server.connect("shop", "app")
    for version in "1.0.0", "1.1.0":
        with pytest.raises(psycopg.errors.InsufficientPrivilege, match="Must be superuser"):
            app.execute(f"CREATE EXTENSION snowflake VERSION '{version}'")
    app.execute("CREATE EXTENSION snowflake VERSION '1.2.0'; DROP EXTENSION snowflake")

    admin.execute("CREATE EXTENSION snowflake VERSION '1.0.0'; UPDATE pg_extension SET extowner = "
                  "'app'::regrole WHERE extname = 'snowflake'")
    with pytest.raises(psycopg.errors.InsufficientPrivilege, match="Must be superuser"):
        app.execute("ALTER EXTENSION snowflake UPDATE TO '1.1.0'")
    admin.execute("ALTER EXTENSION snowflake UPDATE TO '1.1.0'")
    app.execute("ALTER EXTENSION snowflake UPDATE")
    assert app.next_id() > 0


@pytest.mark.parametrize("immediate", [False, True])
def test_the_new_library_serves_the_old_sql_and_then_updates_it(old, release, immediate):
    old.stop(immediate)
    db = old.switch_to(INSTALL).connect()
    assert_shop_works(db)
    assert [len(db.execute("TABLE snowflake_" + view).description)
            for view in ["status", "backends", "cluster"]] == [11 if release == "1.0.0" else 13, 6, 10]
    assert db.value("SELECT count(*) FROM snowflake_backends, snowflake_status") == 1
    db.execute("SET enable_seqscan = off; CREATE TABLE s (id serial); SELECT snowflake_convert('s', 'id')")
    assert "Index Cond" in db.plan("SELECT * FROM t WHERE snowflake_timestamp(id) > now()")
    assert db.value("SELECT count(*) FROM t WHERE snowflake_timestamp(id)::date > '2024-01-01'") == 1001
    old.psql("COPY s FROM stdin;\n1\n\\.\nCOPY t (n) FROM stdin;\n0\n\\.\n")

    db.execute("ALTER EXTENSION snowflake UPDATE")
    assert_shop_works(db)
    db.execute("CALL mend()")
    assert db.value("SELECT problem IS NULL AND to_regclass('by_node') IS NOT NULL FROM snowflake_status")


@pytest.mark.parametrize("release", ["1.1.0", "1.2.0"])
def test_a_mark_page_that_is_ahead_still_counts(old):
    old.set_clock(HOUR)
    id = old.next_id()
    old.set_clock()
    old.switch_to(INSTALL).sql("ALTER EXTENSION snowflake UPDATE")
    assert old.next_id() > id


@pytest.mark.parametrize("release", ["1.1.0", "1.2.0"])
def test_its_page_opens_as_the_original_and_as_a_copy(old, keep):
    copy = keep(copied(old)).start()
    copy.next_id()
    for server, half in (old, "both"), (copy, "upper"):
        server.switch_to(INSTALL).sql("ALTER EXTENSION snowflake UPDATE")
        assert (halves_used(server), server.status("is_copy")) == (half, server is copy)


@pytest.mark.parametrize("release", ["1.1.0", "1.2.0"])
@pytest.mark.parametrize("failed_over_before", [False, True])
def test_a_rolling_upgrade_with_a_failover(old, keep, failed_over_before):
    halves = ["lower", "upper"]
    if failed_over_before:
        old = keep(promoted(old))
        halves.reverse()
    new = keep(old.backup("-R")).switch_to(INSTALL)
    id = old.next_id()
    assert id >> 11 & 1 == failed_over_before
    new.wait_for_replay(old)
    new.promote()
    assert new.next_id() > id
    new.sql("ALTER EXTENSION snowflake UPDATE")
    assert halves_used(new) == halves[1]

    old.switch_to(INSTALL).stop()
    old.rewind_to_follow(new).promote()
    assert (halves_used(old), halves_used(new)) == tuple(halves)
    assert_shop_works(old.connect())


@pytest.mark.parametrize("release", ["1.1.0"])
def test_the_way_back_before_the_update(old):
    id = old.switch_to(INSTALL).next_id()
    assert "a later version of snowflake" in old.switch_to(build_of("1.1.0")).status("problem")
    old.stop()
    (old.data / "global/16383").unlink()
    assert old.start().next_id() > id


@pytest.mark.parametrize("release", ["1.0.0"])
def test_a_mark_of_the_old_version_that_is_ahead_still_counts(old):
    old.set_clock(HOUR)
    id = old.next_id()
    old.set_clock()
    with pytest.raises(RestoredAhead):
        old.switch_to(INSTALL).next_id()
    old.sql("SELECT snowflake_advance(%s)", id)
    assert old.next_id() > id


def test_a_dump_of_the_old_version_restores(old, server):
    server.sql("DROP EXTENSION snowflake")
    server.set_clock(-2)
    server.psql(old.dump())
    assert_shop_works(server.connect())


def test_so_does_one_with_grants_on_a_function_whose_arguments_changed(old, release, server):
    old.sql("REVOKE EXECUTE ON FUNCTION snowflake_convert FROM PUBLIC")
    server.psql(f"DROP EXTENSION snowflake; CREATE EXTENSION snowflake VERSION '{release}'")
    server.psql(old.dump())
    server.sql("ALTER EXTENSION snowflake UPDATE")
    assert_shop_works(server.connect())
    assert server.value("SELECT proacl::text FROM pg_proc WHERE proname = 'snowflake_convert'"
                        ) == "{postgres=X/postgres}"


@pytest.mark.every_version
@pytest.mark.parametrize("defaults", ["SELECT", "ALTER DEFAULT PRIVILEGES GRANT ALL ON SEQUENCES TO app; "
                                      "ALTER DEFAULT PRIVILEGES REVOKE ALL ON FUNCTIONS FROM PUBLIC"])
def test_an_updated_install_equals_a_fresh_one(server, release, defaults):
    server.psql("CREATE ROLE app LOGIN; CREATE DATABASE fresh; CREATE DATABASE updated;"
                "GRANT CREATE ON DATABASE fresh, updated TO app")
    sessions = []
    for name, version in [("fresh", ""), ("updated", f"VERSION '{release}'")]:
        server.sql(defaults, dbname=name)
        sessions.append(server.connect(name, "app" if release >= "1.2.0" else "postgres"))
        sessions[-1].execute(f'CREATE SCHEMA "My IDs"; CREATE EXTENSION snowflake SCHEMA "My IDs" {version};'
                             "ALTER EXTENSION snowflake UPDATE")
    assert sessions[0].rows(OBJECTS) == sessions[1].rows(OBJECTS)
    assert server.dump(dbname="fresh") == server.dump(dbname="updated")


def test_an_update_from_the_real_build_equals_a_fresh_install_too(old):
    old.switch_to(INSTALL).sql("ALTER EXTENSION snowflake UPDATE")
    assert old.sql(OBJECTS) == old.add_database("fresh").rows(OBJECTS)


@pytest.mark.parametrize("release", ["1.1.0", "1.2.0"])
def test_an_update_keeps_the_grants_on_what_it_replaces(old):
    old.psql("""CREATE ROLE app; GRANT SELECT ON snowflake_status TO app;
                REVOKE EXECUTE ON FUNCTION snowflake_id() FROM PUBLIC;
                GRANT EXECUTE ON FUNCTION snowflake_id(), snowflake_private.status TO app""")
    granted = [row[:4] for row in old.sql(OBJECTS) if "app=" in str(row[3])]
    old.switch_to(INSTALL).sql("ALTER EXTENSION snowflake UPDATE")
    assert len(granted) == 3 and set(granted) <= {row[:4] for row in old.sql(OBJECTS)}


@pytest.mark.every_version
def test_a_function_that_stands_for_an_old_one_gets_its_grants_and_dumps_have_them(server):
    functions = ("snowflake_id(), snowflake_batch, snowflake_convert, snowflake_convert_schema, "
                 "snowflake_create_partitions")
    server.psql(f"""DROP EXTENSION snowflake; CREATE EXTENSION snowflake VERSION '1.1.0'; CREATE ROLE app;
                    REVOKE EXECUTE ON FUNCTION {functions} FROM PUBLIC; CREATE DATABASE restored;
                    GRANT EXECUTE ON FUNCTION {functions} TO app WITH GRANT OPTION;
                    ALTER EXTENSION snowflake UPDATE""")
    server.psql(server.dump(), dbname="restored")
    for name in "postgres", "restored":
        assert server.sql("SELECT proacl::text FROM pg_proc "
                          "WHERE proname ~ '53_id|53_batch|flake_convert|flake_create'",
                          dbname=name) == [("{postgres=X/postgres,app=X*/postgres}",)] * 5
    server.psql("DROP DATABASE restored; DROP OWNED BY app; DROP ROLE app; CREATE DATABASE again")
    server.psql(server.dump(), dbname="again")


@pytest.mark.parametrize("release", ["1.0.0"])
def test_an_update_keeps_the_administrators_grants(old):
    old.psql("""CREATE ROLE app LOGIN; CREATE ROLE watcher LOGIN;
                REVOKE EXECUTE ON FUNCTION snowflake_nextval(), snowflake_convert FROM PUBLIC;
                GRANT EXECUTE ON FUNCTION snowflake_nextval() TO app;
                GRANT SELECT ON snowflake_status TO watcher;
                GRANT EXECUTE ON FUNCTION snowflake_private.status TO watcher""")
    old.switch_to(INSTALL).sql("ALTER EXTENSION snowflake UPDATE")
    watcher = old.connect(user="watcher")
    assert watcher.status("problem") is None
    assert old.connect(user="app").value("SELECT snowflake_nextval() < snowflake_id()")
    for call in ["nextval()", "id()", "convert('t', 'id')", "convert_schema('public')"]:
        with pytest.raises(psycopg.errors.InsufficientPrivilege, match="function snowflake_"):
            watcher.execute("SELECT snowflake_" + call)


def test_a_fleet_of_both_versions_shares_a_pool(fleet, start, release):
    settings = registry_settings(fleet.store.url(fleet.prefix), snowflake_registry_pool="5-6",
                                 snowflake_registry_max_nodes=1)
    old, new = start(install=build_of(release), **settings), start(**settings)
    fleet.draw_together(old, new)
    for server in old, new:
        assert server.value("SELECT count(*) FROM snowflake_cluster WHERE state = 'unreadable'") == 0

    # Each takes over the record that the other version gave back.
    old.stop()
    new.stop()
    new.configure(snowflake_registry_pool=node_of(min(run[0] for run in fleet.runs if run[2] is old)))
    old.configure(snowflake_registry_pool=node_of(min(run[0] for run in fleet.runs if run[2] is new)))
    fleet.draw_together(old.start(), new.start())
