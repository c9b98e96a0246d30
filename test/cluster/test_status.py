"""snowflake_status.problem is NULL exactly when an insert succeeds, and is that insert's error."""
import re
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness.cluster import HOUR, YEAR, node_of
from harness.process import free_port, wait_for
from harness.stores import registry_settings

pytestmark = pytest.mark.every_version
INSERT = "INSERT INTO t DEFAULT VALUES RETURNING id"
TABLE = "CREATE TABLE t (id bigint DEFAULT snowflake_id())"
EPOCH_1971, EPOCH_2090 = 31_536_000_000, 3_786_912_000_000


# A fault is a function of the primary and of the server under test, which is it or its standby.
def make_reload_fault(**settings):
    return lambda primary, target: target.reload(**settings)


def make_restart_fault(clock=0, **settings):
    def apply(primary, target):
        target.stop()
        target.configure(**settings)
        target.set_clock(clock)
        target.start()
    return apply


def make_clock_fault(offset):
    return lambda primary, target: target.set_clock(offset)


def make_sql_fault(statements):
    def apply(primary, target):
        primary.sql(statements + "; CREATE TABLE flush ()")
        if target is not primary:
            target.wait_for_replay(primary)
    return apply


def make_default_fault(expression):
    return make_sql_fault(f"ALTER TABLE t ALTER id SET DEFAULT {expression}")


def combine_faults(*faults):
    return lambda primary, target: [fault(primary, target) for fault in faults]


def make_registry_fault(**settings):
    def apply(primary, target):
        url = f"etcd://127.0.0.1:{free_port()}/x"
        make_restart_fault(**registry_settings(url, **settings))(primary, target)
        if not settings:
            wait_for(lambda: target.status("registry_error"))
    return apply


def remove_worker_slots(primary, target):
    make_restart_fault(max_worker_processes=0)(primary, primary)  # a standby needs at least as many
    make_sql_fault("SELECT")(primary, target)
    make_registry_fault(max_worker_processes=0)(primary, target)


def retire_node(primary, target):
    primary.set_clock(HOUR)
    primary.next_id()
    primary.set_clock()
    primary.reload(snowflake_node_id=2)
    make_sql_fault("SELECT snowflake_reset()")(primary, target)
    target.reload(snowflake_node_id=1)


def make_page_fault(write):
    def apply(primary, target):
        other_file = primary.value("SELECT pg_relation_filepath('pg_database')")
        make_sql_fault("CHECKPOINT")(primary, target)
        target.stop()
        write(target.data / other_file, target.data / "global/16383")
        target.start()
    return apply


USE_53_BITS = make_default_fault("snowflake53_id()")

# Each gives the SQLSTATE, a part of the message, and the fault.
FAULTS = {
    "unset": ("55000", "is not set", make_reload_fault(snowflake_node_id=None)),
    "unlisted": ("F0000", "does not list", make_reload_fault(snowflake_node_id="elsewhere=1")),
    "invalid": ("F0000", "was not accepted", make_restart_fault(snowflake_node_id=1024)),
    "in_pool": ("F0000", "overlaps", make_registry_fault(snowflake_node_id=1)),
    "no_library": ("F0000", "library is not loaded",
                   make_reload_fault(snowflake_node_id=None, snowflake_registry="etcd://127.0.0.1:1/x")),
    "no_lease": ("55S01", "worker reports", make_registry_fault()),
    "no_worker": ("55S01", "has not started", remove_worker_slots),
    "lead": ("55S02", "max_clock_lead", make_clock_fault(-25 * HOUR)),
    "leap": ("55S02", "leapt", make_clock_fault(30 * YEAR)),
    "before_epoch": ("22008", "after the system clock", make_clock_fault(-30 * YEAR)),
    "past_epoch": ("2200H", "end of the epoch", make_clock_fault(100 * YEAR)),
    "restored": ("55S03", "restored with a mark",
                 make_sql_fault("SELECT setval('snowflake_private.mark', 4000000000000000000)")),
    "no_sequence": ("55000", "does not exist",
                    make_sql_fault("ALTER SEQUENCE snowflake_private.mark RENAME TO gone")),
    "retired": ("55000", "retired node IDs 1", retire_node),
    "foreign_page": ("XX001", "does not hold", make_page_fault(shutil.copyfile)),
    "bad_checksum": ("XX001", "invalid page", make_page_fault(lambda _, page: page.write_bytes(b"x" * 8192))),
    "large_node": ("F0000", "above 63", combine_faults(USE_53_BITS, make_reload_fault(snowflake_node_id=64))),
    "large_node_in_domain": ("F0000", "above 63", combine_faults(
        make_sql_fault("CREATE DOMAIN key AS bigint DEFAULT snowflake53_id();"
                       "DROP TABLE t; CREATE TABLE t (id key)"),
        make_reload_fault(snowflake_node_id="60-67"))),
    "past_53_bits": ("2200H", "end of 53-bit",
                     combine_faults(USE_53_BITS, make_restart_fault(clock=40 * YEAR))),
    "before_custom_epoch": ("22008", "after the system clock",
                            make_default_fault(f"snowflake_id({EPOCH_2090})")),
    "past_custom_epoch": ("2200H", "end of the epoch", combine_faults(
        make_default_fault(f"snowflake_nextval(epoch_ms => {EPOCH_1971}) + 0"),
        make_restart_fault(clock=20 * YEAR))),
    "epoch_in_seconds": ("22023", "out of range", make_default_fault("snowflake_id(1767225600)")),
    "unknown_epoch": ("22023", "unknown epoch", make_default_fault("snowflake_id(snowflake_epoch('x'))")),
    "wrong_generated_column": ("42804", "is not for the 53-bit", make_sql_fault(
        "DROP TABLE t; CREATE TABLE t (id bigint DEFAULT snowflake53_id(), at timestamptz "
        "GENERATED ALWAYS AS (snowflake_timestamp(epoch_ms => 0, id => id)) STORED)")),
    "wrong_partition_key": ("42804", "is not for the 64-bit", make_sql_fault(
        "DROP TABLE t; CREATE TABLE t (id bigint DEFAULT snowflake_id()) "
        "PARTITION BY RANGE (snowflake53_timestamp(id))")),
}


