"""Time queries on the key, beside the fastest way to ask the same of an indexed created_at."""
from functools import partial

from bench.keys import rows, time_alternately
from bench.report import race, timed

T = "snowflake_timestamp(id)"
COUNT = 10_000_000
END = "timestamptz '2024-04-25 17:46:40Z'"  # the last row's time
DAY = "created_at >= '2024-02-01Z' AND created_at < '2024-02-02Z'"

# A name, the query with {t} for the time, and what to ask of the column if that is faster.
QUERIES = [
    ("a minute, by `BETWEEN`", "sum(n) {of} WHERE {t} BETWEEN '2024-02-01Z' AND '2024-02-01 00:01Z'", None),
    ("a day, by `BETWEEN`", "sum(n) {of} WHERE {t} BETWEEN '2024-02-01Z' AND '2024-02-02Z'", None),
    ("the newest ten", "* {of} ORDER BY {t} DESC LIMIT 10", None),
    ("the newest ten, with `id` to break ties", "* {of} ORDER BY {t} DESC, id DESC LIMIT 10", None),
    ("a tenant's newest ten", "* {of} WHERE tenant = 7 ORDER BY {t} DESC LIMIT 10", None),
    ("`min` and `max`", "min({t}), max({t}) {of}", None),
    ("a join to 20 hours", "sum(n) {of} JOIN sales ON {t} BETWEEN starts AND ends", None),
    ("a join on `T = …`", "sum(n) {of} JOIN sales ON {t} = starts", None),
    ("a join on `T IN (…, …)`", "sum(n) {of} JOIN sales ON {t} IN (starts, ends)", None),
    ("a join on an `OR`",
     "sum(n) {of} JOIN sales ON {t} BETWEEN starts AND ends OR {t} = ends + '1 day'", None),
    ("a join on `(T, id) > (…)`",
     "sum(n) {of} JOIN sales ON ({t}, id) > (ends + '16 days', 0) AND starts > '2024-04-05Z'", None),
    ("an outer join with a condition", "sum(n) FROM sales LEFT JOIN {table} ON ends > '2024-02-01Z' "
     "AND {t} BETWEEN starts AND starts + 2 * (ends - starts)", None),
    ("a correlated subquery", "(SELECT count(*) {of} WHERE {t} BETWEEN starts AND ends) FROM sales", None),
    ("`T::date = …`", "sum(n) {of} WHERE {t}::date = '2024-02-01'", DAY),
    ("`date_trunc('day', T) = …`", "sum(n) {of} WHERE date_trunc('day', {t}) = '2024-02-01Z'", DAY),
    ("`T AT TIME ZONE … >= …`", "sum(n) {of} WHERE {t} AT TIME ZONE 'Asia/Tokyo' >= '2024-04-26 02:00'",
     "created_at >= '2024-04-25 17:00Z'"),
    ("`… - T < interval '1 hour'`", f"sum(n) {{of}} WHERE {END} - {{t}} < interval '1 hour'",
     f"created_at > {END} - interval '1 hour'"),
    ("`T + interval '1 day' > …`", "sum(n) {of} WHERE {t} + interval '1 day' > '2024-04-25 18:00Z'",
     "created_at > '2024-04-24 18:00Z'"),
    ("`T <@ tstzrange(…)`", "sum(n) {of} WHERE {t} <@ tstzrange('2024-02-01Z', '2024-02-02Z')", DAY),
]


def queries(server, report, keys):
    db = server.connect()
    db.execute(f"""
        CREATE TABLE stamped AS
        SELECT n::bigint id, '2024-01-01Z'::timestamptz + n * interval '1 s' created_at, n % 1000 tenant, n
        FROM {rows(COUNT)};
        CREATE TABLE keyed AS SELECT snowflake_compose(created_at, 1, 0) id, tenant, n FROM stamped;
        CREATE TABLE keyed53 AS SELECT snowflake53_min_id(created_at) id, tenant, n FROM stamped;
        ALTER TABLE stamped ADD PRIMARY KEY (id);
        ALTER TABLE keyed ADD PRIMARY KEY (id), ALTER id SET DEFAULT snowflake_id();
        ALTER TABLE keyed53 ADD PRIMARY KEY (id), ALTER id SET DEFAULT snowflake53_id();
        CREATE INDEX ON stamped (created_at); CREATE INDEX ON stamped (tenant, created_at);
        CREATE INDEX ON keyed (tenant, id); CREATE INDEX ON keyed53 (tenant, id);
        CREATE TABLE sales AS SELECT starts, starts + interval '1 hour' ends
        FROM generate_series('2024-01-05Z'::timestamptz, '2024-04-10Z', '5 days') starts""")
    db.execute("VACUUM ANALYZE")

    ours, ours53, theirs = {}, {}, {}
    for name, query, condition in QUERIES:
        texts = ["SELECT " + query.format(t=T, of="FROM keyed", table="keyed"),
                 "SELECT " + query.format(t="snowflake53_timestamp(id)", of="FROM keyed53", table="keyed53"),
                 f"SELECT sum(n) FROM stamped WHERE {condition}" if condition
                 else "SELECT " + query.format(t="created_at", of="FROM stamped", table="stamped")]
        answers = [[row[-1] for row in db.rows(text)] for text in texts]
        assert answers[0] == answers[1] == answers[2], name
        ours[name], ours53[name], theirs[name] = time_alternately(
            server, {text: [text] for text in texts}, 9).values()
    ratios = {name: ours[name] / theirs[name] for name in ours}
    ratios53 = {name: ours53[name] / theirs[name] for name in ours}
    report.table("queries", {"the key (ms)": ours, "`created_at` (ms)": theirs, "ratio": ratios,
                             "with 53 bits": ratios53})
    report.target("A time query: time against an indexed column, at worst",
                  max(*ratios.values(), *ratios53.values()), most=1.3)


