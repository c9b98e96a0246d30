"""Older minor releases can leave an unlogged sequence's page all zeros after recovery."""
import pytest

pytestmark = [pytest.mark.every_version, pytest.mark.sanitized]
TABLE = "CREATE TABLE t (id bigint PRIMARY KEY DEFAULT snowflake_id())"
READ_SEQUENCES = "SELECT count(last_value) FROM pg_sequences"


def promote_after(statements, server, keep):
    """Returns a standby that was promoted with no restartpoint since it replayed the statements."""
    standby = keep(server.backup("-R")).start()
    server.sql(statements)
    standby.wait_for_replay(server)
    standby.promote()
    return standby


def zero_sequence_page(server):
    path = server.value("SELECT pg_relation_filepath('snowflake_private.last_id')")
    server.stop()
    (server.data / path).write_bytes(bytes(8192))
    return server.start()


def assert_insert_succeeds(server):
    session = server.connect()
    assert session.value("INSERT INTO t DEFAULT VALUES RETURNING id") == session.value("SELECT lastval()")


@pytest.mark.parametrize("version", ["", "VERSION '1.2.0'"])
def test_the_sequence_is_valid_after_a_promotion_right_after_create_extension(server, keep, version):
    server.sql("DROP EXTENSION snowflake")
    promoted = promote_after(f"CREATE EXTENSION snowflake {version}; {TABLE}", server, keep)
    assert promoted.value(READ_SEQUENCES) == 0
    assert_insert_succeeds(promoted)


def test_inserts_succeed_after_a_promotion_if_the_init_fork_has_no_full_page_image(server, keep):
    assert_insert_succeeds(promote_after(f"ALTER SEQUENCE snowflake_private.last_id RESTART; {TABLE}",
                                         server, keep))


def test_an_insert_repairs_a_zeroed_page(any_server):
    any_server.sql(TABLE)
    assert_insert_succeeds(zero_sequence_page(any_server))
    assert any_server.restart().value(READ_SEQUENCES) == 2


def test_the_update_repairs_a_zeroed_page(server):
    server.sql("DROP EXTENSION snowflake; CREATE EXTENSION snowflake VERSION '1.2.0'")
    zero_sequence_page(server).sql("ALTER EXTENSION snowflake UPDATE")
    assert server.value(READ_SEQUENCES) == 0


def test_an_insert_ignores_a_table_with_the_name_of_the_sequence(server):
    server.sql("ALTER SEQUENCE snowflake_private.last_id RENAME TO renamed;"
               "CREATE TABLE snowflake_private.last_id ()")
    assert server.status("problem") is None and server.next_id() > 0
