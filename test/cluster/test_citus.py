"""A coordinator and two workers, set up as in docs/sharding.md. These run only where Citus is installed."""
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness.cluster import Cluster, Refused, has_extension
from harness.manual import examples
from harness.process import free_port, wait_for

pytestmark = pytest.mark.skipif(not has_extension("citus"), reason="Citus is not installed")
(SETTINGS,) = examples("docs/sharding.md", "ini", "Citus")
START, TABLES, ADD_COLUMN, DROP_IDENTITY, CONVERT = examples("docs/sharding.md", "pgsql", "Citus")
CHECK = START.split(";")[1]


@pytest.fixture
def new_node(keep):
    numbers = itertools.count()

    def start():
        node = keep(Cluster(
            host=f"citus-{next(numbers)}", listen_addresses="127.0.0.1", port=free_port(), ssl="off",
            wal_level="logical", wal_writer_delay="10ms", max_connections=100, max_worker_processes=16,
            **{"citus.node_conninfo": "sslmode=disable", "citus.local_hostname": "127.0.0.1",
               "citus.shard_count": 6, "citus.enable_statistics_collection": "off"}))
        with open(node.data / "postgresql.conf", "a") as conf:
            conf.write(SETTINGS)
        node.start().sql("CREATE EXTENSION citus")
        return node
    return start


@pytest.fixture
def nodes(new_node):
    coordinator, *workers = nodes = [new_node() for _ in range(3)]
    coordinator.sql(f"SELECT citus_set_coordinator_host('127.0.0.1', {coordinator.port})")
    for worker in workers:
        coordinator.sql(f"SELECT citus_add_node('127.0.0.1', {worker.port})")
    assert coordinator.psql(START) == "t\n"
    return nodes


@pytest.fixture
def db(nodes):
    return nodes[0].connect()


@pytest.fixture(params=["snowflake", "snowflake53"])
def prefix(request, nodes):
    nodes[0].psql("BEGIN;" + TABLES.replace("snowflake_id", f"{request.param}_id") + "COMMIT")
    return request.param


def replicas(db, table):
    return db.column("SELECT result FROM run_command_on_placements(%s, 'SELECT sum(id) FROM %%s')", table)


def test_the_check_finds_shared_node_ids_and_a_node_without_any(nodes, db):
    for setting, is_distinct in [("1", False), ("1-3", False), ("other=9", False), ("10-13", True)]:
        nodes[2].sql(f"ALTER SYSTEM SET snowflake.node_id = '{setting}'")
        nodes[2].restart()
        assert nodes[0].value(CHECK) is is_distinct


def test_every_form_of_insert_through_every_node(nodes, db, prefix):
    def insert(node):
        with node.open() as session:
            for table, columns, values in [("orders", "item", "{}"), ("countries", "name", "{}"),
                                           ("events", "tenant, item", "7, {}")]:
                into = f"INSERT INTO {table} ({columns})"
                for n in range(8):  # the last few use a prepared plan
                    session.execute(f"{into} VALUES ({values.format('%s')}) RETURNING id", [str(n)],
                                    prepare=True)
                session.execute(f"{into} VALUES ({values.format(1)}), ({values.format(2)})")
                session.execute(f"{into} VALUES ({values.format(1)}) ON CONFLICT DO NOTHING")
                session.execute(f"WITH i AS ({into} VALUES ({values.format(1)}) RETURNING id) TABLE i")
                session.execute(f"DO $$ BEGIN {into} VALUES ({values.format(1)}); END $$")
                session.execute(f"{into} SELECT {values.format('n')} FROM generate_series(1, 1000) n")
                session.execute(f"{into} SELECT {values.format('item')} FROM source")
                with session.cursor().copy(f"COPY {table} ({columns}) FROM STDIN") as copy:
                    copy.write((values.format("x").replace(", ", "\t") + "\n") * 1000)
            session.execute("INSERT INTO events (tenant, item) TABLE source")

    nodes[0].psql("""CREATE TABLE source (tenant int, item text);
                     SELECT create_distributed_table('source', 'tenant');
                     INSERT INTO source SELECT n, n FROM generate_series(1, 5000) n""")
    with ThreadPoolExecutor() as pool:
        list(pool.map(insert, nodes))
    ids = [id for table in ["orders", "countries", "events"] for id in db.column(f"SELECT id FROM {table}")]
    assert len(set(ids)) == len(ids) == 3 * (3 * 7013 + 5000)
    assert len(set(replicas(db, "countries"))) == 1


