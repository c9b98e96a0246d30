"""Whole schemas: what depends on the keys comes back, and what may break is named."""
import re

import psycopg
import pytest

from convert_oracle import without_plan
from harness.shop import NEW, assert_same

pytestmark = [pytest.mark.every_version, pytest.mark.sanitized]

UNTIDY = """
    CREATE TABLE customers (id serial PRIMARY KEY, gone int, name text DEFAULT '100%',
                            code text GENERATED ALWAYS AS ('C' || id) STORED UNIQUE, after_code int);
    ALTER TABLE customers DROP gone;
    CREATE TABLE "Order Lines" (id int GENERATED ALWAYS AS IDENTITY, day int DEFAULT 1,
                                "Customer" int REFERENCES customers, PRIMARY KEY (id, day))
        PARTITION BY LIST (day);
    CREATE TABLE lines1 PARTITION OF "Order Lines" FOR VALUES IN (1);
    CREATE TABLE lines2 PARTITION OF "Order Lines" DEFAULT;
    ALTER INDEX lines2_pkey RENAME TO "Other Lines";
    CREATE TABLE invoices (id serial PRIMARY KEY, number serial UNIQUE, customer int,
                           CONSTRAINT paid_by FOREIGN KEY (customer) REFERENCES customers
                               ON DELETE CASCADE DEFERRABLE);
    COMMENT ON CONSTRAINT paid_by ON invoices IS 'who pays';
    CREATE TABLE log (id bigint);
    INSERT INTO customers (name) VALUES ('Ann'), ('Bo');
    INSERT INTO "Order Lines" ("Customer") VALUES (1), (2); INSERT INTO invoices (customer) VALUES (1);

    CREATE VIEW named WITH (security_barrier) AS SELECT id, name FROM customers WHERE id > 0
        WITH LOCAL CHECK OPTION;
    ALTER VIEW named ALTER name SET DEFAULT 'nobody';
    COMMENT ON VIEW named IS 'it''s a view'; COMMENT ON COLUMN named.id IS 'the key';
    GRANT SELECT ON named TO clerk WITH GRANT OPTION; GRANT UPDATE (name) ON named TO PUBLIC;
    SET ROLE clerk; GRANT SELECT ON named TO pg_monitor; RESET ROLE;
    CREATE VIEW "Deep 1" AS SELECT c.id, c.name, count(*)
        FROM customers c JOIN named USING (id) GROUP BY c.id;
    CREATE VIEW deep2 AS SELECT name FROM "Deep 1";
    REVOKE DELETE ON deep2 FROM owner;
    CREATE MATERIALIZED VIEW totals WITH (fillfactor = 70, toast.autovacuum_enabled = off) AS
        SELECT id, name, array_agg(id) AS ids FROM "Deep 1" GROUP BY 1, 2;
    CREATE UNIQUE INDEX totals_id ON totals (id); COMMENT ON INDEX totals_id IS 'for refreshes';
    CREATE INDEX totals_name ON totals (lower(name)); ALTER INDEX totals_name ALTER 1 SET STATISTICS 7;
    ALTER TABLE totals CLUSTER ON totals_id, ALTER name SET STATISTICS 5, ALTER name SET STORAGE MAIN,
        ALTER name SET (n_distinct = 3);
    CREATE STATISTICS totals_pair ON id, name FROM totals;
    CREATE MATERIALIZED VIEW later AS TABLE totals WITH NO DATA;
    CREATE MATERIALIZED VIEW of_totals AS SELECT max(id) FROM totals;
    GRANT CREATE ON SCHEMA public TO clerk; GRANT SELECT ON invoices TO clerk;
    CREATE VIEW clerks AS TABLE invoices; ALTER VIEW clerks OWNER TO clerk;

    CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN new; END';
    CREATE TRIGGER instead INSTEAD OF DELETE ON deep2 FOR EACH ROW EXECUTE FUNCTION pass();
    CREATE TRIGGER changed AFTER UPDATE OF id ON customers EXECUTE FUNCTION pass();
    ALTER TABLE customers ENABLE ALWAYS TRIGGER changed; COMMENT ON TRIGGER changed ON customers IS 'x';
    CREATE CONSTRAINT TRIGGER checked AFTER INSERT ON invoices DEFERRABLE FOR EACH ROW
        WHEN (new.id > 0) EXECUTE FUNCTION pass();
    CREATE TRIGGER lined BEFORE INSERT ON "Order Lines" FOR EACH ROW WHEN (new.id > 0)
        EXECUTE FUNCTION pass();
    ALTER TABLE lines2 DISABLE TRIGGER lined;
    CREATE RULE logged AS ON DELETE TO customers DO ALSO INSERT INTO log VALUES (old.id);
    ALTER TABLE customers DISABLE RULE logged;
    CREATE RULE through AS ON INSERT TO deep2 DO INSTEAD INSERT INTO customers (name) VALUES (new.name);
    ALTER TABLE invoices ENABLE ROW LEVEL SECURITY;
    CREATE POLICY "own ones" ON invoices AS RESTRICTIVE FOR UPDATE TO clerk
        USING (customer IN (SELECT id FROM named)) WITH CHECK (id > 0);
    COMMENT ON POLICY "own ones" ON invoices IS 'y';
    CREATE PUBLICATION some_rows FOR TABLE invoices (id, customer) WHERE (id > 0);

    CREATE FUNCTION newest() RETURNS bigint STABLE SECURITY DEFINER SET work_mem = '1MB'
        RETURN (SELECT max(id) FROM named);
    ALTER TABLE log ALTER id SET DEFAULT newest(); COMMENT ON FUNCTION newest IS 'z';
    CREATE PROCEDURE rename(who bigint, new_name text) BEGIN ATOMIC
        UPDATE customers SET name = new_name WHERE id = who; END;
    CREATE FUNCTION everyone() RETURNS SETOF named LANGUAGE sql AS 'TABLE public.named';
    REVOKE EXECUTE ON FUNCTION everyone FROM PUBLIC; GRANT EXECUTE ON FUNCTION everyone TO clerk;
    CREATE VIEW from_function AS SELECT * FROM everyone();
    ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO pg_monitor"""


