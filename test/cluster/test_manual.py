"""Runs each page's SQL from top to bottom. Comments "-- gives X" are their statement's whole output."""
import re

import pytest

from harness.cluster import Cluster
from harness.manual import examples
from harness.process import ROOT

PAGES = [path.relative_to(ROOT) for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])]
STATEMENT = re.compile(r"(?s)(.*?;) *((?:\n?-- gives [^\n]*)*)\n")


def mismatches(server, script):
    """Returns (statement, expected, printed) for each statement that gives something else."""
    statements = [(text, re.findall(r"-- gives (.*)", gives)) for text, gives in STATEMENT.findall(script)]
    assert sum(len(expected) for _, expected in statements) == script.count("-- gives")
    output = server.psql("".join(f"\\echo <<\n{text}\n\\echo >>\n" if expected else text + "\n"
                                 for text, expected in statements))
    printed = [text.splitlines() for text in re.findall(r"(?ms)^<<\n(.*?)^>>$", output)]
    checked = [statement for statement in statements if statement[1]]
    return [(*statement, lines) for statement, lines in zip(checked, printed, strict=True)
            if statement[1] != lines]


@pytest.mark.every_version
@pytest.mark.parametrize("page", [page for page in PAGES if examples(page, "sql")], ids=str)
def test_the_sql_runs(server, page):
    script = "".join(examples(page, "sql"))
    if "CREATE EXTENSION snowflake" in script.split("DROP EXTENSION")[0]:
        server.sql("DROP EXTENSION snowflake")
    assert mismatches(server, script) == []


def test_swapped_outputs_are_noticed(server):
    assert len(mismatches(server, "SELECT true;  -- gives f\nSELECT false;\n-- gives t\n")) == 2


def test_the_readme_in_order_reaches_a_first_id(keep):
    server = keep(Cluster()).start()
    with open(server.data / "postgresql.conf", "a") as conf:
        conf.write(examples("README.md", "ini")[0])
    server.reload()
    text = (ROOT / "README.md").read_text()
    assert text.index("```ini") < text.index("```sql")
    digits = [re.sub(r"\d+", "0", re.sub(r"[ -]|\.\d+", "", output)) for output in [
        server.tool("psql", "-Xq", "-vON_ERROR_STOP=1", "-Pfooter=off",
                    input=examples("README.md", "sql")[0]),
        examples("README.md", "text")[0]]]
    assert digits[0].strip() == digits[1].strip()


def test_the_readme_goes_on_to_a_fleet(start):
    for number in 0, 7:
        server = start(host=f"db{number}", snowflake_node_id=None)
        with open(server.data / "postgresql.conf", "a") as conf:
            conf.write(examples("README.md", "ini", "A fleet")[0])
        server.reload()
        assert server.sql(examples("README.md", "sql", "A fleet")[0]) == [(str(number), None)]


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", (ROOT / page).read_text()):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_reference_has_every_function_column_and_setting(db):
    names = db.column("""
        SELECT proname FROM pg_proc WHERE proname LIKE 'snowflake\\_%' UNION
        SELECT attname FROM pg_attribute WHERE attrelid::regclass::text LIKE 'snowflake\\_%'
           AND attrelid IN (SELECT ev_class FROM pg_rewrite) UNION
        SELECT name FROM snowflake_nextval(), pg_settings WHERE name LIKE 'snowflake.%'""")
    text = "".join((ROOT / page).read_text() for page in PAGES)
    assert len(names) > 50 and [name for name in names if "`" + name not in text] == []
