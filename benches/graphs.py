"""Reads one of the real graphs for a peer, with the fixed splits that djcane uses."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse


def table(folder: Path, name: str) -> pd.DataFrame:
    ids = dict.fromkeys(("node", "source", "target", "label"), str)
    return pd.read_csv(folder / f"{name}.csv.gz", dtype=ids)


class Graph:
    """A graph with sparse features and single labels. Nodes are numbered as in `nodes`."""

    def __init__(self, folder: Path, features: str = "features") -> None:
        edges, cells, labels = (table(folder, name) for name in ("edges", features, "labels"))
        self.nodes = pd.Index(pd.concat([edges.source, edges.target, cells.node]).unique())
        number, count = self.nodes.get_indexer, len(self.nodes)

        edges = edges[edges.source != edges.target]
        ends = (number(edges.source), number(edges.target))
        arcs = sparse.csr_array((np.ones(len(edges)), ends), shape=(count, count))
        self.adjacency = (arcs + arcs.T > 0).astype(np.float32)

        columns, names = pd.factorize(cells.feature)
        values = (cells.value.to_numpy(np.float32), (number(cells.node), columns))
        self.features = sparse.csr_matrix(values, shape=(count, len(names)))

        self.classes = np.full(count, -1)
        self.classes[number(labels.node)] = pd.factorize(labels.label)[0]
        self.folder = folder

    def split(self, order: int, ratio: float) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The training and the test nodes, each in the order's shuffle."""
        orders = table(self.folder, "orders")
        shuffled = self.nodes.get_indexer(orders.sort_values(f"order{order}").node)
        cut = int(ratio * len(shuffled))
        return shuffled[:cut], shuffled[cut:]

    def write_split(self, path: Path, train: NDArray[np.intp], test: NDArray[np.intp]) -> Path:
        """Writes a file for `--split`."""
        parts = ["train"] * len(train) + ["test"] * len(test)
        nodes = self.nodes[np.concatenate([train, test])]
        pd.DataFrame({"node": nodes, "split": parts}).to_csv(path, index=False)
        return path
