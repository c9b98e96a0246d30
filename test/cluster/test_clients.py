"""Runs the recipes in docs/clients.md as they are written."""
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import psycopg
import pytest

from harness.cluster import Session
from harness.manual import examples
from harness.process import TOOLS, WORK, need, run, spawn, wait_for

CLIENTS = WORK / "clients"
PAGE = "docs/clients.md"
from_conda = pytest.mark.skipif(not shutil.which("micromamba"), reason="the clients come from conda-forge")


@pytest.fixture
def server(start):
    server = start(log_statement="all")
    server.sql(examples(PAGE, "sql")[0])
    return server


def run_python(server, script):
    need("clients")
    return run(CLIENTS / "bin/python", "-", input=script, cwd=CLIENTS, env=server.client_environment()).stdout


def run_recipe(server, section):
    (recipe,) = examples(PAGE, "python", section)
    return [(int(id), item) for id, item in map(str.split, run_python(server, recipe).splitlines())]


@from_conda
@pytest.mark.parametrize("section, table, setup", [
    ("psycopg", "orders", "SELECT"),
    ("SQLAlchemy", "orders", examples(PAGE, "sql", "SQLAlchemy")[0]),
    ("SQLAlchemy", "orders", "DROP TABLE orders"),
    ("Django", "shop_order", "SELECT"),
], ids=["psycopg", "sqlalchemy", "sqlalchemy_create_all", "django"])
def test_one_statement_gives_each_row_its_exact_id(server, section, table, setup):
    server.sql(setup)
    printed = run_recipe(server, section)
    assert printed == server.sql(f"SELECT id, item FROM {table} WHERE snowflake_node(id) = 1 ORDER BY id")
    assert len(printed) == 3 and server.log().count("INSERT INTO") == 1


@from_conda
def test_djangos_own_users_can_log_in(server):
    ((id, name),) = run_recipe(server, "Django's built-in models")
    assert (id, name) == server.sql("SELECT id, username FROM auth_user")[0] and id > 2 ** 53
    assert server.value("SELECT pg_get_serial_sequence('django_content_type', 'id')") is not None


def test_rails_migrates_loads_its_schema_and_loads_fixtures(server):
    need("rails")
    server.sql("DROP EXTENSION snowflake CASCADE; DROP TABLE orders")
    server.sql("CREATE DATABASE for_tests")
    (server.home / "orders.yml").write_text("skis:\n  item: skis\n")
    script = """
        require "active_record"; require "active_record/fixtures"
        ActiveRecord::Migration.verbose = false
        ActiveRecord::Base.establish_connection(adapter: "postgresql", database: "postgres")
    """ + examples(PAGE, "ruby", "Rails")[0] + """
        UseSnowflake.migrate(:up)
        class Customer < ActiveRecord::Base; end
        puts Customer.create!.to_json
        schema = ActiveRecord::SchemaDumper.dump(ActiveRecord::Base.connection, StringIO.new).string
        ActiveRecord::Base.establish_connection(adapter: "postgresql", database: "for_tests")
        eval schema
        class Order < ActiveRecord::Base; end
        ActiveRecord::FixtureSet.create_fixtures(".", ["orders"])
        puts Order.find(Order.create!(item: "wax").id).id"""
    output = run("/usr/bin/ruby", "-", input=script, cwd=server.home, env=server.client_environment()).stdout
    customer, id = output.splitlines()
    as_a_double = json.loads(customer, parse_int=float)["id"]
    assert as_a_double == server.value("SELECT id FROM customers") > 2 ** 49
    id = int(id)
    rows = server.sql("SELECT item, id = %s FROM orders ORDER BY id", id, dbname="for_tests")
    assert rows == [("skis", False), ("wax", True)] and id > 2 ** 53


@from_conda
@pytest.mark.parametrize("epoch, changes", [
    ("'1420070400000'::bigint", 0), ("", 0), ("1420070400000", 1)], ids=["recipe", "default", "bare"])
def test_alembic_finds_no_change(server, epoch, changes):
    server.sql("DROP TABLE orders")
    recipe = examples(PAGE, "python", "Alembic")[0].replace("'1420070400000'::bigint", epoch)
    assert run_python(server, recipe) == f"{changes} changes\n"