def assert_insert_fails_with(problem, server):
    """Returns the SQLSTATE. The problem has the error's words, and may then name an object."""
    with pytest.raises(psycopg.Error) as error:
        server.sql(INSERT)

    def get_words(text):
        return re.sub(r"\d{4}-\d\d-\d\d [\d:.+]+|[\d.]+ s\b|\.", "", text).split()  # without the times
    diagnostics = error.value.diag
    assert get_words(problem.split(" This affects ")[0]) == get_words(
        f"{diagnostics.message_primary} {diagnostics.message_detail or ''}")
    return error.value.sqlstate


@pytest.mark.parametrize("name", FAULTS)
def test_each_error_is_reported_before_the_insert_fails(server, name):
    sqlstate, message, apply_fault = FAULTS[name]
    server.sql(TABLE)
    assert server.status("problem") is None and server.value(INSERT) > 0
    apply_fault(server, server)
    problem = server.status("problem")
    assert message in problem and assert_insert_fails_with(problem, server) == sqlstate


@pytest.mark.parametrize("name", FAULTS)
def test_each_error_is_reported_on_a_standby_before_its_promotion(server, keep, name):
    sqlstate, message, apply_fault = FAULTS[name]
    server.sql(f"{TABLE}; {INSERT}")
    standby = keep(server.backup("-R")).start()
    assert standby.status("problem") is None
    apply_fault(server, standby)
    problem = standby.status("problem")
    standby.promote()
    assert message in problem and assert_insert_fails_with(problem, standby) == sqlstate


def test_53_bit_limits_are_reported_only_in_a_database_with_such_a_default(start, keep):
    primary = start(host="pg-0", snowflake_node_id="pg-*=0-1023")
    primary.add_database("other").execute(TABLE)
    primary.sql("CREATE TABLE posts (id bigint DEFAULT snowflake53_id())")
    standby = keep(primary.backup("-R", host="pg-64")).start()
    assert primary.status("problem") is standby.status("problem", "other") is None
    assert re.search("above 63.*default value for column id of table posts", standby.status("problem"))
    primary.sql("DROP TABLE posts")
    standby.wait_for_replay(primary)
    assert standby.status("problem") is None


def test_a_pool_with_large_node_ids_is_reported_for_a_53_bit_default(fleet, keep):
    primary = fleet.add(snowflake_registry_pool="0-64").start()
    primary.sql(TABLE.replace("snowflake_id", "snowflake53_id"))
    problem = primary.status("problem")
    assert "registry_pool" in problem and assert_insert_fails_with(problem, primary) == "F0000"
    assert "registry_pool" in keep(primary.backup("-R")).start().status("problem")


def test_a_registry_that_is_slower_than_the_lease_timeout_is_reported(server):
    server.sql(TABLE)
    with socket.create_server(("127.0.0.1", 0)) as listener:  # accepts, and never answers
        endpoints = ",".join([f"127.0.0.1:{listener.getsockname()[1]}"] * 60)
        make_restart_fault(**registry_settings(f"etcd://{endpoints}/x"))(server, server)
        with ThreadPoolExecutor() as pool:
            insert = pool.submit(server.sql, INSERT)
            assert "has not answered yet" in server.status("problem")
            assert "has not answered yet" in str(insert.exception())


