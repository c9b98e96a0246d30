"""Queries that the time rewrite can do little for, with it and without it."""
from bench.keys import rows, time_alternately

T = "snowflake_timestamp(id)"
DATES = ", ".join(f"date '2025-01-01' + {n * 3}" for n in range(100))
TIMES = ", ".join(f"timestamptz '2025-01-01Z' + '{n * 3} days'" for n in range(100))

# A year of rows in each, by the number of rows and of partitions.
TABLES = {"300 rows": (300, 0), "5,000 rows": (5000, 0), "200,000 rows": (200_000, 0),
          "the same, no index": (200_000, 0), "the same, 365 partitions": (200_000, 365),
          "2,000,000 rows, 365 partitions": (2_000_000, 365)}

CONDITIONS = {
    "every row, by `T > …`": f"{T} > now() - interval '50 years'",
    "every row, by `BETWEEN`": f"{T} BETWEEN '2024-01-01Z' AND '2027-01-01Z'",
    "every row, by `date_trunc`": f"date_trunc('day', {T}) >= '2024-01-01Z'",
    "half, by `T::date >= …`": f"{T}::date >= '2025-07-01'",
    "`T::date IN` 100 dates": f"{T}::date IN ({DATES})",
    "`T IN` 100 times": f"{T} IN ({TIMES})",
    "`T::date = … OR v = 7`": f"{T}::date = '2025-03-01' OR v = 7",
    "an OR of ten weeks": " OR ".join(f"{T} BETWEEN '2025-{n:02}-01Z' AND '2025-{n:02}-08Z'"
                                      for n in range(1, 11)),
    "a join of 5 hours, in `MSK`": "EXISTS (SELECT FROM hours WHERE "
                                   f"{T} AT TIME ZONE 'MSK' BETWEEN hour AND hour + '1 hour')",
    "a join on `T = …`, to 5,000 times": f"{T} IN (TABLE times)",
    "one `id`, and 100 dates": f"id = snowflake_compose('2025-01-01Z', 1, 0) AND {T}::date IN ({DATES})",
}


def make_table(db, table, count, partitions, indexed):
    db.execute(f"CREATE TABLE {table} (id bigint {'PRIMARY KEY' * indexed}, v int) "
               + "PARTITION BY RANGE (id)" * bool(partitions))
    for day in range(partitions):
        low, high = (f"snowflake_min_id(date '2025-01-01' + {n})" for n in (day, day + 1))
        db.execute(f"CREATE TABLE {table}_{day} PARTITION OF {table} FOR VALUES FROM ({low}) TO ({high})")
    db.execute(f"""INSERT INTO {table} SELECT snowflake_compose(
                       '2025-01-01Z'::timestamptz + interval '365 days' / {count} * (n - 1), 1, 0), n % 1000
                   FROM {rows(count)}""")


def rewrite(server, report, keys):
    server.configure(shared_preload_libraries="snowflake")
    db = server.restart().connect()
    for n, (title, (count, partitions)) in enumerate(TABLES.items()):
        make_table(db, f"t{n}", count, partitions, "no index" not in title)
    db.execute(f"""CREATE TABLE hours AS SELECT timestamp '2025-01-01' + n * interval '50 days' AS hour
                   FROM {rows(5)};
                   CREATE TABLE times AS SELECT {T} FROM t1""")
    db.execute("VACUUM ANALYZE")

    def get_ratio(query):
        times = time_alternately(server, {setting: [f"SET snowflake.enable_time_rewrite = {setting}", query]
                                          for setting in ["on", "off"]}, 4)
        return times["on"] / times["off"]

    def column(table, **settings):
        server.reload(**settings)
        return {name: get_ratio(f"SELECT sum(v) FROM {table} WHERE {condition}")
                for name, condition in CONDITIONS.items()}

    columns = {title: column(f"t{n}") for n, title in enumerate(TABLES)}
    if db.value("SELECT set_config('jit', 'on', false) IS NOT NULL AND pg_jit_available()"):
        for title, table in [("200,000 rows, JIT", "t2"), ("the same, 365 partitions, JIT", "t4")]:
            columns[title] = column(table, jit="on", jit_above_cost=0)
    report.table("rewrite", columns, "with the rewrite ÷ without")
    report.target("Any query: time with the rewrite against without, at worst",
                  max(max(column.values()) for column in columns.values()), most=1.2)