def without_keys(dump):
    """The dump's statements, but for the types, the sequences and the defaults of the keys."""
    statements = re.sub(r"(?m)^--.*\n", "", dump).replace("bigint", "integer").split(";\n\n")
    return sorted(re.sub(r" DEFAULT public.snowflake_id\(\)", "", text).strip() for text in statements
                  if not re.search(r"_id_seq|SET DEFAULT public.snowflake_id", text))


def test_an_untidy_schema_differs_only_in_its_types_and_defaults(shop):
    shop.restorer = "postgres"
    shop.db.execute(UNTIDY)
    before = shop.schema()
    notes = shop.convert("public", None)
    assert without_keys(shop.schema()) == without_keys(before)
    assert "invoices.number takes its values from a sequence, and is left alone: it is no key" in notes
    assert "prepared again" in notes

    id, code = shop.db.rows("INSERT INTO customers DEFAULT VALUES RETURNING id, code")[0]
    assert id > NEW and code == f"C{id}" and shop.db.value("SELECT newest()") == id
    assert shop.db.rows("INSERT INTO invoices (customer) VALUES (%s) RETURNING id > %s, number",
                        id, id) == [(True, 2)]
    assert shop.insert('"Order Lines"') > id
    shop.db.execute("REFRESH MATERIALIZED VIEW CONCURRENTLY totals")
    assert shop.db.value("SELECT max(ids[1]) FROM totals") == id


def test_one_key_of_it(shop):
    shop.restorer = "postgres"
    shop.db.execute(UNTIDY)
    shop.convert("customers")


