"""Runs the pg_regress and pgTAP suites."""
import re

import pytest

from harness.process import ROOT, TOOLS, need, run

pytestmark = [pytest.mark.every_version, pytest.mark.sanitized]


def test_regress(server):
    result = run("make", "-f", ROOT / "Makefile", "installcheck", "REGISTRY=no", cwd=server.home,
                 env=server.client_environment(), check=False)
    differences = server.home / "regression.diffs"
    assert result.returncode == 0, differences.read_text() if differences.exists() else result
    assert re.search(r"All [1-9]\d* tests passed", result.stdout)


@pytest.mark.parametrize("script", sorted((ROOT / "test/pgtap").glob("*.sql")), ids=lambda p: p.stem)
def test_pgtap(server, script):
    need("pgtap")
    (pgtap,) = TOOLS.glob("share/postgresql/*/extension/pgtap.sql")
    server.sql("CREATE SCHEMA tap; SET search_path = tap;" + pgtap.read_text())
    output = server.psql("SET search_path = public, tap;" + script.read_text())
    (planned,) = re.findall(r"^1\.\.(\d+)$", output, re.MULTILINE)
    assert len(re.findall(r"^ok \d+", output, re.MULTILINE)) == int(planned), output
