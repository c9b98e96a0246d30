"""Random queries give the same results with the rewrite as without it."""
import random
import re

import pytest

pytestmark = [pytest.mark.every_version, pytest.mark.sanitized]

TIMES = ["infinity", "-infinity", "2023-01-01 00:00+00", "2022-12-31 23:59:59.999999+00",
         "2092-09-06 15:47:35.551+00", "2092-09-06 15:47:35.551001+00", "2092-09-06 15:47:35.552+00",
         "2024-03-10 02:30", "2024-11-03 01:30", "2024-03-10", "2024-10-06 02:15",
         "2024-06-01 12:00:00.000999", "2024-06-01 12:00:00.001", "2024-06-01 12:00:00.001001",
         "2018-11-04", "1999-12-31 23:59:59.9995", "4713-01-01 BC"]
OPERANDS = [f"'{time}'::{type}" for time in TIMES for type in ["timestamptz", "timestamp", "date"]] + [
    "NULL::timestamptz", "'5874897-12-31'::date", "'294276-12-31 23:59:59'::timestamp",
    "'4714-11-24 BC'::date", "now()", "(SELECT '2024-03-10'::date)", "(SELECT NULL::timestamp)"]
ZONES = ["UTC", "America/New_York", "America/Sao_Paulo", "Australia/Lord_Howe"]
EPOCHS = ["", "", ", 1420070400000", ", 0", ", (SELECT 1288834974657)"]
OPERATORS = ["<", "<=", "=", ">=", ">"]

# Days on which some zone changes its offset, or a month ends.
AWKWARD_DAYS = ["2024-03-10", "2024-11-03", "2024-04-07", "2024-10-06", "2018-11-04", "2019-02-17",
                "2011-12-30", "2024-01-31", "2024-02-29", "2024-03-31"]
NAMED_ZONES = [*ZONES, "Pacific/Apia", "Asia/Kathmandu", "EST", "pdt", "MSK", "UTC+3"]
UNITS = ["milliseconds", "second", "minute", "HOUR", "day", "week", "month", "quarter", "year", "decade"]
INTERVALS = ["90 minutes", "1 day", "-1 day", "1 month", "-1 month", "1 month 1 day 1 hour",
             "2 days -5 hours", "1 year"]
STRIDES = ["1 ms", "25 min", "30 min", "1 day", "7 days 1 hour"]

# These change their offset twice on 10 April, and by as much as a week.
ODD_ZONES = ["AAA0BBB,J100/1,J100/8", "AAA-3BBB2,J100/3,J100/4", "AAA-0:20BBB-1:10,J100/23,J101/2",
             "AAA70BBB-70,J100/0,J110/0", "AAA-160BBB-161,J100/2,J104/2"]


@pytest.fixture
def db(server):
    return server.connect(prepare_threshold=None)


def add_layouts(db, min_id="snowflake_min_id"):
    """Puts x's rows into a partitioned table and a UNION ALL too."""
    db.execute(f"""CREATE TABLE y (LIKE x INCLUDING INDEXES) PARTITION BY RANGE (id);
                  CREATE TABLE y1 PARTITION OF y FOR VALUES FROM (0) TO ({min_id}('2024-03-10'));
                  CREATE TABLE y2 PARTITION OF y DEFAULT;
                  INSERT INTO y SELECT id, lead(n, 1, 0) OVER (ORDER BY n) FROM x WHERE n % 5 > 0;
                  CREATE VIEW z AS TABLE x UNION ALL TABLE y; ANALYZE""")


def add_edges(db):
    db.execute("""CREATE TABLE x (id bigint UNIQUE, n serial); CREATE INDEX ON x ((n % 3), id DESC);
                  INSERT INTO x VALUES (NULL), (NULL), (-9223372036854775808), (-4194304), (-1)""")
    for zone in ZONES:
        db.execute(f"SET timezone = '{zone}'")
        db.execute("""
            INSERT INTO x SELECT least(id::numeric + nudge, 9223372036854775807)
            FROM unnest(%s::text[]) time, unnest('{1672531200000, 1420070400000, 0}'::bigint[]) e,
                 LATERAL (VALUES (time::timestamptz), (time::date)) v (t),
                 snowflake_min_id(t, e) id, unnest('{-1, 0, 4194303, 4194304}'::int[]) nudge
            ON CONFLICT DO NOTHING""", [TIMES])
    add_layouts(db)


