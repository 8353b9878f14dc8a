"""Measures `update` and `pack` against fresh runs.

Each real graph is cut at its newest nodes, whose labels only score. A synthetic one gives the
cost of a small update to a large run.
"""

from __future__ import annotations

import shutil
from pathlib import Path

import duckdb
import harness
import numpy as np
import pandas as pd

GRAPHS = {"arxiv-1996": "text", "ogbn-arxiv": "guesses"}
NEWEST = 0.05
MONTHS = 12


def read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, dtype=str, keep_default_na=False)


class Timeline:
    """A graph whose nodes arrive in order. An edge arrives with the later of its ends."""

    def __init__(self, tables: dict[str, pd.DataFrame], order: pd.Series[str]) -> None:
        self.tables = tables
        self.nodes = pd.Index(order)
        self.arrivals = {name: self.arrival(table) for name, table in tables.items()}

    @classmethod
    def of(cls, folder: Path, content: str) -> Timeline:
        tables = {name: read(folder / f"{name}.csv.gz") for name in ("edges", "labels")}
        tables["text" if content == "text" else "features"] = read(folder / f"{content}.csv.gz")
        years = read(folder / "years.csv.gz").sample(frac=1, random_state=0)
        return cls(tables, years.sort_values("year", kind="stable").node)

    def arrival(self, table: pd.DataFrame) -> np.ndarray:
        ends = [end for end in ("node", "source", "target") if end in table]
        places = np.max([self.nodes.get_indexer(table[end]) for end in ends], axis=0)
        return np.asarray(places / len(self.nodes))

    def write(self, folder: Path, start: float, end: float, labelled: tuple[float, float]) -> Path:
        """Writes what arrives between two shares of the nodes; labels have their own two."""
        folder.mkdir()
        for name, table in self.tables.items():
            first, last = labelled if name == "labels" else (start, end)
            rows = table[(self.arrivals[name] >= first) & (self.arrivals[name] < last)]
            if len(rows):
                rows.to_csv(folder / f"{name}.csv", index=False)
        return folder

    def accuracy(self, run: Path, start: float) -> float:
        """The percentage of the nodes from `start` on that the run labels rightly."""
        truth = self.tables["labels"][self.arrivals["labels"] >= start].set_index("node").label
        predicted = pd.read_parquet(run / "predictions.parquet").set_index("node").label
        return 100 * float((predicted.reindex(truth.index) == truth).mean())


def vectors(run: Path) -> pd.Series:
    return pd.read_parquet(run / "embeddings.parquet").set_index("node").vector


def mean_cosine(before: pd.Series, after: pd.Series) -> float:
    old, new = np.stack(before), np.stack(after[before.index])
    lengths = np.linalg.norm(old, axis=1) * np.linalg.norm(new, axis=1)
    return float(np.mean((old * new).sum(axis=1)[lengths > 0] / lengths[lengths > 0]))


def size(folder: Path) -> float:
    """Its megabytes, with a file of two names counted once."""
    files = (file.stat() for file in folder.rglob("*") if file.is_file())
    return sum({file.st_ino: file.st_size for file in files}.values()) / 1e6


def real(name: str, graph: Timeline, work: Path, step: float) -> None:
    cut = 1 - NEWEST
    old = graph.write(work / "old", 0, cut, (0, cut))
    new = graph.write(work / "new", cut, 1, (0, 0))
    rerun = harness.djcane(
        "run", graph.write(work / "all", 0, 1, (0, cut)), "--out", work / "rerun"
    )
    fresh = graph.accuracy(work / "rerun", cut)
    shutil.rmtree(work / "rerun")

    run, packed = work / "run", work / "packed"
    harness.djcane("run", old, "--out", run)
    harness.djcane("pack", run, "--output", packed)
    for folder in (run, packed):
        harness.djcane("predict", folder, new, "--output", folder.with_suffix(".csv"))
    is_same = run.with_suffix(".csv").read_bytes() == packed.with_suffix(".csv").read_bytes()
    sizes = f"{size(run):.0f}, {size(packed):.0f}"
    before = vectors(run)
    update = harness.djcane("update", run, new)
    once, cosine = graph.accuracy(run, cut), mean_cosine(before, vectors(run))
    shutil.rmtree(run)

    # Each month brings its nodes, and the labels of the month before. The last is the newest 5%.
    cuts = [cut - step * month for month in reversed(range(MONTHS))] + [1]
    harness.djcane("run", graph.write(work / "first", 0, cuts[0], (0, cuts[0])), "--out", run)
    for month in range(MONTHS):
        labelled = (cuts[max(month - 1, 0)], cuts[month])
        batch = graph.write(work / f"month-{month}", cuts[month], cuts[month + 1], labelled)
        harness.djcane("update", run, batch)
    harness.row(
        name,
        f"{rerun.cpu_seconds:.1f}, {update.cpu_seconds:.1f}",
        f"{fresh:.1f}, {once:.1f}, {graph.accuracy(run, cut):.1f}",
        f"{cosine:.3f}",
        sizes,
        "yes" if is_same else "no",
    )


def synthetic(work: Path, nodes: int, memory: str) -> None:
    data = work / "data"
    harness.djcane("generate", "--nodes", nodes, "--edges", 10 * nodes, "--titles", "--out", data)
    # The generator writes the titles in the order in which the nodes arrive.
    database = duckdb.connect()
    database.sql(f"create table newest as from '{data}/text.csv' offset {int(0.99 * nodes)}")
    for name, ends in (
        ("edges", ["source", "target"]),
        ("features", ["node"]),
        ("labels", ["node"]),
    ):
        is_new = " or ".join(f"{end} in (select node from newest)" for end in ends)
        for part, rows in (("old", f"not ({is_new})"), ("new", is_new)):
            (work / part).mkdir(exist_ok=True)
            table = database.sql(f"from '{data}/{name}.csv' where {rows}")
            table.write_csv(str(work / part / f"{name}.csv"))
    database.close()
    shutil.rmtree(data)
    run = harness.djcane("run", work / "old", "--memory", memory, "--out", work / "run")
    update = harness.djcane("update", work / "run", work / "new", "--memory", memory)
    harness.header(["Nodes", "Added", "Seconds: run, update", "Budget", "The update's peak"])
    harness.row(
        f"{nodes:,}",
        f"{update.result['new_nodes']:,}",
        f"{run.seconds:.1f}, {update.seconds:.1f}",
        memory,
        f"{update.peak_bytes / harness.MIB:.0f} MiB",
    )


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--graphs", nargs="*", choices=GRAPHS, default=list(GRAPHS))
    parser.add_argument("--step", type=float, default=0.025, help="a month's share of the nodes")
    parser.add_argument("--nodes", type=int, default=5_000_000, help="of the synthetic graph, or 0")
    parser.add_argument("--memory", default="1GiB", help="for the synthetic graph")
    arguments = parser.parse_args()
    harness.header(
        [
            "Graph",
            "CPU seconds: rerun, update",
            f"Accuracy: rerun, one update, {MONTHS} updates",
            "Cosine",
            "MB: run, packed",
            "Same predictions",
        ]
    )
    for name in arguments.graphs:
        with harness.workspace() as work:
            real(name, Timeline.of(arguments.data / name, GRAPHS[name]), work, arguments.step)
    if arguments.nodes:
        with harness.workspace() as work:
            synthetic(work, arguments.nodes, arguments.memory)


if __name__ == "__main__":
    main()