PARTICULARS = """
    CREATE EXTENSION btree_gist;
    CREATE TABLE t (id serial PRIMARY KEY, owner int REFERENCES t, tags int[], "when" int, pad text,
                    wide bigint GENERATED ALWAYS AS (id::bigint * 2 + coalesce(owner, 0)) STORED,
                    CONSTRAINT owned CHECK (coalesce(owner, 0) >= 0),
                    CONSTRAINT apart EXCLUDE USING gist ((coalesce(owner, 0)) WITH =, "when" WITH =),
                    UNIQUE ("when") INCLUDE (id)) WITH (toast.autovacuum_enabled = off);
    ALTER TABLE t ALTER tags SET STORAGE EXTERNAL, ALTER id SET STATISTICS 7, ALTER id SET (n_distinct = -1);
    COMMENT ON CONSTRAINT apart ON t IS 'a'; COMMENT ON INDEX apart IS 'b'; COMMENT ON INDEX t_pkey IS 'c';
    CREATE UNIQUE INDEX one_owner ON t (coalesce(owner, 0), pad) TABLESPACE far;
    ALTER INDEX one_owner ALTER 1 SET STATISTICS 9; ALTER INDEX one_owner DEPENDS ON EXTENSION btree_gist;
    CREATE STATISTICS pair ON id, (coalesce(owner, 0)) FROM t; ALTER STATISTICS pair SET STATISTICS 11;
    ALTER STATISTICS pair OWNER TO clerk; COMMENT ON STATISTICS pair IS 'd';
    CREATE TABLE timed (at int REFERENCES t ("when"));
    INSERT INTO t (tags, "when") VALUES ('{1}', 1); ALTER SEQUENCE t_id_seq RESTART 50;
    COMMENT ON SEQUENCE t_id_seq IS 'l';

    CREATE TABLE p (id int NOT NULL REFERENCES t, k int NOT NULL, UNIQUE (id, k) WITH (fillfactor = 80))
        PARTITION BY LIST (k);
    CREATE INDEX by_id ON p (id); CREATE INDEX by_id_too ON p (id) WHERE k > 0;
    CREATE INDEX by_sum ON p ((id + k));
    CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1);
    ALTER TABLE p ADD CONSTRAINT positive CHECK (id > 0) NOT VALID;
    CREATE TABLE p2 (k int NOT NULL, id int NOT NULL CONSTRAINT own_name REFERENCES t,
                     CONSTRAINT positive CHECK (id > 0), CONSTRAINT own_key UNIQUE (id, k));
    ALTER TABLE p ATTACH PARTITION p2 FOR VALUES IN (2);
    ALTER INDEX p1_id_idx RENAME TO swap; ALTER INDEX p1_id_idx1 RENAME TO p1_id_idx;
    ALTER INDEX swap RENAME TO p1_id_idx1; ALTER INDEX p1_id_idx1 SET (fillfactor = 50);
    ALTER INDEX p1_id_idx SET TABLESPACE far; ALTER INDEX p1_expr_idx ALTER 1 SET STATISTICS 3;
    ALTER TABLE p1 CLUSTER ON p1_id_idx1, REPLICA IDENTITY USING INDEX p1_id_k_key;
    COMMENT ON INDEX own_key IS 'e'; COMMENT ON CONSTRAINT own_key ON p2 IS 'f';
    COMMENT ON CONSTRAINT own_name ON p2 IS 'g'; COMMENT ON CONSTRAINT positive ON p1 IS 'h';
    CREATE TABLE r (id int, k int, FOREIGN KEY (id, k) REFERENCES p (id, k));
    ALTER TABLE r DISABLE TRIGGER ALL;
    CREATE PUBLICATION changes FOR TABLE p1; INSERT INTO p VALUES (1, 1);

    CREATE TABLE base (id int REFERENCES t);
    CREATE TABLE heir (id int, CONSTRAINT small CHECK (coalesce(id, 0) >= 0)) INHERITS (base);
    ALTER TABLE base ADD CONSTRAINT small CHECK (coalesce(id, 0) >= 0) NOT VALID;
    CREATE VIEW v AS SELECT id FROM t; REVOKE USAGE ON TYPE v FROM PUBLIC; GRANT USAGE ON TYPE v TO clerk;
    COMMENT ON TYPE v IS 'i'; COMMENT ON RULE "_RETURN" ON v IS 'j';
    CREATE CONSTRAINT TRIGGER late AFTER UPDATE OF id ON t FOR EACH ROW
        EXECUTE FUNCTION suppress_redundant_updates_trigger();
    COMMENT ON CONSTRAINT late ON t IS 'k';
    CREATE MATERIALIZED VIEW m AS TABLE v; ALTER MATERIALIZED VIEW m DEPENDS ON EXTENSION btree_gist;
    CREATE FUNCTION f(v) RETURNS boolean RETURN true; ALTER FUNCTION f DEPENDS ON EXTENSION btree_gist"""


