"""53-bit IDs keep every promise, work with every feature, and are refused where they cannot."""
import collections
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timezone

import psycopg
import pytest

from harness.cluster import HOUR, YEAR, Refused, node_of, time_of
from harness.fleet import Fleet
from harness.process import wait_for
from harness.stores import Etcd

TABLE = "CREATE TABLE t (id bigint PRIMARY KEY DEFAULT snowflake53_id(), n int)"
ONE = "SELECT snowflake53_id()"


def expand(id):
    return id >> 13 << 22 | (id >> 7 & 63) << 12 | (id & 127) << 5


@pytest.mark.every_version
@pytest.mark.sanitized
def test_both_layouts_rise_together_while_the_node_ids_cross_63(server):
    calls = ["array_agg(snowflake53_id()) FROM generate_series(1, 200)", "snowflake53_batch(300)",
             "array_agg(snowflake_id()) FROM generate_series(1, 700)", "snowflake_batch(701)"]
    sessions = [server.connect() for _ in calls]
    greatest, refusals, done = [0] * len(calls), [], threading.Event()

    def work(number):
        ids = []
        while not done.is_set():
            returned_before, began = max(greatest), datetime.now(timezone.utc).timestamp()
            try:
                new = sessions[number].value("SELECT " + calls[number])
            except psycopg.errors.ConfigFileError:
                refusals.append(number)
                continue
            new = [expand(id) for id in new] if "53" in calls[number] else new
            assert new[0] > returned_before and new == sorted(new)
            assert began - 0.002 < time_of(new[0]).timestamp() <= time_of(new[-1]).timestamp() <= time.time()
            assert {node_of(id) for id in new} <= {1, 3, 62, 63, 64, 65}
            greatest[number] = new[-1]
            ids += new
        return ids

    with ThreadPoolExecutor() as pool:
        results = [pool.submit(work, number) for number in range(len(calls))]
        try:
            for nodes in ["62-63", "62-65", "3"] * 2:
                server.reload(snowflake_node_id=nodes)
                seen, refused = list(greatest), len(refusals)
                wait_for(lambda: any(result.done() for result in results) or (
                    len(refusals) > refused if nodes == "62-65" else min(greatest) > max(seen)))
        finally:
            done.set()
        ids = [id for result in results for id in result.result()]
    assert len(set(ids)) == len(ids) and set(refusals) <= {0, 1}


@pytest.mark.parametrize("fault", ["crash", "promotion", "clock"])
def test_they_rise_across_a_fault_onto_a_slower_clock(server, keep, fault):
    last = server.value("SELECT snowflake53_batch(1000)")[-1]
    if fault == "promotion":
        server = keep(server.backup("-R"))
        server.set_clock(-HOUR)
        with pytest.raises(psycopg.errors.ReadOnlySqlTransaction):
            server.start().sql(ONE)
        server.promote()
    server.set_clock(-HOUR)
    if fault == "crash":
        server.restart(immediate=True)
    ids = [last, server.value(ONE), *server.value("SELECT snowflake53_batch(1000)")]
    assert ids == sorted(set(ids))


def test_advance_and_reset(server, db):
    ahead = db.value("SELECT snowflake53_max_id(now() + '1 hour')")
    db.execute("SELECT snowflake_advance(snowflake53_expand(%s))", [ahead])
    assert db.value(ONE) > ahead
    server.reload(snowflake_node_id=2)
    db.execute("SELECT snowflake_reset('')")
    assert db.value("SELECT snowflake53_timestamp(snowflake53_id()) <= clock_timestamp()")
    server.reload(snowflake_node_id=1)
    with pytest.raises(Refused, match="retired"):
        server.sql(ONE)


def test_low_bits_are_even_and_the_counters_count_ids(db):
    ids = db.column("SELECT snowflake53_id(), pg_sleep(0.001) FROM generate_series(1, 640)")
    counts = collections.Counter(id % 8 for id in ids)
    assert len(counts) == 8 and min(counts.values()) > 35 and len({id % 32 for id in ids}) == 32
    last = db.value("SELECT snowflake53_batch(360)")[-1]
    assert db.status("ids_issued") == 1000
    assert db.rows("SELECT ids_issued, last_id FROM snowflake_backends") == [(1000, last)]