def test_time_queries_and_retention(nodes, db, prefix):
    db.execute("SELECT snowflake_create_partitions('events', '1 month', '2026-06-01', '2026-01-01')")
    db.execute("ALTER TABLE events ADD country bigint REFERENCES countries")
    db.execute("CREATE TABLE rest PARTITION OF events DEFAULT")
    db.execute("SELECT snowflake_create_partitions('events', '1 month', '2026-07-01', '2026-01-01')")
    db.execute(f"""INSERT INTO events
                   SELECT n % 50, {prefix}_min_id(timestamptz '2026-01-01' + n * interval '3 min')
                   FROM generate_series(0, 99999) n""")
    db.execute("INSERT INTO orders SELECT id FROM events; ANALYZE")
    for node, table, query in itertools.product(nodes[:2], ["orders", "events"], [
            "SELECT count(*), sum(id) FROM {} WHERE T >= '2026-03-01' AND T < '2026-03-05'",
            "SELECT count(*) FROM {} WHERE T::date IN ('2026-02-02', '2026-05-05') OR T > now()",
            "SELECT count(*) FROM {} WHERE date_trunc('month', T) = '2026-04-01' AND T < now()",
            "SELECT min(T), max(T) FROM {}", "SELECT id FROM {} ORDER BY T DESC LIMIT 5",
            "SELECT count(*) FROM {} WHERE T > (SELECT max(T) - interval '1 day' FROM orders)",
            "SELECT count(*) FROM {} JOIN orders o USING (id) WHERE T::date = '2026-02-02'"]):
        query = query.format(table).replace("(T)", "( T)").replace(" T", f" {prefix}_timestamp(id)")
        on, off = (node.psql(f"""BEGIN; SET LOCAL citus.propagate_set_commands = local;
                                 SET LOCAL citus.enable_repartition_joins = on;
                                 SET LOCAL snowflake.enable_time_rewrite = {value}; {query}""")
                   for value in ["on", "off"])
        assert on == off != "0\n", query
    assert "Index Cond" in db.plan(f"SELECT item FROM orders WHERE {prefix}_timestamp(id) > now()")
    plan = db.plan(f"SELECT item FROM events WHERE {prefix}_timestamp(id) > '2026-07-20'")
    assert "events_2026_07" in plan and "events_2026_01" not in plan

    nodes[0].psql("""CREATE TABLE notes (tenant int, id bigint, FOREIGN KEY (tenant, id) REFERENCES events);
                     SELECT create_distributed_table('notes', 'tenant');
                     INSERT INTO notes SELECT tenant, id FROM events_2026_02 LIMIT 1;
                     CREATE TABLE old PARTITION OF events FOR VALUES FROM (0) TO (100);
                     INSERT INTO events VALUES (1, 1)""")
    expire = "SELECT snowflake_drop_partitions('events', '2026-03-01')"
    with pytest.raises(psycopg.errors.ForeignKeyViolation):
        db.execute(expire)
    db.execute("DELETE FROM notes")
    assert db.column(expire) == ["public.events_2026_01", "public.events_2026_02"]
    assert nodes[1].value("SELECT count(*) FROM events") == 100_001 - 59 * 480


def test_a_rebalance_onto_a_new_node_under_writes(nodes, db, new_node, prefix):
    done = threading.Event()

    def write(node):
        ids = []
        with node.open() as session:
            while not done.wait(0.01):
                ids += session.column("INSERT INTO orders (item) VALUES ('a'), ('b') RETURNING id")
                ids += session.column("INSERT INTO events (tenant) VALUES (%s) RETURNING id", len(ids))
        return ids

    added = new_node()
    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(write, node) for node in nodes]
        try:
            wait_for(lambda: db.value("SELECT count(*) FROM orders") > 100)
            db.execute(f"SELECT citus_add_node('127.0.0.1', {added.port})")
            writers.append(pool.submit(write, added))
            db.execute("SELECT rebalance_table_shards()")
        finally:
            done.set()
    ids = sorted(id for writer in writers for id in writer.result())
    assert ids == sorted(set(db.column("SELECT id FROM orders") + db.column("SELECT id FROM events")))
    assert db.value(CHECK)
    assert db.value(f"SELECT count(*) FROM citus_shards WHERE nodeport = {added.port}") > 1


def test_a_new_column_is_the_same_in_every_replica(nodes, db):
    nodes[0].psql("""CREATE TABLE currencies (code int PRIMARY KEY);
                     SELECT create_reference_table('currencies');
                     INSERT INTO currencies SELECT generate_series(1, 100);""" + ADD_COLUMN)
    assert len(set(replicas(db, "currencies"))) == 1
    assert db.value("SELECT count(DISTINCT id) FROM currencies") == 100


@pytest.mark.parametrize("key, column", [
    ("serial", "n"), ("bigserial", "id"), ("bigint GENERATED ALWAYS AS IDENTITY", "n")])
def test_what_citus_cannot_alter_is_refused_and_the_way_out_works(nodes, db, key, column):
    nodes[0].psql(f"""CREATE TABLE users (id {key}, n int);
                      SELECT create_distributed_table('users', '{column}');
                      CREATE VIEW names AS SELECT id FROM users; INSERT INTO users (n) VALUES (1)""")
    for dry_run in True, False:
        with pytest.raises(Refused) as error:
            db.execute("SELECT snowflake_convert('users', 'id', %s)", [dry_run])
        assert "undistribute_table" in error.value.diag.message_hint
    nodes[0].psql((DROP_IDENTITY if "IDENTITY" in key else "") + CONVERT)
    assert nodes[1].value("INSERT INTO users (n) VALUES (2) RETURNING id") > 2 ** 53
    assert nodes[2].value("SELECT count(*) FROM names") == 2