def test_what_alter_type_would_lose_is_kept(shop):
    shop.restorer, shop.widen = "postgres", ["t.tags"]
    shop.db = shop.server.connect("shop")
    shop.db.execute("SET allow_in_place_tablespaces = on")
    shop.db.execute("CREATE TABLESPACE far LOCATION ''")
    shop.db.execute(PARTICULARS)
    before, plan = shop.schema(), shop.plan()
    shop.convert()
    assert_same(without_plan(before, plan, "id"), without_plan(shop.schema(), plan, "id"))
    shop.db.execute("UPDATE p SET id = id")
    assert shop.db.value("SELECT count(*) FROM pg_trigger WHERE tgenabled = 'D'") == 2
    shop.server.psql("INSERT INTO t (pad) VALUES ('x') ON CONFLICT (coalesce(owner, 0), pad) DO NOTHING",
                     dbname="by_hand")
    assert shop.server.value("SELECT max(id) FROM t", dbname="by_hand") == 50


def test_disabled_triggers_of_a_partitions_foreign_key(shop):
    shop.db.execute("""CREATE TABLE t (id serial PRIMARY KEY);
                       CREATE TABLE p (id int REFERENCES t, k int) PARTITION BY LIST (k);
                       CREATE TABLE p1 PARTITION OF p DEFAULT""")
    superuser = shop.server.connect("shop")
    superuser.execute("ALTER TABLE p1 DISABLE TRIGGER ALL; ALTER TABLE t DISABLE TRIGGER ALL")
    assert "only a superuser" in shop.refusal()
    superuser.execute("SELECT snowflake_convert('t', 'id')")
    assert shop.db.column("SELECT tgrelid::regclass::text FROM pg_trigger WHERE tgenabled = 'D' ORDER BY 1"
                          ) == ["p1", "p1", "t", "t"]


def meddle(shop, change, event):
    """Makes the change in the middle of a conversion."""
    shop.server.sql(f"""CREATE FUNCTION meddle() RETURNS event_trigger LANGUAGE plpgsql
                            SET search_path = public AS $$BEGIN {change}; END$$;
                        CREATE EVENT TRIGGER meddle ON {event} EXECUTE FUNCTION meddle()""", dbname="shop")


@pytest.mark.parametrize("change, found", [
    ("ALTER POLICY pol ON t USING (id > 1)", "change pg_policy.polqual of policy pol"),
    ("GRANT SELECT ON v TO clerk", "change pg_class.relacl of view public.v"),
    ("COMMENT ON COLUMN v.id IS NULL", "lose the comment on column 1 of view public.v"),
    ("ALTER FUNCTION f SECURITY DEFINER", "change pg_proc.prosecdef of function public.f()"),
    ("ALTER TABLE t ALTER other TYPE bigint", "change pg_attribute.atttypid of column 2 of table public.t"),
    ("CREATE INDEX extra ON t (other)", "add index public.extra")])
def test_any_other_change_undoes_the_conversion(shop, change, found):
    shop.db.execute("""CREATE TABLE t (id serial, other int); CREATE POLICY pol ON t USING (id > 0);
                       CREATE VIEW v AS SELECT id FROM t; COMMENT ON COLUMN v.id IS 'x';
                       CREATE FUNCTION f() RETURNS bigint RETURN (SELECT max(id) FROM t);
                       CREATE MATERIALIZED VIEW last AS SELECT id FROM t""")
    meddle(shop, change, "ddl_command_end WHEN TAG IN ('REFRESH MATERIALIZED VIEW')")
    before = shop.schema()
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState) as error:
        shop.plan(dry_run=False)
    assert f"It would {found}" in error.value.diag.message_detail and shop.schema() == before