@pytest.mark.parametrize("nodes", ["64", "60-64", "2:0", "testhost=900, other=1"])
def test_a_node_id_above_63_is_refused_until_it_changes(server, db, nodes):
    db.execute(f"{TABLE}; CREATE TABLE s (id serial); INSERT INTO t DEFAULT VALUES")
    server.reload(snowflake_node_id=nodes)
    for call in [ONE, "SELECT snowflake53_batch(1)", "INSERT INTO t DEFAULT VALUES"]:
        with pytest.raises(psycopg.errors.ConfigFileError, match='"snowflake.node_id" has node IDs above 63'):
            db.execute(call)
    with pytest.raises(Refused, match="Inserts would fail: .* above 63"):
        db.execute("SELECT snowflake_convert('s', 'id', bits => 53)")
    assert db.status("ids_issued") == 1
    before = db.next_id()
    server.reload(snowflake_node_id=63)
    assert expand(db.value(ONE)) > before


def test_their_end_is_refused_and_64_bit_ids_go_on(server):
    end = datetime(2057, 11, 3, 19, 53, 47, 775000, timezone.utc)
    server.set_clock((end - datetime.now(timezone.utc)).total_seconds() - 60)
    db = server.restart().connect()
    server.stop_clock_at(int(end.timestamp()) * 10 ** 9 + end.microsecond * 1000)
    last = db.value("SELECT snowflake53_batch(127)")[-1]
    assert time_of(expand(last)) == end and last < 2 ** 53
    for call in ["SELECT snowflake53_batch(1)", "SELECT snowflake53_id(), snowflake53_id()"]:
        with pytest.raises(psycopg.errors.SequenceGeneratorLimitExceeded, match="end of 53-bit IDs"):
            db.execute(call)
    server.stop_clock_at(int(end.timestamp()) * 10 ** 9 + (end.microsecond + 1000) * 1000)
    with pytest.raises(psycopg.errors.SequenceGeneratorLimitExceeded):
        db.execute(ONE)
    assert db.next_id() > expand(last)


def test_a_clock_that_is_past_their_end_changes_nothing(server, db):
    before = db.value(ONE)
    server.set_clock(40 * YEAR)
    with pytest.raises(psycopg.errors.SequenceGeneratorLimitExceeded):
        db.execute(ONE)
    server.set_clock()
    assert db.value(ONE) > before and db.status("clock_lead_seconds") == 0


def test_with_the_registry_the_pool_counts_and_their_load_holds_node_ids(keep, seed):
    server = Fleet(keep(Etcd()).start(), keep, seed).add(snowflake_registry_pool=7).start()
    assert node_of(expand(server.value(ONE))) == 7
    server.reload(snowflake_registry_pool="0-64")
    with pytest.raises(psycopg.errors.ConfigFileError, match='"snowflake.registry_pool" has node IDs above'):
        server.sql(ONE)
    server.reload(snowflake_node_id=5, snowflake_registry_pool="7-64")
    assert node_of(expand(server.value(ONE))) == 5

    server.reload(snowflake_node_id=None, snowflake_registry_pool="0-63", snowflake_registry_lease="3s")
    wait_for(lambda: server.status("node_ids") == "7")
    wait_for(lambda: server.sql("SELECT cardinality(snowflake53_batch(50000))") and server.value(
        "SELECT count(*) = 4 AND sum(ids_per_second) > 600000 FROM snowflake_cluster WHERE state = 'held'"))


@pytest.mark.every_version
@pytest.mark.sanitized
def test_copy_inserts_in_batches_and_lastval_follows(server):
    server.sql(TABLE)
    first, db = server.flushed_lsn(), server.connect()
    with db.cursor().copy("COPY t (n) FROM STDIN") as stream:
        stream.write("".join(f"{n}\n" for n in range(5000)))
    records = server.wal_since(first)
    assert 0 < records.count("MULTI_INSERT") < 100 and "desc: INSERT " not in records
    ids = db.column("SELECT id FROM t ORDER BY n")
    assert ids == sorted(set(ids)) and 2 ** 49 < db.value("SELECT lastval()") == ids[4999] < 2 ** 53
    for call in [ONE, "SELECT (snowflake53_batch(3))[3]"]:
        assert db.value(call) == db.value("SELECT lastval()") == db.value("SELECT snowflake_lastval()")


@pytest.mark.parametrize("key, bits, epoch", [
    ("bigint DEFAULT snowflake53_id()", 53, ""), ("small", 53, ""), ("smaller", 53, ""),
    ("bigint DEFAULT coalesce(NULL, snowflake53_id())", 53, ""), ("small DEFAULT snowflake_id()", 64, ""),
    ("discord", 64, ", 1420070400000"),
    ("bigint DEFAULT snowflake_id(epoch_ms => 1420070400000)", 64, ", 1420070400000")])
