"""The examples in the docs run. Those on one page share their names, and the demo's folder."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import djcane
import duckdb
import pandas as pd
import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
GUIDES = sorted((ROOT / "docs/guides").glob("*.md"))


def examples(page, languages):
    """A comment before a block marks one that needs a cluster or a download."""
    pattern = rf"(<!-- not run -->\n)?```({languages})\n(.*?)```"
    blocks = re.findall(pattern, page.read_text(), re.S)
    return [(language, code) for skipped, language, code in blocks if not skipped]


def pages_with(language):
    return pytest.mark.parametrize(
        "page", [page for page in PAGES if examples(page, language)], ids=lambda page: page.name
    )


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    subprocess.run(["djcane", "demo", "--quiet"], cwd=folder, check=True)
    return folder


@pytest.fixture
def beside_the_demo(demo, tmp_path, monkeypatch):
    shutil.copytree(demo, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pages_with("python")
def test_python_examples_run(page, beside_the_demo):
    Path("example.py").write_text("\n".join(code for _, code in examples(page, "python")))
    subprocess.run([sys.executable, "example.py"], check=True)


@pages_with("sql")
def test_queries_give_rows(page, beside_the_demo):
    assert all(duckdb.sql(query).fetchall() for _, query in examples(page, "sql"))


def write_works(path, edges, text, labels):
    """The papers as OpenAlex has them."""
    urls = {node: f"https://openalex.org/W{number}" for number, node in enumerate(text.node)}
    references = edges.target.map(urls).groupby(edges.source).agg(list)
    label_of = dict(zip(labels.node, labels.label, strict=True))
    with path.open("w") as file:
        for number, (node, title) in enumerate(zip(text.node, text.text, strict=True)):
            work = {
                "id": urls[node],
                "title": title + " of quasars" * (number % 50 == 0),
                "publication_year": 2000 + 25 * number // len(text),
                "referenced_works": references.get(node, []),
                "primary_topic": {"subfield": {"display_name": label_of[node]}},
            }
            print(json.dumps(work), file=file)


def write_reader_s_files(folder, edges, text, labels):
    """The files that the guides suppose. The last twentieth of `text` is the new month."""
    new = set(text.node[len(text) * 19 // 20 :])
    for name in ("2027-01", "big/edges", "works"):
        (folder / name).mkdir(parents=True)
    for old_name, name, table, is_new in (
        ("cites", "edges", edges, edges.isin(new).any(axis=1)),
        ("papers", "text", text, text.node.isin(new)),
        ("labels", "labels", labels, labels.node.isin(new)),
    ):
        table[~is_new].to_csv(folder / f"{old_name}.csv", index=False)
        table[is_new].to_csv(folder / f"2027-01/{name}.csv", index=False)
    old = labels[~labels.node.isin(new)]
    old.groupby("label").sample(5, random_state=0).to_csv(folder / "seeds.csv", index=False)
    old.head(3).assign(label=old.label.iloc[-1]).to_csv(folder / "corrections.csv", index=False)
    for part in range(2):
        edges[part::2].to_parquet(folder / f"big/edges/part-{part}.parquet", index=False)
    text.to_parquet(folder / "big/text.parquet", index=False)
    labels.to_parquet(folder / "big/labels.parquet", index=False)
    write_works(folder / "works/part_000.jsonl", edges, text, labels)


@pytest.mark.parametrize("guide", GUIDES, ids=lambda guide: guide.name)
def test_a_guide_s_steps_succeed_in_order(guide, tmp_path):
    shape = {"nodes": 400, "edges": 1600, "classes": 4, "features": 200, "labelled": 1}
    data = djcane.generate(tmp_path / "synthetic", titles=True, **shape)
    tables = (pd.read_csv(data / f"{name}.csv", dtype=str) for name in ("edges", "text", "labels"))
    write_reader_s_files(tmp_path, *tables)
    steps = [
        code if language == "sh" else shlex.join([sys.executable, "-c", code])
        for language, code in examples(guide, "sh|python")
    ]
    assert steps
    subprocess.run(["sh", "-ex", "-c", "\n".join(steps)], cwd=tmp_path, check=True)


def test_links_between_pages_lead_somewhere():
    for page in PAGES + GUIDES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), f"{page.name}: {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.M)
                anchors = [re.sub(r"[^\w -]", "", it).replace(" ", "-") for it in headings]
                assert anchor in anchors, f"{page.name}: {target}#{anchor}"