def guarded_delete(server, report, keys):
    db = server.connect()
    cutoff = "timestamptz '2024-01-01Z' + interval '1000000 s'"
    db.execute(f"""CREATE TABLE t (id bigint PRIMARY KEY DEFAULT snowflake_id(), n int);
                   INSERT INTO t SELECT snowflake_min_id('2024-01-01Z'::timestamptz + n * interval '1 s'), n
                   FROM {rows(5_000_000)}""")
    db.execute("VACUUM ANALYZE t")
    conditions = {"by `T <= …`": f"{T} <= {cutoff}", "by `id <= snowflake_max_id(…)`":
                  f"id <= snowflake_max_id({cutoff})",
                  "by a plain range of IDs": f"id <= {db.value(f'SELECT snowflake_max_id({cutoff})')}"}

    def time_delete(condition):
        db.execute("CHECKPOINT")
        with db.transaction(force_rollback=True):
            return 1000 * timed(db.execute, f"DELETE FROM t WHERE {condition}")

    times = race({name: partial(time_delete, condition) for name, condition in conditions.items()}, 31)
    report.table("guarded-delete", {"ms": times})
    *guarded, plain = times.values()
    report.target("A guarded `DELETE`: time against a plain range, at worst", max(guarded) / plain, most=1.05)


def planning(server, report, keys):
    db = server.connect(prepare_threshold=None)
    db.execute("CREATE TABLE t (id bigint PRIMARY KEY, n int)")
    for size in (100, 800):
        db.execute(f"CREATE TABLE p{size} (LIKE t INCLUDING ALL) PARTITION BY RANGE (id)")
        for n in range(size):
            db.execute(f"CREATE TABLE p{size}_{n} PARTITION OF p{size} "
                       f"FOR VALUES FROM ({n << 50}) TO ({n + 1 << 50})")
    recent = f"WHERE {T} > now() - interval '10 years'"
    shapes = {
        "conditions (times ten)": lambda n: "SELECT FROM t WHERE " + " AND ".join(
            f"{T} > '2024-01-01Z'::timestamptz + '{i} s'" for i in range(10 * n)),
        "`UNION ALL` branches": lambda n: f"SELECT FROM ({' UNION ALL '.join(['TABLE t'] * n)}) u {recent}",
        "partitions": lambda n: f"SELECT FROM p{n} {recent}"}

    def milliseconds(query, rewrite):
        db.execute(f"SET snowflake.enable_time_rewrite = {rewrite}")
        return db.value(f"EXPLAIN (SUMMARY, FORMAT JSON) {query}")[0]["Planning Time"]

    columns = {title: race({name: partial(milliseconds, shape(size), rewrite)
                            for name, shape in shapes.items()}, 5)
               for title, size, rewrite in [("100", 100, "on"), ("800", 800, "on"),
                                            ("800, without the rewrite", 800, "off")]}
    report.table("planning", columns, "ms")
    report.target("Planning the largest: time against that without the rewrite, at worst",
                  max(columns["800"][name] / columns["800, without the rewrite"][name] for name in shapes),
                  most=2)

    loaded, unloaded = server.connect(), server.connect()
    loaded.execute("LOAD 'snowflake'")
    plans = """DO $$BEGIN FOR i IN 1..2000 LOOP EXECUTE
        'SELECT FROM t a JOIN t b USING (id) WHERE a.id = 1 AND (b.n < 5 OR a.n > 9)';
        END LOOP; END$$"""
    times = race({session: partial(timed, session.execute, plans) for session in (loaded, unloaded)}, 31)
    report.target("Planning other queries: time with the library against without",
                  times[loaded] / times[unloaded], most=1.02)