def test_other_bigint_keys_are_converted_in_place_and_undone(nodes, db):
    nodes[0].psql("""CREATE TABLE kinds (id bigserial PRIMARY KEY); SELECT create_reference_table('kinds');
                     CREATE TABLE items (n int, id bigserial, kind bigint REFERENCES kinds,
                                         PRIMARY KEY (n, id));
                     SELECT create_distributed_table('items', 'n'); INSERT INTO kinds DEFAULT VALUES;
                     CREATE TABLE others (id bigint DEFAULT nextval('items_id_seq'))""")
    insert = "INSERT INTO items (n) VALUES (1) RETURNING id"
    old_id = nodes[1].value(insert)
    with pytest.raises(Refused, match="only on the coordinator"):
        nodes[1].sql("SELECT snowflake_convert('items', 'id', true)")
    undo = db.column("SELECT undo FROM snowflake_convert_schema('public') WHERE undo IS NOT NULL")
    assert nodes[1].value(insert) > 2 ** 53
    nodes[0].psql("\n".join(reversed(undo)))
    assert nodes[1].value(insert) == old_id + 1


def test_a_distributed_table_becomes_the_first_partition(nodes, db):
    nodes[0].psql("""CREATE TABLE logs (n int, id bigserial); SELECT create_distributed_table('logs', 'n');
                     INSERT INTO logs VALUES (1); SELECT snowflake_convert('logs', 'id')""")
    (recipe,) = examples("docs/retention.md", "sql", "Partitioning a converted table")
    nodes[0].psql(recipe.replace("ALTER TABLE logs ATTACH", "SELECT create_distributed_table('logs', 'n');"
                                                            "ALTER TABLE logs ATTACH"))
    assert nodes[1].value("SELECT count(*) FROM logs") == 1


def test_an_update_reaches_every_node(nodes):
    nodes[0].psql("""DROP EXTENSION snowflake; CREATE EXTENSION snowflake VERSION '1.1.0';
                     ALTER EXTENSION snowflake UPDATE""")
    assert all(node.value("SELECT snowflake53_id()") for node in nodes)


@pytest.mark.parametrize("rewrite", ["on", "off"])
def test_retention_statements_work_and_are_guarded_on_the_shards(db, rewrite):
    db.execute(f"""SET snowflake.enable_time_rewrite = {rewrite};
        CREATE TABLE logs (id bigint PRIMARY KEY DEFAULT snowflake_id(), line text);
        CREATE TABLE notes (id bigint PRIMARY KEY REFERENCES logs ON DELETE CASCADE);
        CREATE TABLE policy AS SELECT now() - interval '90 days' AS cutoff""")
    db.execute("""SELECT create_distributed_table('logs', 'id'), create_distributed_table('notes', 'id'),
                         create_reference_table('policy')""")
    db.execute("""INSERT INTO logs VALUES (snowflake_min_id(now() - interval '100 days')), (DEFAULT);
                  INSERT INTO notes SELECT id FROM logs""")
    expired = "snowflake_timestamp(id) < now() - interval '90 days'"
    guarded = [
        f"DELETE FROM logs WHERE {expired}", f"UPDATE logs SET line = 'x' WHERE {expired} OR line = 'y'",
        "DELETE FROM logs USING policy WHERE snowflake_timestamp(id) < cutoff",
        f"DELETE FROM notes WHERE id IN (SELECT id FROM logs WHERE {expired})",
        f"WITH gone AS (DELETE FROM logs WHERE {expired} RETURNING id) SELECT * FROM gone"]
    others = [
        "DELETE FROM logs WHERE id < snowflake_min_id(now() - interval '90 days')",
        f"DELETE FROM logs WHERE id IN (SELECT id FROM logs WHERE {expired} LIMIT 10)",
        f"WITH old AS MATERIALIZED (SELECT id FROM logs WHERE {expired}) "
        "DELETE FROM notes WHERE id IN (TABLE old)",
        "MERGE INTO logs USING notes ON logs.id = notes.id "
        "WHEN MATCHED AND snowflake_timestamp(logs.id) BETWEEN '2020-01-01Z' AND "
        f"'{db.value('TABLE policy')}' THEN DELETE"]
    for statement in guarded + others:
        with db.transaction(force_rollback=True):
            assert db.execute(statement).rowcount == 1, statement

    db.execute("INSERT INTO logs VALUES (7); INSERT INTO notes VALUES (7)")
    for statement in guarded:
        with pytest.raises(psycopg.errors.DataException, match="selects ID 7"):
            db.execute(statement)
    with pytest.raises(psycopg.errors.DatatypeMismatch):
        db.execute("DELETE FROM notes WHERE id < snowflake53_min_id(now())")
    assert db.value("SELECT count(*) FROM logs") == 3