def compare(db, rng, queries, sign_of_rewrite, zones=ZONES):
    """Returns how many of the queries were rewritten, and how many different answers they gave."""
    rewritten, answers = 0, set()
    for query, *arguments in queries:
        db.execute(f"""SET timezone = '{rng.choice(zones)}'; SET snowflake.enable_time_rewrite = on;
                       SET plan_cache_mode = force_{rng.choice(['generic', 'custom'])}_plan;
                       SET enable_seqscan = {rng.random() < 0.3}; DEALLOCATE ALL;
                       PREPARE ours AS {query}; PREPARE theirs AS {query}""")
        values = f"({', '.join(arguments)})" if arguments else ""
        answer = db.rows(f"EXECUTE ours {values}")
        rewritten += bool(re.search(sign_of_rewrite, db.plan(f"EXECUTE ours {values}")))
        db.execute("SET snowflake.enable_time_rewrite = off")
        assert answer == db.rows(f"EXECUTE theirs {values}"), (query, values, db.value("SHOW timezone"))
        answers.add(str(answer))
    return rewritten, len(answers)


def random_filter(rng, depth=0, tables="ab"):
    if depth < 3 and rng.random() < 0.45:
        left, right = (random_filter(rng, depth + 1, tables) for _ in range(2))
        return rng.choice([f"({left} AND {right})", f"({left} OR {right})", f"(NOT {left})",
                           f"({left} IS NOT FALSE)", f"({left} OR a.id IS NULL)"])
    table = rng.choice(tables)
    stamp = f"snowflake_timestamp({table}.id{rng.choice(EPOCHS)})"
    one, other = rng.sample(OPERANDS, 2)
    operator = rng.choice(OPERATORS)
    return rng.choice([f"({stamp} {operator} {one})", f"({one} {operator} {stamp})",
                       f"({stamp} BETWEEN {one} AND {other})", f"({stamp} = ANY (ARRAY[{one}, {one}]))",
                       f"(({stamp}, {table}.n) {operator} ({one}, 40))"])


def test_filters(db):
    add_edges(db)
    rng = random.Random(4)

    def query():
        join = rng.choice(["JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"])
        return (f"SELECT count(*), sum(a.n), sum(b.n) FROM {rng.choice('xyz')} a {join} "
                f"{rng.choice('xyz')} b ON a.n = b.n {rng.choice(['AND', 'WHERE'])} "
                + random_filter(rng, tables=rng.choice(["a", "b", "ab"])),)

    rewritten, answers = compare(db, rng, (query() for _ in range(2000)), r"\bid [<>]|One-Time")
    assert rewritten > 700 and answers > 300


def test_orders(db):
    add_edges(db)
    rng = random.Random(5)

    def query():
        stamp = f"snowflake_timestamp(id{rng.choice(EPOCHS[:4])})"
        direction = rng.choice(["", "DESC"])
        nulls = ["", "NULLS FIRST", "NULLS LAST"]
        keys = [f"{stamp} {direction} {rng.choice(nulls)}",
                f"id {rng.choice([direction] * 3 + ['DESC'])} {rng.choice(nulls)}"]
        condition = rng.choice(["true", "true", "n % 3 = 1", "n % 3 IN (0, 2)", "id < 5000000", "id IS NULL",
                                "id IN (-1, 0, 4194304)", random_filter(rng, 2, "a")])
        source = f"FROM {rng.choice('xyz')} a WHERE {condition}"
        limit = f"LIMIT {rng.choice([1, 7, 30, 1000])}"
        return (rng.choice([f"SELECT id {source} ORDER BY {', '.join(keys)} {limit}",
                            f"SELECT {stamp}::text {source} ORDER BY {keys[0]} {limit}",
                            f"SELECT min({stamp})::text, max({stamp})::text {source}"]),)

    rewritten, answers = compare(db, rng, (query() for _ in range(600)), r"^(?![\s\S]*(Sort\n|Aggregate))")
    assert rewritten > 250 and answers > 100


def add_awkward_days(db):
    db.execute("CREATE TABLE x (id bigint UNIQUE, n serial); INSERT INTO x VALUES (NULL), (-4194304)")
    db.execute("""INSERT INTO x SELECT snowflake_min_id(t, 1288834974657) - nudge
                  FROM unnest(%s::timestamptz[]) d,
                       generate_series(d - '30h'::interval, d + '54h', '30 min') t,
                       generate_series(0, 1) nudge ON CONFLICT DO NOTHING""", [AWKWARD_DAYS])
    add_layouts(db)


