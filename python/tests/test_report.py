"""In a real browser, users' text in report.html stays text."""

import csv
import os
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import pytest

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")
MARKUP = [
    "</title></svg><script>document.title='run'</script>",
    '"><img src=x onerror=document.title=1>',
    "' onmouseover='x' {{ 7 * 7 }} &amp; <!--",
    '" onfocus="x" </style><marquee>',
]


class Tree(HTMLParser):
    """The tags, attributes and texts of a page."""

    def __init__(self, html: str) -> None:
        super().__init__()
        self.tags: list[str] = []
        self.attributes: set[str] = set()
        self.texts: list[str] = []
        self.feed(html)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data: str) -> None:
        self.texts.append(data)


def write_table(path: Path, rows: list[tuple[str, str]]) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path


def rendered(folder: Path, words: list[str], *, labelled: bool = True) -> Tree:
    """What the browser makes of a run whose ids, titles, labels and file names hold `words`."""
    folder.mkdir()
    ids = [f"{node}{words[node % 4]}" for node in range(120)]
    edges = [(ids[node], ids[(node + step) % 120]) for node in range(120) for step in (4, 8)]
    titles = [(ids[node], f"kind{node % 4} {words[node % 4]}") for node in range(120)]
    # Two wrong labels fill the table of doubts.
    labels = [(ids[node], words[(node + (node < 2)) % 4]) for node in range(120)]
    inputs = [
        *("--edges", write_table(folder / f"{words[1]}.csv", [("source", "target"), *edges])),
        *("--text", write_table(folder / "text.csv", [("node", "text"), *titles])),
    ]
    if labelled:
        inputs += ["--labels", write_table(folder / "labels.csv", [("node", "label"), *labels])]
    subprocess.run(["djcane", "run", *inputs, "--out", folder / "run", "--quiet"], check=True)
    flags = ["--headless", "--disable-gpu", "--disable-background-networking"]
    # Chromium refuses to start its sandbox as root.
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    flags += [f"--user-data-dir={folder / 'profile'}", "--dump-dom"]
    command = [str(BROWSER), *flags, (folder / "run/report.html").as_uri()]
    return Tree(subprocess.run(command, check=True, capture_output=True, encoding="utf-8").stdout)


@pytest.mark.skipif(BROWSER is None, reason="needs Chromium")
def test_markup_in_ids_titles_and_labels_stays_text(tmp_path: Path) -> None:
    plain = rendered(tmp_path / "plain", ["ant", "bee", "cat", "dog"])
    page = rendered(tmp_path / "markup", MARKUP)
    assert (set(page.tags), page.attributes) == (set(plain.tags), plain.attributes)
    assert not {"script", "link", "img", "src", "href"} & {*page.tags, *page.attributes}
    assert page.tags.count("circle") == 120
    assert any(text.endswith(": djcane report") for text in page.texts)
    for kind, markup in enumerate(MARKUP):
        assert markup in page.texts
        assert f"{kind + 4}{markup}\nkind{kind} {markup}\n{markup}" in page.texts
    assert f"0{MARKUP[0]}" in page.texts


@pytest.mark.skipif(BROWSER is None, reason="needs Chromium")
def test_markup_stays_text_among_the_topics(tmp_path: Path) -> None:
    page = rendered(tmp_path / "markup", MARKUP, labelled=False)
    assert not {"script", "img", "marquee"} & set(page.tags)
    assert not {"src", "onerror", "onfocus", "onmouseover"} & page.attributes
    assert page.tags.count("article") == 4
    assert all(any(markup in text for text in page.texts) for markup in MARKUP)