def test_partitions_take_the_layout_of_the_default(db, key, bits, epoch):
    db.execute(f"""CREATE DOMAIN small AS bigint DEFAULT snowflake53_id(); CREATE DOMAIN smaller AS small;
                   CREATE DOMAIN discord AS bigint DEFAULT snowflake_id(snowflake_epoch('discord'));
                   CREATE TABLE t (id {key}) PARTITION BY RANGE (id); SET quote_all_identifiers = on""")
    made = db.column("SELECT snowflake_create_partitions('t', '1 day', now() + '2 days')::text")
    assert len(made) == 3
    assert db.value("INSERT INTO t DEFAULT VALUES RETURNING tableoid::regclass::text") in made
    decoder = f"snowflake{'53' if bits == 53 else ''}_timestamp(id{epoch})"
    plan = db.plan(f"SELECT FROM t WHERE {decoder} >= current_date + 2")
    assert [name.strip('"') in plan for name in made] == [False, False, True]


@pytest.mark.parametrize("default", [
    "snowflake53_expand(snowflake53_id())", "snowflake_id(-53)", "snowflake53_id() * 2",
    "CASE WHEN random() < 0.5 THEN snowflake53_id() ELSE snowflake_id() END"])
def test_a_default_that_hides_the_layout_gets_no_partitions(db, default):
    db.execute(f"CREATE TABLE t (id bigint DEFAULT {default}) PARTITION BY RANGE (id)")
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="cannot tell the epoch and layout"):
        db.execute("SELECT snowflake_create_partitions('t', '1 day', now())")


def test_a_64_bit_bound_on_a_53_bit_key_is_an_error(db):
    db.execute(TABLE + """ PARTITION BY RANGE (id);
        CREATE TABLE old PARTITION OF t FOR VALUES FROM (MINVALUE) TO (snowflake_min_id('2026-01-01'))""")
    with pytest.raises(psycopg.errors.InvalidTableDefinition, match="public.old has a 64-bit bound"):
        db.execute("SELECT snowflake_create_partitions('t', '1 day', now())")


def test_a_conversion_names_the_decoders_of_the_other_size(shop):
    shop.bits = 53
    shop.db.execute("""
        CREATE TABLE t (id serial PRIMARY KEY,
                        at timestamptz GENERATED ALWAYS AS (snowflake_timestamp(id)) STORED);
        CREATE MATERIALIZED VIEW m AS SELECT snowflake_node(id) FROM t;
        CREATE VIEW v AS SELECT snowflake_timestamp(id) FROM t;
        CREATE VIEW suited AS SELECT snowflake53_timestamp(id) FROM t""")
    blockers = shop.refusal()
    assert "column at of" in blockers and "view public.m" in blockers and "public.v" not in blockers
    shop.db.execute("ALTER TABLE t DROP at; DROP MATERIALIZED VIEW m")
    (note,) = [note for _, _, note, *_ in shop.plan() if "not for 53-bit IDs" in note]
    assert "view public.v reads public.t.id and calls snowflake_timestamp()" in note


def test_a_narrow_column_with_the_right_default_is_only_widened(shop):
    shop.bits = 53
    shop.db.execute("CREATE TABLE t (id int DEFAULT snowflake53_id())")
    shop.plan(dry_run=False)
    assert 2 ** 49 < shop.insert() < 2 ** 53


@pytest.mark.parametrize("column", ["id", None], ids=["column", "schema"])
def test_converting(shop, column):
    shop.db.execute("""CREATE TABLE t (id serial PRIMARY KEY CHECK (id < 2 ^ 53)); CREATE VIEW v AS TABLE t;
                       CREATE TABLE u (t int REFERENCES t); INSERT INTO t DEFAULT VALUES""")
    target = ("t" if column else "public", column)
    assert "New IDs do not suit" in shop.refusal(*target)
    shop.bits = 53
    assert "64 bits" not in shop.convert(*target)
    id = shop.insert("v")
    shop.db.execute("INSERT INTO u VALUES (%s)", [id])
    assert shop.db.value("SELECT now() - snowflake53_timestamp(max(id)) < '1 hour' FROM t")


