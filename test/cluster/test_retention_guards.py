"""DELETE, UPDATE and MERGE fail if a time condition selects a row whose ID holds no time."""
import re

import psycopg
import pytest

pytestmark = [pytest.mark.every_version, pytest.mark.sanitized]
MissingTimestamp = psycopg.errors.DataException

# In each table, ID 7 came from a sequence, one row has expired, and one is new.
SCHEMA = """
    CREATE TABLE t (id serial PRIMARY KEY, tenant int DEFAULT 1, note text);
    INSERT INTO t VALUES (7);
    SELECT snowflake_convert('t', 'id', bits => {bits});
    INSERT INTO t VALUES ({prefix}_min_id(now() - interval '100 days'), 2), (DEFAULT, 2);
    CREATE TABLE parts (LIKE t INCLUDING ALL) PARTITION BY RANGE (id);
    CREATE TABLE old_part PARTITION OF parts FOR VALUES FROM (MINVALUE) TO (1000);
    CREATE TABLE new_part (note text, tenant int, id bigint NOT NULL);
    ALTER TABLE parts ATTACH PARTITION new_part FOR VALUES FROM (1000) TO (MAXVALUE);
    INSERT INTO parts TABLE t;
    CREATE TABLE comments AS SELECT id AS post_id, tenant FROM t;
    CREATE TABLE tenants AS SELECT n AS tenant, interval '90 days' AS retention FROM generate_series(1, 2) n;
    CREATE VIEW dated AS SELECT *, {prefix}_timestamp(id) AS created_at FROM t;
    CREATE VIEW barrier WITH (security_barrier) AS TABLE dated;
    CREATE VIEW expired WITH (security_barrier) AS
        SELECT * FROM t WHERE {prefix}_timestamp(id) < now() - interval '90 days';
    CREATE FUNCTION is_expired(id bigint) RETURNS boolean STABLE
        RETURN {prefix}_timestamp(id) < now() - interval '90 days';
    CREATE FUNCTION is_tenant_2(tenant int) RETURNS boolean STABLE COST 100000 LANGUAGE plpgsql
        AS 'BEGIN RETURN tenant = 2; END';
    ANALYZE"""
T, CUTOFF = "snowflake_timestamp(id)", "now() - interval '90 days'"
EXPIRED = f"{T} < {CUTOFF}"
BY_ID = "DELETE FROM t WHERE id IN"

