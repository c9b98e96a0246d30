"""The converters' arguments "exclude" and "widen", and the kinds of rows that they return."""
import psycopg
import pytest

from harness.shop import NEW

SCHEMA = """
    CREATE TABLE users (id serial PRIMARY KEY, age smallint CHECK (age < 200));
    CREATE TABLE bugs (id serial PRIMARY KEY, creator int, user_id int, owner int REFERENCES users,
                       watchers int[] DEFAULT '{}');
    CREATE TABLE "Old Pages" (creator int, "Latest" smallint, title text, wide bigint);
    CREATE SCHEMA other; CREATE TABLE other.log (creator int);
    CREATE VIEW open AS SELECT creator, watchers FROM bugs;
    INSERT INTO users DEFAULT VALUES; INSERT INTO bugs (creator, watchers) VALUES (1, '{1}')"""
ALWAYS = {"users.id", "bugs.id", "bugs.owner", '"Old Pages".wide'}


@pytest.fixture
def shop(shop):
    shop.db.execute(SCHEMA)
    return shop


def wide_columns(shop):
    return set(shop.db.column("""
        SELECT format('%s.%I', attrelid::regclass, attname)
        FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
        WHERE relkind = 'r' AND relowner = 'owner'::regrole AND atttypid IN (20, 1016)"""))


@pytest.mark.every_version
def test_an_excluded_table_keeps_its_numbers_and_takes_the_others_ids(shop):
    shop.exclude, shop.widen = ["bugs"], ["bugs.creator", "bugs.watchers", "suspects"]
    assert shop.named("skipped", "public", None) == {"public.bugs.id"}
    assert sum("Rewrites public.bugs" in row.note for row in shop.plan("public", None)) == 1
    shop.convert("public", None)
    user = shop.insert("users")
    assert user > NEW and shop.db.value(
        "INSERT INTO bugs VALUES (DEFAULT, %s, %s, %s, %s) RETURNING id", user, user, user, [user]) == 2


def test_what_an_entry_matches(shop):
    for entry, expected in [
            ("*.creator", {"bugs.creator", '"Old Pages".creator'}),
            ("*.*.creator", {"bugs.creator", '"Old Pages".creator', "other.log.creator"}),
            (" Other . LOG.creator ", {"other.log.creator"}), ("old pages.latest", {'"Old Pages"."Latest"'}),
            ('"Old Pages".*', {'"Old Pages".creator', '"Old Pages"."Latest"'}), ("*.*_id", {"bugs.user_id"}),
            ("users.*", {"users.age"}), (" Suspects", {"bugs.user_id"}), ("old pages.wide", set())]:
        shop.widen = [entry]
        with shop.db.transaction(force_rollback=True):
            shop.plan("public", None, dry_run=False)
            assert wide_columns(shop) == ALWAYS | expected, entry


def test_columns_can_be_widened_later(shop):
    shop.plan("public", None, dry_run=False)
    shop.widen = ["suspects"]
    shop.convert("public", None)
    shop.widen = ["bugs.creator"]
    shop.plan("users", "id", dry_run=False)
    assert wide_columns(shop) == ALWAYS | {"bugs.user_id", "bugs.creator"}


def test_wrong_choices(shop):
    for entry in ["bugs.nope", "*.nope", "log.creator", "open.creator", "old pages.title",
                  '"bugs"."Creator"', "b_gs.creator", "b%.creator"]:
        shop.widen = ["bugs.creator", entry]
        with pytest.raises(psycopg.errors.UndefinedColumn, match="matches no integer column"):
            shop.plan("public", None)
    for entry in "creator", "", None, "a.b.c.d", 'bugs."creator', "bugs.":
        shop.widen = [entry]
        with pytest.raises(psycopg.errors.InvalidParameterValue, match="invalid entry in widen"):
            shop.plan("users", "id")
    shop.widen = ["users.age"]
    assert "users_age_check" in shop.refusal("public", None)
    shop.db.execute("CREATE TABLE heir () INHERITS (bugs)")
    for table in "open", "other.log", "heir", None:
        shop.exclude = [table]
        with pytest.raises(psycopg.errors.InvalidParameterValue, match="cannot exclude"):
            shop.plan("public", None)
    assert shop.plan(None, None) == shop.plan(None, "id") == []


@pytest.mark.every_version
def test_all_that_stays_narrow_is_named(shop):
    shop.db.execute("""
        CREATE DOMAIN small AS int; CREATE TYPE pair AS (one small[]);
        ALTER TABLE bugs ALTER owner SET DEFAULT current_setting('app.user')::int;
        CREATE POLICY own ON bugs USING (owner = (SELECT current_setting('app.user')::small));
        CREATE POLICY wide ON bugs USING (owner = current_setting('app.user')::bigint + '1'::int);
        CREATE VIEW shortened AS SELECT wide::int FROM "Old Pages";
        CREATE TABLE events (d jsonb CONSTRAINT sane CHECK ((d ->> 'n')::int > 0),
                             n bigint DEFAULT nextval('users_id_seq'::text));
        CREATE INDEX by_user ON events (((d ->> 'user')::int));
        CREATE VIEW opened AS SELECT r.* FROM events, jsonb_to_record(d) r ("user" int);
        CREATE FUNCTION me() RETURNS small RETURN 1; CREATE FUNCTION wide() RETURNS bigint RETURN 1""")
    rows = shop.plan("public", None)
    assert {row.object.replace("public.", "") for row in rows if row.kind == "narrow"} == {
        "users.age", "bugs.creator", "bugs.watchers", '"Old Pages".creator', '"Old Pages"."Latest"',
        "other.log.creator", "pair.one", "bugs.owner", "own on bugs", "shortened", "me()",
        "sane on events", "by_user", "opened"}
    assert "public.events.n" in shop.named("suspect", "public", None)
    assert {row.kind for row in rows} == {"step", "suspect", "narrow", "skipped", "advice"}
    assert all((row.kind == "step") == bool(row.statement or row.undo) and row.object for row in rows)

    shop.widen = [row.object for row in rows if row.note.startswith("Column") and "pair" not in row.object
                  and "age" not in row.object.split(".")]
    shop.plan("public", None, dry_run=False)
    assert {'"Old Pages"."Latest"', "other.log.creator", "bugs.user_id"} < wide_columns(shop)


def test_a_views_column_that_becomes_numeric_is_named(shop):
    shop.db.execute("CREATE VIEW mean AS SELECT max(id), sum(id) / 2 AS half FROM users")
    assert {name for name in shop.named("advice", "users") if "mean" in name} == {"public.mean.half"}


def test_each_table_with_old_rows_is_told_that_they_hold_no_time(shop):
    shop.db.execute("""CREATE TABLE empty (id serial PRIMARY KEY);
                       CREATE TABLE void (id bigserial PRIMARY KEY);
                       CREATE TABLE big (id bigserial PRIMARY KEY) PARTITION BY HASH (id);
                       CREATE TABLE big1 PARTITION OF big FOR VALUES WITH (MODULUS 1, REMAINDER 0);
                       INSERT INTO big DEFAULT VALUES""")
    assert {(row.kind, row.object) for row in shop.plan("public", None) if "hold no time" in row.note} == {
        ("advice", "public.users"), ("advice", "public.bugs"), ("advice", "public.big")}