@pytest.mark.parametrize("column", ["id", None], ids=["column", "schema"])
def test_a_conversion_to_64_bits_says_so_first(shop, column):
    shop.db.execute("CREATE TABLE t (id serial PRIMARY KEY); CREATE MATERIALIZED VIEW v AS TABLE t")
    statement, undo, note, *_ = shop.plan("t" if column else "public", column)[0]
    assert statement is undo is None and "JavaScript" in note and "bits => 53" in note


def test_old_ids_that_are_too_large(shop):
    shop.bits = 53
    shop.db.execute("CREATE TABLE t (id bigserial PRIMARY KEY); INSERT INTO t VALUES (9007199254740992)")
    assert "to 9007199254740992, do not fit in 53 bits" in shop.refusal()
    shop.db.execute("UPDATE t SET id = -id")
    assert "do not fit in 53 bits" in shop.refusal()
    shop.db.execute("UPDATE t SET id = snowflake53_max_id(now() + '1 hour')")
    advice = shop.refusal("public", None).split("superuser run ")[1].split(". Otherwise")[0]
    shop.server.sql("SELECT " + advice, dbname="shop")
    shop.server.sql(ONE, dbname="shop")
    shop.convert()
    assert shop.insert() == shop.db.value("SELECT max(id) FROM t")


def test_an_old_id_of_the_next_millisecond_is_too_large_as_well(shop):
    shop.bits = 53
    shop.server.stop_clock_at((int(time.time()) // 2 + 1) * 2 * 10 ** 9)
    shop.db.execute("CREATE TABLE t (id bigserial); INSERT INTO t SELECT snowflake53_max_id(now()) + 1")
    assert "is above the next one" in shop.refusal()


@pytest.mark.parametrize("default, bits", [("snowflake_id()", 53), ("snowflake53_id()", 64)])
def test_a_key_of_the_other_layout_is_not_taken_for_converted(shop, default, bits):
    shop.bits = bits
    shop.db.execute(f"CREATE TABLE t (id bigint PRIMARY KEY DEFAULT {default})")
    assert "already gets IDs in another epoch or layout" in shop.refusal()
    assert shop.plan("public", None) == [
        (None, None, f"Column public.t.id already gets {117 - bits}-bit IDs, and is left alone.", "skipped",
         "public.t.id")]


def test_a_conversion_calls_no_namesake_and_waits_for_no_table_without_a_default(server, db):
    for signature in "snowflake_timestamp(integer, bigint)", "snowflake53_max_id(text)":
        db.execute(f"CREATE FUNCTION {signature} RETURNS int LANGUAGE plpgsql AS $$BEGIN RAISE 'run'; END$$")
    db.execute("CREATE TABLE t (id bigserial PRIMARY KEY); CREATE TABLE busy (x text, n bigint)")
    server.connect().execute("BEGIN; LOCK busy")
    db.execute("SET lock_timeout = '5s'")
    for bits in 53, 64:
        assert db.rows("SELECT * FROM snowflake_convert_schema('public', true, %s)", bits)


@pytest.mark.parametrize("call, message", [
    ("convert('t', 'id', bits => 32)", "53 or 64, not 32"),
    ("convert_schema('public', bits => 63)", "not 63"),
    ("convert('t', 'id', bits => 53, epoch_ms => 1420070400000)", "custom epoch"),
    ("convert('t', 'id', epoch_ms => -53)", "epoch_ms -53 is out of range")])
def test_bad_arguments_of_a_conversion(db, call, message):
    db.execute("CREATE TABLE t (id serial PRIMARY KEY)")
    with pytest.raises(psycopg.errors.InvalidParameterValue, match=message):
        db.execute("SELECT snowflake_" + call)


def test_the_layouts_own_number_is_no_epoch(db):
    db.execute("""CREATE TABLE t (id bigint PRIMARY KEY, n int); INSERT INTO t VALUES (snowflake53_id());
                  INSERT INTO t SELECT generate_series(1, 20000); ANALYZE t; SET enable_seqscan = off;
                  SET enable_bitmapscan = off; ALTER TABLE t ALTER id SET DEFAULT snowflake_id(-53)""")
    with pytest.raises(psycopg.Error, match="epoch_ms -53"):
        db.execute("SELECT FROM t WHERE snowflake_timestamp(id, (SELECT -53)) > '2024-01-01'")
    with pytest.raises(psycopg.Error, match="epoch_ms -53"):
        with db.cursor().copy("COPY t (n) FROM STDIN") as stream:
            stream.write("1\n")
