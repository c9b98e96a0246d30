"""Random joins of up to four tables give the same rows with the rewrite as without it, in any plan."""
import random
import re
from collections import Counter

import pytest

pytestmark = [pytest.mark.every_version, pytest.mark.sanitized]

# Two events every 20 minutes, across New York's change of clocks. The three small tables repeat their
# values, which makes Memoize pay.
SCHEMA = """
    CREATE FUNCTION at(n int) RETURNS timestamptz IMMUTABLE
        RETURN to_timestamp(extract(epoch FROM timestamp '2024-11-02') + n * 1200);
    CREATE TABLE plain (id bigint PRIMARY KEY, tenant int, u int UNIQUE, pad text);
    CREATE INDEX ON plain (tenant, id);
    INSERT INTO plain SELECT snowflake_compose(at(g / 2), 1, g % 2), g / 2 % 50, g, 'x'
        FROM generate_series(0, 2999) g;
    INSERT INTO plain VALUES (-1, 1, -1, 'x'), (-4194304, 2, -2, 'x'), (0, NULL, NULL, NULL);

    CREATE TABLE blocks AS TABLE plain;
    CREATE INDEX ON blocks USING brin (id) WITH (pages_per_range = 1); CREATE INDEX ON blocks (tenant);

    CREATE TABLE parts (LIKE plain) PARTITION BY RANGE (id);
    CREATE UNIQUE INDEX ON parts (id, tenant); CREATE INDEX ON parts (tenant, id DESC);
    CREATE TABLE early PARTITION OF parts FOR VALUES FROM (0) TO (snowflake_min_id(at(3)));
    CREATE TABLE middle PARTITION OF parts
        FOR VALUES FROM (snowflake_min_id(at(3))) TO (snowflake_min_id(at(700))) PARTITION BY HASH (tenant);
    CREATE TABLE even PARTITION OF middle FOR VALUES WITH (MODULUS 2, REMAINDER 0);
    CREATE TABLE odd PARTITION OF middle FOR VALUES WITH (MODULUS 2, REMAINDER 1);
    CREATE TABLE rest (pad text, u int, tenant int, id bigint NOT NULL);
    ALTER TABLE parts ATTACH PARTITION rest DEFAULT;
    INSERT INTO parts TABLE plain;

    CREATE EXTENSION postgres_fdw;
    CREATE SERVER self FOREIGN DATA WRAPPER postgres_fdw
        OPTIONS (host '{home}', port '{port}', dbname 'postgres', fetch_size '1000');
    CREATE USER MAPPING FOR postgres SERVER self OPTIONS (user 'postgres');
    CREATE TABLE first_rows AS SELECT * FROM plain WHERE id < snowflake_min_id(at(100));
    CREATE FOREIGN TABLE remote (id bigint, tenant int, u int, pad text) SERVER self
        OPTIONS (table_name 'first_rows');
    CREATE TABLE shards (LIKE plain) PARTITION BY RANGE (id);
    CREATE TABLE near PARTITION OF shards FOR VALUES FROM (snowflake_min_id(at(100))) TO (MAXVALUE);
    CREATE INDEX ON near (id); INSERT INTO near TABLE plain EXCEPT TABLE first_rows;
    CREATE FOREIGN TABLE far PARTITION OF shards FOR VALUES FROM (MINVALUE) TO (snowflake_min_id(at(100)))
        SERVER self OPTIONS (table_name 'first_rows');
    CREATE TABLE abroad (LIKE plain) PARTITION BY RANGE (id);
    CREATE TABLE east_rows AS SELECT * FROM first_rows WHERE id < snowflake_min_id(at(2));
    CREATE TABLE west_rows AS TABLE first_rows EXCEPT TABLE east_rows;
    CREATE FOREIGN TABLE east PARTITION OF abroad FOR VALUES FROM (MINVALUE) TO (snowflake_min_id(at(2)))
        SERVER self OPTIONS (table_name 'east_rows');
    CREATE FOREIGN TABLE west PARTITION OF abroad FOR VALUES FROM (snowflake_min_id(at(2))) TO (MAXVALUE)
        SERVER self OPTIONS (table_name 'west_rows');
    CREATE VIEW united AS TABLE plain UNION ALL TABLE parts;

    CREATE TABLE a AS SELECT g k, at(g % 5) t, at(g % 5 + g % 3 * 40) ends, at(g % 5 * 70)::date AS day
        FROM generate_series(0, 59) g UNION ALL SELECT 60, NULL, NULL, NULL;
    CREATE TABLE c AS SELECT g k, g % 5 * 2 + g / 5 % 2 x FROM generate_series(0, 60) g;
    CREATE TABLE d AS SELECT g k, g % 5 tenant FROM generate_series(0, 60) g;
    ALTER TABLE d ADD PRIMARY KEY (k);
    ANALYZE; ANALYZE remote, far, east, west"""