def run_php(server, section, change=("", "")):
    """Runs a recipe, and checks the two posts that it prints against those that are stored."""
    need("php")
    libraries = {"Doctrine": ["Doctrine/ORM", "Symfony/Component/Cache"], "Laravel": ["Illuminate/Database"]}
    script = "".join(f"require '{library}/autoload.php';" for library in libraries[section])
    output = run("php", "-d", f"include_path={WORK}/php/usr/share/php", env=server.client_environment(),
                 input="<?php " + script + examples(PAGE, "php", section)[0].replace(*change)).stdout
    printed = sorted(tuple(map(int, line.split())) for line in output.splitlines())
    assert printed == server.sql("SELECT id, user_id FROM posts ORDER BY id DESC LIMIT 2")[::-1]
    assert min(printed[0]) > 2 ** 53


def test_doctrine_makes_its_tables_and_leaves_converted_ones_alone(server):
    run_php(server, "Doctrine")
    made = server.dump("--schema-only")
    assert made.count("DEFAULT public.snowflake_id()") == 2
    server.sql("""TRUNCATE users, posts; ALTER TABLE posts ALTER user_id TYPE int;""" + "".join(f"""
        ALTER TABLE {table} ALTER id DROP DEFAULT, ALTER id TYPE int;
        ALTER TABLE {table} ALTER id ADD GENERATED BY DEFAULT AS IDENTITY;
        INSERT INTO {table} DEFAULT VALUES;""" for table in ["users", "posts"]))
    server.sql("SELECT snowflake_convert_schema('public')")
    run_php(server, "Doctrine")
    assert server.dump("--schema-only") == made and server.value("SELECT count(*) FROM posts") == 3
    with pytest.raises(AssertionError, match="cannot drop sequence snowflake_private"):
        run_php(server, "Doctrine", ("'snowflake_private'", "'nothing'"))


def test_laravel_migrates_afresh(server):
    with pytest.raises(AssertionError, match="cannot drop view snowflake_"):
        run_php(server, "Laravel")
    server.sql("DROP EXTENSION snowflake CASCADE")
    for _ in range(2):
        run_php(server, "Laravel")
        server.sql("CREATE VIEW names AS TABLE users")


@from_conda
@pytest.mark.parametrize("generator, options, exact", [
    ("snowflake_id", ', dtype_backend="numpy_nullable"', True), ("snowflake53_id", "", True),
    ("snowflake_id", "", False), ("snowflake_id", ', dtype="Int64"', False)])
def test_pandas_with_a_null_among_the_ids(server, generator, options, exact):
    server.sql(f"INSERT INTO orders SELECT {generator}() FROM generate_series(1, 1000)")
    (recipe,) = examples(PAGE, "python", "pandas")
    lines = run_python(server, recipe.replace(', dtype_backend="numpy_nullable"', options)).splitlines()
    read = [int(Decimal(line.split(",")[1])) for line in lines[1:]]
    assert (read == [id for id, in server.sql("SELECT id FROM orders ORDER BY id LIMIT 999")]) == exact


def test_clients_that_share_a_connection_through_pgbouncer(server, request):
    need("pgbouncer")
    (server.home / "users").write_text('"postgres" ""\n')
    (server.home / "pgbouncer.ini").write_text(examples(PAGE, "ini")[0] + f"""
        listen_port = 1
        unix_socket_dir = {server.home}
        auth_type = trust
        auth_file = users
        default_pool_size = 1
        [databases]
        postgres = host={server.home} port={server.port}
        """.replace("        ", ""))
    bouncer = spawn(server.home / "pgbouncer.log", TOOLS / "sbin/pgbouncer", "pgbouncer.ini")
    request.addfinalizer(bouncer.kill)

    def insert(item):
        with wait_for(lambda: Session.connect(server.dsn(), port=1, autocommit=True,
                                              prepare_threshold=None),
                      ignoring=psycopg.OperationalError) as session:
            query = "INSERT INTO orders (item) VALUES (%s) RETURNING id, item, pg_backend_pid()"
            return [session.rows(query, item)[0] for _ in range(100)]

    with ThreadPoolExecutor() as pool:
        returned = sum(pool.map(insert, "abcd"), [])
    assert sorted(row[:2] for row in returned) == server.sql("TABLE orders ORDER BY id")
    assert len({row[2] for row in returned}) == 1
