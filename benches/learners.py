"""Times djcane's learners beside scikit-learn's and PyTorch's.

djcane's time is that of its stages, which read and write files; a peer starts with its input in
memory. Classifiers fit 80% of pubmed's 256-column vectors, then predict every node. PCA weighs the
features and gives 256 columns, which logistic regression then judges. The autoencoders are one
model, and PyTorch's trains until it reaches djcane's last loss.
"""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable
from pathlib import Path

import harness
import numpy as np
import pyarrow.parquet as pq
import torch
from graphs import Graph
from numpy.typing import NDArray
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import normalize
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

Rows = NDArray[np.float32]

CLASSIFIERS = {
    "svm": SVC(),
    "mlp": MLPClassifier((256, 153, 76), alpha=1e-5, early_stopping=True, random_state=0),
    "logistic": LogisticRegression(C=10, max_iter=1000),
}
CODE_WIDTH = 128
BATCH = 128
# PyTorch's loss is the mean over this many of its last steps.
RECENT_STEPS = 50
MOST_EPOCHS = 20


def timed(work: Callable[..., Rows], *arguments: object) -> tuple[Rows, float]:
    started = time.perf_counter()
    return work(*arguments), time.perf_counter() - started


def report(work: str, seconds: tuple[float, float], quality: tuple[str, str]) -> None:
    ours, theirs = seconds
    harness.row(work, f"{ours:.2f} s", f"{theirs:.2f} s", f"{theirs / ours:.1f}x", *quality)


def vectors(run: Path, graph: Graph) -> Rows:
    table = pq.read_table(run / "embeddings.parquet").to_pandas().set_index("node")
    return np.stack(table.vector[graph.nodes])


def weighted(features: sparse.csr_matrix) -> sparse.csr_matrix:
    """djcane's weighting of sparse features."""
    are_counts = not (features.data % 1).any()
    return TfidfTransformer(use_idf=are_counts).fit_transform(features.sqrt())


def classifiers(folder: Path, graph: Graph, work: Path) -> None:
    train, test = graph.split(0, 0.8)
    flags = ["--split", graph.write_split(work / "split.csv", train, test)]
    flags += ["--content-dimensions", 128]
    for name, model in CLASSIFIERS.items():
        run = harness.djcane("run", folder, *flags, "--classifier", name, "--out", work / name)
        rows = vectors(work / name, graph)
        _, fitting = timed(model.fit, rows[train], graph.classes[train])
        predicted, predicting = timed(model.predict, rows)
        ours = run.stage_seconds("gather training rows", "train classifier", "classify")
        score = run.result["metrics"]["scores"]["test"]["accuracy"]
        quality = (f"{score:.1%}", f"{np.mean((predicted == graph.classes)[test]):.1%}")
        report(f"{name}, {folder.name}", (ours, fitting + predicting), quality)


def pca(folder: Path, graph: Graph, work: Path) -> None:
    train, test = graph.split(0, 0.8)

    def judge(rows: Rows) -> str:
        model = CLASSIFIERS["logistic"].fit(normalize(rows[train]), graph.classes[train])
        return f"{model.score(normalize(rows[test]), graph.classes[test]):.1%}"

    # Both take so little time that one run of either says little.
    outs, times = [work / f"pca-{repeat}" for repeat in range(5)], []
    for out in outs:
        run = harness.djcane("embed", "--features", folder / "features.csv.gz", "--out", out)
        rows, theirs = timed(lambda: PCA(256).fit_transform(weighted(graph.features).toarray()))
        times.append((run.stage_seconds("weigh content", "PCA", "encode content"), theirs))
    ours, theirs = np.median(times, axis=0)
    report(f"PCA, {folder.name}", (ours, theirs), (judge(vectors(outs[0], graph)), judge(rows)))


def train_autoencoder(features: sparse.csr_matrix, goal: float, losses: list[float]) -> Rows:
    """The codes of the tied autoencoder, trained until its loss per row reaches `goal`."""
    torch.manual_seed(0)
    rows = torch.from_numpy(weighted(features).toarray())
    targets = rows / rows.amax(1, keepdim=True).clamp(min=1e-20)
    offsets = torch.logit((targets.sum(0) + 0.5) / (len(rows) + 1))
    weights = torch.empty(rows.shape[1], CODE_WIDTH).uniform_(-0.01, 0.01).requires_grad_()
    adam = torch.optim.Adam([weights], lr=0.003, fused=True)
    epochs = (torch.randperm(len(rows)).split(BATCH) for _ in range(MOST_EPOCHS))
    for batch in itertools.chain.from_iterable(epochs):
        outputs = torch.addmm(offsets, (rows[batch] @ weights).relu(), weights.T).sigmoid()
        loss = torch.nn.functional.mse_loss(outputs, targets[batch], reduction="sum") / len(batch)
        adam.zero_grad()
        loss.backward()
        adam.step()
        losses.append(loss.item())
        if np.mean(losses[-RECENT_STEPS:]) <= goal:
            break
    return (rows @ weights.detach()).relu().numpy()


def autoencoder(folder: Path, graph: Graph, work: Path) -> None:
    flags = ["--content", "autoencoder", "--content-dimensions", CODE_WIDTH]
    flags += ["--features", folder / "features.csv.gz"]
    run = harness.djcane("embed", *flags, "--out", work / folder.name)
    loss = np.mean(run.result["metrics"]["content"]["losses"][-5:])
    losses: list[float] = []
    # PyTorch loads much of itself on first use, which is not training.
    train_autoencoder(graph.features[:BATCH], np.inf, [])
    _, theirs = timed(train_autoencoder, graph.features, loss, losses)
    ours = run.stage_seconds("weigh content", "autoencoder", "encode content")
    quality = (f"loss {loss:.3f}", f"loss {np.mean(losses[-RECENT_STEPS:]):.3f}")
    report(f"autoencoder, {folder.name}", (ours, theirs), quality)


def main() -> None:
    jobs = [(classifiers, "pubmed"), (pca, "pubmed")]
    jobs += [(autoencoder, "pubmed"), (autoencoder, "facebook-page")]
    parser = harness.parser(__doc__)
    parser.add_argument("--only", choices=["classifiers", "pca", "autoencoder"])
    options = parser.parse_args()
    torch.set_num_threads(harness.THREADS)
    harness.header(["Work", "djcane", "Peer", "Ratio", "djcane's quality", "Peer's quality"])
    with harness.workspace() as work, threadpool_limits(harness.THREADS):
        for job, name in jobs:
            if options.only in (None, job.__name__):
                job(options.data / name, Graph(options.data / name), work)


if __name__ == "__main__":
    main()