# Each selects ID 7 by its time. Without that row, each changes exactly one.
GUARDED_STATEMENTS = [
    f"DELETE FROM t WHERE {EXPIRED}", f"DELETE FROM parts WHERE {EXPIRED}",
    f"UPDATE t SET note = 'x' WHERE {EXPIRED}", f"UPDATE parts SET note = 'x' WHERE {EXPIRED}",
    f"DELETE FROM t WHERE NOT {T} >= {CUTOFF}", f"DELETE FROM t WHERE {T}::date <= current_date - 90",
    f"DELETE FROM t WHERE age(now(), {T}) > '90 days'", f"DELETE FROM t WHERE {EXPIRED} OR note = 'spam'",
    f"DELETE FROM t WHERE CASE WHEN {EXPIRED} THEN true END", "DELETE FROM t WHERE is_expired(id)",
    f"DELETE FROM t WHERE {T} < clock_timestamp() - interval '90 days'",
    f"DELETE FROM t WHERE {T} BETWEEN '2000-01-01' AND {CUTOFF}",
    f"DELETE FROM t WHERE ({T}, id) < ({CUTOFF}, 0)",
    f"DELETE FROM t WHERE id < snowflake_min_id({CUTOFF})",
    f"DELETE FROM t WHERE snowflake_max_id({CUTOFF}) >= id",
    "DELETE FROM t WHERE id < snowflake_min_id('{cutoff}')",
    "DELETE FROM parts WHERE id BETWEEN 0 AND snowflake_max_id('{cutoff}')",
    "DELETE FROM t WHERE id < (SELECT snowflake_min_id('{cutoff}'))",
    f"WITH c AS MATERIALIZED (SELECT snowflake_min_id({CUTOFF}) n) DELETE FROM t USING c WHERE id < c.n",
    f"DELETE FROM t WHERE coalesce({T}, '-infinity') < {CUTOFF}",
    f"DELETE FROM t WHERE ({T} >= {CUTOFF}) IS NOT TRUE",
    f"DELETE FROM t WHERE tstzrange({T}, NULL) @> {CUTOFF}",
    f"DELETE FROM t WHERE (id >= snowflake_min_id({CUTOFF})) IS NOT TRUE",
    f"DELETE FROM t WHERE id <= snowflake_min_id({CUTOFF}) - 1",
    "DELETE FROM t WHERE id <= snowflake_min_id('{cutoff}') - 1",
    f"DELETE FROM t WHERE id < least(snowflake_min_id({CUTOFF}), (SELECT max(id) FROM t))",
    f"DELETE FROM t WHERE id < CASE WHEN tenant > 0 THEN snowflake_min_id({CUTOFF}) END",
    f"DELETE FROM t WHERE {EXPIRED} OR tenant IN (SELECT tenant + 5 FROM tenants)",
    f"{BY_ID} (SELECT id FROM t WHERE {EXPIRED} OR tenant IN (SELECT tenant + 5 FROM tenants) LIMIT 9)",
    f"{BY_ID} (SELECT id FROM t GROUP BY ROLLUP (id) HAVING {EXPIRED} OR count(*) > 5)",
    f"WITH s AS MATERIALIZED (TABLE t) {BY_ID} (SELECT id FROM s GROUP BY id HAVING max({T}) < {CUTOFF})",
    f"MERGE INTO t USING (SELECT id, {T} AS at FROM t LIMIT 9) s ON s.id = t.id "
    f"WHEN MATCHED AND at < {CUTOFF} THEN DELETE",
    f"DELETE FROM t USING (SELECT id, {T} AS at FROM t LIMIT 9) s, (SELECT current_date - n AS day "
    "FROM generate_series(90, 20000) n) d WHERE s.id = t.id AND at::date = day",
    f"DELETE FROM dated WHERE created_at < {CUTOFF}", f"DELETE FROM barrier WHERE created_at < {CUTOFF}",
    "DELETE FROM expired", f"DELETE FROM comments WHERE snowflake_timestamp(post_id) < {CUTOFF}",
    f"DELETE FROM comments USING t WHERE post_id = id AND {EXPIRED}",
    f"DELETE FROM t USING tenants WHERE t.tenant = tenants.tenant AND {T} < now() - retention",
    f"DELETE FROM t WHERE {T} < (SELECT now() - retention FROM tenants WHERE tenant = t.tenant)",
    f"DELETE FROM t WHERE EXISTS (SELECT FROM tenants WHERE tenant = t.tenant AND {T} < now() - retention)",
    f"DELETE FROM t WHERE note = 'spam' OR EXISTS (SELECT FROM tenants WHERE {T} < now() - retention)",
    f"DELETE FROM comments WHERE post_id IN (SELECT id FROM t WHERE {EXPIRED})",
    f"DELETE FROM comments WHERE post_id IN (SELECT id FROM barrier WHERE created_at < {CUTOFF})",
    f"DELETE FROM comments c USING comments d LEFT JOIN t ON d.post_id = id AND {EXPIRED} "
    "WHERE c.post_id = coalesce(id, 0)",
    f"{BY_ID} (SELECT id FROM t WHERE {EXPIRED} ORDER BY id LIMIT 1000 FOR UPDATE SKIP LOCKED)",
    f"DELETE FROM t WHERE ctid = ANY (ARRAY(SELECT ctid FROM t WHERE {EXPIRED} LIMIT 1000))",
    f"{BY_ID} (SELECT id FROM (SELECT id FROM t LIMIT 9) s WHERE {EXPIRED})",
    f"{BY_ID} (SELECT id FROM (TABLE t UNION ALL TABLE parts) u WHERE {EXPIRED} LIMIT 9)",
    f"{BY_ID} (SELECT id FROM (SELECT id, {T} AS at FROM t LIMIT 9) s WHERE at < {CUTOFF})",
    f"DELETE FROM t USING (SELECT id, {T} AS at FROM t LIMIT 9) s, tenants n "
    "WHERE t.id = s.id AND n.tenant = t.tenant AND at < now() - retention",
    f"{BY_ID} (SELECT min(id) FROM t GROUP BY id HAVING max({T}) < {CUTOFF})",
    f"DELETE FROM comments WHERE (SELECT max({T}) FROM t WHERE id = post_id) < {CUTOFF}",
    f"DELETE FROM t WHERE id = (SELECT min(id) FROM t WHERE {EXPIRED})",
    f"WITH old AS MATERIALIZED (SELECT id FROM t WHERE {EXPIRED}) {BY_ID} (TABLE old)",
    f"WITH s AS MATERIALIZED (TABLE dated) {BY_ID} (SELECT id FROM s WHERE created_at < {CUTOFF} LIMIT 9)",
    f"WITH gone AS (DELETE FROM t WHERE {EXPIRED} RETURNING id) SELECT * FROM gone",
    f"WITH old AS MATERIALIZED (SELECT id FROM t WHERE {EXPIRED}), "
    f"gone AS ({BY_ID} (TABLE old) RETURNING id) INSERT INTO comments SELECT id FROM gone",
    f"MERGE INTO t USING tenants n ON n.tenant = t.tenant WHEN MATCHED AND {EXPIRED} THEN DELETE",
    f"MERGE INTO parts p USING tenants n ON n.tenant = p.tenant AND {EXPIRED} WHEN MATCHED THEN DELETE",
    f"MERGE INTO t USING tenants n ON n.tenant = t.tenant AND {EXPIRED} "
    "WHEN MATCHED THEN UPDATE SET note = 'x' WHEN NOT MATCHED THEN DO NOTHING",
    f"MERGE INTO comments USING (SELECT id FROM t WHERE {EXPIRED}) s ON post_id = id "
    "WHEN MATCHED THEN DELETE"]