def test_a_registry_that_never_answers_is_reported_on_a_standby(server, keep):
    server.sql(TABLE)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"etcd://127.0.0.1:{listener.getsockname()[1]}/x"
        standby = keep(server.backup("-R", **registry_settings(url))).start()
        problem = wait_for(lambda: standby.status("problem"))
        standby.promote()
        wait_for(lambda: standby.status("registry_error"))
        assert assert_insert_fails_with(problem, standby) == "55S01"


def test_a_temporary_table_is_reported_only_in_its_own_session(server, db):
    db.execute("CREATE TEMP TABLE t (id bigint DEFAULT snowflake_id(1));"
               "CREATE DOMAIN pg_temp.key AS bigint DEFAULT snowflake_id(1)")
    assert "out of range" in db.status("problem") and server.status("problem") is None


def test_a_damaged_last_id_sequence_is_reported_and_does_not_reach_a_standby(server, keep):
    server.sql(TABLE)
    standby = keep(server.backup("-R")).start()
    path = server.value("SELECT pg_relation_filepath('snowflake_private.last_id')")
    server.stop()
    (server.data / path).write_bytes(b"x" * 8192)
    assert assert_insert_fails_with(server.start().status("problem"), server) == "XX001"
    assert standby.status("problem") is None
    standby.promote()
    assert standby.value(INSERT) > 0


def test_valid_definitions_are_not_reported_and_their_functions_are_not_run(server, db):
    db.execute("""
        CREATE FUNCTION get_epoch() RETURNS bigint IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN 1; END';
        CREATE TABLE a (id bigint DEFAULT snowflake_id(get_epoch()));
        CREATE TABLE b (id bigint DEFAULT snowflake_id(snowflake_epoch('discord')));
        CREATE TABLE c (id bigint DEFAULT snowflake53_id(),
                        at timestamptz GENERATED ALWAYS AS (snowflake53_timestamp(id)) STORED);
        CREATE TABLE d (id bigint DEFAULT snowflake_id()) PARTITION BY RANGE (snowflake_timestamp(id));
        CREATE INDEX ON d (snowflake53_timestamp(id + 0));
        CREATE VIEW unused AS SELECT snowflake_id(1)""")
    db.execute("BEGIN; LOCK a, b, c")
    session = server.connect(options="-c lock_timeout=1s")
    assert session.status("problem") is None
    db.execute("COMMIT")
    assert session.status("problem") is None


def test_the_status_raises_its_own_timeout_and_works_in_a_parallel_query(server, db):
    session = server.connect(options="-c lock_timeout=50ms")
    db.execute("BEGIN; ALTER SEQUENCE snowflake_private.mark RENAME TO locked")
    with pytest.raises(psycopg.errors.LockNotAvailable):
        session.status("problem")
    db.execute("ROLLBACK")
    setting = "force_parallel_mode" if db.info.server_version < 160000 else "debug_parallel_query"
    session.execute(f"SET {setting} = on; CREATE TABLE t (id bigint DEFAULT snowflake_id(1))")
    assert "out of range" in session.status("problem")
    session.execute("DROP TABLE t; DROP EXTENSION snowflake; CREATE EXTENSION snowflake VERSION '1.2.0'")
    assert session.status("problem") is None


def test_an_unset_node_id_leaves_no_capacity_and_stops_every_session(any_server):
    session = any_server.connect()
    session.next_id()
    any_server.reload(snowflake_node_id=None)
    assert any_server.sql("SELECT node_ids, capacity_per_second FROM snowflake_status") == [(None, 0)]
    with pytest.raises(psycopg.Error, match="not set"):
        session.next_id()


def test_an_invalid_node_id_on_reload_leaves_the_old_one(any_server):
    any_server.next_id()
    any_server.reload(snowflake_node_id=1024)
    assert node_of(any_server.next_id()) == 1 and any_server.status("problem") is None
    assert "must be between 0 and 1023" in any_server.log()
    any_server.reload(snowflake_node_id=2)
    assert node_of(any_server.next_id()) == 2


def test_an_invalid_node_id_with_no_old_one_is_named(any_server):
    any_server.configure(snowflake_node_id=1024)
    assert '"1024"' in any_server.restart().status("problem")


def test_a_standby_tells_what_promotion_would_meet(server, keep):
    server.next_id()
    standby = keep(server.backup("-R")).start()
    assert standby.sql("SELECT problem, is_copy FROM snowflake_status") == [(None, True)]
    standby.set_clock(-25 * HOUR)
    assert "max_clock_lead" in standby.status("problem")
    standby.set_clock()
    standby.reload(snowflake_node_id=None)
    assert "not set" in standby.status("problem")