T = "snowflake_timestamp(e.id)"
SOURCES = ["plain"] * 4 + ["parts"] * 2 + ["blocks", "remote", "shards", "abroad", "united"]
ON_TIME = [f"{T} = a.t"] * 4 + [
    f"{T} BETWEEN a.t AND a.ends", f"a.t < {T} AND {T} < a.ends", f"{T} <= a.t", f"{T}::date = a.day",
    f"{T} <@ tstzrange(a.t, a.ends)", f"date_trunc('hour', {T}) = a.t", f"{T} - interval '1 day' = a.t",
    f"date_bin('40 min', {T}, '2024-01-01Z') = a.t", f"{T} IN (a.t, a.ends)", f"({T}, e.u) <= (a.t, a.k)",
    f"({T} = a.t OR e.u = a.k)", f"a.k % 2 = 0 AND {T} BETWEEN date_trunc('hour', a.t) AND a.ends",
    f"a.k > 30 AND {T} = date_trunc('hour', a.ends)", f"a.k NOT IN (SELECT x FROM c) AND {T} = a.t"]

# What each method turns off, and the node that then shows in most plans.
METHODS = {"Memoize": "hashjoin mergejoin material", "Nested Loop": "hashjoin mergejoin memoize",
           "Hash": "nestloop mergejoin", "Merge": "nestloop hashjoin"}
SCANS = ["", "seqscan", "seqscan bitmapscan", "seqscan bitmapscan", "seqscan indexscan"]


def random_filter(rng, now):
    time, other = (f"at({rng.choice([0, 1, 3, 4, 70, 90, 100, 700])})" for _ in range(2))
    return rng.choice([
        f"{T} <= now()", f"{T} < {time}", f"{T} >= {now}", f"{T} BETWEEN {now} AND {time}",
        f"{T} IN ({now}, {time}, {other})", f"{T}::date = {now}::date", f"{T} < (SELECT {time})",
        f"({T} < {time} OR e.tenant = 3)", f"({T} = {time} OR {T} > {other})",
        f"({T}, e.u) < ({time}, 181)", f"{now} - {T} > interval '1 hour'", f"{T} IS NOT NULL"])


def random_join(rng, now):
    """Returns FROM and WHERE, in which e is the table with the IDs."""
    events = f"{rng.choice(SOURCES)} e"
    filters = [random_filter(rng, now) for _ in range(rng.choice([0, 0, 1, 2]))]
    if rng.random() < 0.2:
        return f"FROM {events} WHERE " + " AND ".join([random_filter(rng, now), *filters])

    others = rng.choice(["", "c", "d", "cd", "cd", "dc", "dc"])
    outer = "a" + "".join(f" {rng.choice(['', '', '', 'LEFT'])} JOIN {name} USING (k)" for name in others)
    on = [rng.choice(ON_TIME), *(dict(c="e.u = c.x", d="e.tenant = d.tenant")[name] for name in others)]
    rng.shuffle(on)
    inside, where = (" AND ".join(on + filters), "true") if rng.random() < 0.7 else (
        " AND ".join(on), " AND ".join(filters) or "true")
    kinds = ["", "LEFT", "LEFT", "RIGHT"] + ["FULL"] * bool(others)
    return rng.choice([f"FROM {outer} {rng.choice(kinds)} JOIN {events} ON {inside} WHERE {where}"] * 5 + [
        f"FROM {outer} LEFT JOIN LATERAL (SELECT * FROM {events} WHERE {inside} ORDER BY {T} DESC, id DESC "
        f"LIMIT 2) e ON true WHERE {where}",
        f"FROM {events} WHERE {rng.choice(['', 'NOT'])} EXISTS (SELECT FROM {outer} WHERE {inside})"])