GUARDED_64_BIT_STATEMENTS = [
    f"DELETE FROM t WHERE id < (SELECT snowflake_min_id({CUTOFF}, max(1672531200000 + 0 * tenant)) FROM t)",
    f"DELETE FROM t WHERE (snowflake_parts(id)).created_at < {CUTOFF}",
    f"{BY_ID} (SELECT id FROM t, snowflake_parts(id) p WHERE p.created_at < {CUTOFF})",
    f"DELETE FROM t WHERE snowflake_timestamp(id, (SELECT snowflake_epoch('default'))) < {CUTOFF}"]

# None selects ID 7 by its time. Each has the number of rows that it changes or returns.
CORRECT_STATEMENTS = {
    f"DELETE FROM t WHERE {EXPIRED} AND tenant = 2": 1, f"DELETE FROM parts WHERE {EXPIRED} AND id > 7": 1,
    f"DELETE FROM t WHERE {EXPIRED} AND is_tenant_2(tenant)": 1,
    f"{BY_ID} (SELECT id FROM parts WHERE {EXPIRED} AND is_tenant_2(tenant) LIMIT 9)": 1,
    f"DELETE FROM t WHERE {T} BETWEEN '2024-01-01' AND {CUTOFF}": 1,
    f"DELETE FROM t WHERE {T} > {CUTOFF}": 1, "DELETE FROM t WHERE id < 1000": 1,
    f"DELETE FROM t WHERE ({EXPIRED} AND tenant = 2) OR id = 7": 2,
    f"DELETE FROM t WHERE {T} > {CUTOFF} OR tenant = 1": 2,
    f"DELETE FROM t WHERE CASE WHEN tenant = 1 THEN true ELSE {EXPIRED} END": 2,
    f"DELETE FROM t WHERE id = 7 AND {T} IS NOT NULL": 1,
    "DELETE FROM t WHERE id <= snowflake_max_id('-infinity') OR id = 7": 1,
    f"DELETE FROM t USING tenants n WHERE n.tenant = t.tenant AND n.tenant + 0 = 2 AND {EXPIRED}": 1,
    f"DELETE FROM t USING tenants n WHERE n.tenant = t.tenant AND {T} BETWEEN now() - retention AND now()": 1,
    f"DELETE FROM t WHERE {EXPIRED} "
    "AND NOT EXISTS (SELECT FROM comments WHERE post_id = id AND tenant = 1)": 1,
    f"DELETE FROM t WHERE {EXPIRED} AND id IN (SELECT post_id FROM comments WHERE tenant = 2)": 1,
    f"DELETE FROM t WHERE id = 7 RETURNING {T}": 1, f"UPDATE t SET note = {T}": 3,
    f"UPDATE t SET note = (SELECT min({T}) FROM t)": 3, f"UPDATE t SET note = ({EXPIRED})": 3,
    f"MERGE INTO t USING tenants n ON n.tenant = t.tenant WHEN MATCHED AND {EXPIRED} THEN DO NOTHING "
    "WHEN MATCHED THEN DELETE": 1,
    f"MERGE INTO t USING tenants n ON n.tenant = t.tenant WHEN MATCHED AND t.tenant = 1 THEN DO NOTHING "
    f"WHEN MATCHED AND {EXPIRED} THEN DELETE": 1,
    f"DELETE FROM t USING (SELECT id, {T} AS at FROM t LIMIT 9) s, tenants n "
    "WHERE s.id = t.id AND n.tenant = t.tenant AND at > now() - retention": 1,
    f"MERGE INTO comments USING (SELECT id FROM t WHERE {EXPIRED}) s ON false "
    "WHEN NOT MATCHED THEN INSERT VALUES (id)": 2,
    "DELETE FROM t WHERE id <> snowflake_min_id('{cutoff}') AND id = 7": 1,
    f"SELECT FROM t WHERE {EXPIRED}": 2, f"SELECT FROM t WHERE id < snowflake_min_id({CUTOFF}) FOR UPDATE": 2,
    f"INSERT INTO comments SELECT id FROM t WHERE {EXPIRED}": 2,
    f"WITH gone AS (DELETE FROM comments WHERE post_id = 7) SELECT FROM t WHERE {EXPIRED}": 2}