def random_expression(rng, zones=NAMED_ZONES):
    """Returns a format for an expression of a time, and its type."""
    text, type = "{}", "timestamptz"
    for _ in range(rng.choice([1, 1, 2, 3])):
        other = "timestamp" if type == "timestamptz" else "timestamptz"
        zone, unit = rng.choice(zones), rng.choice(UNITS)
        text, type = rng.choice([
            (f"({text})::date", "date"), (f"({text})::{other}", other),
            (f"({text} {rng.choice('+-')} interval '{rng.choice(INTERVALS)}')",
             "timestamp" if type == "date" else type),
            *([(f"date_trunc('{unit}', {text})", type), (f"({text} AT TIME ZONE '{zone}')", other),
               (f"date_bin('{rng.choice(STRIDES)}', {text}, '{rng.choice(AWKWARD_DAYS)}')", type)]
              if type != "date" else []),
            *([(f"date_trunc('{unit}', {text}, '{zone}')", type)] if type == "timestamptz" else [])])
    return text, type


def random_time(rng):
    minutes = 30 * rng.randrange(-20, 70)
    return f"(timestamptz '{rng.choice(AWKWARD_DAYS)} UTC' + interval '{minutes} min')"


def test_expressions(db):
    add_awkward_days(db)
    rng = random.Random(6)
    stamp = "snowflake_timestamp(id, 1288834974657)"

    def query():
        expression, type = random_expression(rng)
        ours, operator = expression.format(stamp), rng.choice(OPERATORS)
        # Mostly a value that the expression takes, since that is where a bound can be wrong.
        value = rng.choice([expression.format(random_time(rng))] * 6
                           + [random_time(rng), *rng.sample(OPERANDS[:51], 1)])
        value_type = rng.choice([type] * 3 + ["timestamptz", "timestamp", "date"])
        ranges = dict(timestamptz="tstzrange", timestamp="tsrange", date="daterange")
        ends = rng.choice(["$1::{0}, NULL", "NULL, $1::{0}", "$1::{0}, $1::{0}"]).format(type)
        condition, value = rng.choice(
            [(f"{ours} {operator} $1::{value_type}", f"{value}::{value_type}")] * 4 +
            [(f"$1::{value_type} {operator} {ours}", f"{value}::{value_type}"),
             (f"{ours} <@ {ranges[type]}({ends}, '{rng.choice(['[]', '()', '[)'])}')", f"{value}::{type}"),
             (f"{stamp} - $1::timestamptz {operator} '{rng.choice(INTERVALS)}'", random_time(rng)),
             (f"$1::timestamptz - {stamp} {operator} '{rng.choice(INTERVALS)}'", random_time(rng))])
        return f"SELECT count(*), sum(n) FROM {rng.choice('xxyz')} WHERE {condition}", value

    rewritten, answers = compare(db, rng, (query() for _ in range(1200)), r"\bid [<>]")
    assert rewritten > 1000 and answers > 500


def test_zones_whose_offset_changes_twice_in_a_few_hours(db):
    db.execute("""CREATE TABLE x (id bigint PRIMARY KEY);
                  INSERT INTO x SELECT snowflake_min_id(t)
                  FROM generate_series(timestamptz '2024-03-28Z', '2024-04-28Z', '20 min') t; ANALYZE x""")
    rng = random.Random(8)

    def query():
        expression, _ = random_expression(rng, ODD_ZONES)
        minutes = 20 * rng.choice([rng.randrange(-10, 90)] * 3 + [rng.randrange(-700, 1000)])
        value = expression.format(f"(timestamptz '2024-04-10Z' + interval '{minutes} min')")
        return (f"SELECT count(*), sum(id) FROM x WHERE {expression.format('snowflake_timestamp(id)')} "
                f"{rng.choice(OPERATORS)} {value}",)

    rewritten, answers = compare(db, rng, (query() for _ in range(800)), r"\bid [<>]", ODD_ZONES)
    assert rewritten > 600 and answers > 300


def test_abbreviations_whose_offset_has_changed(db):
    days = ["2010-10-31", "2011-03-27", "2014-10-26", "2010-07-01", "2016-03-27"]
    db.execute("CREATE TABLE x (id bigint PRIMARY KEY)")
    db.execute("""INSERT INTO x SELECT snowflake_min_id(t, 0) FROM unnest(%s::timestamptz[]) d,
                  generate_series(d - '30h'::interval, d + '54h', '30 min') t""", [days])
    db.execute("ANALYZE x")
    rng = random.Random(10)

    def query():
        expression, _ = random_expression(rng, ["MSK", "msk", "NOVT", "VET"])
        expression = f"(({expression})::timestamptz AT TIME ZONE 'MSK')"
        time = f"(timestamptz '{rng.choice(days)} UTC' + interval '{30 * rng.randrange(-20, 40)} min')"
        return (f"SELECT count(*), sum(id) FROM x WHERE {expression.format('snowflake_timestamp(id, 0)')} "
                f"{rng.choice(OPERATORS)} {expression.format(time)}",)

    rewritten, answers = compare(db, rng, (query() for _ in range(300)), r"\bid [<>]")
    assert rewritten > 150 and answers > 100


