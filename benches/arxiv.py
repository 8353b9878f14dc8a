"""Runs djcane on ogbn-arxiv with the guesses, beside GraphSAGE and an MLP with Correct & Smooth.

The peers have the sizes and rates of OGB's examples: three layers of 256 units, batch norm, dropout
0.5 and full batches. They keep the epoch that did best on the validation labels, which djcane never
sees. Their time is training alone; djcane's is a whole `run`, from the files.
"""

from __future__ import annotations

import itertools
import time
import warnings

import harness
import numpy as np
import torch
from gnn import DROPOUT, Layer, Multiplier, Sparse
from graphs import Graph, table
from scipy import sparse
from sklearn.preprocessing import normalize
from torch import Tensor, nn
from torch.nn import functional

HIDDEN = 256
EPOCHS_BETWEEN_CHECKS = 5
PROPAGATION_STEPS = 50


class Network(nn.Module):
    """GraphSAGE, or an MLP without a way to `mix` the neighbours' rows."""

    def __init__(self, inputs: int, outputs: int, mix: Multiplier | None) -> None:
        super().__init__()
        widths = itertools.pairwise([inputs, HIDDEN, HIDDEN, outputs])
        self.layers = nn.ModuleList(Layer(*pair, sage=mix is not None) for pair in widths)
        self.norms = nn.ModuleList(nn.BatchNorm1d(HIDDEN) for _ in range(2))
        self.mix = mix or (lambda rows: rows)

    def forward(self, rows: Tensor) -> Tensor:
        for layer, norm in zip(self.layers[:2], self.norms, strict=True):
            rows = norm(layer(rows.matmul, self.mix)).relu()
            rows = functional.dropout(rows, DROPOUT, self.training)
        return self.layers[2](rows.matmul, self.mix)


class Task:
    def __init__(self, graph: Graph, parts: dict[str, Tensor]) -> None:
        self.graph, self.parts = graph, parts
        self.features = torch.from_numpy(graph.features.toarray())
        self.classes = torch.from_numpy(graph.classes)

    def accuracy(self, scores: Tensor, part: str) -> float:
        nodes = self.parts[part]
        return 100 * (scores[nodes].argmax(1) == self.classes[nodes]).float().mean().item()

    def train(self, mix: Multiplier | None, epochs: int) -> tuple[Tensor, float]:
        """The probabilities at the best epoch, and the seconds of training."""
        torch.manual_seed(0)
        network = Network(self.features.shape[1], self.graph.classes.max() + 1, mix)
        adam = torch.optim.Adam(network.parameters(), lr=0.01)
        train, seconds, best = self.parts["train"], 0.0, (-1.0, self.features)
        rows = self.features if mix else self.features[train]
        for epoch in range(1, epochs + 1):
            started = time.perf_counter()
            adam.zero_grad()
            scores = network.train()(rows)
            functional.cross_entropy(
                scores[train] if mix else scores, self.classes[train]
            ).backward()
            adam.step()
            seconds += time.perf_counter() - started
            if epoch % EPOCHS_BETWEEN_CHECKS == 0:
                with torch.no_grad():
                    scores = network.eval()(self.features).softmax(1)
                best = max(best, (self.accuracy(scores, "valid"), scores), key=lambda it: it[0])
        return best[1], seconds

    def correct_and_smooth(self, probabilities: Tensor) -> Tensor:
        """Huang et al. 2020, with autoscale. The validation labels choose among a few rates."""
        scale = sparse.diags_array(self.graph.adjacency.sum(axis=1).clip(1) ** -0.5)
        mix = Sparse(scale @ self.graph.adjacency @ scale).multiplier()

        def propagate(start: Tensor, onward: float) -> Tensor:
            rows = start
            for _ in range(PROPAGATION_STEPS):
                rows = onward * mix(rows) + (1 - onward) * start
            return rows

        train = self.parts["train"]
        truth = functional.one_hot(self.classes[train], probabilities.shape[1]).float()
        errors = torch.zeros_like(probabilities).index_copy(0, train, truth - probabilities[train])
        spread = propagate(errors, 0.98)
        factors = errors.abs().sum() / len(train) / spread.abs().sum(1, keepdim=True)
        corrected = probabilities + torch.where(factors < 1000, factors, 1) * spread
        start = corrected.index_copy(0, train, truth)
        results = (propagate(start, onward) for onward in (0.5, 0.65, 0.8))
        return max(results, key=lambda scores: self.accuracy(scores, "valid"))


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--epochs", type=int, default=500)
    options = parser.parse_args()
    torch.set_num_threads(harness.THREADS)
    warnings.filterwarnings("ignore", "Sparse (CSR|invariant)")
    folder = options.data / "ogbn-arxiv"
    harness.header(["Method", "Test accuracy", "Time"])
    with harness.workspace() as work:
        run = harness.djcane("run", folder, "--features", folder / "guesses.csv.gz", "--out", work)
    score = run.result["metrics"]["scores"]["test"]["accuracy"]
    harness.row("djcane", f"{100 * score:.1f}", f"{run.seconds:.0f} s")

    graph = Graph(folder, "guesses")
    parts = table(folder, "split").groupby("split").node
    task = Task(graph, {name: torch.tensor(graph.nodes.get_indexer(it)) for name, it in parts})
    mix = Sparse(normalize(graph.adjacency.astype(np.float32), "l1")).multiplier()
    scores, seconds = task.train(mix, options.epochs)
    harness.row("GraphSAGE", f"{task.accuracy(scores, 'test'):.1f}", f"{seconds:.0f} s")
    scores, seconds = task.train(None, options.epochs)
    score = task.accuracy(task.correct_and_smooth(scores), "test")
    harness.row("MLP with Correct & Smooth", f"{score:.1f}", f"{seconds:.0f} s")


if __name__ == "__main__":
    main()