@pytest.mark.parametrize("swap", [
    "ALTER FUNCTION f RENAME TO old; ALTER FUNCTION g RENAME TO f",
    "ALTER TYPE e RENAME VALUE 'a' TO 'c'; ALTER TYPE e RENAME VALUE 'b' TO 'a'"])
def test_a_name_that_goes_to_another_object_meanwhile(shop, swap):
    shop.db.execute("""CREATE FUNCTION f() RETURNS int RETURN 1; CREATE FUNCTION g() RETURNS int RETURN 2;
                       CREATE TYPE e AS ENUM ('a', 'b'); CREATE TABLE t (id serial);
                       CREATE VIEW v AS SELECT id, f(), 'a'::e FROM t""")
    meddle(shop, swap, "table_rewrite")
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState,
                       match="renamed function|change pg_rewrite"):
        shop.plan(dry_run=False)


def test_settings_that_change_how_sql_is_printed_or_read(shop):
    shop.db.execute(r"""CREATE TABLE t (id serial PRIMARY KEY);
                        CREATE VIEW v AS SELECT id, id = NULL AS n, '{NULL}'::text[] AS a, 'a\b' AS s,
                                                '2024-02-03'::date AS d FROM t;
                        SET quote_all_identifiers = on; SET array_nulls = off; SET datestyle = 'SQL, DMY';
                        SET transform_null_equals = on; SET standard_conforming_strings = off""")
    shop.plan("public", None, dry_run=False)
    assert shop.insert() > NEW
    assert shop.db.rows("SELECT n, a[1], length(s), extract(month FROM d) FROM v") == [(None, None, 3, 2)]


def test_each_table_is_rewritten_once_and_each_foreign_key_checked_once(shop):
    shop.db.execute("""CREATE TABLE a (id serial PRIMARY KEY); CREATE TABLE b (id serial PRIMARY KEY);
                       CREATE TABLE c (id serial PRIMARY KEY, a int REFERENCES a, b int REFERENCES b)""")
    messages = []
    shop.db.add_notice_handler(lambda notice: messages.append(notice.message_primary))
    shop.db.execute("SET client_min_messages = debug1; SELECT snowflake_convert_schema('public')")
    assert sorted(m for m in messages if m.startswith(("rewriting", "validating", "verifying"))) == [
        'rewriting table "a"', 'rewriting table "b"', 'rewriting table "c"',
        'validating foreign key constraint "c_a_fkey"', 'validating foreign key constraint "c_b_fkey"']


def test_which_columns_are_keys(shop):
    shop.db.execute("""
        CREATE SEQUENCE shared; CREATE SCHEMA other;
        CREATE TABLE one (id int DEFAULT nextval('shared') PRIMARY KEY);
        CREATE TABLE two (id int DEFAULT nextval('shared') UNIQUE);
        CREATE TABLE other.refers (id serial PRIMARY KEY, two int REFERENCES two (id));
        CREATE TABLE parent (id serial); CREATE TABLE child () INHERITS (parent);
        ALTER TABLE child ADD PRIMARY KEY (id);
        CREATE TABLE counted (n serial);
        CREATE TABLE labelled (id text DEFAULT 'L' || nextval('counted_n_seq') PRIMARY KEY);
        CREATE TABLE tenfold (id int DEFAULT nextval('counted_n_seq') * 10 PRIMARY KEY);
        CREATE TABLE manual (id int PRIMARY KEY)""")
    notes = shop.convert("public", None)
    assert re.findall(r"Column public.(\S+) takes", notes) == ["counted.n", "labelled.id", "tenfold.id"]
    assert shop.db.column("SELECT adrelid::regclass::text FROM pg_attrdef WHERE pg_get_expr(adbin, adrelid) "
                          "= 'snowflake_id()' ORDER BY 1") == ["child", "one", "parent", "two"]
    assert shop.db.value("SELECT to_regclass('shared')") is None


