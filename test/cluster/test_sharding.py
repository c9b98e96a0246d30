"""Runs the recipes in docs/sharding.md, but for those of Citus."""
import re

import psycopg
import pytest

from harness.cluster import has_extension
from harness.manual import examples

PAGE = "docs/sharding.md"


def test_hash_shards_behind_postgres_fdw(start):
    front = start(snowflake_node_id=9).connect()
    shards = [start(snowflake_node_id=node) for node in (1, 2)]
    on_shards, recipe = examples(PAGE, "pgsql", "postgres_fdw")
    for n, shard in enumerate(shards, 1):
        shard.sql(on_shards.replace("orders_1", f"orders_{n}").replace("REMAINDER 0", f"REMAINDER {n - 1}")
                  + f"CREATE ROLE app LOGIN; GRANT ALL ON orders_{n} TO app")
        recipe = recipe.replace(f"host 'shard{n}', dbname 'shop'",
                                f"host '{shard.home}', port '{shard.port}', dbname 'postgres'")
    front.execute(recipe)

    front.execute("""INSERT INTO orders (item) SELECT 'new' FROM generate_series(1, 10000);
                     INSERT INTO orders SELECT n, 'old' FROM generate_series(1, 10000) n""")
    assert front.value("SELECT count(DISTINCT id) FROM orders") == 20_000
    assert all(9000 < shard.value("SELECT count(*) FROM orders") < 11000 for shard in shards)
    for table in ["orders", "orders_1"]:
        for condition in ["> '2024-01-01'", "> now() - interval '1 hour'", "::date >= current_date - 1"]:
            query = f"SELECT id FROM {table} WHERE snowflake_timestamp(id){condition}"
            plan = front.plan(query, "ANALYZE, VERBOSE")
            assert plan.count("(id > ") >= plan.count("Remote SQL") > 0 and "Rows Removed" not in plan, plan
            assert len(front.rows(query)) == front.value(f"SELECT count(*) FROM {table} WHERE item = 'new'")
    assert "SELECT count(*)" in front.plan("SELECT count(*) FROM orders_1 WHERE snowflake_timestamp(id) "
                                           "> now() - interval '1 hour'", "VERBOSE")

    with pytest.raises(psycopg.errors.IntegrityError):
        shards[0].sql("INSERT INTO orders (item) VALUES ('direct')")
    for table in ["orders", "orders_1"]:
        with pytest.raises(psycopg.errors.CheckViolation):
            shards[0].sql(f"INSERT INTO {table} SELECT snowflake_id() FROM generate_series(1, 100)")


@pytest.mark.skipif(not has_extension("timescaledb"), reason="TimescaleDB is not installed")
@pytest.mark.parametrize("prefix", ["snowflake_", "snowflake53_"])
def test_a_hypertable_by_the_time_of_its_key(start, prefix):
    db = start(shared_preload_libraries="timescaledb",
               **{"timescaledb.max_background_workers": 0, "timescaledb.telemetry_level": "off"}).connect()
    db.execute("CREATE EXTENSION timescaledb")
    db.execute(examples(PAGE, "pgsql", "TimescaleDB")[0].replace("snowflake_", prefix))
    db.execute(f"""INSERT INTO readings SELECT {prefix}min_id(now() - n * interval '1 hour')
                   FROM generate_series(1, 2400) n;  INSERT INTO readings DEFAULT VALUES""")
    query = f"SELECT count(*) FROM readings WHERE {prefix}timestamp(id) > now() - interval '90 minutes'"
    assert db.value(query) == 2
    assert len(set(re.findall(r"on (_hyper\w+_chunk)\b", db.plan(query, "ANALYZE")))) in (1, 2)
    job = db.value("SELECT job_id FROM timescaledb_information.jobs WHERE hypertable_name = 'readings'")
    db.execute(f"CALL run_job({job})")
    assert 90 * 24 <= db.value("SELECT count(*) FROM readings") <= 91 * 24 + 1