@pytest.fixture(params=[64, 53])
def bits(request):
    return request.param


@pytest.fixture
def adapt_statement(server, bits):
    """Creates the tables, and returns a function that adapts a statement to their bit width."""
    prefix = "snowflake" if bits == 64 else "snowflake53"
    server.sql(SCHEMA.format(bits=bits, prefix=prefix))
    cutoff = server.value(f"SELECT ({CUTOFF})::text")
    return lambda statement: re.sub("snowflake(?=_(timestamp|min_id|max_id))", prefix,
                                    statement.format(cutoff=cutoff))


def count_rows(session, statement, setup="SELECT"):
    """Returns how many rows the statement changes or returns, and rolls it back."""
    with session.transaction(force_rollback=True):
        session.execute(setup)
        return session.execute(statement).rowcount


def assert_is_rejected(session, statement):
    with pytest.raises(MissingTimestamp, match=r"(ID 7|an ID) in column public\.\w+\.(post_)?id,") as error:
        count_rows(session, statement)
    return error.value.diag


@pytest.mark.parametrize("options", [
    "", "-c snowflake.enable_time_rewrite=off", "-c enable_seqscan=off -c enable_hashjoin=off"],
    ids=["default", "rewrite_off", "index_scans"])
def test_each_form_is_rejected_in_a_first_and_in_a_later_statement(server, adapt_statement, bits, options):
    remove_old_rows = "".join(f"DELETE FROM {rows} = 7;" for rows in
                              ["t WHERE id", "parts WHERE id", "comments WHERE post_id"])
    for statement in map(adapt_statement, GUARDED_STATEMENTS + GUARDED_64_BIT_STATEMENTS * (bits == 64)):
        with server.open(options=options) as session:
            for _ in range(2):
                try:
                    assert_is_rejected(session, statement)
                except pytest.fail.Exception:
                    pytest.fail(statement)
            assert count_rows(session, statement, remove_old_rows) == 1, statement


@pytest.mark.parametrize("options", ["", "-c enable_nestloop=off", "-c enable_seqscan=off"])
def test_a_statement_that_selects_no_such_row_by_its_time_is_not_rejected(server, adapt_statement, options):
    for statement, expected_count in CORRECT_STATEMENTS.items():
        with server.open(options=options) as session:
            for _ in range(2):
                assert count_rows(session, adapt_statement(statement)) == expected_count, statement


@pytest.mark.parametrize("plan_cache_mode", ["force_custom_plan", "force_generic_plan"])
@pytest.mark.parametrize("condition", [f"{T} < $1", "id < snowflake_min_id($1)"])
def test_prepared_statements_and_plpgsql_are_guarded(server, adapt_statement, plan_cache_mode, condition):
    delete = adapt_statement(f"DELETE FROM t WHERE {condition}")
    server.sql(f"CREATE PROCEDURE expire(timestamptz) LANGUAGE plpgsql AS $$BEGIN {delete}; END$$")
    for statement in [f"PREPARE expire AS {delete}; EXECUTE expire ({CUTOFF})", f"CALL expire({CUTOFF})",
                      f"DO $$BEGIN EXECUTE '{delete}' USING {CUTOFF}; END$$"]:
        assert_is_rejected(server.connect(options=f"-c plan_cache_mode={plan_cache_mode}"), statement)
    with pytest.raises(MissingTimestamp):
        server.sql(delete.replace("$1", "%s"), server.value(f"SELECT {CUTOFF}"))