def test_one_blocker_stops_the_whole_schema(shop):
    shop.db.execute("CREATE TABLE a (id serial PRIMARY KEY);"
                    "CREATE TABLE b (id serial PRIMARY KEY CHECK (id < 9))")
    assert "b_id_check" in shop.refusal("public", None)


def test_a_chain_of_views_and_a_cycle(shop):
    shop.db.execute("CREATE TABLE t (id serial); CREATE VIEW v0 AS TABLE t;"
                    + "".join(f"CREATE VIEW v{n + 1} AS TABLE v{n};" for n in range(60))
                    + "CREATE OR REPLACE VIEW v1 AS TABLE v0 UNION TABLE v2")
    assert "view public.v1," in shop.refusal()
    shop.db.execute("CREATE OR REPLACE VIEW v1 AS TABLE v0")
    shop.convert()
    assert shop.insert("v60") > NEW


def test_the_suspects_are_named(shop):
    shop.db.execute("""
        CREATE TABLE categories (id serial PRIMARY KEY);
        CREATE TABLE small (category smallint REFERENCES categories);
        CREATE TABLE notes (owner_id int, owner_type text, "parentCategoryId" int, tag_ids int[],
                            categories int[], sub_categories int, scores int[], vendor_id int,
                            wide_category_id int8);
        CREATE FUNCTION takes(which int) RETURNS boolean LANGUAGE sql
            AS 'SELECT EXISTS (SELECT FROM public.categories WHERE id = which)';
        CREATE FUNCTION by_name(p_category_id int) RETURNS text LANGUAGE sql AS 'SELECT NULL';
        CREATE FUNCTION keeps() RETURNS void LANGUAGE plpgsql
            AS 'DECLARE n integer; BEGIN SELECT max(id) INTO n FROM categories; END';
        CREATE FUNCTION draws() RETURNS bigint LANGUAGE plpgsql
            AS 'BEGIN RETURN nextval(''categories_id_seq''); END';
        CREATE FUNCTION asks() RETURNS bigint LANGUAGE plpgsql
            AS 'BEGIN RETURN currval(pg_get_serial_sequence(''categories'', ''id'')); END';
        CREATE FUNCTION theirs() RETURNS bigint LANGUAGE plpgsql AS 'BEGIN RETURN snowflake.nextval(); END';
        CREATE FUNCTION innocent(n int) RETURNS int RETURN n + 1;
        CREATE VIEW narrowed AS SELECT innocent(category) FROM small""")
    assert {name.removeprefix("public.") for name in shop.named("suspect", "categories")} == {
        "notes.owner_id", 'notes."parentCategoryId"', "notes.tag_ids", "notes.categories", "narrowed",
        "takes(integer)", "by_name(integer)", "keeps()", "draws()", "asks()", "theirs()"}
    assert {name.removeprefix("public.") for name in shop.named("narrow", "categories")} == {
        "notes.sub_categories", "notes.scores", "notes.vendor_id", "innocent(integer)"}
    assert "view public.narrowed casts a widened column" in shop.convert("categories")


def test_a_virtual_generated_column(shop):
    if shop.db.info.server_version < 180000:
        pytest.skip("virtual columns came with 18")
    shop.db.execute("CREATE TABLE t (id serial, next bigint GENERATED ALWAYS AS (id + 1), last int)")
    shop.convert()
    assert shop.db.value("INSERT INTO t DEFAULT VALUES RETURNING next - id") == 1


def test_a_check_that_is_not_enforced_and_a_cast_in_a_json_query(shop):
    if shop.db.info.server_version < 180000:
        pytest.skip("NOT ENFORCED came with 18")
    shop.db.execute("""CREATE TABLE t (id serial CHECK (id < 9) NOT ENFORCED);
                       CREATE VIEW v AS SELECT json_value('{}', '$.id' RETURNING int)""")
    assert "smallint in view public.v" in shop.convert()


def test_a_prepared_statement_fails_as_the_note_says(shop):
    shop.db.execute("CREATE TABLE t (id serial); PREPARE old AS SELECT id FROM t")
    assert "prepared again" in shop.convert()
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="must not change result type"):
        shop.db.execute("EXECUTE old")
