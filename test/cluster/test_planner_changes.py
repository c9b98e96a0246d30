"""Random statements that change data, against a model in which the guards cannot see the times."""
import random

import psycopg
import pytest

pytestmark = [pytest.mark.every_version, pytest.mark.sanitized]

# The model functions are opaque to the planner. The second hides the time of an ID that holds none.
SCHEMA = """
    CREATE FUNCTION get_time(id bigint) RETURNS timestamptz IMMUTABLE LANGUAGE plpgsql
        AS 'BEGIN RETURN snowflake_timestamp(id); END';
    CREATE FUNCTION get_true_time(id bigint) RETURNS timestamptz IMMUTABLE LANGUAGE plpgsql
        AS 'BEGIN RETURN CASE WHEN id >= 2 ^ 53 THEN snowflake_timestamp(id) END; END';
    CREATE FUNCTION at(n int) RETURNS timestamptz IMMUTABLE RETURN to_timestamp(1767225600 + n * 3600);
    CREATE TABLE plain (id bigint PRIMARY KEY, tenant int, note text); CREATE INDEX ON plain (tenant, id);
    INSERT INTO plain SELECT snowflake_compose(at(n), 1, 0), n % 5 FROM generate_series(0, 199) n;
    INSERT INTO plain SELECT n, n % 2 FROM generate_series(1, {old_row_count}) n;
    CREATE TABLE parts (LIKE plain INCLUDING ALL) PARTITION BY RANGE (id);
    CREATE TABLE early PARTITION OF parts FOR VALUES FROM (MINVALUE) TO (snowflake_min_id(at(50)));
    CREATE TABLE late (note text, tenant int, id bigint NOT NULL);
    ALTER TABLE parts ATTACH PARTITION late DEFAULT; INSERT INTO parts TABLE plain;
    CREATE VIEW barrier WITH (security_barrier) AS SELECT * FROM plain WHERE tenant <> 1;
    CREATE TABLE o AS SELECT n AS k, at(n * 40) AS ts FROM generate_series(0, 4) n; ANALYZE"""
PLANNER_SETTINGS = "seqscan indexscan bitmapscan hashjoin mergejoin nestloop material memoize".split()


def make_condition(rng, times, depth=0):
    """Uses only AND and OR, under which a hidden time can never select a row."""
    if depth < 2 and rng.random() < 0.6:
        left, right = (make_condition(rng, times, depth + 1) for _ in range(2))
        return f"({left} {rng.choice(['AND', 'AND', 'OR'])} {right})"
    one, other = (rng.choice([*times, f"at({rng.randrange(200)})", "'2020-01-01'"]) for _ in range(2))
    return rng.choice([f"{{time}} < {one}", f"{{time}} >= {one}", f"{{time}} BETWEEN {one} AND {other}",
                       f"{{time}}::date < {one}::date", f"{{time}} IN ({one}, {other})",
                       f"e.tenant = {rng.randrange(5)}", "e.tenant > 1"])


def make_statement(rng):
    """Returns the statement, its table, and whether the guard follows all of its conditions."""
    table = rng.choice(["plain", "parts", "barrier"])
    condition, joined = make_condition(rng, []), "k = e.tenant AND " + make_condition(rng, ["ts"])
    change = rng.choice(["DELETE FROM {} USING {} WHERE ", "UPDATE {} SET note = 'x' FROM {} WHERE "])
    choices = [
        (f"DELETE FROM {table} e WHERE {condition}", True),
        (f"UPDATE {table} e SET note = 'x' WHERE {condition} "
         f"AND {rng.choice(['', 'NOT'])} EXISTS (SELECT FROM o WHERE k = tenant AND k < 2)", True),
        (change.format(f"{table} e", "o") + f"{joined} AND k + 0 <> {rng.randrange(3)}", True),
        (f"DELETE FROM {table} e WHERE EXISTS (SELECT FROM o WHERE {joined})", False),
        (f"DELETE FROM {table} WHERE id IN (SELECT id FROM {table} e WHERE {condition} "
         f"{rng.choice(['', 'LIMIT 999'])})", False),
        (f"WITH w AS MATERIALIZED (SELECT id FROM o LEFT JOIN {table} e ON {joined}) "
         + change.format(f"{table} x", "w") + "w.id = x.id", False)]
    if table != "barrier":
        merge = f"MERGE INTO {table} e USING o ON k = tenant WHEN MATCHED AND {joined} THEN DELETE"
        choices.append((merge, True))
    statement, is_exact = rng.choice(choices)
    return statement, table, is_exact


def get_remaining_rows(session, statement, table, function):
    """Returns None if a guard rejects the statement."""
    try:
        with session.transaction(force_rollback=True):
            session.execute(statement.format(time=f"{function}(e.id)"))
            return tuple(session.column(f"SELECT id FROM {table} WHERE note IS NULL ORDER BY id"))
    except psycopg.errors.DataException as error:
        assert "holds no time" in str(error), statement
        return None


@pytest.mark.parametrize("old_row_count", [0, 6])
def test_a_statement_fails_if_and_only_if_a_missing_time_would_change_a_row(server, old_row_count):
    server.sql(SCHEMA.format(old_row_count=old_row_count))
    session, rng = server.connect(prepare_threshold=None), random.Random(old_row_count)
    results = []
    for _ in range(400):
        statement, table, is_exact = make_statement(rng)
        session.execute("".join(f"SET enable_{name} = {rng.random() < 0.7};" for name in PLANNER_SETTINGS)
                        + f"SET snowflake.enable_time_rewrite = {rng.random() < 0.7}")
        unguarded, expected, actual = (get_remaining_rows(session, statement, table, function) for function in
                                       ["get_time", "get_true_time", "snowflake_timestamp"])
        if unguarded != expected:
            assert actual is None, statement
        elif actual is not None or is_exact or old_row_count == 0:
            assert actual == expected, statement
        results.append(actual)
    assert len(set(results)) > 80 and (results.count(None) > 40) == (old_row_count > 0)