def random_query(rng, now):
    join = random_join(rng, now)
    order = rng.choice(["", "DESC"])
    if rng.random() < 0.15:
        return (f"SELECT (SELECT count(*) FROM {rng.choice(SOURCES[3:])} e WHERE {rng.choice(ON_TIME[3:7])}) "
                f"FROM (SELECT * FROM a WHERE k < 10 ORDER BY k {order}) a ORDER BY k {order}")
    return rng.choice([
        f"SELECT count(*), count(e.pad), sum(e.u) {join}", f"SELECT count(*), count(e.pad), sum(e.u) {join}",
        f"SELECT e.tenant, count(*), max({T}) {join} GROUP BY 1 ORDER BY 1",
        f"SELECT {rng.choice(['min', 'max'])}({rng.choice([T, 'e.id'])}) {join}",
        f"SELECT e.id, e.u {join} ORDER BY {T} {order}, e.id {order} LIMIT {rng.choice([3, 50])}"])


def through_a_cursor(db, query):
    with db.transaction():
        db.execute(f"DECLARE rows SCROLL CURSOR FOR {query}")
        return [db.rows(f"FETCH {how} FROM rows") for how in ["2", "BACKWARD 1", "ALL", "ABSOLUTE 2"]]


def as_a_generic_plan(db, query):
    db.execute(f"DEALLOCATE ALL; PREPARE query (timestamptz) AS {query}")
    return [db.rows(f"EXECUTE query (at({n}))") for n in (2, 80)]


@pytest.mark.parametrize("method", METHODS)
def test_any_plan_gives_the_same_rows(server, method):
    server.psql(SCHEMA.format(home=server.home, port=server.port))
    ours, theirs = (server.connect(prepare_threshold=None) for _ in range(2))
    for db in ours, theirs:
        db.execute("SET timezone = 'America/New_York'; SET plan_cache_mode = force_generic_plan")
    theirs.execute("SET snowflake.enable_time_rewrite = off")
    rng = random.Random(method)
    seen, answers = Counter(), set()

    for _ in range(250):
        run = rng.choice([type(ours).rows] * 2 + [through_a_cursor, as_a_generic_plan])
        query = random_query(rng, "$1" if run is as_a_generic_plan else "at(2)")
        off = f"{METHODS[method]} {rng.choice(SCANS)}".split()
        if "RIGHT JOIN" in query or "EXISTS" in query:  # or the small tables are joined anew for each ID
            off = [name for name in off if name != "material"]
        settings = [f"enable_{name} = {name not in off}" for name in
                    "hashjoin mergejoin nestloop memoize material seqscan indexscan bitmapscan".split()]
        settings += [f"enable_partitionwise_aggregate = {rng.random() < 0.5}",
                     f"join_collapse_limit = {rng.choice([1, 8])}"]
        ours.execute("".join(f"SET {setting};" for setting in settings))
        answer = run(ours, query)
        assert answer == run(theirs, query), (query, settings)

        answers.add(str(answer))
        plan = ours.plan("EXECUTE query (at(2))" if run is as_a_generic_plan else query, "VERBOSE")
        seen.update(name for name, pattern in dict(
            method=method, index=r"Index Cond: .*\bid [<>]", foreign=r"Remote SQL: .*\(id [<>]",
            pruned="Subplans Removed").items() if re.search(pattern, plan))
    assert len(answers) > 100 and seen["method"] > 25 and seen["index"] > 40, seen
    assert seen["foreign"] > 5 and seen["pruned"] > 0, seen


def test_memoize_is_not_misled_about_a_unique_join(db):
    db.execute("""
        CREATE TABLE b (id bigint PRIMARY KEY, tenant int, u int UNIQUE, pad text);
        CREATE INDEX ON b (tenant, id);
        INSERT INTO b SELECT snowflake_compose('2026-01-01'::timestamptz + g / 2 * interval '1 s', 1, g % 2),
                             g / 2 % 1000, g, 'x' FROM generate_series(0, 199999) g;
        CREATE TABLE a AS SELECT g k, '2026-01-01'::timestamptz + g % 5 * interval '1 s' t
            FROM generate_series(0, 4999) g;
        CREATE TABLE c AS SELECT g k, g % 5 * 2 + g / 5 % 2 x FROM generate_series(0, 4999) g;
        CREATE TABLE d AS SELECT g k, g % 5 tenant FROM generate_series(0, 4999) g; ANALYZE""")
    assert db.value("""SELECT count(b.pad) FROM a JOIN c USING (k) JOIN d USING (k) LEFT JOIN b
                       ON snowflake_timestamp(b.id) = a.t AND b.tenant = d.tenant AND b.u = c.x""") == 5000
