"""Runs the recipes in docs/javascript.md as they are written, and the other readers of JSON."""
import json

import pytest

from harness.manual import examples
from harness.process import WORK, need, run

CLIENTS = WORK / "clients"
PAGE = "docs/javascript.md"
(TABLES,) = examples(PAGE, "sql")
TO_64_BITS = [("snowflake53_id", "snowflake_id")]


class Project:
    """A folder with a section's files, each of which is named in its first line."""

    def __init__(self, server, section=None, changes=()):
        need("clients")
        self.server = server
        (server.home / "node_modules").symlink_to(CLIENTS / "node_modules")
        texts = examples(PAGE, "(?:javascript|prisma)", section) if section else []
        for text in texts + examples(PAGE, "javascript", "Keeping 64 bits"):
            for change in changes:
                text = text.replace(*change)
            (server.home / text.split()[1].rstrip(":")).write_text(text)
        if section == "Prisma":
            self.run("node_modules/.bin/prisma", "generate")

    def run(self, *command, input=""):
        server = self.server
        url = f"postgres://postgres@localhost:{server.port}/postgres?host={server.home}&port={server.port}"
        return run(*command, cwd=server.home, input=input, env=dict(
            server.client_environment(), PATH=f"{CLIENTS}/bin:/usr/bin", DATABASE_URL=url,
            # Or Prisma's command would go to the network, for news and for an engine that it does not need.
            CHECKPOINT_DISABLE="1", PRISMA_SCHEMA_ENGINE_BINARY="/bin/false"))

    def is_exact(self, *options):
        """Whether the recipe read every ID as it is stored, and deleted the post that it meant to."""
        user = json.loads(self.run("node", *options, "main.mjs").stdout)
        read = {post["title"]: int(post["id"]) for post in user["posts"]}
        assert len(read) == 200
        del read["post 7"]
        stored = self.server.sql("SELECT title, id FROM posts WHERE user_id = %s", int(user["id"]))
        return read == dict(stored)


@pytest.mark.parametrize("section", ["Prisma", "Kysely", "node-postgres", "postgres.js"])
def test_nested_rows_are_exact(server, section):
    server.sql(TABLES)
    assert Project(server, section).is_exact()


@pytest.mark.parametrize("section, synchronize", [
    ("Drizzle", ["node_modules/.bin/drizzle-kit", "push"]), ("TypeORM", None)], ids=["Drizzle", "TypeORM"])
def test_so_they_are_in_tables_that_the_tool_makes_or_finds_converted(server, section, synchronize):
    project = Project(server, section)

    def push_and_run():
        if synchronize:
            output = project.run(*synchronize)
            assert "error" not in (output.stdout + output.stderr).lower(), output
        assert project.is_exact()

    push_and_run()
    server.sql("DROP TABLE users, posts;" + TABLES.replace("bigint PRIMARY KEY DEFAULT snowflake53_id()",
                                                           "serial PRIMARY KEY"))
    server.sql("""INSERT INTO posts (title) VALUES ('old');
                  SELECT snowflake_convert_schema('public', bits => 53);
                  INSERT INTO posts (title) VALUES ('new')""")
    rows = "SELECT * FROM posts WHERE user_id IS NULL ORDER BY id"
    before = server.dump("--schema-only"), server.sql(rows)
    push_and_run()
    assert (server.dump("--schema-only"), server.sql(rows)) == before and server.status("problem") is None


def test_typeorm_drops_its_tables_once_the_extension_has_its_own_schema(server):
    project = Project(server, "TypeORM", [("synchronize: true", "synchronize: true, dropSchema: true"),
                                          ("snowflake53_id", "ids.snowflake53_id")])
    with pytest.raises(AssertionError, match="cannot drop view snowflake_"):
        project.is_exact()
    server.sql("DROP EXTENSION snowflake;" + examples(PAGE, "pgsql", "TypeORM")[0])
    assert project.is_exact() and project.is_exact() and server.value("SELECT count(*) FROM users") == 1


AS_STRINGS = ("JSON.stringify(user)", 'JSON.stringify(user, (_, v) => (typeof v === "bigint" ? `${v}` : v))')


@pytest.mark.parametrize("section, changes", [
    ("Drizzle", [('"number"', '"bigint"'), AS_STRINGS]), ("Kysely", []), ("node-postgres", []),
    ("node-postgres", [("json_agg(posts)", "array_agg(to_jsonb(posts))")])],
    ids=["Drizzle", "Kysely", "node-postgres", "array"])
def test_64_bits_are_exact_only_with_the_lossless_parser(server, section, changes):
    server.sql(TABLES.replace(*TO_64_BITS[0]))
    project = Project(server, section, TO_64_BITS + changes)
    assert project.is_exact("--import=./lossless.mjs") and not project.is_exact()


@pytest.mark.parametrize("section, changes", [
    ("TypeORM", []), ("Prisma", [('"relationJoins"', ""), ("Number(", "String(")]),
    ("postgres.js", [("json_agg(posts)", "json_agg(json_build_object('id', id::text, 'title', title))")])],
    ids=["TypeORM", "Prisma", "postgres.js"])
def test_the_other_ways_to_keep_64_bits(server, section, changes):
    server.sql(TABLES.replace(*TO_64_BITS[0]))
    assert Project(server, section, TO_64_BITS + changes).is_exact()


@pytest.mark.parametrize("section", ["Prisma", "postgres.js"])
def test_without_which_they_are_rounded(server, section):
    server.sql(TABLES.replace(*TO_64_BITS[0]))
    changes = [*TO_64_BITS, ("Number(", "String("), (".delete(", ".deleteMany(")]  # which may find no row
    assert not Project(server, section, changes).is_exact()


READERS = """
    import pg from "pg";
    import { graphql } from "graphql";
    import { createPostGraphileSchema, withPostGraphileContext } from "postgraphile";

    const pgPool = new pg.Pool(), listener = await pgPool.connect(), notified = [], paged = [];
    listener.on("notification", ({ payload }) => notified.push(`${JSON.parse(payload).id}`));
    await listener.query("LISTEN posts");
    await listener.query("SELECT pg_notify('posts', row_to_json(posts)::text) FROM posts ORDER BY id");

    const schema = await createPostGraphileSchema(pgPool, "public");
    const query = "query ($at: Cursor) { allPosts(first: 7, after: $at) { edges { cursor node { id } } } }";
    for (let at, page = 0; page < 29; page++) {
      const { data } = await withPostGraphileContext(
        { pgPool }, (context) => graphql(schema, query, null, context, { at }));
      for (const edge of data.allPosts.edges) paged.push(edge.node.id), at = edge.cursor;
    }
    console.log(JSON.stringify([notified, paged]));
    listener.release();
    await pgPool.end();"""


@pytest.mark.parametrize("generator, exact", [("snowflake53_id", True), ("snowflake_id", False)])
def test_notify_and_postgraphiles_cursors(server, generator, exact):
    server.sql(TABLES.replace("snowflake53_id", generator))
    server.sql("INSERT INTO posts (title) SELECT generate_series(1, 200)")
    ids = [id for id, in server.sql("SELECT id::text FROM posts ORDER BY posts.id")]
    output = Project(server).run("node", "--input-type=module", input=READERS).stdout
    assert [read == ids for read in json.loads(output)] == [exact, exact]