def test_joins(db):
    add_edges(db)
    db.execute("""CREATE TABLE w AS SELECT t::timestamptz, t::timestamp AS local, t::date AS day,
                                           t::timestamptz + '1 day' AS u
                  FROM unnest(%s::text[]) t""", [TIMES + [None]])
    db.execute("ANALYZE w; SET enable_material = off; SET enable_hashjoin = off; SET enable_mergejoin = off")
    rng = random.Random(7)

    def query():
        stamp = f"snowflake_timestamp(a.id{rng.choice(EPOCHS)})"
        column, operator = rng.choice(["t", "local", "day"]), rng.choice(OPERATORS)
        condition = rng.choice([f"{stamp} {operator} w.{column}", f"{stamp} BETWEEN w.{column} AND w.u",
                                f"{stamp}::date {operator} w.{column}", f"{stamp} <@ tstzrange(w.t, w.u)",
                                f"{stamp} = w.t AND a.n % 3 = 1"])
        a = f"{rng.choice('xyz')} a"
        return (rng.choice([
            f"SELECT count(*), sum(n) FROM w {rng.choice(['', 'LEFT', 'RIGHT'])} JOIN {a} ON {condition}",
            f"SELECT count(*), sum(a.n) FROM x b LEFT JOIN w ON b.n = 1 LEFT JOIN {a} ON {condition}",
            f"SELECT count(*) FROM w WHERE {rng.choice(['', 'NOT'])} "
            f"EXISTS (SELECT FROM {a} WHERE {condition})",
            f"SELECT sum((SELECT sum(n) FROM {a} WHERE {condition})) FROM w"]),)

    rewritten, answers = compare(db, rng, (query() for _ in range(400)), r"Index Cond: .*\bid [<>]")
    assert rewritten > 200 and answers > 100


def test_53_bit_ids(db):
    db.execute("""CREATE TABLE x (id bigint UNIQUE DEFAULT snowflake53_id(), n serial);
                  CREATE INDEX ON x ((n % 3), id DESC); INSERT INTO x VALUES (NULL), (-8192)""")
    db.execute("""INSERT INTO x SELECT least(snowflake53_min_id(t) + nudge, snowflake53_max_id('infinity'))
                  FROM unnest(%s::timestamptz[]) t, unnest('{-1, 0, 8191, 8192}'::int[]) nudge
                  ON CONFLICT DO NOTHING""", [TIMES + AWKWARD_DAYS])
    add_layouts(db, "snowflake53_min_id")
    rng = random.Random(9)
    stamp = "snowflake53_timestamp(a.id)"

    def query():
        condition = re.sub(r"snowflake_timestamp\(a.id(, \d+|, \(.*?\))?\)", stamp,
                           random_filter(rng, 1, "a"))
        expression, _ = random_expression(rng)
        operator, a = rng.choice(OPERATORS), f"{rng.choice('xyz')} a"
        return (rng.choice([
            f"SELECT count(*), sum(n) FROM {a} WHERE {condition}",
            f"SELECT count(*), sum(n) FROM {a} "
            f"WHERE {expression.format(stamp)} {operator} {expression.format(random_time(rng))}",
            f"SELECT {stamp}::text FROM {a} WHERE {rng.choice(['true', condition])} "
            f"ORDER BY {stamp} {rng.choice(['', 'DESC'])} LIMIT 20",
            f"SELECT min({stamp})::text, max({stamp})::text FROM {a} WHERE {condition}",
            f"SELECT count(*), sum(a.n) FROM x b JOIN {a} "
            f"ON {stamp} {operator} snowflake53_timestamp(b.id) WHERE b.n % 40 = {rng.randrange(40)}"]),)

    rewritten, answers = compare(db, rng, (query() for _ in range(300)), r"\bid [<>]")
    assert rewritten > 180 and answers > 100


def test_no_plan_returns_a_row_whose_time_cannot_be_read(db):
    db.execute("""CREATE TABLE x (id bigint PRIMARY KEY); INSERT INTO x SELECT generate_series(1, 20000);
                  INSERT INTO x VALUES (9007199254740991), (9007199254740992); ANALYZE x""")
    assert db.column("SELECT id FROM x WHERE snowflake53_timestamp(id) > '2024-01-01'") == [2 ** 53 - 1]