def test_a_folded_bound_belongs_only_to_its_own_statement(server, adapt_statement):
    session = server.connect()
    session.execute("CREATE FUNCTION get_one() RETURNS int IMMUTABLE LANGUAGE plpgsql "
                    "AS 'BEGIN RETURN (SELECT 1 FROM pg_class LIMIT 1); END'")
    assert_is_rejected(session, adapt_statement("DELETE FROM t WHERE id < snowflake_min_id('{cutoff}') "
                                                "AND tenant = get_one()"))
    query = adapt_statement("SELECT snowflake_min_id('{cutoff}')")
    session.execute(f"{query}; DELETE FROM t WHERE id < {session.value(query)}")
    assert session.value("SELECT count(*) FROM t") == 1


@pytest.mark.parametrize("statement", [
    f"DELETE FROM t WHERE {EXPIRED}", f"DELETE FROM t old WHERE id < snowflake_min_id({CUTOFF})",
    f"DELETE FROM dated WHERE created_at < {CUTOFF}",
    f"DELETE FROM t USING dated p WHERE p.id = t.id AND snowflake_timestamp(t.id) < {CUTOFF}",
    f"WITH s AS MATERIALIZED (TABLE dated) "
    f"DELETE FROM t USING s WHERE s.id = t.id AND created_at < {CUTOFF}"])
def test_both_options_in_the_hint_work_when_pasted(server, adapt_statement, statement):
    session = server.connect(options="-c datestyle=SQL,DMY -c timezone=Asia/Tokyo")
    statement = adapt_statement(statement)
    _, lower_bound, _, delete_by_id = assert_is_rejected(session, statement).message_hint.splitlines()
    assert count_rows(session, f"{statement} {lower_bound}") == 1
    assert session.execute(delete_by_id).rowcount == session.execute(statement).rowcount == 1


def test_the_hint_has_the_epoch_and_quotes_every_name(db):
    db.execute("""DROP EXTENSION snowflake; CREATE SCHEMA "My IDs";
                  CREATE EXTENSION snowflake SCHEMA "My IDs";
                  CREATE TABLE "My IDs"."A %s" ("It's" bigint); INSERT INTO "My IDs"."A %s" VALUES (7)""")
    statement = """DELETE FROM "My IDs"."A %s" WHERE "My IDs".snowflake_timestamp("It's", 0) < now()"""
    with pytest.raises(MissingTimestamp, match="ID 7") as error:
        db.execute(statement)
    _, lower_bound, _, delete_by_id = error.value.diag.message_hint.splitlines()
    assert [db.execute(text).rowcount for text in [f"{statement} {lower_bound}", delete_by_id]] == [0, 1]


def test_an_integer_column_is_guarded(db):
    db.execute("CREATE TABLE t (id serial); INSERT INTO t VALUES (7)")
    assert_is_rejected(db, f"DELETE FROM t WHERE {EXPIRED}")


def test_the_hint_bounds_the_id_if_a_subquery_computes_the_epoch(db):
    db.execute("CREATE TABLE t AS SELECT 7::bigint id; CREATE TABLE settings AS SELECT 0::bigint epoch")
    statement = f"DELETE FROM t WHERE id < (SELECT snowflake_min_id({CUTOFF}, epoch) FROM settings)"
    lower_bound = assert_is_rejected(db, statement).message_hint.splitlines()[1]
    assert count_rows(db, f"{statement} {lower_bound}") == 0


@pytest.mark.parametrize("function, epoch, min_id", [
    ("snowflake_timestamp", "", 2 ** 53), ("snowflake_timestamp", ", 1420070400000", 2 ** 40),
    ("snowflake53_timestamp", "", 2 ** 40)])
def test_the_threshold_of_each_layout(db, function, epoch, min_id):
    db.execute(f"CREATE TABLE t AS SELECT {min_id} + n id FROM generate_series(-1, 0) n")
    statement = f"DELETE FROM t WHERE {function}(id{epoch}) < now()"
    with pytest.raises(MissingTimestamp, match=f"ID {min_id - 1} "):
        db.execute(statement)
    assert db.execute(f"{statement} AND id >= {min_id}").rowcount == 1


