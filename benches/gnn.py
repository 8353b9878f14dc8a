"""Trains two-layer GCN and GraphSAGE beside djcane's default, on the same fixed splits.

Both have 128 hidden units and dropout 0.5, and stop early on an eighth of the training labels.
Their time is training alone; djcane's is a whole `run` on the first split, from the files.
"""

from __future__ import annotations

import functools
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import harness
import numpy as np
import torch
from graphs import Graph
from numpy.typing import NDArray
from scipy import sparse
from sklearn.preprocessing import normalize
from torch import Tensor, nn
from torch.nn import functional

Multiplier = Callable[[Tensor], Tensor]

GRAPHS = ["cora", "citeseer", "pubmed", "facebook-page", "twitch-de", "actor"]
HIDDEN = 128
DROPOUT = 0.5
MOST_EPOCHS = 300
PATIENCE = 50


class Product(torch.autograd.Function):
    """A sparse matrix times rows. PyTorch's own would sort out the transpose at every step."""

    @staticmethod
    def forward(context: Any, matrix: Tensor, transposed: Tensor, rows: Tensor) -> Tensor:
        context.transposed = transposed
        return matrix @ rows

    @staticmethod
    def backward(context: Any, slopes: Tensor) -> tuple[None, None, Tensor]:
        return None, None, context.transposed @ slopes


class Sparse:
    """A fixed sparse matrix, stored by rows and by columns."""

    def __init__(self, matrix: sparse.sparray) -> None:
        cells = sparse.coo_array(matrix, dtype=np.float32)
        self.values = torch.from_numpy(cells.data)
        places = sparse.csr_array((np.arange(cells.nnz), cells.coords), shape=cells.shape)
        self.layouts = [places, places.T.tocsr()]

    def multiplier(self, dropout: float = 0) -> Multiplier:
        values = functional.dropout(self.values, dropout)
        matrices = [
            torch.sparse_csr_tensor(
                places.indptr, places.indices, values[places.data], places.shape
            )
            for places in self.layouts
        ]
        return functools.partial(Product.apply, *matrices)


class Layer(nn.Module):
    """Mixes the neighbours' rows; GraphSAGE's has separate weights for the node's own."""

    def __init__(self, inputs: int, outputs: int, *, sage: bool) -> None:
        super().__init__()
        shape = (1 + sage, inputs, outputs)
        limit = (6 / (inputs + outputs)) ** 0.5
        self.weights = nn.Parameter(torch.empty(shape).uniform_(-limit, limit))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, rows: Multiplier, mix: Multiplier) -> Tensor:
        theirs, *own = map(rows, self.weights)
        return sum(own, mix(theirs) + self.bias)


class Network(nn.Module):
    def __init__(self, graph: Graph, *, sage: bool) -> None:
        super().__init__()
        looped = graph.adjacency + sparse.eye_array(len(graph.nodes))
        scale = sparse.diags_array(looped.sum(axis=1) ** -0.5)
        mixing = normalize(graph.adjacency, "l1") if sage else scale @ looped @ scale
        self.mix = Sparse(mixing).multiplier()
        self.features = Sparse(normalize(graph.features))
        self.first = Layer(graph.features.shape[1], HIDDEN, sage=sage)
        self.second = Layer(HIDDEN, graph.classes.max() + 1, sage=sage)

    def forward(self) -> Tensor:
        rows = self.features.multiplier(DROPOUT if self.training else 0)
        hidden = functional.dropout(self.first(rows, self.mix).relu(), DROPOUT, self.training)
        return self.second(hidden.matmul, self.mix)


def train(network: Network, classes: Tensor, nodes: NDArray[np.intp]) -> Tensor:
    """Every node's class, at the epoch that did best on the spare eighth of `nodes`."""
    spare, fitted = np.split(nodes, [len(nodes) // 8])
    adam = torch.optim.Adam(network.parameters(), lr=0.01, weight_decay=5e-4)
    best, best_epoch, predicted = (-1.0, 0.0), 0, classes
    for epoch in range(MOST_EPOCHS):
        adam.zero_grad()
        functional.cross_entropy(network.train()()[fitted], classes[fitted]).backward()
        adam.step()
        with torch.no_grad():
            scores = network.eval()()
        accuracy = (scores[spare].argmax(1) == classes[spare]).float().mean().item()
        merit = (accuracy, -functional.cross_entropy(scores[spare], classes[spare]).item())
        if merit > best:
            best, best_epoch, predicted = merit, epoch, scores.argmax(1)
        if epoch - best_epoch >= PATIENCE:
            break
    return predicted


def peer(graph: Graph, ratio: float, repeats: int, *, sage: bool) -> list[str]:
    """The mean micro-F1 and training time."""
    classes, results = torch.from_numpy(graph.classes), []
    for order in range(repeats):
        torch.manual_seed(order)
        (nodes, test), network = graph.split(order, ratio), Network(graph, sage=sage)
        started = time.perf_counter()
        right = train(network, classes, nodes)[test] == classes[test]
        results.append((100 * right.float().mean().item(), time.perf_counter() - started))
    score, seconds = np.mean(results, axis=0)
    return [f"{score:.1f}", f"{seconds:.1f} s"]


def ours(folder: Path, graph: Graph, ratio: float, repeats: int) -> list[str]:
    with harness.workspace() as work:
        runs = []
        for order in range(repeats):
            split = graph.write_split(work / f"split{order}.csv", *graph.split(order, ratio))
            runs.append(harness.djcane("run", folder, "--split", split, "--out", work / "run"))
    score = np.mean([run.result["metrics"]["scores"]["test"]["micro_f1"] for run in runs])
    return [f"{100 * score:.1f}", f"{runs[0].seconds:.1f} s"]


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--graphs", nargs="+", default=GRAPHS)
    parser.add_argument("--ratios", nargs="+", type=float, default=[0.1, 0.8])
    parser.add_argument("--repeats", type=int, default=3, choices=range(1, 11))
    options = parser.parse_args()
    torch.set_num_threads(harness.THREADS)
    warnings.filterwarnings("ignore", "Sparse (CSR|invariant)")
    harness.header(["Graph", "Labels", "djcane", "Time", "GCN", "Time", "GraphSAGE", "Time"])
    for name in options.graphs:
        graph = Graph(options.data / name)
        for ratio in options.ratios:
            cells = ours(options.data / name, graph, ratio, options.repeats)
            for sage in (False, True):
                cells += peer(graph, ratio, options.repeats, sage=sage)
            harness.row(name, f"{ratio:.0%}", *cells)


if __name__ == "__main__":
    main()
