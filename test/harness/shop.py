"""A database to convert, and the checks that hold for every conversion."""
import collections
import difflib

import psycopg
import pytest

NEW = 10 ** 17  # less than any new ID
Row = collections.namedtuple("Row", "statement undo note kind object")


def assert_same(before, after, what="the dumps differ"):
    assert before == after, "\n".join([what, *difflib.unified_diff(
        before.splitlines(), after.splitlines(), lineterm="", n=2)])


class Shop:
    """A database that belongs to the role "owner"."""

    def __init__(self, server):
        self.server = server
        self.bits = 64
        self.widen, self.exclude = [], []
        self.restorer = "owner"  # a dump with objects and grants of other roles needs a superuser
        server.sql("CREATE ROLE owner LOGIN CREATEDB; CREATE ROLE clerk LOGIN; GRANT clerk TO owner")
        self.db = server.add_database("shop", "owner")

    def schema(self, dbname="shop"):
        return self.server.dump("--schema-only", dbname=dbname)

    def copy(self, name):
        self.db.execute(f"CREATE DATABASE {name} OWNER owner")
        self.server.psql(self.server.dump(dbname="shop", user=self.db.info.user),
                         dbname=name, user=self.restorer)

    def plan(self, table="t", column="id", dry_run=True):
        """Without a column, for the schema of that name."""
        if column is None:
            call, arguments = "snowflake_convert_schema(%s, %s, %s, %s, %s)", [self.exclude]
        else:
            call, arguments = "snowflake_convert(%s, %s, %s, bits => %s, widen => %s)", []
        target = [table] if column is None else [table, column]
        rows = self.db.rows(f"SELECT * FROM {call}", *target, dry_run, self.bits, *arguments, self.widen)
        return [Row(*row) for row in rows]

    def named(self, kind, table="t", column="id"):
        return {row.object for row in self.plan(table, column) if row.kind == kind}

    def contents(self):
        return {name: self.db.rows(f"SELECT r::text FROM {name} r ORDER BY 1") for name in self.db.column(
            "SELECT oid::regclass::text FROM pg_class WHERE relkind IN ('r', 'v', 'm') "
            "AND relowner = 'owner'::regrole AND relispopulated")}

    def convert(self, table="t", column="id"):
        """Converts, checks all that holds for any conversion, and returns the notes."""
        before, whole = self.schema(), self.server.dump(dbname="shop")
        self.copy("by_hand")
        contents = self.contents()
        with self.db.transaction():
            self.db.execute("SET TRANSACTION READ ONLY")
            plan = self.plan(table, column)
        assert self.server.dump(dbname="shop") == whole

        assert self.plan(table, column, dry_run=False) == plan
        after = self.schema()
        assert self.contents() == contents
        assert all(row.kind == "skipped" for row in self.plan(table, column, dry_run=False))
        self.copy("restored")
        assert self.schema("restored") == after != before

        by_hand = dict(dbname="by_hand", user=self.db.info.user)
        self.server.psql("\n".join(row.statement or "" for row in plan), **by_hand)
        assert_same(after, self.schema("by_hand"))
        self.server.psql("".join(row.undo or "" for row in reversed(plan)), **by_hand)
        assert_same(before, self.schema("by_hand"))
        return "\n".join(row.note for row in plan)

    def refusal(self, table="t", column="id"):
        before = self.schema()
        details = set()
        for dry_run in (True, False):
            with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState) as error:
                self.plan(table, column, dry_run)
            details.add(error.value.diag.message_detail)
        assert self.schema() == before
        (detail,) = details
        return detail

    def insert(self, table="t"):
        return self.db.rows(f"INSERT INTO {table} DEFAULT VALUES RETURNING *")[0][0]