@pytest.mark.parametrize("bits", [64])
@pytest.mark.parametrize("statement", [f"DELETE FROM t WHERE {EXPIRED}",
                                       f"{BY_ID} (SELECT id FROM t WHERE {EXPIRED} LIMIT 9)"])
def test_a_row_that_a_policy_hides_is_neither_rejected_nor_shown(server, adapt_statement, statement):
    server.psql("""CREATE ROLE app LOGIN; GRANT ALL ON t TO app; ALTER TABLE t ENABLE ROW LEVEL SECURITY;
                   CREATE POLICY own ON t USING (is_tenant_2(tenant))""")
    session = server.connect(user="app")
    assert count_rows(session, statement) == 1
    server.sql("INSERT INTO t VALUES (8, 2)")
    with pytest.raises(MissingTimestamp, match="ID 8 "):
        session.execute(statement)


@pytest.mark.parametrize("bits", [64])
@pytest.mark.parametrize("setup, statement", [
    ("CREATE VIEW times AS SELECT created_at FROM dated; GRANT ALL ON times TO app",
     f"DELETE FROM times WHERE created_at < {CUTOFF}"),
    ("GRANT SELECT ON t TO app; ALTER TABLE t ENABLE ROW LEVEL SECURITY; GRANT DELETE ON expired TO app",
     "DELETE FROM expired"),
    ("CREATE TABLE visible (id bigint); CREATE VIEW times AS SELECT snowflake_timestamp(id) AS at "
     "FROM visible FULL JOIN t USING (id); GRANT ALL ON visible, times, tenants TO app",
     f"DELETE FROM tenants USING times WHERE at < {CUTOFF}"),
    (f"GRANT ALL ON t TO app; ALTER TABLE t ENABLE ROW LEVEL SECURITY; "
     f"CREATE POLICY old ON t FOR DELETE USING ({EXPIRED})", "DELETE FROM t")])
def test_the_id_is_not_shown_to_a_role_that_may_not_select_it(server, adapt_statement, setup, statement):
    server.sql(f"CREATE ROLE app LOGIN; {setup}")
    assert "selects an ID in" in assert_is_rejected(server.connect(user="app"), statement).message_primary


@pytest.mark.parametrize("bits", [64])
def test_a_role_that_may_not_call_the_guard_deletes_nothing_by_time(server, adapt_statement):
    server.psql("""CREATE ROLE app LOGIN; GRANT ALL ON t TO app;
                   REVOKE ALL ON ALL FUNCTIONS IN SCHEMA snowflake_private FROM PUBLIC""")
    with pytest.raises(psycopg.errors.InsufficientPrivilege, match="raise_missing_timestamp|get_min_"):
        server.connect(user="app").execute(f"DELETE FROM t WHERE {EXPIRED}")


@pytest.mark.parametrize("bits", [64])
def test_a_foreign_table_is_changed_as_without_the_guard(server, db, adapt_statement):
    db.execute(f"""
        CREATE EXTENSION postgres_fdw; CREATE SERVER self FOREIGN DATA WRAPPER postgres_fdw
            OPTIONS (host '{server.home}', port '{server.port}', dbname 'postgres');
        CREATE USER MAPPING FOR postgres SERVER self OPTIONS (user 'postgres');
        CREATE FOREIGN TABLE remote (id bigint, note text) SERVER self OPTIONS (table_name 't');
        CREATE FOREIGN TABLE remote_view (id bigint) SERVER self OPTIONS (table_name 'dated');
        CREATE FOREIGN TABLE remote_parts (id bigint) SERVER self OPTIONS (table_name 'halves');
        CREATE TABLE halves (id bigint) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF halves FOR VALUES FROM (0) TO (snowflake_min_id({CUTOFF}));
        CREATE TABLE high PARTITION OF halves DEFAULT; INSERT INTO halves SELECT id FROM t WHERE id > 7""")
    assert_is_rejected(db, f"DELETE FROM remote WHERE {T}::date < current_date - 90")
    db.execute("DELETE FROM t WHERE id = 7")

    # The expired row and the new one have the same ctid in "halves", and a view has no ctid.
    new_ids = db.column("SELECT max(id) FROM t")
    for table in "remote_parts", "remote_view":
        for condition in EXPIRED, "id < snowflake_min_id('{cutoff}')":
            with db.transaction(force_rollback=True):
                db.execute(adapt_statement(f"DELETE FROM {table} WHERE {condition}"))
                assert db.column(f"SELECT id FROM {table}") == new_ids
