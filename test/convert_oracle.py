"""Converts the integer columns of a database that was not made for the converter, one at a time.

pg_dump is the judge. Each column is either refused, by the dry run too, and nothing changes; or the dump
differs only in types and in the key's default, the rows are the same, and the undo restores the dump.
"""
import collections
import random
import re

import psycopg

from harness.shop import assert_same

COLUMNS = """SELECT attrelid::regclass::text, attname FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
             WHERE c.oid >= 16384 AND relkind IN ('r', 'p') AND attnum > 0 AND attinhcount = 0
               AND atttypid IN ('smallint'::regtype, 'integer'::regtype, 'bigint'::regtype) ORDER BY 1, 2"""
TYPES = """SELECT attrelid::regclass::text, attname, atttypid::regtype::text
           FROM pg_attribute JOIN pg_class c ON c.oid = attrelid WHERE relkind IN ('r', 'p') AND attnum > 0"""


def without_plan(dump, plan, column):
    """The dump's statements, but for integer types and casts, and the key's defaults and sequences."""
    sequences = re.findall(r"(?:CREATE SEQUENCE|SEQUENCE NAME|ALTER SEQUENCE) (\S+)",
                           " ".join(undo or "" for _, undo, *_ in plan))
    name = f'"?{re.escape(column)}"?'
    kept = []
    for text in re.sub(r"(?m)^--.*\n", "", dump).split(";\n\n"):
        if re.search(rf"ALTER COLUMN {name} SET DEFAULT", text) or any(
                re.search(rf"(SEQUENCE|NAME|TABLE) {re.escape(sequence)}[\s;]", text)
                for sequence in sequences):
            continue
        text = re.sub(r"\b(smallint|bigint)\b", "integer", text)
        text = re.sub(rf"(?m)^(    {name} integer) DEFAULT .*?((?: CONSTRAINT \S+)? NOT NULL)?(,?)$",
                      r"\1\2\3", text)
        kept.append(re.sub(r"::(integer|numeric)|[()]", "", text).strip())
    return "\n".join(sorted(kept))


def outcome(db, table, column, dry_run):
    try:
        return db.rows("SELECT * FROM snowflake_convert(%s, %s, %s)", table, column, dry_run)
    except psycopg.errors.ObjectNotInPrerequisiteState as error:
        return error.diag.message_detail


def check_column(db, dump, before, table, column):
    """Returns whether it was converted."""
    def rows():
        return db.value(f"SELECT md5(string_agg(r::text, '' ORDER BY r::text)) FROM (SELECT ROW(t.*) AS r "
                        f"FROM {table} t) whole")

    types, contents = set(db.rows(TYPES)), rows()
    plan = outcome(db, table, column, True)
    result = outcome(db, table, column, False)
    assert result == plan, f"the dry run disagrees with: {result}"
    if isinstance(plan, str):
        assert_same(before, dump(), "a refusal changed the dump")
        return False

    try:
        assert_same(without_plan(before, plan, column), without_plan(dump(), plan, column))
        assert rows() == contents, "the rows differ"
        planned = " ".join(statement or "" for statement, *_ in plan).replace('"', "")
        now = set(db.rows(TYPES))
        assert (table, column, "bigint") in now
        assert all(f"COLUMN {name} TYPE {type}" in planned for _, name, type in now - types), now - types
    finally:
        db.execute(" ".join(undo or "" for _, undo, *_ in reversed(plan)))
    assert_same(before, dump(), "the undo is not exact")
    assert rows() == contents, "the rows differ after the undo"
    return True


def check_database(server, dbname, sample=None, seed=1):
    """Returns the number of columns that failed."""
    def dump():
        return server.dump("--schema-only", dbname=dbname)

    db = server.connect(dbname, prepare_threshold=None)
    db.execute("CREATE EXTENSION snowflake")
    columns = db.rows(COLUMNS)
    random.Random(seed).shuffle(columns)
    counts, before = collections.Counter(), dump()
    for table, column in columns[:sample]:
        try:
            counts["converted" if check_column(db, dump, before, table, column) else "refused"] += 1
        except (AssertionError, psycopg.Error) as error:
            print(f"{table}.{column}: {error}", flush=True)
            counts["failed"] += 1
            before = dump()
    print(f"Of {len(columns)} integer columns, with seed {seed}: {dict(counts)}")
    assert counts["converted"] > 0
    return counts["failed"]
