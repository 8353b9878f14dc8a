"""Scores the default on large graphs, among many unlabelled nodes, and with few labels."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import harness
import numpy as np
import pandas as pd
from graphs import table

# What a graph of 111 million nodes gets in 8 GiB. No other rule depends on the number of nodes.
LARGEST_PLAN = ["--num-walks=1", "--content-dimensions=64", "--partitions=4", "--memory=8GiB"]
EXTRA_NODES = 10_000_000
EXTRA_CLASSES = 130
LABELS_IN_EXTRA_CLASS = 100


def write_split(path: Path, nodes: pd.Series, trains: pd.Series) -> Path:
    parts = np.where(trains, "train", "test")
    pd.DataFrame({"node": nodes, "split": parts}).to_csv(path, index=False)
    return path


def half(folder: Path, work: Path) -> Path:
    orders = table(folder, "orders")
    return write_split(work / f"{folder.name}.csv", orders.node, orders.order0 < len(orders) // 2)


def first_of_each_class(folder: Path, order: int, count: int, work: Path) -> Path:
    rows = table(folder, "orders").merge(table(folder, "labels")).sort_values(f"order{order}")
    return write_split(work / "few.csv", rows.node, rows.groupby("label").cumcount() < count)


def files(folder: Path, *names: str) -> list[object]:
    return [word for name in names for word in (f"--{name}", folder / f"{name}.csv.gz")]


def scores(run: harness.Measured) -> Any:
    return run.result["metrics"]["scores"]


def size(data: Path, work: Path) -> None:
    arxiv = files(data / "ogbn-arxiv", "edges", "labels", "split")
    jobs = {
        "ogbn-arxiv, edges only": arxiv,
        "ogbn-arxiv, guesses": [*arxiv, "--features", data / "ogbn-arxiv" / "guesses.csv.gz"],
    }
    for graph in ("wordnet", "arxiv-1996"):
        inputs = files(data / graph, "edges", "labels", "text")
        jobs[f"{graph}, 50%"] = [*inputs, "--split", half(data / graph, work)]
    harness.header(["Micro-F1 / macro-F1", "Own plan", "Calibration error", "Largest plan"])
    for name, flags in jobs.items():
        own, largest = (
            scores(harness.djcane("run", *flags, *plan, "--out", work / "size"))["test"]
            for plan in ([], LARGEST_PLAN)
        )
        cells = [
            f"{100 * it['micro_f1']:.1f} / {100 * it['macro_f1']:.1f}" for it in (own, largest)
        ]
        harness.row(name, cells[0], f"{own['calibration_error']:.3f}", cells[1])


def unconnected(data: Path, work: Path) -> None:
    """wordnet alone, then among synthetic nodes without edges or text, a few of them labelled."""
    folder = data / "wordnet"
    inputs = [*files(folder, "edges", "text", "labels"), "--split", half(folder, work)]
    nodes = "synthetic-" + pd.RangeIndex(EXTRA_NODES).astype(str)
    labelled = EXTRA_CLASSES * LABELS_IN_EXTRA_CLASS
    classes = [f"synthetic-{node % EXTRA_CLASSES}" for node in range(labelled)]
    extra = {
        "edges": pd.DataFrame({"source": nodes, "target": None}),
        "labels": pd.DataFrame({"node": nodes[:labelled], "label": classes}),
        "split": pd.DataFrame({"node": nodes[:labelled], "split": "train"}),
    }
    more: list[object] = []
    for name, rows in extra.items():
        rows.to_csv(work / f"extra-{name}.csv", index=False)
        more += [f"--{name}", work / f"extra-{name}.csv"]
    harness.header(["wordnet at 50%, in 1 GiB", "Micro-F1", "Time", "Peak"])
    for name, flags in (("alone", []), (f"among {EXTRA_NODES:,} nodes", more)):
        run = harness.djcane("run", *inputs, *flags, "--memory=1GiB", "--out", work / "unconnected")
        score = f"{100 * scores(run)['test']['micro_f1']:.1f}"
        harness.row(name, score, f"{run.seconds:.0f} s", f"{run.peak_bytes // harness.MIB} MiB")


def few(data: Path, work: Path) -> None:
    """The means of three orders. The intervals of all are checked."""
    harness.header(["Graph", "Labels a class", "Micro-F1", "Calibration error", "In the interval"])
    for graph in ("citeseer-m10", "citeseer-text"):
        inputs = [*files(data / graph, "edges", "labels", "text"), "--out", work / graph]
        orders = len(table(data / graph, "orders").columns) - 1
        for count in (5, 20):
            tests, held = [], 0
            for order in range(orders):
                split = first_of_each_class(data / graph, order, count, work)
                run = scores(harness.djcane("run", *inputs, "--split", split))
                low, high = run["out_of_fold"]["interval"]
                held += low <= run["test"]["micro_f1"] <= high
                tests.append((100 * run["test"]["micro_f1"], run["test"]["calibration_error"]))
            score, error = np.mean(tests[:3], axis=0)
            harness.row(graph, count, f"{score:.1f}", f"{error:.3f}", f"{held} of {orders}")


def main() -> None:
    sections = {section.__name__: section for section in (size, few, unconnected)}
    parser = harness.parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=sections, default=list(sections))
    arguments = parser.parse_args()
    with harness.workspace() as work:
        for name in arguments.only:
            sections[name](arguments.data, work)


if __name__ == "__main__":
    main()
