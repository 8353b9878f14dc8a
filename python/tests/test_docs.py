"""The examples in the docs run. Those on one page share their names, and the demo's folder."""

import re
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page, language):
    """A comment before a block marks one that needs a cluster or a download."""
    blocks = re.findall(rf"(<!-- not run -->\n)?```{language}\n(.*?)```", page.read_text(), re.S)
    return [code for skipped, code in blocks if not skipped]


def pages_with(language):
    return pytest.mark.parametrize(
        "page", [page for page in PAGES if examples(page, language)], ids=lambda page: page.name
    )


@pytest.fixture(autouse=True)
def beside_the_demo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    subprocess.run(["djcane", "demo", "--quiet"], check=True)


@pages_with("python")
def test_python_examples_run(page):
    Path("example.py").write_text("\n".join(examples(page, "python")))
    subprocess.run([sys.executable, "example.py"], check=True)


@pages_with("sql")
def test_queries_give_rows(page):
    assert all(duckdb.sql(query).fetchall() for query in examples(page, "sql"))
