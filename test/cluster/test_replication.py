"""Several servers that write to one logical table."""
import threading
from concurrent.futures import ThreadPoolExecutor

from harness.manual import examples
from harness.process import run, wait_for

TABLE = "CREATE TABLE t (id bigint PRIMARY KEY DEFAULT snowflake_nextval(), region int)"


def test_two_servers_write_to_each_other_and_converge(start):
    servers = [start(snowflake_node_id=node, wal_level="logical", wal_writer_delay="10ms")
               for node in (1, 2)]
    for node, server in enumerate(servers, 1):
        # Each publishes only its own rows, so that none comes back.
        server.psql(f"{TABLE}; CREATE PUBLICATION p FOR TABLE t WHERE (id >> 12 & 1023 = {node})")
    for server, other in zip(servers, reversed(servers)):
        server.sql(f"CREATE SUBSCRIPTION s CONNECTION '{other.dsn()}' PUBLICATION p "
                   "WITH (copy_data = false)")

    def write(server):
        for _ in range(10):
            server.sql("INSERT INTO t (region) SELECT %s FROM generate_series(1, 5000)", server.port)

    with ThreadPoolExecutor() as pool:
        list(pool.map(write, servers))
    for server in servers:
        wait_for(lambda: server.value("SELECT count(*) FROM t") == 100_000)
    assert servers[0].sql("TABLE t ORDER BY id") == servers[1].sql("TABLE t ORDER BY id")


APPLICATION = """
    CREATE TABLE sensors (id serial PRIMARY KEY, number serial UNIQUE, name text);
    CREATE TABLE readings (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, sensor int REFERENCES sensors,
                           value int CHECK (value >= 0), updated_at timestamptz, UNIQUE (sensor, id));
    CREATE INDEX ON readings (updated_at) WHERE value > 5;
    CREATE TABLE changes (reading bigint, seen boolean);
    CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS
        'BEGIN new.updated_at := clock_timestamp(); INSERT INTO changes VALUES (new.id); RETURN new; END';
    CREATE TRIGGER touch BEFORE INSERT OR UPDATE ON readings FOR EACH ROW EXECUTE FUNCTION touch();
    CREATE MATERIALIZED VIEW totals AS SELECT sensor, sum(value) FROM readings GROUP BY 1;
    INSERT INTO sensors (name) VALUES ('a'), ('b');
    INSERT INTO readings (sensor, value) SELECT n % 2 + 1, n FROM generate_series(1, 5000) n"""
WRITES = """INSERT INTO sensors DEFAULT VALUES; INSERT INTO readings VALUES (DEFAULT, 1, 7);
            UPDATE readings SET value = value + 1 WHERE id % 500 = 0;
            UPDATE changes SET seen = true WHERE reading = 1;
            DELETE FROM readings WHERE id = (SELECT min(id) FROM readings WHERE id % 500 > 0)"""


def test_the_route_by_logical_replication_under_writes(start):
    old, new = (start(snowflake_node_id=node, wal_level="logical", wal_writer_delay="10ms")
                for node in (1, 2))
    for server in old, new:
        server.sql("DROP EXTENSION snowflake")
    old.psql(APPLICATION)
    begin, finish = examples("docs/migrating.md", "sh", "A large database, with little downtime")

    def follow(script):
        run("bash", "-eo", "pipefail", "-c", script.replace("psql ", "psql -XvON_ERROR_STOP=1 "),
            env=dict(new.client_environment(), OLD=old.dsn(), NEW=new.dsn()))

    stop = threading.Event()

    def write():
        with old.open() as session:
            while not stop.is_set():
                session.execute(WRITES)

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(write)
        try:
            follow(begin)
            wait_for(lambda: new.value("SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel"))
        finally:
            stop.set()
        writer.result()
    follow(finish)

    old.sql("REFRESH MATERIALIZED VIEW totals")
    for query in [*(f"SELECT t::text FROM {name} t ORDER BY 1"
                    for name in ["sensors", "readings", "changes", "totals"]),
                  "SELECT indexdef FROM pg_indexes WHERE schemaname = 'public' ORDER BY 1",
                  "SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid >= 16384 ORDER BY 1"]:
        assert new.sql(query) == old.sql(query) != []
    new.sql(WRITES)
    assert new.sql("SELECT snowflake_node(max(id)), max(number) = count(*) FROM sensors") == [(2, True)]
